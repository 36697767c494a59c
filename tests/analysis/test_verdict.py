import numpy as np
import pytest

from ucbvi_jax.analysis import bounds
from ucbvi_jax.analysis.power_law import fit_power_law
from ucbvi_jax.analysis.verdict import Verdict, allowed_exponents, judge_curve, judge_worst_cases
from ucbvi_jax.analysis.worst_cases.worst_case import WorstCase
from ucbvi_jax.envs.hard import hard_tree, needle

N = 4.0 ** np.arange(7, 11)


def noisy(curve, runs, spread, rng):
    """Runs with this mean whose errors are a random walk, so that they are correlated along each run."""
    walk = spread * rng.normal(size=(runs, len(curve))).cumsum(1)
    return curve * np.exp(walk - spread**2 * np.arange(1, len(curve) + 1) / 2)


def verdict_on(function, episodes=N, spread=0.01):
    regret = noisy(function(episodes), 32, spread, np.random.default_rng(0))
    return judge_curve(fit_power_law(episodes, regret), allowed_exponents(episodes)).verdict


@pytest.mark.parametrize(
    ("function", "verdict"),
    [
        (np.sqrt, Verdict.CONSISTENT),
        (lambda n: np.sqrt(n * np.log(n)), Verdict.CONSISTENT),
        (lambda n: n ** (2 / 3), Verdict.FASTER),
        (lambda n: n, Verdict.FASTER),
        (np.log, Verdict.SLOWER),
        (lambda n: np.minimum(n, 1e4), Verdict.SLOWER),
    ],
)
def test_known_curves(function, verdict):
    assert verdict_on(function) == verdict


def test_a_crossover_with_slope_one_half_is_no_power_law():
    episodes = np.geomspace(1e3, 1e5, 9)
    assert fit_power_law(episodes, [np.minimum(episodes, 1e4)] * 2).exponent == pytest.approx(0.5)
    assert verdict_on(lambda n: np.minimum(n, 1e4), episodes) == Verdict.NO_POWER_LAW


@pytest.mark.parametrize("function", [np.log, lambda n: np.minimum(n, 1e4)])
def test_no_window_makes_these_look_like_sqrt_n(function):
    for first in np.geomspace(2, 1e5, 16):
        assert verdict_on(function, first * np.array([1, 4, 16])) != Verdict.CONSISTENT


def test_noise_cannot_pass():
    assert verdict_on(np.sqrt, spread=1.0) == Verdict.INCONCLUSIVE


@pytest.mark.parametrize("runs", [8, 64])
def test_the_interval_covers_the_exponent(runs):
    rng, trials = np.random.default_rng(1), 500
    fits = [fit_power_law(N, noisy(N**0.6, runs, 0.2, rng)) for _ in range(trials)]
    covered = np.mean([fit.interval[0] <= 0.6 <= fit.interval[1] for fit in fits])
    assert 0.90 <= covered <= 0.99


def test_whole_runs_are_resampled():
    # Runs that differ by a factor alone all have the same slope.
    fit = fit_power_law(N, np.outer([1, 5, 30, 2], N**0.4))
    np.testing.assert_allclose([*fit.interval, *fit.local_intervals.ravel()], 0.4)


def test_a_slope_allows_for_the_worst_bias_of_leaps():
    fit = fit_power_law(N, [np.sqrt(N)] * 2, bias=0.01)
    worst = fit_power_law(N, [np.sqrt(N) * np.exp([0, 0, 0.01, 0.01])] * 2)
    assert fit.interval == pytest.approx((1 - worst.exponent, worst.exponent))
    np.testing.assert_allclose(fit.local_intervals[:, 1], worst.local_slopes.max())


GAPS = 0.4 / 2.0 ** np.arange(6)


def finding(curve=N**0.5, **changes):
    """By default the regret is sqrt(N), and the worst gap halves from each N to the next."""
    cases = [
        WorstCase(int(n), GAPS[i + 1], np.full(2, curve[i]), False, GAPS, None, True, 0.1)._replace(
            **{name: values[i] for name, values in changes.items()}
        )
        for i, n in enumerate(N)
    ]
    return judge_worst_cases(cases, (1, 1, 1))


