"""Laying an MDP out as the kernel reads it. The same code runs in NumPy on the host, and in JAX under `jit`."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from ucbvi_jax.core.formulas import namespace
from ucbvi_jax.core.sampling import conditional, thresholds
from ucbvi_jax.core.solution import solve
from ucbvi_jax.engine.kernel.config import KernelConfig
from ucbvi_jax.engine.kernel.device_mdp import DeviceMDP
from ucbvi_jax.engine.kernel.jax_settings import engine_settings
from ucbvi_jax.mdp import MDP


class PaddedMDP(NamedTuple):
    """An MDP in the lecture's axis order, with K outcomes for every pair. Rewards are in the user's units."""

    start: Any  # (S,)
    start_states: Any  # those that are possible
    chances: Any  # (stages, S, A, K)
    successors: Any  # (stages, S, A, K)
    transitions: Any  # (stages, S, A, S), unless the true transitions are stored packed
    rewards: Any  # (stages, S, A)
    outcome_rewards: Any  # (stages, S, A, K), unless rewards depend on the pair alone
    available: Any  # (stages, S, A), unless every action is
    gaps: Any  # (H, S, A)
    reward_range: Any  # (2,)
    noise_scale: Any
    reward_variances: Any = None  # (stages, S, A) in the agent's units, when leaping
    exclusive_chances: Any = None  # (stages, S, A, K), when leaping


def arranged(mdp: PaddedMDP, config: KernelConfig) -> DeviceMDP:
    xp, real, (low, high) = namespace(mdp.chances), np.dtype(config.precision), mdp.reward_range
    S, K, span = config.shape.states, config.slots(packed=True)[0], high - low

    def by_slot(table: Any, slots: int | None = None, dtype: Any = real) -> Any:
        """(stages, S, A, ...) as (stages, ..., A, S, 1), with a last axis padded to so many slots."""
        if table is None:
            return None
        if slots and table.shape[-1] < slots:
            table = xp.pad(table, [(0, 0)] * 3 + [(0, slots - table.shape[-1])])
        return table.transpose(0, *range(table.ndim - 1, 0, -1))[..., None].astype(dtype)

    if config.matrix_products:
        probabilities = mdp.transitions.swapaxes(1, 2).astype(real).reshape(len(mdp.transitions), -1, S)
    else:
        true = mdp.chances if config.packed_model else mdp.transitions
        probabilities = by_slot(true, config.slots(config.packed_model)[0])
    starts, by_outcome = mdp.start[mdp.start_states], mdp.outcome_rewards
    return DeviceMDP(
        start=mdp.start[:, None].astype(real),
        start_limits=(conditional if config.leaping else thresholds)(starts)[:, None].astype(real),
        start_states=mdp.start_states[:, None].astype(np.uint32),
        limits=by_slot(conditional(mdp.chances), K)
        if config.leaping
        else thresholds(mdp.chances)[..., None].astype(real),
        successors=by_slot(mdp.successors, K, np.uint32),
        probabilities=probabilities,
        outcome_rewards=None if by_outcome is None else by_slot((by_outcome - low) / span, K),
        rewards=by_slot((mdp.rewards - low) / span),
        available=by_slot(mdp.available, dtype=bool),
        gaps=by_slot(mdp.gaps / span),
        noise_scale=xp.asarray([mdp.noise_scale / span], real),
        reward_span=xp.asarray([span], real),
        lowest_reward=xp.asarray([low], real),
        user_rewards=by_slot(mdp.rewards[..., None]) if by_outcome is None else by_slot(by_outcome, K),
        reward_variances=by_slot(mdp.reward_variances),
        exclusive_probabilities=by_slot(mdp.exclusive_chances, K),
    )


def on_host(mdps: Sequence[MDP], config: KernelConfig) -> DeviceMDP:
    """NumPy tables of these MDPs, side by side."""
    distinct = {mdp: arranged(_padded(mdp, config), config) for mdp in dict.fromkeys(mdps)}
    if len(mdps) == 1:
        return jax.tree.map(np.ascontiguousarray, distinct[mdps[0]])
    places = {mdp: place for place, mdp in enumerate(distinct)}
    owners = np.array([places[mdp] for mdp in mdps])
    joined = jax.tree.map(lambda *tables: np.concatenate(tables, -1).take(owners, -1), *distinct.values())
    first = joined.successors[..., :1]
    # Shared successors are read a whole row of runs at a time.
    return joined._replace(successors=first.copy()) if (joined.successors == first).all() else joined


@functools.lru_cache(maxsize=256)
def blank(config: KernelConfig) -> DeviceMDP:
    """The shapes of one MDP's tables."""
    S, A, H, stages, K, starts, masked, has_outcome_rewards, _ = config.shape

    def table(*axes: int, wanted: bool = True) -> Any:
        return jax.ShapeDtypeStruct(axes, config.precision) if wanted else None

    by_pair = functools.partial(table, stages, S, A)
    outcomes = by_pair(K), by_pair(K), by_pair(S, wanted=not config.packed_model)
    rewards = (
        by_pair(),
        by_pair(K, wanted=has_outcome_rewards),
        by_pair(wanted=masked),
        table(H, S, A),
        table(2),
        table(),
    )
    for_leaps = by_pair(wanted=config.leaping), by_pair(K, wanted=config.leaping)
    padded = PaddedMDP(table(S), jax.ShapeDtypeStruct((starts,), np.int32), *outcomes, *rewards, *for_leaps)
    with engine_settings(config.precision):
        return jax.eval_shape(functools.partial(arranged, config=config), padded)


def _padded(mdp: MDP, config: KernelConfig) -> PaddedMDP:
    shape, position = config.shape, np.arange(len(mdp.pairs)) - mdp.offsets[mdp.pairs]

    def padded(column: np.ndarray, slots: np.ndarray = position, width: int = shape.outcomes) -> np.ndarray:
        """(stages, S, A, width), where entries that share a slot add up."""
        size = mdp.outcome_counts.size * width
        return np.bincount(mdp.pairs * np.int64(width) + slots, column, size).reshape(*mdp.outcome_counts.shape, width)

    return PaddedMDP(
        start=mdp.start,
        start_states=np.argsort(mdp.start == 0, kind="stable")[: shape.starts],
        chances=padded(mdp.probabilities),
        successors=padded(mdp.successors),
        transitions=None if config.packed_model else padded(mdp.probabilities, mdp.successors, mdp.states),
        rewards=np.where(mdp.available, mdp.mean_rewards, mdp.reward_range[0]),
        outcome_rewards=padded(mdp.rewards) if shape.outcome_rewards else None,
        available=mdp.available if shape.masked else None,
        gaps=solve(mdp).gaps,  # in the user's units: mapping rewards onto [0, 1] beside a penalty would round the gaps
        reward_range=mdp.reward_range,
        noise_scale=mdp.noise_scale,
        reward_variances=_reward_variances(mdp.rescaled()) if config.leaping else None,
        exclusive_chances=padded(exclusive_probabilities(mdp)) if config.leaping else None,
    )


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
