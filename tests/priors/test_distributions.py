import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import numpyro
import pytest
from helpers import FALSE_ALARM, Z, z_score
from hypothesis import given
from hypothesis import strategies as st
from numpyro.infer import MCMC, NUTS, SVI, Trace_ELBO
from numpyro.infer.autoguide import AutoNormal
from numpyro.infer.reparam import LocScaleReparam
from scipy import stats

import bnnprior as bp
from bnnprior.priors import incomplete_gamma
from bnnprior.priors.gamma_power import GammaPower

# Our class, SciPy's, and (a, β) such that the magnitude is Gamma(a)^(1/β).
FAMILIES = {
    bp.GeneralizedNormal: (stats.gennorm, lambda shape: (1 / mpmath.mpf(shape), shape)),
    bp.DoubleWeibull: (stats.dweibull, lambda shape: (1, shape)),
    bp.DoubleGamma: (stats.dgamma, lambda shape: (shape, 1)),
}
families = pytest.mark.parametrize("family", FAMILIES)
shapes = pytest.mark.parametrize("shape", [0.1, 0.5, 1.0, 2.0, 7.5, 50.0])


def test_every_family_is_in_the_table():
    assert set(GammaPower.__subclasses__()) == set(FAMILIES)


@families
@shapes
def test_matches_scipy(family, shape, x64):
    ours, theirs = family(shape, 0.0, 1.7), FAMILIES[family][0](shape, 0.0, 1.7)
    q = np.array([1e-9, 0.01, 0.3, 0.45, 0.55, 0.8, 0.999])
    values = theirs.ppf(q)
    np.testing.assert_allclose(ours.log_prob(values), theirs.logpdf(values), rtol=1e-9, atol=1e-12)
    np.testing.assert_allclose(ours.cdf(values), q, rtol=1e-6)
    np.testing.assert_allclose(ours.icdf(q), values, rtol=1e-6)
    np.testing.assert_allclose(ours.variance, theirs.var(), rtol=1e-10)
    np.testing.assert_allclose(ours.kurtosis, theirs.stats("k") + 3, rtol=1e-9)
    np.testing.assert_allclose(ours.entropy(), theirs.entropy(), rtol=1e-9)
    assert ours.icdf(jnp.array([0, 0.5, 1])).tolist() == [-np.inf, 0, np.inf]
    assert ours.cdf(jnp.array([-np.inf, 0, np.inf])).tolist() == [0, 0.5, 1]


@families
@shapes
def test_log_survival_far_past_underflow(family, shape, x64):
    a, power = FAMILIES[family][1](shape)
    values = np.array([1e-30, 1e-3, 1, 30, 90, 800, 1e5, 1e12]) ** (1 / power)
    values = values[values > 0]
    with mpmath.workdps(40):
        beyond = [mpmath.gammainc(a, mpmath.mpf(t) ** power, regularized=True) for t in values]
        expected = [float(mpmath.log(p / 2)) for p in beyond]
    np.testing.assert_allclose(family(shape).log_sf(values), expected, rtol=1e-11)
    np.testing.assert_allclose(family(shape).log_cdf(-values), expected, rtol=1e-11)


def test_float32_keeps_the_far_tail_and_the_flat_top():
    assert bp.GeneralizedNormal(0.5).log_sf(1e6) == pytest.approx(-993.784, rel=1e-5)
    assert bp.GeneralizedNormal(50.0).cdf(0.01) == pytest.approx(0.5 + 0.01 * 0.50565, rel=1e-5)


@families
@shapes
@pytest.mark.parametrize("wide", [False, True])
def test_draws_follow_the_law(family, shape, wide):
    with jax.enable_x64(wide):
        draws = np.asarray(family(shape, 0.0, 2.0).sample(jax.random.key(0), (100_000,)), float)
    scipy_family = FAMILIES[family][0]
    assert stats.kstest(draws, scipy_family(shape, 0, 2.0).cdf).pvalue > FALSE_ALARM
    assert stats.kstest(draws, scipy_family(shape, 0, 3.0).cdf).pvalue < FALSE_ALARM


@pytest.mark.slow
@given(st.floats(0.02, 300))
def test_the_sampling_table_equals_the_solved_quantile(a):
    logits = np.linspace(-36.9, 36.9, 301)
    with jax.enable_x64(True):
        solved = incomplete_gamma.log_quantile(a, jnp.asarray(logits))
        tabulated = incomplete_gamma.tabulated_log_quantile(a, jnp.asarray(logits))
        np.testing.assert_allclose(tabulated, solved, rtol=1e-8, atol=1e-8)


