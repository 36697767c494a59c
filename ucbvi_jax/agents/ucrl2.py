"""UCRL2 (Jaksch, Ortner and Auer 2010) for a finite horizon, with the radii of Osband's TabulaRL."""

import jax.numpy as jnp
from jax import Array

from ucbvi_jax import checks
from ucbvi_jax.agents.planner import Planner
from ucbvi_jax.agents.stage import Stage
from ucbvi_jax.batched.parameters import built_in
from ucbvi_jax.core.formulas import backup


@built_in
class UCRL2(Planner):
    """Plan on the most favourable rewards and transitions within confidence sets around their estimates.

    Args:
        scale: multiplies both radii.
        delta: the chance of failure in the radii.
        rewards: "learned" from those received, or "known", which needs no radius.
        counts: "pooled" over the stages, or "per_stage".
    """

    scale: float = 1.0
    delta: float = 0.05
    rewards: str = "learned"
    counts: str = "pooled"
    counts_last_move = False  # as in TabulaRL. Counting it too lowers the regret on RiverSwim by 6%

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.number("scale", self.scale)
        checks.number("delta", self.delta, most=1, above=True)

    def backup(self, stats: Stage) -> Array:
        log = jnp.log(2 * stats.states * stats.actions * (stats.episode + 1) / self.delta)
        reward_radius = 0 if self.knows_rewards else self.scale * jnp.sqrt(4 * log / stats.visits)
        transition_radius = self.scale * jnp.sqrt(4 * stats.states * log / stats.moves)
        return backup(stats.reward + reward_radius, stats.best_within(stats.next_values, transition_radius))