@pytest.mark.parametrize(
    ("changes", "verdict", "advice"),
    [
        ({}, Verdict.CONSISTENT, "within"),
        ({"capped": [True, True, False, False]}, Verdict.BURN_IN, "Try N = 262144, 1048576, 4194304."),
        ({"gap": [0.4, 0.4, 0.1, 0.05]}, Verdict.BURN_IN, "Try N = 262144, 1048576, 4194304."),
        ({"gap": [0.4] * 4}, Verdict.BURN_IN, "Try N = 4194304, 16777216, 67108864, with leap"),
        ({"gap": [0.1] * 4}, Verdict.INCONCLUSIVE, "more runs"),
        ({"gap": [0.1] * 4, "gaps": [np.array([0.4, 0.1, 1e-4])] * 4}, Verdict.INCONCLUSIVE, "Add gaps between"),
        ({"complete": [True, True, True, False]}, Verdict.GRID, "Extend the grid"),
    ],
)
def test_a_perfect_square_root_can_still_be_refused(changes, verdict, advice):
    found = finding(**changes)
    assert found.verdict == verdict and advice in found.reason


@pytest.mark.parametrize("factor", [3, 1 / 3])
def test_start_up_is_left_out_of_the_fit(factor):
    found = finding(np.sqrt(N) * [factor, 1, 1, 1], gap=[0.4, 0.1, 0.05, 0.025])
    assert found.verdict == Verdict.CONSISTENT and found.fit.exponent == pytest.approx(0.5)
    assert found.episodes == list(N[1:])
    assert finding(gap=[0.4, 0.4, 0.4, 0.1]).fit is None


def test_no_worst_case_is_said_to_beat_the_lower_bound():
    found = finding(N**0.35)
    assert found.verdict == Verdict.BURN_IN and "lower order" in found.reason


@pytest.mark.parametrize("starting", range(5))
def test_fast_growth_is_never_excused_as_start_up(starting):
    found = finding(N ** (2 / 3), gap=[0.4] * starting + [0.1] * 4)
    assert found.verdict == Verdict.FASTER and found.fit.exponent == pytest.approx(2 / 3)


def test_an_agent_that_has_hardly_begun_is_not_called_fast():
    assert finding(N**0.75, gap=[0.4] * 4, share_of_uniform=[0.9, 0.6, 0.45, 0.3]).verdict == Verdict.BURN_IN


@pytest.mark.parametrize(
    ("episodes", "regret", "cause"),
    [
        ([1, 1], np.ones((2, 2)), "increasing"),
        ([1, 2], np.ones((1, 2)), "runs"),
        ([1, 2], np.zeros((2, 2)), "positive"),
    ],
)
def test_bad_curves(episodes, regret, cause):
    with pytest.raises(ValueError, match=cause):
        fit_power_law(episodes, regret)


def test_bounds_against_their_formulas():
    tree = hard_tree()  # S = 6, A = 2, H = 6
    assert bounds.lecture_bound(tree, 100) == pytest.approx(2 * 36 * 6 * np.sqrt(200 * np.log(7200 * 600)) + 2)
    assert bounds.lecture_bound(tree, 100, 0.1) == pytest.approx(432 * np.sqrt(200 * np.log(72_000)) + 120)
    assert bounds.sharper_rate(tree, 300) == pytest.approx(36 * 60)
    assert bounds.tree_lower_bound(tree, 100) == pytest.approx(np.sqrt(216 * 1200) / 48 / np.sqrt(6))
    assert np.isnan([bounds.tree_lower_bound(tree, 71), bounds.tree_lower_bound(needle(), 10**6)]).all()
    assert bounds.bandit_bound(4, 100, 0.1) == pytest.approx(4 + 80 * np.sqrt(np.log(4000)))
