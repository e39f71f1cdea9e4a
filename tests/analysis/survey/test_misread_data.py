"""Data that NumPyro or JAX would broadcast, clamp or give no density, without a word."""

import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from helpers import quick_check, weight
from jax.nn import sigmoid
from numpyro import sample

import bnnprior as bp

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(6, 2)), RNG.uniform(0.1, 0.9, 6)
GROUPS = np.arange(6) % 4
slow = pytest.mark.slow


def in_a_plate(x, y):
    mean = x @ weight("w", 2, 1)
    with numpyro.plate("rows", len(x)):
        sample("y", dist.Normal(mean), obs=y)


def observing(law):
    return lambda x, y: sample("y", law(x @ weight("w", 2)), obs=y)


def grouped(x, groups, y=None):
    mean = numpyro.deterministic("mean", x @ weight("w", 2) + weight("effect", 4)[groups])
    sample("y", dist.Normal(mean), obs=y)


def beta(f):
    return dist.BetaProportion(sigmoid(f), 3.0)


@slow
@pytest.mark.parametrize(
    ("model", "data", "cause"),
    [
        (in_a_plate, [Y], r"shape \(6,\), but the model predicts shape \(6, 6\)"),
        (observing(beta), [np.r_[Y[1:], 0]], "no finite density"),
        (observing(beta), [np.r_[Y[1:], 1]], "no finite density"),
        (observing(lambda f: dist.Gamma(2.0, sigmoid(f))), [np.r_[Y[1:], 0]], "it holds 0"),
        (grouped, [GROUPS + 1, Y], "'effect' must be from 0 to 3"),
    ],
)
def test_it_is_bad_data(model, data, cause):
    with pytest.warns(RuntimeWarning, match=cause):
        report = quick_check(model, X, *data)
    assert report.advice[0].code == "bad_data"
    assert np.isnan(report.predictive.loc["y", "evidence"])


@slow
def test_an_edge_that_has_a_density_is_not():
    report = quick_check(observing(lambda f: dist.Uniform(0, 1 + sigmoid(f))), X, np.r_[Y[1:], 0])
    assert "bad_data" not in [each.code for each in report.advice]


def test_a_posterior_gives_no_unit_for_a_group_that_it_has_no_effect_for():
    fit = {"w": RNG.normal(size=(5, 2)), "effect": RNG.normal(size=(5, 4))}
    with pytest.raises(ValueError, match=r"from 0 to 3, but at position \(3,\) it is 4"):
        bp.sample_units(grouped, X, GROUPS + 1, posterior=fit, progress=False)


@pytest.mark.arviz
@pytest.mark.parametrize("as_handler", [False, True])
def test_a_mask_on_the_rows_of_a_square_table_hides_rows(as_handler):
    kept, y = np.arange(6) < 4, RNG.normal(size=(6, 6))

    def model(x, y):
        law = dist.Normal(x @ weight("w", 2, 6)).to_event(1)
        with numpyro.handlers.mask(mask=kept if as_handler else True):
            sample("y", law if as_handler else law.mask(kept), obs=y)

    observed = bp.sample_units(model, X, y, draws=2, progress=False)["observed_data"]["y"]
    np.testing.assert_array_equal(observed, np.where(kept[:, None], y, np.nan))
