import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from helpers import Z, draw, exact_moments, z_score
from scipy import stats

import bnnprior as bp

X = np.array([1.0, -2.0, 0.5])
SPIKE_AND_SLAB = dist.MixtureSameFamily(
    dist.Categorical(np.array([0.75, 0.25])), dist.Normal(0, np.array([0.5, 2.0]))
)


@pytest.mark.parametrize(
    ("prior", "variance", "excess"),
    [
        (dist.Normal(0, 1e-3), 1e-6, 0),
        (dist.Laplace(), *stats.laplace().stats("vk")),
        (dist.Logistic(), *stats.logistic().stats("vk")),
        (dist.Uniform(-2, 2), *stats.uniform(-2, 4).stats("vk")),
        (dist.TruncatedNormal(low=-2, high=2), *stats.truncnorm(-2, 2).stats("vk")),
        (dist.StudentT(4.5), *stats.t(4.5).stats("vk")),
        (bp.GeneralizedNormal(0.1), *stats.gennorm(0.1).stats("vk")),
        (bp.DoubleWeibull(3.0), *stats.dweibull(3).stats("vk")),
        (SPIKE_AND_SLAB, 19 / 16, 3 * (0.75 / 16 + 4) / (19 / 16) ** 2 - 3),
    ],
)
def test_any_symmetric_prior(prior, variance, excess):
    widths = [5, 1, 3, 2]
    network = bp.MLP(widths, prior=prior, activation=lambda g: jax.nn.leaky_relu(g, 0.3))
    second, fourth = np.transpose(list(exact_moments(X, widths, variance, excess + 3, 0.3)))
    expected = np.transpose([second, fourth / second**2])
    np.testing.assert_allclose(bp.unit_moments(network, X), expected, rtol=1e-6)


def test_gaussian_relu_at_depth_50():
    table = bp.unit_moments(bp.MLP([4096] * 50), [1.0])
    np.testing.assert_allclose(table["variance"], 2048.0 ** np.arange(50), rtol=1e-9)
    np.testing.assert_allclose(table["kurtosis"], 3 * (1 + 5 / 4096) ** np.arange(50), rtol=1e-9)


@pytest.mark.parametrize("x", [X, 0 * X])
def test_biases_and_scaling_against_draws(x):
    network = bp.MLP([4, 4, 1], prior=dist.Logistic(), bias=dist.Laplace(), scaling="lecun")
    table = bp.unit_moments(network, x)
    for site, units in draw(network, x, draws=400_000).items():
        variance, kurtosis = table.loc[site]
        assert z_score(np.mean(units**2, 1), variance) < Z
        assert z_score(np.mean(units**4, 1), kurtosis * variance**2) < Z


def test_a_prior_that_is_always_zero_adds_nothing():
    def model(x, prior, bias):
        bp.dense("g", x, 2, prior=prior, bias=bias)

    def moments(**priors):
        return bp.unit_moments(model, np.array([3.0]), model_kwargs=priors).loc["g"].tolist()

    zero, laplace = dist.Delta(0.0), dist.Laplace()
    assert moments(prior=laplace, bias=zero) == pytest.approx([9 * 2, 6])
    assert moments(prior=zero, bias=laplace) == pytest.approx([2, 6])
    assert moments(prior=zero, bias=zero) == pytest.approx([0, np.nan], nan_ok=True)


def test_moments_that_do_not_exist():
    priors = [dist.StudentT(3.0), dist.Normal(), dist.Cauchy(), dist.Normal()]
    table = bp.unit_moments(bp.MLP([2] * 4, prior=priors), [1.0])
    np.testing.assert_allclose(table, [[3, np.inf], [3, np.inf], *[[np.inf, np.nan]] * 2])
    np.testing.assert_array_equal(bp.unit_moments(bp.MLP([2, 2]), [0.0]), [[0, np.nan]] * 2)


@pytest.mark.parametrize(
    "prior", [dist.Normal(0.1), dist.Gumbel(), dist.Exponential(), bp.GeneralizedNormal(1.0, 1.0)]
)
def test_an_asymmetric_prior_is_refused(prior):
    with pytest.raises(ValueError, match="symmetric about 0"):
        bp.unit_moments(bp.MLP([2], prior=prior), X)
