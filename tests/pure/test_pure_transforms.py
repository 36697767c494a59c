"""`pure` under JAX's transformations, each against the same runs made one at a time."""

import itertools
import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from test_pure_runs import AGENT, KEY, TABLES, regret_of

import ucbvi_jax as uj
from ucbvi_jax import pure
from ucbvi_jax.pure.player import Player

KEYS = jax.random.split(KEY, 35)
STACK = pure.Tables.from_mdp([uj.envs.garnet(4, 2, 6, seed=seed) for seed in range(3)])


def at(tree, index):
    return jax.tree.map(lambda x: x[index], tree)


@pytest.fixture
def blocks(monkeypatch):
    """(block size, whether it mixes MDPs) of each way in which runs are laid out. The last is the one that runs."""
    seen, play = [], Player.play
    jax.clear_caches()
    monkeypatch.setattr(
        Player, "play", lambda own, c, *rest: seen.append((c.block_size, c.mixed)) or play(own, c, *rest)
    )
    return seen


def test_nested_maps_share_blocks_in_whichever_order_they_come(blocks):
    """The MDPs are the middle axis, so a block gathers its runs from the two others."""
    scales = jnp.array([0.0, 0.02, 0.05, 1.0])
    one = lambda scale, tables, key: regret_of(AGENT.with_scale(scale), tables, key)  # noqa: E731
    mapped = jax.vmap(jax.vmap(jax.vmap(one, (None, None, 0)), (None, 0, None)), (0, None, None))
    regret = jax.jit(mapped)(scales, STACK, KEYS[:15])
    assert blocks[-1] == (32, False)
    for i, j, k in itertools.product(range(4), range(3), (0, 14)):
        np.testing.assert_allclose(regret[i, j, k], one(scales[i], at(STACK, j), KEYS[k]), atol=1e-5)


def test_an_mdp_for_each_run_shares_a_block(blocks):
    stack = at(STACK, np.arange(7) % 3)
    regret = jax.vmap(regret_of, (None, 0, 0))(AGENT, stack, KEYS[:7])
    assert blocks[-1] == (8, True)
    for k in range(7):
        np.testing.assert_allclose(regret[k], regret_of(AGENT, at(stack, k), KEYS[k]), atol=1e-5)


def test_the_rewards_alone_may_be_mapped_under_strict_settings():
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        regret = jax.vmap(lambda R: regret_of(AGENT, pure.Tables(TABLES.P, R, TABLES.start), KEY))(STACK.R)
    np.testing.assert_allclose(regret[2], regret_of(AGENT, TABLES.replace(R=STACK.R[2]), KEY), atol=1e-5)


@pytest.mark.parametrize("agent", [uj.UCRL2(0.05), uj.QLearning(scale=0.01)], ids=["planner", "learner"])
def test_mapped_runs_stop_at_episodes_of_their_own(agent, blocks):
    def until_regret_passes(limit, planned, key):
        def play(carry):
            state, episode = pure.step(agent, TABLES, carry[0])
            return state, carry[1] + episode.regret

        state, _ = jax.lax.while_loop(lambda c: c[1] < limit, play, (pure.init(agent, TABLES, key, planned), 0.0))
        return state.episode, pure.step(agent, TABLES, state)[1].q

    given = jnp.linspace(0.1, 3, 8), jnp.arange(1, 9) * 1000, KEYS[:8]
    episodes, q = jax.jit(jax.vmap(until_regret_passes))(*given)
    assert blocks[-1] == (8, False) and len(set(episodes.tolist())) > 4
    for k in (0, 7):
        state = pure.init(agent, TABLES, KEYS[k], given[1][k])
        for _ in range(episodes[k] + 1):
            state, episode = pure.step(agent, TABLES, state)
        np.testing.assert_allclose(q[k], episode.q, rtol=1e-5)


