"""Measures, against NumPy on the same episodes."""

import dataclasses
import json
import subprocess
import sys

import jax.numpy as jnp
import numpy as np
import pytest
import reference
from problems import awkward, standard_errors_apart
from sweeps import STUDY, sweep

import ucbvi_jax as uj
from ucbvi_jax.engine import watch
from ucbvi_jax.engine.runtime import hardware

EPSILON = 0.4
SCALARS = ["return", "switches", f"mistakes:epsilon={EPSILON}", "simple_regret", "optimistic_value"]
ALL = [*SCALARS, "visits", "q", "policy"]
CANNOT_LEAP = ["switches", f"mistakes:epsilon={EPSILON}", "policy"]
MDP, AGENT = awkward(noise="bernoulli", reward_range=(-2, 3)), uj.UCBVI(scale=0.01)
POINTS = np.array([1, 2, 17, 64, 65, 300])


def last_state(snapshot):
    return snapshot.states[-1]


@pytest.fixture(scope="module")
def result():
    return uj.simulate(MDP, AGENT, 300, 3, record=POINTS, measures=[*ALL, last_state])


def in_numpy(mdp, regret, seen):
    """Each measure after every episode of one run, from its snapshots."""
    (low, high), H = mdp.reward_range, mdp.horizon
    visits = np.zeros(seen.policy.shape)
    visits[np.arange(len(regret))[:, None], np.arange(H), seen.states[:, :-1], seen.actions] = 1
    q = seen.q * (high - low) + low * np.arange(H, 0, -1)[:, None, None]
    return {
        "return": (seen.rewards.astype(float) * (high - low) + low).sum(1).cumsum(),
        "switches": np.append(0, (seen.policy[1:] != seen.policy[:-1]).any((1, 2, 3)).cumsum()),
        f"mistakes:epsilon={EPSILON}": (regret > EPSILON).cumsum(),
        "optimistic_value": q[:, 0].max(-1) @ mdp.start,
        "visits": visits.cumsum(0),
        "q": q,
        "policy": seen.policy,
        "last_state": seen.states[:, -1],
    }


def recommended_regret(mdp, counts):
    """Of the greedy policy in the empirical model, in which an untried pair leads nowhere."""
    (P, R), (low, high) = mdp.to_arrays(), mdp.reward_range
    values, policy = np.zeros(mdp.states), np.zeros(R.shape)
    for h in reversed(range(mdp.horizon)):
        q = (R[h] - low) / (high - low) + counts[h] @ values / np.maximum(counts[h].sum(-1), 1)
        q = np.where(mdp.available[0], q, -np.inf)
        values = q.max(-1)
        best = q > values[:, None] - 1e-9
        policy[h] = best / best.sum(-1, keepdims=True)
    return uj.solve(mdp).value - reference.policy_values(P, R, policy) @ mdp.start


def test_each_measure_equals_numpy_on_the_same_episodes(result):
    regret, seen = watch(MDP, AGENT, 300, 3)
    for run in range(3):
        own = type(seen)(*(part[run] for part in seen))
        expected = {name: values[POINTS - 1] for name, values in in_numpy(MDP, regret[run], own).items()}
        expected["simple_regret"] = [recommended_regret(MDP, own.counts[n - 1]) for n in POINTS]
        assert expected.keys() == result.measures.keys()
        for name, values in expected.items():
            np.testing.assert_allclose(result.measures[name][run], values, rtol=1e-5, atol=1e-5, err_msg=name)
        assert 0 < expected[f"mistakes:epsilon={EPSILON}"][-1] < 300 and expected["switches"][-1] > 0


def test_measures_change_no_episode(result):
    assert np.array_equal(result.regret, uj.simulate(MDP, AGENT, 300, 3, record=POINTS).regret)


@pytest.mark.parametrize("agent", [uj.PSRL(), uj.QLearning(scale=0.1)], ids=["random", "without a model"])
def test_readings_see_the_plan_that_was_played(agent):
    mdp = uj.envs.river_swim(states=4, horizon=5)
    measured = uj.simulate(mdp, agent, 300, 2, record=POINTS, measures=["q", "visits", "simple_regret"])
    regret, seen = watch(mdp, agent, 300, 2)
    np.testing.assert_allclose(measured.regret, regret.cumsum(1)[:, POINTS - 1], rtol=1e-12)
    np.testing.assert_allclose(measured.measures["q"], seen.q[:, POINTS - 1], rtol=1e-5, atol=1e-5)
    assert (measured.measures["visits"].sum((-1, -2)) == POINTS[:, None]).all()


