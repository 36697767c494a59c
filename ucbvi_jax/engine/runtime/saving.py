"""Saving runs part of the way through, in a form that any other block can go on from."""

from collections.abc import Sequence
from typing import Any, Protocol

import jax
import numpy as np

from ucbvi_jax.engine.kernel import tracing
from ucbvi_jax.engine.kernel.measuring import Measuring
from ucbvi_jax.engine.runtime.blocks import Block, Cell, padding

CHECKPOINT_BYTES = 10**9  # a larger block is saved less often in proportion, or it would do little else

# Arrays with one row for each run. "done" counts its episodes. A finished run has no state, only what was recorded.
Saved = dict[str, np.ndarray]


class Checkpoints(Protocol):
    """Where runs are kept. A run is stored by its cell, its number and `config.arithmetic`, whatever block it is in.

    `load` and `save` are called from worker threads.
    """

    seconds: float  # between saves of one block

    def progress(self, block: Block) -> np.ndarray:
        """How many episodes of each run are saved."""

    def load(self, block: Block) -> Saved | None:
        """None unless all the runs are there."""

    def save(self, block: Block, saved: Saved) -> None: ...


class Saver:
    """Turns the blocks of one job into rows for `Checkpoints`, and back."""

    def __init__(self, checkpoints: Checkpoints, cells: Sequence[Cell], measuring: Measuring | None) -> None:
        self._checkpoints, self._cells, self._measuring = checkpoints, cells, measuring
        self._axes: dict[Any, list[int | None] | None] = {}

    def seconds(self, block: Block) -> float:
        return self._checkpoints.seconds * max(1, block.bytes / CHECKPOINT_BYTES)

    def save(self, block: Block, recorded: Saved, state: Sequence[jax.Array] = ()) -> None:
        """`recorded` has a row for each column. Nothing is saved of a state that cannot be taken apart into runs."""
        axes = self._run_axes(block) if state else []
        if axes is None:
            return
        rows = dict(recorded)
        for place, (leaf, axis) in enumerate(zip(state, axes, strict=True)):
            array = np.array(leaf)  # a copy, since the next call overwrites the state
            shared = np.broadcast_to(array, (block.used, *array.shape))
            rows[f"state{place}"] = shared if axis is None else np.moveaxis(array, axis, 0)
        self._checkpoints.save(block, {name: array[: block.used] for name, array in rows.items()})

    def load(self, block: Block) -> Saved | None:
        """A row for each column, if all the block's runs were saved after the same episode."""
        saved = self._checkpoints.load(block)
        if not saved or len(np.unique(saved["done"])) > 1:
            return None
        columns = padding(block.used, block.config.block_size)
        return {name: saved.pop(name)[columns] for name in list(saved)}

    def restored(self, block: Block, saved: Saved, wanted: Sequence[Any]) -> list[jax.Array] | None:
        """The state on the device, with the shapes and types of `wanted`. None if the rows do not make one."""
        axes, names = self._run_axes(block), [f"state{place}" for place in range(len(wanted))]
        if axes is None or not all(name in saved for name in names):
            return None
        state = []
        for name, axis, kind in zip(names, axes, wanted, strict=True):
            rows = saved.pop(name)
            array = np.asarray(rows[0]) if axis is None else np.moveaxis(rows, 0, axis)
            differ = axis is None and any(row.tobytes() != array.tobytes() for row in rows)
            if differ or (array.shape, array.dtype) != (kind.shape, kind.dtype):
                return None
            state.append(jax.device_put(np.array(array, order="C", copy=None), kind.sharding, may_alias=False))
        return state

    def _run_axes(self, block: Block) -> list[int | None] | None:
        agent = self._cells[block.cells[0]].agent
        kind = block.config, id(agent)
        if kind not in self._axes:
            self._axes[kind] = tracing.run_axes(block.config, agent, self._measuring)
        return self._axes[kind]
