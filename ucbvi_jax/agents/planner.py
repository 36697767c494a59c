"""Agents that plan on their empirical model. Each is one formula: a stage's backup."""

import functools
import inspect
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from ucbvi_jax import checks
from ucbvi_jax.agents.base import COUNTED_VISITS, Agent
from ucbvi_jax.agents.model import Model, NoSquares
from ucbvi_jax.agents.stage import Stage, as_q, on_each_run
from ucbvi_jax.batched.episode import Episode
from ucbvi_jax.batched.parameters import built_in
from ucbvi_jax.batched.tables import plane
from ucbvi_jax.batched.task import Backup, Plan, Task
from ucbvi_jax.core.formulas import TIE_RULES


class Memory(NamedTuple):
    model: Model
    previous_q: Array | None  # kept only by a monotone planner


@built_in
class Planner(Agent):
    """Subclass this and write `backup`, for one stage of one run. The library counts, plans and acts greedily.

    A subclass may set these, or declare them as fields:

    - `rewards`: "known", or "learned" from those received.
    - `counts`: "per_stage", or "pooled" over the stages.
    - `ties`: "uniform" over the best actions, or "first".
    - `monotone`: whether Q is held to its value in the previous episode.
    - `counts_last_move`: whether the transition of an episode's last step is counted, which matters if pooled.
    """

    rewards = "known"
    counts = "per_stage"
    ties = "uniform"
    monotone = False
    counts_last_move = True

    def backup(self, stats: Stage) -> Any:
        """Q_h, (S, A), from what is known of stage h. V_h is its maximum over the available actions.

        Each further parameter that you name is a further value function at stage h + 1: it is (S,), and 0 after the
        last stage. Return them for stage h after Q, each as (S,), or as (S, A) to take it at the greedy action.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a method backup(self, stats)")

    def value_cap(self, horizon: int) -> float | None:
        """The most that V may be, for an agent that caps V and not Q."""
        return None

    def bonus_in(self, stats: Stage) -> Array | None:
        """The bonus within `backup`, if `watch` is to show it."""
        return None

    def __post_init__(self) -> None:
        checks.one_of("rewards", self.rewards, ("known", "learned"))
        checks.one_of("counts", self.counts, ("per_stage", "pooled"))
        checks.one_of("tie rule", self.ties, TIE_RULES)
        checks.flag("monotone", self.monotone)
        checks.flag("changes_slowly", self.changes_slowly)

    @property
    def knows_rewards(self) -> bool:
        return self.rewards == "known"

    @property
    def pools_stages(self) -> bool:
        return self.counts == "pooled"

    @property
    def why_no_leaps(self) -> str | None:
        only_counts = type(self).learn is Planner.learn
        return None if only_counts else "it has a `learn` of its own; if that only counts, set why_no_leaps = None"

    def float32_visits(self, horizon: int) -> float:
        return COUNTED_VISITS

    def init(self, task: Task) -> Any:
        return Memory(self.empty_model(task), task.pair_table(jnp.inf) if self.monotone else None)

    def plan(self, memory: Any, task: Task) -> Plan:
        def stage(h: Array, *values: Array) -> Backup:
            backup = on_each_run(Planner._checked_backup, self, memory.model, task, h, *values)
            if self.monotone:
                return backup._replace(q=jnp.minimum(backup.q, plane(memory.previous_q, h)))
            return backup

        return task.backward_induction(stage, self.ties, self.value_cap(task.horizon), others=len(self._other_values))

    def learn(self, memory: Any, task: Task, plan: Plan, episode: Episode) -> Any:
        return Memory(memory.model.record(episode), plan.q if self.monotone else None)

    def empty_model(self, task: Task) -> Model:
        """It keeps squared rewards only if a trial of `backup` asks for their variance."""

        empty = functools.partial(Model.empty, task, self.pools_stages, last_move=self.counts_last_move)

        def trial() -> Any:
            model, zeros = empty(), jnp.zeros((task.states, task.runs))
            values = [zeros] * (1 + len(self._other_values))
            return on_each_run(Planner._checked_backup, self, model, task, jnp.int32(0), *values)

        try:
            if not self.knows_rewards:
                jax.eval_shape(trial)
        except NoSquares:
            return empty(squares=True)
        return empty()

    @property
    def _other_values(self) -> list[str]:
        return list(inspect.signature(self.backup).parameters)[1:]

    def _checked_backup(self, stats: Stage, *others: Array) -> Backup:
        source, returned = f"{type(self).__name__}.backup", self.backup(stats, *others)
        q, *others_now = returned if isinstance(returned, tuple) else (returned,)
        if len(others_now) != len(others):
            wanted = ", ".join(["Q", *self._other_values])
            raise ValueError(f"{source} must return {wanted}: one value function for each parameter after stats")
        checked = [
            table if jnp.shape(table) == (stats.states,) else as_q(table, stats, f"{name} from {source}")
            for name, table in zip(self._other_values, others_now, strict=True)
        ]
        return Backup(as_q(q, stats, f"Q from {source}"), self.bonus_in(stats), tuple(checked))
