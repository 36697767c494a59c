"""`simulate`: runs of agents on MDPs, on all cores or devices, as results."""

import platform
from collections.abc import Sequence
from typing import Any

import jax
import jaxlib
import numpy

import ucbvi_jax
from ucbvi_jax.agents import Agent
from ucbvi_jax.arguments import describes_arguments
from ucbvi_jax.engine.runtime.blocks import Cell
from ucbvi_jax.engine.runtime.gathering import Played
from ucbvi_jax.engine.runtime.job import Job
from ucbvi_jax.engine.runtime.options import JobOptions
from ucbvi_jax.engine.runtime.progress import progress_bar
from ucbvi_jax.engine.sizing.precision import label as precision_label
from ucbvi_jax.engine.sizing.solution_summary import summary_of
from ucbvi_jax.mdp import MDP
from ucbvi_jax.measures import Measures, described
from ucbvi_jax.results import POINTS, Given, Result


@describes_arguments
def simulate(
    mdp: MDP | Sequence[MDP],
    agent: Agent,
    episodes: int,
    runs: int = 1,
    seed: int = 0,
    *,
    leap: float | None = None,
    record: int | Sequence[int] = POINTS,
    measures: Measures = (),
    first_run: int = 0,
    device: str = "auto",
    precision: str = "auto",
    layout: str | None = None,
    progress: bool = True,
) -> Result:
    """Run an agent on an MDP, or on each of a list of same-shaped MDPs, and return its exact regret."""
    options = JobOptions(leap, record, measures, first_run, device, precision, layout)
    return _results(mdp, [agent], episodes, runs, seed, options, progress)[0]


@describes_arguments
def simulate_each(
    mdp: MDP | Sequence[MDP],
    agents: Sequence[Agent],
    episodes: int,
    runs: int = 1,
    seed: int = 0,
    *,
    leap: float | None = None,
    record: int | Sequence[int] = POINTS,
    measures: Measures = (),
    first_run: int = 0,
    device: str = "auto",
    precision: str = "auto",
    layout: str | None = None,
    progress: bool = True,
) -> list[Result]:
    """`simulate` for several agents on the same random numbers, with a result for each.

    Args:
        agents: A list of agents. Those that differ only in their numbers share one compilation.
    """
    options = JobOptions(leap, record, measures, first_run, device, precision, layout)
    return _results(mdp, agents, episodes, runs, seed, options, progress)


def _results(
    mdp: MDP | Sequence[MDP],
    agents: Sequence[Agent],
    episodes: int,
    runs: int,
    seed: int,
    options: JobOptions,
    progress: bool,
) -> list[Result]:
    mdps = as_list(mdp)
    if not agents:
        raise ValueError("there must be at least one agent")
    cells = [Cell(one, agent, place) for agent in agents for place, one in enumerate(mdps)]
    job = Job(cells, episodes, runs, seed, options)
    if len(sizes := {(one.states, one.actions, one.horizon) for one in mdps}) > 1:
        raise ValueError(f"MDPs in one list must have the same states, actions and horizon, not {sorted(sizes)}")
    with progress_bar("simulating", job.size, progress) as advance:
        played = job.run(advance)
    return assemble(job, played, [len(mdps)] * len(agents), mdp_axis=isinstance(mdp, Sequence))


def as_list(mdp: MDP | Sequence[MDP]) -> list[MDP]:
    mdps = list(mdp) if isinstance(mdp, Sequence) else [mdp]
    if not mdps:
        raise ValueError("there must be at least one MDP")
    return mdps


def assemble(job: Job, played: Played, cell_counts: Sequence[int], mdp_axis: bool) -> list[Result]:
    """Results from what `job.run` returned. Each takes the next `cell_counts[i]` cells: one agent's, on its MDPs.

    Without `mdp_axis`, each has one cell and drops that axis.
    """
    mdps = {mdp: _describe_mdp(mdp) for mdp in {cell.mdp for cell in job.cells}}
    results, first = [], 0
    for count in cell_counts:
        cells = range(first, first + count)
        own = slice(cells.start, cells.stop) if mdp_axis else first
        facts = _settings(job, cells, [mdps[job.cells[cell].mdp] for cell in cells])
        measures = _stacked(played.measures[cells.start : cells.stop]) if mdp_axis else played.measures[first]
        results.append(Result(job.points, played.regret[own], played.capped[own], facts, measures))
        first += count
    return results


def _stacked(measured: list[dict[str, numpy.ndarray]]) -> dict[str, numpy.ndarray]:
    return {name: numpy.stack([cell[name] for cell in measured]) for name in measured[0]}


def _describe_mdp(mdp: MDP) -> dict[str, Any]:
    value, uniform, *_ = summary_of(mdp)
    sizes = {"states": mdp.states, "actions": mdp.actions, "horizon": mdp.horizon}
    facts = {"optimal_value": value, "uniform_regret": uniform, "every_policy_optimal": uniform == 0}
    return {"name": mdp.name, "hash": mdp.fingerprint, **sizes, "reward_range": list(mdp.reward_range), **facts}


def _given(agent: Agent) -> Given:
    if not agent.sees_rewards:
        return Given("unused", "unused")
    return Given("pooled" if agent.pools_stages else "per_stage", "known" if agent.knows_rewards else "learned")


def _settings(job: Job, cells: range, mdps: list[dict[str, Any]]) -> dict[str, Any]:
    """What a result records about where it came from. `cells` are those of the job that it holds: one agent's."""
    libraries = {library.__name__: library.__version__ for library in (jax, jaxlib, numpy)}
    agent = job.cells[cells[0]].agent
    return {
        "agent": agent.describe(),
        "given": _given(agent)._asdict(),
        "mdps": mdps,
        "seed": job.seed,
        "first_run": job.runs.start,
        "precision": precision_label(job.precisions[cell] for cell in cells),
        "leap": job.leap,
        "measures": described(job.measures),
        "device": job.devices[0].device_kind,
        "versions": {"ucbvi_jax": ucbvi_jax.__version__, "python": platform.python_version(), **libraries},
    }
