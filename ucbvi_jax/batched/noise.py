"""Random numbers addressed by position, so that no run depends on how runs or episodes are batched."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.random import threefry2x32_p

from ucbvi_jax.batched.gamma import log_gamma
from ucbvi_jax.batched.tables import softmax
from ucbvi_jax.batched.words import to_normal, to_uniform

_VECTOR = 8  # words in a register
_FOLD = 2**32 - 1  # a column that no draw uses
_THREEFRY_PARITY, _THREEFRY_ROTATIONS = 0x1BD11BDA, ((17, 29, 16, 24), (13, 15, 26, 6))


def threefry(key: tuple[Any, Any], x: Any, y: Any) -> tuple[Any, Any]:
    """Threefry-2x32 on arrays of 32-bit words, of JAX or of NumPy."""
    keys = (*key, key[0] ^ key[1] ^ _THREEFRY_PARITY)
    x, y = x + keys[0], y + keys[1]
    for group in range(1, 6):
        for bits in _THREEFRY_ROTATIONS[group % 2]:
            x = x + y
            y = x ^ ((y << bits) | (y >> (32 - bits)))
        x, y = x + keys[group % 3], y + keys[(group + 1) % 3] + group
    return x, y


class Noise(NamedTuple):
    """One Threefry key per run. The same call gives the same numbers: `fold` first to get fresh ones."""

    high: Array
    low: Array

    @staticmethod
    def of_runs(seed: Any, places: np.ndarray, numbers: np.ndarray, streams: int) -> list["Noise"]:
        """Each run's streams, from the seed's two 32-bit words, its MDP's place in the list and its own number."""
        high, low = seed.reshape(2, -1)
        runs = threefry((high, low), places.astype(np.uint32), numbers.astype(np.uint32))
        return list(map(Noise, *threefry(runs, np.arange(streams, dtype=np.uint32)[:, None], np.uint32(_FOLD))))

    def fold(self, tag: Any) -> "Noise":
        """An independent stream for each whole number `tag`."""
        return Noise(*self.words(tag, _FOLD))

    def words(self, row: Any, column: Any) -> tuple[Array, Array]:
        """Two random 32-bit words for each (row, column), which broadcast against the runs on the last axis."""
        inputs = (self.high, self.low, jnp.asarray(row, jnp.uint32), jnp.asarray(column, jnp.uint32))
        arrays = jnp.broadcast_arrays(*inputs)
        shape = arrays[0].shape
        # A run axis too short to fill a vector register is merged with the others.
        arrays = arrays if shape and shape[-1] >= _VECTOR else [x.ravel() for x in arrays]
        return tuple(word.reshape(shape) for word in threefry2x32_p.bind(*arrays))

    def word(self, row: Any, column: Any) -> Array:
        """The first of `words`, as plain arithmetic that fuses into one kernel. JAX's own is a loop on the CPU."""
        return threefry(self, jnp.asarray(row, jnp.uint32), jnp.asarray(column, jnp.uint32))[0]

    def uniform(self, *shape: int) -> Array:
        """(*shape, runs), uniform on (0, 1)."""
        size = math.prod(shape)
        words = jnp.concatenate(self.words(jnp.arange(math.ceil(size / 2))[:, None], 0))
        return to_uniform(words[:size]).reshape(*shape, -1)

    def normal(self, *shape: int) -> Array:
        """(*shape, runs), standard normal."""
        return to_normal(self.uniform(*shape))

    def log_gamma(self, shape: Array) -> Array:
        """The logarithms of `gamma`'s draws, which do not underflow at small shapes."""
        shape = jnp.asarray(shape, float)
        return log_gamma(self.words, jnp.broadcast_to(shape, jnp.broadcast_shapes(shape.shape, self.high.shape)))

    def gamma(self, shape: Array) -> Array:
        """A Gamma(shape, 1) draw for each entry of `shape` (..., runs)."""
        return jnp.exp(self.log_gamma(shape))

    def beta(self, a: Array, b: Array) -> Array:
        """A Beta(a, b) draw for each entry of `a` and `b`, which broadcast to (..., runs)."""
        logs = self.log_gamma(jnp.stack(jnp.broadcast_arrays(a, b, self.high)[:2]))
        return jax.nn.sigmoid(logs[0] - logs[1])

    def dirichlet(self, weights: Array, axis: int) -> Array:
        """A Dirichlet draw along one `axis` of `weights` (..., runs). A weight of 0 gets probability 0."""
        return softmax(jnp.where(weights > 0, self.log_gamma(weights), -jnp.inf), axis)
