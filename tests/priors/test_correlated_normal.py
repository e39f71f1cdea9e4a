import jax
import numpy as np
import pytest
from helpers import Z, z_score
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import spatial, stats

import bnnprior as bp


def covariance(kernel, lengthscale, scale):
    points = list(np.ndindex(*kernel))
    return scale**2 * np.exp(-spatial.distance.cdist(points, points) / lengthscale)


@pytest.mark.slow
@settings(max_examples=10)
@given(
    st.sampled_from([(1,), (4,), (2, 3)]), st.floats(0.1, 20), st.floats(-3, 3), st.floats(0.1, 9)
)
def test_the_density_is_scipys(kernel, lengthscale, loc, scale):
    values = np.random.default_rng(0).normal(size=(5, *kernel))
    oracle = stats.multivariate_normal(cov=covariance(kernel, lengthscale, scale))
    with jax.enable_x64(True):
        got = bp.CorrelatedNormal(kernel, lengthscale, loc, scale).log_prob(values)
    np.testing.assert_allclose(got, oracle.logpdf(values.reshape(5, -1) - loc), rtol=1e-9)


def test_the_draws_of_a_batch():
    prior = bp.CorrelatedNormal((2, 2), np.array([0.5, 4.0]), 1.0, 2.0)
    draws = np.asarray(jax.jit(lambda p: p.sample(jax.random.key(0), (20_000,)))(prior)) - 1
    assert draws.shape[1:] == prior.mean.shape == prior.variance.shape == (2, 2, 2)
    for flat, lengthscale in zip(draws.reshape(-1, 2, 4).swapaxes(0, 1), [0.5, 4], strict=True):
        products = flat[:, None] * flat[:, :, None]
        assert z_score(products, covariance((2, 2), lengthscale, 2)).max() < Z


def test_bad_parameters():
    with pytest.raises(ValueError, match="lengthscale above 0"):
        bp.CorrelatedNormal((3, 3), 0)
    with pytest.raises(ValueError, match=r"such as \(3, 3\)"):
        bp.CorrelatedNormal(3)
