"""Exploration bonuses. A bonus is any function from `Stats` to an (S, A) array, written with `jax.numpy`."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from jax import Array

from ucbvi_jax import checks
from ucbvi_jax.batched.parameters import Parameters, built_in
from ucbvi_jax.core.formulas import hoeffding_bonus, log_term

__all__ = [
    "AzarBernstein",
    "AzarHoeffding",
    "Bonus",
    "Hoeffding",
    "Inverse",
    "JinHoeffding",
    "RefinedBernstein",
    "Simplified",
    "Stats",
]


@dataclass(frozen=True)
class Stats:
    """What one run knows while it plans one stage. Whatever a bonus does not read is never computed."""

    states: int
    actions: int
    horizon: int
    episodes: Array  # N
    episode: Array  # this episode's number, from 1
    stage: Array  # h, from 0
    visits: Array  # (S, A): N_h(s, a) as a float, and 1 for untried pairs
    variance: Array  # (S, A): the variance of V_{h+1} under the empirical transitions
    next_values: Array  # (S,): V_{h+1}
    next_visits: Array  # (S,): visits to each state at stage h + 1
    expect: Callable[[Array], Array]  # (S,) -> (S, A): the mean under the empirical transitions

    @property
    def reward_left(self) -> Array:
        return self.horizon - self.stage


@built_in
class Bonus(Parameters):
    """Subclass this, add numbers as fields and define `__call__`. Sweeps over those numbers compile once."""

    scale: float = 1.0

    def __post_init__(self) -> None:
        checks.number("scale", self.scale)

    def __call__(self, stats: Stats) -> Array:
        raise NotImplementedError


class _Confidence(Bonus):
    delta: float | None = None  # the chance of failure; None is the lecture's 1 / (H N)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.delta is not None:
            checks.number("delta", self.delta, most=1, above=True)

    def log_term(self, stats: Stats) -> Array:
        return log_term(stats.states, stats.actions, stats.horizon, stats.episodes, self.delta)


@built_in
class Hoeffding(_Confidence):
    """The lecture's: c H sqrt(L / n)."""

    def __call__(self, stats: Stats) -> Array:
        return hoeffding_bonus(stats.visits, stats.horizon, self.log_term(stats), self.scale)


@built_in
class AzarHoeffding(_Confidence):
    """UCBVI-CH (Azar, Osband and Munos 2017): 7 H l / sqrt(n), with l = ln(5 S A N H / delta)."""

    def __call__(self, stats: Stats) -> Array:
        return self.scale * 7 * stats.horizon * (self.log_term(stats) + math.log(5)) / jnp.sqrt(stats.visits)


@built_in
class AzarBernstein(_Confidence):
    """UCBVI-BF (same paper): a variance term, a 1 / n term, and a correction for using V in place of V*."""

    def __call__(self, stats: Stats) -> Array:
        return self._bernstein(stats, weight=8, second_order=14 / (3 * stats.visits), constant=100)

    def _bernstein(self, stats: Stats, weight: float, second_order: Array, constant: float) -> Array:
        S, A, H, n = stats.states, stats.actions, stats.horizon, stats.visits
        log = self.log_term(stats) + math.log(5)
        value_error = jnp.minimum(float(constant**2 * H**3 * S**2 * A) * log**2 / stats.next_visits, float(H**2))
        spread, correction = (jnp.sqrt(weight * x / n) for x in (log * stats.variance, stats.expect(value_error)))
        return self.scale * (spread + H * log * second_order + correction)


@built_in
class RefinedBernstein(AzarBernstein):
    """UCBVI-BF with the smaller constants of Drago, Mussi and Metelli 2025."""

    def __call__(self, stats: Stats) -> Array:
        return self._bernstein(stats, weight=4, second_order=7 / (3 * jnp.maximum(stats.visits - 1, 1)), constant=84)


@built_in
class Simplified(Bonus):
    """rlberry's: min(c / sqrt(n) + R_h / n, R_h), where R_h = H - h."""

    def __call__(self, stats: Stats) -> Array:
        return jnp.minimum(self.scale / jnp.sqrt(stats.visits) + stats.reward_left / stats.visits, stats.reward_left)


@built_in
class Inverse(Bonus):
    """EQO's (Lee and Oh 2025): c / n."""

    def __call__(self, stats: Stats) -> Array:
        return self.scale / stats.visits


@built_in
class JinHoeffding(_Confidence):
    """Optimistic Q-learning's (Jin et al. 2018): c sqrt(H^3 L / n)."""

    def __call__(self, stats: Stats) -> Array:
        return hoeffding_bonus(stats.visits, stats.horizon**1.5, self.log_term(stats), self.scale)


@built_in
class FromFunction(Bonus):
    """A plain function as a bonus, times `scale`."""

    function: Callable[[Stats], Any] = Hoeffding()

    def __call__(self, stats: Stats) -> Array:
        return self.scale * jnp.asarray(self.function(stats))


def as_bonus(bonus: Any) -> Bonus:
    if isinstance(bonus, Bonus):
        return bonus
    if not callable(bonus) or isinstance(bonus, type):
        raise ValueError(f"bonus must be a function of stats or an instance such as Hoeffding(), not {bonus!r}")
    return FromFunction(function=bonus)