def test_a_bonus_may_close_over_a_mapped_value(blocks):
    def one(c, key):
        return regret_of(uj.UCBVI(lambda stats: c * uj.bonuses.Hoeffding()(stats)), TABLES, key)

    scales = jnp.array([0.0, 0.5])
    regret = jax.vmap(jax.jit(jax.vmap(one, (None, 0))), (0, None))(scales, KEYS[:20])
    assert blocks[-1] == (32, False)
    for i, k in itertools.product(range(2), (0, 19)):
        np.testing.assert_allclose(regret[i, k], regret_of(AGENT.with_scale(scales[i]), TABLES, KEYS[k]), atol=1e-5)


class Alternates(uj.Agent):
    """It takes the episode number to be one for all runs, and keeps a count that has no run axis."""

    def init(self, task):
        return jnp.int32(0)

    def plan(self, memory, task):
        q = task.pair_table().at[:, (task.episode + memory) % 3 % 2].set(1)
        return task.greedy(q)

    def learn(self, memory, task, plan, episode):
        return memory + 1


def test_an_agent_that_shares_things_between_runs_plays_them_one_at_a_time():
    agent = Alternates()
    states = jax.vmap(lambda key: pure.init(agent, TABLES, key, 9))(KEYS[:2])
    states = pure.State(**vars(states) | {"episode": jnp.array([0, 1]), "memory": jnp.array([0, 1])})
    after, regret = jax.vmap(lambda state: pure.run(agent, TABLES, state, 4))(states)
    assert after.memory.tolist() == [4, 5] and len(set(regret[0].tolist())) == 2
    np.testing.assert_array_equal(regret[0, 1:], regret[1, :-1])


def test_what_a_step_does_not_give_back_is_not_computed():
    def operations(keep):
        def kept(state):
            state, episode = pure.step(AGENT, TABLES, state)
            return state, keep(episode)

        return jax.jit(kept).lower(pure.init(AGENT, TABLES, KEY, 50)).compile().as_text().count(" = ")

    assert operations(lambda episode: None) < operations(lambda episode: episode.regret) < operations(lambda all: all)


def test_a_derivative_is_refused():
    with pytest.raises(ValueError, match="cannot be differentiated"):
        jax.grad(lambda scale: regret_of(AGENT.with_scale(scale), TABLES, KEY).sum())(0.1)
    with pytest.raises(ValueError, match="cannot be differentiated"):
        jax.grad(lambda R: jax.vmap(regret_of, (None, None, 0))(AGENT, TABLES.replace(R=R), KEYS).sum())(TABLES.R)
    total = regret_of(AGENT, TABLES, KEY).sum()
    weighted = lambda c: c * regret_of(AGENT.with_scale(jax.lax.stop_gradient(c)), TABLES, KEY).sum()  # noqa: E731
    assert jax.grad(weighted)(0.02) == total


SHARDED = """
import jax, numpy as np, ucbvi_jax as uj
from jax.sharding import PartitionSpec
from ucbvi_jax import pure

agent, mdp = uj.RLSVI(0.01), pure.Tables.from_mdp(uj.envs.river_swim(3, 3))
keys = jax.random.split(jax.random.key(0), 2)

def regret(key):
    return jax.lax.scan(lambda state, _: pure.run(agent, mdp, state, 5), pure.init(agent, mdp, key, 20), length=4)[1]

mesh, runs = jax.make_mesh((2,), ("runs",)), PartitionSpec("runs")
with jax.set_mesh(mesh):
    sharded = jax.jit(jax.shard_map(jax.vmap(regret), in_specs=runs, out_specs=runs))(jax.device_put(keys, runs))
assert len(sharded.devices()) == 2
np.testing.assert_allclose(np.asarray(sharded)[1], jax.jit(regret)(keys[1]), atol=1e-6)
"""


def test_runs_spread_over_devices_with_shard_map():
    environment = {**os.environ, "JAX_NUM_CPU_DEVICES": "2"}
    done = subprocess.run([sys.executable, "-c", SHARDED], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
