"""One block from its first episode to its last: calls to the device, float64 sums and checkpoints."""

import math
import time
from collections.abc import Callable, Generator, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ucbvi_jax.engine.kernel.loop import Inputs, Observer, Record
from ucbvi_jax.engine.runtime.blocks import Block
from ucbvi_jax.engine.runtime.programs import Program, program_for
from ucbvi_jax.engine.runtime.saving import Saver

Listener = Callable[[Block, int, Record], None]


class BlockRun:
    def __init__(
        self, block: Block, inputs: Inputs, observer: Observer | None, points: np.ndarray, job: object
    ) -> None:
        self.block, self.inputs, self.observer, self.points, self.job = block, inputs, observer, points, job
        columns = block.config.block_size
        self.done = 0
        self.totals = np.zeros((1 + len(inputs.measuring.totals if inputs.measuring else []), columns))  # regret first
        self.curves = np.zeros((len(points), *self.totals.shape))
        self.readings: list[np.ndarray] = []  # (columns, T, ...) each, once the block has finished
        self.capped = np.zeros(columns, bool)

    def advance(self, saver: Saver | None, listener: Listener | None, spare: list[Any]) -> Iterator[int]:
        """Run to the end, yielding how many episodes each step finished. `spare` passes buffers from block to block."""
        config, episodes = self.block.config, int(self.points[-1])
        saved = saver.load(self.block) if saver else None
        if saved and saved["done"][0] == episodes:
            yield self._resume(saved)
            return
        program, inputs = program_for(config, self.observer, self.inputs, self.job), jax.tree.leaves(self.inputs)
        state = None
        if saver and saved:
            spare.clear()
            state = saver.restored(self.block, saved, program.start.out_info)
        if saved and state:
            yield self._resume(saved)
        else:
            state = program.start(_buffers(program.start.out_info, spare), inputs)
        del saved

        state = yield from self._play(program, state, inputs, saver, listener)
        last_part, self.done, self.capped = episodes - self.done, episodes, np.array(state[-1])
        count = len(self.inputs.measuring.readings if self.inputs.measuring else [])
        self.readings = [np.moveaxis(np.array(table), -1, 0) for table in state[-1 - count : -1]]
        spare[:] = state
        if saver:
            saver.save(self.block, self._recorded())
        yield last_part

    def _play(
        self, program: Program, state: Any, inputs: list[Any], saver: Saver | None, listener: Listener | None
    ) -> Generator[int, None, Any]:
        """Call the device until the last episode, and return the last state."""
        config, episodes = self.block.config, int(self.points[-1])
        stride, last_save, previous = config.batch * config.batches, time.monotonic(), None
        for first in range(self.done, episodes, stride):
            count = min(stride, episodes - first)
            batches = math.ceil(count / config.batch)
            state, record = program.advance(state, inputs, np.int32(first), np.int32(batches))
            # The host adds up one call while the device works on the next.
            if previous:
                yield self._absorb(*previous, listener)
            previous = record, count
            if saver and first + count < episodes and time.monotonic() - last_save >= saver.seconds(self.block):
                finished, previous = self._absorb(*previous, listener), None
                saver.save(self.block, self._recorded(), state)
                last_save = time.monotonic()
                yield finished
        assert previous
        yield self._absorb(*previous, listener)
        return state

    def _absorb(self, record: Record, count: int, listener: Listener | None) -> int:
        record = jax.tree.map(lambda x: np.asarray(x).reshape(-1, *x.shape[2:])[:count], record)
        first, last = np.searchsorted(self.points, [self.done, self.done + count], side="right")
        start, terms = 0, np.stack([record.regret, *record.amounts], 1)
        for point in range(first, last):
            end = self.points[point] - self.done
            self.curves[point] = self.totals = _added_in_order(self.totals, terms[start:end])
            start = end
        self.totals = _added_in_order(self.totals, terms[start:])
        if np.isnan(self.totals).any():
            raise self._invalid_policy(self.done + 1 + np.isnan(record.regret).any(1).argmax())
        if listener:
            listener(self.block, self.done, jax.tree.map(lambda x: x[..., : self.block.used], record))
        self.done += count
        return count

    def _invalid_policy(self, episode: int) -> ValueError:
        return ValueError(
            f"the policy of {type(self.inputs.agent).__name__} in episode {episode} is invalid: its values or its "
            "bonus hold NaN, or its probabilities are not a distribution over the available actions"
        )

    def _recorded(self) -> dict[str, np.ndarray]:
        """What the host knows of each column, with the columns on the first axis."""
        readings = {f"reading{place}": table for place, table in enumerate(self.readings)}
        sums = {"totals": self.totals.T, "curves": self.curves.T}
        return {"done": np.full(len(self.capped), self.done), "capped": self.capped, **sums, **readings}

    def _resume(self, saved: dict[str, np.ndarray]) -> int:
        """The reverse of `_recorded`. Returns the number of episodes that are done."""
        self.done, self.capped = int(saved["done"][0]), saved["capped"]
        self.totals, self.curves = saved["totals"].T, saved["curves"].T
        self.readings = [table for name, table in saved.items() if name.startswith("reading")]
        return self.done


def _added_in_order(total: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """Adds one episode after another, so that the sum does not depend on where the calls to the device began."""
    rows = np.concatenate([total[None], terms], dtype=float)
    # NumPy sums pairwise along the axis that is contiguous in memory, which for a single run is this one.
    return rows.sum(0) if total.size > 1 else rows.cumsum(0)[-1]


def _buffers(wanted: list[Any], spare: list[Any]) -> list[Any]:
    """Take the spare arrays if they fit. If not, free them before making others."""
    if [(x.shape, x.dtype) for x in spare] != [(x.shape, x.dtype) for x in wanted]:
        spare.clear()
    buffers, spare[:] = spare[:] or [_empty(x) for x in wanted], []
    return buffers


def _empty(wanted: Any) -> jax.Array:
    (device,) = wanted.sharding.device_set
    if device.platform == "cpu":  # `jnp.empty` would compile a program for each shape
        return jax.device_put(np.zeros(wanted.shape, wanted.dtype), wanted.sharding, may_alias=False)
    with jax.default_device(device):  # JAX would make it on the first device, which may be full, and then move it
        return jnp.empty(wanted.shape, wanted.dtype, device=wanted.sharding)
