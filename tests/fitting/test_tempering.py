"""Tempered densities against sums by hand, however and wherever a site comes to be observed."""

from functools import partial, reduce

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpyro import handlers
from numpyro.contrib.control_flow import cond, scan
from numpyro.infer import Trace_ELBO
from numpyro.infer.reparam import CircularReparam
from numpyro.infer.util import log_density, potential_energy
from scipy import stats

import bnnprior as bp

W, Y = 0.7, np.array([1.5, -0.3, 2.0])
PRIOR, LIKELIHOOD = stats.laplace.logpdf(W), stats.cauchy.logpdf(Y, W)
PARTS = pytest.mark.parametrize(("part", "power"), [("likelihood", 1), ("posterior", 4)])
pytestmark = pytest.mark.usefixtures("x64")


def plain(**options):
    w = numpyro.sample("w", dist.Laplace())
    with numpyro.plate("rows", 3):
        numpyro.sample("y", dist.Cauchy(w), **options)


def scanned():
    w = numpyro.sample("w", dist.Laplace())
    scan(lambda _, __: (None, numpyro.sample("y", dist.Cauchy(w))), None, None, 3)


def branched():
    def branch(w):
        numpyro.sample("y", dist.Cauchy(w * jnp.ones(3)))

    cond(True, branch, branch, numpyro.sample("w", dist.Laplace()))


def density(model, **values):
    return float(log_density(model, (), {}, {"w": W} | values)[0])


def everywhere(model):
    return handlers.reparam(model, config=lambda _: bp.GaussianReparam())


@PARTS
@pytest.mark.parametrize("model", [plain, scanned, branched])
def test_condition_inside_or_outside(model, part, power):
    expected = pytest.approx(power * PRIOR + 4 * LIKELIHOOD.sum())
    cold = partial(bp.tempered, temperature=0.25, part=part)
    assert density(cold(handlers.condition(model, {"y": jnp.asarray(Y)}))) == expected
    outside = handlers.condition(cold(model), {"y": jnp.asarray(Y)})
    assert density(outside) == expected
    assert -potential_energy(outside, (), {}, {"w": W}) == expected


@given(order=st.permutations(range(5)), temperature=st.floats(0.05, 20))
def test_handlers_in_any_order(order, temperature):
    wraps = [
        partial(bp.tempered, temperature=temperature, part="likelihood"),
        partial(bp.tempered, temperature=0.5),
        partial(handlers.condition, condition_fn=lambda site: Y if site["name"] == "y" else None),
        partial(handlers.scale, scale=3.0),
        partial(handlers.mask, mask=True),
    ]
    model = reduce(lambda model, i: wraps[i](model), order, plain)
    assert density(model) == pytest.approx(6 * (PRIOR + LIKELIHOOD.sum() / temperature))


def test_svi_sees_the_tempering_under_a_condition():
    model = handlers.condition(bp.tempered(plain, 0.25, part="likelihood"), {"y": Y})
    loss = Trace_ELBO().loss(
        jax.random.key(0), {}, model, lambda: numpyro.sample("w", dist.Delta(W))
    )
    assert -loss == pytest.approx(PRIOR + 4 * LIKELIHOOD.sum())


def test_a_likelihood_is_no_improper_prior():
    warm = handlers.condition(bp.tempered(plain, 4), {"y": jnp.asarray(Y)})
    assert density(warm) == pytest.approx((PRIOR + LIKELIHOOD.sum()) / 4)


def test_tempering_inside_a_scan_and_a_scope():
    def model():
        w = numpyro.sample("w", dist.Laplace())
        step = bp.tempered(lambda: numpyro.sample("y", dist.Cauchy(w)), 0.25, part="likelihood")
        scan(lambda _, __: (None, step()), None, None, 3)

    expected = pytest.approx(PRIOR + 4 * LIKELIHOOD.sum())
    assert density(handlers.condition(model, {"y": jnp.asarray(Y)})) == expected
    scoped = handlers.scope(bp.tempered(plain, 0.25, part="likelihood"), "a")
    assert density(handlers.condition(scoped, {"a/y": Y}), **{"a/w": W}) == expected


@PARTS
def test_missing_observations_are_latent(part, power):
    seen = np.array([True, False, True])
    model = bp.tempered(partial(plain, obs=Y, obs_mask=seen), 0.25, part=part)
    expected = power * (PRIOR + stats.cauchy.logpdf(5, W)) + 4 * LIKELIHOOD[seen].sum()
    assert density(model, y_unobserved=np.full(3, 5.0)) == pytest.approx(expected)


