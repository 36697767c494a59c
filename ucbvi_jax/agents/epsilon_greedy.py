"""Exploration by dithering."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from ucbvi_jax import checks
from ucbvi_jax.agents.planner import Planner
from ucbvi_jax.agents.stage import Stage
from ucbvi_jax.batched.parameters import built_in
from ucbvi_jax.batched.policies import EvenSplit, Mixture
from ucbvi_jax.batched.task import Plan, Task
from ucbvi_jax.core.formulas import optimistic_backup


@built_in
class EpsilonGreedy(Planner):
    """UCBVI without a bonus, where each step is uniform with probability epsilon.

    Args:
        epsilon: None is N^(-1/3).
        rewards: "known", or "learned" from those received.
        counts: "per_stage", or "pooled" over the stages.
    """

    epsilon: float | None = None
    rewards: str = "known"
    counts: str = "per_stage"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.epsilon is not None:
            checks.number("epsilon", self.epsilon, most=1)

    def with_scale(self, scale: float) -> "EpsilonGreedy":
        return self.replace(epsilon=scale)

    def backup(self, stats: Stage) -> Array:
        return optimistic_backup(stats.reward, 0, stats.expected_value, stats.tried, cap=float(stats.horizon))

    def plan(self, memory: Any, task: Task) -> Plan:
        greedy = super().plan(memory, task)
        assert isinstance(greedy.policy, EvenSplit)
        epsilon = task.episodes ** (-1 / 3) if self.epsilon is None else self.epsilon
        return greedy._replace(policy=Mixture(greedy.policy, task.uniform(), jnp.full((1, 1, task.runs), epsilon)))
