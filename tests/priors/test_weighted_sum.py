import math

import mpmath
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import special, stats

import bnnprior as bp
from bnnprior.priors.weighted_sum import TOLERANCE, WeightedSum

pytestmark = pytest.mark.usefixtures("x64")
Z = np.array([0.013, 0.77, 1.9, 3.1, 4.75, 6.1, 6.9])
X = np.random.default_rng(0).normal(size=200)


def assert_quantiles(law, survival):
    got = [float(survival(float(s))) for s in law(Z)]
    np.testing.assert_allclose(got, special.ndtr(-Z), rtol=0, atol=TOLERANCE)
    np.testing.assert_allclose(law(-Z) + law(Z), 2 * law.mean, atol=1e-12)


def test_gaussians_with_a_mean():
    law = WeightedSum.of(dist.Normal(0.3, 2.0), X)
    assert_quantiles(law, stats.norm(0.3 * X.sum(), 2 * np.linalg.norm(X)).sf)


@pytest.mark.parametrize("prior", [dist.Laplace(), bp.GeneralizedNormal(1.0)])
def test_laplace_weights_against_partial_fractions(prior):
    with mpmath.workdps(60):
        x = [mpmath.mpf(value) for value in np.abs(X[:30])]
        shares = [mpmath.fprod(a**2 / (a**2 - b**2) for b in x if b != a) for a in x]
        assert_quantiles(
            WeightedSum.of(prior, np.r_[X[:30], 0, 0]),
            lambda s: mpmath.fdot(shares, [mpmath.exp(-s / a) / 2 for a in x]),
        )


def test_uniform_weights_against_irwin_and_hall():
    def survival(s):
        below = 20 - mpmath.mpf(s)
        terms = [(-1) ** k * math.comb(20, k) * (below - k) ** 20 for k in range(int(below) + 1)]
        return mpmath.fsum(terms) / math.factorial(20)

    with mpmath.workdps(60):
        assert_quantiles(WeightedSum.of(dist.Uniform(), np.ones(20)), survival)


@pytest.mark.parametrize("beta", [0.5, 1.5, 4])
def test_the_first_three_even_moments(beta):
    m2, m4, m6 = (stats.gennorm(beta).moment(order) for order in (2, 4, 6))
    c2, c4, c6 = (
        m2 * sum(X**2),
        (m4 - 3 * m2**2) * sum(X**4),
        (m6 - 15 * m4 * m2 + 30 * m2**3) * sum(X**6),
    )
    z = np.linspace(-7, 7, 2801)
    sums = np.asarray(WeightedSum.of(bp.GeneralizedNormal(beta), X)(z))
    moments = [0.005 * stats.norm.pdf(z) @ sums**order for order in (2, 4, 6)]
    # Beyond z = 7 lies 3e-12 of the probability, at up to 15 standard deviations.
    np.testing.assert_allclose(moments, [c2, c4 + 3 * c2**2, c6 + 15 * c4 * c2 + 15 * c2**3], 1e-5)


@pytest.mark.parametrize(
    ("prior", "x"),
    [
        (dist.Gumbel(), X),
        (dist.Cauchy(), X),
        (dist.StudentT(2.5), X),
        (bp.DoubleWeibull(50.0), np.ones(100)),  # the sum is close to a lattice
        (dist.Laplace(), np.r_[1, np.zeros(50)]),
        (dist.Laplace(), np.zeros(50)),
    ],
)
def test_a_law_that_cannot_be_inverted_well_is_left_alone(prior, x):
    assert WeightedSum.of(prior, x) is None
