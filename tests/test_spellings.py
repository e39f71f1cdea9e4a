"""How a model is spelt changes neither its answers nor the work behind them."""

import json
import math

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from flax import linen
from helpers import exact_moments, weight
from numpyro.contrib.module import random_flax_module
from numpyro.infer import MCMC, NUTS, SVI, Trace_ELBO
from numpyro.infer.autoguide import AutoNormal
from spellings import spellings

import bnnprior as bp
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.model import Target
from bnnprior.graph.trace import trace_model
from bnnprior.tails.chains.placement import Placement

X, WIDTHS = np.random.default_rng(0).normal(size=(3, 12)), [8, 6, 5]
WAYS = list(spellings(1, [1], dist.Normal()))


@pytest.mark.parametrize("way", WAYS)
def test_theory_exact_law_coordinates_and_fast_paths(way):
    model = spellings(12, WIDTHS, dist.Normal(0, 0.7))[way]
    tails = bp.predict_tails(model, X)
    assert [(tail.beta, tail.status) for tail in tails.values()] == [
        (pytest.approx(2 / depth), "exact") for depth in (1, 2, 3)
    ]
    *_, last = tails
    *_, (second, fourth) = exact_moments(X[1], WIDTHS, 0.49, 3, 0)
    law = bp.exact_law(model, X, last, index=1)
    assert law.moment([2, 4]) == pytest.approx([second, fourth])
    assert law.atom == pytest.approx(1 - (1 - 2**-8) * (1 - 2**-6))
    target = Target.of(trace_model(ModelCall.of(model, [X], None)), last, 1, "both")
    assert Placement(target).size == 8 + 6 + 1
    record = json.loads(bp.sample_units(model, X[0], draws=1)["prior"].attrs["bnnprior"])
    assert len(record["gaussian_shortcut"]) == 3


@pytest.mark.parametrize("way", WAYS)
def test_moments_with_biases(way):
    model = spellings(12, WIDTHS[:1], dist.Laplace(0, 0.5), dist.Uniform(-3, 3))[way]
    ((second, fourth),) = exact_moments(X[0], WIDTHS[:1], 0.5, 6, 0)
    variance, kurtosis = bp.unit_moments(model, X[0]).iloc[0]
    assert variance == pytest.approx(second + 3)
    assert kurtosis == pytest.approx((fourth + 6 * second * 3 + 81 / 5) / variance**2)


def test_numpyros_own_flax_wrapper():
    def model(x):
        layers = [linen.Dense(4, False), linen.leaky_relu, linen.Dense(1, False)]
        random_flax_module("nn", linen.Sequential(layers), dist.Normal(), input_shape=(12,))(x)

    *_, (second, fourth) = exact_moments(X[0], [4, 1], 1, 3, 0.01)
    law = bp.exact_law(model, X[0], [*bp.predict_tails(model, X[0])][-1])
    assert law.moment([2, 4]) == pytest.approx([second, fourth])


def two_layers(between):
    def model(x):
        g = x @ weight("w", 12, 4) / math.sqrt(12)
        numpyro.deterministic("f", between(g) @ weight("v", between(g).shape[-1]))

    return model


@pytest.mark.parametrize(
    ("between", "width", "slope", "gain"),
    [
        (lambda g: g * (g > 0), 4, 0, 1),
        (lambda g: 3 * (g + abs(g)) / 2, 4, 0, 3),
        (lambda g: jax.numpy.minimum(g, 0.2 * g), 4, 0.2, 1),
        (lambda g: jax.nn.relu(g.reshape(2, 2).T).ravel()[:3], 3, 0, 1),
    ],
)
def test_any_spelling_of_two_straight_arms(between, width, slope, gain):
    *_, expected = exact_moments(gain * X[0] / math.sqrt(12), [width, 1], 1, 3, slope)
    assert bp.exact_law(two_layers(between), X[0], "f").moment([2, 4]) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("between", "named"),
    [
        (jax.numpy.tanh, "'tanh'"),
        (jax.nn.softplus, "'softplus'"),
        (lambda g: jax.numpy.where(abs(g - 3) < 1e-3, 0, g), "'sub'"),
        (lambda g: g + g[::-1], "'rev'"),
        (lambda g: g + g.reshape(2, 2).T.ravel(), "'add'"),
        (lambda g: jax.numpy.tile(g, 2), "'(tile|broadcast_in_dim)'"),
        (lambda g: g * g, "'(dot_general|matmul)'"),
        (lambda g: g * np.arange(4), "'mul'"),
        (lambda g: g - g.mean(), "'reduce_sum'"),
    ],
)
def test_anything_else_is_refused_by_name(between, named):
    with pytest.raises(ValueError, match=f"got {named}"):
        bp.exact_law(two_layers(between), X[0], "f")


def test_a_tied_weight_has_no_exact_law():
    def model(x):
        w = weight("w", 12, 12)
        numpyro.deterministic("f", jax.nn.relu(x @ w) @ w)

    with pytest.raises(ValueError, match="used once, unlike 'w'"):
        bp.exact_law(model, X[0], "f")


@pytest.mark.parametrize(
    ("case", "traces"), [("prior", 1), ("many rows", 2), ("draws", 3), ("mcmc", 4), ("guide", 6)]
)
def test_check_runs_the_function_twice_for_a_prior_and_once_for_each_view_of_a_fit(case, traces):
    runs, x, y, options = [], X, X[:, 0], {}

    def model(x, y=None):
        runs.append(len(x))
        f = numpyro.deterministic("f", x @ weight("w", 12))
        numpyro.sample("y", dist.Normal(f), obs=y)

    if case == "many rows":
        x = np.tile(X, (2000, 1))
    elif case == "draws":
        draws = {"w": np.random.default_rng(0).normal(size=(2000, 12))}
        options = {"posterior": draws, "fit_args": (X, y)}
    elif case == "mcmc":
        mcmc = MCMC(NUTS(model), num_warmup=20, num_samples=20, progress_bar=False)
        mcmc.run(jax.random.key(0), X, y)
        options = {"posterior": mcmc, "fit_args": (X, y)}
    elif case == "guide":
        svi = SVI(model, guide := AutoNormal(model), numpyro.optim.Adam(0.1), Trace_ELBO())
        params = svi.get_params(svi.init(jax.random.key(0), X, y))
        options = {"posterior": (guide, params), "fit_args": (X, y)}
    runs.clear()
    report = bp.check(model, x, draws=2000, progress=False, **options)
    assert report.table["verdict"].tolist() == ["agrees"]
    assert len(runs) == traces
