"""One leaping block from its first episode to its last."""

import math
import time
from collections.abc import Generator
from typing import Any

import numpy as np

from ucbvi_jax.engine.kernel.leaping.loop import Trail
from ucbvi_jax.engine.runtime.advancing import BlockRun, Listener
from ucbvi_jax.engine.runtime.programs import Program
from ucbvi_jax.engine.runtime.saving import Saver


class LeapRun(BlockRun):
    """Its progress, `done`, goes from 0 to N with the logarithm of the episodes played, as its work does."""

    def _play(
        self, program: Program, state: Any, inputs: list[Any], saver: Saver | None, listener: Listener | None
    ) -> Generator[int, None, Any]:
        episodes, last_save = int(self.points[-1]), time.monotonic()
        while True:
            state, trail = program.advance(state, inputs, np.int32(0), np.int32(self.block.config.batches))
            slowest = self._interpolate(trail)
            if slowest == episodes:
                return state
            before, self.done = self.done, min(int(episodes * math.log(slowest, episodes)), episodes - 1)
            if saver and time.monotonic() - last_save >= saver.seconds(self.block):
                saver.save(self.block, self._recorded(), state)
                last_save = time.monotonic()
            yield self.done - before

    def _interpolate(self, trail: Trail) -> float:
        """Fill in the recorded episodes that a call has passed. Returns the episode that every run has reached."""
        episodes, totals = (np.asarray(rows)[: int(trail.leaps) + 1] for rows in trail[:2])
        if np.isnan(totals).any():
            row, _, column = np.argwhere(np.isnan(totals))[0]
            raise self._invalid_policy(int(episodes[row - 1, column]) + 1)
        for column in range(self.block.used):
            # Within a leap the policy is fixed, so regret is linear.
            passed = slice(*self.points.searchsorted(episodes[[0, -1], column], side="right"))
            for curve, total in zip(self.curves[..., column].T, totals[..., column].T, strict=True):
                curve[passed] = np.interp(self.points[passed], episodes[:, column], total)
        return episodes[-1].min()
