"""W(N): the largest mean regret of an agent over a family of MDPs that differ in their gap."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ucbvi_jax import checks
from ucbvi_jax.agents import Agent
from ucbvi_jax.analysis.bounds import worst_policy_regret
from ucbvi_jax.analysis.intervals import Interval, mean_interval
from ucbvi_jax.analysis.power_law import PowerLaw, fit_power_law
from ucbvi_jax.analysis.worst_cases.families import Family
from ucbvi_jax.engine import Cell, Job
from ucbvi_jax.engine.runtime.capacity import cells_at_once
from ucbvi_jax.engine.runtime.options import JobOptions, checked_tolerance
from ucbvi_jax.engine.runtime.progress import progress_bar
from ucbvi_jax.engine.sizing.solution_summary import summary_of
from ucbvi_jax.mdp import MDP

MEASURING_PER_SEARCHING_RUN = 4
LEAPT_AT_ONCE = 8  # gaps in one job. More would mostly be too small to matter, and those leap the slowest

Trials = dict[float, np.ndarray]  # for each gap, largest first, the regret of the searching runs


class WorstCase(NamedTuple):
    episodes: int
    gap: float  # the worst one; NaN for one fixed MDP
    regret: np.ndarray  # (runs,): on that gap, from runs that had no part in picking it
    capped: bool  # whether any of those runs never left the cap
    gaps: np.ndarray  # the gaps that were searched, largest first
    profile: np.ndarray  # the search's mean regret on each
    complete: bool  # whether the search reached a gap too small to be the worst
    share_of_uniform: float  # the mean of `regret` over uniform play's regret on the largest gap
    shortfall: float = 0.0  # the share by which noise in the search may have missed the peak

    @property
    def starting(self) -> bool:
        """Whether this measures start-up: what is lost before even the largest gap is found."""
        return self.capped or self.gap in self.gaps[:1]


def regret_interval(cases: Sequence[WorstCase], leap: float) -> Interval:
    """Each case's mean regret, with a 95% interval that allows for the bias of leaps and of the search."""
    regret, bias = _regret_and_bias(cases, leap)
    return mean_interval(regret, bias * regret.mean(0)).at_least(0)


def fit_cases(values: ArrayLike, cases: Sequence[WorstCase], leap: float) -> PowerLaw:
    """The power law of the cases' regret in `values`, with the same allowances."""
    regret, bias = _regret_and_bias(cases, leap)
    return fit_power_law(values, regret, bias=bias)


