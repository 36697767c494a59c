import re

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv
from gymnasium.wrappers import TimeLimit

import ucbvi_jax as uj
from ucbvi_jax import MDP


def table_values(table, horizon):
    """Backward induction straight on Gymnasium's tuples."""
    values = dict.fromkeys(table, 0.0)
    for _ in range(horizon):
        values = {
            s: max(sum(p * (r + (0 if done else values[n])) for p, n, r, done in rows) for rows in by_action.values())
            for s, by_action in table.items()
        }
    return np.array(list(values.values()))


@pytest.mark.parametrize(
    ("name", "horizon", "states", "value"),
    [("Taxi-v4", 200, 500, 7.93), ("CliffWalking-v1", 20, 48, -13), ("FrozenLake-v1", 100, 16, 0.744190288)],
)
def test_known_values(name, horizon, states, value):
    mdp = MDP.from_gymnasium(name, horizon)
    assert uj.solve(mdp).value == pytest.approx(value, abs=1e-9)
    assert (mdp.name, mdp.states) == (name, states)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("Taxi-v4", {"is_rainy": True}),
        ("CliffWalking-v1", {"is_slippery": True}),  # the same successor with different rewards
        ("FrozenLake-v1", {"map_name": "8x8", "success_rate": 0.8, "reward_schedule": (5, -3, -0.1)}),
        ("FrozenLake-v1", {"desc": ["SFH", "SFG"], "is_slippery": False}),
    ],
)
def test_constructor_options_and_starts_match_the_table(name, options):
    env = gymnasium.make(name, **options).unwrapped
    expected = env.initial_state_distrib @ table_values(env.P, 25)
    assert uj.solve(MDP.from_gymnasium(name, 25, **options)).value == pytest.approx(expected, abs=1e-9)


def test_a_repeated_successor_adds_up():
    assert MDP.from_gymnasium("FrozenLake-v1", 1).to_arrays()[0][0, 0, 0, 0] == pytest.approx(2 / 3)


def test_the_terminal_states_reward_is_rescaled_with_the_rest():
    mdp = MDP.from_gymnasium("CliffWalking-v1", 20)
    assert mdp.reward_range == (-100, 0)
    assert uj.solve(mdp.rescaled()).value == pytest.approx((-13 + 100 * 20) / 100)


def test_a_state_that_only_sometimes_ends_the_episode_stays_playable():
    table = {0: {0: [(0.5, 1, 1, True), (0.5, 1, 0, False)]}, 1: {0: [(1.0, 1, 10, False)]}}
    mdp = MDP.from_gymnasium(table, 3)
    assert uj.solve(mdp).value == table_values(table, 3)[0] == 10.5
    assert (mdp.states, mdp.terminal) == (3, (2,))


def test_starting_where_episodes_end_plays_on_as_gymnasium_does():
    table = gymnasium.make("CliffWalking-v1").unwrapped.P
    assert uj.solve(MDP.from_gymnasium("CliffWalking-v1", 9, start=47)).value == table_values(table, 9)[47] == -1


def test_defaults_come_from_the_environment_which_is_left_untouched():
    env = gymnasium.make("Taxi-v4")
    state, _ = env.reset(seed=3)
    random_state = env.unwrapped.np_random.bit_generator.state
    mdp = MDP.from_gymnasium(env)
    assert (mdp.horizon, np.count_nonzero(mdp.start)) == (200, 300)
    assert (env.unwrapped.s, env.unwrapped.np_random.bit_generator.state) == (state, random_state)


class LakeWithTolls(FrozenLakeEnv):
    def step(self, a):
        state, reward, *rest = super().step(a)
        return state, reward - (state == 4), *rest


def test_a_subclass_that_follows_its_table_passes_the_long_trial():
    class Lake(FrozenLakeEnv):
        def step(self, a):
            return super().step(a)

    assert value(Lake(), 100) == pytest.approx(0.744190288, abs=1e-9)


class Lock(gymnasium.Env):
    """Action 0 moves on, and action 1 goes back to the start. Only the last state pays."""

    def __init__(self, length=3, **attributes):
        last = length - 1
        self.P = {s: {0: [(1.0, min(s + 1, last), s == last, False)], 1: [(1.0, 0, 0, False)]} for s in range(length)}
        self.initial_state_distrib = np.eye(length)[0]
        vars(self).update(attributes)

    def reset(self, seed=None, options=None):
        self.place, self.age = 0, 0
        return self.place, {}

    def step(self, action):
        _, self.place, reward, terminated = self.P[self.place][action][0]
        self.age += 1
        return self.place, reward, terminated, self.age == getattr(self, "patience", None), {}


class OldLock(Lock):
    def reset(self):
        return super().reset()[0]

    def step(self, action):
        return *super().step(action)[:3], {}


class LockWithPrize(Lock):
    def step(self, action):
        prize = (self.place, action) == (len(self.P) - 1, 1)
        state, reward, *rest = super().step(action)
        return state, reward + prize, *rest


