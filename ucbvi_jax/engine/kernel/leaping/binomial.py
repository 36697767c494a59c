"""Binomial and multinomial draws for whole tables at once, with no loop whose length depends on the numbers.

Each draw is the quantile of one uniform number. Counts are float64, which holds whole numbers up to 9e15. How far a
count lies from its mean needs only float32, which is twice as fast.
"""

import math

import jax.numpy as jnp
from jax import Array, lax

from ucbvi_jax.batched.tables import plane, set_plane

TERMS = 14  # smaller counts are drawn from their exact probabilities, and larger ones from an expansion
ROUNDING = 2e-7  # of a float32 sum of those probabilities


def binomial(trials: Array, chance: Array, words: Array) -> Array:
    """How many of `trials` succeed, from a random 32-bit word for each entry."""
    return multinomial(trials, chance[None], words[None])[0]


def multinomial(trials: Array, chances: Array, words: Array) -> Array:
    """(outcomes, ...): how `trials` fall on each outcome.

    For all but the last outcome, `words` holds random 32-bit words and `chances` the chance of the outcome, given that
    it is none of the earlier ones.
    """
    if not len(chances):
        return trials[None]
    rarer = jnp.minimum(chances, 1 - chances).astype(jnp.float32)

    # The float32 parts pass through buffers, because a kernel with any float64 in it runs at float64's width.
    def split(k: Array, carry: tuple[Array, ...]) -> tuple[Array, ...]:
        left, rough_left, offsets, counts = carry
        uniform = ((plane(words, k) >> 9).astype(jnp.int32).astype(jnp.float32) + 0.5) * 2.0**-23
        offsets = set_plane(offsets, k, _offset(rough_left, plane(rarer, k), uniform))
        chance = plane(chances, k)
        count = jnp.clip(jnp.floor(left * jnp.minimum(chance, 1 - chance) + plane(offsets, k)), 0, left)
        counts = set_plane(counts, k, jnp.where(chance > 0.5, left - count, count))
        left -= plane(counts, k)
        return left, left.astype(jnp.float32), offsets, counts

    shape = (len(chances) + 1, *trials.shape)
    first = trials, trials.astype(jnp.float32), jnp.zeros(shape, jnp.float32), jnp.zeros(shape)
    steps = lax.optimization_barrier(jnp.int32(len(chances)))
    left, _, _, counts = lax.fori_loop(jnp.int32(0), steps, split, first)
    return set_plane(counts, len(chances), left)


def _offset(n: Array, p: Array, uniform: Array) -> Array:
    """For p up to 1/2: the quantile is the mean plus this, rounded down."""
    mean, few = n * p, _by_terms(n, p, uniform)
    exact = few + 0.5 - mean
    return jnp.where(few < TERMS, exact, jnp.maximum(_expansion(mean, p, uniform), exact))


def _by_terms(n: Array, p: Array, uniform: Array) -> Array:
    """Add up P(0), P(1), ... until the sum passes `uniform`, or there have been `TERMS` of them."""
    odds, term = p / (1 - p), jnp.exp(n * _log_of_complement(p))
    left, count = uniform * (1 - ROUNDING) - term, jnp.zeros_like(term)
    for k in range(TERMS):
        count += left > 0
        term *= odds * (n - k) * (1 / (k + 1))
        left -= term
    return count


def _log_of_complement(p: Array) -> Array:
    """ln(1 - p) = -2 artanh(p / (2 - p)). Up to p = 1/2 seven terms fill float32, in a fifth of the time of log1p."""
    t, series = p / (2 - p), jnp.zeros_like(p)
    for power in range(13, 0, -2):
        series = series * t * t + 1 / power
    return -2 * t * series


def _expansion(mean: Array, p: Array, uniform: Array) -> Array:
    """The quantile less the mean: the normal distribution's, with three corrections for skew and tails."""
    z, pq, skew = math.sqrt(2) * lax.erf_inv(2 * uniform - 1), p * (1 - p), 1 - 2 * p
    spread, z2 = jnp.sqrt(mean * (1 - p)), z * z
    first = (2 + 2 * p + skew * z2) * (1 / 6)
    second = z * (14 * pq - 2 - (1 + 2 * pq) * z2) * (1 / 72)
    third = skew * (2 + pq) * (3 * z2 * z2 + 7 * z2 - 16) * (1 / 1620)
    return spread * z + first + (third + second * spread) / (spread * spread)
