"""Jobs that are built to break leaping keep its promise, or are refused. scripts/ has the long comparisons."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from leap_cases import Frozen, FrozenWithThresholds, Wrapped, arms, at_squares, corridor, in_bursts, with_forced_tries
from problems import awkward
from scipy import stats

import ucbvi_jax as uj
from ucbvi_jax.engine.kernel import mdp_tables
from ucbvi_jax.engine.kernel.config import Shape
from ucbvi_jax.engine.kernel.leaping.eligibility import growing_inputs
from ucbvi_jax.engine.kernel.tracing import first_episode
from ucbvi_jax.engine.runtime.leaping import LeapRun
from ucbvi_jax.engine.sizing.storage import choose_storage

ARMS = arms(0.5, 0.3)


def finals(mdp, agent, episodes, runs):
    """Leapt, and exact."""
    return [uj.simulate(mdp, agent, episodes, runs, leap=leap, record=2).regret[:, -1] for leap in (0.01, None)]


def assert_within_the_tolerance(leapt, exact):
    assert abs(leapt.mean() - exact.mean()) <= 0.01 * exact.mean() + 3 * np.hypot(stats.sem(leapt), stats.sem(exact))


def reads_the_episode(agent):
    """By tracing alone. It raises if the agent may not leap."""
    found, config = [], choose_storage(Shape.of(awkward()), agent, 1, "cpu", None, "float64", leaping=True)
    first_episode(config, agent, lambda own, task: found.append(growing_inputs(own, own.init(task), task).episode))
    return found[0]


@pytest.fixture
def leap_ends(monkeypatch):
    """The episodes at which the first run's leaps end."""
    ends, interpolate = [], LeapRun._interpolate

    def spy(run, trail):
        ends.extend(np.asarray(trail.episodes)[1 : int(trail.leaps) + 1, 0])
        return interpolate(run, trail)

    monkeypatch.setattr(LeapRun, "_interpolate", spy)
    return ends


ABRUPT = {
    "bursts": in_bursts,
    "squares": at_squares,
    "a window": with_forced_tries(lambda episode: (episode > 5000) & (episode < 5020)),
    "a window in the logarithm": with_forced_tries(lambda episode: abs(jnp.log(episode) - 9) < 1e-3),
    "powers of two": with_forced_tries(lambda episode: jnp.log2(episode) == jnp.round(jnp.log2(episode))),
    "a wave": lambda s: jnp.sin(jnp.log(s.episode) / s.visits),
    "a decay": lambda s: 0.999**s.episode,
    "episodes left": lambda s: jnp.log(s.episodes - s.episode + 1) / s.visits,
    "a table": lambda s: jnp.arange(9.0)[s.episode.astype(int)],
    "a branch": lambda s: jax.lax.cond(s.stage > 0, lambda: s.episode % 7, lambda: 0.0),
    "a loop": lambda s: jax.lax.fori_loop(0, s.stage, lambda _, b: b + (s.episode > 99), 0.0),
    "a callback": lambda s: jax.pure_callback(
        np.log, jax.ShapeDtypeStruct((), float), s.episode, vmap_method="sequential"
    ),
}


@pytest.mark.parametrize("bonus", ABRUPT.values(), ids=ABRUPT)
def test_an_abrupt_use_of_the_episode_number_needs_a_declaration(bonus):
    with pytest.raises(ValueError, match=r"episode number.*changes_slowly=True"):
        uj.simulate(ARMS, uj.UCBVI(bonus), 450_000, leap=0.01)
    assert reads_the_episode(uj.UCBVI(bonus, changes_slowly=True))


@pytest.mark.parametrize(
    "bonus",
    [
        lambda s: jnp.sqrt(2 * jnp.log(s.episode) / s.visits),
        lambda s: jnp.sqrt(jnp.log(s.states * s.episode**2 / 0.05) - jnp.log(s.visits)),
        lambda s: jnp.maximum(jnp.log2(1 + s.episode / s.visits), 0) + jnp.log(jnp.log(s.episode - 1 + 3)),
        lambda s: s.episode**0.5 / s.visits + 9 * (s.visits < jnp.log10(s.episode)),
    ],
)
def test_logarithms_and_powers_of_the_episode_number_leap(bonus):
    assert reads_the_episode(uj.UCBVI(bonus))


def test_among_built_in_agents_only_ucrl2_reads_the_episode_number():
    agents = [agent for make in uj.agents.AGENTS.values() if not (agent := make()).why_no_leaps]
    assert len(agents) == 12 and [agent for agent in agents if reads_the_episode(agent)] == [uj.UCRL2()]


class Dithers(uj.Agent):
    """It has no counts to hold its leaps short. It plays the worse arm with the chance 1 / (1 + sqrt(n))."""

    why_no_leaps, changes_slowly = None, True

    def plan(self, memory, task):
        worse = 1 / (1 + jnp.sqrt(task.episode + 1.0))
        return task.stochastic(task.pair_table() + jnp.stack([1 - worse, worse]).reshape(2, 1, -1))


def test_the_episode_number_grows_by_at_most_the_tolerance(leap_ends):
    regret = uj.simulate(ARMS, Dithers(), 10**6, leap=0.01).regret[0, -1]
    assert regret == pytest.approx((0.2 / (1 + np.sqrt(np.arange(1, 10**6 + 1)))).sum(), rel=0.01)
    assert (np.diff(leap_ends) <= np.maximum(0.01 * (np.array(leap_ends[:-1]) + 1), 1)).all() and len(leap_ends) < 2000


