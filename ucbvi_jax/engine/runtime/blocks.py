"""Cutting a job into blocks of runs that one program advances together."""

import collections
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from ucbvi_jax import ulimits
from ucbvi_jax.agents import Agent
from ucbvi_jax.checks import readable_bytes
from ucbvi_jax.engine.kernel.config import KernelConfig, Shape
from ucbvi_jax.engine.kernel.measuring import Measuring
from ucbvi_jax.engine.kernel.tracing import refuse_swapped_axes
from ucbvi_jax.engine.runtime import hardware
from ucbvi_jax.engine.runtime.options import JobOptions
from ucbvi_jax.engine.sizing import memory, precision, tuned
from ucbvi_jax.engine.sizing.block_size import Demand, choose_blocks
from ucbvi_jax.engine.sizing.storage import choose_storage
from ucbvi_jax.mdp import MDP


class Cell(NamedTuple):
    """One agent on one MDP. `place` is the MDP's place in its list, which picks its random numbers."""

    mdp: MDP
    agent: Agent
    place: int = 0


class Block(NamedTuple):
    """Runs that advance together. Each has a column: its place along the last axis of every table."""

    config: KernelConfig
    cells: np.ndarray  # for each column, an index into the job's cells
    numbers: np.ndarray  # for each column, the run's number
    used: int  # columns past these are padding
    bytes: int

    def split(self, labels: np.ndarray) -> list["Block"]:
        """A block of the same width for each value in `labels`, which has one for each run."""
        parts = [np.flatnonzero(labels == label) for label in np.unique(labels)]
        return [_padded(self.config, self.cells[part], self.numbers[part], self.bytes) for part in parts]


def cut(
    cells: Sequence[Cell], runs: range, devices: Sequence[Any], options: JobOptions, demand: Demand, measured: int
) -> list[Block]:
    """Blocks that cover every run of every cell. Cells that can share a program share blocks.

    `measured` is how many numbers the measures keep for each run.
    """
    blocks, episodes, asked = [], demand.episodes, (options.precision, bool(options.leap))

    def fitted(shape: Shape, members: list[int], chosen: str) -> list[Block]:
        agent, groups = cells[members[0]].agent, _grouped(members, lambda index: cells[index].mdp)
        own = demand._replace(runs_per_mdp=[len(group) * len(runs) for group in groups.values()])
        if not agent.built_in or agent.rounds_by_block_size:
            own = own._replace(runs_per_core=None)
        storage = choose_storage(shape, agent, episodes, devices[0].platform, options.layout, chosen, asked[1])
        config, size = _fit(storage, agent, own, measured, devices)
        refuse_swapped_axes(config, agent)
        return _filled(config, size, list(groups.values()), runs)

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


def measured_entries(cells: Sequence[Cell], measuring: Measuring | None, leaping: bool) -> int:
    """The most numbers that the measures keep for one run of any cell. Raises if one cannot be taken."""
    most = 0
    for shape, (first, *_) in _families(cells) if measuring else []:
        config = choose_storage(shape, cells[first].agent, 1, "cpu", None, "float64", leaping)
        most = max(most, memory.measured_entries(config, cells[first].agent, measuring))
    return most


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


def _filled(config: KernelConfig, size: int, by_mdp: list[list[int]], runs: range) -> list[Block]:
    """Deal the runs of these cells into blocks."""
    blocks = []
    for group in [np.concatenate(by_mdp)] if config.mixed else by_mdp:
        owners, numbers = np.repeat(group, len(runs)), np.tile(np.arange(runs.start, runs.stop), len(group))
        for first in range(0, len(owners), config.block_size):
            own = slice(first, first + config.block_size)
            blocks.append(_padded(config, owners[own], numbers[own], size))
    return blocks


def _padded(config: KernelConfig, cells: np.ndarray, numbers: np.ndarray, size: int) -> Block:
    columns = padding(len(cells), config.block_size)
    return Block(config, cells[columns], numbers[columns], len(cells), size)


def padding(used: int, columns: int) -> np.ndarray:
    """The run that each column holds. Spare columns repeat the last."""
    return np.minimum(np.arange(columns), used - 1)


def _fit(
    storage: KernelConfig, agent: Agent, demand: Demand, measured: int, devices: Sequence[Any]
) -> tuple[KernelConfig, int]:
    """The configuration of the blocks, and the bytes that each takes. Raises if even one cannot fit."""
    free = min(map(hardware.free_bytes, devices))

    def share_of_memory(config: KernelConfig) -> float:
        on_host = memory.host_bytes(config) / hardware.free_host_bytes() if config.mixed else 0
        return max(memory.block_bytes(config, agent, measured, free) / (tuned.GPU_SHARE * free), on_host)

    config = choose_blocks(storage, demand, share_of_memory)
    if (size := memory.block_bytes(config, agent, measured, free)) > free:
        raise ValueError(
            f"this job needs {readable_bytes(size)} for a block of {config.block_size} runs, "
            f"and {readable_bytes(free)} are free on the {storage.platform.upper()}{ulimits.note()}"
        )
    return config, size
