"""The episode loop for one block of runs: plan, play, learn, and evaluate the policies in batches."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ucbvi_jax.agents import Agent
from ucbvi_jax.batched.episode import Episode
from ucbvi_jax.batched.noise import Noise
from ucbvi_jax.batched.tables import only_if, plane, read, set_plane, sum_rows
from ucbvi_jax.batched.task import Plan, Task
from ucbvi_jax.engine.kernel.config import KernelConfig
from ucbvi_jax.engine.kernel.device_mdp import DeviceMDP
from ucbvi_jax.engine.kernel.measuring import MeasureState, Measuring, moment_of, switched
from ucbvi_jax.measures import Moment, Stretch

Observer = Callable[[Any, Any, Task, Plan, Episode], Any]


class Streams(NamedTuple):
    """Each run's random numbers. Agents share all but their own, so that comparisons are paired."""

    steps: Noise
    rewards: Noise
    agent: Noise
    leaps: Noise

    @staticmethod
    def of(seed: Any, places: np.ndarray, numbers: np.ndarray) -> "Streams":
        return Streams(*Noise.of_runs(seed, places, numbers, len(Streams._fields)))


class Inputs(NamedTuple):
    """What stays fixed while a block runs."""

    agent: Agent  # each number in it has one entry per run
    mdp: DeviceMDP
    streams: Streams
    episodes: Any
    context: Any = None  # for the observer
    tolerance: Any = None  # of leaps
    measuring: Measuring | None = None


class Record(NamedTuple):
    """What each episode leaves behind; the leading axes count episodes."""

    regret: Array  # (..., runs), in the rescaled units
    observed: Any
    amounts: Sequence[Array] = ()  # (..., runs): what it adds to each measure that is a total


class State(NamedTuple):
    memory: Any  # the agent's
    measured: MeasureState | None
    capped: Array  # whether each run has stayed at the cap


def start(config: KernelConfig, inputs: Inputs) -> State:
    """The state before the first episode."""
    agent, mdp, measured = inputs.agent, inputs.mdp, None
    task = first_task(config, inputs)
    memory = agent.init(task)

    def moment(visits: Any) -> Moment:
        words = jnp.zeros((task.horizon + 1, task.runs), jnp.uint32)
        episode, _ = mdp.play(config, task.uniform(), (words, words), words[1:])
        return moment_of(config, mdp, agent, memory, task, episode, visits)

    if inputs.measuring:
        measured = inputs.measuring.blank(moment, task)
    return State(memory, measured, jnp.ones(config.block_size, bool))