class LakeWithGrip(FrozenLakeEnv):
    def step(self, a):
        _, self.s, reward, terminated = self.P[self.s][a][len(self.P[self.s][a]) // 2]
        return self.s, reward, terminated, False, {}


def value(env, *horizon, **options):
    return uj.solve(MDP.from_gymnasium(env, *horizon, **options)).value


@pytest.mark.parametrize(("inner", "outer"), [(2, 9), (9, 2)])
def test_the_shortest_time_limit_is_the_horizon(inner, outer):
    for env in (gymnasium.make("FrozenLake-v1", max_episode_steps=inner), TimeLimit(Lock(), inner)):
        assert MDP.from_gymnasium(TimeLimit(env, outer)).horizon == 2


def test_a_limit_inside_step_is_refused_with_the_horizon_that_works():
    with pytest.raises(ValueError, match="pass horizon=4"):
        value(TimeLimit(Lock(patience=4), 9))
    assert value(TimeLimit(Lock(patience=4), 9), 4) == 2


def test_old_gyms_reset_and_step_are_read():
    assert value(OldLock(), 5) == 3


def table_on_a_wrapper():
    env = gymnasium.Wrapper(gymnasium.Env())
    env.P = Lock().P
    return TimeLimit(env, 5)


@pytest.mark.parametrize(
    "env",
    [
        table_on_a_wrapper(),
        Lock(reset=lambda level: 0),
        Lock(P=np.eye(3)[[[1, 0], [2, 0], [2, 0]]], R=np.array([[0, 0], [0, 0], [1, 0]])),
    ],
)
def test_a_refusal_names_a_call_that_works(env):
    with pytest.raises(ValueError, match=r"[Cc]all MDP") as refusal:
        value(env, 5)
    call = re.search(r"MDP\.from_\w+\(.*?\)", str(refusal.value))[0]
    assert uj.solve(eval(call, {"MDP": MDP, "env": env, "horizon": 5, "start": 0})).value == 3


def test_a_discount_on_the_environment_is_applied_unless_overruled():
    assert value(Lock(gamma=0.5), 4) == 0.25 + 0.125
    assert value(Lock(gamma=0.5), 4, discount=1) == value(Lock(beta=0.5), 4, discount=1) == 2


class LateLock(Lock):
    def reset(self, seed=None, options=None):
        self.place, self.age = 1, 0
        return self.place, {}


@pytest.mark.parametrize("start", [{"start_state": 1}, {"initial_state_dist": [0, 1, 0]}, {"isd": [0, 1, 0]}])
def test_a_start_under_another_name_is_read_unless_another_disagrees(start):
    assert value(LateLock(initial_state_distrib=None, **start), 5) == 4
    env = LateLock(initial_state_distrib=[0.5, 0.5, 0], **start)
    with pytest.raises(ValueError, match="give different starts"):
        value(env, 5)
    assert value(env, 5, start=1) == 4


def test_a_start_that_cannot_be_read_is_named():
    with pytest.raises(ValueError, match="`start_pos` is not read: give the start"):
        value(LateLock(initial_state_distrib=None, start_pos=(0, 1)), 5)
    with pytest.raises(ValueError, match="`initial_state_distrib` cannot be read"):
        value(LateLock(initial_state_distrib=[1, 1, 0], start_state=1), 5)


def test_terminal_states_beside_the_table_must_be_passed():
    with pytest.raises(ValueError, match=r"`terminal_states` seems to end episodes.*terminal=\[\.\.\.\]"):
        value(Lock(terminal_states=[2]), 9)
    assert value(Lock(terminal_states=[2]), 9, terminal=[2]) == 1
    assert value(Lock(terminal_states=[2]), 9, terminal=[]) == value(Lock(done=False), 9) == 7


@pytest.mark.parametrize(
    ("env", "options", "cause"),
    [
        ("Taxi-v4", {"fickle_passenger": True}, "not its dynamics: with fickle_passenger"),
        (gymnasium.wrappers.TransformReward(FrozenLakeEnv(), abs), {}, "not its dynamics: the wrapper TransformReward"),
        (LakeWithTolls(), {}, "not its dynamics: action"),
        (LockWithPrize(60), {}, "not its dynamics: action 1 in state 59"),
        (LakeWithGrip(), {}, "not its dynamics: .* where the table has the probability"),
        (Lock(initial_state_distrib=[0, 1, 0]), {}, "reset.. gave state 0"),
        (Lock(beta=0.9), {}, "pass discount=0.9"),
        ("Blackjack-v1", {}, "no transition table"),
        ("FrozenLak-v1", {}, "FrozenLake"),
        ("FrozenLake-v1", {"slippery": False}, "slippery"),
        ("FrozenLake-v1", {"is_slippery": "no"}, "must be true or false"),
        ("FrozenLake-v1", {"map_name": "5x5"}, "5x5"),
        ("CliffWalking-v1", {"horizon": None}, "give a horizon"),
        (FrozenLakeEnv(), {"is_slippery": False}, "need an id"),
        ({0: {0: [(1.0, 0, 0)]}}, {}, "must list"),
        ({0: {0: [(1.0, 7, 0, True)]}}, {}, "next state 7"),
    ],
)
def test_refusals(env, options, cause):
    with pytest.raises(ValueError, match=cause):
        MDP.from_gymnasium(env, **{"horizon": 5, **options})
