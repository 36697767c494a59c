"""Leaping's error. Usage: check_leaping.py [agents] [needle] [coins] [traps] [measures]

Each comparison with the exact engine takes runs until its standard error is small enough, and fails if the means
differ by more than the tolerance of 1% plus three standard errors. check_leap_search.py looks for further cases.
"""

import itertools
import sys
from pathlib import Path

import jax.numpy as jnp
from baselines.twins import UpperAndLower
from support.leap_trials import Trial
from support.parts import run_parts

import ucbvi_jax as uj

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from leap_cases import FrozenWithThresholds, Wrapped, arms, corridor, jackpot
from problems import coins_worst_case

# At these scales the agents learn within the runs, and seldom get stuck.
AGENTS = {
    "ucbvi": uj.UCBVI(scale=0.1),
    "ucbvi, every option": uj.UCBVI(scale=0.1, ties="first", cap="reward_left", monotone=True),
    "ucbvi_ch": uj.UCBVI_CH(0.003),
    "ucbvi_bf": uj.UCBVI_BF(0.1),
    "ucbvi_refined": uj.UCBVI_Refined(0.1),
    "ucbvi_simplified": uj.SimplifiedUCBVI(scale=3),
    "eqo": uj.EQO(100),
    "ucb": uj.UCB(scale=0.1),
    "epsilon_greedy": uj.EpsilonGreedy(0.2),
    "uniform": uj.Uniform(),
    "own planner": UpperAndLower(3),
    "ucrl2": uj.UCRL2(scale=0.3),
    "mvp": uj.MVP(scale=0.01),
    "euler": uj.EULER(scale=0.1),
}
PROBLEMS = {
    "river": uj.envs.river_swim(4, 8),
    "garnet": uj.envs.garnet(6, 3, 4, branching=3, noise="bernoulli"),
    "hard tree": uj.envs.hard_tree(0.1),
}


def agents() -> bool:
    passed = []
    for (name, agent), (problem, mdp) in itertools.product(AGENTS.items(), PROBLEMS.items()):
        if problem == "garnet" and "rewards" in agent.field_names:
            agent = agent.replace(rewards="learned")
        if agent.pools_stages and not mdp.stationary:
            agent = agent.replace(counts="per_stage")
        passed.append(Trial(f"{name} on {problem}", mdp, agent, 50_000).settle(0.006).report())
    return all(passed)


def needle() -> bool:
    """Noise rivals the bonus here, which is where leaps err most."""
    trial = Trial("ucbvi on the needle", uj.envs.needle(0.03, actions=2), uj.UCBVI(scale=0.2), 10**5)
    return trial.settle(0.004).report()


def coins() -> bool:
    errors = []
    for (S, A, H), N in itertools.product([(2, 2, 4), (4, 8, 4), (16, 3, 3), (4, 4, 12)], [10**8, 10**10, 10**12]):
        gap, expected = coins_worst_case(S, A, H, N)
        result = uj.simulate(uj.envs.coins(gap, S, A, H), uj.UCBVI(), N, 16, leap=0.01, progress=False)
        errors.append(result.regret[:, -1].mean() / expected - 1)
        print(f"S={S} A={A} H={H} N={N:.0e}: {errors[-1]:+.2%} from the closed form", flush=True)
    return max(map(abs, errors)) < 0.01


def traps() -> bool:
    """Each of these defeats a leap that looks only at how fast counts grow. First runs are enough to meet rare ones."""
    logarithmic = uj.UCBVI(lambda stats: jnp.sqrt(2 * jnp.log(stats.episode) / stats.visits))
    trials = [
        (Trial("mvp on two noiseless arms", arms(0.5, 0.2255), uj.MVP(), 200_000), 0.001, 32),
        (Trial("a frozen model", uj.envs.river_swim(3, 4), FrozenWithThresholds(), 20_000), 0.005, 256),
        (Trial("ln(episode) on two noiseless arms", arms(0.5, 0.45), logarithmic, 100_000), 0.001, 32),
        (Trial("ucbvi on a corridor", corridor(), uj.UCBVI(scale=0.0347), 12_000), 0.004, 4096),
        (Trial("a whole agent on a corridor", corridor(), Wrapped(0.5), 12_000), 0.008, 4096),
        (Trial("epsilon-greedy, a jackpot of 1e-4", jackpot(1e-4, 2e-5), uj.EpsilonGreedy(0.5), 10**5), 0.008, 1024),
        (Trial("monotone, a small bonus", corridor(), uj.UCBVI(scale=0.0347, monotone=True), 12_000), 0.008, 4096),
    ]
    return all([trial.settle(error, first_runs).report() for trial, error, first_runs in trials])


def measures() -> bool:
    mdp, agent = uj.envs.coins(0.02, 2, 2, 4), uj.UCBVI(scale=0.1)
    names = ["return", "optimistic_value", "simple_regret"]
    return all([Trial(name, mdp, agent, 10_000, measure=name).settle(0.008, 1024).report() for name in names])


if __name__ == "__main__":
    run_parts(agents, needle, coins, traps, measures)
