"""Cutting a job into blocks of runs that one program advances together."""

import collections
import dataclasses
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from ucbvi_jax import ulimits
from ucbvi_jax.agents import Agent
from ucbvi_jax.checks import readable_bytes
from ucbvi_jax.engine.kernel.config import Blueprint, Shape, choose_blocks, choose_storage
from ucbvi_jax.engine.kernel.stand_in import refuse_swapped_axes
from ucbvi_jax.engine.runtime import hardware
from ucbvi_jax.engine.sizing import block_size, memory, precision
from ucbvi_jax.mdp import MDP

GPU_LANES = 2**18  # more runs at once than this add nothing
GPU_FEW_WORK = 2**28  # multiply-adds in an episode of an MDP's runs, below which it would leave a GPU idle
WARP = 32  # threads that a GPU runs in step
GPU_SHARE = 0.8  # of its free memory


class Cell(NamedTuple):
    """One agent on one MDP. `place` is the MDP's place in its list, which picks its random numbers."""

    mdp: MDP
    agent: Agent
    place: int = 0


class Block(NamedTuple):
    blueprint: Blueprint
    cells: np.ndarray  # for each lane, an index into the job's cells
    numbers: np.ndarray  # for each lane, the run's number
    used: int  # lanes past these are padding
    bytes: int

    def split(self, labels: np.ndarray) -> list["Block"]:
        """A block of the same width for each value in `labels`, which has one for each run."""
        parts = [np.flatnonzero(labels == label) for label in np.unique(labels)]
        return [_padded(self.blueprint, self.cells[part], self.numbers[part], self.bytes) for part in parts]


class Request(NamedTuple):
    """What of a job's settings bears on its blocks."""

    episodes: int
    layout: str | None
    precision: str
    observed: bool
    leaping: bool
    measured_entries: int  # of each run, over all recorded episodes
    runs_per_core: float | None  # on a CPU; None keeps blocks at their widest


def cut(cells: Sequence[Cell], runs: range, devices: Sequence[Any], request: Request) -> list[Block]:
    """Blocks that cover every run of every cell. Cells that can share a program share blocks."""
    blocks, episodes, asked = [], request.episodes, (request.precision, request.leaping)

    def fitted(shape: Shape, members: list[int], chosen: str) -> list[Block]:
        agent, groups = cells[members[0]].agent, _grouped(members, lambda index: cells[index].mdp)
        runs_per_mdp = [len(group) * len(runs) for group in groups.values()]
        storage = choose_storage(shape, agent, episodes, devices[0].platform, request.layout, chosen, request.leaping)
        storage = dataclasses.replace(storage, mixed=_mixed(storage, agent, runs_per_mdp, request))
        blueprint, size = _fit(storage, agent, runs_per_mdp, devices, request)
        refuse_swapped_axes(blueprint, agent)
        return _filled(blueprint, size, list(groups.values()), runs)

    for shape, family in _families(cells):
        # Choosing a precision solves the MDPs, so first refuse a job that is too large in any case.
        least = precision.least(cells[family[0]].agent, episodes, shape.horizon, *asked)
        at_least = fitted(shape, family, least)
        chosen = _grouped(
            family, lambda index: precision.choose(cells[index].mdp, cells[index].agent, episodes, *asked)
        )
        for name, members in chosen.items():
            blocks += at_least if (name, members) == (least, family) else fitted(shape, members, name)
    return blocks


def _families(cells: Sequence[Cell]) -> list[tuple[Shape, list[int]]]:
    """The cells that differ only in numbers, with the shape of their MDPs."""
    for mdp, agent, _ in cells:
        if agent.pools_stages and not mdp.stationary:
            raise ValueError(f'{mdp.name} depends on the stage, so counts cannot be pooled: use counts="per_stage"')
    shapes = {mdp: Shape.of(mdp) for mdp in {cell.mdp for cell in cells}}

    def program(index: int) -> tuple[Any, ...]:
        leaves, structure = jax.tree.flatten(cells[index].agent)
        return shapes[cells[index].mdp], structure, tuple(map(np.shape, leaves))

    return [(key[0], members) for key, members in _grouped(range(len(cells)), program).items()]


