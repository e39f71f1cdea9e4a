import itertools

import jax
import numpy as np
import numpyro
import pytest
from helpers import FALSE_ALARM, draw, weight
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from bnnprior.priors import generator

LAWS = {"normal": stats.norm(), "laplace": stats.laplace(), "uniform": stats.uniform(-1, 2)}


def splitmix(state):
    while True:
        z = state = (state + 0x9E3779B97F4A7C15) % 2**64
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        yield z ^ z >> 31


@given(st.integers(1, 1000))
def test_key_n_starts_splitmix_at_its_own_nth_value(n):
    assert next(splitmix(0)) == 0xE220A8397B1DCDAF  # the published first value
    place = next(itertools.islice(splitmix(0), n - 1, None))
    with jax.enable_x64(True):
        got = jax.jit(generator.bits, static_argnums=1)(jax.random.key(n), (2, 3))
        assert got.ravel().tolist() == list(itertools.islice(splitmix(place), 6))


def test_the_logarithm_and_the_normals_are_right_to_rounding(x64):
    x = np.r_[np.geomspace(2.0**-53, 1, 100_000), 1 - np.geomspace(2.0**-53, 0.5, 1000)]
    np.testing.assert_allclose(jax.jit(generator.log)(x), np.log(x), rtol=1e-15)
    key, shape = jax.random.key(0), (100_000,)
    angle, size = ((np.asarray(generator.bits(key, shape, lane)) >> 12) + 0.5 for lane in (0, 1))
    expected = np.sqrt(-2 * np.log(size / 2**52)) * np.sin(np.pi * (angle / 2**52 - 0.5))
    np.testing.assert_allclose(generator.normal(key, shape), expected, rtol=4e-15)


@pytest.mark.slow
@pytest.mark.parametrize("name", LAWS)
def test_the_law_out_to_one_in_a_million_on_each_side(name, x64):
    values = getattr(generator, name)(jax.random.key(0), (2 * 10**7,))
    tail = 10.0 ** np.arange(-6, -1)
    edges = np.r_[0, tail, np.linspace(0.02, 0.98, 49), 1 - tail[::-1], 1]
    counts = np.histogram(np.asarray(values), LAWS[name].ppf(edges))[0]
    assert stats.chisquare(counts, values.size * np.diff(edges)).pvalue > FALSE_ALARM


def test_neighbouring_values_draws_and_sites_are_independent():
    def model():
        numpyro.deterministic("z", jax.numpy.stack([weight(name, 3) for name in "ab"]))

    u = special.ndtr(draw(model, draws=400_000)["z"].reshape(-1, 12))  # two draws in a row
    pairs = list(itertools.combinations(u.T, 2))
    for first, second in pairs:
        counts = np.bincount((first * 32).astype(int) * 32 + (second * 32).astype(int))
        assert stats.chisquare(counts).pvalue > FALSE_ALARM / len(pairs)


def test_float32_exponentials_are_right_to_rounding():
    words = np.geomspace(1, 2**32 - 1, 10**5).astype(np.uint32)
    expected = -np.log((words >> 1 | 1) / 2**31)
    np.testing.assert_allclose(generator._exponential(words), expected, rtol=2e-7, atol=1e-7)


@pytest.mark.parametrize("terms", [1, 2, 5])
def test_sums_of_exponentials_out_to_one_in_a_million(terms, x64):
    sums = jax.jit(generator.exponential_sums, static_argnums=2)
    values = np.asarray(sums(jax.random.key(0), np.ones(terms), 10**7))
    tail = 10.0 ** np.arange(-6, -1)
    edges = np.r_[0, tail, np.linspace(0.02, 0.98, 49), 1 - tail[::-1], 1]
    counts = np.histogram(values, stats.gamma(terms).ppf(edges))[0]
    assert stats.chisquare(counts, values.size * np.diff(edges)).pvalue > FALSE_ALARM


def test_sums_of_exponentials_with_factors_of_zero(x64, rng):
    factors = np.zeros((3, 41))
    factors[0, rng.permutation(41)[:19]], factors[1, -1] = 0.5, 1
    keys = jax.random.split(jax.random.key(0), 3)
    many, one, none = jax.jit(jax.vmap(lambda *a: generator.exponential_sums(*a, 10**5)))(
        keys, factors
    )
    assert stats.kstest(many, stats.gamma(19, scale=0.5).cdf).pvalue > FALSE_ALARM
    assert stats.kstest(one, "expon").pvalue > FALSE_ALARM
    assert not none.any()
