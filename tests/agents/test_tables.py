"""Users' own tables: pooled ones, ensembles, and those with their axes in the wrong order."""

import jax.numpy as jnp
import numpy as np
import pytest

import ucbvi_jax as uj
from ucbvi_jax.agents import Model
from ucbvi_jax.engine import Cell, Job, watch


class PoolsInSilence(uj.Agent):
    """Pooled UCBVI with learned rewards, which does not say that it pools."""

    def init(self, task):
        return Model.empty(task, pooled=True)

    def plan(self, model, task):
        def backup(h, values):
            n = model.tries(h)
            q = model.reward(task, h) + model.expect(task, h, values) + 1 / jnp.sqrt(jnp.maximum(n, 1))
            return jnp.where(n > 0, jnp.minimum(q, task.horizon), task.horizon)

        return task.backward_induction(backup)

    def learn(self, model, task, plan, episode):
        return model.record(episode)


class SaysItPools(PoolsInSilence):
    pools_stages = True


def test_counts_hold_whether_or_not_an_agent_says_that_it_pools():
    mdp = uj.envs.river_swim(6, 60)
    silent, declared = (
        uj.simulate(mdp, agent, 8000, precision="float32") for agent in (PoolsInSilence(), SaysItPools())
    )
    np.testing.assert_array_equal(silent.regret, declared.regret)
    assert Job([Cell(mdp, PoolsInSilence())], 10**8, 1).blocks[0].config.count_type == "int64"


def test_the_check_asks_an_agent_to_say_that_it_pools():
    with pytest.raises(ValueError, match="pools_stages"):
        uj.check_agent(PoolsInSilence())
    assert uj.check_agent(SaysItPools()) is None


class Ensemble(uj.Agent):
    """Member j adds (j + 1) times each reward. It shows member 0 plus 10 times the last as its Q."""

    members: int = 2

    def init(self, task):
        return jnp.zeros((task.horizon, self.members, task.actions, task.states, task.runs), jnp.float32)

    def plan(self, table, task):
        return task.greedy(task.pair_table())._replace(q=table[:, 0] + 10 * table[:, -1])

    def learn(self, table, task, plan, episode):
        weights = jnp.arange(self.members)[:, None]
        table = episode.write(table, episode.read(table) + weights * episode.rewards[:, None])
        return episode.add(table, episode.rewards)


@pytest.mark.parametrize(("members", "precision"), [(2, "float32"), (5, "float32"), (5, "float64")])
def test_an_ensemble_is_read_by_member_even_with_the_shape_of_a_transition_table(members, precision):
    seen = watch(uj.envs.garnet(5, 3, 4), Ensemble(members), 30, precision=precision)[1]
    sums = np.zeros((4, 5, 3))
    np.add.at(sums, (np.arange(4), seen.states[0, :-1, :-1], seen.actions[0, :-1]), seen.rewards[0, :-1])
    np.testing.assert_allclose(seen.q[0, -1], (1 + 10 * members) * sums, rtol=1e-5)


class Misshapen(uj.Agent):
    use: str = "greedy"

    def init(self, task):
        return jnp.ones((task.horizon, task.states, task.actions, task.runs)) / task.actions

    def plan(self, table, task):
        if self.use == "backward_induction":
            return task.backward_induction(lambda h, values: table[h])
        return getattr(task, self.use)(table) if hasattr(task, self.use) else task.greedy(task.pair_table())

    def learn(self, table, task, plan, episode):
        return episode.add(table, 0.0)


@pytest.mark.parametrize("use", ["greedy", "stochastic", "backward_induction", "learn"])
@pytest.mark.parametrize("states", [3, 5])
def test_states_before_actions_are_refused_even_if_they_are_as_many(use, states):
    with pytest.raises(ValueError, match="Actions come before states"):
        uj.simulate(uj.envs.garnet(states, 3, 4), Misshapen(use), 5)


class AddsRewardsToCounts(uj.Uniform):
    def init(self, task):
        return task.pair_table(0, task.count_type)

    def learn(self, table, task, plan, episode):
        return episode.add(table, episode.rewards)


def test_fractions_are_not_dropped_into_a_table_of_counts():
    with pytest.raises(ValueError, match="cannot hold fractions"):
        uj.simulate(uj.envs.garnet(), AddsRewardsToCounts(), 5)
