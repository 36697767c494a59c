import time
from typing import Annotated

from typer import Option

from ucbvi_jax.cli.common import (
    AgentName,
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
    Runs,
    Seed,
    claim,
    final_facts,
    load_env,
    print_json,
    say,
)
from ucbvi_jax.results import POINTS, RUNS


def run(
    env: Env,
    horizon: Horizon = None,
    agent: AgentName = "ucbvi",
    episodes: Episodes = 10_000,
    runs: Runs = RUNS,
    seed: Seed = 0,
    leap: Leap = None,
    check_leap: Annotated[bool, Option("--check-leap", help="Compare with shorter leaps, and with none.")] = False,
    measure: MeasureNames = None,
    record: Record = POINTS,
    device: Device = "auto",
    precision: Precision = "auto",
    out: Out = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Simulate one agent and give its exact regret."""
    if check_leap and leap is None:
        raise ValueError("--check-leap needs a tolerance to check, such as --leap 0.01")
    if check_leap and measure:
        raise ValueError("--check-leap checks regret alone: run it without --measure")
    mdp = load_env(env, horizon)
    claim(out, overwrite, "result.parquet", "regret.png", *(["measures.png"] if measure else []))

    from ucbvi_jax.agents import make_agent
    from ucbvi_jax.analysis.checking import leap_error
    from ucbvi_jax.analysis.comparing.finals import measure_texts
    from ucbvi_jax.simulation import simulate

    began = time.perf_counter()
    job = mdp, make_agent(agent), episodes, runs, seed
    error = leap_error.check_leap(*job, leap=leap, device=device) if check_leap and leap else None
    result = (
        error.result
        if error
        else simulate(*job, leap=leap, record=record, measures=measure or (), device=device, precision=precision)
    )
    say(f"{runs:,} runs of {episodes:,} episodes took {time.perf_counter() - began:.1f} s, compiling included")
    if out:
        from ucbvi_jax.analysis.plots import plot_measures, save_figure

        result.save(out / "result.parquet")
        save_figure(result.plot(label=agent), out / "regret.png")
        say(f"wrote {out / 'result.parquet'} and {out / 'regret.png'}")
        if result.scalar_measures:
            save_figure(plot_measures({agent: result}), out / "measures.png")
            say(f"wrote {out / 'measures.png'}")
    if as_json:
        checked = {"leap_error": error.to_dict()} if error else {}
        print_json({**final_facts(result), "notes": result.notes, **checked, **result.settings})
    else:
        measured = [f"{name} {text}" for name, text in measure_texts(result).items()]
        print(result.final(), *measured, f"Intervals are 95%. Given: {result.given}.", *result.notes, sep="\n")
        if error:
            print(error)
