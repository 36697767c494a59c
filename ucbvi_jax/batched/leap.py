"""Many episodes under one plan, as an agent's model takes them in: totals, with no order among them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
from jax import Array


class Flow(NamedTuple):
    """What happened at one stage. Arrays are (A, S, runs) unless noted."""

    stage: Array
    is_last: Array
    tries: Array
    counts: Array  # (slots, A, S, runs): how often each outcome came
    reward_sums: Array
    squared_rewards: Array


@dataclass(frozen=True)
class Leap:
    """What `learn` gets in place of an `Episode`. `fold(take, start)` calls `take(carry, flow)` for each stage."""

    fold: Callable[[Callable[[Any, Flow], Any], Any], Any]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        raise ValueError(f"this agent cannot leap: it uses episode.{name}, so it may depend on the order of its data")


@jax.tree_util.register_static
@dataclass(frozen=True)
class NoNoise:
    """Raises if an agent draws random numbers while leaping."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        raise ValueError("this agent cannot leap: it draws fresh random numbers for each episode")
