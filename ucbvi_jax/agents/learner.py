"""Agents without a model. Each is one formula: the update of the pair that was just played."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from ucbvi_jax import checks
from ucbvi_jax.agents.base import DEPENDS_ON_ORDER, Agent
from ucbvi_jax.batched.episode import Episode
from ucbvi_jax.batched.one_run import Draws
from ucbvi_jax.batched.parameters import built_in, per_run
from ucbvi_jax.batched.task import Plan, Task
from ucbvi_jax.bonuses import Stats
from ucbvi_jax.core.formulas import TIE_RULES


@dataclass(frozen=True)
class Step:
    """One step of one run; every field is a single number. A bonus that needs no model takes it for `Stats`."""

    states: int
    actions: int
    horizon: int
    episodes: Array  # N
    episode: Array  # this episode's number, from 1
    stage: Array  # h, from 0
    visits: Array  # N_h(s, a) as a float, this visit included
    reward: Array
    next_value: Array  # V_{h+1}(s'): the best Q there, held to the learner's `value_cap`. V_H is 0
    random: Draws

    @property
    def reward_left(self) -> Array:
        return self.horizon - self.stage

    def __getattr__(self, name: str) -> Any:
        if name in Stats.__annotations__:
            raise ValueError(f"the bonus reads stats.{name}, which an agent without a model does not have")
        raise AttributeError(f"a step has no {name}, only {', '.join(Step.__annotations__)} and reward_left")


class Memory(NamedTuple):
    visits: Array
    tables: tuple[Array, ...]  # Q, and whatever else the learner keeps for each pair


@built_in
class Learner(Agent):
    """Subclass this and write `update`, for one pair of one run. The library keeps the tables and acts greedily on Q.

    A subclass may set `ties` to "first", or declare it as a field.
    """

    ties = "uniform"
    why_no_leaps = DEPENDS_ON_ORDER
    rounds_by_block_size = True

    def update(self, step: Step, q: Array, *others: Any) -> Any:
        """The pair's new Q. If `start` gave further entries, they follow `q` here and in what is returned."""
        raise NotImplementedError(f"{type(self).__name__} needs a method update(self, step, q)")

    def start(self, horizon: int, reward_left: Array) -> Any:
        """A pair's first Q, or a tuple of it and further entries. Each is a number, or (J,) for an ensemble."""
        return reward_left

    def value_cap(self, horizon: int, reward_left: Array) -> Any:
        """The most that V may be at a stage with this much reward left."""
        return reward_left

    def __post_init__(self) -> None:
        checks.one_of("tie rule", self.ties, TIE_RULES)

    def init(self, task: Task) -> Memory:
        def table(first: Array) -> Array:
            """From (H, runs) or (H, J, runs)."""
            return jnp.broadcast_to(
                first[..., None, None, :], (*first.shape[:-1], task.actions, task.states, task.runs)
            )

        entries = self._by_stage(lambda own, left: _floats(own.start(task.horizon, left)), task)
        return Memory(task.pair_table(0, task.count_type), tuple(map(table, entries)))

    def plan(self, memory: Memory, task: Task) -> Plan:
        return task.greedy(memory.tables[0], self.ties)

    def learn(self, memory: Memory, task: Task, plan: Plan, episode: Episode) -> Memory:
        # Stage h reads stage h + 1 before that is updated, so the whole episode can be learned at once.
        assert plan.values is not None
        visits = episode.add(memory.visits, 1)
        caps = self._by_stage(lambda own, left: jnp.asarray(own.value_cap(task.horizon, left), float), task)
        next_values = episode.read_next(jnp.minimum(plan.values, caps[:, None]))
        numbers = episode.read(visits).astype(float), episode.rewards, next_values
        updated = on_each_step(Learner._checked_update, self, task, *numbers, *map(episode.read, memory.tables))
        return Memory(visits, tuple(map(episode.write, memory.tables, updated)))

    def _checked_update(self, step: Step, *old: Array) -> tuple[Array, ...]:
        new, shapes = _floats(self.update(step, *old)), [entry.shape for entry in old]
        if [entry.shape for entry in new] != shapes:
            raise ValueError(f"{type(self).__name__}.update must return entries of the shapes it was given: {shapes}")
        return new

    def _by_stage(self, function: Any, task: Task) -> Any:
        """`function(agent, reward left)` as (H, ..., runs)."""
        for_runs = jax.vmap(function, (-1, None), -1, axis_size=task.runs)
        return jax.vmap(for_runs, (None, 0))(per_run(self, task.runs), task.reward_left(1))


def on_each_step(
    formula: Callable[..., Any], agent: Any, task: Task, visits: Array, rewards: Array, values: Array, *entries: Array
) -> tuple[Array, ...]:
    """`formula(agent, Step, *entries)` for every step of an episode. All arrays are (H, runs) or (H, J, runs)."""
    H, runs = task.horizon, task.runs

    # Stages and runs are mapped as one axis, so that random numbers are drawn for all of them at once.
    def joined(table: Array) -> Array:
        return jnp.moveaxis(table, 0, -2).reshape(*table.shape[1:-1], H * runs)

    def parted(table: Array) -> Array:
        return jnp.moveaxis(table.reshape(*table.shape[:-1], H, runs), -2, 0)

    def one_step(
        numbers: Any, agent: Any, stage: Array, visits: Array, reward: Array, value: Array, *entries: Array
    ) -> Any:
        random = Draws(lambda: jax.tree.map(joined, task.noise.fold(jnp.arange(H)[:, None])), stage)
        step = Step(task.states, task.actions, H, numbers[0], numbers[1], stage, visits, reward, value, random)
        return _floats(formula(agent, step, *entries))

    by_step = jax.tree.map(lambda number: jnp.broadcast_to(number, (H, *number.shape)), per_run(agent, runs))
    stages = jnp.broadcast_to(jnp.arange(H)[:, None], (H, runs))
    arguments = jax.tree.map(joined, (by_step, stages, visits, rewards, values, *entries))
    # N and the episode number are shared by the block, unless each run has its own.
    numbers = [jnp.tile(number, H) if jnp.ndim(number) else number for number in (task.episodes, task.episode + 1.0)]
    axes = [0 if jnp.ndim(number) else None for number in numbers], *[-1] * len(arguments)
    return tuple(map(parted, jax.vmap(one_step, axes, -1)(numbers, *arguments)))


def _floats(entries: Any) -> tuple[Array, ...]:
    return tuple(jnp.asarray(entry, float) for entry in (entries if isinstance(entries, tuple) else (entries,)))
