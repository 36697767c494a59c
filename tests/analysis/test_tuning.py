"""The search on made-up regrets whose best scale is known, and `tune` on real runs."""

import numpy as np
import pytest

import ucbvi_jax as uj
from ucbvi_jax.analysis.comparing.search import Effort, choose_scale
from ucbvi_jax.engine.runtime import programs

MDP, AGENT = uj.envs.river_swim(4, 9), uj.UCBVI()


def search(regret, agent=AGENT, effort=None, seed=0):
    """`regret(scale, luck)` gives the runs' final regrets from their uniform random numbers."""
    luck = np.random.default_rng(seed).random(1024)

    def trial(scales, runs):
        return np.array([[regret(scale, luck[runs]) + np.zeros(len(runs))] for scale in scales])

    return choose_scale([MDP], agent, 2000, effort or Effort(), trial)


def valley(best):
    return lambda scale, luck: 1 + abs(np.log(scale / best))


def risky(scale, luck):
    """A smaller scale is cheaper in most runs, and ruinous in a few."""
    return 100 + 1e4 * scale + 1500 * (luck < 0.03 / (1 + (scale / 0.0015) ** 4))


def test_luck_is_not_rewarded():
    def mean(scale):
        return risky(scale, np.linspace(0, 1, 10**5)).mean()

    least = min(map(mean, np.geomspace(1e-4, 1e-2, 50)))
    thorough, hasty = ([search(risky, effort=one, seed=seed) for seed in range(40)] for one in (None, Effort(runs=32)))
    assert sum(mean(choice.scale) <= 1.05 * least for choice in thorough) >= 36
    assert sum(mean(choice.scale) <= 1.05 * least for choice in hasty) < 30
    assert min(choice.fresh_runs for choice in thorough) > search(valley(0.01)).fresh_runs


@pytest.mark.parametrize("best", [2.4e-7, 0.013, 56])
def test_the_grid_is_extended_and_refined(best):
    choice = search(valley(best))
    assert (choice.scale, choice.notes) == (best, [])


def test_a_best_scale_beyond_a_flat_grid_is_found():
    assert search(lambda scale, luck: min(valley(1e-6)(scale, luck), 3)).scale == 1e-6
    assert "tuning decided nothing" in search(lambda scale, luck: 0).notes[0]


def test_the_grid_stays_within_the_agents_range_and_the_users_scales():
    for choice in (search(valley(50), uj.EpsilonGreedy()), search(valley(50), effort=Effort.of(None, [0.1, 1]))):
        assert choice.scale == 1 and "edge of the grid" in choice.notes[0]


@pytest.mark.parametrize(("agent", "scale"), [(AGENT, 0.1), (uj.PolicyGradient(), 0.001)])
def test_of_scales_that_tie_the_one_that_explores_most_wins(agent, scale):
    assert search(lambda scale, luck: 100 + luck if 0.001 <= scale <= 0.1 else 200, agent).scale == scale


def test_with_given_runs_and_scales_it_compiles_once_and_reports_fresh_runs():
    before = programs.compiled.programs
    tuning = uj.tune(MDP, AGENT, 2000, 32, scales=[1, 0.01, 0.003, 1e-6], device="cpu")
    assert programs.compiled.programs == before + 1
    table = tuning.table().set_index("scale")
    assert tuning.scale == table["mean"].idxmin() == tuning.agent.bonus.scale and set(table.runs) == {32}
    assert tuning.result.settings["first_run"] == 32 and tuning.result.regret[:, -1].mean() != table["mean"].min()
    assert table["stuck"][1] > 0.9 and table["stuck"][0.01] < 0.1
    assert len(tuning.plot().lines) == 2


@pytest.fixture(scope="module")
def tuning():
    return uj.tune(MDP, AGENT, 60, record=2)


def test_runs_that_were_added_are_those_of_one_job_and_survive_a_file(tuning, tmp_path):
    trial = tuning.trials[tuning.scales.tolist().index(tuning.scale)]
    whole = uj.simulate(MDP, tuning.agent, 60, len(trial.regret), trial.settings["seed"], record=trial.episodes)
    assert len(trial.regret) > 32 and np.array_equal(trial.regret, whole.regret)
    assert tuning.result.settings["first_run"] >= tuning.table().runs.max()
    tuning.save(tmp_path / "tuning.parquet")
    assert uj.load(tmp_path / "tuning.parquet").table().equals(tuning.table())


def test_no_run_of_a_tuning_is_compared(tuning):
    comparison = uj.compare(MDP, {"tuned": AGENT, "blind": uj.Uniform()}, 60, tune=True)
    assert comparison.table().scale.tolist() == pytest.approx([tuning.scale, np.nan], nan_ok=True)
    compared = comparison.results["tuned"].regret[:, -1]
    assert np.array_equal(compared, uj.simulate(MDP, tuning.agent, 60, len(compared)).regret[:, -1])
    assert not np.isin(tuning.to_frame().query("episode == 60").regret, compared).any()


def test_a_list_of_mdps_shares_the_runs_and_may_leap():
    mdps = [uj.envs.garnet(3, 2, 2, seed=seed) for seed in range(2)]
    tuning = uj.tune(mdps, AGENT, 50, scales=[0.03, 1], leap=0.1)
    assert tuning.result.regret.shape[:2] == (2, 512) and tuning.result.leap == tuning.trials[0].leap == 0.1


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: uj.tune(MDP, uj.Uniform(), 100), "no scale"),
        (lambda: uj.tune(MDP, uj.EpsilonGreedy(), 100, scales=[0.1, 2]), "epsilon"),
        (lambda: uj.tune(MDP, AGENT, 100, scales=[]), "scales"),
        (lambda: uj.tune(MDP, AGENT, 100, seed=-1), "seed"),
        (lambda: uj.tune([], AGENT, 100), "one MDP"),
        (lambda: uj.compare(MDP, {"a": AGENT, "b": uj.PSRL()}, 10**12, tune=True, leap=0.01), "cannot leap"),
    ],
)
def test_bad_input_is_refused_before_any_run(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
