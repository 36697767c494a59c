"""The leaping loop for one block of runs: plan, choose a length, and learn from that many episodes at once."""

import functools
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from ucbvi_jax.batched.leap import Leap, NoNoise
from ucbvi_jax.batched.noise import Noise
from ucbvi_jax.batched.tables import set_plane
from ucbvi_jax.batched.task import Plan, Task
from ucbvi_jax.engine.kernel import loop
from ucbvi_jax.engine.kernel.config import Blueprint
from ucbvi_jax.engine.kernel.leaping.flows import Flows
from ucbvi_jax.engine.kernel.leaping.length import regret_and_length
from ucbvi_jax.engine.kernel.leaping.measuring import learn_and_count, take_readings
from ucbvi_jax.engine.kernel.measuring import Notebook, moment_of
from ucbvi_jax.measures import Stretch


class State(NamedTuple):
    """Each run is at an episode of its own."""

    memory: Any
    leaps: Array
    episodes: Array
    totals: Array  # (1 + totals, runs): regret, and then the measures that are totals
    notebook: Notebook | None
    capped: Array


class Trail(NamedTuple):
    """Where the runs were before a call and after each of its leaps, along the first axis."""

    episodes: Array
    totals: Array
    leaps: Array  # how many were made; later rows mean nothing


def start(blueprint: Blueprint, inputs: loop.Inputs) -> State:
    zeros, measuring = jnp.zeros(blueprint.lanes), inputs.measuring
    task = _task(blueprint, inputs, zeros)
    memory = inputs.agent.init(task)
    moment = functools.partial(moment_of, blueprint, inputs.world, inputs.agent, memory, task, None)
    notebook = measuring.blank(moment, task) if measuring else None
    totals = jnp.zeros((1 + len(measuring.totals if measuring else []), blueprint.lanes))
    return State(memory, zeros.astype(jnp.uint32), zeros, totals, notebook, jnp.ones(blueprint.lanes, bool))


def advance(
    blueprint: Blueprint, observer: None, state: State, inputs: loop.Inputs, first: Array, count: Array
) -> tuple[State, Trail]:
    """Make `count` leaps, or fewer if all runs finish. The other arguments are those of the exact loop."""
    noise = inputs.streams.leaps

    def recorded_leap(carry: tuple[State, Trail]) -> tuple[State, Trail]:
        before, trail = carry
        after = _leap(blueprint, inputs, before, Noise(noise.word(before.leaps, 0), noise.word(before.leaps, 1)))
        row = trail.leaps + 1
        return after, Trail(
            set_plane(trail.episodes, row, after.episodes), set_plane(trail.totals, row, after.totals), row
        )

    def goes_on(carry: tuple[State, Trail]) -> Array:
        return (carry[1].leaps < count) & (carry[0].episodes < inputs.episodes).any()

    episodes, totals = (jnp.broadcast_to(x, (blueprint.batches + 1, *x.shape)) for x in (state.episodes, state.totals))
    return lax.while_loop(goes_on, recorded_leap, (state, Trail(episodes, totals, jnp.int32(0))))


def _leap(blueprint: Blueprint, inputs: loop.Inputs, state: State, noise: Noise) -> State:
    agent, world, memory, notebook = inputs.agent, inputs.world, state.memory, state.notebook
    task, left = _task(blueprint, inputs, state.episodes), inputs.episodes - state.episodes
    plan = agent.plan(memory, task)
    regret, length = regret_and_length(blueprint, world, agent, memory, task, plan, inputs.tolerance)
    flows, amounts = Flows(blueprint, world, plan.policy, length, noise), [length * regret]

    def learn(fold: Any) -> Any:
        return agent.learn(memory, task, plan, Leap(fold))  # type: ignore[arg-type]

    if inputs.measuring and notebook:
        moment = functools.partial(moment_of, blueprint, world, agent, memory, task, None)
        notebook = take_readings(inputs.measuring, notebook, moment, state.episodes, length)
        learned, notebook, earned = learn_and_count(inputs.measuring, notebook, learn, flows, state.episodes)
        amounts += inputs.measuring.amounts(Stretch(earned, None, None))
    else:
        learned = learn(flows.fold)
    totals = state.totals + jnp.where(left > 0, jnp.stack(amounts), 0)
    capped = state.capped & (_at_cap(agent.first_cap(task.horizon), plan, world.start) | (left == 0))
    return State(learned, state.leaps + 1, state.episodes + length, totals, notebook, capped)


def _task(blueprint: Blueprint, inputs: loop.Inputs, episodes: Array) -> Task:
    return loop.task_for(blueprint, inputs, episodes, NoNoise())


def _at_cap(cap: float | None, plan: Plan, start: Array) -> Array:
    """Whether every available action in every start state is valued at the cap."""
    if cap is None or plan.first_q is None:
        return jnp.array(False)
    return (loop.is_at_cap(plan.first_q, cap) | (start == 0)).all(0)
