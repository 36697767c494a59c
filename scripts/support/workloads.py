"""The benchmark's MDPs, and its stopwatch."""

import time

import ucbvi_jax as uj
from ucbvi_jax.engine.runtime import programs

SCALE = 0.01
# name: (MDP, episodes that take the compiled loop a few seconds at 256 runs)
WORKLOADS = {
    "river": (lambda: uj.envs.river_swim(6, 20), 10_000),
    "grid": (lambda: uj.envs.grid(10, 5, 100), 300),
    "dense20": (lambda: uj.envs.garnet(20, 4, 10, stationary=False), 4_000),
    "dense64": (lambda: uj.envs.garnet(64, 4, 16, stationary=False), 400),
}


def timed(function, *arguments, **options):
    """(seconds, result)"""
    began = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - began, result


def engine(mdp, agent, episodes, runs, device="cpu", **options):
    """Seconds in `simulate` without compiling, seconds compiling, and each run's final regret."""
    ledger = programs.compiled
    before = ledger.seconds
    seconds, result = timed(uj.simulate, mdp, agent, episodes, runs, device=device, progress=False, **options)
    compiling = ledger.seconds - before
    return seconds - compiling, compiling, result.regret[..., -1]