def test_leaps_measure_what_the_exact_engine_does():
    """And asking changes no leap. Both returns are N V* less the regret, in the mean."""
    names, options = [name for name in ALL if name not in CANNOT_LEAP], {"runs": 256, "record": [777, 3000]}
    exact = uj.simulate(MDP, AGENT, 3000, measures=names, **options)
    leapt = uj.simulate(MDP, AGENT, 3000, seed=1, measures=names, leap=0.01, **options)
    plain = uj.simulate(MDP, AGENT, 3000, seed=1, leap=0.01, **options)
    np.testing.assert_allclose(leapt.regret, plain.regret, rtol=1e-14)  # the same terms, added with other rounding
    for result in exact, leapt:
        excess = result.episodes * uj.solve(MDP).value - result.measures["return"] - result.regret
        assert (abs(excess.mean(0)) < 4 * excess.std(0) / 16).all()
    np.testing.assert_allclose(leapt.measures["visits"].sum((-1, -2)), np.broadcast_to([[777], [3000]], (256, 2, 4)))
    for name in names:
        a, b = (np.nan_to_num(one.measures[name][:, 0].reshape(256, -1), neginf=0) for one in (exact, leapt))
        weights = np.random.default_rng(0).random(a.shape[1])  # one number for a table
        assert standard_errors_apart(a @ weights, b @ weights) < 4, name


def test_several_mdps_keep_their_own_units():
    mdps = [awkward(reward_range=(-2, 3)), awkward(reward_range=(-5, 5))]
    result = uj.simulate(mdps, uj.Uniform(), 2000, 4, record=2, measures=["return", "visits"])
    assert result.measures["visits"].shape == (2, 4, 2, 4, 7, 3)
    for mdp, earned, regret in zip(mdps, result.measures["return"], result.regret, strict=True):
        most = 4 * mdp.horizon * mdp.reward_span / 2 * np.sqrt(2000)  # standard deviations, at their largest
        assert (abs(2000 * uj.solve(mdp).value - earned[:, -1] - regret[:, -1]) < most).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"measures": ["switches"], "leap": 0.01}, "switches cannot be counted when leaping"),
        ({"measures": ["mistakes:epsilon=1"], "leap": 0.01}, "mistakes cannot be counted when leaping"),
        ({"measures": ["policy"], "leap": 0.01}, "policy of one episode cannot be measured when leaping"),
        ({"measures": [last_state], "leap": 0.01}, "snapshot has no states, actions, rewards, policy"),
        ({"measures": ["q"], "agent": uj.Uniform()}, "Uniform does not act on values"),
        ({"measures": ["vists"]}, "visits"),
        ({"measures": ["mistakes"]}, "needs a threshold"),
        ({"measures": ["q", "q"]}, "a name of its own"),
        ({"measures": {"regret": "return"}}, "cannot be called 'regret'"),
        ({"measures": [3]}, "a function of a snapshot"),
        ({"measures": ["q"], "runs": 10**8}, r"the results need [\d,.]+ GB"),
    ],
)
def test_what_cannot_be_measured_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        uj.simulate(**{"mdp": MDP, "agent": AGENT, "episodes": 100, **options})


def test_memory_does_not_grow_with_the_episodes(monkeypatch):
    monkeypatch.setattr(hardware, "free_host_bytes", lambda: 2**32)
    record = list(range(1, 20))
    jobs = [uj.engine.Job([uj.engine.Cell(MDP, AGENT)], n, 32, record=record, measures=ALL) for n in (10**5, 10**7)]
    assert jobs[0].bytes == jobs[1].bytes


def test_a_file_gives_back_its_measures_and_opens_in_pandas(result, tmp_path):
    result.save(path := tmp_path / "result.parquet")
    loaded = uj.load(path)
    assert list(loaded.measures) == [*ALL, "last_state"]
    assert all(np.array_equal(loaded.measures[name], values) for name, values in result.measures.items())
    code = f"import pandas; row = pandas.read_parquet({str(path)!r}).iloc[-1]; print(row.visits.tolist())"
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout
    assert json.loads(printed) == result.measures["visits"][-1, -1].ravel().tolist()
    assert np.array_equal(result.to_frame().visits.iloc[-1], result.measures["visits"][-1, -1])


