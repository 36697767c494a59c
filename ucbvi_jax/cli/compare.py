from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from ucbvi_jax.cli.common import (
    AgentName,
    ChosenRuns,
    Device,
    Env,
    Episodes,
    Horizon,
    Json,
    Leap,
    MeasureNames,
    Out,
    Overwrite,
    Precision,
    Record,
    Seed,
    claim,
    final_facts,
    load_env,
    print_json,
    say,
)
from ucbvi_jax.results import POINTS

FigureFile = Annotated[str | None, Option(help="Write the figure to this file (.png, .pdf or .svg).")]


def compare(
    env: Env,
    agent: Annotated[list[str], Option(help="Give it once per agent. The first is the baseline.")],
    tune: Annotated[bool, Option("--tune", help="First tune each agent's scale, on other runs.")] = False,
    horizon: Horizon = None,
    episodes: Episodes = 10_000,
    runs: ChosenRuns = None,
    seed: Seed = 0,
    leap: Leap = None,
    measure: MeasureNames = None,
    record: Record = POINTS,
    device: Device = "auto",
    precision: Precision = "auto",
    figure: FigureFile = None,
    out: Out = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Compare agents on paired seeds."""
    import ucbvi_jax as uj

    agents = {spec: uj.agents.make_agent(spec) for spec in agent}
    claim(out, overwrite, "comparison.parquet", "regret.png", *(["measures.png"] if measure else []))
    comparison = uj.compare(
        load_env(env, horizon),
        agents,
        episodes,
        runs,
        seed,
        tune=tune,
        leap=leap,
        record=record,
        measures=measure or (),
        device=device,
        precision=precision,
    )
    if as_json:
        rows = comparison.table().to_dict("index")
        print_json({"baseline": comparison.baseline, "agents": rows, "notes": comparison.notes})
    else:
        print(comparison)
    if out:
        from ucbvi_jax.analysis.plots import plot_measures

        comparison.save(out / "comparison.parquet")
        say(f"wrote {out / 'comparison.parquet'}")
        _draw(comparison.plot, out / "regret.png")
        if comparison.results[comparison.baseline].scalar_measures:
            _draw(lambda: plot_measures(comparison.results), out / "measures.png")
    _draw(comparison.plot, figure)


def tune(
    env: Env,
    agent: AgentName = "ucbvi",
    scale: Annotated[
        list[float] | None, Option(help="Give it once per scale. By default they are searched for.")
    ] = None,
    horizon: Horizon = None,
    episodes: Episodes = 10_000,
    runs: ChosenRuns = None,
    seed: Seed = 0,
    leap: Leap = None,
    device: Device = "auto",
    precision: Precision = "auto",
    figure: FigureFile = None,
    as_json: Json = False,
) -> None:
    """Find an agent's best exploration scale, and report it on fresh runs."""
    import pandas as pd

    from ucbvi_jax.agents import make_agent
    from ucbvi_jax.analysis.comparing import tuning

    mdp = load_env(env, horizon)
    best = tuning.tune(
        mdp,
        make_agent(agent),
        episodes,
        runs,
        seed,
        scale or None,
        leap=leap,
        device=device,
        precision=precision,
    )
    if as_json:
        facts = {"scale": best.scale, **final_facts(best.result), "notes": best.notes}
        print_json({**facts, "grid": best.table().to_dict("records")})
    else:
        finals = [trial.final() for trial in best.trials]
        rows = [
            (f"{scale:g}", one.mean_text, one.median_text, one.stuck_text)
            for scale, one in zip(best.scales, finals, strict=True)
        ]
        print(pd.DataFrame(rows, columns=["scale", "mean", "median", "stuck"]).to_string(index=False), best, sep="\n")
    _draw(best.plot, figure)


def _draw(plot: Callable[[], Any], path: str | Path | None) -> None:
    if path:
        from ucbvi_jax.analysis.plots import save_figure

        save_figure(plot(), path)
        say(f"wrote {path}")
