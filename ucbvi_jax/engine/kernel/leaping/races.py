"""Close races: where sampling noise would change the best action during a leap, and perhaps change it back.

The exact algorithm leaves an action at the first dip of its Q below a rival's. A leap looks only at its end, which is
as if the rival's Q were lower by 0.58 standard deviations of the noise in one leap (Siegmund's correction). With a
bonus b that falls like 1 / sqrt(n), that overplays the action by a share of 2 * 0.58 * noise / b.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from ucbvi_jax.batched.tables import max_rows, plane, total
from ucbvi_jax.batched.task import Plan, Task
from ucbvi_jax.core.formulas import backup, best_value
from ucbvi_jax.engine.kernel.config import KernelConfig
from ucbvi_jax.engine.kernel.device_mdp import DeviceMDP

OVERSHOOT = 2 * 1.17  # holds that share to half the tolerance
SAFE_LEAD = 2.5  # standard deviations of the noise in one leap: a larger lead is seldom lost within it


class _Pass(NamedTuple):
    """What the backward pass carries from one stage to the one before. Arrays are (S, runs)."""

    values: Array
    noise: Array  # the standard deviation that one episode adds to each value
    pace: Array  # one over the longest leap that the races so far allow
    buffers: list[Array]


def race_length(
    config: KernelConfig, mdp: DeviceMDP, task: Task, plan: Plan, occupancy: Array, weights: Array, tolerance: Array
) -> Array:
    """(runs,): the most episodes whose noise is small beside the lead, or else the bonus, in every race.

    Args:
        occupancy: (H, A, S, runs): the chance that each pair is played.
        weights: (H or 1, A, S, runs): a pair's visits per episode over its count squared. Times the variance of one
            sample, that is the variance which an episode adds to the pair's estimate.
    """
    if plan.q is None:  # with no values to look at, any choice may be a race
        return jnp.zeros(task.runs)
    assert mdp.reward_variances is not None and mdp.exclusive_probabilities is not None
    all_q, reward_variances, loop, H = plan.q, mdp.reward_variances, config.loop, task.horizon
    storage = config.storage(config.packed_model, mdp.successors)
    transitions, exclusive = storage.store(mdp.probabilities), storage.store(mdp.exclusive_probabilities)

    def combined(own: Array, later: Array) -> Array:
        """The variance of a pair's Q. Stages that share their counts move together, and others independently."""
        return (jnp.sqrt(own) + later) ** 2 if len(weights) < H else own + later**2

    def stage(after: _Pass, h: Array) -> tuple[_Pass, None]:
        buffers: list[Array] = []

        def once(table: Array) -> list[Array]:
            buffer, by_action = loop.materialise(after.buffers[len(buffers)], h, table)
            buffers.append(buffer)
            return by_action

        q, mean = plane(all_q, h), jnp.stack(once(storage.weighted_sum(transitions, h, after.values)))
        variance = storage.weighted_sum(transitions, h, after.values, lambda value: (value - mean) ** 2)
        own = (variance + plane(reward_variances, h) if task.rewards is None else variance) * plane(weights, h)
        whole_noise = once(combined(own, storage.weighted_sum(transitions, h, after.noise)))
        # Noise in a next state that all actions reach alike moves them together, and so decides no race here.
        noise = once(combined(own, storage.weighted_sum(exclusive, h, after.noise)))
        optimism = abs(q - backup(plane(mdp.rewards, h), mean))
        # The cap hides the bonus. But Q* is at most H - h, so a Q of H has at least h to lose.
        hidden = h if plan.bonus is None else jnp.maximum(plane(plan.bonus, h), h)
        optimism = jnp.where(q == H, jnp.maximum(optimism, hidden), optimism)

        pace = _pace(list(q), noise, once(optimism), list(plane(mdp.gaps, h)), tolerance)
        # A dip between two visits to a state changes nothing, so a leap may always hold one visit.
        pace = jnp.minimum(pace, total(list(plane(occupancy, h))))
        values = best_value(list(q)) if plan.values is None else plane(plan.values, h)
        is_capped = (values == H) | (values == H - h)  # noise does not move a cap
        value_noise = jnp.where(is_capped, 0, jnp.sqrt(_of_leader(list(q), whole_noise)))
        return _Pass(values, value_noise, jnp.maximum(after.pace, pace), buffers), None

    zeros = jnp.zeros((task.states, task.runs))
    last = _Pass(zeros, zeros, zeros, [loop.scratch(task.actions, task.states, task.runs)] * 4)
    return 1 / max_rows(loop.scan(stage, last, loop.stages(H), reverse=True)[0].pace)


def _pace(q: list[Array], noise: list[Array], optimism: list[Array], gaps: list[Array], tolerance: Array) -> Array:
    """(S, runs): one over the longest leap that the leader's races with the other actions allow.

    The lists have an entry for each action. `noise` is the variance that one episode adds to its Q. `optimism` is its
    bonus and its estimate's error together: what a worse action must lose before it is left alone.
    """
    best, paces = best_value(q), []
    leader_noise, leader_optimism, leader_gap = (_of_leader(q, table) for table in (noise, optimism, gaps))
    for action, gap in enumerate(gaps):
        of_worse = jnp.where(leader_gap > gap, leader_optimism, optimism[action])
        room = jnp.maximum((best - q[action]) / SAFE_LEAD, of_worse * (tolerance / OVERSHOOT))
        variance = leader_noise + noise[action]
        # Which of two equally good actions is played changes no regret.
        paces.append(jnp.where((gap != leader_gap) & (variance > 0), variance / room**2, 0))
    return best_value(paces)


def _of_leader(q: list[Array], by_action: list[Array]) -> Array:
    """The best action's entry, or the largest among those that tie. Entries are not negative."""
    best = best_value(q)
    return best_value([jnp.where(value == best, entry, 0) for value, entry in zip(q, by_action, strict=True)])
