"""A job's options, and the checks on the numbers that users give it."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

import jax
import numpy as np

from ucbvi_jax import checks
from ucbvi_jax.agents import Agent
from ucbvi_jax.measures import Measure
from ucbvi_jax.results import POINTS

MAX_EPISODES = 2 * 10**9
MAX_STEPS = 10**15  # N x H, when leaping; float64 counts whole numbers up to 9e15
TOLERANCE, MAX_TOLERANCE = 0.01, 0.1  # of leaps: the usual one, and the largest
MAX_RUNS = 10**8


@dataclasses.dataclass(frozen=True)
class JobOptions:
    """Each means what it does in `simulate`."""

    leap: float | None = None
    record: int | Sequence[int] = POINTS
    measures: Any = ()
    first_run: int = 0
    device: str = "auto"
    precision: str = "auto"
    layout: str | None = None


def checked_seed(seed: Any) -> int:
    if isinstance(seed, jax.Array) and seed.shape == (2,):  # as `jax.random.PRNGKey` makes
        raise ValueError("seed cannot be a PRNG key. To run from one, use ucbvi_jax.pure")
    return checks.whole_number("seed", seed, least=0, most=2**64 - 1)


def checked_tolerance(leap: Any) -> float | None:
    """None stands for exact simulation."""
    if isinstance(leap, bool):
        raise ValueError(f"leap is a tolerance such as 0.01, or None for exact simulation, not {leap}")
    return None if leap is None else checks.number("leap", leap, most=MAX_TOLERANCE, above=True)


def require_leaps(agents: Iterable[Agent], measures: Iterable[Measure] = ()) -> None:
    """Refuse those that declare that they cannot leap."""
    reasons = [f"{type(agent).__name__} cannot leap: {agent.why_no_leaps}" for agent in agents if agent.why_no_leaps]
    reasons += [measure.why_no_leaps for measure in measures if measure.why_no_leaps]
    if reasons:
        raise ValueError(f"{reasons[0]}. Simulate it without `leap`")


def checked_episodes(episodes: Any, leap: float | None, horizon: int = 1) -> int:
    count = checks.whole_number("episodes", episodes)
    if leap is None and count > MAX_EPISODES:
        raise ValueError(f"episodes must be at most {MAX_EPISODES:,} unless they are leapt: pass leap=0.01")
    if count * horizon > MAX_STEPS:
        raise ValueError(f"episodes must be at most {MAX_STEPS // horizon:,}, which is 10^15 steps")
    return count


def recorded_episodes(record: Any, episodes: int) -> np.ndarray:
    """`record` is how many log-spaced episodes to record, or the episodes themselves."""
    if np.ndim(record) == 0:
        points = np.geomspace(1, episodes, checks.whole_number("record", record, least=2, most=10**7)).round()
    else:
        points = np.array([checks.whole_number("a recorded episode", n, most=episodes) for n in record])
    return np.unique(np.append(points, episodes)).astype(np.int64)
