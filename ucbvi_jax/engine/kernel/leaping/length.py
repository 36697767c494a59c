"""How many episodes a plan may be held for, and what each of them costs.

Both come from the policy's occupancy, which is the simulator's knowledge. The agent never sees it.
"""

import functools
from typing import Any

import jax.numpy as jnp
from jax import Array

from ucbvi_jax.agents import Agent, Model
from ucbvi_jax.batched.tables import max_rows, plane, sum_rows
from ucbvi_jax.batched.task import Plan, Task
from ucbvi_jax.engine.kernel.config import KernelConfig
from ucbvi_jax.engine.kernel.device_mdp import DeviceMDP
from ucbvi_jax.engine.kernel.leaping.eligibility import growing_inputs
from ucbvi_jax.engine.kernel.leaping.races import race_length

FINEST = 2  # a close race cuts a leap to no less than this, times the tolerance, of its length
SAFETY = 3  # standard deviations by which a count is expected to stay short of a threshold


def regret_and_length(
    config: KernelConfig, mdp: DeviceMDP, agent: Agent, memory: Any, task: Task, plan: Plan, tolerance: Array
) -> tuple[Array, Array]:
    """For each run: the exact regret of one episode, and how many episodes the leap may last."""
    occupancy = _occupancy(config, mdp, task, plan)
    regret = sum_rows(sum_rows(sum_rows(occupancy * mdp.gaps)))
    growing, left = growing_inputs(agent, memory, task), task.episodes - task.episode
    lengths = [tolerance * (task.episode + 1) if growing.episode else left]
    for model in growing.models:
        lengths.append(_length_for_counts(config, mdp, task, plan, model, occupancy, tolerance))
        thresholds = agent.next_change(model.visits, memory)
        if thresholds is not None:
            lengths.append(_length_to_threshold(model, occupancy, thresholds, tolerance))
    if growing.models or growing.episode:
        # A held plan puts off the next try of another action. Shorter leaps near the end leave none put off past it.
        lengths.append(left / 2)
    return regret, jnp.minimum(jnp.fmax(jnp.floor(functools.reduce(jnp.minimum, lengths)), 1), left)


def _occupancy(config: KernelConfig, mdp: DeviceMDP, task: Task, plan: Plan) -> Array:
    """(H, A, S, runs): the chance that the policy plays each pair at each stage."""

    def stage(in_state: Array, h: Array) -> tuple[Array, Array]:
        played = in_state * jnp.stack(plan.policy.chances(h, task.actions))
        moves = plane(mdp.probabilities, h) * played
        if not config.loop.ordered:  # multiples of 2^-52 add up exactly, and so to the same sum in any order
            moves = jnp.round(moves * 2.0**52) * 2.0**-52
        return mdp.arrivals(h, moves), played

    start = jnp.broadcast_to(mdp.start, (task.states, task.runs))
    return config.loop.scan(stage, start, jnp.arange(task.horizon))[1]


def _length_for_counts(
    config: KernelConfig, mdp: DeviceMDP, task: Task, plan: Plan, model: Model, occupancy: Array, tolerance: Array
) -> Array:
    """The most episodes in which no count is expected to grow by more than the tolerance, and no race is missed."""
    visits = jnp.maximum(model.visits, 1)
    growth = _per_episode(occupancy, model) / visits
    fastest = _largest(growth)
    if model.moves is not None:  # a count that leaves out the last stage is smaller, and may grow faster
        moves = _per_episode(occupancy.at[-1].set(0), model)
        fastest = jnp.maximum(fastest, _largest(moves / jnp.maximum(model.moves, 1)))
    length = tolerance / fastest
    in_race = race_length(config, mdp, task, plan, occupancy, growth / visits, tolerance)
    return jnp.minimum(length, jnp.maximum(in_race, FINEST * tolerance * length))


def _length_to_threshold(model: Model, occupancy: Array, thresholds: Array, tolerance: Array) -> Array:
    """The most episodes in which no pair is likely to pass the count at which the plan changes.

    In K episodes a pair gets K rate visits, give or take sqrt(K) spread. Where play is certain, the spread is 0, and
    the leap ends on the threshold itself.
    """
    to_go, rate = jnp.ceil(thresholds) - model.visits, _per_episode(occupancy, model)
    spread = SAFETY * _per_episode(jnp.sqrt(jnp.maximum(occupancy * (1 - occupancy), 0)), model)
    pace = ((spread + jnp.sqrt(spread**2 + 4 * rate * to_go)) / (2 * to_go)) ** 2  # 1 / K
    # If one episode can reach the threshold, that must be unlikely within the leap.
    visits_in_one = len(occupancy) // len(model.visits)
    pace = jnp.where(to_go <= visits_in_one, rate / tolerance, pace)
    return 1 / _largest(jnp.where((to_go > 0) & (to_go < jnp.inf), pace, 0))


def _per_episode(by_stage: Array, model: Model) -> Array:
    """A table (H, A, S, runs), added up over the stages if the model pools them."""
    return by_stage if len(model.visits) > 1 else sum_rows(by_stage)[None]


def _largest(table: Array) -> Array:
    """(runs,), from (H, A, S, runs)."""
    return max_rows(max_rows(max_rows(table)))