def advance(
    config: KernelConfig, observer: Observer | None, state: State, inputs: Inputs, first: Array, count: Array
) -> tuple[State, Record]:
    """Play `count` batches of episodes, starting with episode `first`, which may be one number for each run."""
    agent, mdp, noise = inputs.agent, inputs.mdp, inputs.streams

    def play_episode(reads: bool, state: State, draws: Any) -> Any:
        (memory, measured, capped), (number, words, reward_words) = state, draws
        task = task_for(config, inputs, number, noise.agent.fold(number))
        plan = agent.plan(memory, task)
        episode, user_rewards = mdp.play(config, plan.policy, words, reward_words)
        observed = observer and observer(inputs.context, memory, task, plan, episode)
        # The last batch may run past episode N, and those episodes must not count.
        capped &= _at_cap(agent.first_cap(task.horizon), plan, episode) | (number >= inputs.episodes)
        if measured and measured.visits is not None:
            measured = measured._replace(visits=episode.add(measured.visits, 1))
        if measured and reads:
            measured, memory = _read_if_recorded(config, inputs, measured, memory, task, episode)
        learned = jax.tree.map(_in_own_precision, agent.learn(memory, task, plan, episode), memory)
        return State(learned, measured, capped), (plan.policy, user_rewards, observed)

    def play_batch(reads: bool, state: State, index: Array) -> tuple[State, Record]:
        numbers = jnp.add.outer(index * config.batch + jnp.arange(config.batch, dtype=jnp.int32), first)
        grid = numbers.reshape(config.batch, 1, -1), jnp.arange(config.shape.horizon + 1)[:, None]
        draws = numbers, noise.steps.words(*grid), noise.rewards.words(*grid)[0][:, :-1]
        state, (policies, rewards, observed) = lax.scan(functools.partial(play_episode, reads), state, draws)
        regret, measured, changed = mdp.regret(config, policies), state.measured, None
        if not (inputs.measuring and measured):
            return state, Record(regret, observed)
        if measured.policy is not None:
            changed = switched(measured.policy, policies) & (numbers[:, None] > 0)
            state = state._replace(measured=measured._replace(policy=jax.tree.map(lambda x: x[-1], policies)))
        earned = sum_rows(rewards.swapaxes(0, 1))
        amounts = inputs.measuring.amounts(Stretch(earned, regret * mdp.reward_span, changed))
        return state, Record(regret, observed, amounts)

    # Jitted so that it is traced once, though called twice.
    plain_batch = jax.jit(functools.partial(play_batch, False), inline=True)

    def play(batch: Callable[..., Any], start: Array, stop: Array, state: State, log: Record) -> tuple[State, Record]:
        def record_batch(index: Array, carry: tuple[State, Record]) -> tuple[State, Record]:
            state, record = batch(carry[0], index)
            return state, jax.tree.map(lambda log, entry: set_plane(log, index, entry), carry[1], record)

        return lax.fori_loop(start, stop, record_batch, (state, log))

    def to_next_reading(carry: tuple[Array, Any, Record]) -> tuple[Array, State, Record]:
        """Batches without a recorded episode run in a separate loop, which has no code for readings."""
        index, state, log = carry
        assert inputs.measuring
        point = plane(inputs.measuring.points, state.measured.taken).astype(jnp.int32)
        due = jnp.clip((point - 1 - first) // config.batch, index, count)
        light, log = play(plain_batch, index, due, _with_readings(state, []), log)
        state = _with_readings(light, state.measured.readings)
        return due + 1, *play(functools.partial(play_batch, True), due, jnp.minimum(due + 1, count), state, log)

    entry = jax.eval_shape(plain_batch, _with_readings(state, []), count)[1]
    log = jax.tree.map(lambda x: jnp.zeros((config.batches, *x.shape), x.dtype), entry)
    if not (inputs.measuring and inputs.measuring.readings):
        return play(plain_batch, jnp.int32(0), count, state, log)
    return lax.while_loop(lambda carry: carry[0] < count, to_next_reading, (jnp.int32(0), state, log))[1:]


def first_task(config: KernelConfig, inputs: Inputs) -> Task:
    return task_for(config, inputs, jnp.int32(0), inputs.streams.agent.fold(0))


def task_for(config: KernelConfig, inputs: Inputs, episode: Array, noise: Any) -> Task:
    shape, mdp = config.shape, inputs.mdp
    return Task(
        shape.states,
        shape.actions,
        shape.horizon,
        config.block_size,
        episodes=inputs.episodes.astype(float),
        episode=episode,
        noise=noise,
        rewards=mdp.rewards if inputs.agent.knows_rewards else None,
        available=mdp.available,
        storage=config.storage(config.packed_counts, mdp.successors),
        count_type=config.count_type,
        loop=config.loop,
    )


def is_at_cap(q: Array, cap: float) -> Array:
    """Whether every available action, along the first axis, is valued at the cap."""
    return ((q >= cap) | (q == -jnp.inf)).all(0)


def _with_readings(state: State, readings: list[Array]) -> State:
    return state._replace(measured=state.measured._replace(readings=readings)) if state.measured else state


def _read_if_recorded(
    config: KernelConfig, inputs: Inputs, measured: MeasureState, memory: Any, task: Task, episode: Episode
) -> tuple[MeasureState, Any]:
    """The measured after an episode, and the memory as it was."""
    measuring = inputs.measuring
    assert measuring
    point = measured.taken

    def take(tables: tuple[Any, ...]) -> tuple[Any, ...]:
        readings, visits, memory = tables
        values = measuring.read(moment_of(config, inputs.mdp, inputs.agent, memory, task, episode, visits))
        return [set_plane(table, point, value) for table, value in zip(readings, values, strict=True)], visits, memory

    is_recorded = plane(measuring.points, point) == task.episode + 1
    readings, visits, memory = only_if(is_recorded, take, (measured.readings, measured.visits, memory))
    return MeasureState(measured.policy, visits, point + is_recorded, readings), memory


def _in_own_precision(new: Array, old: Array) -> Array:
    """An agent that asked for a float32 table keeps one in a float64 job."""
    return jnp.asarray(new, old.dtype) if jnp.issubdtype(old.dtype, jnp.floating) else new


def _at_cap(cap: float | None, plan: Plan, episode: Episode) -> Array:
    """Whether every available action in the start state is valued at the cap."""
    if cap is None or plan.first_q is None:
        return jnp.array(False)
    q = read(plan.first_q, jnp.arange(len(plan.first_q))[:, None], episode.states[0])
    return is_at_cap(q, cap)
