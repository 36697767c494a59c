"""The choice between float32 and float64, and the engine's independence of the user's JAX settings."""

import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from problems import awkward

import ucbvi_jax as uj
from ucbvi_jax.engine import Cell, Job

GREEDY = uj.UCBVI().with_scale(0)


def one_state(rewards, horizon=20):
    return uj.MDP.from_outcomes(0, range(len(rewards)), 0, 1, rewards, states=1, actions=len(rewards), horizon=horizon)


def prize_at_the_end(prize):
    """Choose between 1 and 0.5 for five stages, and then win the prize whatever was chosen."""
    stage, action = np.ogrid[:6, :2]
    rewards = np.where(stage == 5, prize, 1 - action / 2)
    return uj.MDP.from_outcomes(0, action, 0, 1, rewards, stage=stage, states=1, actions=2, horizon=6)


@pytest.mark.parametrize("agent", [GREEDY, GREEDY.replace(rewards="learned")], ids=["known", "learned"])
@pytest.mark.parametrize(
    "mdp",
    [one_state([1, 0.5, -1e6]), one_state([1, 0.5, -1e12]), one_state([0.5, 0.5 + 1e-7]), prize_at_the_end(1e8)],
    ids=["penalty", "huge penalty", "small gap", "prize"],
)
def test_once_every_action_is_tried_a_greedy_agent_loses_nothing(mdp, agent):
    result = uj.simulate(mdp, agent, 1000, 4, record=[500])
    assert result.settings["precision"] == "float64"
    assert (result.regret[:, 0] > 0).all() and (result.regret[:, 0] == result.regret[:, 1]).all()


def test_float32_can_be_asked_for_and_is_recorded():
    result = uj.simulate(one_state([1, 0.5, -1e6]), GREEDY, 1000, record=[500], precision="float32")
    assert result.settings["precision"] == "float32" and result.regret[0, 1] > result.regret[0, 0]


def test_what_float64_cannot_hold_is_refused_for_agents_that_see_rewards():
    mdp = one_state([1, 0.5, -1e30])
    with pytest.raises(ValueError, match=r"not even float64.*-inf"):
        uj.simulate(mdp, GREEDY, 10)
    assert uj.simulate(mdp, uj.Uniform(), 10).regret[0, -1] == pytest.approx(200 * 1e30 / 3)


@pytest.mark.parametrize(
    ("mdp", "agent", "episodes", "expected"),
    [
        (uj.envs.river_swim(6, 20), GREEDY, 10**6, "float32"),
        (uj.envs.grid(10, 5, 100), GREEDY, 50_000, "float32"),
        (uj.envs.garnet(20, 4, 10, stationary=False), GREEDY, 10**5, "float32"),
        (uj.envs.garnet(64, 4, 16, stationary=False), GREEDY, 10**5, "float32"),
        (uj.envs.needle(0.001), uj.QLearning(), 10**4, "float32"),
        (uj.envs.needle(0.001), uj.QLearning(), 10**7, "float64"),
        (uj.envs.needle(0.001), uj.UCBMQ(), 10**7, "float64"),
        (uj.envs.needle(0.001), uj.PolicyGradient(), 10**7, "float64"),
        (uj.envs.needle(0.001), GREEDY, 10**8, "float64"),
        (uj.envs.river_swim(), uj.PSRL(), 10**9, "float64"),
        (one_state([0, 1], horizon=5000), GREEDY, 10, "float64"),
    ],
)
def test_the_precision_follows_the_problem_and_the_job(mdp, agent, episodes, expected):
    assert Job([Cell(mdp, agent)], episodes, 1).precisions == {0: expected}


def test_a_run_keeps_its_precision_beside_an_mdp_that_needs_another():
    plain, penalised = one_state([1, 0.5, 0]), one_state([1, 0.5, -1e6])
    both = uj.simulate([plain, penalised], uj.UCBVI().with_scale(0.01), 300, 16)
    alone = uj.simulate(plain, uj.UCBVI().with_scale(0.01), 300, 16)
    assert both.settings["precision"] == "float32 and float64"
    np.testing.assert_array_equal(both.regret[0], alone.regret)


def test_float64_leaves_the_users_settings_alone():
    uj.simulate(awkward(), GREEDY, 5, precision="float64")
    assert jnp.zeros(1).dtype == jnp.float32 and not jax.config.jax_enable_x64


def test_a_jax_scalar_serves_as_a_number():
    ours = uj.simulate(awkward(), uj.UCBVI().with_scale(jnp.float32(0.25)), jnp.int32(20))
    np.testing.assert_array_equal(ours.regret, uj.simulate(awkward(), uj.UCBVI().with_scale(0.25), 20).regret)
    assert ours.settings["agent"]["bonus"]["scale"] == 0.25


def run_script(script, **variables):
    environment = {**os.environ, **variables, "PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_users_jax_settings_change_no_bit():
    script = (
        "import ucbvi_jax as uj, problems\n"
        "for agent in (uj.UCBVI_BF(0.01), uj.PSRL(), uj.UCBMQ()):\n"
        "    print(uj.simulate(problems.awkward(), agent, 20).regret[0, -1])\n"
        "print(uj.audit(problems.awkward(), episodes=5, runs=2).identity_error)"
    )
    strict = {"JAX_ENABLE_X64": "1", "JAX_NUMPY_RANK_PROMOTION": "raise", "JAX_NUMPY_DTYPE_PROMOTION": "strict"}
    strict |= {"JAX_TRANSFER_GUARD": "disallow", "JAX_DEBUG_NANS": "1", "JAX_DEBUG_INFS": "1", "JAX_DISABLE_JIT": "1"}
    assert run_script(script, **strict) == run_script(script)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")
def test_a_forked_process_is_told_to_use_spawn():
    script = (
        "import os, ucbvi_jax as uj\n"
        "run = lambda: uj.simulate(uj.envs.chain(2), uj.Uniform(), 2)\n"
        "run()\n"
        "if os.fork():\n"
        "    os.wait()\n"
        "else:\n"
        "    try:\n"
        "        run()\n"
        "    except RuntimeError as error:\n"
        "        print(error, flush=True)\n"
        "    os._exit(0)"
    )
    assert '"spawn"' in run_script(script)


def test_a_huge_prize_out_of_reach_is_refused_too():
    mdp = uj.MDP.from_arrays([[0, 0], [1, 1]], [[1, 0.5], [1e30, 1e30]], 20)
    with pytest.raises(ValueError, match="not even float64"):
        uj.simulate(mdp, GREEDY, 10)
