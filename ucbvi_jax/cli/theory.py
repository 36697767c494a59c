from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from ucbvi_jax.analysis.saving.json_files import write_json
from ucbvi_jax.cli.common import (
    AgentName,
    Device,
    Env,
    Episodes,
    Horizon,
    Json,
    Leap,
    Out,
    Overwrite,
    Precision,
    Runs,
    Seed,
    claim,
    load_env,
    print_json,
    say,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from ucbvi_jax.agents import Agent

Agents = Annotated[
    list[str] | None, Option(help="An agent with options; repeat it to compare several.", show_default="ucbvi")
]


def exponents(
    agent: Agents = None,
    family: Annotated[str, Option(help="coins or hard_tree.")] = "coins",
    episodes: Annotated[str | None, Option(help="Values of N, with commas.", show_default="past burn-in")] = None,
    states: Annotated[str | None, Option(help="Values of S, with commas.", show_default="4,8,16 on coins")] = None,
    actions: Annotated[str | None, Option(help="Values of A, with commas.", show_default="4,8,16 on coins")] = None,
    horizons: Annotated[str | None, Option(help="Values of H, with commas.", show_default="8,16,32 on coins")] = None,
    runs: Runs = 16,
    seed: Seed = 0,
    leap: Annotated[float | None, Option(help="The tolerance of the leaps.", show_default="0.01")] = None,
    exact: Annotated[bool, Option("--exact", help="Simulate every episode, for an agent that cannot leap.")] = False,
    device: Device = "auto",
    out: Out = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Measure the exponents of N, S, A and H in worst-case regret."""
    if exact and leap is not None:
        raise ValueError("give either --leap or --exact, not both")
    options: dict[str, Any] = {"runs": runs, "seed": seed, "device": device}
    options |= _lists(episodes=episodes, states=states, actions=actions, horizons=horizons)
    claim(out, overwrite, "exponents.json", "exponents.png")

    from ucbvi_jax.analysis.worst_cases.exponents import check_exponents, require_fit
    from ucbvi_jax.engine.runtime.options import TOLERANCE

    if leap is None and not exact:
        leap = TOLERANCE
    agents = _agents(agent)
    for one in agents.values():
        require_fit(one, leap)
    checks, report = _check_each(agents, lambda one: check_exponents(one, family, leap=leap, **options), as_json)
    if out:
        from ucbvi_jax.analysis.exponent_plots import plot_exponents

        _save(report, out / "exponents.json", plot_exponents(checks), out / "exponents.png")


def scaling(
    agent: Agents = None,
    family: Annotated[
        str | None,
        Option(help="needle, hard_tree, coins or bandit, with options: needle:actions=8.", show_default="needle"),
    ] = None,
    env: Annotated[str | None, Option(help="One fixed MDP instead of a family: local slopes, no verdict.")] = None,
    horizon: Horizon = None,
    episodes: Annotated[str | None, Option(help="Values of N, with commas.", show_default="2^14 to 2^20")] = None,
    gaps: Annotated[str | None, Option(help="The only gaps to try, with commas.", show_default="any")] = None,
    runs: Runs = 128,
    seed: Seed = 0,
    leap: Leap = None,
    device: Device = "auto",
    precision: Precision = "auto",
    out: Out = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Check whether worst-case regret grows like sqrt(N)."""
    if env and family:
        raise ValueError("give either --family or --env, not both")
    problem = load_env(env, horizon) if env else _with_horizon(family or "needle", horizon)
    options: dict[str, Any] = {"runs": runs, "seed": seed, "leap": leap, "device": device, "precision": precision}
    options |= _lists(episodes=episodes, gaps=gaps)
    claim(out, overwrite, "scaling.json", "sqrt_n.png")

    from ucbvi_jax.analysis.worst_cases.scaling import check_scaling
    from ucbvi_jax.engine.runtime.options import require_leaps

    agents = _agents(agent)
    if leap:
        for one in agents.values():
            require_leaps([one])
    checks, report = _check_each(agents, lambda one: check_scaling(one, problem, **options), as_json)
    if out:
        from ucbvi_jax.analysis.scaling_plots import plot_scaling

        _save(report, out / "scaling.json", plot_scaling(checks), out / "sqrt_n.png")


def audit(
    env: Env,
    horizon: Horizon = None,
    agent: AgentName = "ucbvi",
    episodes: Episodes = 1000,
    runs: Runs = 32,
    seed: Seed = 0,
    epsilon: Annotated[
        float | None, Option(help="An episode explores if V^ - V^pi is larger.", show_default="H / 10")
    ] = None,
    scales: Annotated[str | None, Option(help="Bonus scales, with commas: see where the proof starts to fail.")] = None,
    device: Device = "auto",
    out: Out = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Measure both sides of each step of UCBVI's proof."""
    mdp, swept = load_env(env, horizon), _numbers("scales", scales) if scales else None
    claim(out, overwrite, "audit.json", "audit.png")

    from ucbvi_jax.agents import make_agent
    from ucbvi_jax.analysis import proof, proof_plots
    from ucbvi_jax.analysis.proof.text import failures_as_text

    arguments = make_agent(agent), episodes, runs, seed
    if swept:
        audits = proof.audit_scales(mdp, swept, *arguments, epsilon=epsilon, device=device)
        report = {"audits": [{"scale": scale, **one.to_dict()} for scale, one in audits.items()]}
    else:
        one = proof.audit(mdp, *arguments, epsilon=epsilon, device=device)
        report = one.to_dict()
    if as_json:
        print_json(report)
    else:
        print(failures_as_text(audits) if swept else one)
    if out:
        _save(report, out / "audit.json", proof_plots.plot_failures(audits) if swept else one.plot(), out / "audit.png")


def _agents(names: list[str] | None) -> "dict[str, Agent]":
    from ucbvi_jax.agents import make_agent

    return {name: make_agent(name) for name in names or ["ucbvi"]}


def _check_each(
    agents: "dict[str, Agent]", check: "Callable[[Agent], Any]", as_json: bool
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Check the agents in turn and print the findings. Returns the checks, and their report."""
    show = say if as_json else print  # with --json, standard output holds nothing else
    checks = {}
    for name, agent in agents.items():
        checks[name] = check(agent)
        show(f"{name}\n{checks[name]}\n")
    facts = {name: one.to_dict() for name, one in checks.items()}
    report = next(iter(facts.values())) if len(facts) == 1 else {"agents": facts}
    if as_json:
        print_json(report)
    return checks, report


def _lists(**options: str | None) -> dict[str, list[float]]:
    """The numbers of each option that was given."""
    return {name: _numbers(name, text) for name, text in options.items() if text}


def _numbers(name: str, text: str) -> list[float]:
    try:
        return [float(item) for item in text.split(",")]
    except ValueError as error:
        raise ValueError(f"--{name} takes numbers with commas between them, not {text!r}") from error


def _with_horizon(family: str, horizon: int | None) -> str:
    return family if horizon is None else f"{family}{',' if '=' in family else ':'}horizon={horizon}"


def _save(report: dict[str, Any], report_path: Path, figure: "Figure | Axes", figure_path: Path) -> None:
    from ucbvi_jax.analysis.plots import save_figure

    write_json(report_path, report)
    save_figure(figure, figure_path)
    say(f"wrote {report_path} and {figure_path}")
