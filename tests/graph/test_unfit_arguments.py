"""Data that is no plain array gets an error that says what to pass."""

from pathlib import Path

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from helpers import draw, weight
from scipy import sparse

import bnnprior as bp

X = np.random.default_rng(0).normal(size=(4, 3))
HIDING = np.ma.masked_greater(X, 1)
REGRESSION = bp.MLP([2, 1], likelihood="regression")


def by_hand(x, y=None):
    mean = numpyro.deterministic("out", jnp.tanh(x) @ weight("w", 3))
    numpyro.sample("y", dist.Normal(mean), obs=y)


def product(x):
    numpyro.deterministic("out", x @ weight("w", 3))


def layered(x):
    bp.dense("out", x, 2, prior=dist.Normal())


@pytest.mark.parametrize("model", [REGRESSION, by_hand, product, layered])
@pytest.mark.parametrize(
    ("x", "message"),
    [
        (None, "input is None. Pass an array"),
        ("data.csv", "read it first"),
        (Path("data.npy"), "read it first"),
        (sparse.csr_matrix(X), "sparse csr_matrix"),
        (sparse.coo_array(X), "sparse coo_array"),
        (HIDING, "input hides 1. Fill"),
        (list(HIDING), "input hides 1. Fill"),
    ],
    ids=["None", "str", "Path", "csr", "coo", "masked", "masked rows"],
)
def test_the_input(model, x, message):
    for function in (bp.check, bp.predict_tails, bp.sample_units):
        with pytest.raises((TypeError, ValueError), match=message):
            function(model, x)
    with pytest.raises((TypeError, ValueError), match=message):
        bp.predict_tails(model, model_kwargs={"x": x})


@pytest.mark.parametrize("model", [REGRESSION, by_hand])
def test_the_observations(model):
    with pytest.raises(TypeError, match="read it first"):
        bp.predict_tails(model, X, "y.csv", group="posterior")
    with pytest.raises(ValueError, match="argument 2 hides 1"):
        bp.probe_tail(model, X, site="y", group="posterior", fit_args=(X, HIDING))


def test_hidden_values_of_a_later_argument_are_never_used():
    gaps = np.ma.masked_array(X[:, 0], [0, 1, 0, 0])
    got = draw(by_hand, X, gaps, draws=3)["out"]
    np.testing.assert_array_equal(got, draw(by_hand, X, draws=3)["out"])
    with pytest.warns(RuntimeWarning, match="NaN"):
        got = draw(lambda x, z: product(x * z[:, None]), X, gaps, draws=3)["out"]
    np.testing.assert_array_equal(np.isnan(got[0]), gaps.mask)


def test_a_mask_that_hides_nothing_is_harmless():
    got = draw(by_hand, np.ma.masked_invalid(X), draws=3)["out"]
    np.testing.assert_array_equal(got, draw(by_hand, X, draws=3)["out"])


@pytest.mark.parametrize("x", [None, "wide", Path("data.csv"), sparse.csr_matrix(X)])
def test_a_model_that_takes_such_an_input_keeps_working(x):
    assert bp.predict_tails(lambda _: product(X), x)["out"].beta == 2


def test_another_failure_is_not_blamed_on_an_ordinary_none():
    with pytest.raises(TypeError, match=r"^dot_general requires"):
        bp.predict_tails(by_hand, X[:, :2], None)
