"""How worst-case regret grows along one of N, S, A and H, while the other three stay put."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ucbvi_jax.analysis import bounds
from ucbvi_jax.analysis.intervals import Interval
from ucbvi_jax.analysis.worst_cases.worst_case import WorstCase, fit_cases, regret_interval
from ucbvi_jax.mdp import MDP


class Growth(NamedTuple):
    """Arrays have an entry for each value, and slopes one for each pair of neighbours. Intervals are 95%."""

    values: np.ndarray
    regret: Interval
    worst_gaps: np.ndarray
    bound: np.ndarray  # the lecture's, as stated
    vacuous: np.ndarray  # where that exceeds any possible regret
    fitted: np.ndarray  # the values that the exponent rests on
    exponent: float | None  # None without two of those
    interval: tuple[float, float] | None
    local_slopes: np.ndarray
    local_intervals: np.ndarray

    @staticmethod
    def of(
        values: Sequence[int], mdps: Sequence[MDP], cases: Sequence[WorstCase], fitted: Sequence[bool], leap: float
    ) -> "Growth":
        """For each value, `mdps` has the family's member with the largest gap, and `cases` its worst case."""
        x, used = np.array(values), np.array(fitted)
        points = [(mdp, case.episodes) for mdp, case in zip(mdps, cases, strict=True)]
        bound = np.array([bounds.lecture_bound(mdp, float(n)) for mdp, n in points])
        fit = fit_cases(x[used], [*itertools.compress(cases, used)], leap) if used.sum() > 1 else None
        local = fit_cases(x, cases, leap) if len(x) > 1 else None
        return Growth(
            x,
            regret_interval(cases, leap),
            np.array([case.gap for case in cases]),
            bound,
            np.array([bounds.is_vacuous(one, *point) for one, point in zip(bound, points, strict=True)]),
            used,
            fit.exponent if fit else None,
            fit.interval if fit else None,
            local.local_slopes if local else np.empty(0),
            local.local_intervals if local else np.empty((0, 2)),
        )

    @property
    def ratio_to_bound(self) -> np.ndarray:
        return self.regret.mean / self.bound

    def columns(self) -> dict[str, np.ndarray]:
        """A row for each value. A local slope is from the row before."""
        slopes = np.vstack([np.full(3, np.nan), np.column_stack([self.local_slopes, self.local_intervals])])
        return {
            "worst_gap": self.worst_gaps,
            **dict(zip(("regret", "low", "high"), self.regret, strict=True)),
            **dict(zip(("local_slope", "slope_low", "slope_high"), slopes.T, strict=True)),
            "ratio_to_bound": self.ratio_to_bound,
            "vacuous": self.vacuous,
            "fitted": self.fitted,
        }

    def to_dict(self) -> dict[str, Any]:
        arrays = {
            "values": self.values,
            "regret": self.regret.mean,
            "regret_intervals": np.transpose(self.regret[1:]),
            "worst_gaps": self.worst_gaps,
            "local_slopes": self.local_slopes,
            "local_intervals": self.local_intervals,
            "ratio_to_bound": self.ratio_to_bound,
            "vacuous": self.vacuous,
            "fitted": self.fitted,
        }
        return {name: array.tolist() for name, array in arrays.items()}
