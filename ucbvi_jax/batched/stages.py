"""Loops over stages, with the settings that depend on the back end. The engine picks them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from ucbvi_jax.batched.tables import set_plane


@jax.tree_util.register_static
@dataclass(frozen=True)
class StageLoop:
    unroll: int = 1
    buffered: bool = True  # for back ends that drop `optimization_barrier` before they fuse
    ordered: bool = True  # whether the back end applies the updates of one scatter in order

    def scan(self, step: Callable[..., Any], carry: Any, inputs: Any, reverse: bool = False) -> Any:
        return lax.scan(step, carry, inputs, reverse=reverse, unroll=self.unroll)

    def stages(self, count: int) -> Array:
        """0 to `count` - 1. A single stage is hidden from XLA, which would inline it and undo `materialise`."""
        return lax.optimization_barrier(jnp.arange(1)) if count == 1 else jnp.arange(count)

    def scratch(self, actions: int, states: int, runs: int, dtype: Any = float) -> Array:
        """The buffer that a loop carries for `materialise`. After stage 0, its first entry is that stage's table."""
        # Pairs are one axis, so that one run alone fills vector registers even if it has few states.
        return jnp.zeros((2 if self.buffered else 1, actions * states, runs), dtype)

    def materialise(self, scratch: Array, stage: Array, table: Array) -> tuple[Array, list[Array]]:
        """The rows of `table` (A, S, runs), computed once. XLA would compute them anew for each of their readers."""
        if not self.buffered:
            table = lax.optimization_barrier(table)
            return table.reshape(scratch.shape), list(table)
        scratch = set_plane(scratch, stage & 1, table.reshape(scratch.shape[1:]))
        actions, states, runs = table.shape

        def row(action: int) -> Array:
            start = [jnp.asarray(i, jnp.int32) for i in (stage & 1, action * states, 0)]
            return lax.dynamic_slice(scratch, start, (1, states, runs), allow_negative_indices=False)[0]

        return scratch, [row(action) for action in range(actions)]