def test_measures_are_tabled_and_plotted_like_regret(result, tmp_path):
    means = result.measures["switches"].mean(0)
    assert np.allclose(result.summary(measure="switches")["mean"], means)
    assert np.allclose(result.plot(measure="switches").lines[0].get_ydata(), means)
    with pytest.raises(ValueError, match="'visits' is a table"):
        result.plot(measure="visits")
    uj.Comparison({"a": result, "b": result}, "a").save(tmp_path / "both.parquet")
    both = uj.load(tmp_path / "both.parquet")
    assert both.table()["mean switches"].tolist() == [means[-1]] * 2
    assert np.array_equal(both.results["b"].measures["q"], result.measures["q"])


def test_quantiles_and_the_episodes_to_reach_epsilon(result):
    per_episode = np.array([[3, 1, 3, 1, 1, 1], [1, 1, 1, 1, 1, 1], [1, 1, 1, 1, 1, 3]])
    made = dataclasses.replace(result, regret=per_episode * POINTS, measures={"loss": per_episode[::-1]})
    assert made.episodes_to_reach(2).tolist() == [64, 1, np.inf]
    assert made.episodes_to_reach(2, "loss").tolist() == [np.inf, 1, 64]
    assert made.quantile([0.5, 1]).tolist() == [POINTS.tolist(), (POINTS * [3, 1, 3, 1, 1, 3]).tolist()]


def test_the_command_line_prints_and_saves_measures(ucbvi, tmp_path):
    options = "run river_swim --episodes 50 --runs 4 --record 3 --measure return --measure visits --out o --json"
    printed, saved = json.loads(ucbvi(*options.split()).stdout), uj.load(tmp_path / "o/result.parquet")
    assert printed["mean return"] == pytest.approx(saved.measures["return"][:, -1].mean())
    assert saved.measures["visits"].shape == (4, 3, 20, 6, 2) and (tmp_path / "o/measures.png").exists()


WEIGHT = 1.0


def weighted(snapshot):
    return WEIGHT * jnp.sum(snapshot.rewards)


def test_a_study_adds_runs_to_its_measures_and_notices_an_edited_one(tmp_path, monkeypatch):
    mdp = uj.envs.river_swim(states=3, horizon=4)
    study = dataclasses.replace(STUDY, envs=[mdp], agents=[AGENT], runs=2, measures=["visits", weighted])

    def swept(study):
        assert sweep(study, tmp_path).complete
        return uj.studies.load(tmp_path).outcomes[0].result.measures

    first, more = swept(study), swept(dataclasses.replace(study, runs=3))
    direct = uj.simulate(mdp, AGENT, study.episodes, 3, study.seed, record=study.record, measures=study.measures)
    assert all(np.array_equal(more[name], values) for name, values in direct.measures.items())
    assert np.array_equal(swept(study)["visits"], first["visits"])
    monkeypatch.setitem(globals(), "WEIGHT", 2.0)
    assert np.array_equal(swept(study)["weighted"], 2 * first["weighted"])
    assert uj.studies.table(tmp_path)["mean weighted"][0] == pytest.approx(2 * first["weighted"][:, -1].mean())


def row_with_penalty(penalty, noise="none", **options):
    """Ten states in a row pay 0.1 each, and the last 1. Action 1 moves on too, but costs the penalty. V* is 1.9."""
    state, action = np.ogrid[:10, :2]
    rewards = np.where(action == 1, -penalty, np.where(state == 9, 1, 0.1))
    sizes = {"states": 10, "actions": 2, "horizon": 10}
    return uj.MDP.from_outcomes(state, action, np.minimum(state + 1, 9), 1, rewards, noise=noise, **sizes, **options)


@pytest.mark.parametrize(("penalty", "leap"), [(1e6, None), (1e6, 0.01), (1e9, None)])
def test_returns_and_values_are_right_beside_a_penalty(penalty, leap):
    names = ["return", "optimistic_value", "q"]
    result = uj.simulate(
        row_with_penalty(penalty), uj.UCBVI(scale=0), 2000, 2, record=[1000], measures=names, leap=leap
    )
    assert (np.diff(result.regret) == 0).all()
    np.testing.assert_allclose(np.diff(result.measures["return"]) / 1000, 1.9, rtol=1e-6)
    np.testing.assert_allclose(result.measures["optimistic_value"], 1.9, rtol=1e-4)
    np.testing.assert_allclose(result.measures["q"][..., 9, 9, 0], 1, rtol=1e-4)


