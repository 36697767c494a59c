"""The search for an agent's best scale: a coarse grid first, then more runs and finer steps around the winner."""

import dataclasses
import json
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ucbvi_jax import checks
from ucbvi_jax.agents import Agent
from ucbvi_jax.analysis.intervals import mean_interval
from ucbvi_jax.engine.runtime.options import MAX_RUNS, checked_seed
from ucbvi_jax.engine.sizing.solution_summary import summary_of
from ucbvi_jax.mdp import MDP
from ucbvi_jax.results import Result

STEPS_PER_DECADE = 8
FRESH_RUNS = (1024, 2048, 4096)  # to report on: the first of these that is enough, or else the last
RUNS_PER_SKEW = 25  # Cochran's rule: a mean's interval can be trusted from this many runs per squared skewness

# Gives the final regret, (scales, MDPs, runs), of these runs at each of these scales.
Trial = Callable[[Sequence[float], range], np.ndarray]


@dataclasses.dataclass(frozen=True)
class Effort:
    """Everything that decides how a scale is searched for. Studies hash it, so a change here reruns tuned cells."""

    scales: tuple[float, ...] = (1e-4, 3.2e-4, 1e-3, 3.2e-3, 0.01, 0.032, 0.1, 0.32, 1.0)
    limits: tuple[float, float] | None = (1e-8, 1e4)  # how far the grid may be extended; None adds no scale at all
    runs: int | None = None  # on each MDP, for every scale; None goes through the rounds
    first_runs: int = 32  # that a scale gets, on all the MDPs together
    # In each round: the most runs of a finalist, and the largest ratio that is left between neighbouring scales.
    rounds: tuple[tuple[int, float], ...] = ((128, 4.0), (512, 2.0), (1024, 1.5))
    tie: float = 0.02  # mean regrets within this share of each other count as equal

    @staticmethod
    def of(runs: int | None, scales: Sequence[float] | None = None) -> "Effort":
        """The default effort, but for what the user has fixed."""
        effort = Effort(runs=None if runs is None else checks.whole_number("runs", runs, most=MAX_RUNS))
        if scales is None:
            return effort
        if np.ndim(scales) != 1 or len(scales) == 0:
            raise ValueError(f"scales must be a list of one or more numbers, not {scales!r}")
        grid = sorted({checks.number("a scale", scale) for scale in scales})
        return dataclasses.replace(effort, scales=tuple(grid), limits=None)

    def describe(self, agent: Agent) -> dict[str, Any]:
        """Every field, and the way that ties go for this agent, as they come back from a file."""
        return json.loads(json.dumps(vars(self) | {"larger_wins_ties": bool(agent.larger_scale_explores_more)}))

    def grid(self, agent: Agent) -> list[float]:
        """The scales to begin with. Raises if the agent takes none of them, or refuses one that the user gave."""
        taken = [scale for scale in self.scales if self.limits is None or takes_scale(agent, scale)]
        for scale in taken or self.scales:
            agent.with_scale(scale)
        return taken


class Choice(NamedTuple):
    """The outcome of a search. A result at the chosen scale keeps it in its settings, under "tuning"."""

    scale: float
    notes: list[str]  # reasons why it may not be the best
    runs: int  # that the search took
    fresh_runs: int  # enough to report on, on each MDP
    effort: dict[str, Any]
    agent: dict[str, Any]  # as it was before

    def noted_in(self, result: Result) -> Result:
        return dataclasses.replace(result, settings=result.settings | {"tuning": self._asdict()})


def takes_scale(agent: Agent, scale: float) -> bool:
    try:
        agent.with_scale(scale)
    except ValueError:
        return False
    return True


def tuning_seed(seed: int) -> int:
    """The seed with its top bit flipped, so that no run of a tuning is one that `simulate` gives for the same seed."""
    return checked_seed(seed) ^ 2**63


def runs_on_each(mdps: int, total: int) -> int:
    return math.ceil(total / mdps)


def choose_scale(mdps: Sequence[MDP], agent: Agent, episodes: int, effort: Effort, trial: Trial) -> Choice:
    """Find the scale with the least mean final regret. Of scales that tie, take the one that explores most."""
    search = _ScaleTrials(agent, effort, trial, len(mdps))
    while untried := search.beyond_edge():
        search.add_runs(untried)
    if effort.runs is None:
        worst = episodes * float(np.mean([summary_of(mdp).uniform_regret for mdp in mdps]))
        for runs, ratio in effort.rounds:
            most = runs_on_each(len(mdps), runs)
            while wanting := search.beyond_edge() or search.between(ratio) or search.finalists(most, worst):
                search.add_runs(wanting, most)
    runs = sum(finals.size for finals in search.finals.values())
    fresh_runs = effort.runs or runs_on_each(len(mdps), _enough_runs(search.finals.values()))
    return Choice(search.winner, search.notes(), runs, fresh_runs, effort.describe(agent), agent.describe())


