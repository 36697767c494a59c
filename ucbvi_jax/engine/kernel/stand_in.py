"""Tracing an agent on a stand-in for its task, to learn its shapes without allocating or compiling anything."""

import contextlib
import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from ucbvi_jax.agents import Agent
from ucbvi_jax.batched.episode import Episode
from ucbvi_jax.batched.noise import Noise
from ucbvi_jax.batched.parameters import per_run
from ucbvi_jax.batched.shapes import SwappedAxes
from ucbvi_jax.batched.task import Task
from ucbvi_jax.engine.kernel.config import Blueprint
from ucbvi_jax.engine.kernel.jax_settings import engine_settings


def first_episode(blueprint: Blueprint, agent: Agent, part: Callable[[Agent, Task], Any]) -> Any:
    """The shapes and types of `part(agent, task)` for a block of one run."""
    S, A, H = blueprint.shape[:3]

    def traced() -> Any:
        word = jnp.ones(1, jnp.uint32)
        successors = jnp.zeros((1, blueprint.slots(packed=True)[0], A, S, 1), jnp.uint32)
        task = Task(
            S,
            A,
            H,
            runs=1,
            episodes=jnp.ones((), float),
            episode=jnp.int32(0),
            noise=Noise(word, word),
            rewards=jnp.zeros((1, A, S, 1), float) if agent.knows_rewards else None,
            available=jnp.ones((1, A, S, 1), bool) if blueprint.shape.masked else None,
            storage=blueprint.storage(blueprint.packed_counts, successors),
            count_type=blueprint.count_type,
            loop=blueprint.loop,
        )
        return part(per_run(agent, 1), task)

    with engine_settings(blueprint.precision):
        return jax.eval_shape(traced)


def blank_episode(task: Task) -> Episode:
    zeros = jnp.zeros((task.horizon, task.runs), jnp.uint32)
    transitions = task.storage.index(zeros, zeros, zeros, zeros)
    return Episode(zeros, zeros, zeros.astype(float), zeros, zeros, transitions, task.sizes, task.loop)


def _plan_and_learn(agent: Agent, task: Task) -> Any:
    memory = agent.init(task)
    plan = agent.plan(memory, task)
    return plan.policy, agent.learn(memory, task, plan, blank_episode(task))


def refuse_swapped_axes(blueprint: Blueprint, agent: Agent) -> None:
    """If S = A, shapes hide a table that has states and actions the wrong way round. One more state shows it."""
    shape = blueprint.shape
    if agent.built_in or shape.states != shape.actions:
        return
    wider = dataclasses.replace(blueprint, shape=shape._replace(states=shape.states + 1))
    swapped = None
    with contextlib.suppress(Exception):  # an agent may be written for this size alone
        try:
            first_episode(wider, agent, _plan_and_learn)
        except SwappedAxes as error:
            swapped = error
    if swapped:
        raise ValueError(f"{type(agent).__name__}, tried with one more state: {swapped}")
