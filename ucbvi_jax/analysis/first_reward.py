"""How long an agent waits for its first reward: the lecture's case against random exploration."""

import contextlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from jax import Array
from matplotlib.axes import Axes
from scipy.special import gammaincinv

from ucbvi_jax.agents import Agent, Uniform
from ucbvi_jax.analysis.intervals import Interval, mean_interval
from ucbvi_jax.analysis.plots import draw_band, line_style, literal, new_axes
from ucbvi_jax.arguments import describes_arguments
from ucbvi_jax.engine import Cell, Job, Probe, Snapshot
from ucbvi_jax.engine.kernel.loop import Record
from ucbvi_jax.engine.runtime.blocks import Block
from ucbvi_jax.engine.runtime.capacity import runs_at_once
from ucbvi_jax.mdp import MDP


class Waits(NamedTuple):
    """How many episodes each run played up to its first reward."""

    episodes: np.ndarray  # (runs,): the number of the first episode with a reward, or N if there was none
    found: np.ndarray  # (runs,): whether there was one
    steady: bool = True  # whether every episode has the same chance, as it has for an agent that never learns

    @property
    def mean(self) -> float:
        """The mean wait. If some runs found nothing it is known only for a steady agent, and is NaN for others."""
        if not (self.steady or self.found.all()):
            return np.nan
        return float(self.episodes.sum() / self.found.sum()) if self.found.any() else np.inf

    @property
    def interval(self) -> tuple[float, float]:
        """95%, for `mean`: Student's, that of a Poisson rate if some runs found nothing, or then a lower end alone."""
        if self.found.all() or not self.steady:
            _, low, high = mean_interval(self.episodes)
            return max(float(low), 1.0), float(high) if self.found.all() else np.inf
        total, finds = self.episodes.sum(), self.found.sum()
        return total / gammaincinv(finds + 1, 0.975), total / gammaincinv(finds, 0.025) if finds else np.inf


@describes_arguments
def first_reward(mdp: MDP, agent: Agent, episodes: int, runs: int = 32, seed: int = 0, device: str = "auto") -> Waits:
    """When each run first earns a positive reward.

    Args:
        mdp: The problem, such as `envs.chain(horizon=8)`.
        episodes: N, which the agent plans for. The runs stop sooner once all have earned a reward.
    """
    zero = np.array(-mdp.reward_range[0] / mdp.reward_span)  # a reward of 0, in the agent's units

    def job(runs: int, first_run: int) -> Job:
        options: dict[str, Any] = {"device": device, "observer": Probe(_rewarded), "context": zero}
        return Job([Cell(mdp, agent)], episodes, runs, seed, first_run=first_run, record=2, **options)

    # A job can only be stopped as a whole, so each gets no more blocks than run side by side.
    whole = job(runs, 0)
    step, count = runs_at_once(whole), len(whole.runs)
    first = np.concatenate([_wait(job(min(step, count - start), start)) for start in range(0, count, step)])
    return Waits(np.where(first > 0, first, whole.episodes), first > 0, steady=isinstance(agent, Uniform))


def plot_first_rewards(waits: Mapping[str, Mapping[int, Waits]], ax: Axes | None = None, **style: Any) -> Axes:
    """Draw the mean wait on Thrun's chain against H, next to 3^H.

    Args:
        waits: For each label, a dictionary from H to what `first_reward` returned.
        ax: The axes to draw in. By default, those of a new figure.
        style: matplotlib's line properties, such as `marker`.
    """
    style, ax = line_style("plot_first_rewards", style), new_axes(ax)
    horizons = sorted({horizon for by_horizon in waits.values() for horizon in by_horizon})
    ax.plot(horizons, 3.0 ** np.array(horizons), "--", color="0.35", label="$3^H$")
    for label, by_horizon in waits.items():
        shown = {horizon: wait for horizon, wait in sorted(by_horizon.items()) if np.isfinite(wait.mean)}
        note = "" if all(wait.found.all() for wait in by_horizon.values()) else " (some runs found nothing)"
        means, lows, highs = np.reshape([(wait.mean, *wait.interval) for wait in shown.values()], (-1, 3)).T
        own = {"marker": "o", "label": literal(label + note)}
        draw_band(ax, np.array(list(shown)), Interval(means, lows, highs), **(own | style))
    ax.set(yscale="log", xlabel="horizon H", ylabel="episodes to the first reward", xticks=horizons)
    ax.legend(title="band: 95% confidence interval of the mean", fontsize="small", title_fontsize="x-small")
    return ax


class _AllFound(Exception):
    pass


def _rewarded(zero: Array, snapshot: Snapshot) -> Array:
    return (snapshot.rewards > zero).any()


def _wait(job: Job) -> np.ndarray:
    """The number of each run's first rewarded episode, or 0."""
    first = np.zeros(len(job.runs), np.int64)

    def listen(block: Block, done: int, record: Record) -> None:
        own = block.numbers[: block.used] - job.runs.start
        new = (first[own] == 0) & record.observed.any(0)
        first[own[new]] = done + 1 + record.observed.argmax(0)[new]
        if first.all():
            raise _AllFound

    with contextlib.suppress(_AllFound):
        job.run(listener=listen)
    return first
