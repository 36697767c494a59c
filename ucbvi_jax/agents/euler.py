"""EULER (Zanette and Brunskill 2019): upper and lower values, whose distance narrows the bonus."""

import math

import jax.numpy as jnp
from jax import Array

from ucbvi_jax import checks
from ucbvi_jax.agents.planner import Planner
from ucbvi_jax.agents.stage import Stage
from ucbvi_jax.batched.parameters import built_in
from ucbvi_jax.core.formulas import backup, log_term, optimistic_backup


@built_in
class EULER(Planner):
    """Bernstein bonuses, with a correction for using the upper value in place of V*.

    Args:
        scale: multiplies every bonus.
        delta: the chance of failure; None is 1 / (H N).
        rewards: "learned" from those received, or "known", which needs no bonus of its own.
        counts: "pooled" over the stages, or "per_stage".
    """

    scale: float = 1.0
    delta: float | None = None
    rewards: str = "learned"
    counts: str = "pooled"

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.number("scale", self.scale)
        if self.delta is not None:
            checks.number("delta", self.delta, most=1, above=True)

    def backup(self, stats: Stage, lower: Array) -> tuple[Array, Array]:  # type: ignore[override]
        H, n, fewer = stats.horizon, stats.visits, jnp.maximum(stats.visits - 1, 1)
        log = log_term(stats.states, stats.actions, H, stats.episodes, self.delta) + math.log(28)
        for_reward = 0 if self.knows_rewards else jnp.sqrt(2 * log * stats.reward_variance / n) + 7 * log / (3 * fewer)
        for_distance = jnp.sqrt(2 * log * stats.expect((stats.next_values - lower) ** 2) / n)
        second_order = H * log / (3 * fewer) + (4 * H * log / 3 + H * jnp.sqrt(2 * log)) / n

        def bonus(variance: Array) -> Array:
            return self.scale * (for_reward + jnp.sqrt(2 * log * variance / n) + second_order + for_distance)

        cap = 1.0 * stats.reward_left
        upper_q = optimistic_backup(stats.reward, bonus(stats.variance), stats.expected_value, stats.tried, cap)
        lower_q = backup(stats.reward - bonus(stats.variance_of(lower)), stats.expect(lower))
        return upper_q, jnp.where(stats.tried, jnp.maximum(lower_q, 0), 0)

    def first_cap(self, horizon: int) -> float:
        return horizon