@dataclasses.dataclass(frozen=True)
class Search:
    """Runs 0 to `runs` - 1 measure the worst gap. Other runs pick it, so that luck cannot inflate the maximum."""

    agent: Agent
    runs: int
    seed: int = 0
    leap: float | None = None
    device: str = "auto"
    precision: str = "auto"
    progress: bool = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "runs", checks.whole_number("runs", self.runs, least=8))
        object.__setattr__(self, "leap", checked_tolerance(self.leap))

    def hardest(self, placements: Sequence[Family], episodes: int) -> Family:
        """The placement of the better choice that costs the agent most, since it may favour some actions."""
        if len(placements) == 1:
            return placements[0]
        trials = self._scan(placements[0], episodes)
        gap = max(trials, key=lambda gap: _score(trials[gap]))
        regret = [trials[gap], *self._trials([family.grid[gap] for family in placements[1:]], episodes)]
        return placements[int(np.argmax([_score(runs) for runs in regret]))]

    def worst_case(self, family: Family, episodes: int) -> WorstCase:
        trials = self._scan(family, episodes)
        complete = len(trials) < len(family.grid)
        gap = max(trials, key=lambda gap: _score(trials[gap]))
        has_peak = gap != max(trials)
        if has_peak and family.between:
            # The grid halves the gap, so these lie midway to its neighbours.
            beside = [gap * math.sqrt(2), gap / math.sqrt(2)]
            trials |= zip(beside, self._trials([family.build(one) for one in beside], episodes), strict=True)
            trials = dict(sorted(trials.items(), reverse=True))
            gap = _peak(trials)
        gaps, profile = np.array(list(trials)), np.mean(list(trials.values()), 1)
        shortfall = _shortfall(trials) if has_peak else 0.0
        case = self.measure(family.build(gap), episodes, family.easiest)
        return case._replace(gap=gap, gaps=gaps, profile=profile, complete=complete, shortfall=shortfall)

    def measure(self, mdp: MDP, episodes: int, easiest: MDP) -> WorstCase:
        blind = episodes * summary_of(easiest).uniform_regret
        (regret,), capped = self._run([mdp], episodes, self.runs, first_run=0)
        return WorstCase(episodes, np.nan, regret, capped, np.empty(0), np.empty(0), True, regret.mean() / blind)

    def job(self, mdps: Sequence[MDP], episodes: int, runs: int, first_run: int = 0) -> Job:
        # All cells have the same place, so gaps are compared on the same random numbers.
        cells = [Cell(mdp, self.agent) for mdp in mdps]
        options = JobOptions(self.leap, [episodes], first_run=first_run, device=self.device, precision=self.precision)
        return Job(cells, episodes, runs, self.seed, options)

    def _scan(self, family: Family, episodes: int) -> Trials:
        """Go down the grid, until a gap on which no policy could lose as much as was already seen."""
        regret = self._trials(list(family.grid.values()), episodes)
        trials: Trials = {}
        for gap, mdp in family.grid.items():
            if trials and episodes * worst_policy_regret(mdp) <= max(runs.mean() for runs in trials.values()):
                break
            trials[gap] = next(regret)
        return trials

    def _trials(self, mdps: Sequence[MDP], episodes: int) -> Iterator[np.ndarray]:
        """Each MDP's regret in turn, simulated only when asked for, in waves that fill the machine."""
        runs = self.runs // MEASURING_PER_SEARCHING_RUN
        wave = LEAPT_AT_ONCE if self.leap else cells_at_once(len(mdps), runs, self.device)
        for first in range(0, len(mdps), wave):
            yield from self._run(mdps[first : first + wave], episodes, runs, first_run=self.runs)[0]

    def _run(self, mdps: Sequence[MDP], episodes: int, runs: int, first_run: int) -> tuple[np.ndarray, bool]:
        job, mdp = self.job(mdps, episodes, runs, first_run), mdps[0]
        sizes = f"S = {mdp.states}, A = {mdp.actions}, H = {mdp.horizon}, N = {episodes:,}"
        with progress_bar(f"{sizes}: {'searching' if first_run else 'measuring'}", job.size, self.progress) as advance:
            regret, capped = job.run(advance)
        return regret[..., -1], bool(capped.any())


def _score(regret: np.ndarray) -> float:
    """The mean less one standard error, or a gap would be picked for being noisy rather than for being hard."""
    return regret.mean() - _standard_error(regret)


def _standard_error(samples: np.ndarray) -> float:
    return samples.std(ddof=1) / np.sqrt(len(samples))


def _peak(trials: Trials) -> float:
    """The top of the parabola, in log gap, through the best score and its two neighbours."""
    gaps, scores = list(trials), [_score(runs) for runs in trials.values()]
    best = int(np.argmax(scores))
    if best == len(gaps) - 1:
        return gaps[best]
    around = slice(best - 1, best + 2)
    bend, slope, _ = np.polyfit(np.log(gaps[around]) - math.log(gaps[best]), scores[around], 2)
    return gaps[best] * math.exp(-slope / (2 * bend))


def _shortfall(trials: Trials) -> float:
    """Half the standard error of the best gap's lead over the next, as a share of its regret, unless it is clear."""
    best, second, *_ = sorted(trials.values(), key=_score, reverse=True)
    lead = best - second
    return 0.0 if mean_interval(lead).low > 0 else float(_standard_error(lead) / best.mean() / 2)


def _regret_and_bias(cases: Sequence[WorstCase], leap: float) -> tuple[np.ndarray, np.ndarray]:
    return np.stack([case.regret for case in cases], -1), leap + np.array([case.shortfall for case in cases])
