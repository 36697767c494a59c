"""Looking inside episodes. A simulation that is not watched contains none of this."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from ucbvi_jax.agents import Agent
from ucbvi_jax.agents.snapshot import Snapshot, on_each_snapshot
from ucbvi_jax.arguments import describes_arguments
from ucbvi_jax.batched.episode import Episode
from ucbvi_jax.batched.task import Plan, Task
from ucbvi_jax.engine.kernel.loop import Record
from ucbvi_jax.engine.runtime.blocks import Block, Cell
from ucbvi_jax.engine.runtime.job import Job
from ucbvi_jax.engine.runtime.options import JobOptions
from ucbvi_jax.mdp import MDP


def whole(context: Any, snapshot: Snapshot) -> Snapshot:
    return snapshot


@dataclasses.dataclass(frozen=True)
class Probe:
    """An observer for `Job` that applies `function(context, snapshot)`, written for one run, to every episode."""

    function: Callable[[Any, Snapshot], Any]

    def __call__(self, context: Any, memory: Any, task: Task, plan: Plan, episode: Episode) -> Any:
        return on_each_snapshot(functools.partial(self.function, context), memory, task, plan, episode)


@describes_arguments
def watch(
    mdp: MDP,
    agent: Agent,
    episodes: int,
    runs: int = 1,
    seed: int = 0,
    probe: Callable[[Any, Snapshot], Any] = whole,
    *,
    context: Any = None,
    first_run: int = 0,
    device: str = "auto",
    precision: str = "auto",
    layout: str | None = None,
) -> tuple[np.ndarray, Any]:
    """Each episode's regret (runs, episodes), and what `probe` made of its snapshot, as (runs, episodes, ...).

    This keeps every episode, so it suits small jobs. For large ones give `Job` a `Probe` and a listener.

    Args:
        mdp: The problem.
        probe: A JAX function from `context` and one `Snapshot` to what should be kept. By default, the snapshot.
        context: Arrays to pass to the probe.
    """
    options = JobOptions(first_run=first_run, device=device, precision=precision, layout=layout)
    job = Job([Cell(mdp, agent)], episodes, runs, seed, options, observer=Probe(probe), context=context)
    pieces: dict[int, list[Record]] = {}

    def keep(block: Block, first: int, record: Record) -> None:
        pieces.setdefault(block.numbers[0], []).append(record)

    job.run(listener=keep)
    blocks = [jax.tree.map(lambda *x: np.concatenate(x), *pieces[first]) for first in sorted(pieces)]
    record = jax.tree.map(lambda *x: np.moveaxis(np.concatenate(x, -1), -1, 0), *blocks)
    return record.regret.astype(float) * mdp.reward_span, record.observed
