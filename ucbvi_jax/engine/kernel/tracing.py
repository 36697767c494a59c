"""Tracing an agent on blank inputs, to learn its shapes or its program without allocating or compiling anything."""

import contextlib
import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ucbvi_jax.agents import Agent
from ucbvi_jax.batched.shapes import SwappedAxes
from ucbvi_jax.batched.task import Task
from ucbvi_jax.engine.kernel import loop, mdp_tables
from ucbvi_jax.engine.kernel.config import KernelConfig
from ucbvi_jax.engine.kernel.jax_settings import engine_settings
from ucbvi_jax.engine.kernel.leaping import loop as leaping_loop
from ucbvi_jax.engine.kernel.measuring import Measuring

FEW = 2  # runs: the fewest at which the run axis is not taken for one that broadcasts


def loop_for(config: KernelConfig) -> Any:
    """The module whose `start` and `advance` this configuration runs."""
    return leaping_loop if config.leaping else loop


def trace(
    config: KernelConfig, agent: Agent, function: Callable[[loop.Inputs], Any], measuring: Measuring | None = None
) -> tuple[Any, Any]:
    """The jaxpr of `function` on a block's inputs, and the shapes of what it returns."""
    runs = np.zeros(config.block_size, np.uint32)
    inputs = loop.Inputs(
        jax.tree.map(lambda leaf: jax.ShapeDtypeStruct((*np.shape(leaf), len(runs)), config.precision), agent),
        mdp_tables.blank(config),
        loop.Streams.of(runs[:1].repeat(2), runs, runs),
        episodes=np.int64(1),
        tolerance=np.float64(1) if config.leaping else None,
        measuring=measuring,
    )
    with engine_settings(config.precision):
        return jax.make_jaxpr(lambda inputs: function(inputs), return_shape=True)(inputs)


def first_episode(config: KernelConfig, agent: Agent, part: Callable[[Agent, Task], Any]) -> Any:
    """The shapes of `part(agent, task)`."""
    return trace(config, agent, lambda inputs: part(inputs.agent, loop.first_task(config, inputs)))[1]


def first_state(config: KernelConfig, agent: Agent, measuring: Measuring | None = None) -> Any:
    """The shapes of a block's state."""
    return trace(config, agent, lambda inputs: loop_for(config).start(config, inputs), measuring)[1]


def whole_program(config: KernelConfig, agent: Agent, measuring: Measuring | None = None) -> Any:
    """The jaxpr of starting and advancing a block. The agent's numbers, the MDP's and N are its arguments."""
    config, chosen = dataclasses.replace(config, block_size=FEW), loop_for(config)

    def program(inputs: loop.Inputs) -> Any:
        return chosen.advance(config, None, chosen.start(config, inputs), inputs, jnp.int32(0), jnp.int32(1))

    return trace(config, agent, program, measuring)[0]


def run_axes(config: KernelConfig, agent: Agent, measuring: Measuring | None = None) -> list[int | None] | None:
    """For each array of a block's state, the axis that counts runs, or None if all runs share the array.

    The whole answer is None if some array mixes its runs with another axis.
    """
    few, more = (first_state(dataclasses.replace(config, block_size=n), agent, measuring) for n in (FEW, FEW + 1))
    axes: list[int | None] = []
    for small, large in zip(jax.tree.leaves(few), jax.tree.leaves(more), strict=True):
        grown = [axis for axis, size in enumerate(small.shape) if size != large.shape[axis]]
        if [small.shape[axis] for axis in grown] not in ([], [FEW]):
            return None
        axes.append(grown[0] if grown else None)
    return axes


def refuse_swapped_axes(config: KernelConfig, agent: Agent) -> None:
    """If S = A, shapes hide a table that has states and actions the wrong way round. One more state shows it."""
    shape = config.shape
    if agent.built_in or shape.states != shape.actions:
        return
    larger, swapped = dataclasses.replace(config, shape=shape._replace(states=shape.states + 1)), None
    with contextlib.suppress(Exception):  # an agent may be written for this size alone
        try:
            whole_program(larger, agent)
        except SwappedAxes as error:
            swapped = error
    if swapped:
        raise ValueError(f"{type(agent).__name__}, tried with one more state: {swapped}")
