"""The episode loop, traced at a small width without compiling it, to learn about an agent's program."""

import dataclasses
import functools
from typing import Any

import jax
import numpy as np

from ucbvi_jax.agents import Agent
from ucbvi_jax.engine.kernel import loop
from ucbvi_jax.engine.kernel.config import Blueprint, Shape, choose_storage
from ucbvi_jax.engine.kernel.device_mdp import World
from ucbvi_jax.engine.kernel.jax_settings import engine_settings
from ucbvi_jax.engine.kernel.measuring import Measuring
from ucbvi_jax.engine.runtime.programs import loop_for
from ucbvi_jax.mdp import MDP

WIDTH = 2  # the least at which the run axis is not taken for one that broadcasts


def whole_program(
    mdp: MDP, agent: Agent, precision: str, leaping: bool = False, measuring: Measuring | None = None
) -> Any:
    """The jaxpr of starting and advancing a block. The agent's numbers, the MDP's and N are its arguments.

    It is the same on every machine, and for any number of runs.
    """
    storage = choose_storage(Shape.of(mdp), agent, 1, "cpu", None, precision, leaping)
    blueprint = dataclasses.replace(storage, lanes=WIDTH)

    def program(inputs: loop.Inputs, first: jax.Array, count: jax.Array) -> Any:
        chosen = loop_for(blueprint)
        return chosen.advance(blueprint, None, chosen.start(blueprint, inputs), inputs, first, count)

    with engine_settings(precision):
        return jax.make_jaxpr(program)(_inputs(mdp, agent, blueprint, measuring), np.int32(0), np.int32(1))


def run_axes(
    mdp: MDP, agent: Agent, blueprint: Blueprint, measuring: Measuring | None = None
) -> list[int | None] | None:
    """For each array of a block's state, the axis that counts runs, or None if all runs share the array.

    The whole answer is None if some array mixes its runs with another axis.
    """

    def shapes(lanes: int) -> list[tuple[int, ...]]:
        narrow = dataclasses.replace(blueprint, lanes=lanes)
        with engine_settings(blueprint.precision):
            state = jax.eval_shape(
                functools.partial(loop_for(narrow).start, narrow), _inputs(mdp, agent, narrow, measuring)
            )
        return [array.shape for array in jax.tree.leaves(state)]

    axes: list[int | None] = []
    for narrow, wide in zip(shapes(WIDTH), shapes(WIDTH + 1), strict=True):
        grown = [axis for axis, size in enumerate(narrow) if size != wide[axis]]
        if [narrow[axis] for axis in grown] not in ([], [WIDTH]):
            return None
        axes.append(grown[0] if grown else None)
    return axes


def _inputs(mdp: MDP, agent: Agent, blueprint: Blueprint, measuring: Measuring | None) -> loop.Inputs:
    per_run = jax.tree.map(lambda leaf: np.zeros((*np.shape(leaf), blueprint.lanes), blueprint.precision), agent)
    world = World.of([mdp] * blueprint.lanes if blueprint.mixed else [mdp], blueprint)
    zeros = np.zeros(blueprint.lanes, np.uint32)
    tolerance = np.float64(1) if blueprint.leaping else None
    return loop.Inputs(
        per_run,
        world,
        loop.Streams.of(0, zeros, zeros),
        episodes=np.int64(1),
        tolerance=tolerance,
        measuring=measuring,
    )