def _enough_runs(samples: Iterable[np.ndarray]) -> int:
    """The winner's own runs may hide its rare bad ones, which is how it won. So go by the most skewed scale."""
    skews = [np.mean(((one - one.mean()) / one.std()) ** 3) for one in samples if one.std() > 0]
    needed = RUNS_PER_SKEW * max(np.square(skews), default=0)
    return next((runs for runs in FRESH_RUNS if runs >= needed), FRESH_RUNS[-1])


class _ScaleTrials:
    """The final regrets so far, (MDPs, runs) for each scale. Run i has the same random numbers at every scale."""

    def __init__(self, agent: Agent, effort: Effort, trial: Trial, mdps: int) -> None:
        self.agent, self.effort, self.trial = agent, effort, trial
        self.first_runs = effort.runs or runs_on_each(mdps, effort.first_runs)
        self.finals: dict[float, np.ndarray] = {}
        self.add_runs(effort.grid(agent))

    def add_runs(self, scales: Sequence[float], most: float = math.inf) -> None:
        """Give a new scale its first runs, and double those of any other."""
        counts = {scale: self.count(scale) for scale in scales}
        for count in sorted(set(counts.values())):
            alike = [scale for scale in scales if counts[scale] == count]
            added = self.trial(alike, range(count, int(min(2 * count, most)) or self.first_runs))
            for scale, finals in zip(alike, added, strict=True):
                self.finals[scale] = np.hstack([self.finals[scale], finals]) if count else finals

    def count(self, scale: float) -> int:
        return self.finals[scale].shape[1] if scale in self.finals else 0

    @property
    def scales(self) -> list[float]:
        """From the least exploration to the most."""
        return sorted(self.finals, reverse=not self.agent.larger_scale_explores_more)

    @property
    def tied(self) -> list[float]:
        """The scale with the least mean regret and those that tie with it, in the order of `scales`."""
        least = min(finals.mean() for finals in self.finals.values())
        return [scale for scale in self.scales if self.finals[scale].mean() <= least + self.effort.tie * abs(least)]

    @property
    def winner(self) -> float:
        return self.tied[-1]

    @property
    def all_tie(self) -> bool:
        return len(self.tied) == len(self.finals) > 1

    def neighbours(self) -> list[float]:
        place = self.scales.index(self.winner)
        return [scale for other, scale in enumerate(self.scales) if abs(other - place) == 1]

    def beyond_edge(self) -> list[float]:
        """The next scale past the winner, if that is at an edge. Where all scales tie, the best may be past either."""
        if self.effort.limits is None:
            return []
        (least, most), steps = self.effort.limits, {min(self.finals): -0.5, max(self.finals): 0.5}
        edges = [edge for edge in steps if edge == self.winner or self.all_tie]
        further = [_round_scale(edge * 10 ** steps[edge]) for edge in edges]
        return [scale for scale in further if least <= scale <= most and takes_scale(self.agent, scale)]

    def between(self, ratio: float) -> list[float]:
        """A scale half way to each neighbour of the winner that is further than this ratio, on a logarithmic axis."""
        if self.effort.limits is None or self.all_tie:
            return []
        far = [scale for scale in self.neighbours() if max(scale / self.winner, self.winner / scale) > ratio]
        halfway = [_round_scale(math.sqrt(scale * self.winner)) for scale in far]
        return [scale for scale in halfway if takes_scale(self.agent, scale)]

    def finalists(self, most: int, worst: float) -> list[float]:
        """The scales that need more runs: the winner's neighbours that could still take its place, and the winner."""
        leader = min(self.tied, key=lambda scale: self.finals[scale].mean())
        rivals = [scale for scale in self.neighbours() if not self._beaten(scale, worst)]
        contest = {self.winner, leader, *rivals}
        fewest = min(map(self.count, contest))
        is_open = len(contest) > 1 and fewest < most
        return sorted(scale for scale in contest if self.count(scale) == fewest) if is_open else []

    def _beaten(self, rival: float, worst: float) -> bool:
        """Whether the runs that both have made show that the winner is to be preferred."""
        shared = min(self.count(rival), self.count(self.winner))
        excess = mean_interval((self.finals[rival][:, :shared] - self.finals[self.winner][:, :shared]).ravel()).low
        tie = self.effort.tie * abs(self.finals[self.winner].mean())
        explores_more = self.scales.index(rival) > self.scales.index(self.winner)
        # A scale that explores less may only have been lucky so far, so allow it one run as bad as uniform play.
        luck = worst / self.finals[self.winner].size
        return bool(excess >= (tie + luck if explores_more else -tie))

    def notes(self) -> list[str]:
        if self.all_tie:
            return [f"All scales from {min(self.finals):g} to {max(self.finals):g} tie, so tuning decided nothing."]
        if len(self.neighbours()) < 2:
            return [f"The best scale, {self.winner:g}, is at the edge of the grid: a better one may lie beyond it."]
        return []


def _round_scale(scale: float) -> float:
    """The nearest of 1, 1.3, 1.8, 2.4, 3.2, 4.2, 5.6 and 7.5 times a power of ten."""
    return float(f"{10 ** (round(STEPS_PER_DECADE * math.log10(scale)) / STEPS_PER_DECADE):.2g}")
