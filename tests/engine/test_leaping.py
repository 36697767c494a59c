"""Leaping, against the exact engine and closed forms. scripts/check_leaping.py makes the long comparisons."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from problems import awkward, coins_worst_case
from scipy import stats

import ucbvi_jax as uj
from ucbvi_jax.analysis.intervals import final_interval, mean_interval
from ucbvi_jax.batched.noise import Noise
from ucbvi_jax.batched.policies import Stochastic
from ucbvi_jax.engine.kernel import mdp_tables
from ucbvi_jax.engine.kernel.config import Shape
from ucbvi_jax.engine.kernel.jax_settings import engine_settings
from ucbvi_jax.engine.kernel.leaping.flows import Flows
from ucbvi_jax.engine.runtime import hardware
from ucbvi_jax.engine.sizing.block_size import with_block_size
from ucbvi_jax.engine.sizing.storage import choose_storage

NEEDLE, AGENT = uj.envs.needle(0.03, actions=2), uj.UCBVI(scale=0.2)


@pytest.mark.parametrize("noise", ["gaussian", "bernoulli"])
def test_flows_have_the_moments_of_as_many_episodes(noise):
    """Episodes are independent, so the mean and variance of a total are those of one episode, times their number."""
    mdp, runs, episodes = awkward(noise=noise, reward_range=(-2, 3)), 4096, 50
    policy = mdp.available[0] * np.arange(1, 4) / (mdp.available[0] @ np.arange(1, 4))[:, None]
    config = with_block_size(choose_storage(Shape.of(mdp), AGENT, 1, "cpu", None, "float64", True), runs, 1)

    def at_stage_2(world, keys):
        acting = Stochastic(jnp.broadcast_to(policy.T[None, ..., None], (1, 3, 7, runs)))
        flows = Flows(config, world, acting, jnp.full(runs, float(episodes)), Noise(*keys))

        def keep(kept, flow):
            return jnp.where(flow.stage == 2, jnp.stack([flow.tries, flow.reward_sums, flow.squared_rewards]), kept)

        return flows.fold(keep, jnp.zeros((3, 3, 7, runs)))

    with engine_settings("float64"):
        keys = np.random.default_rng(0).integers(2**32, size=(2, runs), dtype=np.uint32)
        totals = np.asarray(jax.jit(at_stage_2)(mdp_tables.on_host([mdp], config), keys)).swapaxes(1, 2)

    mdp = mdp.rescaled()
    moves = np.einsum("sa,sat->st", policy, mdp.to_arrays()[0][0])
    occupancy = (mdp.start @ moves @ moves)[:, None] * policy
    law = stats.bernoulli(mdp.rewards) if noise == "bernoulli" else stats.norm(mdp.rewards, mdp.noise_scale)
    moment = {0: occupancy} | {k: occupancy * mdp.average(law.moment(k))[0] for k in (1, 2, 4)}
    assert (totals[0].sum((0, 1)) == episodes).all()
    for power, total in enumerate(totals):
        errors = total - episodes * moment[power][..., None]
        excess = errors**2 - episodes * (moment[2 * power] - moment[power] ** 2)[..., None]
        for sample in (errors, excess):
            assert (abs(sample.mean(-1)) <= 4.5 * sample.std(-1) / np.sqrt(runs)).all()


class UsesRewardVariance(uj.Planner):
    rewards, counts = "learned", "pooled"

    def backup(self, stats):
        bonus = jnp.sqrt(stats.reward_variance / stats.visits) + 1 / jnp.sqrt(stats.episode + stats.next_visits.sum())
        return jnp.where(stats.tried, stats.reward + bonus + stats.expected_value, 9)


@pytest.mark.parametrize("agent", [UsesRewardVariance(), uj.EpsilonGreedy(0.3)], ids=["planner", "epsilon"])
def test_leaps_of_one_episode_agree_with_the_exact_engine_in_distribution(agent):
    mdp, options = awkward(noise="gaussian"), {"episodes": 60, "runs": 1024, "record": [10]}
    leapt, exact = (uj.simulate(mdp, agent, leap=leap, **options).regret for leap in (1e-6, None))
    assert (stats.ks_2samp(leapt, exact).pvalue > 1e-4).all()


@pytest.mark.parametrize(
    ("mdp", "agent", "episodes", "runs"),
    [
        (uj.envs.river_swim(4, 6), uj.UCBVI_Refined(0.01), 20_000, 128),
        pytest.param(NEEDLE, AGENT, 30_000, 4096, marks=pytest.mark.slow),
    ],
    ids=["river", "needle"],
)
def test_mean_regret_is_within_one_percent_of_the_exact_engines(mdp, agent, episodes, runs):
    leapt, exact = (uj.simulate(mdp, agent, episodes, runs, leap=leap, record=2).regret[:, -1] for leap in (0.01, None))
    error = np.hypot(stats.sem(leapt), stats.sem(exact))
    assert abs(leapt.mean() - exact.mean()) <= 0.01 * exact.mean() + 3 * error


@pytest.mark.parametrize("episodes", [10**8, 1e12])
def test_coins_give_the_closed_form(episodes):
    gap, expected = coins_worst_case(4, 3, 3, episodes)
    regret = uj.simulate(uj.envs.coins(gap, 4, 3, 3), uj.UCBVI(), episodes, 16, leap=0.01).regret[:, -1]
    assert regret.mean() == pytest.approx(expected, rel=0.01)


def test_uniform_play_is_exact_at_every_recorded_episode():
    result = uj.simulate(uj.envs.chain(4), uj.Uniform(), 10**14, leap=0.01)
    assert result.episodes[-1] == 10**14
    np.testing.assert_allclose(result.regret[0], result.episodes * (1 - 3.0**-4), rtol=1e-12)


def test_a_run_depends_on_neither_the_others_nor_what_is_recorded(monkeypatch):
    many = uj.simulate(NEEDLE, AGENT, 10**7, 40, leap=0.01)
    monkeypatch.setattr(hardware, "cores", lambda: 1)
    few = uj.simulate_each(
        NEEDLE, [AGENT.with_scale(3), AGENT], 10**7, 3, leap=0.01, first_run=14, record=many.episodes[::9]
    )
    np.testing.assert_array_equal(few[1].regret, many.regret[14:17, many.episodes.searchsorted(few[1].episodes)])
    assert len(set(many.regret[:, -1])) == 40 and (np.diff(many.regret) >= 0).all()


def test_results_say_that_they_leapt_and_widen_their_intervals():
    capped, result = uj.simulate_each(NEEDLE, [AGENT.with_scale(1e6), AGENT], 10**5, 16, leap=0.02)
    assert capped.capped.all() and not result.capped.any()
    assert result.settings["leap"] == 0.02 and "leapt" in result.notes[0]
    assert "leapt" in result.plot().get_legend().get_texts()[0].get_text()
    assert result.summary().high.iloc[-1] == pytest.approx(final_interval(result).high)
    assert (
        final_interval(result).high >= mean_interval(result.regret[:, -1]).high + 0.0199 * result.regret[:, -1].mean()
    )


def test_the_check_sees_the_bias_of_long_leaps():
    """Where the bonus dwarfs the noise, a held plan overplays its action by about half the tolerance."""
    check = uj.check_leap(NEEDLE, uj.UCBVI(scale=100), 10**13, 64, leap=0.1, exact_episodes=10**5)
    assert 0 < check.bias.low < check.bias.high < 0.1 and check.verdict == "within the tolerance"
    assert "At N = 100,000" in repr(check) and "never left the cap" in repr(check)


class DrawsNoise(uj.Planner):
    def backup(self, stats):
        return stats.reward + stats.random.normal()


class ReadsItsEpisode(uj.UCBVI):
    def learn(self, memory, task, plan, episode):
        return memory._replace(model=memory.model._replace(visits=episode.add(memory.model.visits, 1)))


class ClaimsToLeap(ReadsItsEpisode):
    why_no_leaps = None


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        *[({"agent": agent}, "fresh random numbers") for agent in (uj.PSRL(), uj.RLSVI(), DrawsNoise())],
        *[
            ({"agent": a}, "order of its data")
            for a in (uj.QLearning(), uj.UCBMQ(), uj.GreedyUCBVI(), uj.PolicyGradient())
        ],
        ({"agent": ReadsItsEpisode()}, "`learn` of its own"),
        ({"agent": ClaimsToLeap()}, "uses episode.add"),
        ({"leap": 0}, "leap must be"),
        ({"leap": True}, "tolerance such as 0.01"),
        ({"precision": "float32"}, "needs float64"),
        ({"episodes": 10**15}, r"10\^15 steps"),
        ({"episodes": 10**10, "leap": None}, "leap=0.01"),
        ({"agent": uj.UCBVI(lambda stats: jnp.sqrt(-stats.visits))}, "episode 2 is invalid"),
    ],
)
def test_what_cannot_leap_is_refused_with_the_reason(changes, cause):
    with pytest.raises(ValueError, match=cause):
        uj.simulate(**{"mdp": NEEDLE, "agent": AGENT, "episodes": 10, "leap": 0.01} | changes)


def test_the_command_takes_an_exponent(ucbvi):
    done = ucbvi("run", "needle", "--episodes", "1e12", "--runs", 2, "--leap", 0.1, "--check-leap", "--json")
    facts = json.loads(done.stdout)
    assert facts["leap"] == 0.1 and facts["leap_error"]["finer_leap"] == 0.025 and facts["regret"] > 0
    assert 10**6 < facts["leap_error"]["exact_episodes"] < 10**8
