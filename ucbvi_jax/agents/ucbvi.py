"""UCBVI: plan on the empirical model with a bonus, as in Kakade and Brantley's lecture."""

from typing import Any

from jax import Array

from ucbvi_jax import checks
from ucbvi_jax.agents.base import BonusAgent
from ucbvi_jax.agents.planner import Planner
from ucbvi_jax.agents.stage import Stage, as_q
from ucbvi_jax.batched.parameters import built_in
from ucbvi_jax.core.formulas import optimistic_backup

NO_CAP = 1e12  # stands for infinity, which would give NaN when multiplied by a count of 0


@built_in
class UCBVI(BonusAgent, Planner):
    """Q = min(r + b + P^ V, H). The defaults are the lecture's algorithm.

    Args:
        bonus: a function of `Stats`, by default the lecture's; `scale` and `delta` set the bonus's own.
        ties: "uniform" over the best actions, or "first".
        rewards: "known", or "learned" from those received.
        counts: "per_stage", or "pooled" over the stages.
        cap: the most that Q may be, and the value of an untried pair: "horizon", "reward_left" or "none".
        monotone: whether Q is also held to its previous value, as in Azar et al. 2017.
        changes_slowly: True lets it leap however the bonus uses `stats.episode`.
    """

    rewards: str = "known"
    counts: str = "per_stage"
    cap: str = "horizon"
    monotone: bool = False
    changes_slowly: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.one_of("cap", self.cap, ("horizon", "reward_left", "none"))

    def backup(self, stats: Stage) -> Array:
        cap = self.cap_at(stats.horizon, stats.stage)
        return optimistic_backup(stats.reward, self.bonus_in(stats), stats.expected_value, stats.tried, cap)

    def bonus_in(self, stats: Stage) -> Array:
        return as_q(self.bonus(stats), stats, "the bonus")

    def first_cap(self, horizon: int) -> float:
        return self.cap_at(horizon, 0)

    def cap_at(self, horizon: int, stage: Any) -> Any:
        return {"horizon": horizon, "reward_left": horizon - stage, "none": NO_CAP}[self.cap] * 1.0
