"""The few numbers that a job needs from an MDP's solution. They are kept while the MDP is, unlike its tables."""

import math
import weakref
from typing import NamedTuple

import numpy as np

from ucbvi_jax.core.solution import Solution, solve, uniform_regret
from ucbvi_jax.mdp import MDP

GAP_MARGIN = 16  # float32 is trusted with a gap this many times its rounding
NEGLIGIBLE = 1e-9  # of the problem's own scale


class CloseCalls(NamedTuple):
    """The choices that play can reach and whose gap is near float32's rounding. Figures are in the agent's units."""

    noise: float  # the least standard deviation of one sample of such a gap; infinite if there are none
    lost_gap: float  # the largest that matters and that float64 would lose too; 0 if there is none
    largest_gap: float  # of them all


class SolutionSummary(NamedTuple):
    optimal_value: float
    uniform_regret: float  # of one episode
    close_calls: CloseCalls
    value_scale: float  # the size of the values that matter, in the user's units: V*, or the smallest reward


_known: weakref.WeakKeyDictionary[MDP, SolutionSummary] = weakref.WeakKeyDictionary()


def summary_of(mdp: MDP) -> SolutionSummary:
    if mdp not in _known:
        solution = solve(mdp)
        scale = max(abs(solution.value), _smallest_reward(mdp))
        _known[mdp] = SolutionSummary(
            solution.value, uniform_regret(mdp, solution), _close_calls(mdp, solution, scale), scale
        )
    return _known[mdp]


def float32_rounding(horizon: int) -> float:
    """What float32 may get wrong in a value. Values reach H, and their errors add up like a random walk."""
    return 2.0**-24 * horizon * math.sqrt(horizon)


def _smallest_reward(mdp: MDP) -> float:
    """The least size of a reward that is not 0, before any discount. A discount may have been applied by hand."""
    sizes = abs(mdp.rewards)
    largest = np.maximum.reduceat(sizes, mdp.offsets[: -1 : mdp.states * mdp.actions])  # of each stage
    if mdp.discount < 1 or (mdp.stages > 2 and (np.diff(largest) < 0).all()):
        sizes = sizes[mdp.outcomes_at(0)]
    return float(sizes.min(initial=sizes.max(), where=sizes > 0))


def _close_calls(mdp: MDP, solution: Solution, value_scale: float) -> CloseCalls:
    H = mdp.horizon
    gaps = solution.gaps / mdp.reward_span
    close = (gaps > 0) & (gaps < GAP_MARGIN * float32_rounding(H))
    if close.any():
        close &= mdp.reachable[..., None]
    noise = np.inf
    for h in np.flatnonzero(close.any((1, 2))).tolist():
        ahead = solution.values[h + 1] / mdp.reward_span if h + 1 < H else np.zeros(mdp.states)
        variance = _variance(mdp, h, ahead)
        of_best = np.take_along_axis(variance, solution.q[h].argmax(-1)[:, None], -1)
        noise = min(noise, np.sqrt((variance + of_best)[close[h]].min()))

    lost = close & (gaps < 2 * np.spacing(float(H))) & (gaps > NEGLIGIBLE * value_scale / mdp.reward_span)
    return CloseCalls(float(noise), float(gaps.max(initial=0, where=lost)), float(gaps.max(initial=0, where=close)))


def _variance(mdp: MDP, stage: int, values: np.ndarray) -> np.ndarray:
    """(S, A): of `values` at the next state, less what rounding may have added."""
    square = mdp.expect(stage, values**2)
    return np.maximum(square * (1 - 1e-12) - mdp.expect(stage, values) ** 2, 0)
