"""How much memory a block takes, worked out before anything is allocated or compiled."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ucbvi_jax.agents import Agent
from ucbvi_jax.batched.task import Task
from ucbvi_jax.engine.kernel.config import Blueprint, Shape, choose_storage
from ucbvi_jax.engine.kernel.measuring import Measuring
from ucbvi_jax.engine.kernel.stand_in import blank_episode, first_episode
from ucbvi_jax.mdp import MDP
from ucbvi_jax.measures import Measure, Moment, Stretch

GPU_WORKSPACE = 2**25  # what XLA may hand to cuBLAS
SAMPLING_TABLES = 16  # that a Dirichlet draw holds at once, each the size of its result
LEAPING_TABLES = 8


def world_bytes(blueprint: Blueprint) -> int:
    """The device's tables for one MDP."""
    shape = blueprint.shape
    per_pair = 3 * shape.outcomes + (shape.outcomes if blueprint.packed_model else shape.states) + 2
    per_pair += shape.outcomes if shape.outcome_rewards else 1  # the rewards in the user's units
    per_pair += shape.outcomes + 1 if blueprint.leaping else 0  # what finds close races
    return blueprint.float_bytes * shape.states * shape.actions * (shape.stages * per_pair + shape.horizon)


def run_bytes(blueprint: Blueprint, agent: Agent, free: int) -> int:
    """One run's memory, with room for planning and evaluation. It stops counting once that is past `free`."""
    S, A, H = blueprint.shape[:3]
    leaves, structure = jax.tree.flatten(agent)
    traced_bytes = functools.partial(_traced_bytes, blueprint, structure, tuple(map(np.shape, leaves)))
    memory = traced_bytes(_memory)
    planning = blueprint.float_bytes * (2 * H * S * A + SAMPLING_TABLES * blueprint.sampled)
    if blueprint.leaping:  # Q, what sets a leap's length, and a stage's flows
        planning += blueprint.float_bytes * S * A * (LEAPING_TABLES * H + 4 * blueprint.slots(packed=True)[0])
    if memory + planning > free:
        return memory + planning
    # A batch's policies are kept as they were played, and again in the order that evaluation reads them.
    evaluation = blueprint.batch * (2 * traced_bytes(_policy) + 4 * blueprint.float_bytes * (S * A + 4 * H))
    return memory + planning + evaluation + 2 * blueprint.float_bytes * blueprint.batch * blueprint.batches


def measured_entries(cells: Sequence[Any], measures: tuple[Measure, ...], leaping: bool) -> int:
    """The most numbers that the measures keep for one run at one recorded episode. Raises if one cannot be taken."""
    if not measures:
        return 0
    kinds = {
        ((mdp.states, mdp.actions, mdp.horizon), jax.tree.structure(agent)): (mdp, agent) for mdp, agent, _ in cells
    }

    def values(agent: Agent, task: Task) -> Any:
        memory, measuring, one = agent.init(task), Measuring(measures, None), jnp.zeros(1)
        episode, start = None if leaping else blank_episode(task), jnp.zeros((task.states, 1))
        moment = Moment(agent, memory, task, agent.plan(memory, task), episode, start, lambda _: one, task.pair_table())
        return measuring.read(moment), measuring.amounts(Stretch(one, one, one))

    def entries(mdp: MDP, agent: Agent) -> int:
        blueprint = choose_storage(Shape.of(mdp), agent, 1, "cpu", None, "float64", leaping)
        return sum(array.size for array in jax.tree.leaves(first_episode(blueprint, agent, values)))

    return max(entries(*kind) for kind in kinds.values())


def _memory(agent: Agent, task: Task) -> Any:
    return agent.init(task)


def _policy(agent: Agent, task: Task) -> Any:
    return agent.plan(agent.init(task), task).policy


@functools.lru_cache(maxsize=256)
def _traced_bytes(blueprint: Blueprint, structure: Any, shapes: Any, part: Callable[[Agent, Task], Any]) -> int:
    """The size of one run's `part`, for an agent of this pytree structure."""
    arrays = jax.tree.leaves(first_episode(blueprint, structure.unflatten(map(np.ones, shapes)), part))
    return sum(math.prod(array.shape) * array.dtype.itemsize for array in arrays)
