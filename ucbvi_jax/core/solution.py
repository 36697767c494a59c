"""The exact solution of a known MDP, in float64."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ucbvi_jax.core.formulas import backup
from ucbvi_jax.mdp import MDP

ROUNDING = 1e-12  # times H and the size of the rewards: a smaller gap is a tie


@dataclass(frozen=True)
class Solution:
    """Optimal values in the user's reward units."""

    value: float  # V* from the start
    values: np.ndarray  # V*, (H, S)
    q: np.ndarray  # Q*, (H, S, A); -inf for unavailable actions
    gaps: np.ndarray  # V* - Q*, (H, S, A); exactly 0 for optimal actions, and for unavailable ones

    @property
    def policy(self) -> np.ndarray:
        """(H, S, A): even over the optimal actions."""
        optimal = (self.gaps == 0) & np.isfinite(self.q)
        return optimal / optimal.sum(-1, keepdims=True)


def solve(mdp: MDP) -> Solution:
    """Backward induction on the true model."""
    q, values = np.empty((mdp.horizon, mdp.states, mdp.actions)), np.zeros((mdp.horizon + 1, mdp.states))
    rewards = np.broadcast_to(np.where(mdp.available, mdp.mean_rewards, -np.inf), q.shape)
    for h in reversed(range(mdp.horizon)):
        q[h] = backup(rewards[h], mdp.expect(h, values[h + 1]))
        values[h] = q[h].max(-1)
    gaps = values[:-1, :, None] - q
    gaps[np.isinf(gaps) | (gaps <= ROUNDING * mdp.horizon * abs(mdp.rewards).max())] = 0
    return Solution(float(mdp.start @ values[0]), values[:-1], q, gaps)


def policy_regret(mdp: MDP, policy: ArrayLike) -> float:
    """V* - V^pi from the start, as the expected sum of gaps. `policy` broadcasts to (H, S, A)."""
    gaps = solve(mdp).gaps
    policy = np.broadcast_to(np.asarray(policy, float), gaps.shape)
    if not ((policy >= 0).all() and np.allclose(policy.sum(-1), 1) and not (policy * ~mdp.available).any()):
        raise ValueError("the policy must be a distribution over the available actions at every stage and state")
    return _policy_value(mdp, gaps, policy)


def uniform_regret(mdp: MDP, solution: Solution) -> float:
    """The regret of playing evenly over the available actions. It is 0 only if every policy is optimal."""
    return uniform_value(mdp, solution.gaps)


def uniform_value(mdp: MDP, rewards: np.ndarray) -> float:
    """The value of playing evenly over the available actions, for `rewards` (H or 1, S, A)."""
    return _policy_value(mdp, rewards, mdp.available / mdp.available.sum(-1, keepdims=True))


def _policy_value(mdp: MDP, rewards: np.ndarray, policy: np.ndarray) -> float:
    """V^pi from the start. A table with one stage serves all of them."""
    values = np.zeros(mdp.states)
    for h in reversed(range(mdp.horizon)):
        values = (policy[h % len(policy)] * backup(rewards[h % len(rewards)], mdp.expect(h, values))).sum(-1)
    return float(mdp.start @ values)
