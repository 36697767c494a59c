"""`jit(vmap(pure.run))` beside `simulate` and a loop over `core`, on one core. Usage: benchmark_pure.py [SEED]

The seed draws six dense shapes. Each figure is a rate over that of `simulate` on the same job, without compiling.
"""

import os
import sys
from statistics import geometric_mean

import jax
import numpy as np
from baselines import plain_vmap
from support.workloads import SCALE, engine, timed

import ucbvi_jax as uj
from ucbvi_jax import pure

AGENT, WORK, REPEATS = uj.UCBVI(scale=SCALE), 1.5e7, 3  # the work is that of one run, in multiply-adds


def ratio(mdps: list[uj.MDP], episodes: int, runs: int) -> float:
    def regret(tables: pure.Tables, key: jax.Array) -> jax.Array:
        return pure.run(AGENT, tables, pure.init(AGENT, tables, key, episodes), episodes)[1].sum()

    given = pure.Tables.from_mdp(mdps), jax.random.split(jax.random.key(0), (len(mdps), runs))
    mapped = jax.jit(jax.vmap(jax.vmap(regret, (None, 0)))).lower(*given).compile()
    turns = [
        (engine(mdps, AGENT, episodes, runs, record=2)[0], timed(lambda: np.asarray(mapped(*given)))[0])
        for _ in range(REPEATS)
    ]
    theirs, ours = np.min(turns, 0)
    return theirs / ours


def core_ratio(mdp: uj.MDP, episodes: int, runs: int) -> float:
    theirs = min(engine(mdp, AGENT, episodes, runs, record=2)[0] for _ in range(2))
    few = max(1, episodes // 20)
    return theirs / episodes / (timed(plain_vmap.ucbvi(mdp, SCALE, few, runs, "cpu"))[0] / few)


def main(seed: str = "0") -> None:
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])  # before JAX starts its threads
    rng, rows = np.random.default_rng(int(seed)), []
    print(f"JAX {jax.__version__}\nS x A x H       256 keys  300 keys  8 MDPs x 32  an MDP each  loop over core")
    for _ in range(6):
        S, A, H = (round(np.exp(rng.uniform(*np.log(ends)))) for ends in ((4, 48), (2, 8), (3, 24)))
        mdps = [uj.envs.garnet(S, A, H, seed=one, stationary=False) for one in range(64)]
        episodes = int(WORK / (H * (S * A * (S + 4) + 100)))
        jobs = [(mdps[:1], 256), (mdps[:1], 300), (mdps[:8], 32), (mdps, 1)]
        rows.append([*(ratio(own, episodes, runs) for own, runs in jobs), core_ratio(mdps[0], episodes, 256)])
        print(f"{f'{S} x {A} x {H}':14}", *(f"{x:10.3g}" for x in rows[-1]), flush=True)
    for name, summary in (("geometric mean", geometric_mean), ("least", min)):
        print(f"{name:14}", *(f"{summary(column):10.3g}" for column in zip(*rows, strict=True)))


if __name__ == "__main__":
    main(*sys.argv[1:])