def _grouped(indices: Iterable[int], key: Callable[[int], Any]) -> dict[Any, list[int]]:
    groups = collections.defaultdict(list)
    for index in indices:
        groups[key(index)].append(index)
    return groups


def _filled(blueprint: Blueprint, size: int, by_mdp: list[list[int]], runs: range) -> list[Block]:
    """Deal the runs of these cells into blocks."""
    blocks = []
    for group in [np.concatenate(by_mdp)] if blueprint.mixed else by_mdp:
        owners, numbers = np.repeat(group, len(runs)), np.tile(np.arange(runs.start, runs.stop), len(group))
        for first in range(0, len(owners), blueprint.lanes):
            own = slice(first, first + blueprint.lanes)
            blocks.append(_padded(blueprint, owners[own], numbers[own], size))
    return blocks


def _padded(blueprint: Blueprint, cells: np.ndarray, numbers: np.ndarray, size: int) -> Block:
    lanes = padding(len(cells), blueprint.lanes)
    return Block(blueprint, cells[lanes], numbers[lanes], len(cells), size)


def padding(used: int, lanes: int) -> np.ndarray:
    """The run that each lane holds. Spare lanes repeat the last."""
    return np.minimum(np.arange(lanes), used - 1)


def _mixed(storage: Blueprint, agent: Agent, runs_per_mdp: list[int], request: Request) -> bool:
    """Whether these MDPs share blocks."""
    if len(runs_per_mdp) == 1:
        return False
    if storage.platform != "cpu":
        return max(runs_per_mdp) <= GPU_FEW_WORK // storage.work
    narrow = request.runs_per_core is not None and block_size.may_narrow(storage, agent, request.episodes)
    return block_size.share_blocks(storage, max(runs_per_mdp), narrow)


def _fit(
    storage: Blueprint, agent: Agent, runs_per_mdp: list[int], devices: Sequence[Any], request: Request
) -> tuple[Blueprint, int]:
    """The block shape, and the bytes a block takes. Raises if even one block cannot fit."""
    on_cpu, mixed, free = storage.platform == "cpu", storage.mixed, min(map(hardware.free_bytes, devices))

    def sized(lanes: int) -> tuple[Blueprint, int, int]:
        """The blueprint, its bytes on the device, and the host's bytes while it builds the MDPs' tables in float64."""
        blueprint = choose_blocks(storage, request.episodes, lanes, request.observed)
        worlds = (lanes if mixed else 1) * memory.world_bytes(blueprint)
        shared = 3 * worlds if on_cpu else worlds + memory.GPU_WORKSPACE
        measured = 3 * 8 * request.measured_entries  # on the device, copied to the host, and in the user's units
        return blueprint, lanes * (memory.run_bytes(blueprint, agent, free) + measured) + shared, 3 * worlds

    total = sum(runs_per_mdp) if mixed else max(runs_per_mdp)
    if on_cpu:
        lanes = block_size.widest(storage)
        if request.runs_per_core and block_size.may_narrow(storage, agent, request.episodes):
            lanes = block_size.fastest(storage, total, cores=total / request.runs_per_core)
        blueprint, size, _ = sized(lanes)
    else:
        free_on_host = hardware.free_host_bytes()
        count = len(devices) * math.ceil(total / (GPU_LANES * len(devices)))
        while True:
            lanes = math.ceil(total / count)
            blueprint, size, on_host = sized(lanes if lanes < WARP else math.ceil(lanes / WARP) * WARP)
            excess = max(size / (GPU_SHARE * free), on_host / free_on_host if mixed else 0)
            if excess <= 1 or lanes == 1:
                break
            count = max(count + 1, int(count * excess))
    if size > free:
        raise ValueError(
            f"this job needs {readable_bytes(size)} for a block of {blueprint.lanes} runs, "
            f"and {readable_bytes(free)} are free on the {storage.platform.upper()}{ulimits.note()}"
        )
    return blueprint, size
