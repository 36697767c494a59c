"""Knowing an agent by what it computes: its traced program, the constants in it, and its numbers."""

import dataclasses
import functools
import weakref
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from ucbvi_jax.agents import Agent
from ucbvi_jax.batched.parameters import Parameters
from ucbvi_jax.engine.kernel.config import Shape
from ucbvi_jax.engine.kernel.measuring import Measuring
from ucbvi_jax.engine.kernel.tracing import whole_program
from ucbvi_jax.engine.runtime.job import Job
from ucbvi_jax.engine.sizing.storage import choose_storage
from ucbvi_jax.envs import garnet
from ucbvi_jax.mdp import MDP
from ucbvi_jax.measures import Measure
from ucbvi_jax.studies.hashing import ProgramHash, array_digest


class Computation(NamedTuple):
    """What an agent computes on MDPs of one shape, whatever its numbers are."""

    precision: str
    hash: str
    calls_host: bool


class Tracer:
    """Traces each kind of agent once for each shape of MDP. Use a new one once code may have changed."""

    def __init__(self, leaping: bool, measures: Mapping[str, Measure]) -> None:
        self._leaping, self._measures = leaping, measures
        self._known: dict[Any, Computation] = {}
        self._shapes: weakref.WeakKeyDictionary[MDP, Shape] = weakref.WeakKeyDictionary()

    def programs(self, mdp: MDP, agent: Agent, precision: str) -> list[Computation]:
        """Users' code is traced at the MDP's own sizes, since it may branch on them.

        Built-in agents are traced on a tiny MDP and a large one instead, so that a study of many sizes starts quickly.
        """
        mdps = _samples() if is_built_in(agent, self._measures) else [mdp]
        return [self._program(one, agent, precision) for one in mdps]

    def _program(self, mdp: MDP, agent: Agent, precision: str) -> Computation:
        if mdp not in self._shapes:
            self._shapes[mdp] = Shape.of(mdp)
        kind = self._shapes[mdp], precision, _structure(agent)
        if kind not in self._known:
            measuring = Measuring.of(self._measures.values(), np.arange(1, 3))
            config = choose_storage(self._shapes[mdp], agent, 1, "cpu", None, precision, self._leaping)
            found = ProgramHash(whole_program(config, agent, measuring))  # the same on every machine
            declared = [agent.knows_rewards, agent.pools_stages, agent.needs_all_successors]
            self._known[kind] = Computation(precision, f"{found.value} {list(map(bool, declared))}", found.calls_host)
        return self._known[kind]


def is_built_in(agent: Agent, measures: Mapping[str, Measure]) -> bool:
    return agent.built_in and all(measure.built_in for measure in measures.values())


def numbers(agent: Agent) -> list[str]:
    """The agent's leaves, which its program takes as arguments. A scale of 1 is a scale of 1.0."""
    return [array_digest(np.asarray(leaf, float)) for leaf in jax.tree.leaves(agent)]


def require_unchanged(job: Job, expected: frozenset[Computation]) -> None:
    """Users' code may read a file or a global that has changed since it was hashed."""
    tracer = Tracer(bool(job.leap), job.measures)
    for index, (mdp, agent, _) in enumerate(job.cells):
        if is_built_in(agent, job.measures):
            continue
        if not expected.issuperset(tracer.programs(mdp, agent, job.precisions[index])):
            raise ValueError("the agent's computation has changed since the sweep began, or differs each time")


def forget_old_traces() -> None:
    """A jitted helper keeps the globals that it first saw, for each shape of its arguments.

    It could therefore compute one thing when it is hashed and another when it is run at a block's real width.
    """
    jax.clear_caches()


def _structure(agent: Agent) -> tuple[Any, ...]:
    leaves, structure = jax.tree.flatten(agent)
    return structure, tuple(map(np.shape, leaves)), _code(agent)


def _code(parameters: Any) -> tuple[Any, ...]:
    """Which objects the fields are. Equality would not do: named tuples of different classes can be equal."""
    values = [getattr(parameters, field.name) for field in dataclasses.fields(parameters)]
    parts = [value for value in values if callable(value) or isinstance(value, Parameters | tuple)]
    return tuple(_code(part) if isinstance(part, Parameters) else id(part) for part in parts)


@functools.cache
def _samples() -> list[MDP]:
    """One dense with an unavailable action, and one sparse."""
    tiny = MDP.from_arrays(np.full((2, 3, 2), 0.5), np.eye(2, 3), 1, available=~np.eye(2, 3, 1, dtype=bool))
    return [tiny, garnet(states=211, actions=5, horizon=101, branching=2)]
