"""Tails after the data, against quadrature of the posterior of one or two weights."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from helpers import weight
from scipy import special, stats

import bnnprior as bp

X, Y = np.array([1.0, -2.0, 0.5]), np.array([0.3, -1.1, 0.9])
HEAVY = 0.5  # the weight's β
# The prior of a site, the power of it that is the noise's scale, and that scale's log density.
NOISES = {
    "gamma precision": (
        dist.Gamma(3.0),
        -0.5,
        lambda s: stats.gamma(3).logpdf(s**-2) - 3 * np.log(s),
    ),
    "inverse gamma": (dist.InverseGamma(2.0), 0.5, lambda s: -5 * np.log(s) - s**-2),
    "log-normal": (dist.LogNormal(), 1, stats.lognorm(1).logpdf),
    "half-Cauchy": (dist.HalfCauchy(), 1, stats.halfcauchy.logpdf),
    "half-normal": (dist.HalfNormal(), 1, stats.halfnorm.logpdf),
    "exponential": (dist.Exponential(), 1, stats.expon.logpdf),
    "uniform": (dist.Uniform(0, 2), 1, stats.uniform(0, 2).logpdf),
}


def regression(prior, power=1, beta=HEAVY):
    def model(x, y):
        w = weight("w", prior=bp.GeneralizedNormal(beta))
        mean = numpyro.deterministic("mean", x * w)
        numpyro.sample("y", dist.Normal(mean, numpyro.sample("noise", prior) ** power), obs=y)

    return model


def both_ways(model, site, *data):
    tail = bp.predict_tails(model, *data, sites=site, group="posterior")[site]
    return tail, bp.probe_tail(model, *data, site=site, group="posterior", progress=False)


def slope(minus_log_density):
    """β, from the density at 1e20 and 1e30. A constant factor there is off by under 1e-4."""
    near, far = map(minus_log_density, [1e20, 1e30])
    return np.log(far / near) / np.log(1e10)


@pytest.mark.parametrize("noise", NOISES)
def test_a_learned_noise_against_quadrature(noise):
    prior, power, log_density = NOISES[noise]
    scales = np.geomspace(1e-3, 1e40, 200_000)

    def minus_log_posterior(w):
        fit = -np.sum((Y - X * w) ** 2) / (2 * scales**2) - len(Y) * np.log(scales)
        return w**HEAVY - special.logsumexp(fit + log_density(scales) + np.log(scales))

    truth = slope(minus_log_posterior)
    tail, probe = both_ways(regression(prior, power), "mean", X, Y)
    assert [tail.beta, probe.beta] == pytest.approx([truth, truth], rel=2e-3)
    assert tail.status == ("exact" if truth < 1.01 * HEAVY else "bound")


@pytest.mark.parametrize(
    ("law", "log_likelihood", "y"),
    [
        (lambda f: dist.StudentT(3.0, f), lambda f, y: stats.t(3).logpdf(y - f), Y),
        (lambda f: dist.Normal(f), lambda f, y: stats.norm.logpdf(y - f), Y),
        (lambda f: dist.Laplace(f), lambda f, y: -np.abs(y - f), Y),
        (
            lambda f: dist.Bernoulli(logits=f),
            lambda f, y: special.log_expit((2 * y - 1) * f),
            np.array([1, 1, 0]),
        ),
        (lambda f: dist.Poisson(jnp.exp(f)), lambda f, y: y * f - np.exp(f), np.array([1, 0, 3])),
    ],
)
def test_a_later_weight_hides_a_unit_from_any_likelihood(law, log_likelihood, y):
    def model(x, y):
        unit = numpyro.deterministic("unit", weight("u", prior=bp.GeneralizedNormal(HEAVY)))
        numpyro.sample("y", law(x * unit * weight("v")), obs=y)

    def minus_log_posterior(u):
        v = np.linspace(-20, 20, 4001) / u
        terms = log_likelihood(np.outer(v * u, X), y).sum(1) - v**2 / 2
        return u**HEAVY - special.logsumexp(terms) + np.log(u)

    tail, probe = both_ways(model, "unit", X, y)
    truth = slope(minus_log_posterior)
    assert (tail.status, [tail.beta, probe.beta]) == ("exact", pytest.approx([truth] * 2, rel=2e-3))


@pytest.mark.parametrize(
    "mean",
    [
        lambda unit: unit * weight("v", prior=dist.Uniform(1, 2)),
        lambda unit: unit * (1 + weight("v") ** 2),
        lambda unit: unit * weight("v") ** 2 + unit,
        lambda unit: unit * jnp.exp(jnp.tanh(weight("v"))),
    ],
)
def test_a_weight_that_cannot_vanish_hides_nothing(mean):
    def model(x, y):
        unit = numpyro.deterministic("unit", weight("u", prior=dist.Laplace()))
        numpyro.sample("y", dist.Normal(x * mean(unit)), obs=y)

    tail, probe = both_ways(model, "unit", X, Y)  # the truth is 2
    assert tail.status == "bound"
    assert math.isnan(probe.beta) or probe.beta == pytest.approx(2, rel=0.02)


def test_classes_that_cannot_be_separated_are_never_given_the_priors_tail():
    def model(x, y):
        logit = numpyro.deterministic("logit", x * weight("w", prior=bp.GeneralizedNormal(HEAVY)))
        numpyro.sample("y", dist.Bernoulli(logits=logit), obs=y)

    tail, probe = both_ways(model, "logit", X, np.array([1, 1, 0]))  # the truth is 1
    assert (tail.status, "between 0.5 and 1." in probe.reason) == ("bound", True)


@pytest.mark.parametrize(
    ("x", "y", "why"),
    [
        (X, 0 * Y, "all its values are equal"),
        (X[[0, 0, 1]], Y[[0, 0, 1]], "values are tied"),
        (X, stats.zscore([0, 0, 1.5]), "values are tied"),
    ],
)
def test_data_that_can_be_fitted_too_well_need_a_noise_that_avoids_0(x, y, why):
    tails = [
        bp.predict_tails(regression(*NOISES[noise][:2]), x, y, group="posterior")["mean"]
        for noise in ("half-Cauchy", "gamma precision", "log-normal")
    ]
    assert [tail.status for tail in tails] == ["unknown", "exact", "exact"]
    with pytest.raises(ValueError, match=why):
        both_ways(regression(dist.HalfCauchy()), "mean", x, y)


def test_a_noise_that_a_second_site_measures_is_not_free():
    """The cost w²/noise² + noise² is at least 2|w|, so β is 1, where the prior has 0.5."""

    def model(x, y):
        mean = numpyro.deterministic("mean", x * weight("w", prior=bp.GeneralizedNormal(HEAVY)))
        noise = numpyro.sample("noise", dist.HalfCauchy())
        numpyro.sample("y", dist.Normal(mean, noise), obs=y)
        numpyro.sample("gauge", dist.Normal(noise, 0.1), obs=1.0)

    assert bp.predict_tails(model, X, Y, group="posterior")["mean"].status != "exact"


@pytest.mark.parametrize("norm", [jnp.abs, lambda v: jnp.sqrt(v**2)], ids=["abs", "root"])
def test_a_normalised_read_out_hides_nothing(norm):
    """It is +1 or -1, so the Gaussian likelihood gives the unit β = 2."""

    def model(x, y):
        unit = numpyro.deterministic("unit", x * weight("w", prior=bp.GeneralizedNormal(HEAVY)))
        v = weight("v")
        numpyro.sample("y", dist.Normal(unit * v / norm(v)), obs=y)

    tail = bp.predict_tails(model, X, Y, group="posterior")["unit"]
    assert tail.status != "exact" or tail.beta == 2


def test_a_tempered_noise_that_may_near_0_is_unknown():
    model = bp.tempered(regression(dist.HalfNormal()), 0.1, part="likelihood")
    assert "tempered" in bp.predict_tails(model, X, Y, group="posterior")["mean"].reason


@pytest.mark.slow
def test_the_textbook_regression_keeps_every_layers_beta():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(20, 3)), rng.normal(size=20)

    def model(x, y):
        h = jax.nn.relu(jax.nn.relu(x @ weight("w1", 3, 8)) @ weight("w2", 8, 8))
        noise = numpyro.sample("precision", dist.Gamma(3.0)) ** -0.5
        numpyro.sample("y", dist.Normal(h @ weight("w3", 8), noise), obs=y)

    for depth in (1, 2, 3):
        tail, probe = both_ways(model, f"w{depth}_units", x, y)
        assert (tail.status, [tail.beta, probe.beta]) == ("exact", pytest.approx([2 / depth] * 2))
