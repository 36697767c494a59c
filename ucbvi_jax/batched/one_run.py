"""The bridge between formulas written for one run and the tables of a block.

`jax.vmap` gives a formula its run axis. A few tools are fast only on whole blocks, and step back outside it.
"""

import itertools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from ucbvi_jax.batched.noise import Noise


def on_block(function: Callable[..., Array], shape: tuple[int, ...], run: Array, block: Any, *own: Array) -> Array:
    """From inside the map over runs: this run's part of `function(*block, *own)`, where runs are the last axis.

    `block` holds tables of all runs, `own` holds arrays of this run, and `shape` is that of this run's result. `run`
    is any number that differs by run, which tells the map over runs from others.
    """

    @jax.custom_batching.custom_vmap
    def call(run: Array, block: Any, own: tuple[Array, ...]) -> Array:
        return jnp.zeros(shape, float)  # only its shape is ever used

    @call.def_vmap
    def _(size: int, mapped: list[Any], run: Array, block: Any, own: tuple[Array, ...]) -> tuple[Array, bool]:
        over_runs, _, differs = mapped
        stacks = tuple(x if has else jnp.broadcast_to(x, (size, *x.shape)) for x, has in zip(own, differs, strict=True))
        if not over_runs:  # a map of the user's own
            return lax.map(lambda row: call(run, block, row), stacks), True
        return jnp.moveaxis(function(*block, *(jnp.moveaxis(stack, 0, -1) for stack in stacks)), -1, 0), True

    return call(run, block, own)


class Draws:
    """Random numbers for one run. Each call gives fresh ones."""

    def __init__(self, noise: Callable[[], Noise], run: Array) -> None:
        self._noise, self._run, self._calls = noise, run, itertools.count()

    def uniform(self, *shape: int) -> Array:
        """An array of this shape, uniform on (0, 1)."""
        return self._draw(lambda noise: noise.uniform(*shape), shape)

    def normal(self, *shape: int) -> Array:
        """An array of this shape, standard normal."""
        return self._draw(lambda noise: noise.normal(*shape), shape)

    def gamma(self, shape: ArrayLike) -> Array:
        """A Gamma(shape, 1) draw for each entry."""
        return self._draw(Noise.gamma, jnp.shape(shape), shape)

    def beta(self, a: ArrayLike, b: ArrayLike) -> Array:
        """A Beta(a, b) draw for each entry."""
        a, b = jnp.broadcast_arrays(a, b)
        return self._draw(Noise.beta, a.shape, a, b)

    def dirichlet(self, weights: ArrayLike) -> Array:
        """A Dirichlet draw along the last axis. A weight of 0 gets probability 0."""
        return self._draw(lambda noise, weights: noise.dirichlet(weights, axis=-2), jnp.shape(weights), weights)

    def _draw(self, draw: Callable[..., Array], shape: tuple[int, ...], *arguments: Any) -> Array:
        noise = self._noise().fold(next(self._calls))
        return on_block(draw, shape, self._run, (noise,), *(jnp.asarray(x, float) for x in arguments))
