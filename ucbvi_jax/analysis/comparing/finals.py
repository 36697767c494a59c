"""What the runs of a result came to: their mean, their median, and how many got stuck."""

import math
from typing import Any, NamedTuple

import numpy as np

from ucbvi_jax.analysis.intervals import final_difference, final_interval, median_interval, share_bound
from ucbvi_jax.results import Result

STILL_AS_LARGE = 0.95  # a stuck run's regret per episode, as a share of what it was a quarter earlier
STILL_LOSING = 0.05  # and as a share of uniform play's
EARLIEST_START = 0.01  # of N: if no later episode is recorded to start from, the start of learning would count as late
NARROWEST = 1e-6  # of a value: an interval within this is rounding, and is not printed


class Final(NamedTuple):
    """Final regret. Intervals are 95%, and what the runs cannot tell is NaN."""

    mean: float
    low: float
    high: float
    median: float
    median_low: float
    median_high: float
    runs: int  # on all the MDPs together
    stuck_runs: float
    stuck: float  # as a share of the runs
    stuck_high: float  # the upper end of that share's exact interval

    @property
    def mean_text(self) -> str:
        return interval_text(self.mean, self.low, self.high)

    @property
    def median_text(self) -> str:
        return interval_text(self.median, self.median_low, self.median_high)

    @property
    def stuck_text(self) -> str:
        if math.isnan(self.stuck):
            return "unknown"
        return f"{self.stuck_runs:,.0f} of {self.runs:,} (at most {percent_text(self.stuck_high)})"

    def __str__(self) -> str:
        return f"mean regret {self.mean_text}, median {self.median_text}, stuck {self.stuck_text}"


def final(result: Result) -> Final:
    """See `Result.final`."""
    median = final_interval(result, estimate=median_interval)
    runs, stuck = result.capped.size, stuck_runs(result)
    count = math.nan if stuck is None else int(stuck.sum())
    regrets = [float(number) for number in (*final_interval(result), *median)]
    return Final._make([*regrets, runs, count, count / runs, share_bound(count, runs)])


def final_measures(result: Result) -> dict[str, float]:
    """For a table: the last mean and its interval, of each measure that is one number."""
    return {
        f"{end} {name}": float(value)
        for name in result.scalar_measures
        for end, value in final_interval(result, name)._asdict().items()
    }


def measure_texts(result: Result) -> dict[str, str]:
    """The same, for printing."""
    return {f"mean {name}": interval_text(*map(float, final_interval(result, name))) for name in result.scalar_measures}


def table_row(result: Result, baseline: Result | None) -> dict[str, Any]:
    """An agent's entries in a table. Without a baseline, its difference is NaN."""
    facts = final(result)._asdict()
    regret = {"regret": facts.pop("mean"), "low": facts.pop("low"), "high": facts.pop("high")}
    difference = map(float, final_difference(result, baseline)) if baseline else [math.nan] * 3
    differences = dict(zip(["difference", "difference_low", "difference_high"], difference, strict=True))
    scale = math.nan if result.tuned_scale is None else result.tuned_scale
    others = {"capped": result.capped.mean(), **facts, **result.given._asdict(), "scale": scale}
    return regret | differences | others | final_measures(result)


def stuck_runs(result: Result) -> np.ndarray | None:
    """(MDPs, runs): which runs have stopped improving while still losing.

    None if too few episodes were recorded, or if the result is from version 0.1, which kept no uniform play's regret.
    """
    uniform = [mdp.get("uniform_regret") for mdp in result.settings["mdps"]]
    places = _last_quarters(result.episodes)
    if places is None or None in uniform:
        return None
    regret = result.regret[..., places].reshape(len(uniform), -1, len(places))
    third, last = np.moveaxis(np.diff(regret) / np.diff(result.episodes[places]), -1, 0)
    losing = (last > STILL_LOSING * np.array(uniform)[:, None]) & (last > 0)
    return losing & (last >= STILL_AS_LARGE * third)


def _last_quarters(episodes: np.ndarray) -> list[int] | None:
    """Where N/2, 3N/4 and N are among the recorded episodes, or else the nearest earlier ones."""
    three_quarters = int(episodes.searchsorted(3 * episodes[-1] / 4, side="right")) - 1
    half = min(int(episodes.searchsorted(episodes[-1] / 2, side="right")), three_quarters) - 1
    if half < 0 or episodes[half] < EARLIEST_START * episodes[-1]:
        return None
    return [half, three_quarters, len(episodes) - 1]


def rounded(value: float, low: float, high: float, sign: str = "") -> list[str]:
    """A value and its interval's ends, to two digits of the interval's width. Without an interval, the value alone."""
    if value == low == high == 0:
        return ["0"]
    if not high - low > NARROWEST * abs(value):
        return [f"{value:{sign},.0f}" if abs(value) >= 1e5 else f"{value:{sign},.6g}"]
    digits = max(0, 1 - math.floor(math.log10(high - low)))
    return [f"{number:{sign},.{digits}f}" for number in (value, low, high)]


def interval_text(value: float, low: float, high: float, *, sign: str = "") -> str:
    middle, *ends = rounded(value, low, high, sign)
    return f"{middle} [{ends[0]}, {ends[1]}]" if ends else middle


def percent_text(bound: float) -> str:
    """To two digits, and rounded up, so that it is still a bound."""
    digits = max(0, 1 - math.floor(math.log10(100 * bound)))
    return f"{math.ceil(100 * bound * 10**digits) / 10**digits:.{digits}f}%"