@pytest.mark.slow
@families
def test_batching_jit_and_vmap_agree(family):
    key, values = jax.random.key(1), jnp.array([0.5, 1.5, 3.0])
    batch = family(values, jnp.array([[0.0], [1.0]]))
    assert batch.sample(key, (5,)).shape == (5, 2, 3)
    assert batch.mean.tolist() == [[0, 0, 0], [1, 1, 1]]
    assert batch.variance.shape == batch.entropy().shape == batch.log_sf(2.0).shape == (2, 3)
    np.testing.assert_allclose(jax.jit(lambda d: d.log_prob(0.3))(batch), batch.log_prob(0.3), 1e-6)
    mapped = jax.vmap(lambda shape: family(shape).sample(key, (50,)))(values)
    one_by_one = [family(float(shape)).sample(key, (50,)) for shape in values]
    np.testing.assert_allclose(mapped, one_by_one, rtol=1e-3)


@pytest.mark.slow
@families
@pytest.mark.parametrize("shape", [0.4, 1.0, 3.0])
def test_gradients(family, shape, x64):
    def outputs(parameters):
        law = family(*parameters)
        at = jnp.array([-2.0, 0.7, 40.0])
        return jnp.concatenate(
            [law.log_prob(at), law.log_sf(at), law.sample(jax.random.key(0), (3,))]
        )

    point, outputs = jnp.array([shape, 0.2, 1.3]), jax.jit(outputs)
    differences = [(outputs(point + h) - outputs(point - h)) / 2e-6 for h in 1e-6 * np.eye(3)]
    np.testing.assert_allclose(jax.jacrev(outputs)(point).T, differences, rtol=1e-5, atol=1e-6)
    assert jax.grad(family(shape).log_prob)(0.0) == 0


@families
def test_the_cdf_is_flat_where_its_exponent_overflows(family):
    assert jax.grad(family(50.0).cdf)(1e4) == 0


def test_the_slope_of_the_cdf_at_the_centre_is_the_density():
    slope = jax.grad(bp.GeneralizedNormal(0.5, 0.0, 2.0).cdf)(0.0)
    assert slope == pytest.approx(stats.gennorm(0.5, 0, 2).pdf(0), rel=1e-5)


@pytest.mark.slow
def test_nuts_recovers_beta_through_a_reparameteriser():
    data = stats.gennorm(1.5).rvs(2000, random_state=0)

    @numpyro.handlers.reparam(config={"loc": LocScaleReparam(0, shape_params=["beta"])})
    def model():
        beta = numpyro.sample("beta", numpyro.distributions.LogNormal())
        loc = numpyro.sample("loc", bp.GeneralizedNormal(0.8, 0.0, 3.0))
        numpyro.sample("data", bp.GeneralizedNormal(beta, loc), obs=data)

    mcmc = MCMC(NUTS(model), num_warmup=200, num_samples=300, progress_bar=False)
    mcmc.run(jax.random.key(0))
    beta = mcmc.get_samples()["beta"]
    assert abs(beta.mean() - 1.5) < Z * beta.std() < 0.3


@pytest.mark.slow
@families
def test_svi_runs_with_the_prior(family):
    def model():
        w = numpyro.sample("w", family(0.8))
        numpyro.sample("y", numpyro.distributions.Normal(w, 0.05), obs=2.0)

    svi = SVI(model, AutoNormal(model), numpyro.optim.Adam(0.02), Trace_ELBO(8))
    result = svi.run(jax.random.key(0), 1000, progress_bar=False)
    assert result.params["w_auto_loc"] == pytest.approx(2.0, abs=0.05)  # one posterior deviation


def test_absolute_moment():
    draws = np.asarray(bp.DoubleWeibull(1.5, 1.0, 2.0).sample(jax.random.key(0), (50_000,)))
    assert (
        z_score(np.abs(draws - 1) ** 1.5, bp.DoubleWeibull(1.5, 1.0, 2.0).absolute_moment(1.5)) < Z
    )


@families
@pytest.mark.parametrize("bad", [0, -1.0, np.nan, np.inf, [1.0, -2.0]])
def test_bad_shape_is_refused(family, bad):
    with pytest.raises(ValueError, match=r"(beta|concentration) above 0, got"):
        family(bad)
