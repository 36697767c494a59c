"""Optimistic Q-learning (Jin et al. 2018)."""

from collections.abc import Callable
from typing import Any

from jax import Array

from ucbvi_jax import checks
from ucbvi_jax.agents.base import BonusAgent
from ucbvi_jax.agents.learner import Learner, Step
from ucbvi_jax.batched.parameters import built_in
from ucbvi_jax.bonuses import JinHoeffding
from ucbvi_jax.core.formulas import backup


@built_in
class QLearning(BonusAgent, Learner):
    """Q starts at H, and moves towards r + V(s') + b at the rate (H + 1) / (H + n).

    Args:
        bonus: a function of `Stats` that needs no model; `scale` and `delta` set the bonus's own.
        ties: "uniform" over the best actions, or "first".
        bonus_in_target: False learns without the bonus and adds it afterwards, as in the UCBMQ paper's experiment.
    """

    bonus: Callable[..., Any] = JinHoeffding()
    bonus_in_target: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.flag("bonus_in_target", self.bonus_in_target)

    def start(self, horizon: int, reward_left: Array) -> Any:
        return horizon if self.bonus_in_target else (reward_left, 0)

    def value_cap(self, horizon: int, reward_left: Array) -> Any:
        return horizon if self.bonus_in_target else reward_left

    def update(self, step: Step, q: Array, *without_bonus: Array) -> Any:
        rate = (step.horizon + 1) / (step.horizon + step.visits)
        target, bonus = backup(step.reward, step.next_value), self.bonus(step)
        if self.bonus_in_target:
            return (1 - rate) * q + rate * (target + bonus)
        plain_q = (1 - rate) * without_bonus[0] + rate * target
        return plain_q + bonus, plain_q
