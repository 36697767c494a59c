"""REINFORCE with one softmax per stage and state."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from ucbvi_jax import checks
from ucbvi_jax.agents.base import DEPENDS_ON_ORDER, Agent
from ucbvi_jax.batched.episode import Episode
from ucbvi_jax.batched.parameters import built_in
from ucbvi_jax.batched.policies import Stochastic
from ucbvi_jax.batched.tables import total
from ucbvi_jax.batched.task import Plan, Task
from ucbvi_jax.core.formulas import best_value


class Memory(NamedTuple):
    logits: Array
    optimiser_state: Any


@built_in
class PolicyGradient(Agent):
    """`optimizer` is an optax optimiser's name, a function from a learning rate to one, or a finished one."""

    learning_rate: float = 0.1  # not used by a finished optimiser
    optimizer: Any = "sgd"
    why_no_leaps = DEPENDS_ON_ORDER
    rounds_by_block_size = True
    larger_scale_explores_more = False  # its scale is the learning rate, and a larger one commits sooner

    def __post_init__(self) -> None:
        checks.number("learning_rate", self.learning_rate)
        self._optimiser(self.learning_rate)

    def with_scale(self, scale: float) -> Agent:
        if hasattr(self.optimizer, "update"):
            raise ValueError("a finished optimiser has no learning rate to tune: pass optax.adam, not optax.adam(0.1)")
        return self.replace(learning_rate=scale)

    def init(self, task: Task) -> Memory:
        logits = task.pair_table()
        state = jax.vmap(lambda rate, logits: self._optimiser(rate).init(logits), -1, -1)(self.learning_rate, logits)
        return Memory(logits, state)

    def plan(self, memory: Memory, task: Task) -> Plan:
        logits = task.mask(memory.logits)
        weights = jnp.exp(logits - best_value(jnp.unstack(logits, axis=1))[:, None])
        return Plan(Stochastic(weights / total(jnp.unstack(weights, axis=1))[:, None]))

    def learn(self, memory: Memory, task: Task, plan: Plan, episode: Episode) -> Memory:
        assert isinstance(plan.policy, Stochastic)
        returns = task.loop.scan(
            lambda later, r: (later + r,) * 2, jnp.zeros_like(episode.rewards[0]), episode.rewards, reverse=True
        )[1]
        here = episode.states[:, None, None] == jnp.arange(task.states)[:, None]
        played = episode.actions[:, None, None] == jnp.arange(task.actions)[:, None, None]
        # Optax descends, so this is minus the gradient of the sum over h of return_h * ln pi(a_h | s_h).
        descent = jnp.where(here, returns[:, None, None] * (plan.policy.probabilities - played), 0)

        def step(rate: Any, gradient: Array, memory: Memory) -> Memory:
            update, state = self._optimiser(rate).update(gradient, memory.optimiser_state, memory.logits)
            return Memory(memory.logits + update, state)

        # One run at a time, so that an optimiser's norms do not mix runs.
        return jax.vmap(step, -1, -1)(self.learning_rate, descent, memory)

    def _optimiser(self, rate: Any) -> Any:
        import optax

        found = getattr(optax, self.optimizer, None) if isinstance(self.optimizer, str) else self.optimizer
        optimiser = found(rate) if callable(found) else found
        if not isinstance(optimiser, optax.GradientTransformation):
            raise ValueError(f'{self.optimizer!r} is not an optax optimiser such as "sgd" or "adam"')
        return optimiser