def test_counts_may_step_but_not_repeat():
    assert not reads_the_episode(uj.UCBVI(lambda s: (s.visits < 50) + 1 / (1 + s.visits // 100)))
    with pytest.raises(ValueError, match=r"counts through a remainder.*next_change"):
        reads_the_episode(uj.UCBVI(lambda s: s.visits % 1000 < 5))


@pytest.mark.parametrize("start", [0, [0.9, 0.1]], ids=["one state", "a rare state"])
def test_mvps_batches_end_at_powers_of_two(start):
    """With rewards that are certain, Q gives away the size of each pair's batch."""
    mdp = uj.MDP.from_arrays([[0, 0], [1, 1]], [[0.5, 0.2255]] * 2, 1, reward_range=(0, 1), start=start)
    q = uj.simulate(mdp, uj.MVP(), 200_000, 32, leap=0.01, record=2, measures=["q"]).measures["q"][:, -1, 0, 0]
    log = np.log(200 * 4 * 200_000.0**3)
    batches = np.log2(544 / 9 * log / (q - [0.5, 0.2255]))
    on_a_power = abs(batches - batches.round()) < 1e-6
    # A pair that is not played in every episode passes its threshold about once in a hundred times, by one visit.
    assert on_a_power.all() if start == 0 else on_a_power.mean() > 0.9 and abs(batches - batches.round()).max() < 1e-3


@pytest.mark.parametrize("agent", [uj.MVP(), FrozenWithThresholds(9.0)], ids=["mvp", "a whole agent"])
def test_plans_with_thresholds_have_the_exact_regret(agent):
    assert_within_the_tolerance(*finals(arms(0.5, 0.2255), agent, 200_000, 32))


class CountsItsEpisodes(Wrapped):
    def init(self, task):
        return super().init(task) | {"episodes": jnp.zeros(task.runs)}

    def learn(self, memory, task, plan, episode):
        return super().learn(memory, task, plan, episode) | {"episodes": memory["episodes"] + 1}


class RefreshesOnAClock(FrozenWithThresholds):
    def learn(self, memory, task, plan, episode):
        live = memory.live.record(episode)
        return memory._make([live, live.where(task, task.pair_table() + task.episode % 100 == 0, memory.frozen)])


@pytest.mark.parametrize(
    ("agent", "cause"),
    [
        (Frozen(), "frozen copy.*next_change"),
        (CountsItsEpisodes(), "each call"),
        (RefreshesOnAClock(), "episode number"),
    ],
)
def test_a_whole_agent_that_keeps_more_than_counts_is_refused(agent, cause):
    with pytest.raises(ValueError, match=cause):
        uj.simulate(ARMS, agent, 1000, leap=0.01)


def test_a_model_is_found_anywhere_in_a_memory():
    assert_within_the_tolerance(*finals(ARMS, Wrapped(3.0), 100_000, 32))


def test_the_last_try_of_an_action_is_not_put_off_past_the_end():
    """Without noise, the worse arm's tenth try comes in one certain episode. N is just after it."""
    agent = uj.UCBVI(lambda s: 0.6012 / jnp.sqrt(s.visits), ties="first", cap="none")
    exact = uj.simulate(ARMS, agent, 3 * 10**6, record=np.arange(1, 3 * 10**6, 1000))
    after_last_try = exact.episodes[(exact.regret[0] == exact.regret[0, -1]).argmax()]
    leapt = uj.simulate(ARMS, agent, after_last_try, leap=0.1)
    assert after_last_try > 10**6 and leapt.regret[0, -1] == pytest.approx(exact.regret[0, -1]) == 0.2 * 10


@pytest.mark.parametrize("agent", [uj.UCBVI(scale=0.0347), Wrapped(0.5)], ids=["planner", "whole agent"])
def test_noise_after_a_certain_step_shortens_leaps(agent, leap_ends, monkeypatch):
    """The bias itself takes 100,000 runs to see. A race that is blind to later stages finds no noise at all here."""
    uj.simulate(corridor(), agent, 10**6, 32, leap=0.01)
    seeing = len(leap_ends)
    monkeypatch.setattr(mdp_tables, "exclusive_probabilities", lambda mdp: 0 * mdp.probabilities)
    uj.simulate(corridor(), agent, 10**6, 32, leap=0.01)
    assert seeing > 1.5 * (len(leap_ends) - seeing)


def test_exclusive_probabilities_are_what_the_actions_do_not_share():
    mdp = awkward(states=3, stationary=False)
    P, exclusive = mdp.to_arrays()[0], mdp_tables.exclusive_probabilities(mdp)
    common = np.where(mdp.available[..., None], P, np.inf).min(2, keepdims=True)
    found = np.bincount(mdp.pairs * 3 + mdp.successors, exclusive, P.size).reshape(P.shape)
    np.testing.assert_allclose(found, (P - common) * mdp.available[..., None], atol=1e-15)
    assert common.any()


def test_the_check_catches_a_false_declaration_by_the_exact_engine():
    check = uj.check_leap(ARMS, uj.UCBVI(in_bursts, changes_slowly=True), 450_000, 8)
    assert check.exact_episodes == 450_000 and check.exact_bias.high < -0.5
    assert "simulate this agent exactly" in check.verdict and "N = 450,000" in repr(check)
