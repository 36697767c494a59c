"""What `simulate` promises whatever the agent."""

import signal
import subprocess
import sys
import tracemalloc
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from problems import awkward

import ucbvi_jax as uj
from ucbvi_jax.engine import Cell, Job, watch
from ucbvi_jax.engine.runtime import hardware, programs

RIVER, AGENT = uj.envs.river_swim(), uj.UCBVI().with_scale(0.01)


def two_arms(means, **options):
    return uj.MDP.from_outcomes(0, [0, 1], 0, 1, means, states=1, actions=2, horizon=1, **options)


@pytest.mark.parametrize("horizon", [1, 3, 6])
def test_first_regret_on_the_chain(horizon):
    result = uj.simulate(uj.envs.chain(horizon), uj.UCBVI(), 1)
    assert result.regret[0, 0] == pytest.approx(1 - 3.0**-horizon, abs=1e-6)


def test_an_optimal_policy_has_exactly_no_regret():
    regret = watch(uj.envs.chain(3), AGENT, 2000, 4, probe=lambda *_: ())[0]
    assert regret.min() == 0 and (np.median(regret[:, 1000:], axis=1) == 0).all()


@pytest.mark.parametrize("mdp", [RIVER, uj.envs.garnet(20, 4, 10, stationary=False)], ids=["packed", "dense"])
def test_a_run_does_not_depend_on_the_others(mdp, monkeypatch):
    few, many = (uj.simulate(mdp, AGENT, 500, runs, device="cpu").regret for runs in (8, 300))
    np.testing.assert_array_equal(few, many[:8])
    monkeypatch.setattr(hardware, "cores", lambda: 1)
    np.testing.assert_array_equal(uj.simulate(mdp, AGENT, 500, 9, first_run=27, device="cpu").regret, many[27:36])
    beside = uj.simulate_each(mdp, [AGENT.with_scale(0.3), AGENT], 500, 8, device="cpu")[1]
    np.testing.assert_array_equal(beside.regret, few)
    assert len(set(many[:, -1])) == 300
    assert not np.array_equal(uj.simulate(mdp, AGENT, 500, 8, seed=2**32).regret, few)


@pytest.mark.parametrize("make", [awkward, lambda seed: uj.envs.garnet(12, 3, 4, seed=seed)], ids=["packed", "dense"])
def test_mdps_that_share_a_block_give_the_same_runs(make):
    mdps = [make(seed) for seed in range(5)]
    shared, apart = (uj.simulate(mdps, AGENT, 300, runs, device="cpu").regret for runs in (2, 32))
    assert shared.shape[:2] == (5, 2)
    np.testing.assert_allclose(shared, apart[:, :2], rtol=1e-5)


def test_the_same_mdp_in_two_places_gets_different_noise():
    regret = uj.simulate([RIVER, RIVER], AGENT, 300, 4).regret
    np.testing.assert_array_equal(regret[0], uj.simulate(RIVER, AGENT, 300, 4).regret)
    assert not np.array_equal(regret[0], regret[1])


def test_scales_and_mdps_of_one_shape_compile_once():
    before, finals = programs.compiled.programs, set()
    for seed in range(3):
        for scale in (1, 0.1, 0.03, 0.01, 0.003):
            mdp = uj.envs.garnet(9, 2, 3, branching=3, seed=seed)
            finals.add(uj.simulate(mdp, uj.UCBVI().with_scale(scale), 200, 4).regret.sum())
    assert programs.compiled.programs == before + 1 and len(finals) == 15


SETTING = {}


class ReadsGlobal(uj.bonuses.Bonus):
    def __call__(self, stats):
        return self.scale * SETTING["widths"][stats.visits.astype(int) % 100] / jnp.sqrt(stats.visits)


