"""The true MDP on the device: playing episodes in it, and the exact regret of policies."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ucbvi_jax.batched.episode import Episode
from ucbvi_jax.batched.policies import Policy
from ucbvi_jax.batched.shapes import Sizes
from ucbvi_jax.batched.tables import add, plane, read, sum_rows
from ucbvi_jax.batched.words import to_normal, to_uniform
from ucbvi_jax.core.formulas import backup
from ucbvi_jax.core.sampling import conditional, first_above, thresholds
from ucbvi_jax.core.solution import solve
from ucbvi_jax.engine.kernel.config import Blueprint
from ucbvi_jax.mdp import MDP


class World(NamedTuple):
    """The last axis has length 1 if the block's runs share an MDP, and one entry per run if not."""

    start: Array  # (S, ·): the start distribution
    start_limits: Array  # (starts, ·): its sampling thresholds; when leaping, its `conditional` chances
    start_states: Array  # (starts, ·)
    limits: Array  # (stages, S, A, outcomes, ·): the same for outcomes; when leaping, laid out like `successors`
    successors: Array  # (stages, outcomes, A, S, ·)
    probabilities: Array  # (stages, slots, A, S, ·), or (stages, A * S, S) for matrix products
    outcome_rewards: Array | None  # like `successors`; None if rewards depend on the pair alone
    rewards: Array  # (stages, A, S, ·)
    available: Array | None  # (stages, A, S, ·)
    gaps: Array  # (H, A, S, ·)
    noise_scale: Array  # (·,)
    reward_span: Array  # (·,): of the user's rewards
    lowest_reward: Array  # (·,): the user's
    user_rewards: Array  # (stages, outcomes or 1, A, S, ·): in the user's units, where a penalty blurs no other reward
    reward_variances: Array | None = None  # (stages, A, S, ·), when leaping
    exclusive_probabilities: Array | None = None  # when leaping: `probabilities`, less what all actions have in common

    @staticmethod
    def of(mdps: Sequence[MDP], blueprint: Blueprint) -> "World":
        """NumPy tables of these MDPs, side by side."""
        distinct = {mdp: _tables(mdp, blueprint) for mdp in dict.fromkeys(mdps)}
        if len(mdps) == 1:
            return distinct[mdps[0]]
        places = {mdp: place for place, mdp in enumerate(distinct)}
        owners = np.array([places[mdp] for mdp in mdps])
        world = jax.tree.map(lambda *tables: np.concatenate(tables, -1).take(owners, -1), *distinct.values())
        first = world.successors[..., :1]
        # Shared successors are read a whole row of runs at a time.
        return world._replace(successors=first.copy()) if (world.successors == first).all() else world

    def play(
        self, blueprint: Blueprint, policy: Policy, words: tuple[Array, Array], reward_words: Array
    ) -> tuple[Episode, Array]:
        """One episode of each run, and its rewards in the user's units.

        `words` are (H + 1, runs) random words, of which the last row picks the start.
        """
        shape, loop = blueprint.shape, blueprint.loop

        def step(carry: tuple[Array, Array], inputs: tuple[Array, ...]) -> tuple[Any, tuple[Array, ...]]:
            (state, scratch), (h, for_action, for_outcome) = carry, inputs
            action = policy.act(h, state, to_uniform(for_action), shape.actions)
            if loop.buffered:  # each probe of the search for the outcome would choose the action again
                scratch, (row,) = loop.materialise(scratch, h, action[None, None])
                action = row[0]
            limit = functools.partial(read, self.limits, h, state, action)
            outcome = first_above(limit, shape.outcomes, to_uniform(for_outcome))
            return (read(self.successors, h, outcome, action, state), scratch), (state, action, outcome)

        draw = first_above(functools.partial(read, self.start_limits), shape.starts, to_uniform(words[0][-1]))
        stages = jnp.arange(shape.horizon)
        first = read(self.start_states, draw), loop.scratch(1, 1, blueprint.lanes, jnp.uint32)
        (last, _), (states, actions, outcomes) = loop.scan(step, first, (stages, words[0][:-1], words[1][:-1]))
        next_states = jnp.concatenate([states[1:], last[None]])
        steps = stages[:, None], outcomes, actions, states
        rewards, user_rewards = self._rewards(shape.noise, *steps, to_uniform(reward_words))
        storage = blueprint.storage(blueprint.packed_counts, self.successors)
        slots = storage.slot(outcomes, next_states)
        transitions = storage.index(stages[:, None], slots, actions, states)
        sizes = Sizes(shape.states, shape.actions, shape.horizon, blueprint.lanes)
        return Episode(states, actions, rewards, next_states, slots, transitions, sizes, loop), user_rewards

    def regret(self, blueprint: Blueprint, policies: Policy) -> Array:
        """(episodes, runs): V* - V^pi for policies stacked over episodes.

        It is the value of the policy when the rewards are the gaps V* - Q*. Nothing cancels, so it is never
        negative, and exactly 0 for an optimal policy.
        """
        shape, storage = blueprint.shape, blueprint.storage(blueprint.packed_model, self.successors)
        S, A = shape.states, shape.actions
        policy = jax.tree.map(lambda x: jnp.moveaxis(x, 0, -2).reshape(*x.shape[1:-1], -1), policies)

        table = None if blueprint.matrix_products else storage.store(self.probabilities)

        def stage(carry: tuple[Array, Array], h: Array) -> tuple[tuple[Array, Array], None]:
            loss, scratch = carry
            if table is None:
                product = jnp.matmul(plane(self.probabilities, h), loss, precision=lax.Precision.HIGHEST)
                ahead = list(product.reshape(A, S, -1))
            else:
                scratch, ahead = blueprint.loop.materialise(scratch, h, storage.weighted_sum(table, h, loss))
            return (policy.average(h, lambda a: backup(plane(self.gaps, h, a), ahead[a]), A), scratch), None

        last, scratch = shape.horizon - 1, blueprint.loop.scratch(A, S, blueprint.batch * blueprint.lanes)
        loss = jnp.broadcast_to(policy.average(last, lambda a: plane(self.gaps, last, a), A), (S, scratch.shape[-1]))
        loss = lax.optimization_barrier(loss)  # at H = 2, each reader would otherwise compute its entry again
        loss = blueprint.loop.scan(stage, (loss, scratch), blueprint.loop.stages(last), reverse=True)[0][0]
        return sum_rows(self.start * loss).reshape(blueprint.batch, blueprint.lanes)

    def arrivals(self, stage: Array, moves: Array) -> Array:
        """(S, runs): the sum by next state of an amount for each outcome, (slots, A, S, runs)."""
        successors, nothing = plane(self.successors, stage), jnp.zeros(moves.shape[2:])
        if successors.shape[-1] > 1:
            return add(nothing, (successors,), moves)
        return nothing.at[successors[..., 0]].add(moves, mode="promise_in_bounds")

    def _rewards(
        self, noise: str, h: Array, outcomes: Array, actions: Array, states: Array, uniform: Array
    ) -> tuple[Array, Array]:
        """The steps' rewards in the agent's units, and in the user's."""
        if self.outcome_rewards is None:
            means = read(self.rewards, h, actions, states)
        else:
            means = read(self.outcome_rewards, h, outcomes, actions, states)
        if noise == "bernoulli":
            coins = (uniform < means).astype(float)
            return coins, self.lowest_reward + coins * self.reward_span
        user_means = read(self.user_rewards, h, outcomes, actions, states)
        if noise == "gaussian":
            errors = self.noise_scale * to_normal(uniform)
            return means + errors, user_means + errors * self.reward_span
        return means, user_means


