"""Optimistic posterior sampling (Tiapkin et al. 2022): the best of several sampled models, pair by pair."""

import dataclasses

import jax
import jax.numpy as jnp
from jax import Array

from ucbvi_jax import checks
from ucbvi_jax.agents.base import COUNTED_VISITS, DRAWS_AFRESH, Agent
from ucbvi_jax.agents.model import Model
from ucbvi_jax.batched.episode import Episode
from ucbvi_jax.batched.parameters import built_in
from ucbvi_jax.batched.tables import plane
from ucbvi_jax.batched.task import Plan, Task
from ucbvi_jax.core.formulas import backup, best_value

_TRANSITIONS, _REWARDS, _COINS = range(3)  # streams of random numbers


@built_in
class OPSRL(Agent):
    """A Dirichlet over the counts and a pseudo-state that is worth the reward left; Beta(1, 1) rewards.

    Args:
        scale: the pseudo-state's weight in the Dirichlet.
        members: J, how many models are drawn in each episode.
        counts: "pooled" over the stages, or "per_stage".
    """

    scale: float = 1.0
    members: int = 8
    counts: str = "pooled"
    why_no_leaps = DRAWS_AFRESH

    def __post_init__(self) -> None:
        checks.number("scale", self.scale, above=True)
        checks.one_of("counts", self.counts, ("per_stage", "pooled"))
        object.__setattr__(self, "members", checks.whole_number("members", self.members))

    @property
    def pools_stages(self) -> bool:
        return self.counts == "pooled"

    @property
    def sampled_models(self) -> int:
        return self.members

    def float32_visits(self, horizon: int) -> float:
        return COUNTED_VISITS

    def init(self, task: Task) -> Model:
        return Model.empty(task, self.pools_stages)

    def plan(self, memory: Model, task: Task) -> Plan:
        samples = self.sample(memory, task)

        def stage(h: Array, next_values: Array) -> Array:
            def q(rewards: Array, to_pseudo_state: Array, transitions: Array) -> Array:
                ahead = task.storage.weighted_sum(task.storage.store(transitions), h, next_values)
                return backup(plane(rewards, h), ahead + plane(to_pseudo_state, h) * (task.horizon - h - 1))

            return best_value(list(jax.vmap(q)(*samples)))

        return task.backward_induction(stage, value_cap=task.horizon)

    def learn(self, memory: Model, task: Task, plan: Plan, episode: Episode) -> Model:
        # A Beta posterior needs rewards of 0 or 1, so each reward is the chance of a coin.
        coins = task.noise.fold(_COINS).uniform(task.horizon) < episode.rewards
        return memory.record(dataclasses.replace(episode, rewards=coins.astype(float)))

    def sample(self, model: Model, task: Task) -> tuple[Array, Array, Array]:
        """Rewards, chances of the pseudo-state, and transitions. The first axis of each counts the members."""

        def for_each_member(table: Array) -> Array:
            return jnp.broadcast_to(table, (self.members, *table.shape))

        assert model.reward_sums is not None
        ones, visits = model.reward_sums.value, model.visits.astype(float)
        prior = jnp.broadcast_to(self.scale, visits.shape)[:, None]
        weights = jnp.concatenate([prior, task.storage.fetch(model.counts).astype(float)], axis=1)
        chances = task.noise.fold(_TRANSITIONS).dirichlet(for_each_member(weights), axis=2)
        rewards = task.noise.fold(_REWARDS).beta(for_each_member(1 + ones), 1 + visits - ones)
        return rewards, chances[:, :, 0], chances[:, :, 1:]
