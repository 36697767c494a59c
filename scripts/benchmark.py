"""CPU speed, side by side with the baselines. Usage: benchmark.py [SUITE]

Suites: workloads (the default), agents, shapes [SEED], runs, leaping, measures, writing.

A rate is episodes per second summed over runs, with exact regret, on all cores. Compiling is timed apart.
"""

import functools
import sys
import threading
from statistics import geometric_mean

import jax
import jax.numpy as jnp
import numpy as np
import psutil
from baselines import compiled_loops, plain_vmap, twins
from support.workloads import SCALE, WORKLOADS, engine, timed

import ucbvi_jax as uj
from ucbvi_jax.engine.runtime import hardware
from ucbvi_jax.engine.sizing import precision

RUNS, REPEATS = 256, 3
RUN_COUNTS = (1, 8, 20, RUNS)
AGENT = uj.UCBVI().with_scale(SCALE)


def with_peak_memory(function, *arguments):
    """The result, and the most megabytes that the process held meanwhile."""
    peak, done, process = 0, threading.Event(), psutil.Process()

    def sample():
        nonlocal peak
        while not done.wait(0.02):
            peak = max(peak, process.memory_info().rss)

    threading.Thread(target=sample, daemon=True).start()
    result = function(*arguments)
    done.set()
    return result, peak / 1e6


def side_by_side(mdp, agent, baseline, episodes, runs=RUNS, repeats=REPEATS):
    """The least seconds of the engine and of the baseline, taken in turns. Only the first turn traces and compiles."""
    times = [(engine(mdp, agent, episodes, runs)[0], timed(baseline, episodes, runs)[0]) for _ in range(repeats)]
    return np.min(times, 0)


def workloads():
    mdps = {name: (build(), episodes) for name, (build, episodes) in WORKLOADS.items()}
    first = {name: with_peak_memory(engine, mdp, AGENT, episodes, RUNS) for name, (mdp, episodes) in mdps.items()}
    print("workload     engine/s       loop/s  x loop  plain vmap/s  x vmap  compile s  peak MB")
    ratios = []
    for name, (mdp, episodes) in mdps.items():
        ours, loop = episodes * RUNS / side_by_side(mdp, AGENT, compiled_loops.ucbvi(mdp, SCALE), episodes)
        few = episodes // 20
        plain = few * RUNS / timed(plain_vmap.ucbvi(mdp, SCALE, few, RUNS, "cpu"))[0]
        (_, compiling, _), peak = first[name]
        ratios.append(ours / loop)
        rates = f"{ours:12,.0f} {loop:12,.0f} {ours / loop:7.2f} {plain:13,.0f} {ours / plain:7.1f}"
        print(f"{name:8} {rates} {compiling:10.1f} {peak:8.0f}", flush=True)
    print(f"geometric mean: {geometric_mean(ratios):.2f}x the compiled loop")


