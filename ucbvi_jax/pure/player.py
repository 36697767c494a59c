"""Playing a block of `State`s on the kernel that `simulate` runs."""

import contextlib
import dataclasses
import functools
import operator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ucbvi_jax import checks
from ucbvi_jax.agents import Agent, Model
from ucbvi_jax.agents.snapshot import on_each_snapshot
from ucbvi_jax.batched.parameters import Parameters
from ucbvi_jax.engine.kernel import loop, mdp_tables
from ucbvi_jax.engine.kernel.config import KernelConfig
from ucbvi_jax.engine.kernel.device_mdp import DeviceMDP
from ucbvi_jax.engine.kernel.jax_settings import engine_settings
from ucbvi_jax.engine.runtime.options import MAX_EPISODES
from ucbvi_jax.engine.sizing.block_size import Demand, choose_blocks, with_block_size
from ucbvi_jax.mdp import MDP
from ucbvi_jax.pure.state import State, memory_axes, most_episodes, require_fit, storage_for
from ucbvi_jax.pure.tables import Tables, requirements, solved

LONG = 16  # batches, from which the episodes left over are worth a loop of their own


class _Traced(NamedTuple):
    jaxpr: Any
    constants: list[Any]  # None in place of a value that the agent closes over
    closed_over: dict[int, int]  # from such a place to that of the value in `Player.closed_over`
    results: Any  # their pytree structure


class Player:
    """So many episodes of one agent on one kind of MDP, for blocks of whichever size `vmap` turns out to need."""

    def __init__(self, agent: Agent, mdp: MDP | Tables, state: State, episodes: int, watched: bool) -> None:
        self.episodes, self.watched, self.pooled = episodes, watched, agent.pools_stages
        self.storage = storage_for(agent, mdp, state)
        self.axes = memory_axes(self.storage, agent)
        require_fit(state, self.storage, agent, self.axes)
        self.closed_over: list[Any] = []  # values of the caller's `jit` or `vmap` that the agent's code reads
        self._shapes = jax.eval_shape(lambda *given: given, mdp, agent, state)
        self._traced: dict[KernelConfig, _Traced] = {}
        self._alone, self._widest = self._sized(1), self._chosen(1, 2**10)
        self._trace(self._alone)
        if self.closed_over:  # by the time that `vmap` asks for a block size, these may no longer be traced
            self._can_trace(self._widest)

    def config_for(self, groups: int, runs: int) -> KernelConfig:
        config = self._chosen(groups, runs)
        if self.closed_over:
            return self._widest if self._widest in self._traced and 2 * runs > self._widest.block_size else self._alone
        return config if config.block_size > 1 and self._can_trace(config) else self._alone

    def play(self, config: KernelConfig, shared: tuple[MDP | Tables, list[Any]], own: tuple[Agent, State]) -> Any:
        (mdp, closed_over), traced = shared, self._traced[config]
        constants = [closed_over[traced.closed_over[i]] if x is None else x for i, x in enumerate(traced.constants)]
        results = jax.core.eval_jaxpr(traced.jaxpr, constants, *jax.tree.leaves((mdp, own)))
        return jax.tree.unflatten(traced.results, results)

    def _chosen(self, groups: int, runs: int) -> KernelConfig:
        return choose_blocks(self.storage, Demand(MAX_EPISODES, [runs] * groups, runs_per_core=groups * runs))

    def _sized(self, size: int) -> KernelConfig:
        return with_block_size(self.storage, size, MAX_EPISODES)

    def _can_trace(self, config: KernelConfig) -> bool:
        """An agent plays one run at a time if it takes the episode number, or part of its memory, to be shared."""
        if config not in self._traced and None not in self.axes:
            with contextlib.suppress(TypeError, ValueError, IndexError):  # a real fault has shown in a block of one
                self._trace(config)
        return config in self._traced

    def _trace(self, config: KernelConfig) -> None:
        def by_run(shapes: Any) -> Any:
            return jax.tree.map(lambda x: jax.ShapeDtypeStruct((config.block_size, *x.shape), x.dtype), shapes)

        mdp, *own = self._shapes
        with engine_settings(config.precision):
            trace = jax.make_jaxpr(functools.partial(self._play, config), return_shape=True)
            program, results = trace(by_run(mdp) if config.mixed else mdp, *by_run(own))
        places = {}
        for place, value in enumerate(program.consts):
            if checks.is_traced(value):
                if not any(value is known for known in self.closed_over):
                    self.closed_over.append(value)
                places[place] = [value is known for known in self.closed_over].index(True)
        constants = [None if place in places else value for place, value in enumerate(program.consts)]
        self._traced[config] = _Traced(program.jaxpr, constants, places, jax.tree.structure(results))

    def _play(self, config: KernelConfig, mdp: MDP | Tables, agent: Agent, state: State) -> tuple[State, Array, Any]:
        """The states after the episodes, their regret and their snapshots. All have the runs on their first axis."""
        tables, is_valid = device_mdp(config, mdp, self.pooled)
        inputs, first = kernel_inputs(config, agent, tables, state)
        leaves, structure = jax.tree.flatten(state.memory)
        memory = [x[0] if axis is None else jnp.moveaxis(x, 0, axis) for x, axis in zip(leaves, self.axes, strict=True)]
        block, records = loop.State(jax.tree.unflatten(structure, memory), None, jnp.zeros(config.block_size, bool)), []
        for batch, batches in _parts(self.episodes, config.batch):
            part, observer = (
                dataclasses.replace(config, batch=batch, batches=batches),
                _snapshot if self.watched else None,
            )
            block, record = loop.advance(part, observer, block, inputs, first, jnp.int32(batches))
            records.append(jax.tree.map(lambda x: jnp.moveaxis(x.reshape(-1, *x.shape[2:]), -1, 0), record))
            first += batch * batches

        memory = jax.tree.leaves(block.memory)
        after = jax.tree.unflatten(structure, map(runs_first, memory, self.axes))
        valid = state.valid & is_valid & jax.vmap(_has_valid_numbers, axis_size=config.block_size)(agent)
        valid &= state.episode <= most_episodes(config, agent) - self.episodes
        for model in Model.all_within(after):
            valid &= (model.visits >= 0).reshape(config.block_size, -1).all(1)
        record = jax.tree.map(lambda *parts: jnp.concatenate(parts, 1), *records)
        regret = jnp.where(valid[:, None], record.regret * tables.reward_span[:, None], jnp.nan)
        state = dataclasses.replace(state, memory=after, episode=state.episode + self.episodes, valid=valid)
        return state, regret, record.observed


