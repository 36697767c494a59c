"""What a run carries from one call to the next, and how its tables are stored."""

import dataclasses
import hashlib
import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from ucbvi_jax.agents import Agent
from ucbvi_jax.engine.kernel import tracing
from ucbvi_jax.engine.kernel.config import KernelConfig, Shape
from ucbvi_jax.engine.sizing.precision import most_visits
from ucbvi_jax.engine.sizing.storage import choose_storage
from ucbvi_jax.mdp import MDP
from ucbvi_jax.pure.tables import Tables, shape_of


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class State:
    """One run between two episodes."""

    memory: Any  # the agent's own tables, without a run axis
    episode: Array  # how many have been played
    planned_episodes: Array  # N, as the bonus sees it
    seed: Array  # two 32-bit words. With an episode's number, they decide its random numbers
    valid: Array  # False from the first bad input on, after which all regret is NaN
    # If counts are kept only for the possible next states: a hash of which those are.
    successors: str | None = dataclasses.field(default=None, metadata={"static": True})


def storage_for(agent: Agent, mdp: MDP | Tables, state: State | None = None) -> KernelConfig:
    """How a block of one run stores its tables. That of an existing `state` is kept."""
    precision, count_type = jnp.result_type(float).name, jnp.result_type(int).name
    shape, platform = Shape.of(mdp) if isinstance(mdp, MDP) else shape_of(mdp), jax.default_backend()
    config = choose_storage(shape, agent, 1, platform, None, precision)
    if state and state.successors is None and config.packed_counts:
        config = choose_storage(shape, agent, 1, platform, "dense", precision)
    if state and state.successors != successors_of(mdp, config):
        raise ValueError(
            "this state counts only the next states that were possible in the MDP of its `init`, and this MDP has "
            "others. To change them midway, give `init` Tables.from_mdp(mdp)"
        )
    return dataclasses.replace(config, count_type=count_type)


def successors_of(mdp: MDP | Tables, config: KernelConfig) -> str | None:
    if not (isinstance(mdp, MDP) and config.packed_counts):
        return None
    return hashlib.sha256(mdp.offsets.tobytes() + mdp.successors.tobytes()).hexdigest()[:16]


def memory_axes(config: KernelConfig, agent: Agent) -> list[int | None]:
    """Where the kernel has the run axis in each array of the agent's memory. None if all runs share the array."""
    axes = tracing.run_axes(config, agent)
    if axes is None:
        raise ValueError(
            f"the memory of {type(agent).__name__} merges the run axis with another, as the shape (2 * runs,) does, "
            "so one run cannot be taken out of it"
        )
    return axes[:-1]  # the kernel's last array is not the agent's


def require_fit(state: State, config: KernelConfig, agent: Agent, axes: list[int | None]) -> None:
    """The kernel's indexing is unchecked, so a memory of other sizes could go unnoticed."""
    wanted, structure = jax.tree.flatten(tracing.first_state(config, agent).memory)
    shapes = [
        x.shape if axis is None else x.shape[:axis] + x.shape[axis + 1 :] for x, axis in zip(wanted, axes, strict=True)
    ]
    given, given_structure = jax.tree.flatten(state.memory)
    expected = structure, shapes, [x.dtype for x in wanted]
    if (given_structure, [x.shape for x in given], [x.dtype for x in given]) != expected:
        raise ValueError("this state was made for another kind of agent, other sizes of MDP, or another precision")


def most_episodes(config: KernelConfig, agent: Agent) -> int:
    """How many episodes the precision and the counts' type can hold."""
    horizon = config.shape.horizon
    if config.precision == "float64":
        return 2**31 - 1  # episodes are numbered in 32 bits
    return min(math.floor(agent.float32_visits(horizon) / most_visits(agent, 1, horizon)), (2**31 - 1) // horizon)
