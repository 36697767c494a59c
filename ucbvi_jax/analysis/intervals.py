"""95% intervals of means, medians and shares."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.special import bdtr, betaincinv, stdtrit

from ucbvi_jax import checks
from ucbvi_jax.results import Result

if TYPE_CHECKING:
    import pandas as pd

BANDS = {"mean": "95% confidence interval of the mean", "runs": "middle 95% of runs"}
NEVER_NEGATIVE = ("Switches", "Mistakes", "SimpleRegret")  # kinds of measure
TAIL = 0.025  # the chance that is left out at each end


class Interval(NamedTuple):
    """A mean, or a median, and the two ends of its 95% band."""

    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def at_least(self, least: float) -> Interval:
        """The interval of a quantity that is known to be no lower. Cutting it there loses no coverage."""
        return self._replace(low=np.maximum(self.low, least))


Estimate = Callable[[np.ndarray, Any], Interval]  # `mean_interval` or `median_interval`


def independent_units(curves: np.ndarray) -> np.ndarray:
    """(units, T) from (runs, T) or (MDPs, runs, T). Runs on one MDP are alike, so there the MDP is the unit."""
    return curves.mean(1) if curves.ndim == 3 and len(curves) > 1 else curves.reshape(-1, curves.shape[-1])


def mean_interval(samples: np.ndarray, allowance: Any = 0.0) -> Interval:
    """A 95% interval for the mean over the first axis: Student's, stretched on the side of the longer tail.

    A sample that drew too few of the rare large values has both too low a mean and too low a variance. So on that
    side the variance grows with the supposed mean, by the third moment over the second, as in Wilson's interval.

    Args:
        samples: Independent values along the first axis. One alone has no interval: its ends are NaN.
        allowance: Added at each end, for a bias.
    """
    count, mean = len(samples), samples.mean(0)
    if count == 1:
        return Interval(mean, mean * np.nan, mean * np.nan)
    deviations, quantile = samples - mean, stdtrit(count - 1, 1 - TAIL)
    squares = (deviations**2).sum(0)
    half = quantile * np.sqrt(squares / (count - 1) / count)
    growth = (deviations**2 * deviations).sum(0) / np.where(squares > 0, squares, 1)
    # The distance d to an end solves d^2 = quantile^2 (variance + growth d) / count.
    shift = quantile**2 * growth / (2 * count)
    below, above = (np.maximum(half, np.hypot(half, shift) + side * shift) for side in (-1, 1))
    return Interval(mean, mean - below - allowance, mean + above + allowance)


def median_interval(samples: np.ndarray, allowance: Any = 0.0) -> Interval:
    """The median over the first axis, between two of the samples that hold the true one at least 95% of the time.

    That is so for any distribution. Fewer than six samples have no such pair: the ends are then NaN.
    """
    count, ordered, median = len(samples), np.sort(samples, 0), np.median(samples, 0)
    rank = int((bdtr(np.arange(count), count, 0.5) <= TAIL).sum())
    if rank == 0:
        return Interval(median, median * np.nan, median * np.nan)
    return Interval(median, ordered[rank - 1] - allowance, ordered[-rank] + allowance)


def share_bound(count: float, total: int) -> float:
    """The upper end of Clopper and Pearson's exact 95% interval for a chance that came true `count` times."""
    return 1.0 if count == total else float(betaincinv(count + 1, total - count, 1 - TAIL))


def leap_allowance(result: Result, measure: str = "regret") -> np.ndarray:
    """(T,): how far leaps may have moved the mean curve. Their bias stays within the tolerance."""
    # The mean return is N V* minus the mean regret, so the two have one bias.
    curves = result.curves("regret" if _kind(result, measure) == "Return" else measure)
    return result.leap * abs(independent_units(curves).mean(0))


def curve_interval(result: Result, measure: str, estimate: Estimate, points: slice = slice(None)) -> Interval:
    """The mean or the median at these recorded episodes, with an interval that allows for leaps."""
    units = independent_units(result.curves(measure)[..., points])
    interval = estimate(units, leap_allowance(result, measure)[points])
    return interval.at_least(0) if measure == "regret" or _kind(result, measure) in NEVER_NEGATIVE else interval


def curve_band(result: Result, band: str = "mean", measure: str = "regret") -> Interval:
    checks.one_of("band", band, BANDS)
    if band == "mean":
        return curve_interval(result, measure, mean_interval)
    runs = result.curves(measure).reshape(-1, len(result.episodes))
    return Interval(runs.mean(0), *np.quantile(runs, [TAIL, 1 - TAIL], axis=0))


def paired_difference(result: Result, baseline: Result, measure: str = "regret") -> Interval:
    """The mean of `result` minus `baseline`, run by run, with its 95% interval at each recorded episode."""
    same_mdps = [mdp["hash"] for mdp in result.settings["mdps"]] == [mdp["hash"] for mdp in baseline.settings["mdps"]]
    same_runs = result.regret.shape == baseline.regret.shape and np.array_equal(result.episodes, baseline.episodes)
    if not (same_mdps and same_runs):
        raise ValueError("results can be paired only if they have the same MDPs, number of runs and episodes")
    allowance = 0.0 if result is baseline else leap_allowance(result, measure) + leap_allowance(baseline, measure)
    return mean_interval(independent_units(result.curves(measure) - baseline.curves(measure)), allowance)


def final_interval(result: Result, measure: str = "regret", estimate: Estimate = mean_interval) -> Interval:
    """The mean, or the median, at the last recorded episode, with its 95% confidence interval."""
    return Interval(*(end[0] for end in curve_interval(result, measure, estimate, slice(-1, None))))


def final_difference(result: Result, baseline: Result) -> Interval:
    """`paired_difference` at the last recorded episode."""
    return Interval(*(curve[-1] for curve in paired_difference(result, baseline)))


def summary(result: Result, band: str = "mean", measure: str = "regret") -> pd.DataFrame:
    import pandas as pd

    means = {"episode": result.episodes, **curve_band(result, band, measure)._asdict(), "band": BANDS[band]}
    median, low, high = curve_interval(result, measure, median_interval)
    return pd.DataFrame(means | {"median": median, "median_low": low, "median_high": high})


def _kind(result: Result, measure: str) -> str | None:
    """The class of a measure, whatever name the user gave it."""
    return result.settings.get("measures", {}).get(measure, {}).get("type")
