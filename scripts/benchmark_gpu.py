"""GPU speed, beside the plain `vmap`, a fused CUDA kernel and the floor that memory bandwidth sets.

Rates are episodes per second summed over runs. The engine's covers all of `simulate(..., record=2)` but compiling.
The floor is the time to read each run's counts once per episode at the measured rate of a large copy; jobs whose
counts stay in the cache are not bound by it. A job that does not fit on the card runs in equal chunks, and the
baselines are timed on one chunk.
"""

import functools
import tempfile
from pathlib import Path
from statistics import geometric_mean

import cupy
import jax
import numpy as np
from baselines import fused_kernel, plain_vmap
from support.workloads import SCALE, WORKLOADS, engine, timed

import ucbvi_jax as uj
from ucbvi_jax.engine import Cell, Job

AGENT = uj.UCBVI().with_scale(SCALE)
PROBLEMS = {name: build for name, (build, _) in WORKLOADS.items()} | {"large": lambda: uj.envs.garnet(200, 8, 32)}
BASELINE_BYTES = 9e9  # CuPy has only what JAX leaves free, and the plain program needs several copies of its counts


def bandwidth():
    """Bytes read plus written per second."""
    source = cupy.random.random(2**29, "float32")
    target = source.copy()

    def copies():
        for _ in range(50):
            target.data.copy_from_device(source.data, source.nbytes)
        cupy.cuda.Device().synchronize()

    copies()
    return 100 * source.nbytes / timed(copies)[0]


def chunk(runs, bytes_per_run):
    return int(np.ceil(runs / np.ceil(runs * bytes_per_run / BASELINE_BYTES)))


@functools.cache
def plain_rate(mdp, runs, episodes=40):
    program = plain_vmap.ucbvi(mdp, SCALE, episodes, runs, "gpu")
    return runs * episodes / min(timed(program)[0] for _ in range(2))


def row(name, mdp, runs, speed):
    H, S, A = mdp.horizon, mdp.states, mdp.actions
    config = Job([Cell(mdp, AGENT)], 1000, 1, device="gpu").blocks[0].config
    entries = H * S * A * (1 + (config.shape.outcomes if config.packed_counts else S))
    floor = speed / (entries * np.dtype(config.count_type).itemsize)
    episodes = max(64, round(1.5 / (8e-6 * H + 2 * runs / floor)))
    seconds, compiling, _ = engine(mdp, AGENT, episodes, runs, "gpu", record=2)
    ours = runs * episodes / min(seconds, engine(mdp, AGENT, episodes, runs, "gpu", record=2)[0])

    cupy.get_default_memory_pool().free_all_blocks()
    count = chunk(runs, 2 * entries)
    fused = count * episodes / timed(fused_kernel.ucbvi(mdp, SCALE), episodes, count)[0]
    plain = plain_rate(mdp, chunk(runs, 4 * H * S * A * S))
    ratios = f"{ours / plain:7.1f} {ours / fused:8.2f} {ours / floor:9.2f}"
    print(f"{name:8} {runs:9,} {ours:13,.0f} {plain:12,.0f} {fused:13,.0f} {floor:13,.0f} {ratios} {compiling:10.1f}")
    return ours / plain


def whole_jobs():
    """What users wait for, compiling included."""
    river = uj.envs.river_swim()
    seconds, compiling, _ = engine(river, uj.UCBVI(), 10**12, 4096, "gpu", leap=0.01)
    print(f"4,096 RiverSwim runs of 10^12 episodes: {seconds:.1f} s, and {compiling:.1f} s compiling")
    plain = engine(river, AGENT, 2000, 4096, "gpu")[0]
    for title, options in {"float64": {"precision": "float64"}, "measures": {"measures": ["return", "visits"]}}.items():
        ratio = engine(river, AGENT, 2000, 4096, "gpu", record=20, **options)[0] / plain
        print(f"{title} on RiverSwim: {ratio:.2f} of the plain time")
    with tempfile.TemporaryDirectory() as folder:
        study = uj.studies.Study.from_file(Path(__file__).parents[1] / "examples" / "sah.toml")
        print(f"examples/sah.toml: {timed(uj.studies.sweep, study, folder, device='gpu')[0]:.0f} s")
    print(f"ucbvi exponents: {timed(uj.check_exponents, uj.UCBVI(), device='gpu')[0]:.0f} s")


def main():
    speed = bandwidth()
    print(f"{jax.devices('gpu')[0].device_kind}, JAX {jax.__version__}, copying at {speed / 1e12:.2f} TB/s")
    rates = "     engine/s plain vmap/s       fused/s       floor/s"
    print(f"workload      runs {rates}  x vmap  x fused  of floor  compile s")
    mdps = {name: build() for name, build in PROBLEMS.items()}
    ratios = [row(name, mdp, 4096, speed) for name, mdp in mdps.items()]
    print(f"at 4,096 runs: {geometric_mean(ratios):.1f}x the plain vmap in geometric mean, least {min(ratios):.1f}x")
    whole_jobs()
    for name, mdp in mdps.items():
        row(name, mdp, 256, speed)
        row(name, mdp, Job([Cell(mdp, AGENT)], 1000, 2**18, record=2, device="gpu").blocks[0].config.block_size, speed)


if __name__ == "__main__":
    main()
