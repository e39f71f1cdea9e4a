"""SciPy has no such law, so mpmath gives the oracle: by its definition, and by Bessel functions."""

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
from helpers import FALSE_ALARM, draw, weight
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import bnnprior as bp
from bnnprior.priors.named import NamedPrior

betas = pytest.mark.parametrize("beta", [0.1, 0.5, 2.0, 7.5])


def cdf(beta, scale=1.0, loc=0.0):
    return lambda w: stats.norm.cdf(np.sinh(beta / 2 * np.arcsinh((w - loc) / scale)))


def mean_of_cosh(q):
    """E cosh(q asinh z), after Jones and Pewsey (2009)."""
    bessel = sum(mpmath.besselk((q + sign) / 2, 0.25) for sign in (1, -1))
    return mpmath.exp(0.25) * bessel / mpmath.sqrt(8 * mpmath.pi)


@betas
def test_the_density_and_both_tails_far_past_underflow(beta, x64):
    law, z = bp.SinhArcsinh(beta, 1.7, loc=0.0), np.array([-30, -1, 1e-9, 0.3, 9, 1e6])
    values = 1.7 * np.sinh(2 / beta * np.arcsinh(z))
    with mpmath.workdps(60):

        def normal(w):
            return mpmath.sinh(beta / mpmath.mpf(2) * mpmath.asinh(w / mpmath.mpf(1.7)))

        slopes = [mpmath.diff(normal, mpmath.mpf(w), h=abs(w) * 1e-20) for w in values]
        density = [mpmath.log(mpmath.npdf(at) * s) for at, s in zip(z, slopes, strict=True)]
        beyond = [mpmath.log(mpmath.ncdf(-at)) for at in z]
    np.testing.assert_allclose(law.log_prob(values), np.array(density, float), rtol=1e-10)
    np.testing.assert_allclose(law.log_sf(values), np.array(beyond, float), rtol=1e-7, atol=1e-50)
    np.testing.assert_allclose(law.log_cdf(-values), law.log_sf(values))
    assert law.icdf(jnp.array([0, 0.5, 1])).tolist() == [-np.inf, 0, np.inf]
    assert law.cdf(jnp.array([-np.inf, 0, np.inf])).tolist() == [0, 0.5, 1]
    assert bp.SinhArcsinh(beta, validate_args=False).log_prob(np.inf) == -np.inf


@betas
def test_the_moments_are_those_of_the_bessel_functions(beta, x64):
    law, p = bp.SinhArcsinh(beta, 3.0), mpmath.mpf(2) / beta
    second = (mean_of_cosh(2 * p) - 1) / 2
    fourth = (mean_of_cosh(4 * p) - 4 * mean_of_cosh(2 * p) + 3) / 8
    assert law.variance == pytest.approx(9 * float(second), rel=1e-10)
    assert law.kurtosis == pytest.approx(float(fourth / second**2), rel=1e-9)


def test_odd_moments_and_the_entropy_by_quadrature(x64):
    law = bp.SinhArcsinh(0.8, 2.0, loc=1.0)

    def expected(function):
        return stats.norm.expect(lambda z: function(2 * np.sinh(2.5 * np.arcsinh(z))), lb=0) * 2

    assert law.absolute_moment(0.5) == pytest.approx(expected(np.sqrt), rel=1e-7)
    assert law.entropy() == pytest.approx(expected(lambda w: -float(law.log_prob(1 + w))), rel=1e-7)


def test_at_two_it_is_the_gaussian():
    law, at = bp.SinhArcsinh(2.0, 3.0), np.array([-7.0, 0, 0.5])
    np.testing.assert_allclose(law.log_prob(at), stats.norm(0, 3).logpdf(at), rtol=1e-5)
    assert jax.grad(law.cdf)(0.0) == pytest.approx(stats.norm(0, 3).pdf(0), rel=1e-5)


@given(st.floats(0.2, 8), st.floats(0.001, 0.999))
def test_the_quantile_inverts_the_distribution_function(beta, q):
    with jax.enable_x64(True):
        assert cdf(beta, 2, -1)(float(bp.SinhArcsinh(beta, 2, loc=-1).icdf(q))) == pytest.approx(q)


def test_its_own_draws_and_the_fast_ones_follow_the_law():
    prior = bp.SinhArcsinh(0.5, 2.0, loc=1.0)
    own = np.asarray(prior.sample(jax.random.key(0), (100_000,)), float)
    fast = draw(lambda: weight("w", prior=prior), sites="w", draws=100_000)["w"]
    for draws in (own, fast):
        assert stats.kstest(draws, cdf(0.5, 2, 1)).pvalue > FALSE_ALARM
        assert stats.kstest(draws, cdf(0.55, 2, 1)).pvalue < FALSE_ALARM


@pytest.mark.slow
def test_beta_may_be_traced_batched_and_differentiated(x64):
    def outputs(parameters):
        law, at = bp.SinhArcsinh(*parameters[:2], loc=parameters[2]), jnp.array([-2.0, 0.2, 40.0])
        draws = law.sample(jax.random.key(0), (3,))
        return jnp.concatenate([law.log_prob(at), law.log_sf(at), draws, law.variance[None]])

    point, outputs = jnp.array([0.7, 1.3, 0.2]), jax.jit(outputs)
    differences = [(outputs(point + h) - outputs(point - h)) / 2e-6 for h in 1e-6 * np.eye(3)]
    np.testing.assert_allclose(jax.jacrev(outputs)(point).T, differences, rtol=1e-5, atol=1e-6)
    batch = bp.SinhArcsinh([0.5, 1, 2], loc=np.zeros((2, 1)))
    assert batch.variance.shape == batch.entropy().shape == batch.log_sf(2.0).shape == (2, 3)


@pytest.mark.parametrize("bad", [(0,), (np.nan,), (np.inf,), (1, -1)])
def test_a_bad_parameter_is_refused(bad):
    with pytest.raises(ValueError, match=r"(beta|scale) above 0, got"):
        bp.SinhArcsinh(*bad)


def test_theory_probe_and_exact_moments_know_it():
    prior, x = bp.SinhArcsinh(0.5, 0.1), np.array([1.0, 2.0])
    assert bp.tail_of(prior).beta == 0.5
    assert bp.predict_tails(bp.MLP([3, 1], prior=prior), x)["layer2"].beta == 0.25
    probe = bp.probe_tail(bp.MLP([3, 1], prior=prior), x, site="layer2")
    assert probe.beta == pytest.approx(0.25, rel=0.01)
    variance = bp.unit_moments(bp.MLP([1], prior=prior), x).loc["layer1", "variance"]
    assert variance == pytest.approx(5 * 0.01 * float(mean_of_cosh(8) - 1) / 2)


def test_its_short_name_takes_beta_and_then_the_scale():
    named = NamedPrior.parse("sinh-arcsinh:0.8:2")
    assert (named.distribution.beta, named.distribution.scale, named.distribution.loc) == (
        0.8,
        2,
        0,
    )
    assert named.code == "bp.SinhArcsinh(0.8, 2)"