def _tables(mdp: MDP, blueprint: Blueprint) -> World:
    shape, real = blueprint.shape, np.dtype(blueprint.precision)
    # Solved in the user's units: mapping rewards onto [0, 1] beside a large penalty would round the gaps.
    given, span = mdp, mdp.reward_span
    gaps, mdp = solve(given).gaps / span, given.rescaled()
    position = np.arange(len(mdp.pairs)) - mdp.offsets[mdp.pairs]

    def padded(column: np.ndarray, slots: np.ndarray, width: int) -> np.ndarray:
        """(stages, S, A, width), where entries that share a slot add up."""
        size = mdp.outcome_counts.size * width
        return np.bincount(mdp.pairs * np.int64(width) + slots, column, size).reshape(*mdp.outcome_counts.shape, width)

    def arranged(table: np.ndarray, dtype: Any = real) -> np.ndarray:
        """(stages, S, A, ...) as (stages, ..., A, S, 1)."""
        return np.moveaxis(table.T, -1, 0)[..., None].astype(dtype, order="C")

    width = blueprint.slots(packed=True)[0]
    p = padded(mdp.probabilities, position, width)
    if blueprint.matrix_products:
        matrices = padded(mdp.probabilities, mdp.successors, mdp.states).swapaxes(1, 2)
        probabilities = matrices.astype(real, order="C").reshape(mdp.stages, -1, mdp.states)
    elif blueprint.packed_model:
        probabilities = arranged(p)
    else:
        probabilities = arranged(padded(mdp.probabilities, mdp.successors, blueprint.slots(packed=False)[0]))
    starts = np.argsort(mdp.start == 0, kind="stable")[: shape.starts]
    user_rewards = padded(given.rewards, position, width) if shape.outcome_rewards else given.mean_rewards[..., None]
    tables: dict[str, Any] = dict(
        start=mdp.start[:, None].astype(real),
        start_limits=thresholds(mdp.start[starts])[:, None].astype(real),
        start_states=starts[:, None].astype(np.uint32),
        limits=thresholds(p)[..., None].astype(real),
        successors=arranged(padded(mdp.successors, position, width), np.uint32),
        probabilities=probabilities,
        outcome_rewards=arranged(padded(mdp.rewards, position, width)) if shape.outcome_rewards else None,
        rewards=arranged(mdp.mean_rewards),
        available=arranged(mdp.available, bool) if shape.masked else None,
        gaps=arranged(gaps),
        reward_span=np.array([span], real),
        lowest_reward=np.array(given.reward_range[:1], real),
        user_rewards=arranged(user_rewards),
        noise_scale=np.array([mdp.noise_scale], real),
    )
    if blueprint.leaping:
        tables["start_limits"], tables["limits"] = conditional(mdp.start[starts])[:, None], arranged(conditional(p))
        tables["reward_variances"] = arranged(_reward_variances(mdp))
        tables["exclusive_probabilities"] = arranged(padded(exclusive_probabilities(mdp), position, width))
    return World(**tables)


def _reward_variances(mdp: MDP) -> np.ndarray:
    """(stages, S, A), for rewards in [0, 1]."""
    if mdp.noise == "bernoulli":
        return mdp.mean_rewards * (1 - mdp.mean_rewards)
    return mdp.average((mdp.rewards - mdp.mean_rewards.ravel()[mdp.pairs]) ** 2) + mdp.noise_scale**2


def exclusive_probabilities(mdp: MDP) -> np.ndarray:
    """For each outcome: its probability, less its part of the least chance that any action has of that next state."""
    origin, action = np.divmod(mdp.pairs.astype(np.int64), mdp.actions)  # states are counted over all stages
    routes, route = np.unique(origin * mdp.states + mdp.successors, return_inverse=True)
    moves, move = np.unique(route * mdp.actions + action, return_inverse=True)
    chances = np.bincount(move, mdp.probabilities)  # outcomes with different rewards may share a next state
    least = np.full(len(routes), np.inf)
    np.minimum.at(least, moves // mdp.actions, chances)
    by_all = np.bincount(moves // mdp.actions)[route] == mdp.available.sum(-1).ravel()[origin]
    return mdp.probabilities * (1 - by_all * least[route] / chances[move])
