"""The ways of storing per-transition tables. Each implements `batched.storage.Storage`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.experimental.layout import Layout, with_layout_constraint

from ucbvi_jax.batched.storage import TransitionTable
from ucbvi_jax.batched.tables import plane, read, rows, total

Function = Callable[[Array], Array]


@dataclass(frozen=True)
class _Storage:
    slots: int = field(metadata={"static": True})
    group: int = field(metadata={"static": True})  # slots summed per pass over a stage; it divides `slots`

    def store(self, table: Array) -> TransitionTable:
        return TransitionTable(table)

    def fetch(self, table: TransitionTable) -> Array:
        return table.entries

    def index(self, stage: Array, slot: Array, action: Array, state: Array) -> tuple[Array, ...]:
        return stage, slot, action, state

    def weighted_sum(
        self, table: TransitionTable, stage: Any, values: Array, function: Function = jnp.asarray, zero: Any = None
    ) -> Array:
        def group_sum(first: Any) -> Array:
            slots = [first + offset for offset in range(self.group)]
            weights = [plane(table.entries, stage, slot).astype(float) for slot in slots]
            return total(
                [w * function(self.at_slot(values, stage, slot)) for w, slot in zip(weights, slots, strict=True)]
            )

        if self.group == self.slots:
            return group_sum(0)
        # Short passes keep few memory streams open, and the program small.
        groups = self.slots // self.group if zero is None else jnp.where(zero, 1, self.slots // self.group)
        return lax.fori_loop(1, groups, lambda i, sums: sums + group_sum(i * self.group), group_sum(0))

    def at_slot(self, values: Array, stage: Any, slot: Any) -> Array:
        raise NotImplementedError


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Dense(_Storage):
    """Slot k is next state k. Slots past the last state are padding and stay 0."""

    def slot(self, outcome: Array, next_state: Array) -> Array:
        return next_state

    def spread(self, values: Array, stage: Array, state: Array, action: Array) -> Array:
        return jnp.pad(jnp.roll(values, -1, 0).swapaxes(0, 1), ((0, self.slots - values.shape[1]), (0, 0), (0, 0)))

    def dense(self, table: TransitionTable, stage: Any) -> Array:
        entries = plane(self.fetch(table), stage)
        return entries[: entries.shape[2]].transpose(2, 1, 0, 3)

    def at_slot(self, values: Array, stage: Any, slot: Any) -> Array:
        return plane(values, slot)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class DenseRows(Dense):
    """`Dense` with the slots last in memory. A GPU sums along rows fastest, and would transpose the table to do so."""

    def store(self, table: Array) -> TransitionTable:
        return TransitionTable(jnp.moveaxis(table, 1, -1))

    def fetch(self, table: TransitionTable) -> Array:
        return jnp.moveaxis(table.entries, -1, 1)

    def index(self, stage: Array, slot: Array, action: Array, state: Array) -> tuple[Array, ...]:
        return stage, action, state, jnp.arange(state.shape[-1]), slot

    def weighted_sum(
        self, table: TransitionTable, stage: Any, values: Array, function: Function = jnp.asarray, zero: Any = None
    ) -> Array:
        terms = jax.vmap(function, 0, -1)(values[:, None, None])
        # Left free, XLA may move the stage axis, and then copies the whole table back and forth in every episode.
        return _row_major((plane(_row_major(table.entries), stage).astype(float) * terms).sum(-1))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Packed(_Storage):
    """Slot k is a pair's k-th possible outcome. Impossible transitions are never counted, so they need no room."""

    _successors: Array  # (stages, slots, A, S, 1 or runs); not for agents' eyes

    def slot(self, outcome: Array, next_state: Array) -> Array:
        return outcome

    def spread(self, values: Array, stage: Array, state: Array, action: Array) -> Array:
        slots = jnp.arange(self.slots)[:, None, None]
        return read(values, (stage + 1) % len(values), read(self._successors, stage, slots, action, state))

    def dense(self, table: TransitionTable, stage: Any) -> Array:
        entries = plane(table.entries, stage)
        (_, A, S, runs), (_, a, s, run) = entries.shape, jnp.indices(entries.shape, sparse=True)
        return jnp.zeros((S, A, S, runs), entries.dtype).at[s, a, plane(self._successors, stage), run].add(entries)

    def at_slot(self, values: Array, stage: Any, slot: Any) -> Array:
        successors = plane(self._successors, stage, slot)
        if successors.shape[-1] > 1:
            return read(values, successors)
        return rows(values, successors[..., 0])


def _row_major(array: Array) -> Array:
    return with_layout_constraint(array, Layout(major_to_minor=tuple(range(array.ndim))))
