"""Taking measures inside the loops. A simulation without measures contains none of this."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ucbvi_jax.agents import Agent
from ucbvi_jax.batched.episode import Episode
from ucbvi_jax.batched.policies import Policy
from ucbvi_jax.batched.task import Task
from ucbvi_jax.engine.kernel.config import KernelConfig
from ucbvi_jax.engine.kernel.device_mdp import DeviceMDP
from ucbvi_jax.measures import Measure, Moment, Reading, Stretch, Switches, Total, Visits


class MeasureState(NamedTuple):
    """What a block keeps for its measures. Whatever none of them needs is None."""

    policy: Policy | None  # the latest, to see switches
    visits: Array | None
    taken: Array  # how many recorded episodes have been read, if runs advance together
    readings: list[Array]  # (T, ..., runs) for each reading. They must come last: the runtime finds them by position


class Measuring(NamedTuple):
    """The measures of a job, and its recorded episodes."""

    measures: tuple[Measure, ...]
    points: Any

    @staticmethod
    def of(measures: Iterable[Measure], points: np.ndarray) -> "Measuring | None":
        numbers_as_floats = jax.tree.map(np.float64, tuple(measures))
        return Measuring(numbers_as_floats, points) if numbers_as_floats else None

    @property
    def totals(self) -> list[Total]:
        return [measure for measure in self.measures if isinstance(measure, Total)]

    @property
    def readings(self) -> list[Reading]:
        return [measure for measure in self.measures if isinstance(measure, Reading)]

    def needs(self, kind: type) -> bool:
        return any(isinstance(measure, kind) for measure in self.measures)

    def blank(self, moment: Callable[[Any], Moment], task: Task) -> MeasureState:
        """Before the first episode. `moment(visits)` is traced for its shapes alone."""
        visits = task.pair_table(0, float if task.count_type == "float64" else int) if self.needs(Visits) else None
        policy, readings = jax.eval_shape(lambda: (moment(visits).plan.policy, self.read(moment(visits))))
        zeros = jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), policy) if self.needs(Switches) else None
        return MeasureState(
            zeros, visits, jnp.int32(0), [jnp.zeros((len(self.points), *x.shape), x.dtype) for x in readings]
        )

    def read(self, moment: Moment) -> list[Array]:
        return [measure.read(moment) for measure in self.readings]

    def amounts(self, stretch: Stretch) -> list[Array]:
        return [jnp.asarray(measure.amount(stretch), float) for measure in self.totals]


def moment_of(
    config: KernelConfig, mdp: DeviceMDP, agent: Agent, memory: Any, task: Task, episode: Episode | None, visits: Any
) -> Moment:
    """Plans again, so that the loop does not have to store Q in the episodes that are not recorded."""

    def regret_of(policy: Policy) -> Array:
        batch = jax.tree.map(lambda x: jnp.broadcast_to(x, (config.batch, *x.shape)), policy)
        return mdp.regret(config, batch)[0]  # a whole batch, since matrix products round by their size

    return Moment(agent, memory, task, agent.plan(memory, task), episode, mdp.start, regret_of, visits)


def switched(previous: Policy, policies: Policy) -> Array:
    """(episodes, runs): whether each of the stacked `policies` differs from the one before it."""

    def differs(before: Array, stack: Array) -> Array:
        return (stack != jnp.concatenate([before[None], stack[:-1]])).any(tuple(range(1, stack.ndim - 1)))

    return functools.reduce(jnp.logical_or, jax.tree.leaves(jax.tree.map(differs, previous, policies)))
