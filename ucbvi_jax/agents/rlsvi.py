"""Randomised least-squares value iteration, in the tabular form of Russo 2019."""

import jax.numpy as jnp
from jax import Array

from ucbvi_jax import checks
from ucbvi_jax.agents.base import COUNTED_VISITS, DRAWS_AFRESH, Agent
from ucbvi_jax.agents.model import Model
from ucbvi_jax.batched.episode import Episode
from ucbvi_jax.batched.parameters import built_in
from ucbvi_jax.batched.tables import plane
from ucbvi_jax.batched.task import Plan, Task
from ucbvi_jax.core.formulas import backup


@built_in
class RLSVI(Agent):
    """Plan on the empirical model with N(0, scale^2 beta / (n + 1)) added to each reward."""

    scale: float = 1.0
    why_no_leaps = DRAWS_AFRESH

    def __post_init__(self) -> None:
        checks.number("scale", self.scale)

    def float32_visits(self, horizon: int) -> float:
        return COUNTED_VISITS

    def init(self, task: Task) -> Model:
        return Model.empty(task)

    def plan(self, memory: Model, task: Task) -> Plan:
        S, A, H = task.states, task.actions, task.horizon
        beta = S * H**3 / 2 * jnp.log(2.0 * H * S * A * (task.episode + 1))
        normals = task.noise.normal(H, A, S)

        def stage(h: Array, next_values: Array) -> Array:
            noise = self.scale * jnp.sqrt(beta) * plane(normals, h) / jnp.sqrt(memory.tries(h) + 1)
            return backup(memory.reward(task, h) + noise, memory.expect(task, h, next_values))

        return task.backward_induction(stage)

    def learn(self, memory: Model, task: Task, plan: Plan, episode: Episode) -> Model:
        return memory.record(episode)
