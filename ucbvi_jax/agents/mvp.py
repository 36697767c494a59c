"""MVP, monotonic value propagation, in the form of Zhang, Chen, Lee and Du 2024."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from ucbvi_jax import checks
from ucbvi_jax.agents.model import Model
from ucbvi_jax.agents.planner import Memory as PlannerMemory
from ucbvi_jax.agents.planner import Planner
from ucbvi_jax.agents.stage import Stage
from ucbvi_jax.batched.episode import Episode
from ucbvi_jax.batched.parameters import built_in
from ucbvi_jax.batched.tables import only_if
from ucbvi_jax.batched.task import Plan, Task
from ucbvi_jax.core.formulas import log_term, optimistic_backup


class Memory(NamedTuple):
    model: Model  # everything seen
    at_rebuild: Model  # each pair as it was when last rebuilt
    frozen: Model  # each pair's samples between its last two rebuilds, which is what the agent plans on


@built_in
class MVP(Planner):
    """A Bernstein bonus, on a model that is rebuilt from a pair's new samples whenever its visits reach 1, 2, 4, ...

    Args:
        scale: multiplies the bonus.
        delta: the chance of failure; None is 1 / (H N).
        rewards: "learned" from those received, or "known".
        counts: "per_stage", or "pooled" over the stages.
    """

    scale: float = 1.0
    delta: float | None = None
    rewards: str = "learned"
    counts: str = "per_stage"

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.number("scale", self.scale)
        if self.delta is not None:
            checks.number("delta", self.delta, most=1, above=True)

    def backup(self, stats: Stage) -> Array:
        H, N, n = stats.horizon, stats.episodes, stats.visits
        log = log_term(stats.states, stats.actions, H, N, self.delta) + math.log(200 * H) + jnp.log(N)
        for_values = 460 / 9 * jnp.sqrt(stats.variance * log / n)
        for_reward = 2 * math.sqrt(2) * jnp.sqrt(stats.reward_variance * log / n)
        bonus = self.scale * (for_values + for_reward + 544 / 9 * H * log / n)
        return optimistic_backup(stats.reward, bonus, stats.expected_value, stats.tried, float(H))

    def first_cap(self, horizon: int) -> float:
        return horizon

    @property
    def why_no_leaps(self) -> str | None:
        return None if type(self).learn is MVP.learn else super().why_no_leaps

    def next_change(self, visits: Array, memory: Memory) -> Array:
        return (1 << _binary_digits(visits)).astype(float)

    def init(self, task: Task) -> Memory:
        return Memory(*[self.empty_model(task)] * 3)

    def plan(self, memory: Memory, task: Task) -> Plan:
        return super().plan(PlannerMemory(memory.frozen, None), task)

    def learn(self, memory: Memory, task: Task, plan: Plan, episode: Episode) -> Memory:
        model = memory.model.record(episode)
        # A pooled count may pass a power of two without landing on it.
        due = _binary_digits(model.visits) > _binary_digits(memory.at_rebuild.visits)

        def rebuild(old: tuple[Model, Model]) -> tuple[Model, Model]:
            at_rebuild, frozen = old
            new_samples = jax.tree.map(jnp.subtract, model, at_rebuild)
            return model.where(task, due, at_rebuild), new_samples.where(task, due, frozen)

        return Memory(model, *only_if(due.any(), rebuild, memory[1:]))


def _binary_digits(counts: Array) -> Array:
    whole = counts.astype(int)
    return 8 * whole.dtype.itemsize - lax.clz(whole)