@pytest.mark.parametrize("bonus", [ReadsGlobal(), lambda stats: float(SETTING["widths"][0]) / jnp.sqrt(stats.visits)])
def test_a_changed_global_never_meets_a_stale_program(bonus):
    agent, finals = uj.UCBVI(bonus), []
    for width in (0.01, 100.0):
        SETTING["widths"] = jnp.full(100, width) if isinstance(bonus, ReadsGlobal) else [width]
        finals.append(uj.simulate(two_arms([0.2, 0.8]), agent, 100).regret[0, -1])
    assert finals[0] < 10 and finals[1] == pytest.approx(30)


class Wide(NamedTuple):
    width: float

    def __call__(self, stats):
        return 100 * self.width / jnp.sqrt(stats.visits)


class Narrow(NamedTuple):
    width: float

    def __call__(self, stats):
        return self.width / 100 / jnp.sqrt(stats.visits)


def test_equal_named_tuples_of_different_classes_are_different_bonuses():
    wide, narrow = uj.simulate_each(two_arms([0.2, 0.8]), [uj.UCBVI(Wide(1)), uj.UCBVI(Narrow(1))], 100)
    assert narrow.regret[0, -1] < 10 and wide.regret[0, -1] == pytest.approx(30)


def test_unchanged_user_code_is_not_compiled_again():
    before = programs.compiled.programs
    for scale in (1, 2):
        uj.simulate(two_arms([0.2, 0.8]), uj.UCBVI(lambda stats: 0.123 / stats.visits).with_scale(scale), 10)
    assert programs.compiled.programs == before + 1


class LastState:
    seconds, arrays = 0.0, None

    def progress(self, block):
        return np.zeros(block.used)

    def load(self, block):
        return None

    def save(self, block, arrays):
        if "state0" in arrays:
            self.arrays = arrays


def test_a_million_small_regrets_add_up():
    assert uj.simulate(two_arms([0, 0.2]), uj.Uniform(), 10**6).regret[0, -1] == pytest.approx(1e5, rel=2**-23)


def test_counts_sums_and_regret_stay_right_past_2_to_the_24():
    """One pair takes nearly every visit, and each episode costs exactly epsilon / 2 * gap."""
    agent, episodes, kept = uj.EpsilonGreedy(0.002, rewards="learned"), 2**24 + 10**6, LastState()
    job = Job([Cell(two_arms([0.2, 0.7]), agent)], episodes, 1, record=[10**6], device="cpu", precision="float32")
    early, final = job.run(checkpoints=kept)[0][0, 0]
    assert final - early == pytest.approx(2**24 * 0.001 * 0.5, rel=1e-6)
    visits, sums = (kept.arrays[name][0, 0, :, 0] for name in ("state1", "state2"))
    assert visits.sum() == kept.arrays["done"][0] and visits[1] > 2**24
    np.testing.assert_allclose(sums / visits, [0.2, 0.7], rtol=1e-6)


@pytest.mark.parametrize(
    ("episodes", "counts", "count_type"),
    [(65_535, "per_stage", "uint16"), (65_536, "per_stage", "int32"), (6_554, "pooled", "int32")],
)
def test_counts_are_wide_enough(episodes, counts, count_type):
    job = Job([Cell(uj.envs.garnet(20, 4, 10), uj.UCBVI(counts=counts))], episodes, 1)
    assert job.blocks[0].config.count_type == count_type


@pytest.mark.parametrize("noise", ["none", "bernoulli", "gaussian"])
def test_rewards_have_the_right_mean_and_spread(noise):
    mdp = two_arms([-1, 2], reward_range=(-2, 8), noise=noise, noise_scale=3 if noise == "gaussian" else None)
    regret, seen = watch(mdp, uj.Uniform(), 500, 32)
    rewards = seen.rewards[seen.actions == 1].astype(float)
    variance = {"none": 0, "bernoulli": 0.24, "gaussian": 0.09}[noise]
    squares = (rewards - 0.4) ** 2
    assert rewards.mean() == pytest.approx(0.4, abs=4 * np.sqrt(variance / len(rewards)) + 1e-7)
    assert squares.mean() == pytest.approx(variance, abs=4 * squares.std() / np.sqrt(len(rewards)) + 1e-7)
    np.testing.assert_allclose(regret, 1.5, rtol=1e-6)


