"""Measures at recorded episodes that fall within leaps. The plan is the leap's own, and visits are interpolated."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array

from ucbvi_jax.batched.leap import Flow
from ucbvi_jax.batched.tables import only_if, set_plane
from ucbvi_jax.engine.kernel.leaping.flows import Flows
from ucbvi_jax.engine.kernel.measuring import MeasureState, Measuring
from ucbvi_jax.measures import Moment, Return, Visits


def take_readings(
    measuring: Measuring, measured: MeasureState, moment: Callable[[Any], Moment], done: Array, length: Array
) -> MeasureState:
    """Read the recorded episodes in a leap of this `length`. Visits are those before it, for `learn_and_count`."""
    within = _shares(measuring, done, length) > 0

    def take(readings: list[Array]) -> list[Array]:
        values = measuring.read(moment(measured.visits))
        return [jnp.where(_like(within, old), new, old) for new, old in zip(values, readings, strict=True)]

    return measured._replace(readings=only_if(within.any(), take, measured.readings))


def learn_and_count(
    measuring: Measuring, measured: MeasureState, learn: Callable[[Any], Any], flows: Flows, done: Array
) -> tuple[Any, MeasureState, Array]:
    """The agent's memory after `learn(fold)`, the measured with the leap's visits, and the rewards that it earned."""
    nothing = jnp.zeros_like(done), None if measured.visits is None else jnp.zeros_like(measured.visits)
    counted = []

    def count(counts: tuple[Array, Any], flow: Flow) -> tuple[Array, Any]:
        earned, tries = counts
        return earned + flows.earned(flow), None if tries is None else set_plane(tries, flow.stage, flow.tries)

    # The flows are drawn once, for the agent and the measures together.
    def fold(take: Callable[[Any, Flow], Any], start: Any) -> Any:
        taken, counts = flows.fold(lambda pair, flow: (take(pair[0], flow), count(pair[1], flow)), (start, nothing))
        counted.append(counts)
        return taken

    learned = learn(fold)
    if not counted and (measuring.needs(Return) or measuring.needs(Visits)):  # the agent learns nothing
        fold(lambda start, flow: start, None)
    earned, tries = counted[0] if counted else nothing
    if tries is None or measured.visits is None:
        return learned, measured, earned
    shares = _shares(measuring, done, flows.episodes)

    def interpolate(readings: list[Array]) -> list[Array]:
        return [
            table + _like(shares, table) * tries.swapaxes(1, 2) if isinstance(measure, Visits) else table
            for measure, table in zip(measuring.readings, readings, strict=True)
        ]

    readings = only_if((shares > 0).any(), interpolate, measured.readings)
    return learned, measured._replace(visits=measured.visits + tries, readings=readings), earned


def _shares(measuring: Measuring, done: Array, length: Array) -> Array:
    """(T, runs): how much of the leap has been played by each recorded episode within it, and 0 for the others."""
    played = measuring.points[:, None] - done
    return jnp.where((played > 0) & (played <= length), played / length, 0)


def _like(by_point: Array, table: Array) -> Array:
    """(T, runs), shaped to broadcast against (T, ..., runs)."""
    return jnp.expand_dims(by_point, tuple(range(1, table.ndim - 1)))
