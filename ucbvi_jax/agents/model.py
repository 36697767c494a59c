"""The counts of a model-based agent, and the estimates they give."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from ucbvi_jax.batched.episode import Episode
from ucbvi_jax.batched.leap import Flow, Leap
from ucbvi_jax.batched.storage import TransitionTable
from ucbvi_jax.batched.tables import plane, set_plane, sum_rows, total, write
from ucbvi_jax.batched.task import Task

Function = Callable[[Array], Array]


class Sum(NamedTuple):
    """A table of running sums with their rounding errors, since plain float32 stops adding after 2^24 terms."""

    value: Array
    error: Array

    def add(self, episode: Episode, terms: Array) -> "Sum":
        error = episode.add(self.error, terms)
        old, pending = episode.read(self.value), episode.read(error)
        new = old + pending
        visited = episode.visited(error)  # steps that meet in an entry write the same, so their order is free
        return Sum(write(self.value, visited, new), write(error, visited, pending - (new - old)))


class NoSquares(ValueError):
    """The variance of rewards was asked of a model that does not keep their squares."""


class Model(NamedTuple):
    """The counts of a block of runs. Estimates are for one stage, as (A, S, runs)."""

    counts: TransitionTable  # N_h(s, a, s')
    visits: Array  # N_h(s, a)
    state_visits: Array | None  # N_h(s), kept only if pooling would lose it
    reward_sums: Sum | None  # None if the rewards are known
    squared_rewards: Sum | None = None
    moves: Array | None = None  # the visits whose transition was counted, if those are not all

    @staticmethod
    def empty(task: Task, pooled: bool = False, squares: bool = False, last_move: bool = True) -> "Model":
        """A model that has seen nothing.

        Args:
            task: The problem.
            pooled: Whether all stages share their counts.
            squares: Whether to keep squared rewards, for `reward_variance`.
            last_move: Whether the transition of an episode's last step is counted.
        """
        zeros, learns_rewards = task.pair_table(pooled=pooled), task.rewards is None
        return Model(
            counts=task.transition_table(0, task.count_type, pooled),
            visits=task.pair_table(0, task.count_type, pooled),
            state_visits=task.state_table().astype(task.count_type) if pooled else None,
            reward_sums=Sum(zeros, zeros) if learns_rewards else None,
            squared_rewards=Sum(zeros, zeros) if learns_rewards and squares else None,
            moves=None if last_move else task.pair_table(0, task.count_type, pooled),
        )

    @staticmethod
    def within(memory: Any) -> "Model | None":
        """The only model in an agent's memory, or among several the field `model`. None if that is not clear."""
        models = Model.all_within(getattr(memory, "model", None)) or Model.all_within(memory)
        return models[0] if len(models) == 1 else None

    @staticmethod
    def all_within(memory: Any) -> list["Model"]:
        parts = jax.tree.leaves(memory, is_leaf=lambda part: isinstance(part, Model))
        return [part for part in parts if isinstance(part, Model)]

    def record(self, episode: Episode | Leap) -> "Model":
        """The model after an episode, or after a leap of many."""
        if isinstance(episode, Leap):
            return episode.fold(Model._with_flow, self)
        counted = 1 if self.moves is None else episode.stages < len(episode.states) - 1
        return Model(
            episode.add(self.counts, counted),
            episode.add(self.visits, 1),
            None if self.state_visits is None else episode.add(self.state_visits, 1),
            None if self.reward_sums is None else self.reward_sums.add(episode, episode.rewards),
            None if self.squared_rewards is None else self.squared_rewards.add(episode, episode.rewards**2),
            None if self.moves is None else episode.add(self.moves, counted),
        )

    def where(self, task: Task, chosen: Array, other: "Model") -> "Model":
        """This model at the `chosen` pairs, (H, A, S, runs), and `other` at the rest. It freezes or refreshes pairs."""
        counts = jnp.where(chosen[:, None], task.storage.fetch(self.counts), task.storage.fetch(other.counts))
        by_pair = [(model.visits, model.reward_sums, model.squared_rewards, model.moves) for model in (self, other)]
        visits, *others = jax.tree.map(lambda ours, theirs: jnp.where(chosen, ours, theirs), *by_pair)
        return Model(task.storage.store(counts), visits, other.state_visits, *others)

    def tries(self, stage: Any) -> Array:
        """N_h(s, a) as a float."""
        return plane(self.visits, stage).astype(float)

    def moves_from(self, stage: Any) -> Array:
        """How many transitions of each pair were counted."""
        return self.tries(stage) if self.moves is None else plane(self.moves, stage).astype(float)

    def reward(self, task: Task, stage: Any) -> Array:
        """The known mean reward, or the mean of those seen (0 before the first)."""
        if task.rewards is not None:
            return plane(task.rewards, stage)
        assert self.reward_sums is not None
        return plane(self.reward_sums.value, stage) / jnp.maximum(self.tries(stage), 1)

    def reward_variance(self, task: Task, stage: Any) -> Array:
        """The variance of the rewards seen, or 0 if they are known."""
        if task.rewards is not None:
            return jnp.zeros_like(self.tries(stage))
        if self.squared_rewards is None:
            raise NoSquares("the variance of rewards needs Model.empty(task, squares=True)")
        mean_square = plane(self.squared_rewards.value, stage) / jnp.maximum(self.tries(stage), 1)
        return jnp.maximum(mean_square - self.reward(task, stage) ** 2, 0)

    def expect(self, task: Task, stage: Any, next_values: Array) -> Array:
        """P^ V_{h+1} for values (S, runs), where V_H must be 0. It is 0 for untried pairs."""
        if task.horizon == 1:
            return jnp.zeros_like(self.tries(stage))
        return self._average(task, stage, next_values, zero=stage == task.horizon - 1)

    def mean(self, task: Task, stage: Any, values: Array) -> Array:
        """P^ f for any values (S, runs), also at the last stage. It is 0 for untried pairs."""
        # Only the part that varies has to be summed. For Azar's correction term that is almost always nothing.
        least = values.min(0)
        varying = self._average(task, stage, values - least, zero=(values.max(0) == least).all())
        return jnp.where(self.moves_from(stage) > 0, least + varying, 0)

    def variance(self, task: Task, stage: Any, values: Array, mean: Array) -> Array:
        """The variance under P^ of values (S, runs) whose `mean` is given."""
        return self._average(task, stage, values, lambda value: (value - mean) ** 2)

    def best_within(self, task: Task, stage: Any, values: Array, radius: Array) -> Array:
        """The largest mean of `values` within an L1 `radius` of P^, or of the uniform distribution if there is no P^.

        Half the radius moves from the worst next states to the best. By duality the mean is then the least, over
        levels t, of E max(V, t) + (radius / 2) (max V - t). The next states' own values are the levels to try.
        """
        best, moved = values.max(0), radius / 2

        def seen(slot: Array, least: Array) -> Array:
            level = task.storage.at_slot(values, stage, slot)
            raised = self._average(task, stage, values, lambda value: jnp.maximum(value, level))
            return jnp.minimum(least, raised + moved * (best - level))

        at_most_best = jnp.broadcast_to(best, radius.shape)
        if_seen = lax.fori_loop(0, task.storage.slots, seen, at_most_best)
        is_seen, raised = self.moves_from(stage) > 0, sum_rows(jnp.maximum(values[:, None], values)) / task.states

        def unseen(state: Array, least: Array) -> Array:
            return jnp.minimum(least, plane(raised, state) + moved * (best - plane(values, state)))

        if_unseen = lax.fori_loop(0, jnp.where(is_seen.all(), 0, task.states), unseen, at_most_best)
        return jnp.where(is_seen, if_seen, if_unseen)

    def next_visits(self, task: Task, stage: Array) -> Array:
        """(S, runs): N_{h+1}(s), and 0 after the last stage."""
        if self.state_visits is not None:
            visits = plane(self.state_visits, stage + 1)
        else:
            visits = total([plane(self.visits, stage + 1, action) for action in range(task.actions)])
        return jnp.where(stage + 1 < task.horizon, visits.astype(float), 0)

    def _with_flow(self, flow: Flow) -> "Model":
        def plus(table: Array, more: Array) -> Array:
            stage = flow.stage if len(table) > 1 else 0
            return set_plane(table, stage, plane(table, stage) + more)

        counted = 1 if self.moves is None else ~flow.is_last
        sums, squares = self.reward_sums, self.squared_rewards  # in float64, they need no error term
        return Model(
            TransitionTable(plus(self.counts.entries, flow.counts * counted)),
            plus(self.visits, flow.tries),
            None if self.state_visits is None else plus(self.state_visits, total(list(flow.tries))),
            None if sums is None else Sum(plus(sums.value, flow.reward_sums), sums.error),
            None if squares is None else Sum(plus(squares.value, flow.squared_rewards), squares.error),
            None if self.moves is None else plus(self.moves, flow.tries * counted),
        )

    def _average(self, task: Task, stage: Any, values: Array, of: Function = jnp.asarray, zero: Any = None) -> Array:
        return task.storage.weighted_sum(self.counts, stage, values, of, zero) / jnp.maximum(self.moves_from(stage), 1)
