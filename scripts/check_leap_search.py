"""Search small random MDPs, agents and scales for a job whose leaps break their promise.

Usage: check_leap_search.py [--seed SEED] [--without later_noise | thresholds]

For each kind of agent, many cases get a few runs, and the worst get more and more. The last ones standing are then
retested on fresh runs, and fail if their bias is beyond the tolerance plus three standard errors. `--without` takes
one of the engine's safeguards out, and then the search must find a failure.
"""

import argparse
import itertools
import sys
from collections.abc import Iterator

import numpy as np
from support.leap_trials import Trial

import ucbvi_jax as uj
from ucbvi_jax.engine.kernel import mdp_tables

# For each round: the most cases that stay in, the least `suspicion` that they need, and the runs that each then has.
ROUNDS = [(48, -np.inf, 32), (24, -np.inf, 256), (8, -np.inf, 2048), (3, 0.5, 8192)]
SUSPECT, RETEST_RUNS = (
    1.5,
    32_768,
)  # a case with a higher score gets so many fresh runs; else the worst gets a sixteenth
TOLERANCES = (0.01, 0.02, 0.02, 0.03, 0.1)
KINDS = ("noisy", "deterministic", "corridor", "corridor", "jackpot")
LAYERS = ([0], [1, 2], [3, 4])  # the states of each stage, in a layered MDP
STATES, ACTIONS, HORIZON = 5, 2, 3

# Each agent, its bonus times sqrt(n) at scale 1 (roughly, at n = 1,000), and whether its MDPs revisit their states.
AGENTS = {
    "ucbvi": (uj.UCBVI(), 14, False),
    "mvp": (uj.MVP(), 380, False),
    "ucbvi, every option": (uj.UCBVI(ties="first", cap="reward_left", monotone=True), 14, False),
    "ucbvi_bf": (uj.UCBVI_BF(), 26, True),
    "ucbvi_simplified": (uj.SimplifiedUCBVI(), 1, False),
    "eqo": (uj.EQO(), 1 / 32, True),
    "euler": (uj.EULER(), 25, False),
    "ucrl2": (uj.UCRL2(), 12, True),
    "mvp, pooled": (uj.MVP(counts="pooled"), 380, True),
    "epsilon_greedy": (uj.EpsilonGreedy(), 30, False),
}


def random_mdp(rng: np.random.Generator, kind: str, gap: float, revisits: bool, noise: str) -> uj.MDP:
    """Each pair has one or two successors, and the worse action of a state loses about `gap`, or far more."""
    P, stage = np.zeros((STATES, ACTIONS, STATES)), np.zeros(STATES, int)
    for h, layer in enumerate(LAYERS):
        for state in layer:
            stage[state] = 0 if revisits else h
            for action in range(ACTIONS):
                ahead = rng.choice(STATES, 2, replace=False) if revisits else LAYERS[min(h + 1, 2)]
                chance = {
                    "noisy": rng.uniform(0.1, 0.9),
                    "deterministic": rng.integers(2),
                    "corridor": action if h == 0 else 0.5 * (state % 2 == 0),
                    "jackpot": rng.choice([0, 10 ** rng.uniform(-3.5, -1.5)]),
                }[kind]
                # The last move matters only if states are revisited. A coin there gives all kinds one compiled program.
                P[state, action, ahead] = (chance, 1 - chance) if revisits or h < 2 else 0.5

    wanted = gap * rng.uniform(0.5, 1.5, (STATES, 1)) * rng.permuted(np.tile([0, 1], (STATES, 1)), axis=1)
    is_clear = np.append(False, rng.random(STATES - 1) < rng.choice([0.3, 1, 1]))[
        :, None
    ]  # then that choice is no race
    wanted = np.where(is_clear, 0.2 * (wanted > 0), wanted)
    R = np.tile([0.5, 0.7, 0.3, 0.9, 0.1], (ACTIONS, 1)).T

    def mdp(rewards: np.ndarray) -> uj.MDP:
        return uj.MDP.from_arrays(P, rewards, HORIZON, layout="sas", reward_range=(0, 1), noise=noise)

    for _ in range(2 * HORIZON):  # a change of rewards moves the gaps of the stages before it
        excess = uj.solve(mdp(R)).gaps[stage, np.arange(STATES)] - wanted
        R = np.clip(R + excess - excess.mean(1, keepdims=True), 0, 1)
    return mdp(R)


def random_trials(rng: np.random.Generator, name: str) -> Iterator[Trial]:
    """The bonus is from half to five times the noise, and a worse action is tried hundreds or thousands of times."""
    agent, unit, revisits = AGENTS[name]
    noise = "bernoulli" if name in ("ucbvi_simplified", "euler") else "none"
    while True:
        kind, leap, episodes = rng.choice(KINDS), rng.choice(TOLERANCES), int(10 ** rng.uniform(3.8, 4.2))
        width, tries = 0.3 * 10 ** rng.random() ** 3, episodes / 10 ** rng.uniform(0.7, 1.4)
        mdp, label = random_mdp(rng, kind, width / np.sqrt(tries), revisits, noise), f"{name} on {kind}"
        label += f", scale {width / unit:.2g}, N = {episodes:,}"
        yield Trial(label, mdp, agent.with_scale(width / unit), episodes, float(leap))


def suspicion(trial: Trial) -> float:
    """Its score, less an amount if a few stuck runs make up its mean: more runs would not settle such a case."""
    spread = trial.error * np.sqrt(trial.runs / 2)  # of one run, as a share of the mean
    return trial.score - 3 * np.clip(spread - 1, 0, 1)


def search(rng: np.random.Generator, name: str) -> bool:
    """Whether the worst cases of this agent pass their retest."""
    worst = list(itertools.islice(random_trials(rng, name), ROUNDS[0][0]))
    for count, least, runs in ROUNDS:
        staying = [trial.run_to(runs) for trial in worst[:count] if not trial.runs or suspicion(trial) > least]
        worst = sorted(staying or worst, key=suspicion, reverse=True)
    retests = [(trial, RETEST_RUNS) for trial in worst if trial.score > SUSPECT] or [(worst[0], RETEST_RUNS // 16)]
    return all(trial.afresh().run_to(runs).report() for trial, runs in retests)


def take_out(safeguard: str) -> None:
    if safeguard == "thresholds":
        uj.MVP.next_change = lambda self, visits, memory: None
    else:  # a race then sees only the noise of its own step
        mdp_tables.exclusive_probabilities = lambda mdp: np.zeros_like(mdp.probabilities)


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
