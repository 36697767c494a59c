"""UCBVI as rlberry runs it, which many published experiments use."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array

from ucbvi_jax.agents.base import BonusAgent
from ucbvi_jax.agents.planner import Planner
from ucbvi_jax.agents.stage import Stage, as_q
from ucbvi_jax.batched.parameters import built_in
from ucbvi_jax.batched.tables import sum_rows
from ucbvi_jax.bonuses import Simplified
from ucbvi_jax.core.formulas import backup


def uncapped_q(agent: BonusAgent, stats: Stage) -> Array:
    """r^ + b + P^ V. An untried pair has the reward left as its bonus, and leads to every state alike."""
    q = backup(stats.reward + as_q(agent.bonus(stats), stats, "the bonus"), stats.expected_value)
    return jnp.where(stats.tried, q, backup(stats.reward_left, sum_rows(stats.next_values) / stats.states))


@built_in
class SimplifiedUCBVI(BonusAgent, Planner):
    """Learned rewards and per-stage counts. V is capped at H, and Q is not.

    Args:
        bonus: a function of `Stats`; `scale` sets the bonus's own.
        ties: "first" of the best actions, or "uniform" over them.
        changes_slowly: True lets it leap however the bonus uses `stats.episode`.
    """

    bonus: Callable[..., Any] = Simplified()
    ties: str = "first"
    changes_slowly: bool = False
    rewards = "learned"

    def backup(self, stats: Stage) -> Array:
        return uncapped_q(self, stats)

    def value_cap(self, horizon: int) -> float:
        return horizon
