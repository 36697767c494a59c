"""Options and printing that commands share."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from ucbvi_jax.analysis.saving.json_files import to_json

if TYPE_CHECKING:
    from ucbvi_jax.mdp import MDP
    from ucbvi_jax.results import Result


def _count(text: str) -> int:
    """Click names the option when this raises a ValueError."""
    if not float(text).is_integer():
        raise ValueError(text)
    return int(float(text))


Env = Annotated[str, Argument(help="A built-in (river_swim:states=10), gym:FrozenLake-v1, or a .csv or .npz file.")]
Horizon = Annotated[int | None, Option(help="Steps per episode, H.")]
AgentName = Annotated[str, Option(help="An agent with options, such as ucbvi:scale=0.01.")]
Episodes = Annotated[int, Option(help="Episodes per run, N, such as 20000 or 1e12.", parser=_count, metavar="N")]
Leap = Annotated[float | None, Option(help="A tolerance such as 0.01, to hold each plan for many episodes.")]
Runs = Annotated[int, Option(help="Independent runs.")]
ChosenRuns = Annotated[int | None, Option(help="Independent runs. By default, enough to meet rare bad ones.")]
Record = Annotated[int, Option(help="How many log-spaced episodes to record.")]
MeasureNames = Annotated[
    list[str] | None, Option(help="Something to record beside regret, such as switches. Repeat it for more.")
]
Seed = Annotated[int, Option(help="Picks the random numbers.")]
Device = Annotated[str, Option(help="auto (a GPU if JAX sees one and the job does not leap), cpu or gpu.")]
Precision = Annotated[str, Option(help="auto (float32 where it can hold the problem), float32 or float64.")]
Out = Annotated[Path | None, Option(help="A folder for the results and figures.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace files that --out already holds.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]


def load_env(env: str, horizon: int | None, quiet: bool = False) -> MDP:
    """The MDP, after saying what its reader left out or added."""
    from ucbvi_jax.envs import make_env

    mdp = make_env(env) if horizon is None else make_env(env, horizon=horizon)
    if not quiet:
        for note in mdp.notes:
            say(note)
        if mdp.terminal:
            say(f"States with no way out, taken as terminal: {len(mdp.terminal):,}. `ucbvi solve` lists them.")
    return mdp


def claim(out: Path | None, overwrite: bool, *names: str) -> None:
    """Find out before a long run, not after it, that its files cannot be written."""
    if out:
        if (taken := [name for name in names if (out / name).exists()]) and not overwrite:
            raise ValueError(f"{out} already holds {taken[0]}: choose another folder, or pass --overwrite")
        out.mkdir(parents=True, exist_ok=True)


def final_facts(result: Result) -> dict[str, Any]:
    """`Result.final` and what the agent was given, for JSON."""
    facts = result.final()._asdict()
    mean = {"regret": facts.pop("mean"), "interval": [facts.pop("low"), facts.pop("high")]}
    from ucbvi_jax.analysis.comparing.finals import final_measures

    return mean | facts | {"given": result.given._asdict()} | final_measures(result)


def say(message: str) -> None:
    """Progress and notes go to standard error."""
    print(message, file=sys.stderr)


def print_json(facts: dict[str, Any]) -> None:
    print(to_json(facts))
