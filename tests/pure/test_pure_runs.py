"""`pure` against `simulate` and the NumPy reference. scripts/check_pure.py compares every agent."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference
from problems import awkward, standard_errors_apart

import ucbvi_jax as uj
from ucbvi_jax import pure

AGENT, RIVER = uj.UCBVI(scale=0.02), uj.envs.river_swim(4, 6)
TABLES, KEY = pure.Tables.from_mdp(RIVER), jax.random.key(3)
AWKWARD = awkward(noise="bernoulli", reward_range=(-2, 3))


def regret_of(agent, mdp, key, episodes=50):
    return pure.run(agent, mdp, pure.init(agent, mdp, key, episodes), episodes)[1]


@pytest.mark.parametrize("mdp", [RIVER, TABLES], ids=["mdp", "tables"])
def test_a_key_plays_the_episodes_of_simulates_first_run(mdp):
    expected = uj.simulate(RIVER, AGENT, 50, seed=3, record=range(1, 51)).regret[0]
    np.testing.assert_allclose(regret_of(AGENT, mdp, KEY).cumsum(), expected, rtol=1e-5)
    assert np.array_equal(regret_of(AGENT, mdp, jax.random.PRNGKey(3)), regret_of(AGENT, mdp, KEY))


@pytest.mark.parametrize("agent", [uj.UCBMQ(), uj.PSRL(), uj.PolicyGradient(1.0)], ids=lambda x: type(x).__name__)
def test_mapped_runs_agree_with_simulate_in_distribution(agent):
    """The MDP has a mask, a start distribution, noise, and rewards outside [0, 1] that vary by outcome."""
    tables, keys = pure.Tables.from_mdp(AWKWARD), jax.random.split(KEY, 256)
    ours = jax.jit(jax.vmap(functools.partial(regret_of, agent, tables, episodes=60)))(keys).sum(1)
    assert standard_errors_apart(ours, uj.simulate(AWKWARD, agent, 60, 256, record=2).regret[:, -1]) < 4


def test_steps_replay_through_the_numpy_reference():
    tables, learner = pure.Tables.from_mdp(AWKWARD), reference.UCBVI(AWKWARD, 80, bonus=reference.hoeffding(0.02))
    state, rounding = pure.init(AGENT, tables, KEY, 80), 8 * 4**2 * float(np.finfo(np.float32).eps)
    for _ in range(80):
        state, episode = pure.step(AGENT, tables, state)
        episode = jax.tree.map(np.asarray, episode)
        np.testing.assert_array_equal(episode.counts, learner.counts)
        np.testing.assert_allclose(episode.q, learner.plan(), atol=rounding)
        np.testing.assert_allclose(episode.policy, learner.policy(episode.q), atol=rounding)
        assert episode.regret / 5 == pytest.approx(learner.regret(episode.policy.astype(float)), abs=rounding)
        assert (learner.P[np.arange(4), episode.states[:-1], episode.actions, episode.states[1:]] > 0).all()
        learner.observe(episode.states, episode.actions, episode.rewards.astype(float))
    assert state.episode == 80 and state.memory.model.visits.sum() == 80 * 4
    assert state.memory.model.visits.dtype == jnp.int32


def test_37_episodes_a_step_and_12_more_are_50():
    start = pure.init(AGENT, TABLES, KEY, 50)
    state, first = pure.run(AGENT, TABLES, start, 37)
    state, episode = pure.step(AGENT, TABLES, state)
    state, last = pure.run(AGENT, TABLES, state, 12)
    whole, regret = pure.run(AGENT, TABLES, start, 50)
    np.testing.assert_array_equal(np.hstack([first, episode.regret, last]), regret)
    jax.tree.map(np.testing.assert_array_equal, state, whole)
    assert pure.run(AGENT, TABLES, state, 0)[1].shape == (0,)


def test_a_prime_number_of_episodes_is_played_exactly():
    state, regret = pure.run(AGENT, TABLES, pure.init(AGENT, TABLES, KEY, 50), 1601)
    assert regret.shape == (1601,) and state.memory.model.visits.sum() == 1601 * 6 and state.valid
    np.testing.assert_array_equal(regret[:50], regret_of(AGENT, TABLES, KEY))


def test_the_mdp_may_change_midway():
    state, _ = pure.run(AGENT, TABLES, pure.init(AGENT, TABLES, KEY, 50), 50)
    mirrored = TABLES.replace(P=TABLES.P[:, :, ::-1], R=TABLES.R[:, :, ::-1])
    _, episode = pure.step(AGENT, mirrored, state)
    P, R = (np.asarray(table, float) for table in (mirrored.P, mirrored.R))
    expected = uj.solve(RIVER).value - reference.policy_values(P, R, np.asarray(episode.policy, float)) @ RIVER.start
    assert episode.regret == pytest.approx(expected, abs=1e-5) and episode.counts.sum() == 50 * 6


def test_sparse_counts_take_other_chances_but_not_other_successors():
    state, (P, R) = pure.init(AGENT, RIVER, KEY, 50), (table[0] for table in uj.envs.garnet(8, 2, 6, 2).to_arrays())
    sparse = uj.MDP.from_arrays(P, R, 6)
    with pytest.raises(ValueError, match="another kind of agent, other sizes"):
        pure.step(AGENT, sparse, state)
    state = pure.init(AGENT, sparse, KEY, 50)
    assert pure.step(AGENT, uj.MDP.from_arrays((P > 0) / 2, R / 2, 6), state)[1].regret > 0
    for other in uj.envs.garnet(8, 2, 6, 2, seed=1), pure.Tables.from_mdp(sparse):
        with pytest.raises(ValueError, match="next states that were possible"):
            pure.step(AGENT, other, state)


def test_bad_traced_input_gives_nan_from_then_on():
    def with_tables(P, R, start, scale):
        agent, tables = uj.UCBVI(scale=scale, counts="pooled"), pure.Tables(P, R, start)
        state, regret = pure.run(agent, tables, pure.init(agent, tables, KEY, 5), 5)
        return regret, state.valid

    P, R, start = TABLES.P, TABLES.R, TABLES.start
    cases = [
        (P, R, start, 1.0),
        (P * 0.99, R, start, 1.0),
        (P.at[:, 0, 0, :2].add(jnp.array([0.5, -0.5])), R, start, 1.0),
        (P.at[:, 1].set(jnp.nan), R, start, 1.0),
        (P, R * 1.1, start, 1.0),
        (P, R - 0.1, start, 1.0),
        (P, R, start * 2, 1.0),
        (P, R.at[2].set(0.5), start, 1.0),
        (P.at[2].set(0.25), R, start, 1.0),
        (P, R, start, -1.0),
    ]
    regret, valid = jax.jit(jax.vmap(with_tables))(*map(jnp.array, zip(*cases, strict=True)))
    assert np.isfinite(regret[0]).all() and np.isnan(regret[1:]).all() and valid.tolist() == [True] + [False] * 9


def test_a_spoilt_state_and_counts_past_their_limit_give_nan():
    state = pure.init(AGENT, TABLES, KEY, 50)
    full = state.memory._replace(model=state.memory.model._replace(visits=state.memory.model.visits + (2**31 - 3)))
    for changes in {"valid": jnp.bool(False)}, {"episode": jnp.int32(2**24 - 49)}, {"memory": full}:
        assert np.isnan(pure.run(AGENT, TABLES, pure.State(**vars(state) | changes), 50)[1]).all()
    assert np.isfinite(
        pure.run(AGENT, TABLES, pure.State(**vars(state) | {"episode": jnp.int32(2**24 - 50)}), 50)[1]
    ).all()


PENALISED = uj.MDP.from_arrays([[0, 0, 0]], [[1, 0.5, -1e6]], 5)


def test_precision_follows_jax():
    for refused in (
        lambda: pure.init(AGENT, PENALISED, KEY, 10),
        lambda: pure.Tables.from_mdp(PENALISED),
        lambda: pure.init(uj.QLearning(), TABLES, KEY, 10**6),
        lambda: pure.run(AGENT, TABLES, pure.init(AGENT, TABLES, KEY, 50), 10**8),
    ):
        with pytest.raises(ValueError, match=r"float32 cannot hold.*jax_enable_x64"):
            refused()
    with pytest.raises(ValueError, match="float32 cannot hold"):
        pure.Tables.from_mdp(uj.MDP.from_arrays([[0, 0]], [[0.5, 0.5 + 1e-7]], 5))
    assert pure.Tables.from_mdp(uj.MDP.from_arrays([[0, 0, 0]], [[0.5, 0.5 + 1e-7, 0]], 5)).R.dtype == jnp.float32
    with jax.enable_x64(True):
        regret = np.asarray(regret_of(uj.UCBVI(scale=0), pure.Tables.from_mdp(PENALISED), KEY))
    assert regret.dtype == np.float64 and regret[0] > 0 == regret[-1]


class Merges(uj.Uniform):
    def init(self, task):
        return jnp.zeros(2 * task.runs)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"mdp": TABLES.replace(P=TABLES.P * 2)}, "sum to 1"),
        ({"mdp": TABLES.replace(R=TABLES.R + 1)}, "reward_range"),
        ({"mdp": TABLES.replace(start=0)}, r"start has shape \(\)"),
        ({"mdp": TABLES.replace(P=TABLES.P[0])}, r"not \(H,S,A,S\)"),
        ({"mdp": pure.Tables.from_mdp([RIVER, RIVER])}, "jax.vmap"),
        ({"mdp": TABLES.replace(noise="loud")}, "unknown noise"),
        ({"mdp": tuple(RIVER.to_arrays())}, "expected pure.Tables"),
        ({"mdp": awkward(stationary=False), "agent": uj.PSRL()}, "cannot be pooled"),
        ({"agent": Merges()}, "merges the run axis"),
        ({"agent": uj.UCBVI}, "expected an agent"),
        ({"key": 0}, "PRNG key"),
        ({"key": jax.random.split(KEY)}, "one key"),
        ({"planned_episodes": 0}, "planned_episodes"),
    ],
)
def test_what_is_known_to_be_wrong_is_refused(changes, cause):
    with pytest.raises(ValueError, match=cause):
        pure.init(**{"agent": AGENT, "mdp": TABLES, "key": KEY, "planned_episodes": 10} | changes)


@pytest.mark.parametrize(
    "call",
    [
        lambda: uj.simulate(RIVER, AGENT, 5, seed=KEY),
        lambda: uj.simulate(RIVER, AGENT, 5, seed=jax.random.PRNGKey(0)),
        lambda: uj.simulate(TABLES, AGENT, 5),
        lambda: jax.vmap(lambda seed: uj.simulate(RIVER, AGENT, 5, seed=seed))(jnp.arange(2)),
        lambda: jax.jit(lambda scale: uj.simulate(RIVER, AGENT.with_scale(scale), 5))(0.1),
        lambda: jax.jit(lambda P: uj.MDP.from_arrays(P, TABLES.R))(TABLES.P),
        lambda: jax.jit(lambda R: uj.MDP.from_arrays(TABLES.P, R))(TABLES.R),
        lambda: jax.jit(lambda start: uj.MDP.from_arrays(TABLES.P, TABLES.R, start=start))(TABLES.start),
        lambda: jax.jit(uj.envs.needle)(0.1),
    ],
)
def test_the_host_interface_points_tracers_and_keys_to_pure(call):
    with pytest.raises(ValueError, match=r"ucbvi_jax\.pure"):
        call()
