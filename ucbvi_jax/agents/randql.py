"""RandQL (Tiapkin et al. 2023): Q-learning that explores through random learning rates."""

import jax.numpy as jnp
from jax import Array

from ucbvi_jax import checks
from ucbvi_jax.agents.learner import Learner, Step
from ucbvi_jax.batched.parameters import built_in
from ucbvi_jax.core.formulas import backup


@built_in
class RandQL(Learner):
    """An ensemble of tables learns at Beta-distributed rates, from targets mixed with the reward left.

    Args:
        scale: the prior's number of visits, n0, is scale / S.
        members: J, the size of the ensemble.
        inflation: kappa, which widens the rates' distribution.
    """

    scale: float = 1.0
    members: int = 10
    inflation: float = 1.0

    def __post_init__(self) -> None:
        checks.number("scale", self.scale, above=True)
        checks.number("inflation", self.inflation, above=True)
        object.__setattr__(self, "members", checks.whole_number("members", self.members))

    def start(self, horizon: int, reward_left: Array) -> tuple[Array, Array]:
        return reward_left, jnp.full(self.members, reward_left)

    def update(self, step: Step, q: Array, ensemble: Array) -> tuple[Array, Array]:
        prior_visits = self.scale / step.states
        visits = jnp.full(self.members, self.inflation * prior_visits + step.visits)
        trust = step.random.beta(visits, prior_visits)
        rate = step.random.beta((step.horizon + 1) / self.inflation, visits / self.inflation)
        target = trust * backup(step.reward, step.next_value) + (1 - trust) * step.reward_left
        ensemble += rate * (target - ensemble)
        return jnp.minimum(q, ensemble.max()), ensemble
