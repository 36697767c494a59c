"""The sampler behind leaps, against SciPy."""

import jax
import numpy as np
import pytest
from scipy import stats

from ucbvi_jax.batched.noise import Noise
from ucbvi_jax.engine.kernel.jax_settings import engine_settings
from ucbvi_jax.engine.kernel.leaping.binomial import binomial, multinomial

CELLS = 2**23
TAIL = np.unique(np.geomspace(1, CELLS / 2, 300).astype(int)) - 1
GRID = np.concatenate([TAIL, np.arange(0, CELLS, 2**13), CELLS - 1 - TAIL])  # of the uniform number's cells


@pytest.mark.parametrize("n", [1, 2, 7, 13, 14, 27, 60, 10**3, 10**6, 2**24 + 1, 10**9, 10**12, 10**15])
def test_a_draw_is_the_quantile_of_its_uniform_number(n):
    by_mean = [mean / n for mean in (1e-6, 1e-3, 0.3, 3, 8, 14, 30, 90, 300, 1e4) if mean < n]
    for p in [0, 1, 0.001, 0.1, 0.5, 0.77, *by_mean, *(1 - chance for chance in by_mean[2::3])]:
        with engine_settings("float64"):
            counts = jax.jit(binomial)(
                np.full(len(GRID), float(n)), np.full(len(GRID), float(p)), GRID.astype(np.uint32) << 9
            )
        rarer = np.asarray(counts) if p <= 0.5 else n - np.asarray(counts)
        assert (rarer == np.floor(rarer)).all() and rarer.min() >= 0 and rarer.max() <= n
        u, law = (GRID + 0.5) / CELLS, stats.binom(n, min(p, 1 - p))
        # The stated accuracy: 5e-5 anywhere, and in the tails 20% or four cells.
        allowed = np.minimum(5e-5, np.maximum(0.2 * np.minimum(u, 1 - u), 4 / CELLS))
        assert (law.cdf(rarer - 1) <= u + allowed).all() and (law.cdf(rarer) >= u - allowed).all(), p


@pytest.mark.parametrize("n", [1, 5, 300, 10**15])
def test_a_multinomial_keeps_every_trial_and_has_the_right_covariance(n):
    p, draws = np.array([0.2, 0, 0.5, 0.01, 0.29]), 40_000
    words = np.random.default_rng(0).integers(2**32, size=(4, draws), dtype=np.uint32)
    chances = np.broadcast_to((p / (1 - p.cumsum() + p))[:-1, None], words.shape)
    with engine_settings("float64"):
        counts = np.asarray(jax.jit(multinomial)(np.full(draws, float(n)), chances, words))
    assert (counts.sum(0) == n).all() and not counts[1].any()
    centred = (counts - n * p[:, None]) / np.sqrt(n)
    products = centred[:, None] * centred
    assert (abs(centred.mean(-1)) <= 4.5 * centred.std(-1) / np.sqrt(draws)).all()
    assert (abs(products.mean(-1) - np.diag(p) + np.outer(p, p)) <= 4.5 * products.std(-1) / np.sqrt(draws)).all()


def test_the_fused_generator_is_jaxs_threefry():
    high, low, row, column = np.random.default_rng(0).integers(2**32, size=(4, 50), dtype=np.uint32)
    np.testing.assert_array_equal(Noise(high, low).word(row, column), Noise(high, low).words(row, column)[0])


def test_the_hosts_keys_are_jaxs_threefry():
    places, numbers = np.random.default_rng(1).integers(2**32, size=(2, 50), dtype=np.uint32)
    runs = Noise(*Noise(np.uint32(2**32 - 2), np.uint32(7)).words(places, numbers))
    streams = Noise.of_runs(np.array([2**32 - 2, 7], np.uint32), places, numbers, 3)
    np.testing.assert_array_equal(streams, [runs.fold(stream) for stream in range(3)])
