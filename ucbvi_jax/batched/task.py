"""All that an agent may see: the sizes of the problem, its own episodes and, if it knows them, the rewards.

The last axis of every array is a block of independent runs. Formulas broadcast over it and never reduce it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from ucbvi_jax.batched import tables
from ucbvi_jax.batched.noise import Noise
from ucbvi_jax.batched.policies import EvenSplit, Policy, Stochastic, pack
from ucbvi_jax.batched.shapes import Sizes
from ucbvi_jax.batched.stages import StageLoop
from ucbvi_jax.batched.storage import Storage, TransitionTable
from ucbvi_jax.batched.tables import plane
from ucbvi_jax.core.formulas import best_actions, best_value


class Plan(NamedTuple):
    """An agent's decision for one episode. Fields that nothing reads are compiled away."""

    policy: Policy
    q: Array | None = None  # (H, A, S, runs)
    values: Array | None = None  # (H, S, runs)
    bonus: Array | None = None  # (H, A, S, runs), for the audit
    first_q: Array | None = None  # q[0], which is cheaper to keep than all of q


class Backup(NamedTuple):
    """One stage of a plan."""

    q: Array  # (A, S, runs)
    bonus: Array | None = None  # the part of Q that is bonus, for the audit
    others: tuple[Array, ...] = ()  # further value functions: (S, runs), or (A, S, runs) to be taken at the best action


@dataclass(frozen=True)
class Task:
    """The problem as a block of runs sees it, and the tools that make tables and plans."""

    states: int
    actions: int
    horizon: int
    runs: int
    episodes: Array  # N; (runs,) in `pure`
    episode: Array  # how many episodes came before this one; (runs,) when leaping and in `pure`
    noise: Noise  # fresh in every episode
    rewards: Array | None  # mean rewards in [0, 1], (stages, A, S, runs), if the agent knows them
    available: Array | None  # (stages, A, S, runs), or None if every action always is
    storage: Storage
    count_type: Any  # an integer type that no count of this job can overflow
    loop: StageLoop

    @property
    def sizes(self) -> Sizes:
        return Sizes(self.states, self.actions, self.horizon, self.runs)

    def state_table(self, fill: Any = 0.0) -> Array:
        """(H, S, runs), holding `fill`."""
        return jnp.full((self.horizon, self.states, self.runs), fill, float)

    def pair_table(self, fill: Any = 0.0, dtype: Any = float, pooled: bool = False) -> Array:
        """(H, A, S, runs), holding `fill`; with a single stage if `pooled`."""
        return jnp.full((1 if pooled else self.horizon, self.actions, self.states, self.runs), fill, dtype)

    def ensemble_table(self, members: int, fill: Any = 0.0, pooled: bool = False) -> Array:
        """(H, J, A, S, runs): a table per pair for each of J `members`."""
        return jnp.full((1 if pooled else self.horizon, members, self.actions, self.states, self.runs), fill, float)

    def transition_table(self, fill: Any = 0.0, dtype: Any = float, pooled: bool = False) -> TransitionTable:
        """One entry per (h, s, a, s'), to be used through `storage`."""
        shape = (1 if pooled else self.horizon, self.storage.slots, self.actions, self.states, self.runs)
        return self.storage.store(jnp.full(shape, fill, dtype))

    def reward_left(self, axes: int) -> Array:
        """H - h, shaped to broadcast against a table with this many axes."""
        return jnp.arange(self.horizon, 0, -1, dtype=float).reshape(-1, *[1] * (axes - 1))

    def mask(self, q: Array, stage: Any = None) -> Array:
        """`q`, of all stages or of one, with -inf for the unavailable actions."""
        if stage is not None:
            self.sizes.require(q, "A S runs", "a stage's Q")
        elif jnp.ndim(q) == 4:
            self.sizes.require(q, "H A S runs", "task.mask")
        if self.available is None:
            return q
        return jnp.where(self.available if stage is None else plane(self.available, stage), q, -jnp.inf)

    def greedy(self, q: Array, ties: str = "uniform") -> Plan:
        """Act greedily on a table (H, A, S, runs)."""
        self.sizes.require(q, "H A S runs", "task.greedy")
        q = self.mask(q)
        by_action = [q[:, action] for action in range(self.actions)]
        return Plan(EvenSplit(pack(best_actions(by_action, ties))), q, best_value(by_action), first_q=q[0])

    def uniform(self) -> EvenSplit:
        """Even over the available actions."""
        available = jnp.ones((1, self.actions, self.states, 1), bool) if self.available is None else self.available
        words = pack([available[:, action] for action in range(self.actions)])
        return EvenSplit(tuple(jnp.broadcast_to(word, (len(word), self.states, self.runs)) for word in words))

    def stochastic(self, probabilities: Array) -> Plan:
        """Act on a table (H, A, S, runs) of probabilities. Rows that are no distribution stop the simulation."""
        self.sizes.require(probabilities, "H A S runs", "task.stochastic")
        by_action = [probabilities[:, action] for action in range(self.actions)]
        allowed = self.mask(probabilities) >= 0
        valid = abs(tables.total(by_action) - 1) < 1e-4
        for action, probability in enumerate(by_action):
            valid &= allowed[:, action] | (probability == 0)
        return Plan(Stochastic(jnp.where(valid[:, None], probabilities, jnp.nan)))

    def backward_induction(
        self, backup: Callable[..., Any], ties: str = "uniform", value_cap: float | None = None, others: int = 0
    ) -> Plan:
        """Plan from the last stage to the first, and act greedily.

        Args:
            backup: `backup(h, V_{h+1})` gives Q_h, (A, S, runs), or a `Backup`. Values are (S, runs).
            ties: "uniform" over the best actions, or "first".
            value_cap: the most that V may be.
            others: how many further value functions `backup` takes after V_{h+1}. They are 0 after the last stage.
        """

        def stage(carry: tuple[Any, ...], h: Array) -> tuple[tuple[Any, ...], Plan]:
            values, scratch = carry
            result = backup(h, *values)
            q, bonus, other_values = Backup(*result) if isinstance(result, tuple) else Backup(result)
            scratch, by_action = self.loop.materialise(scratch, h, self.mask(q, h).astype(float))
            value = best_value(by_action) if value_cap is None else jnp.minimum(best_value(by_action), value_cap)
            best = best_actions(by_action, ties)
            values = (value, *(table if table.ndim == 2 else _at_best(table, best) for table in other_values))
            return (values, scratch), Plan(EvenSplit(pack(best)), jnp.stack(by_action), value, bonus)

        scratch = self.loop.scratch(self.actions, self.states, self.runs)
        last = ((jnp.zeros((self.states, self.runs), float),) * (1 + others), scratch)
        (_, scratch), plan = self.loop.scan(stage, last, self.loop.stages(self.horizon), reverse=True)
        return plan._replace(first_q=scratch[0].reshape(self.actions, self.states, self.runs))


jax.tree_util.register_dataclass(
    Task,
    data_fields=["episodes", "episode", "noise", "rewards", "available", "storage"],
    meta_fields=["states", "actions", "horizon", "runs", "count_type", "loop"],
)


def _at_best(table: Array, best: list[Array]) -> Array:
    """(S, runs): the mean of `table` over the actions that are played."""
    played = [jnp.where(chosen, table[action], 0) for action, chosen in enumerate(best)]
    return tables.total(played) / tables.total([chosen.astype(float) for chosen in best])
