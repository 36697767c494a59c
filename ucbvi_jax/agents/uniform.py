"""The agent that never learns."""

from typing import Any

from ucbvi_jax.agents.base import COUNTED_VISITS, Agent
from ucbvi_jax.batched.parameters import built_in
from ucbvi_jax.batched.task import Plan, Task


@built_in
class Uniform(Agent):
    """Every available action is equally likely."""

    why_no_leaps = None

    def float32_visits(self, horizon: int) -> float:
        return COUNTED_VISITS

    def plan(self, memory: Any, task: Task) -> Plan:
        return Plan(task.uniform())
