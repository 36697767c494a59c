"""Posterior sampling (Osband, Russo and Van Roy 2013): draw an MDP, solve it, follow its policy."""

import jax.numpy as jnp
from jax import Array

from ucbvi_jax import checks
from ucbvi_jax.agents.base import DRAWS_AFRESH, Agent
from ucbvi_jax.agents.model import Model
from ucbvi_jax.batched.episode import Episode
from ucbvi_jax.batched.parameters import built_in
from ucbvi_jax.batched.storage import TransitionTable
from ucbvi_jax.batched.tables import plane, softmax
from ucbvi_jax.batched.task import Plan, Task
from ucbvi_jax.core.formulas import backup


@built_in
class PSRL(Agent):
    """Dirichlet(concentration / S) transitions; normal-gamma rewards with mean, variance and pseudo-count 1.

    Args:
        concentration: the prior's total weight on the next states of a pair.
        counts: "pooled" over the stages, or "per_stage".
    """

    concentration: float = 1.0
    counts: str = "pooled"
    why_no_leaps = DRAWS_AFRESH

    def __post_init__(self) -> None:
        checks.number("concentration", self.concentration, above=True)
        checks.one_of("counts", self.counts, ("per_stage", "pooled"))

    @property
    def pools_stages(self) -> bool:
        return self.counts == "pooled"

    @property
    def needs_all_successors(self) -> bool:
        return True

    def float32_visits(self, horizon: int) -> float:
        return 2**20  # the rewards' scatter is a difference of two sums that grow with the visits

    def with_scale(self, scale: float) -> Agent:
        return self.replace(concentration=scale)

    def init(self, task: Task) -> Model:
        return Model.empty(task, self.pools_stages, squares=True)

    def plan(self, memory: Model, task: Task) -> Plan:
        transitions, rewards = self.sample(memory, task)
        return task.backward_induction(
            lambda h, values: backup(plane(rewards, h), task.storage.weighted_sum(transitions, h, values))
        )

    def learn(self, memory: Model, task: Task, plan: Plan, episode: Episode) -> Model:
        return memory.record(episode)

    def sample(self, model: Model, task: Task) -> tuple[TransitionTable, Array]:
        """Transitions and mean rewards from the posterior."""
        assert model.reward_sums is not None and model.squared_rewards is not None
        counts, n = task.storage.fetch(model.counts), model.visits.astype(float)
        S, padding = task.states, counts.shape[1] - task.states
        shapes = jnp.concatenate([counts[:, :S] + self.concentration / S, 1 + n[:, None] / 2], axis=1)
        logs = task.noise.fold(0).log_gamma(shapes)
        # A Dirichlet draw is a row of gamma draws, divided by its sum.
        transitions = jnp.pad(softmax(logs[:, :S], axis=1), [(0, 0), (0, padding), (0, 0), (0, 0), (0, 0)])

        # The prior's mean counts as one more observed reward of 1.
        mean = (1 + model.reward_sums.value) / (1 + n)
        scatter = jnp.maximum(1 + model.squared_rewards.value - (1 + n) * mean**2, 0)
        precision = jnp.exp(logs[:, S]) / (1 + scatter / 2)
        rewards = mean + task.noise.fold(1).normal(*n.shape[:-1]) / jnp.sqrt((1 + n) * precision)
        return task.storage.store(transitions), rewards
