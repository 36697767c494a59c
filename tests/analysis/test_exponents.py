"""The four exponents at small sizes. scripts/check_exponents.py makes these checks at full size."""

import json

import jax.numpy as jnp
import numpy as np
import pytest
from problems import coins_worst_case

import ucbvi_jax as uj
from ucbvi_jax.analysis.bounds import worst_policy_regret
from ucbvi_jax.analysis.exponent_plots import plot_exponents
from ucbvi_jax.analysis.verdict import Verdict
from ucbvi_jax.analysis.worst_cases.families import placements
from ucbvi_jax.analysis.worst_cases.sizes import spelled, varied_sizes
from ucbvi_jax.analysis.worst_cases.worst_case import Search

# With 20 runs, searching and measuring share one program, and compiling is most of the time here.
SMALLEST = {"states": [2], "actions": [2], "horizons": [2], "runs": 20}
COARSE = SMALLEST | {"leap": 0.1}


def test_ucbvi_on_coins_gives_the_closed_form():
    check = uj.check_exponents(**SMALLEST, leap=0.05)
    table = check.to_frame()
    regret = np.array([coins_worst_case(*sizes)[1] for sizes in table[["S", "A", "H", "N"]].to_numpy().tolist()])
    assert ((table.low < regret) & (regret < table.high)).all()
    low, high = check.intervals["N"]
    assert low < np.log(regret[2] / regret[0]) / np.log(10**4) < high
    assert check.verdict == Verdict.CONSISTENT and check.exponents["S"] is check.exponents["A"] is None
    L = np.log(4 * (table.H * 1.0 * table.N) ** 2)
    np.testing.assert_allclose(table.ratio_to_bound, table.regret / (4 * table.H**2 * np.sqrt(2 * table.N * L) + 2))
    assert "leapt at 0.05" in check.plot().legends[0].get_title().get_text() and not table.vacuous.any()


def test_dithering_is_not_called_sqrt_n():
    check = uj.check_exponents(uj.EpsilonGreedy(), **COARSE)
    assert check.verdict == Verdict.FASTER and check.intervals["N"][0] < 2 / 3 < check.intervals["N"][1]


class Power(uj.bonuses.Bonus):
    """The lecture's bonus without its logarithm, and with powers of S and n of our choice."""

    of_states: float = 0.0
    of_visits: float = -0.5

    def __call__(self, stats):
        return self.scale * stats.horizon * jnp.power(stats.states, self.of_states) * stats.visits**self.of_visits


class TracedOnce(uj.UCBVI):
    built_in = True  # or every job would trace the bonus again, in case it had been edited


def test_a_bonus_that_shrinks_too_slowly_is_not_called_sqrt_n():
    check = uj.check_exponents(TracedOnce(Power(of_visits=-0.25)), **COARSE)
    assert check.verdict == Verdict.FASTER and check.intervals["N"][0] < 3 / 4 < check.intervals["N"][1]


def test_a_bonus_times_sqrt_s_shows_s_to_the_first_power():
    check = uj.check_exponents(TracedOnce(Power(5, of_states=0.5)), **COARSE | {"states": [2, 8]})
    assert 0.8 < check.intervals["S"][0] < 1 < check.intervals["S"][1]


def simulate_by(monkeypatch, mean_regret, spread):
    """Stand in for the engine with `mean_regret(mdp, gap, N)`, times independent noise."""
    rng = np.random.default_rng(0)

    def run(search, mdps, episodes, runs, first_run):
        means = [mean_regret(mdp, mdp.probabilities.max() - 0.5, episodes) for mdp in mdps]
        return np.array(means)[:, None] * rng.gamma(spread**-2, spread**2, (len(mdps), runs)), False

    monkeypatch.setattr(Search, "_run", run)


def peaked(width):
    """Half the worst policy's regret on small gaps, and ever less on large ones. It peaks at width H / sqrt(N)."""
    return lambda mdp, gap, N: N * gap * (mdp.horizon - 1) / 2 / (1 + N * (gap / (width * mdp.horizon)) ** 2)


