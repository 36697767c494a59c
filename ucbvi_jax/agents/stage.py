"""What a planner sees of one stage of one run, and how a formula over it reaches all the runs of a block."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from ucbvi_jax.agents.model import Model
from ucbvi_jax.batched.one_run import Draws, on_block
from ucbvi_jax.batched.parameters import per_run
from ucbvi_jax.batched.task import Task
from ucbvi_jax.bonuses import Stats


@dataclass(frozen=True)
class Stage(Stats):
    """The fields of `Stats`, and the rest of the empirical model. What is not read is never computed or stored."""

    tried: Array  # (S, A): whether the pair has been visited
    moves: Array  # (S, A): `visits`, less those whose transition was not counted
    reward: Array  # (S, A): the known mean reward, or the mean of those seen (0 before the first)
    expected_value: Array  # (S, A): P^ V_{h+1}, and 0 for untried pairs
    available: Array  # (S, A): which actions may be played
    random: Draws
    _run: "_RunView"

    @functools.cached_property
    def reward_variance(self) -> Array:
        """(S, A): of the rewards seen. It is 0 if the agent knows the rewards."""
        return self._run.pairs(lambda model, task, h: model.reward_variance(task, h))

    @functools.cached_property
    def counts(self) -> Array:
        """(S, A, S): N_h(s, a, s') as floats."""
        return self._run.counts()

    @property
    def transitions(self) -> Array:
        """(S, A, S): P^, with rows of 0 for untried pairs. `expect` is faster, where it will do."""
        return self.counts / self.moves[..., None]

    def best_within(self, values: Array, radius: Array) -> Array:
        """(S, A): the largest mean of `values` (S,) within an L1 `radius` of P^, which is uniform for untried pairs."""
        block = self._run
        own = block.per_state(values), jnp.broadcast_to(radius, self.visits.shape).astype(float).T
        return on_block(Model.best_within, own[1].shape, block.run, (block.model, block.task, block.stage), *own).T

    def variance_of(self, values: Array) -> Array:
        """(S, A): the variance of `values` (S,) at the next state, under P^."""
        return self._run.pairs(lambda model, task, h, f: model.variance(task, h, f, model.mean(task, h, f)), values)


@dataclass(frozen=True)
class _RunView:
    """One run's way to the tables of its block."""

    model: Model
    task: Task
    stage: Array
    run: Array

    def pairs(self, table: Callable[..., Array], *values: Array) -> Array:
        """(S, A): this run's part of `table(model, task, stage, *values)`, for `values` that are each (S,)."""
        shape, block = (self.task.actions, self.task.states), (self.model, self.task, self.stage)
        return on_block(table, shape, self.run, block, *map(self.per_state, values)).T

    def per_state(self, values: Array) -> Array:
        if jnp.shape(values) not in ((), (self.task.states,)):
            raise ValueError(
                f"expected a value for each of {self.task.states} states, not the shape {jnp.shape(values)}"
            )
        return jnp.broadcast_to(values, self.task.states).astype(float)

    def counts(self) -> Array:
        S, A, block = self.task.states, self.task.actions, (self.task.storage, self.model.counts, self.stage)
        return on_block(lambda storage, *at: storage.dense(*at).astype(float), (S, A, S), self.run, block)


def on_each_run(
    formula: Callable[..., Any], agent: Any, model: Model, task: Task, stage: Array, next_values: Array, *others: Array
) -> Any:
    """`formula(agent, Stage, *others)` for every run. Values go in as (S, runs); (S, A) comes out as (A, S, runs)."""
    mean, tries = model.expect(task, stage, next_values), model.tries(stage)
    by_pair = {
        "visits": jnp.maximum(tries, 1),
        "moves": jnp.maximum(model.moves_from(stage), 1),
        "tried": tries > 0,
        "available": task.mask(tries, stage) > -jnp.inf,
        "reward": jnp.broadcast_to(model.reward(task, stage), tries.shape),
        "expected_value": mean,
        "variance": model.variance(task, stage, next_values, mean),
    }
    by_state = {"next_values": next_values, "next_visits": model.next_visits(task, stage)}
    sizes, numbers = (task.states, task.actions, task.horizon), (task.episodes, task.episode + 1.0)

    def one_run(
        agent: Any, run: Array, numbers: tuple[Array, Array], tables: dict[str, Any], others: tuple[Array, ...]
    ) -> Any:
        block = _RunView(model, task, stage, run)
        seen = Stage(
            *sizes,
            *numbers,
            stage,
            **{name: table.T for name, table in tables.items()},
            expect=functools.partial(block.pairs, Model.mean),
            random=Draws(lambda: task.noise.fold(stage), run),
            _run=block,
        )
        return jax.tree.map(jnp.transpose, formula(agent, seen, *others))

    number_axes = tuple(0 if jnp.ndim(number) else None for number in numbers)  # each run may have its own
    for_all_runs = jax.vmap(one_run, (-1, 0, number_axes, -1, -1), -1)
    return for_all_runs(per_run(agent, task.runs), jnp.arange(task.runs), numbers, by_pair | by_state, others)


def as_q(table: Any, stats: Stats, source: str) -> Array:
    """What a user's formula gave, as a table (S, A) of floats."""
    S, A = shape = stats.states, stats.actions
    if jnp.ndim(table) > 2 or any(
        size not in (1, full) for size, full in zip(jnp.shape(table)[::-1], (A, S), strict=False)
    ):
        raise ValueError(f"{source} must have the shape (S, A), which is {shape} here, not {jnp.shape(table)}")
    return jnp.broadcast_to(table, shape).astype(float)