@PARTS
@pytest.mark.parametrize("inside", [False, True])
def test_an_intervention_leaves_its_site_latent_and_tempered_once(inside, part, power):
    cold, do = (
        partial(bp.tempered, temperature=0.25, part=part),
        partial(handlers.do, data={"w": 2}),
    )
    observed = partial(plain, obs=Y)
    model = cold(do(observed)) if inside else do(cold(observed))
    assert density(model) == pytest.approx(power * PRIOR + 4 * stats.cauchy.logpdf(Y, 2).sum())


def test_a_substituted_site_is_not_observed():
    model = handlers.substitute(bp.tempered(plain, 0.25, part="likelihood"), {"y": jnp.asarray(Y)})
    assert density(model) == pytest.approx(PRIOR + LIKELIHOOD.sum())


@pytest.mark.parametrize("inside", [False, True])
def test_factors_are_likelihood_unless_they_stand_for_a_prior(inside):
    def model():
        numpyro.factor("pull", -numpyro.sample("w", dist.VonMises(0, 2)))

    cold = partial(bp.tempered, temperature=0.25, part="likelihood")
    unwound = partial(handlers.reparam, config={"w": CircularReparam()})
    total = log_density(
        cold(unwound(model)) if inside else unwound(cold(model)), (), {}, {"w_unwrapped": W}
    )[0]
    assert total == pytest.approx(stats.vonmises.logpdf(W, 2) - 4 * W)


@pytest.mark.parametrize("inside", [False, True])
def test_the_reparameteriser_leaves_a_site_that_is_conditioned_later(inside):
    cold = partial(bp.tempered, temperature=0.25, part="likelihood")
    model = cold(everywhere(plain)) if inside else everywhere(cold(plain))
    total, trace = log_density(
        handlers.condition(model, {"y": jnp.asarray(Y)}), (), {}, {"w_normal": 0.5}
    )
    expected = stats.norm.logpdf(0.5) + 4 * stats.cauchy.logpdf(Y, trace["w"]["value"]).sum()
    assert total == pytest.approx(expected)


@pytest.mark.parametrize("inside", [False, True])
def test_a_reparameterised_prior_in_a_scan_is_refused(inside):
    def model():
        step = everywhere(lambda: numpyro.sample("w", dist.Laplace()))
        scan(lambda _, __: (None, (bp.tempered(step, 0.5) if inside else step)()), None, None, 3)

    with pytest.raises(ValueError, match="inside scan or cond"):
        handlers.seed(model if inside else bp.tempered(model, 0.5), 0)()


@pytest.mark.parametrize("inside", [False, True])
def test_the_reparameteriser_keeps_a_sample_shape_in_a_plate(inside):
    def site():
        return numpyro.sample("w", dist.Normal(1, 2), sample_shape=(4, 1))

    def model():
        with numpyro.plate("columns", 2):
            return (everywhere(site) if inside else site)()

    z = np.random.default_rng(0).normal(size=(4, 2))
    model = model if inside else everywhere(model)
    total, trace = log_density(model, (), {}, {"w_normal": z})
    np.testing.assert_allclose(trace["w"]["value"], 1 + 2 * z)
    assert total == pytest.approx(stats.norm.logpdf(z).sum())
    assert len(np.unique(handlers.seed(model, 0)())) == z.size


@pytest.mark.slow
@pytest.mark.parametrize("batch", [(), pytest.param((2,), marks=pytest.mark.slow)])
def test_the_reparameteriser_keeps_a_sample_shape(batch):
    def model():
        return numpyro.sample("w", dist.Laplace(jnp.ones(batch), 2), sample_shape=(4, 3))

    z = np.random.default_rng(0).normal(size=(4, 3, *batch))
    total, trace = log_density(bp.tempered(everywhere(model), 0.5), (), {}, {"w_normal": z})
    w = stats.laplace.ppf(stats.norm.cdf(z), 1, 2)
    # Linear pieces 1/128 long err by up to 1e-5 times the curvature.
    np.testing.assert_allclose(trace["w"]["value"], w, atol=1e-4)
    expected = stats.norm.logpdf(z).sum() + stats.laplace.logpdf(w, 1, 2).sum()
    assert total == pytest.approx(expected, abs=1e-4 * z.size)
    assert handlers.seed(everywhere(model), jax.random.key(0))().shape == z.shape