@pytest.mark.parametrize(
    ("width", "episodes", "starting"),
    [(1, 10**12, []), (5e3, 10**13, []), (3e4, 10**13, ["H = 64"])],
)
def test_n_is_raised_until_start_up_is_over(monkeypatch, width, episodes, starting):
    simulate_by(monkeypatch, peaked(width), spread=1e-4)
    check = uj.check_exponents(**SMALLEST | {"horizons": [2, 4, 64]})
    assert (check.base["N"], check.starting, check.verdict) == (episodes, starting, Verdict.CONSISTENT)
    assert check.scaling.fitted.all() and check.exponents["N"] == pytest.approx(0.5, abs=1e-3)
    # The peak is width H (H - 1) sqrt(N) / 4. The nearest gap of the grid would miss it by up to 6%.
    np.testing.assert_allclose(check.scaling.regret.mean, width * np.sqrt(check.scaling.episodes) / 2, rtol=1e-3)
    H = check.growth["H"].values[check.growth["H"].fitted]
    assert check.exponents["H"] == pytest.approx(np.polyfit(np.log(H), np.log(H * (H - 1)), 1)[0], abs=1e-3)
    assert any("H = 64" in note for note in check.notes) == bool(starting)


def test_the_interval_covers_the_exponent_though_the_search_is_noisy(monkeypatch):
    simulate_by(monkeypatch, peaked(1), spread=0.2)
    (family,), trials = placements("coins:states=2,actions=2,horizon=2", None, 10**4, None), 100
    searches = (Search(uj.UCBVI(), 16) for _ in range(trials))
    checks = [uj.Scaling.of(one, family, [one.worst_case(family, n) for n in (200, 1000, 5000)]) for one in searches]
    covered = np.mean([check.interval[0] <= 0.5 <= check.interval[1] for check in checks])
    assert covered >= 0.95 - 3 * np.sqrt(0.95 * 0.05 / trials)


@pytest.mark.parametrize("family", ["coins", "hard_tree"])
def test_each_size_varies_alone(family):
    for axis, varied in varied_sizes(family, {}).items():
        mdps = [uj.envs.make_env(spelled(family, sizes)) for sizes in varied]
        built = np.array([(mdp.states, mdp.actions, mdp.horizon) for mdp in mdps])
        assert built.tolist() == [list(sizes) for sizes in varied] and min(map(worst_policy_regret, mdps)) > 0
        assert list(built[-1] / built[0] > 2) == list(built.std(0) > 0) == [name == axis for name in "SAH"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"agent": uj.PSRL(counts="per_stage")}, "fresh random numbers.*leap=None"),
        ({"agent": uj.UCBVI_BF()}, "per_stage"),
        ({"agent": "ucbvi"}, "expected an agent"),
        ({"family": "needle"}, "coins, hard_tree"),
        ({"states": [4, 7]}, "even"),
        ({"actions": []}, "at least one"),
        ({"horizons": [2, 2.5]}, "whole number"),
        ({"horizons": [2, 10**8]}, "100,000"),
        ({"family": "hard_tree", "states": [4, 9]}, "4, 6, 10"),
        ({"family": "hard_tree", "states": [6]}, "varies alone only"),
        ({"episodes": [1e10, 1e12, 1e14]}, "10.15 steps"),
        ({"horizons": [2, 5000]}, "10.15 steps"),
        ({"episodes": [1e8]}, "three or more"),
        ({"leap": 0.5}, "leap"),
    ],
)
def test_bad_settings_are_refused_before_anything_runs(options, cause, jobs):
    with pytest.raises(ValueError, match=cause):
        uj.check_exponents(**options)
    assert not jobs


def test_one_figure_needs_the_same_sizes(monkeypatch):
    simulate_by(monkeypatch, peaked(1), spread=0.01)
    small, large = (uj.check_exponents(**SMALLEST | {"states": [S]}) for S in (2, 4))
    assert plot_exponents({"a": small, "b": small}).axes[0].get_title().startswith("exponent of N: 0.50, 0.50")
    with pytest.raises(ValueError, match="same smallest sizes"):
        plot_exponents({"a": small, "b": large})


def test_command(ucbvi, tmp_path):
    sizes = ("--states", 2, "--actions", 2, "--horizons", "2,4", "--episodes", "16,64,256", "--runs", 40)
    report = json.loads(ucbvi("exponents", "--agent", "uniform", *sizes, "--exact", "--out", "o", "--json").stdout)
    # Uniform play loses half the gap at each of H - 1 stages.
    assert report["exponents"] == pytest.approx({"N": 1, "S": None, "A": None, "H": np.log2(3)})
    assert (report["format"], report["leap"], report["verdict"]) == (1, None, "grows faster than sqrt(N)")
    assert report == uj.load(tmp_path / "o/exponents.json") and (tmp_path / "o/exponents.png").exists()
    refused = ucbvi("exponents", "--agent", "ucbvi", "--agent", "q_learning")
    assert refused.returncode == 2 and "--exact" in refused.stderr and refused.stderr.count("\n") == 1
