"""Intervals of means, medians and shares, and which runs count as stuck."""

import dataclasses

import numpy as np
import pytest
from scipy import stats

import ucbvi_jax as uj
from ucbvi_jax.analysis.comparing.finals import interval_text, stuck_runs
from ucbvi_jax.analysis.intervals import mean_interval, median_interval, share_bound
from ucbvi_jax.analysis.worst_cases.worst_case import WorstCase, regret_interval
from ucbvi_jax.engine.runtime.options import recorded_episodes
from ucbvi_jax.results import RUNS

TRIALS = 4000
MARGIN = 4 * np.sqrt(0.95 * 0.05 / TRIALS)


def coverage(low, high, truth):
    return np.mean((low <= truth) & (truth <= high))


def test_without_skew_the_interval_is_students():
    half = np.random.default_rng(0).normal(size=9)
    samples = 5 + np.concatenate([half, -half])
    assert mean_interval(samples)[1:] == pytest.approx(stats.ttest_1samp(samples, 0).confidence_interval())
    assert mean_interval(np.full(4, 2.0), allowance=0.5) == (2, 1.5, 2.5)


@pytest.mark.parametrize("count", [1, 4, 20])
@pytest.mark.parametrize("side", [1, -1])
def test_on_the_side_of_rare_events_it_reaches_as_far_as_wilsons(count, side):
    samples = side * (np.arange(2000) < count).astype(float)
    wilson = stats.binomtest(count, 2000).proportion_ci(method="wilson")
    assert np.abs(mean_interval(samples)).max() == pytest.approx(wilson.high, rel=0.01)


def test_the_default_runs_cover_the_mean_when_a_few_get_stuck():
    """As on RiverSwim at scale 0.001, where Student's interval from 32 runs misses more often than not."""
    rng = np.random.default_rng(0)
    samples = rng.normal(130, 13, (RUNS, TRIALS)) + 1000 * (rng.random((RUNS, TRIALS)) < 0.018)
    assert coverage(*mean_interval(samples)[1:], 148) > 0.95 - MARGIN
    assert coverage(*stats.ttest_1samp(samples[:32], 0).confidence_interval(), 148) < 0.5


@pytest.mark.parametrize("count", [6, 11, 32, 500])
def test_the_medians_interval_is_the_sign_tests(count):
    samples = np.random.default_rng(count).exponential(size=count)
    assert median_interval(samples)[1:] == tuple(stats.quantile_test(samples).confidence_interval())
    assert np.isnan(median_interval(samples[:5])[1:]).all()


@pytest.mark.parametrize(("count", "total"), [(0, 32), (3, 100), (7, 7)])
def test_the_bound_on_a_share_is_exact(count, total):
    assert share_bound(count, total) == pytest.approx(stats.binomtest(count, total).proportion_ci().high)


def made_up(episodes, curves, uniform=1.0, **settings):
    curves = np.array(curves, float)
    mdps = [{"uniform_regret": one} for one in np.atleast_1d(uniform)]
    return uj.Result(episodes, curves, np.zeros(curves.shape[:-1], bool), {"mdps": mdps, **settings})


@pytest.mark.parametrize(("length", "record"), [(2000, 200), (10**4, 16), (10**12, 200), (100, [50, 75])])
def test_a_run_is_stuck_if_it_keeps_losing_as_much(length, record):
    n = recorded_episodes(record, length)
    curves = [0.5 * n, 0.01 * n, np.sqrt(n * float(length)), np.minimum(n, length / 100)]
    assert stuck_runs(made_up(n, curves)).tolist() == [[True, False, False, False]]
    assert stuck_runs(made_up(n, [curves, curves], uniform=[100, 0.1])).sum(1).tolist() == [0, 2]


def test_no_stuck_run_is_not_no_risk_and_no_record_is_not_no_stuck_run():
    n = recorded_episodes(200, 2000)
    assert made_up(n, [np.sqrt(n)] * 32).final().stuck_text == "0 of 32 (at most 11%)"
    assert made_up(n[[0, -1]], [[1, 2000]] * 32).final().stuck_text == "unknown"
    assert made_up(n, [n] * 32, uniform=None).final().stuck_text == "unknown"


def test_leaps_widen_the_intervals_of_the_mean_and_the_median():
    final = made_up(np.array([10]), [[200]] * 8, leap=0.01).final()
    assert (final.low, final.high, final.median_low, final.median_high) == (198, 202, 198, 202)


@pytest.mark.parametrize(
    ("numbers", "text"),
    [
        ((12345.6, 12300.1, 12468.9), "12,346 [12,300, 12,469]"),
        ((1.23456, 1.23, 1.2468), "1.235 [1.230, 1.247]"),
        ((2.5, np.nan, np.nan), "2.5"),
        ((0, 0, 0), "0"),
    ],
)
def test_numbers_are_rounded_to_their_interval(numbers, text):
    assert interval_text(*numbers) == text


def test_intervals_of_what_cannot_be_negative_stop_at_0():
    finals = np.array([1.0, 1, 1, 1, 1, 1, 1, 1000])[:, None]
    measures = {"mistakes:epsilon=1": "Mistakes", "return": "Return"}
    settings = {"leap": 0.1, "measures": {name: {"type": kind} for name, kind in measures.items()}}
    settings["mdps"] = [{"hash": ""}]
    result = uj.Result(np.array([5]), finals, np.zeros(8, bool), settings, dict.fromkeys(measures, finals))
    assert mean_interval(finals).low < 0
    assert result.final().low == result.final().median_low == 0
    for name in ("regret", "mistakes:epsilon=1"):
        assert result.summary(measure=name)[["low", "median_low"]].to_numpy().tolist() == [[0, 0]]
    assert result.summary(measure="return").low[0] < 0 < result.summary().high[0]
    assert uj.analysis.paired_difference(result, dataclasses.replace(result, regret=0 * finals)).low < 0
    case = WorstCase(5, 0.1, finals[:, 0], False, np.array([0.1]), finals.mean(0), True, 0.5)
    assert regret_interval([case], leap=0).low == 0
