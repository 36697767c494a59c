"""Does worst-case regret grow like sqrt(N)? A check that can fail."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from ucbvi_jax import checks
from ucbvi_jax.agents import UCBVI, Agent
from ucbvi_jax.analysis.intervals import Interval
from ucbvi_jax.analysis.power_law import PowerLaw
from ucbvi_jax.analysis.saving.json_files import FORMAT_VERSION, write_json
from ucbvi_jax.analysis.verdict import LEAST_RANGE, Finding, Verdict, is_wide_enough, judge_fixed, judge_worst_cases
from ucbvi_jax.analysis.worst_cases.families import Family, placements, with_regret
from ucbvi_jax.analysis.worst_cases.worst_case import Search, WorstCase, fit_cases, regret_interval
from ucbvi_jax.arguments import describes_arguments
from ucbvi_jax.engine.runtime.options import checked_episodes
from ucbvi_jax.mdp import MDP
from ucbvi_jax.results import LEAPT

if TYPE_CHECKING:
    import pandas as pd

    from ucbvi_jax.analysis.plots import Panels

EPISODES = (2**14, 2**16, 2**18, 2**20)


@dataclass(frozen=True, eq=False, repr=False)
class Scaling:
    """An agent's worst-case regret at each N, its exponent, and the verdict with its `reason`."""

    search: Search
    mdp: MDP  # the family's member with the largest gap, or the one fixed MDP
    family_seed: int | None  # of the hardest place for the better choice, if several were tried
    cases: tuple[WorstCase, ...]  # one per N
    finding: Finding
    _fit_of_all: PowerLaw = field(init=False)  # start-up included, for the local slopes

    def __post_init__(self) -> None:
        object.__setattr__(self, "_fit_of_all", fit_cases(self.episodes, self.cases, self.leap))

    @staticmethod
    def of(search: Search, family: Family, cases: Sequence[WorstCase]) -> Scaling:
        mdp = family.easiest
        finding = judge_worst_cases(cases, (mdp.states, mdp.actions, mdp.horizon), search.leap or 0.0)
        return Scaling(search, mdp, family.seed, tuple(cases), finding)

    @property
    def agent(self) -> Agent:
        return self.search.agent

    @property
    def leap(self) -> float:
        """The tolerance of the leaps, or 0 if every episode was simulated."""
        return self.search.leap or 0.0

    @property
    def verdict(self) -> Verdict:
        return self.finding.verdict

    @property
    def reason(self) -> str:
        return self.finding.reason

    @property
    def fixed(self) -> bool:
        return self.verdict == Verdict.FIXED

    @property
    def consistent(self) -> bool:
        return self.verdict == Verdict.CONSISTENT

    @property
    def exponent(self) -> float | None:
        """None for one fixed MDP, or without two N past start-up. There are local slopes in any case."""
        return None if self.finding.fit is None else self.finding.fit.exponent

    @property
    def interval(self) -> tuple[float, float] | None:
        return None if self.finding.fit is None else self.finding.fit.interval

    @property
    def local_slopes(self) -> np.ndarray:
        return self._fit_of_all.local_slopes

    @property
    def episodes(self) -> np.ndarray:
        return np.array([case.episodes for case in self.cases])

    @property
    def fitted(self) -> np.ndarray:
        """For each N, whether the exponent rests on it."""
        return np.isin(self.episodes, self.finding.episodes)

    @property
    def regret(self) -> Interval:
        """W(N) with its 95% confidence interval, in the MDP's reward units."""
        return regret_interval(self.cases, self.leap)

    @property
    def notes(self) -> list[str]:
        """Why the exponent cannot be taken at face value, if it cannot, and how it came about."""
        notes = [] if self.verdict in (Verdict.CONSISTENT, Verdict.FASTER) else [self.reason]
        if self.fitted.any() and not self.fitted.all():
            notes.append(f"The exponent leaves out N up to {self.episodes[~self.fitted][-1]:,}, which is start-up.")
        return [*notes, LEAPT.format(self.leap)] if self.leap else notes

    def __repr__(self) -> str:
        frame = self.to_frame().drop(columns="fitted").dropna(axis=1, how="all")
        lines = [frame.to_string(index=False, na_rep="", float_format="{:.5g}".format)]
        if fit := self.finding.fit:
            lines.append("exponent {:.3f} (95% interval {:.3f} to {:.3f})".format(fit.exponent, *fit.interval))
        lines.append(f"verdict: {self.verdict}. {self.reason}")
        return "\n".join(lines + [note for note in self.notes if note != self.reason])

    def to_frame(self) -> pd.DataFrame:
        """One row per N. `local_slope` is from the row before."""
        import pandas as pd

        (mean, low, high), gaps = self.regret, [case.gap for case in self.cases]
        columns = {"episodes": self.episodes, "worst_gap": gaps, "regret": mean, "low": low, "high": high}
        return pd.DataFrame({**columns, "local_slope": np.append(np.nan, self.local_slopes), "fitted": self.fitted})

    def to_dict(self) -> dict[str, Any]:
        """The findings and settings, as plain Python values."""
        return {
            "format": FORMAT_VERSION,
            "exponent": self.exponent,
            "interval": self.interval,
            "verdict": str(self.verdict),
            "reason": self.reason,
            "notes": self.notes,
            "consistent": self.consistent,
            "episodes": self.episodes.tolist(),
            "fitted": self.fitted.tolist(),
            "regret": self.regret.mean.tolist(),
            "regret_intervals": np.transpose(self.regret[1:]).tolist(),
            "worst_gaps": None if self.fixed else [case.gap for case in self.cases],
            "local_slopes": self.local_slopes.tolist(),
            "local_intervals": self._fit_of_all.local_intervals.tolist(),
            "agent": self.agent.describe(),
            "mdp": {key: getattr(self.mdp, key) for key in ("name", "states", "actions", "horizon", "fingerprint")},
            "family_seed": self.family_seed,
            "runs": self.search.runs,
            "seed": int(self.search.seed),
            "leap": self.search.leap,
        }

    def plot(self, label: str | None = None, ax: Panels | None = None, **style: Any) -> Any:
        """Draw regret among the bounds, and beside it regret / sqrt(N). Returns the new figure, or else `ax`.

        Args:
            label: The legend's entry. By default, the agent's type.
            ax: Axes for the first panel alone, or a pair for both. By default a new figure has both.
            style: matplotlib's line properties, such as `color` and `marker`.
        """
        from ucbvi_jax.analysis.plots import line_style
        from ucbvi_jax.analysis.scaling_plots import plot_scaling

        return plot_scaling({label or type(self.agent).__name__: self}, ax, **line_style("Scaling.plot", style))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `to_dict()` as JSON. `load` reads it."""
        write_json(path, self.to_dict())


@describes_arguments
def check_scaling(
    agent: Agent | None = None,
    family: str | Callable[[float], MDP] | MDP = "needle",
    episodes: Sequence[float] = EPISODES,
    runs: int = 128,
    seed: int = 0,
    *,
    gaps: Sequence[float] | None = None,
    leap: float | None = None,
    device: str = "auto",
    precision: str = "auto",
    progress: bool = True,
) -> Scaling:
    """Measure an agent's worst-case regret at each N, and judge whether it grows like sqrt(N).

    Args:
        agent: The algorithm. By default, the lecture's UCBVI.
        family: "needle", "hard_tree", "coins" or "bandit", with options as in "needle:actions=8", or a function from
            a gap to an MDP. One fixed MDP gets local slopes and no verdict.
        episodes: Three or more values of N that span a factor of 16. Each gets its own runs: a bonus depends on N.
        runs: How many runs measure the worst gap. A quarter as many search each gap.
        gaps: The only gaps to try. By default the search finds the worst gap up to 0.45.
    """
    search = Search(UCBVI() if agent is None else agent, runs, seed, leap, device, precision, progress)
    lengths = checked_lengths(episodes, search.leap)
    if isinstance(family, MDP):
        if gaps is not None:
            raise ValueError("gaps need a family, not one fixed MDP")
        checked_episodes(lengths[-1], search.leap, with_regret(family).horizon)
        cases = tuple(search.measure(family, n, easiest=family) for n in lengths)
        return Scaling(search, family, None, cases, Finding(None, [], *judge_fixed(cases)))
    hardest = search.hardest(placements(family, gaps, lengths[-1], search.leap), lengths[0])
    return Scaling.of(search, hardest, [search.worst_case(hardest, n) for n in lengths])


def checked_lengths(episodes: Sequence[float], leap: float | None) -> list[int]:
    """The values of N, in order."""
    given = np.ravel(episodes).tolist()
    lengths = sorted({checked_episodes(checks.whole_number("episodes", n, least=2), leap) for n in given})
    if not is_wide_enough(lengths):
        raise ValueError(f"episodes must be three or more values of N that span a factor of {LEAST_RANGE}, not {given}")
    return lengths
