"""Adding up the audit's readings as they arrive, so that memory does not grow with the number of episodes."""

import bisect
import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ucbvi_jax.analysis import bounds
from ucbvi_jax.analysis.proof.steps import EPISODE_STEPS, Reading
from ucbvi_jax.engine.kernel.loop import Record
from ucbvi_jax.mdp import MDP

# Steps about a run's first n episodes.
RUN_STEPS = {
    "5": "counting: sum 1/sqrt(N_h) <= 2 H sqrt(S A n)",
    "5 slide": "the same without the 2, as on the slide",
    "theorem": "as stated: regret <= 2 H^2 S sqrt(A n L) + 2 delta n H",
}
STEPS = {**EPISODE_STEPS, **RUN_STEPS}
ALGEBRA = ("4a", "4b", "5")  # these hold for any data, so they check the program and not the theory


class Violation(NamedTuple):
    episode: int  # from 1
    run: int
    left: float
    right: float
    where: tuple[int, ...]  # (stage, state, action) for steps 1a and 1b, (stage, state) for step 2, else ()


@dataclass(frozen=True)
class Terms:
    """What an audit is held to."""

    mdp: MDP
    episodes: int
    delta: float
    epsilon: float

    def theorem(self, after: Any) -> Any:
        """The theorem's bound after that many episodes."""
        return bounds.lecture_bound(self.mdp, self.episodes, self.delta, after)

    @functools.cached_property
    def vacuous_episodes(self) -> int:
        """For how many of the first episodes that bound is more than any policy could have lost."""
        numbers = range(1, self.episodes + 1)
        return bisect.bisect_left(numbers, True, key=lambda n: not bounds.is_vacuous(self.theorem(n), self.mdp, n))


class Tally:
    """The account of one block of runs. `sums[name][i]` covers all its runs, from after point i - 1 to point i."""

    def __init__(self, terms: Terms, runs: np.ndarray, points: np.ndarray) -> None:
        self.terms, self.runs, self.points = terms, runs, points
        self.sums: dict[str, np.ndarray] = {}
        self.failed = np.zeros((len(STEPS), len(runs)), bool)
        self.first: dict[str, Violation] = {}
        self.least_slack = np.full(len(STEPS), np.inf)
        self.identity_error = 0.0
        self.last_sides = np.zeros((2, len(STEPS)))  # left and right in the latest episode, summed over the runs
        self._so_far = np.zeros((2, len(runs)))  # the counting sum and the regret

    def add(self, done: int, record: Record) -> None:
        """Take in the episodes that follow the first `done`."""
        reading, regret = record.observed, np.asarray(record.regret)
        numbers = done + 1 + np.arange(len(regret))
        left, right = self._sides(numbers, reading, regret)
        slack = right - left
        allowance = np.pad(reading.allowance, ((0, 0), (0, len(RUN_STEPS)), (0, 0)))
        violated = ~(slack >= -allowance)  # so that NaN never counts as holding
        self.failed |= violated.any(0)
        self.least_slack = np.minimum(self.least_slack, slack.min((0, 2)))
        self.last_sides = np.array([left[-1], right[-1]]).sum(-1)
        self._note_first(numbers, violated, left, right, reading.where)

        split = reading.split
        residual = abs(split.bonus + split.model_error - split.cap - split.width) / (
            abs(split.bonus) + self.terms.mdp.horizon
        )
        self.identity_error = float(np.maximum(self.identity_error, residual.max()))
        exploring = split.width > self.terms.epsilon
        by_kind = {"exploring": exploring, "exploring_regret": regret * exploring}
        self._sum(numbers, left=left, right=right, violated=violated, regret=regret, **split._asdict(), **by_kind)

    def _sides(self, numbers: np.ndarray, reading: Reading, regret: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Left and right sides of all steps, as (episodes, steps, runs)."""
        running = self._so_far + np.stack([reading.counting, regret], 1).cumsum(0, dtype=float)
        self._so_far = running[-1]
        counting = bounds.counting_bound(self.terms.mdp, numbers)
        limits = np.stack([counting, counting / 2, self.terms.theorem(numbers)], 1)[..., None].repeat(
            len(self.runs), -1
        )
        return np.concatenate([reading.left, running[:, [0, 0, 1]]], 1), np.concatenate([reading.right, limits], 1)

    def _note_first(
        self, numbers: np.ndarray, violated: np.ndarray, left: np.ndarray, right: np.ndarray, where: np.ndarray
    ) -> None:
        mdp = self.terms.mdp
        pairs = (mdp.horizon, mdp.states, mdp.actions)
        shapes = {"1a": pairs, "1b": pairs, "2": pairs[:2]}
        for step, name in enumerate(STEPS):
            if name not in self.first and self.failed[step].any():
                episode, run = np.argwhere(violated[:, step])[0]
                at = episode, step, run
                entry = tuple(map(int, np.unravel_index(where[at], shapes[name]))) if name in shapes else ()
                sides = float(left[at]), float(right[at])
                self.first[name] = Violation(int(numbers[episode]), int(self.runs[run]), *sides, entry)

    def _sum(self, numbers: np.ndarray, **quantities: np.ndarray) -> None:
        bins, starts = np.unique(np.searchsorted(self.points, numbers), return_index=True)
        for name, values in quantities.items():
            sums = self.sums.setdefault(name, np.zeros((len(self.points), *values.shape[1:-1])))
            sums[bins] += np.add.reduceat(values.sum(-1, dtype=float), starts)
