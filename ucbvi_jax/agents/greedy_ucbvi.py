"""Greedy-UCBVI (Efroni et al. 2019): one step of lookahead on stored values, and no backward pass."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from ucbvi_jax.agents.base import COUNTED_VISITS, DEPENDS_ON_ORDER, BonusAgent
from ucbvi_jax.agents.model import Model
from ucbvi_jax.agents.simplified import uncapped_q
from ucbvi_jax.agents.stage import on_each_run
from ucbvi_jax.batched.episode import Episode
from ucbvi_jax.batched.parameters import built_in
from ucbvi_jax.batched.tables import plane
from ucbvi_jax.batched.task import Plan, Task
from ucbvi_jax.bonuses import Simplified


class Memory(NamedTuple):
    model: Model
    values: Array  # (H + 1, S, runs)


@built_in
class GreedyUCBVI(BonusAgent):
    """Play the best of r^ + b + P^ V for stored V, and lower V in the states that were visited.

    Args:
        bonus: a function of `Stats`; `scale` sets the bonus's own.
        ties: "uniform" over the best actions, or "first".
    """

    bonus: Callable[..., Any] = Simplified()
    why_no_leaps = DEPENDS_ON_ORDER
    rounds_by_block_size = True

    def float32_visits(self, horizon: int) -> float:
        return COUNTED_VISITS

    def init(self, task: Task) -> Memory:
        return Memory(Model.empty(task), jnp.pad(task.state_table(task.reward_left(3)), ((0, 1), (0, 0), (0, 0))))

    def plan(self, memory: Memory, task: Task) -> Plan:
        # The agent looks ahead only where it stands, but exact regret needs what it would do everywhere.
        def lookahead(h: Array, _: Array) -> Array:
            return on_each_run(uncapped_q, self, memory.model, task, h, plane(memory.values, h + 1))

        return task.backward_induction(lookahead, self.ties)

    def learn(self, memory: Memory, task: Task, plan: Plan, episode: Episode) -> Memory:
        assert plan.values is not None
        lowered = jnp.minimum(episode.read(memory.values), episode.read(plan.values))
        return Memory(memory.model.record(episode), episode.write(memory.values, lowered))
