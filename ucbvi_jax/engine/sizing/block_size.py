"""How many runs a block holds, whether they may be of different MDPs, and how many episodes one call plays."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ucbvi_jax.engine.kernel.config import KernelConfig
from ucbvi_jax.engine.sizing import tuned
from ucbvi_jax.engine.sizing.storage import cached_runs, even_part, work


class Demand(NamedTuple):
    """What is to be run in blocks of one configuration."""

    episodes: int
    runs_per_mdp: Sequence[int]
    runs_per_core: float | None  # on a CPU. None keeps the largest size, for code whose rounding could follow it
    devices: int = 1
    observed: bool = False


def choose_blocks(
    config: KernelConfig, demand: Demand, share_of_memory: Callable[[KernelConfig], float] = lambda config: 0
) -> KernelConfig:
    """Add the sizes of blocks and batches. `share_of_memory` says how much of a GPU's room a block would take."""
    most_runs = max(demand.runs_per_mdp)
    is_brief = work(config) * cached_runs(config) * demand.episodes < tuned.BRIEF_WORK
    runs_per_core = None if is_brief else demand.runs_per_core
    mixed = len(demand.runs_per_mdp) > 1 and _mixes_mdps(config, most_runs, may_shrink=runs_per_core is not None)
    config, runs = dataclasses.replace(config, mixed=mixed), sum(demand.runs_per_mdp) if mixed else most_runs
    if config.platform == "cpu":
        size = fastest(config, runs, cores=runs / runs_per_core) if runs_per_core else _largest(config)
        return with_block_size(config, size, demand.episodes, demand.observed)

    blocks = demand.devices * math.ceil(runs / (tuned.GPU_BLOCK * demand.devices))
    while True:
        size = math.ceil(runs / blocks)
        whole_warps = size if size < tuned.WARP else math.ceil(size / tuned.WARP) * tuned.WARP
        sized = with_block_size(config, whole_warps, demand.episodes, demand.observed)
        if size == 1 or (share := share_of_memory(sized)) <= 1:
            return sized
        blocks = max(blocks + 1, int(blocks * share))


def with_block_size(config: KernelConfig, size: int, episodes: int, observed: bool = False) -> KernelConfig:
    """Also chooses the batches. A call to the device stays short, so that Ctrl-C is answered."""
    config, on_cpu = dataclasses.replace(config, block_size=size), config.platform == "cpu"
    if config.leaping:
        leaps = tuned.LEAPING_CALL_WORK // (work(config) * size)
        return dataclasses.replace(config, batches=max(1, min(leaps, tuned.MOST_PER_CALL)))
    if config.mixed:
        batch = 1
    elif on_cpu:  # as many policies in a block of any size, since matrix products round by their size
        batch = _batch(config, episodes, cached_runs(config)) * max(1, cached_runs(config) // size)
    else:
        batch = _batch(config, episodes, size)
    per_call = _call_work(config) // (tuned.OBSERVED_COST if observed else 1) // _block_work(config, size)
    most = tuned.MOST_PER_CALL * (tuned.WIDE // size if on_cpu else 1)
    return dataclasses.replace(config, batch=batch, batches=max(1, min(per_call, most) // batch))


def rounding_depends_on_neighbours(runs: int, platform: str) -> bool:
    """Whether a cell of so many runs could round differently in a job that also holds other MDPs."""
    return platform == "cpu" and runs <= tuned.FEW_RUNS


def fastest(config: KernelConfig, runs: int, cores: float) -> int:
    """The block size at which so many runs finish soonest. `cores` is their share of the machine."""
    times = tuned.BLOCK_TIMES | {1: _time_alone(config)}

    def time(size: int) -> float:
        rounds = math.ceil(runs / size) / cores
        return times[size] * (max(rounds, 1) if rounds < 2 else math.ceil(rounds))  # see `threads`

    return min((size for size in times if size <= _largest(config)), key=time)


def threads(blocks: int, cores: int) -> int:
    """A few more blocks than cores take turns on them, since a second round would leave cores idle."""
    return blocks if blocks < 2 * cores else cores


def _mixes_mdps(config: KernelConfig, runs: int, may_shrink: bool) -> bool:
    """Whether MDPs with so many runs each share blocks. A table per run is slower to read than one for all."""
    if config.platform != "cpu":
        return runs <= tuned.GPU_FEW_WORK // work(config)
    if runs > min(tuned.FEW_RUNS, cached_runs(config) // 4):
        return False
    if config.leaping or not may_shrink:  # alone, they would leave most of a block empty
        return True
    states, actions = config.shape[:2]
    return runs < 4 and (states * actions <= tuned.TINY_PAIRS if config.packed_counts else states < tuned.LONG_SUMS)


def _largest(config: KernelConfig) -> int:
    return min(cached_runs(config), tuned.MIXED_BLOCK) if config.mixed and not config.leaping else cached_runs(config)


def _time_alone(config: KernelConfig) -> float:
    """A block of one run fills vector registers with its pairs, if it has enough of them."""
    shape = config.shape
    if config.leaping or shape.states * shape.actions <= tuned.TINY_PAIRS:
        return 2.8
    return 1.4 if not config.packed_counts and shape.states >= tuned.LONG_SUMS else 1.9


def _batch(config: KernelConfig, episodes: int, size: int) -> int:
    block_work, call_work, policies = _block_work(config, size), _call_work(config), tuned.GPU_POLICIES
    if config.platform == "cpu":
        is_cheap = config.matrix_products or work(config) < tuned.TINY_WORK
        policies = tuned.CPU_CHEAP_POLICIES if is_cheap else tuned.CPU_POLICIES
    batch = max(1, min(policies // size, tuned.MOST_BATCH, 10 * call_work // block_work))
    # The last batch runs whole. Where that would waste real time, the batch is made to fit.
    return even_part(episodes, batch) if episodes < 16 * batch and block_work * batch > call_work // 20 else batch


def _block_work(config: KernelConfig, size: int) -> int:
    total = (work(config) + tuned.DRAW_WORK * config.sampled) * size
    return total if config.platform == "cpu" else max(total, tuned.GPU_STAGE_WORK * config.shape.horizon)


def _call_work(config: KernelConfig) -> int:
    return tuned.CPU_CALL_WORK if config.platform == "cpu" else tuned.GPU_CALL_WORK
