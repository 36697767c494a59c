"""UCB Momentum Q-learning (Menard, Domingues, Shang and Valko 2021)."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from ucbvi_jax.agents.base import DEPENDS_ON_ORDER, BonusAgent
from ucbvi_jax.agents.learner import on_each_step
from ucbvi_jax.batched.episode import Episode
from ucbvi_jax.batched.parameters import built_in
from ucbvi_jax.batched.task import Plan, Task
from ucbvi_jax.bonuses import Simplified
from ucbvi_jax.core.formulas import backup


class Memory(NamedTuple):
    visits: Array
    q: Array
    optimistic_q: Array
    values: Array  # V as the last episode used it
    # W_{h,s,a}(s'): the average of the V_{h+1}(s') that this pair's targets were built on. A visit rewrites it for
    # every s', so the slots come last, even after the runs: (H, A, S, runs, slots).
    past_values: Array


@built_in
class UCBMQ(BonusAgent):
    """Q-learning at the rate 1 / n, with a momentum term that corrects for outdated targets.

    Args:
        bonus: a function of `Stats` that needs no model; `scale` sets the bonus's own.
        ties: "uniform" over the best actions, or "first".
    """

    bonus: Callable[..., Any] = Simplified()
    why_no_leaps = DEPENDS_ON_ORDER
    rounds_by_block_size = True

    def init(self, task: Task) -> Memory:
        return Memory(
            visits=task.pair_table(0, task.count_type),
            q=task.pair_table(),
            optimistic_q=task.pair_table(task.reward_left(4)),
            values=task.state_table(task.reward_left(3)),
            past_values=jnp.moveaxis(task.storage.fetch(task.transition_table(task.reward_left(5))), 1, -1),
        )

    def plan(self, memory: Memory, task: Task) -> Plan:
        return task.greedy(memory.optimistic_q, self.ties)

    def learn(self, memory: Memory, task: Task, plan: Plan, episode: Episode) -> Memory:
        assert plan.values is not None
        H, values = task.horizon, jnp.clip(plan.values, 0, memory.values)
        visits = episode.add(memory.visits, 1)
        n = episode.read(visits).astype(float)
        rate, momentum = 1 / n, H / (H + n) * (n - 1) / n

        row = (episode.stages, episode.actions, episode.states, jnp.arange(task.runs))
        past, next_value = memory.past_values.at[row].get(mode="promise_in_bounds"), episode.read_next(values)
        bias = next_value - jnp.take_along_axis(past, episode.slots[..., None], -1, mode="promise_in_bounds")[..., 0]
        q = (1 - rate) * episode.read(memory.q) + rate * backup(episode.rewards, next_value) + momentum * bias
        ahead = task.storage.spread(values, episode.stages, episode.states, episode.actions)
        step = (rate + momentum)[..., None]
        past = step * jnp.moveaxis(jnp.where(episode.stages < H - 1, ahead, 0), 0, -1) + (1 - step) * past

        new_q = episode.write(memory.q, q)
        (bonus,) = on_each_step(lambda own, step: own.bonus(step), self, task, n, episode.rewards, next_value)
        optimistic_q = episode.write(memory.optimistic_q, episode.read(new_q) + bonus)
        return Memory(
            visits, new_q, optimistic_q, values, memory.past_values.at[row].set(past, mode="promise_in_bounds")
        )
