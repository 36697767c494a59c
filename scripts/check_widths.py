"""Does a run keep its bits in a block of any width? Usage: check_widths.py [SEED [AGENT ...]]

Each agent runs on two MDPs that the seed picks: in the widest block, alone, and at one width between.
"""

import sys

import numpy as np

import ucbvi_jax as uj
from ucbvi_jax.engine import Cell, Job
from ucbvi_jax.engine.sizing import tuned


def first_run(mdp, agent, lanes, leap):
    job = Job(
        [Cell(mdp, agent)],
        10**5 if leap else 300 if agent.sampled_models else 10_000,
        lanes,
        leap=leap,
        device="cpu",
        cores=1,
    )
    return job.run()[0][0, 0].tobytes(), job.blocks[0].config.block_size


def main(seed="0", *names):
    rng, tuned.BRIEF_WORK, failures = np.random.default_rng(int(seed)), 0, 0
    for name in names or uj.agents.AGENTS:
        agent = uj.agents.make_agent(name)
        agent = agent.with_scale(0.01) if name not in ("uniform", "psrl", "opsrl", "randql") else agent
        for branching in (None, 3):
            S, A, H = rng.integers(6, 30), rng.integers(2, 6), rng.integers(2, 9)
            mdp = uj.envs.garnet(S, A, H, branching or S, noise="bernoulli" if branching else "none")
            for leap in (None, 0.05) if branching and not agent.why_no_leaps else (None,):
                results, used = zip(
                    *(first_run(mdp, agent, n, leap) for n in (32, rng.choice([2, 4, 8]), 1)), strict=True
                )
                failures += (differs := len(set(results)) > 1)
                verdict = f"DIFFERS {[one == results[0] for one in results]}" if differs else "same"
                print(
                    f"{name:17} {S}x{A}x{H} {branching or 'dense'}, leap {leap}, widths {used}: {verdict}", flush=True
                )
    return failures


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
