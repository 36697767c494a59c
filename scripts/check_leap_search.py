"""Search small random MDPs, agents and scales for a job whose leaps break their promise.

Usage: check_leap_search.py [--seed SEED] [--without later_noise | thresholds]

For each kind of agent, many cases get a few runs, and the worst get more and more. The last ones standing are then
retested on fresh runs, and fail if their bias is beyond the tolerance plus three standard errors. `--without` takes
one of the engine's safeguards out, and then the search must find a failure.
"""

import argparse
import sys
from collections.abc import Iterator

import numpy as np
from support.leap_trials import STANDARD_ERRORS, Trial

import ucbvi_jax as uj
from ucbvi_jax.engine import world

ROUNDS = [(48, 32), (20, 128), (8, 512), (3, 1536)]  # how many cases stay in, and the runs that each then has
RETEST_RUNS = 4096
TOLERANCES = (0.01, 0.03, 0.1)
KINDS = ("noisy", "deterministic", "corridor", "jackpot")
LAYERS = ([0], [1, 2], [3, 4])  # the states of each stage, in a layered MDP
STATES, ACTIONS, HORIZON = 6, 2, 3

# Each agent, its bonus times sqrt(n) at scale 1 (roughly, at n = 1,000), and whether its MDPs revisit their states.
AGENTS = {
    "ucbvi": (uj.UCBVI(), 14, False),
    "mvp": (uj.MVP(), 380, False),
    "ucbvi, first ties": (uj.UCBVI(ties="first", cap="reward_left"), 14, False),
    "ucbvi, monotone": (uj.UCBVI(monotone=True), 14, False),
    "ucbvi, pooled": (uj.UCBVI(counts="pooled"), 14, True),
    "ucb": (uj.UCB(), 14, False),
    "ucbvi_bf": (uj.UCBVI_BF(), 26, True),
    "ucbvi_simplified": (uj.SimplifiedUCBVI(), 1, False),
    "eqo": (uj.EQO(), 1 / 32, True),
    "euler": (uj.EULER(), 25, False),
    "ucrl2": (uj.UCRL2(), 12, True),
    "mvp, pooled": (uj.MVP(counts="pooled"), 380, True),
    "epsilon_greedy": (uj.EpsilonGreedy(), 30, False),
}


def random_mdp(rng: np.random.Generator, kind: str, gap: float, revisits: bool, noise: str) -> uj.MDP:
    """Each pair has one or two successors, and the worse action of a state loses about `gap`, or nothing.

    The last state is out of reach and always has two, so that all these MDPs share their compiled programs.
    """
    P, stage = np.zeros((STATES, ACTIONS, STATES)), np.zeros(STATES, int)
    P[-1, :, :2] = 0.5
    for h, layer in enumerate(LAYERS):
        for state in layer:
            stage[state] = 0 if revisits else h
            for action in range(ACTIONS):
                ahead = rng.choice(STATES - 1, 2, replace=False) if revisits else LAYERS[min(h + 1, 2)]
                chance = {
                    "noisy": rng.uniform(0.1, 0.9),
                    "deterministic": rng.integers(2),
                    "corridor": action if h == 0 else rng.choice([0, 0.5, 0.5]),
                    "jackpot": rng.choice([0, 10 ** rng.uniform(-3.5, -1.5)]),
                }[kind]
                P[state, action, ahead] = chance, 1 - chance

    wanted = gap * rng.uniform(0.5, 1.5, (STATES, 1)) * rng.permuted(np.tile([0, 1], (STATES, 1)), axis=1)
    wanted[1:] *= rng.random((STATES - 1, 1)) < rng.random()  # in some MDPs only the start offers a choice
    R = np.tile([0.5, 0.5, 0.5, 0.9, 0.1, 0.5], (ACTIONS, 1)).T

    def mdp(rewards: np.ndarray) -> uj.MDP:
        return uj.MDP.from_arrays(P, rewards, HORIZON, layout="sas", reward_range=(0, 1), noise=noise)

    for _ in range(2 * HORIZON):  # a change of rewards moves the gaps of the stages before it
        excess = uj.solve(mdp(R)).gaps[stage, np.arange(STATES)] - wanted
        R = np.clip(R + excess - excess.mean(1, keepdims=True), 0, 1)
    return mdp(R)


def random_trials(rng: np.random.Generator, name: str) -> Iterator[Trial]:
    """The bonus is from one to ten times the noise, and a worse action is tried hundreds or thousands of times."""
    agent, unit, revisits = AGENTS[name]
    noise = "bernoulli" if name in ("ucb", "euler") else "none"
    while True:
        kind, leap, episodes = rng.choice(KINDS), rng.choice(TOLERANCES), int(10 ** rng.uniform(3.7, 4.3))
        width, tries = 0.4 * 10 ** rng.random(), episodes / 10 ** rng.uniform(0.3, 1.5)
        mdp, label = random_mdp(rng, kind, width / np.sqrt(tries), revisits, noise), f"{name} on {kind}"
        label += f", scale {width / unit:.2g}, N = {episodes:,}"
        yield Trial(label, mdp, agent.with_scale(width / unit), episodes, float(leap))


def search(rng: np.random.Generator, name: str) -> bool:
    """Whether the worst cases of this agent pass their retest."""
    trials = random_trials(rng, name)
    worst = [next(trials) for _ in range(ROUNDS[0][0])]
    for count, runs in ROUNDS:
        worst = sorted((trial.run_to(runs) for trial in worst[:count]), key=lambda trial: -trial.score)
    suspects = [worst[0], *(trial for trial in worst[1:] if trial.score > STANDARD_ERRORS)]
    return all([trial.afresh().run_to(RETEST_RUNS).report() for trial in suspects])


def take_out(safeguard: str) -> None:
    if safeguard == "thresholds":
        uj.MVP.next_change = lambda self, visits, memory: None
    else:  # a race then sees only the noise of its own step
        world.exclusive_probabilities = lambda mdp: np.zeros_like(mdp.probabilities)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--without", choices=["later_noise", "thresholds"])
    parser.add_argument("--agent", action="append", choices=list(AGENTS), help="by default, all")
    options = parser.parse_args()
    names = options.agent or list(AGENTS)
    passes = (search(np.random.default_rng([options.seed, list(AGENTS).index(name)]), name) for name in names)
    if options.without:
        take_out(options.without)
        sys.exit("the search found no fault" if all(passes) else 0)
    failures = list(passes).count(False)
    print(f"{len(names) * ROUNDS[0][0]} cases were tried, and those of {failures} agents failed their retest")
    sys.exit(failures)


if __name__ == "__main__":
    main()
