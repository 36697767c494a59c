"""Compile the engine for an H100 on a machine without one, and inspect the programs. Needs the extra "cuda".

    python scripts/compile_for_gpu.py [SEED]

Each agent gets a random shape and number of runs, and so do float64, measures and leaping. Nothing runs, so this says
nothing about speed. It fails if a program needs more memory than the engine set aside for it, or copies an agent's
counts whole in every episode.
"""

import math
import re
import sys
import types
from unittest import mock

import jax
import numpy as np
from jax.experimental import topologies

import ucbvi_jax as uj
from ucbvi_jax.agents import AGENTS, make_agent
from ucbvi_jax.engine import Cell, Job
from ucbvi_jax.engine.kernel import mdp_tables
from ucbvi_jax.engine.kernel.jax_settings import engine_settings
from ucbvi_jax.engine.runtime import hardware, programs

FREE_BYTES = 63 * 10**9  # JAX takes three quarters of the card
MEASURES = ["return", "simple_regret", "visits", "q"]
JOBS = {name: (name, {}) for name in AGENTS} | {
    "ucbvi, float64": ("ucbvi", {"precision": "float64"}),
    "psrl, float64": ("psrl", {"precision": "float64"}),
    "ucbvi, measures": ("ucbvi", {"measures": MEASURES}),
    "ucbvi, leaping": ("ucbvi", {"leap": 0.01}),
    "ucbvi_bf, both": ("ucbvi_bf", {"leap": 0.01, "measures": MEASURES}),
}
H100 = """
platform_name: "CUDA"
device_description_str: "NVIDIA H100 80GB HBM3"
gpu_device_info {
  cuda_compute_capability { major: 9 }
  core_count: 132  fpus_per_core: 128  clock_rate_ghz: 1.98
  device_memory_size: 85000000000  memory_bandwidth: 3350000000000  l2_cache_size: 52428800
  threads_per_warp: 32  threads_per_block_limit: 1024  threads_per_core_limit: 2048
  registers_per_block_limit: 65536  registers_per_core_limit: 65536
  shared_memory_per_block: 49152  shared_memory_per_block_optin: 232448  shared_memory_per_core: 233472
  block_dim_limit_x: 2147483647  block_dim_limit_y: 65535  block_dim_limit_z: 65535
}
"""


def random_mdps(rng):
    """One Garnet with many runs, or eight that share a block."""
    S, A, H = (round(math.exp(rng.uniform(math.log(2), math.log(most)))) for most in (300, 16, 60))
    branching, count = rng.choice([S, min(S, 3)]), rng.choice([1, 8])
    mdps = [uj.envs.garnet(S, A, H, branching, seed) for seed in range(count)]
    return mdps, 2 ** int(rng.integers(8, 19)) if count == 1 else 64


def compiled(cells, runs, card, options):
    """The job's first block, and the program that advances it."""
    with mock.patch.multiple(
        hardware, find_devices=lambda _: [types.SimpleNamespace(platform="gpu")], free_bytes=lambda _: FREE_BYTES
    ):
        job = Job(cells, 1000, runs, record=2, **options)
    block, sharding = job.blocks[0], jax.NamedSharding(jax.sharding.Mesh([card], "card"), jax.P())
    inputs = job.inputs(block, mdp_tables.on_host)
    inputs = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding), inputs)
    with engine_settings(block.config.precision):
        return block, programs.program_for(block.config, None, inputs, job).advance


def copies_counts(program):
    counts = program.out_info[0][0]
    kernels = re.findall(
        r"%\S*(?:transpose|copy)\S* = (?:u16|s32|s64|f64)\[([\d,]+)\]\S* (?:fusion|copy)\(", program.as_text()
    )
    return counts.ndim == 5 and any(math.prod(map(int, shape.split(","))) == counts.size for shape in kernels)


def main(seed=0):
    jax.config.update("jax_platforms", "cpu")
    card = topologies.get_topology_desc("h100", "cuda", topology="1x1x1", target_config=H100).devices[0]
    rng, faults = np.random.default_rng(int(seed)), 0
    print("agent                 S   A   H outcomes MDPs     runs   set aside MB   needed MB")
    for title, (name, options) in JOBS.items():
        mdps, runs = random_mdps(rng)
        cells = [Cell(mdp, make_agent(name), place) for place, mdp in enumerate(mdps)]
        block, program = compiled(cells, min(runs, 1024) if "measures" in options else runs, card, options)
        needed, shape = programs.peak_bytes(program), block.config.shape
        found = ["too little memory"] * (needed > block.bytes) + ["copies its counts"] * copies_counts(program)
        sizes = f"{shape.states:4} {shape.actions:3} {shape.horizon:3} {shape.outcomes:8} {len(mdps):4}"
        print(f"{title:18} {sizes} {block.used:8,} {block.bytes / 1e6:14,.0f} {needed / 1e6:11,.0f}", *found, sep="  ")
        faults += len(found)
    sys.exit(1 if faults else 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