def device_mdp(config: KernelConfig, mdp: MDP | Tables, pooled: bool) -> tuple[DeviceMDP, Any]:
    """The kernel's tables, and whether the MDP is valid."""
    if isinstance(mdp, MDP):  # without the barrier, XLA would try to fold these constants while it compiles
        return lax.optimization_barrier(mdp_tables.on_host([mdp], config)), True

    def prepared(tables: Tables) -> tuple[DeviceMDP, Array]:
        is_valid = functools.reduce(operator.and_, requirements(tables, pooled).values())
        return mdp_tables.arranged(solved(tables), config), is_valid

    if not config.mixed:
        return prepared(mdp)
    tables, is_valid = jax.vmap(prepared, out_axes=-1)(mdp)
    return jax.tree.map(lambda x: x[..., 0, :], tables), is_valid


def kernel_inputs(config: KernelConfig, agent: Agent, tables: DeviceMDP, state: State) -> tuple[loop.Inputs, Array]:
    """What stays fixed while a block plays, and the number of each run's next episode."""
    planned, first, zeros = state.planned_episodes, state.episode, np.zeros(config.block_size, np.uint32)
    if config.block_size == 1:  # single numbers, as in `simulate`, which every agent can take
        planned, first = planned[0], first[0]
    numbers = jax.tree.map(lambda x: jnp.moveaxis(x, 0, -1), agent)
    return loop.Inputs(numbers, tables, loop.Streams.of(state.seed.T, zeros, zeros), planned), first


def runs_first(array: Array, run_axis: int | None) -> Array:
    return array[None] if run_axis is None else jnp.moveaxis(array, run_axis, 0)


def _parts(episodes: int, batch: int) -> list[tuple[int, int]]:
    """(episodes in a batch, batches) that add up to exactly so many episodes, since the kernel plays whole batches."""
    divisor = max(size for size in range(1, batch + 1) if episodes % size == 0)
    if 2 * divisor > batch or episodes < LONG * batch:
        return [(divisor, episodes // divisor)]
    return [(batch, episodes // batch), (episodes % batch, 1)]


def _snapshot(context: None, *moment: Any) -> Any:
    return on_each_snapshot(lambda snapshot: snapshot, *moment)


def _has_valid_numbers(parameters: Any) -> Array:
    """Whether an agent's traced numbers, and its bonus's, pass the checks that plain numbers get when it is made."""
    with checks.collecting_traced() as conditions, contextlib.suppress(jax.errors.JAXTypeError):
        parameters.replace()  # checks that a user wrote with `if` cannot be traced
    parts = [part for name in parameters.field_names if isinstance(part := getattr(parameters, name), Parameters)]
    return functools.reduce(operator.and_, [*conditions, *map(_has_valid_numbers, parts)], jnp.bool(True))