def test_starts_actions_and_successors_have_the_right_frequencies():
    mdp = awkward()
    seen = watch(mdp, uj.Uniform(), 1000, 32, probe=lambda _, step: (step.states, step.actions))[1]
    share = np.zeros((7, 3, 7))
    np.add.at(share, (seen[0][..., 0], seen[1][..., 0], seen[0][..., 1]), 1 / 32_000)
    policy = mdp.available[0] / mdp.available[0].sum(-1, keepdims=True)
    expected = (mdp.start[:, None] * policy)[..., None] * mdp.to_arrays()[0][0]
    assert (abs(share - expected) <= 4.5 * np.sqrt(expected * (1 - expected) / 32_000)).all()


def test_runs_that_never_leave_the_cap_are_reported():
    capped, learning = uj.simulate_each(RIVER, [uj.UCBVI(), AGENT], 2000, 4)
    assert capped.capped.all() and "never left the cap" in capped.notes[0]
    assert not learning.capped.any() and not learning.notes


def test_a_problem_with_nothing_to_learn_is_reported():
    result = uj.simulate(two_arms([0.5, 0.5]), uj.Uniform(), 10)
    assert not result.regret.any() and "Every policy is optimal" in result.notes[0]


def test_memory_does_not_grow_with_the_episodes(monkeypatch):
    monkeypatch.setattr(hardware, "cores", lambda: 1)  # whether two threads peak together is chance

    def peak(episodes):
        tracemalloc.start()
        # Both jobs then add up whole calls at a time, which is when the host holds most.
        uj.simulate(two_arms([0.2, 0.8]), uj.UCBVI(), episodes, 32, record=2)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    peak(40_000), peak(400_000)  # compiles
    assert peak(400_000) < peak(40_000) + 360_000  # under one byte per extra episode, for 32 runs


def test_ctrl_c_stops_a_long_job():
    script = (
        "import signal, ucbvi_jax as uj\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)  # a background shell passes it on as ignored\n"
        "job = uj.engine.Job([uj.engine.Cell(uj.envs.river_swim(), uj.UCBVI())], 10**9, 64)\n"
        "job.run(lambda _: print(flush=True))"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            process.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in process.communicate(timeout=60)[1]
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"episodes": 0}, "episodes must be"),
        ({"runs": 1.5}, "runs must be"),
        ({"seed": -1}, "seed must be"),
        ({"record": [11]}, "recorded episode"),
        ({"device": "tpu"}, "unknown device"),
        ({"agent": uj.UCBVI}, "expected an agent"),
        ({"mdp": []}, "at least one MDP"),
        ({"mdp": [RIVER, uj.envs.chain()]}, "same states"),
        ({"mdp": awkward(stationary=False), "agent": uj.UCBVI(counts="pooled")}, "cannot be pooled"),
        ({"agent": uj.PSRL(), "episodes": 10**9, "precision": "float32"}, "limit of 2\\^31"),
        ({"mdp": uj.envs.river_swim(10**5, 100), "agent": uj.PSRL(counts="per_stage")}, "needs [\\d,.]+ GB"),
        ({"runs": 10**8, "episodes": 10**6, "record": 10**4}, "results need [\\d,.]+ GB"),
        ({"agent": uj.UCBVI(lambda stats: jnp.sqrt(-stats.visits))}, "episode 2 is invalid.*NaN"),
        ({"agent": uj.QLearning(lambda stats: stats.variance)}, "stats.variance"),
    ],
)
def test_bad_jobs_are_refused_with_the_cause(changes, cause):
    with pytest.raises(ValueError, match=cause):
        uj.simulate(**{"mdp": RIVER, "agent": AGENT, "episodes": 10} | changes)


@pytest.mark.skipif(jax.default_backend() == "gpu", reason="there is a GPU")
def test_asking_for_an_absent_gpu_is_an_error():
    with pytest.raises(ValueError, match="no GPU"):
        uj.simulate(RIVER, AGENT, 10, device="gpu")
