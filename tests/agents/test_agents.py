"""Names, options and `check_agent`."""

import jax.numpy as jnp
import optax
import pytest

import ucbvi_jax as uj
from ucbvi_jax.agents import AGENTS, make_agent

# At these scales the agents leave the cap within the check's few episodes.
SCALES = {"ucbvi_ch": 1e-3, "ucbvi_bf": 1e-3, "ucbvi_refined": 1e-3, "ucbvi": 0.01, "q_learning": 0.01, "rlsvi": 0.01}
SCALES |= {"mvp": 1e-4, "euler": 0.003, "ucrl2": 0.05}


@pytest.mark.slow
@pytest.mark.parametrize("name", AGENTS)
def test_our_agents_pass_the_check(name):
    agent = make_agent(name)
    assert uj.check_agent(agent.with_scale(SCALES[name]) if name in SCALES else agent) is None


class Overconfident(uj.Agent):
    def plan(self, memory, task):
        return task.stochastic(task.pair_table(0.9))


class IgnoresMasks(uj.Agent):
    def plan(self, memory, task):
        return task.stochastic(task.pair_table(1 / task.actions))


class SharesRuns(uj.QLearning):
    def plan(self, memory, task):
        q = super().plan(memory, task).q
        return task.greedy(q + jnp.roll(q, 1, -1))


class Peeks(uj.Agent):
    """Sums over every slot, not just the observed transitions, and so sees which states can follow."""

    def plan(self, memory, task):
        reachable = task.storage.weighted_sum(task.transition_table(1), 0, task.state_table(jnp.arange(7)[:, None])[0])
        return task.greedy(task.pair_table(reachable))


@pytest.mark.parametrize(
    ("agent", "cause"),
    [
        (Overconfident(), "policy of Overconfident in episode 1 is invalid.*not a distribution"),
        (IgnoresMasks(), "available actions"),
        (SharesRuns().with_scale(0.01), "affect each other"),
        (Peeks(), "depends on the storage layout"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_faulty_agents_fail_the_check(agent, cause):
    with pytest.raises(ValueError, match=cause):
        uj.check_agent(agent)


def test_an_optimiser_with_a_global_norm_does_not_mix_runs():
    assert (
        uj.check_agent(uj.PolicyGradient(optimizer=optax.chain(optax.clip_by_global_norm(0.1), optax.adam(0.05))))
        is None
    )


def test_names_take_options_for_the_agent_and_its_bonus():
    assert make_agent("ucbvi:scale=0.01, ties=first") == uj.UCBVI(uj.bonuses.Hoeffding(0.01), ties="first")
    assert make_agent("UCBVI-BF:delta=.1") == uj.UCBVI_BF(delta=0.1)
    assert make_agent("q_learning", bonus="ucbvi_jax.bonuses.Inverse", scale=2) == uj.QLearning(uj.bonuses.Inverse(2))
    assert make_agent("ucbvi_jax.PSRL:counts=per_stage") == uj.PSRL(counts="per_stage")


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("ucbi", "Did you mean 'ucbvi'"),
        ("ucbvi:scal=1", "Did you mean 'scale'"),
        ("ucbvi:scale=-1", "scale must be"),
        ("ucbvi:scale=nan", "scale must be"),
        ("ucbvi:scale=0,01", "key=value"),
        ("ucbvi:delta=0", "delta must be"),
        ("ucbvi:ties=last", "unknown tie rule"),
        ("uniform:scale=1", "unknown option"),
        ("epsilon_greedy:epsilon=2", "epsilon must be"),
        ("policy_gradient:optimizer=adamm", "not an optax optimiser"),
        ("nowhere.Agent", "cannot import"),
        ("collections.OrderedDict", "not an agent"),
    ],
)
def test_bad_names_and_options_are_refused(spec, cause):
    with pytest.raises(ValueError, match=cause):
        make_agent(spec)
