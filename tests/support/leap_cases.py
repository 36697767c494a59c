"""Problems and agents that are built to break leaping."""

from typing import NamedTuple

import jax.numpy as jnp

import ucbvi_jax as uj
from ucbvi_jax.agents import Model


def arms(*means, **options):
    sizes = {"states": 1, "actions": len(means), "horizon": 1}
    return uj.MDP.from_outcomes(0, range(len(means)), 0, 1, means, reward_range=(0, 1), **sizes, **options)


def corridor(chance=0.485, sure=0.5):
    """The start offers a `sure` reward, or one certain step to a coin that pays 1 with this `chance`."""
    start, nothing, coin, prize = range(4)
    rows = [(start, 0, nothing, 1, sure), (start, 1, coin, 1, 0), (nothing, 0, nothing, 1, 0)]
    rows += [(coin, 0, prize, chance, 0), (coin, 0, nothing, 1 - chance, 0), (prize, 0, nothing, 1, 1)]
    return uj.MDP.from_outcomes(*zip(*rows, strict=True), states=4, actions=2, horizon=3)


def jackpot(chance, sure):
    """The start offers a `sure` reward, or a prize of 1 with this `chance`."""
    rows = [(0, 0, 1, 1, sure), (0, 1, 2, chance, 0), (0, 1, 1, 1 - chance, 0), (1, 0, 1, 1, 0), (2, 0, 1, 1, 1)]
    return uj.MDP.from_outcomes(*zip(*rows, strict=True), states=3, actions=2, horizon=2)


def with_forced_tries(is_due):
    """The bonus 1 / sqrt(n), and 10 more for the least tried action in the episodes that are due."""

    def bonus(stats):
        least_tried = stats.visits == stats.visits.min(-1, keepdims=True)
        return stats.visits**-0.5 + 10 * (is_due(stats.episode) & least_tried)

    return bonus


in_bursts = with_forced_tries(lambda episode: (episode > 100_000) & (episode % 100_000 < 50))
at_squares = with_forced_tries(lambda episode: jnp.floor(jnp.sqrt(episode)) ** 2 == episode)


class LiveAndFrozen(NamedTuple):
    live: Model
    frozen: Model


class Frozen(uj.Agent):
    """UCBVI on a copy of its model, in which a pair is refreshed whenever its count has doubled."""

    scale: float = 1.0
    knows_rewards, why_no_leaps = True, None

    def init(self, task):
        return LiveAndFrozen(Model.empty(task), Model.empty(task))

    def plan(self, memory, task):
        return optimistic_plan(memory.frozen, task, self.scale)

    def learn(self, memory, task, plan, episode):
        live = memory.live.record(episode)
        return LiveAndFrozen(live, live.where(task, live.visits >= 2 * memory.frozen.visits, memory.frozen))


class FrozenWithThresholds(Frozen):
    def next_change(self, visits, memory):
        return jnp.maximum(2 * memory.frozen.visits, 1)


class Wrapped(uj.Agent):
    """UCBVI as a whole agent, with its model in a dictionary."""

    scale: float = 1.0
    knows_rewards, why_no_leaps = True, None

    def init(self, task):
        return {"counts": Model.empty(task)}

    def plan(self, memory, task):
        return optimistic_plan(memory["counts"], task, self.scale)

    def learn(self, memory, task, plan, episode):
        return {"counts": memory["counts"].record(episode)}


def optimistic_plan(model, task, scale):
    def backup(h, values):
        q = model.reward(task, h) + scale / jnp.sqrt(model.tries(h)) + model.expect(task, h, values)
        return jnp.minimum(q, task.horizon)

    return task.backward_induction(backup)
