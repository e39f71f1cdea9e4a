"""Tempering is refused just where quadrature finds the tempered prior's mass infinite."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro import handlers
from numpyro.infer import MCMC, NUTS, Predictive
from numpyro.infer.reparam import LocScaleReparam
from scipy import special, stats

import bnnprior as bp


def model(prior, count=3, to_scale=lambda h: h, y=1.0):
    scale = to_scale(numpyro.sample("h", prior))
    w = numpyro.sample("w", dist.Normal(0.5, scale).expand([count]))
    numpyro.sample("y", dist.Normal(w.sum()), obs=y)


def refusal(tempered):
    try:
        jax.eval_shape(handlers.seed(tempered, 0))
    except ValueError as error:
        return str(error)
    return ""


def diverges(prior, count, to_scale, temperature):
    """Whether the mass still grows when the range of the hyperparameter is widened."""
    logs = np.linspace(-300, 300, 3001)
    scales = to_scale(np.exp(logs))[:, None]
    w = scales * np.linspace(-20, 20, 201)
    with np.errstate(all="ignore"):
        one = special.logsumexp(stats.norm.logpdf(w, 0, scales) / temperature, 1, 0.2 * scales)
        mass = prior.logpdf(np.exp(logs)) / temperature + count * one + logs
    return special.logsumexp(mass) - special.logsumexp(mass[np.abs(logs) < 150]) > 0.5


def precision(h):
    return h**-0.5


CASES = {
    "half-normal": (dist.HalfNormal(), stats.halfnorm(), 3, lambda h: h),
    "half-Cauchy": (dist.HalfCauchy(), stats.halfcauchy(), 1, lambda h: h),
    "uniform": (dist.Uniform(0, 2), stats.uniform(0, 2), 3, lambda h: h),
    "log-normal": (dist.LogNormal(), stats.lognorm(1), 3, lambda h: h),
    "gamma precision": (dist.Gamma(2), stats.gamma(2), 4, precision),
    "inverse gamma variance": (dist.InverseGamma(2), stats.invgamma(2), 4, lambda h: h**0.5),
}
QUICK = ("half-Cauchy",)


@pytest.mark.parametrize(
    "case", [pytest.param(name, marks=[pytest.mark.slow] * (name not in QUICK)) for name in CASES]
)
def test_a_learned_scale_against_quadrature(case):
    prior, reference, count, to_scale = CASES[case]
    for temperature in (0.45, 0.55, 0.7, 0.8, 1.45, 1.55, 1.75, 2.8, 3.2):
        message = refusal(bp.tempered(partial(model, prior, count, to_scale), temperature))
        assert bool(message) == diverges(reference, count, to_scale, temperature), temperature


def test_the_refusal_names_the_limit_and_stops_a_fit():
    cold = bp.tempered(partial(model, dist.HalfNormal()), 0.75)
    with pytest.raises(ValueError, match=r"'h' is improper at 0, as it scales 'w'.* above 0.75,"):
        MCMC(NUTS(cold), num_warmup=1, num_samples=1).run(jax.random.key(0))
    assert not refusal(bp.tempered(partial(model, dist.HalfNormal()), 0.1, part="likelihood"))


@pytest.mark.slow
def test_levels_and_local_scales_add_up():
    def three_levels():
        model(dist.HalfNormal(numpyro.sample("top", dist.HalfNormal())))

    assert "'top' is improper at 0" in refusal(bp.tempered(three_levels, 0.78))  # 4/5
    assert not refusal(bp.tempered(three_levels, 0.82))
    local = partial(model, dist.HalfNormal().expand([3]))
    assert "above 0.5," in refusal(bp.tempered(local, 0.4))
    assert not refusal(bp.tempered(local, 0.6))


def test_nested_temperatures_multiply():
    def cauchy():
        numpyro.sample("w", dist.Cauchy())

    assert "At temperature 2.25" in refusal(bp.tempered(bp.tempered(cauchy, 1.5), 1.5))
    assert not refusal(bp.tempered(bp.tempered(cauchy, 4), 0.25))
    centred = partial(model, dist.HalfNormal())
    assert "At temperature 0.64" in refusal(bp.tempered(bp.tempered(centred, 0.8), 0.8))
    assert not refusal(bp.tempered(bp.tempered(centred, 0.5), 2))


@pytest.mark.parametrize("inside", [False, True])
def test_only_a_reparameteriser_that_keeps_the_weights_density_keeps_the_trouble(inside):
    def cold(reparameteriser):
        centred = partial(model, dist.HalfNormal())
        wrap = partial(handlers.reparam, config={"w": reparameteriser})
        return bp.tempered(wrap(centred), 0.5) if inside else wrap(bp.tempered(centred, 0.5))

    assert refusal(cold(bp.GaussianReparam()))
    assert not refusal(cold(LocScaleReparam(0)))


def test_a_noise_and_a_fixed_scale_are_no_trouble():
    network = bp.MLP([2, 1], likelihood="regression", noise=dist.HalfNormal())
    x = np.ones((5, 2))
    assert not refusal(partial(bp.tempered(network, 0.1), x, x[:, 0]))
    assert "y" in Predictive(bp.tempered(network, 0.1), num_samples=1)(jax.random.key(0), x)
    cold = bp.tempered(partial(model, dist.HalfNormal()), 0.1)
    assert not refusal(handlers.condition(cold, {"h": jnp.array(1.0)}))