def test_float32_holds_the_return_beside_a_penalty_and_refuses_the_values():
    job = {"mdp": row_with_penalty(1e6), "agent": uj.UCBVI(scale=0), "episodes": 2000, "precision": "float32"}
    earned = uj.simulate(**job, record=[1000], measures=["return"]).measures["return"]
    np.testing.assert_allclose(np.diff(earned) / 1000, 1.9, rtol=1e-6)
    with pytest.raises(ValueError, match="optimistic_value would show only rounding"):
        uj.simulate(**job, measures=["optimistic_value"])
    with pytest.raises(ValueError, match=r"float64 cannot hold the values.*-inf"):
        uj.simulate(row_with_penalty(1e20), uj.UCBVI(), 10, measures=["q"])


@pytest.mark.parametrize("leap", [None, 0.01])
def test_a_noisy_return_has_the_mean_and_spread_of_its_noise(leap):
    mdp, runs = row_with_penalty(1e6, "gaussian", noise_scale=0.1), 256
    earned = uj.simulate(mdp, uj.UCBVI(scale=0), 200, runs, record=[100], measures=["return"], leap=leap)
    scores = (np.diff(earned.measures["return"]) - 100 * 1.9) / (0.1 * np.sqrt(100 * 10))
    assert abs(scores.mean()) < 4 / np.sqrt(runs) and abs(scores.var() - 1) < 4 * np.sqrt(2 / runs)


def test_powers_of_counts_do_not_overflow():
    """One state and one action, so every count is the number of episodes before."""
    mdp, N = uj.MDP.from_outcomes(0, 0, 0, 1, 1, states=1, actions=1, horizon=2), 100_000
    measures = {"squares": lambda s: (s.counts**2).sum(), "cubes": lambda s: (s.counts**3).sum(), "visits": "visits"}
    exact = uj.simulate(mdp, AGENT, N, record=2, measures=measures).measures
    assert exact["squares"][0, -1] == pytest.approx(2 * (N - 1) ** 2)
    assert exact["cubes"][0, -1] == pytest.approx(2 * (N - 1) ** 3)
    assert (exact["visits"][0, -1] ** 2).sum() == 2 * N**2


def pair_counts(snapshot):
    return snapshot.counts.sum(-1)


def test_a_comparison_keeps_measures_whose_shapes_differ(tmp_path):
    agents, mdp = {"per stage": AGENT, "pooled": uj.PSRL()}, uj.envs.river_swim(states=4, horizon=5)
    results = uj.compare(mdp, agents, 20, 2, record=3, measures=[pair_counts, "return"]).results
    own = results["pooled"].measures
    results["one number"] = dataclasses.replace(results["pooled"], measures={"pair_counts": own["return"].astype(int)})
    results["none"] = dataclasses.replace(results["pooled"], measures={})
    comparison = uj.Comparison(results, "pooled")
    comparison.save(tmp_path / "all.parquet")
    loaded = uj.load(tmp_path / "all.parquet")
    for label, result in results.items():
        np.testing.assert_equal(loaded.results[label].measures, result.measures)
    last = comparison.to_frame().groupby("agent", sort=False).tail(1).pair_counts.tolist()
    assert [np.shape(entry) for entry in last[:3]] == [(5, 4, 2), (1, 4, 2), ()] and last[3] is None
    assert last[0].sum() == last[1].sum() == 19 * 5


class HoldsModels(uj.Agent):
    """It explores for ever, and keeps its models in whatever `wrap` makes of a list of them."""

    wrap: object = tuple
    models: int = 2
    knows_rewards = True

    def init(self, task):
        return self.wrap([uj.agents.Model.empty(task)] * self.models)

    def plan(self, memory, task):
        return uj.agents.Plan(task.uniform())

    def learn(self, memory, task, plan, episode):
        return self.wrap([model.record(episode) for model in uj.agents.Model.all_within(memory)])


class Recommends(HoldsModels):
    def recommend(self, memory, task):
        return super().recommend(memory[0], task)


def test_simple_regret_finds_the_model_or_asks_for_a_recommendation():
    def simple_regret(agent):
        result = uj.simulate(uj.envs.chain(3), agent, 500, 2, record=2, measures=["simple_regret"])
        return result.measures["simple_regret"][:, -1].tolist()

    for several in HoldsModels(), HoldsModels(lambda models: dict(enumerate(models))):
        with pytest.raises(ValueError, match=r"several Models.*recommend"):
            simple_regret(several)
    assert simple_regret(Recommends()) == simple_regret(HoldsModels(models=1)) == [0, 0]
