"""Weights whose β is latent. Its least value is known by construction, and sets the tail."""

import math

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from helpers import predicted_tail, weight
from numpyro.distributions.transforms import AffineTransform

import bnnprior as bp

X = np.array([1.0, -2.0, 0.5])
FAMILIES = [bp.GeneralizedNormal, bp.DoubleWeibull, bp.SinhArcsinh]
SPELLINGS = {
    "uniform": lambda: weight("b", prior=dist.Uniform(0.5, 2)),
    "a stretched beta law": lambda: 0.5 + 1.5 * weight("b", prior=dist.Beta(2, 2)),
    "transformed": lambda: weight(
        "b", prior=dist.TransformedDistribution(dist.Beta(2, 2), AffineTransform(0.5, 1.5))
    ),
    "a sigmoid": lambda: 0.5 + jax.nn.sigmoid(weight("b")),
    "a square": lambda: 0.5 + weight("b") ** 2,
    "a reciprocal": lambda: 1 / weight("b", prior=dist.Uniform(0.5, 2)),
    "one for each unit": lambda: weight("b", 4, prior=dist.Uniform(0.5, 2)),
}


def probed(unit):
    return bp.probe_tail(lambda: numpyro.deterministic("unit", unit()), site="unit", progress=False)


def test_the_least_value_sets_the_tail_by_quadrature():
    t = mpmath.mpf(10) ** 400
    beyond = mpmath.quad(lambda e: mpmath.exp(t**0.5 - t ** (0.5 + e)), [0, 1e-210, 1e-200, 1.5])
    assert float(mpmath.log(t**0.5 - mpmath.log(beyond / 1.5), t)) == pytest.approx(0.5)
    tail = predicted_tail(lambda: weight("w", prior=bp.DoubleWeibull(SPELLINGS["uniform"]())))
    assert (tail.beta, tail.status) == (0.5, "exact")


@pytest.mark.parametrize(
    ("family", "spelling"),
    [*((each, "uniform") for each in FAMILIES[:2]), *((FAMILIES[2], each) for each in SPELLINGS)],
)
def test_theory_and_probe_find_it(family, spelling):
    def unit():
        return jax.nn.relu(X @ weight("w", 3, 4, prior=family(SPELLINGS[spelling]()))) @ weight(
            "v", 4
        )

    tail = predicted_tail(unit)
    assert (tail.beta, tail.status) == (pytest.approx(0.4), "exact")
    assert probed(unit).beta == pytest.approx(0.4, rel=0.01)


def test_layers_that_share_one_beta():
    def unit():
        prior = bp.SinhArcsinh(SPELLINGS["uniform"]())
        return jax.nn.relu(X @ weight("w", 3, 4, prior=prior)) @ weight("v", 4, prior=prior)

    tail = predicted_tail(unit)
    assert (tail.beta, tail.status) == (pytest.approx(0.25), "exact")


@pytest.mark.parametrize("prior", [dist.Uniform(0, 2), dist.LogNormal(), dist.Gamma(5, 2)])
def test_one_that_nears_zero_is_heavier_than_every_weibull_tail(prior):
    def unit():
        return X @ weight("w", 3, prior=bp.GeneralizedNormal(weight("b", prior=prior)))

    tail, probe = predicted_tail(unit), probed(unit)
    assert (tail.theta, tail.status, tail.tail_index) == (math.inf, "exact", None)
    assert not probe.resolved


NEVER_AT_THE_LIMIT = {
    "a gate shuts where it is heavy": (lambda b, w: jnp.where(b > 1, w(b), 0), 1),
    "two layers take turns": (lambda b, w: w(b) * w(2.5 - b, "v"), 0.4),
    "its terms cancel": (lambda b, w: w(1.75 + b - b**2 / b), 1.75),
}


@pytest.mark.parametrize(("made", "truth"), NEVER_AT_THE_LIMIT.values(), ids=NEVER_AT_THE_LIMIT)
def test_neither_claims_a_limit_that_the_unit_cannot_use(made, truth):
    def unit():
        beta = SPELLINGS["uniform"]()
        return made(beta, lambda b, name="w": weight(name, prior=bp.SinhArcsinh(b)))

    tail, probe = predicted_tail(unit), probed(unit)
    assert tail.beta == pytest.approx(truth) if tail.status == "exact" else not tail.beta > truth
    assert not probe.resolved or probe.beta == pytest.approx(truth, rel=0.02)


def test_a_factor_between_two_positive_numbers_changes_no_tail_however_it_depends():
    def unit(least):
        w = weight("w", 3, prior=dist.Laplace())
        return lambda: X @ ((least + jax.nn.sigmoid(-jnp.sum(w**2))) * w)

    steady, vanishing = (predicted_tail(lambda least=least: unit(least)()) for least in (0.5, 0))
    assert (steady.beta, steady.status, steady.rests_on_a_ray) == (1, "exact", False)
    assert vanishing.status == "bound"
