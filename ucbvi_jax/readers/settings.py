"""Checks on what goes with any table of outcomes: the start, discount, reward range, noise and names."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ucbvi_jax import checks

PROBABILITY_TOLERANCE = 1e-6  # a row of float32 probabilities is off by less
PRINTING_ERROR = 5e-7  # of each probability that is written with six decimals
MOST_PRINTING_ERROR = 1e-4  # of a whole row
FLOAT64_TOLERANCE = 1e-12
NOISES = ("none", "bernoulli", "gaussian")


def real_array(name: str, value: Any) -> np.ndarray:
    """`value` as an array of real numbers, without a copy if it is one already."""
    try:
        array = np.asarray(value)
        array = array.astype(float) if array.dtype == object else array
    except (ValueError, TypeError, OverflowError):
        checks.refuse_traced(name, value)
        raise ValueError(f"{name} must be an array of numbers, with rows of equal length") from None
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, not {'text' if array.dtype.kind in 'SU' else array.dtype}")
    return array


def flags(name: str, array: np.ndarray) -> np.ndarray:
    if not np.isin(array, (0, 1)).all():
        raise ValueError(f"{name} must hold only True and False")
    return array.astype(bool)


def without_negative_rounding(p: np.ndarray) -> np.ndarray:
    """A probability such as 1 - 0.8 - 0.2 = -5.6e-17 is 0."""
    return np.where((p < 0) & (p >= -PROBABILITY_TOLERANCE), 0.0, p)


def is_one(total: Any, terms: Any) -> Any:
    """Whether a sum of so many probabilities is 1, but for rounding."""
    return abs(total - 1) <= PROBABILITY_TOLERANCE + np.minimum(terms * PRINTING_ERROR, MOST_PRINTING_ERROR)


def normaliser(total: Any) -> np.ndarray:
    """What to divide by to sum to 1. Float64 rounding is left alone, so that an export reads back bit for bit."""
    return np.where(abs(total - 1) > FLOAT64_TOLERANCE, total, 1.0)


def names(kind: str, given: Sequence[str] | None, count: int) -> tuple[str, ...] | None:
    if given is None:
        return None
    texts = tuple(map(str, np.atleast_1d(np.asarray(given, object)).tolist()))
    if not len(texts) == len(set(texts)) == count:
        raise ValueError(f"{kind}_names must be {count:,} different names, one for each {kind}")
    return texts


def label(number: int, names: Sequence[str] | None) -> str:
    """A state or action for a message. Line breaks and terminal codes in a name are shown, not obeyed."""
    if not names:
        return str(number)
    return names[number] if names[number].isprintable() else repr(names[number])


def start_distribution(start: Any, states: int, state_names: Sequence[str] | None = None) -> np.ndarray:
    """`start` is a state's number or name, one probability per state, or a mapping from states to probabilities."""
    if isinstance(start, Mapping):
        numbers = [state_number("start", state, states, state_names) for state in start]
        weights = np.bincount(np.array(numbers, int), real_array("start", list(start.values())), states)
    elif isinstance(start, str) or real_array("start", start).ndim == 0:
        weights = (np.arange(states) == state_number("start", start, states, state_names)).astype(float)
    else:
        weights = without_negative_rounding(real_array("start", start).astype(float))
    if weights.shape != (states,):
        raise ValueError(f"start must be a state or {states} probabilities, not an array of shape {weights.shape}")
    if not ((weights >= 0).all() and is_one(weights.sum(), np.count_nonzero(weights))):
        raise ValueError(f"start probabilities must be non-negative and sum to 1 (the sum is {weights.sum():.9g})")
    return np.sign(weights) if np.count_nonzero(weights) == 1 else weights / normaliser(weights.sum())


def reward_range(
    rewards: np.ndarray, stated: Any, noise: str, horizon: int, discount: float = 1.0
) -> tuple[float, float]:
    """The interval that agents see as [0, 1]."""
    low, high = float(rewards.min()), float(rewards.max())
    if not math.isfinite(2 * horizon * max(-low, high)):
        raise ValueError(
            f"rewards run from {low:g} to {high:g}: their sum over {horizon} steps would overflow. "
            "To rule an action out, give it -inf"
        )
    if stated is not None:
        ends = real_array("reward_range", stated).astype(float)
        if ends.shape != (2,) or not 0 < float(ends[1]) - float(ends[0]) < math.inf:
            raise ValueError(f"reward_range must be two finite numbers, low then high, not {stated!r}")
        if low < ends[0] or high > ends[1]:
            what = "discounted rewards" if discount < 1 else "rewards"
            raise ValueError(f"{what} run from {low!r} to {high!r}, outside reward_range {tuple(ends.tolist())}")
        return float(ends[0]), float(ends[1])
    if low >= 0 and high <= 1:
        return 0.0, 1.0
    if noise == "bernoulli":
        raise ValueError(
            f"Bernoulli rewards have means from {low:g} to {high:g}: give their two values as reward_range"
        )
    return (low, high) if low < high else (min(low, 0.0), max(high, 0.0))


def is_default_range(rewards: np.ndarray, ends: Any, horizon: int) -> bool:
    return np.array_equal(ends, reward_range(rewards, None, "none", horizon))


def noise_scale(noise: str, scale: float | None) -> float:
    checks.one_of("noise", noise, NOISES)
    if noise == "gaussian":
        return checks.number("noise_scale", 1.0 if scale is None else scale)
    if scale:
        raise ValueError('noise_scale needs noise="gaussian"')
    return 0.0


def discount(given: Any) -> float:
    if given is None:
        return 1.0
    if hasattr(given, "item") and np.size(given) == 1:  # as arrays in files and from JAX hold a number
        given = given.item()
    return checks.number("discount", given, most=1)


def state_number(option: str, state: Any, states: int, state_names: Sequence[str] | None) -> int:
    """The state that an option gives by its number or name."""
    if not (isinstance(state, str) and state_names):
        number = np.asarray(state).item() if np.ndim(state) == 0 else state
        return checks.whole_number(option, number, least=0, most=states - 1)
    if state not in state_names:
        raise ValueError(f"{option} {state!r} is not a state: they run from {state_names[0]!r} to {state_names[-1]!r}")
    return state_names.index(state)
