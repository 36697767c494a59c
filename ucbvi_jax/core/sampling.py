"""Turning uniform numbers into draws."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ucbvi_jax.core.formulas import namespace


def thresholds(probabilities: Any) -> Any:
    """Running sums along the last axis. A uniform u in [0, 1) draws the first outcome whose threshold exceeds it.

    The last possible outcome has threshold 1, whatever rounding made of the sum, so no padding is ever drawn.
    """
    xp, sums = namespace(probabilities), probabilities.cumsum(-1)
    if xp is not np:  # JAX adds in a tree, so an impossible outcome's sum may round to more than the one before it
        sums = lax.cummax(jnp.where(probabilities > 0, sums, 0), axis=sums.ndim - 1)
    return xp.where(sums == sums[..., -1:], 1, sums)


def conditional(probabilities: Any) -> Any:
    """The chance of each outcome along the last axis, given that it is no earlier one. The last possible one's is 1."""
    from_here_on = probabilities[..., ::-1].cumsum(-1)[..., ::-1]
    return probabilities / namespace(probabilities).where(probabilities > 0, from_here_on, 1)


def first_above(running_sum: Callable[[Array], Array], size: int, target: Array) -> Array:
    """The first index below `size` whose `running_sum` exceeds `target`, by binary search without branches."""
    index = jnp.zeros(target.shape, jnp.uint32)
    for bit in reversed(range((size - 1).bit_length())):
        probe = jnp.minimum(index + ((1 << bit) - 1), size - 1)
        index += (running_sum(probe) <= target).astype(jnp.uint32) << bit
    return index


def draw(probabilities: Array, uniform: Array) -> Array:
    """One outcome of a distribution. Rounding never lets it be one of probability 0."""
    sums = jnp.where(probabilities > 0, jnp.cumsum(probabilities), 0)
    return jnp.argmax(sums > uniform * sums.max())
