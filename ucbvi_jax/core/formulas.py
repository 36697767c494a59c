"""UCBVI's formulas, entry by entry. NumPy arrays stay NumPy (and float64); JAX arrays stay JAX."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ucbvi_jax.core.shapes import check_broadcast

TIE_RULES = ("uniform", "first")


def namespace(*arrays: Any) -> Any:
    """`jax.numpy` if any argument is a JAX array, else `numpy`."""
    spaces = (array.__array_namespace__() for array in arrays if hasattr(array, "__array_namespace__"))
    return next((space for space in spaces if space is not np), np)


def log_term(states: int, actions: int, horizon: int, episodes: Any, delta: Any = None) -> Any:
    """L = ln(S A H N / delta), with delta = 1 / (H N) by default."""
    if np.ndim(states) or np.ndim(actions) or np.ndim(horizon):
        raise ValueError("states, actions and horizon are the numbers S, A and H, not arrays")
    check_broadcast(episodes=episodes, delta=delta)
    log = namespace(episodes, delta).log
    log_steps = math.log(horizon) + log(episodes * 1.0)
    return math.log(states * actions) + log_steps + (log_steps if delta is None else -log(delta))


def hoeffding_bonus(visits: Any, horizon: Any, log_term: Any, scale: Any = 1.0) -> Any:
    """b = c H sqrt(L / n). Where n = 0 it is taken at n = 1; `optimistic_backup` does not use it there."""
    check_broadcast(visits=visits, horizon=horizon, log_term=log_term, scale=scale)
    xp = namespace(visits, log_term, scale)
    return scale * horizon * xp.sqrt(log_term / xp.maximum(visits, 1))


def backup(reward: Any, expected_next_value: Any) -> Any:
    """The Bellman backup, Q = r + P V."""
    check_broadcast(reward=reward, expected_next_value=expected_next_value)
    return reward + expected_next_value


def optimistic_backup(reward: Any, bonus: Any, expected_next_value: Any, visits: Any, cap: Any) -> Any:
    """Q = min(r + b + P V, cap), and Q = cap for a pair that has never been tried."""
    check_broadcast(reward=reward, bonus=bonus, expected_next_value=expected_next_value, visits=visits, cap=cap)
    q = backup(reward + bonus, expected_next_value)
    return namespace(q).where((visits == 0) | (q > cap), cap, q)


def best_value(q: Sequence[Any]) -> Any:
    """V = max_a Q, where `q[a]` holds the values of action a."""
    return functools.reduce(namespace(q[0]).maximum, q)


def best_actions(q: Sequence[Any], ties: str = "uniform") -> list[Any]:
    """For each action, where a greedy policy plays it: wherever it is best, or only where it is the first best."""
    value = best_value(q)
    best = [action_value == value for action_value in q]
    if ties == "first":
        taken = best[0]
        for action in range(1, len(best)):
            best[action], taken = best[action] & ~taken, taken | best[action]
    return best
