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
from ucbvi_jax.engine.kernel.config import KernelConfig
from ucbvi_jax.engine.kernel.leaping.flows import Flows
from ucbvi_jax.engine.kernel.leaping.length import regret_and_length
from ucbvi_jax.engine.kernel.leaping.measuring import learn_and_count, take_readings
from ucbvi_jax.engine.kernel.measuring import MeasureState, moment_of
from ucbvi_jax.measures import Stretch


class State(NamedTuple):
    """Each run is at an episode of its own."""

    memory: Any
    leaps: Array
    episodes: Array
    totals: Array  # (1 + totals, runs): regret, and then the measures that are totals
    measured: MeasureState | None
    capped: Array


class Trail(NamedTuple):
    """Where the runs were before a call and after each of its leaps, along the first axis."""

    episodes: Array
    totals: Array
    leaps: Array  # how many were made; later rows mean nothing


def start(config: KernelConfig, inputs: loop.Inputs) -> State:
    zeros, measuring = jnp.zeros(config.block_size), inputs.measuring
    task = _task(config, inputs, zeros)
    memory = inputs.agent.init(task)
    moment = functools.partial(moment_of, config, inputs.mdp, inputs.agent, memory, task, None)
    measured = measuring.blank(moment, task) if measuring else None
    totals = jnp.zeros((1 + len(measuring.totals if measuring else []), config.block_size))
    return State(memory, zeros.astype(jnp.uint32), zeros, totals, measured, jnp.ones(config.block_size, bool))


def advance(
    config: KernelConfig, observer: None, state: State, inputs: loop.Inputs, first: Array, count: Array
) -> tuple[State, Trail]:
    """Make `count` leaps, or fewer if all runs finish. The other arguments are those of the exact loop."""
    noise = inputs.streams.leaps

    def recorded_leap(carry: tuple[State, Trail]) -> tuple[State, Trail]:
        before, trail = carry
        after = _leap(config, inputs, before, Noise(noise.word(before.leaps, 0), noise.word(before.leaps, 1)))
        row = trail.leaps + 1
        return after, Trail(
            set_plane(trail.episodes, row, after.episodes), set_plane(trail.totals, row, after.totals), row
        )

    def goes_on(carry: tuple[State, Trail]) -> Array:
        return (carry[1].leaps < count) & (carry[0].episodes < inputs.episodes).any()

    episodes, totals = (jnp.broadcast_to(x, (config.batches + 1, *x.shape)) for x in (state.episodes, state.totals))
    return lax.while_loop(goes_on, recorded_leap, (state, Trail(episodes, totals, jnp.int32(0))))


def _leap(config: KernelConfig, inputs: loop.Inputs, state: State, noise: Noise) -> State:
    agent, mdp, memory, measured = inputs.agent, inputs.mdp, state.memory, state.measured
    task, left = _task(config, inputs, state.episodes), inputs.episodes - state.episodes
    plan = agent.plan(memory, task)
    regret, length = regret_and_length(config, mdp, agent, memory, task, plan, inputs.tolerance)
    flows, amounts = Flows(config, mdp, plan.policy, length, noise), [length * regret]

    def learn(fold: Any) -> Any:
        return agent.learn(memory, task, plan, Leap(fold))  # type: ignore[arg-type]

    if inputs.measuring and measured:
        moment = functools.partial(moment_of, config, mdp, agent, memory, task, None)
        measured = take_readings(inputs.measuring, measured, moment, state.episodes, length)
        learned, measured, earned = learn_and_count(inputs.measuring, measured, learn, flows, state.episodes)
        amounts += inputs.measuring.amounts(Stretch(earned, None, None))
    else:
        learned = learn(flows.fold)
    totals = state.totals + jnp.where(left > 0, jnp.stack(amounts), 0)
    capped = state.capped & (_at_cap(agent.first_cap(task.horizon), plan, mdp.start) | (left == 0))
    return State(learned, state.leaps + 1, state.episodes + length, totals, measured, capped)


def _task(config: KernelConfig, inputs: loop.Inputs, episodes: Array) -> Task:
    return loop.task_for(config, inputs, episodes, NoNoise())


def _at_cap(cap: float | None, plan: Plan, start: Array) -> Array:
    """Whether every available action in every start state is valued at the cap."""
    if cap is None or plan.first_q is None:
        return jnp.array(False)
    return (loop.is_at_cap(plan.first_q, cap) | (start == 0)).all(0)