def agents():
    problems = {"river": (uj.envs.river_swim(), 4000), "garnet 64x4x16": (uj.envs.garnet(64, 4, 16), 200)}
    entries = {name: uj.agents.make_agent(name) for name in uj.agents.AGENTS if name != "ucb"}
    entries["own count bonus"] = uj.UCBVI(lambda stats: 0.5 / jnp.sqrt(stats.visits))
    entries["own variance bonus"] = uj.UCBVI(lambda stats: jnp.sqrt(stats.variance / stats.visits) + 1 / stats.visits)
    entries["ucbvi, pooled"] = uj.UCBVI(counts="pooled")
    for title, (mdp, episodes) in problems.items():
        print(f"{title:20}   episodes/s  time / ucbvi  compile s")
        seconds = {}
        for name, agent in entries.items():
            count = episodes // (1 + 2 * agent.sampled_models)  # drawing a model takes long
            trials = np.array([engine(mdp, agent, count, RUNS)[:2] for _ in range(2)])
            seconds[name] = trials[:, 0].min() / count
            rate, relative = RUNS / seconds[name], seconds[name] / seconds["ucbvi"]
            print(f"{name:20} {rate:12,.0f} {relative:13.2f} {trials[0, 1]:10.1f}", flush=True)
        ours, loop = side_by_side(mdp, uj.PSRL(), compiled_loops.psrl(mdp), episodes // 4)
        print(f"psrl is {loop / ours:.2f}x its compiled loop\n")


def random_problem(rng):
    """Log-uniform sizes, with at most 10^7 stored counts per run."""
    while True:
        S, A, H = (round(np.exp(rng.uniform(*np.log(bounds)))) for bounds in ((2, 1000), (2, 50), (1, 200)))
        kind = rng.choice(["dense", "sparse", "ragged"])
        width = S if kind == "dense" else min(S, rng.integers(1, 9) if kind == "sparse" else rng.integers(2, 25))
        if H * S * A * width <= 10**7:
            break
    mdp = uj.envs.garnet(S, A, H, branching=width, seed=rng.integers(2**31))
    if kind == "ragged":
        kept = np.arange(len(mdp.pairs)) % width < rng.integers(1, width + 1, S * A)[mdp.pairs]
        pairs, p = mdp.pairs[kept], mdp.probabilities[kept]
        columns = (*np.divmod(pairs, A), mdp.successors[kept], p / np.bincount(pairs, p)[pairs], mdp.rewards[kept])
        mdp = uj.MDP.from_outcomes(*columns, states=S, actions=A, horizon=H)
    return mdp, f"{S}x{A}x{H} {kind} {width}", H * (S * A * (width + 8) + 100)


def length(episodes, runs):
    """Fewer runs are made longer, so that a job of any size takes a good part of a second."""
    return max(1, round(episodes * (RUNS / runs) ** 0.75))


def shapes(seed="0"):
    rng, ratios = np.random.default_rng(int(seed)), []
    print("S x A x H, successors    x loop at 1, 8, 20 and 256 runs; * marks float64, beside a float32 loop")
    for _ in range(20):
        mdp, label, work = random_problem(rng)
        loop, episodes = compiled_loops.ucbvi(mdp, SCALE), max(24, 2 * 10**7 // work)
        times = [side_by_side(mdp, AGENT, loop, length(episodes, count), count, repeats=2) for count in RUN_COUNTS]
        ratios.append([theirs / ours for ours, theirs in times])
        precisions = (precision.choose(mdp, AGENT, length(episodes, count)) for count in RUN_COUNTS)
        marks = ["*" if precision == "float64" else " " for precision in precisions]
        print(f"{label:24}", *(f"{x:6.2f}{mark}" for x, mark in zip(ratios[-1], marks, strict=True)), flush=True)
    for summary in (min, geometric_mean):
        print(f"{summary.__name__:24}", *(f"{summary(column):7.2f}" for column in np.transpose(ratios)))


def garnets(*sizes):
    return [uj.envs.garnet(*sizes, seed) for seed in range(RUNS)]


def runs():
    print("workload  x loop at 1, 8, 20, 256 and 10,000 runs  an MDP per run, N and 10 N  time for 10x the episodes")
    for name, (build, episodes) in WORKLOADS.items():
        mdp = build()
        loop, ratios = compiled_loops.ucbvi(mdp, SCALE), []
        for count in (*RUN_COUNTS, 10_000):
            ours, theirs = side_by_side(mdp, AGENT, loop, length(episodes, count), count, repeats=2)
            ratios.append(f"{theirs / ours:8.2f}")
        S, A, H, width = mdp.states, mdp.actions, mdp.horizon, mdp.outcome_counts.max()
        many = functools.partial(garnets, S, A, H, width)
        # The loop has one MDP for all runs, and its tables ready. Our time includes solving and preparing each MDP.
        one_for_all = compiled_loops.ucbvi(uj.envs.garnet(S, A, H, width), SCALE)
        own = [timed(one_for_all, n, RUNS)[0] / engine(many(), AGENT, n, 1)[0] for n in (episodes, 10 * episodes)]
        short, long = (engine(mdp, AGENT, n * episodes // 2, RUNS)[0] for n in (1, 10))
        print(f"{name:12} {''.join(ratios)} {own[0]:14.2f} {own[1]:6.2f} {long / short:26.1f}", flush=True)


def leaping():
    river, agent = uj.envs.river_swim(), uj.UCBVI()
    exact = 32 * 10**5 / timed(compiled_loops.ucbvi(river, 1), 10**5, 32)[0]
    engine(river, agent, 10**9, 32, leap=0.01)
    for episodes in (10**6, 10**9, 10**12):
        seconds = min(engine(river, agent, episodes, 32, leap=0.01)[0] for _ in range(REPEATS))
        print(f"river, 32 runs of {episodes:.0e}: {seconds:.2f} s, {32 * episodes / seconds / exact:,.0f}x the loop")


def relative_times(jobs, mdp, episodes, runs=64):
    """Each job's least time over the first's. A job is an agent and options, and they take turns."""
    turns = [[engine(mdp, agent, episodes, runs, **options)[0] for agent, options in jobs] for _ in range(2)]
    return np.min(turns, 0)[1:] / np.min(turns, 0)[0]


def measures():
    scalars = ["return", "switches", "mistakes:epsilon=0.1", "simple_regret", "optimistic_value"]
    jobs = [{}, {"measures": scalars}, {"measures": ["visits", "q", "policy"], "record": 20}, {"precision": "float64"}]
    print("workload  five scalars  three tables at 20 points  float64")
    for name, (build, episodes) in WORKLOADS.items():
        ratios = relative_times([(AGENT, options) for options in jobs], build(), max(10_000, 4 * episodes))
        print(f"{name:9} {ratios[0]:12.2f} {ratios[1]:26.2f} {ratios[2]:8.2f}", flush=True)


def writing():
    print("workload  time of a formula for one run, over that of its twin for a block: planner, learner")
    for name, (build, episodes) in WORKLOADS.items():
        ratios = [relative_times([(twin, {}), (agent, {})], build(), 3 * episodes)[0] for agent, twin in twins.PAIRS]
        print(f"{name:9} {ratios[0]:6.2f} {ratios[1]:6.2f}", flush=True)


if __name__ == "__main__":
    suite, *arguments = sys.argv[1:] or ["workloads"]
    print(f"JAX {jax.__version__}, {hardware.cores()} cores")
    {one.__name__: one for one in (workloads, agents, shapes, runs, leaping, measures, writing)}[suite](*arguments)
