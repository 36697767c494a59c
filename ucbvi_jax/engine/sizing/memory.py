"""How much memory a block takes, worked out before anything is allocated or compiled."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from ucbvi_jax.agents import Agent
from ucbvi_jax.batched.task import Task
from ucbvi_jax.engine.kernel import mdp_tables, tracing
from ucbvi_jax.engine.kernel.config import KernelConfig
from ucbvi_jax.engine.kernel.measuring import Measuring
from ucbvi_jax.engine.sizing import tuned

SAMPLING_TABLES = 16  # that a Dirichlet draw holds at once, each the size of its result
LEAPING_TABLES = 8
COPIES = 3  # of an MDP's tables while the host builds them, and of a reading on its way into the user's units


def block_bytes(config: KernelConfig, agent: Agent, measured_entries: int, free: int) -> int:
    """On the device. `measured_entries` are those of one run, over all recorded episodes."""
    on_host = host_bytes(config)
    shared = on_host if config.platform == "cpu" else on_host // COPIES + tuned.GPU_WORKSPACE
    return config.block_size * (_run_bytes(config, agent, free) + COPIES * 8 * measured_entries) + shared


def host_bytes(config: KernelConfig) -> int:
    """What the host holds while it builds the tables of a block's MDPs."""
    return COPIES * (config.block_size if config.mixed else 1) * _bytes(mdp_tables.blank(_one_run(config)))


def measured_entries(config: KernelConfig, agent: Agent, measuring: Measuring | None) -> int:
    """How many numbers the measures keep for one run, over all recorded episodes. Raises if one cannot be taken."""
    if not measuring:
        return 0
    readings = tracing.first_state(_one_run(config), agent, measuring).measured.readings
    return len(measuring.totals) * len(measuring.points) + sum(table.size for table in readings)


def _run_bytes(config: KernelConfig, agent: Agent, free: int) -> int:
    """One run's memory, with room for planning and evaluation. It stops counting once that is past `free`."""
    S, A, H = config.shape[:3]
    leaves, structure = jax.tree.flatten(agent)
    traced_bytes = functools.partial(_traced_bytes, _one_run(config), structure, tuple(map(np.shape, leaves)))
    memory = traced_bytes(_memory)
    planning = config.float_bytes * (2 * H * S * A + SAMPLING_TABLES * config.sampled)
    if config.leaping:  # Q, what sets a leap's length, and a stage's flows
        planning += config.float_bytes * S * A * (LEAPING_TABLES * H + 4 * config.slots(packed=True)[0])
    if memory + planning > free:
        return memory + planning
    # A batch's policies are kept as they were played, and again in the order that evaluation reads them.
    evaluation = config.batch * (2 * traced_bytes(_policy) + 4 * config.float_bytes * (S * A + 4 * H))
    return memory + planning + evaluation + 2 * config.float_bytes * config.batch * config.batches


def _one_run(config: KernelConfig) -> KernelConfig:
    return dataclasses.replace(config, block_size=1, batch=1, batches=1)


def _memory(agent: Agent, task: Task) -> Any:
    return agent.init(task)


def _policy(agent: Agent, task: Task) -> Any:
    return agent.plan(agent.init(task), task).policy


@functools.lru_cache(maxsize=256)
def _traced_bytes(config: KernelConfig, structure: Any, shapes: Any, part: Callable[[Agent, Task], Any]) -> int:
    """The size of one run's `part`, for an agent of this pytree structure."""
    return _bytes(tracing.first_episode(config, structure.unflatten(map(np.ones, shapes)), part))


def _bytes(arrays: Any) -> int:
    return sum(math.prod(array.shape) * array.dtype.itemsize for array in jax.tree.leaves(arrays))
