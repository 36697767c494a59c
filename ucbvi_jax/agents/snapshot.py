"""One episode of one run, in the lecture's axis order, for users' functions that look inside a simulation."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from ucbvi_jax.agents.model import Model
from ucbvi_jax.batched.episode import Episode
from ucbvi_jax.batched.task import Plan, Task


class Snapshot(NamedTuple):
    """One episode of one run, in the lecture's axis order. Rewards and values are in the agent's units, [0, 1].

    A leap has no single episode, so there the first four fields are None.
    """

    states: Any  # (H + 1,)
    actions: Any  # (H,)
    rewards: Any  # (H,)
    policy: Any  # (H, S, A)
    q: Array | None  # (H, S, A), if the agent acts on values
    bonus: Array | None  # (H, S, A), if it plans with one; it has no effect at untried pairs
    # Counts are floats, since the square of a 32-bit count can overflow.
    counts: Array | None  # (H, S, A, S) before this episode, if it keeps a model; (1, S, A, S) if pooled


def on_each_snapshot(
    function: Callable[[Snapshot], Any], memory: Any, task: Task, plan: Plan, episode: Episode | None
) -> Any:
    """What `function` makes of each run's snapshot, with the runs on the last axis."""
    played: list[Array | None] = [None] * 4
    if episode is not None:
        states = jnp.concatenate([episode.states, episode.next_states[-1:]])
        played = [
            states.astype(jnp.int32),
            episode.actions.astype(jnp.int32),
            episode.rewards,
            policy_table(plan, task),
        ]
    tables = [None if table is None else in_lecture_order(table, task) for table in (plan.q, plan.bonus)]
    model = Model.within(memory)
    counts = None if model is None else _dense_counts(model, task)
    return jax.vmap(function, -1, -1)(Snapshot._make([*played, *tables, counts]))


def policy_table(plan: Plan, task: Task) -> Array:
    """(H, S, A, runs)."""
    by_stage = jax.vmap(lambda h: jnp.stack(plan.policy.chances(h, task.actions)))
    return in_lecture_order(by_stage(jnp.arange(task.horizon)), task)


def in_lecture_order(table: Array, task: Task) -> Array:
    """A per-pair table as (H, S, A, runs), even if it was pooled."""
    return jnp.broadcast_to(table[: task.horizon], (task.horizon, task.actions, task.states, task.runs)).swapaxes(1, 2)


def _dense_counts(model: Model, task: Task) -> Array:
    return jax.vmap(lambda h: task.storage.dense(model.counts, h))(jnp.arange(len(model.visits))).astype(float)
