"""`loo` and `held_out` on likelihoods as users write them, against SciPy on the same draws."""

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from helpers import quick_check, weight
from numpyro import sample
from scipy import special, stats

import bnnprior as bp
from bnnprior.inference_data import psis_loo

pytestmark = pytest.mark.arviz
slow = pytest.mark.slow

RNG = np.random.default_rng(0)
X, NEW = RNG.normal(size=(2, 30, 2))
Y, NEW_Y = (x[:, 0] + RNG.normal(size=30) for x in (X, NEW))
W = RNG.normal([1, 0], 0.15, (2, 200, 2))
CENSORED = Y > 1


def plain(x, y=None):
    sample("y", dist.Normal(x @ weight("w", 2)), obs=y)


def scores(model, *args, w=W, **options):
    report = quick_check(model, *args, posterior={"w": w}, **options)
    return bp.compare({"fit": report}).scores.loc["fit"]


def mean_density(log_densities):
    return np.mean(special.logsumexp(log_densities, (0, 1)) - np.log(W[..., 0].size))


def as_one_event(x, y):
    sample("y", dist.Normal(x @ weight("w", 2)).to_event(1), obs=y)


def subsampled(x, y):
    w = weight("w", 2)
    with numpyro.plate("rows", len(x), subsample_size=10):
        sample("y", dist.Normal(numpyro.subsample(x, 1) @ w), obs=numpyro.subsample(y, 0))


def censored(x, y):
    mean = x @ weight("w", 2)
    sample("y", dist.Normal(mean[~CENSORED]), obs=y[~CENSORED])
    numpyro.factor("beyond", jax.scipy.stats.norm.logsf(y[CENSORED], mean[CENSORED]).sum())


@pytest.mark.parametrize(
    ("model", "beyond"),
    [
        pytest.param(as_one_event, False, marks=slow),
        pytest.param(subsampled, False, marks=slow),
        (censored, CENSORED),
    ],
)
def test_loo_counts_each_row_once(model, beyond):
    law = stats.norm(W @ X.T)
    expected = psis_loo(np.where(beyond, law.logsf(Y), law.logpdf(Y)))[0].mean()
    assert scores(model, X, Y)["loo"] == pytest.approx(expected)


@slow
def test_past_the_containers_limit_loo_rests_on_fewer_draws(monkeypatch):
    whole = scores(plain, X, Y)
    monkeypatch.setattr("bnnprior.draws.fit_groups._MOST_VALUES", 30 * 200)
    thinned = scores(plain, X, Y)
    assert "rests on 200 of the draws" in thinned["warnings"]
    # A row's density varies by under a half from draw to draw.
    assert thinned["loo"] == pytest.approx(whole["loo"], abs=0.5 / np.sqrt(200))


@slow
def test_inputs_in_a_dict_are_scored():
    def model(data):
        plain(data["x"], data["y"])

    found = scores(model, {"x": NEW, "y": NEW_Y}, fit_args=({"x": X, "y": Y},))["held_out"]
    assert found == pytest.approx(mean_density(stats.norm.logpdf(NEW_Y, W @ NEW.T)))


@slow
def test_new_rows_at_the_settings_of_a_designed_experiment_are_scored():
    settings = np.tile(X[:3], (10, 1))
    found = scores(plain, settings, NEW_Y, fit_args=(settings, Y))
    assert found["held_out"] == pytest.approx(
        mean_density(stats.norm.logpdf(NEW_Y, W @ settings.T))
    )
    again = scores(plain, X[:10], Y[:10], fit_args=(X, Y))
    assert np.isnan(again["held_out"])
    assert "training data" in again["warnings"]


@slow
def test_a_density_of_labels_is_not_ranked_against_their_probability():
    def logistic(x, y):
        sample("y", dist.Bernoulli(logits=x @ weight("w", 2)), obs=y)

    labels = (Y > 0) * 1
    fits = {m.__name__: quick_check(m, X, labels, posterior={"w": W}) for m in (plain, logistic)}
    table = bp.compare(fits).scores
    assert table["loo_gap"].isna().all()
    assert table["warnings"].str.contains("a probability and another a density").all()


@slow
def test_a_chain_that_never_moved_gets_no_loo():
    found = scores(plain, X, Y, w=np.stack([W[0], np.tile(W[1, 0], (200, 1))]))
    assert np.isnan(found["loo"])
    assert "never moved" in found["warnings"]


def test_a_row_whose_likelihood_is_the_same_in_all_draws_is_its_own_loo():
    values = stats.norm.logpdf(Y, W @ X.T)
    values[..., 0] = -2.0
    densities, pareto_k, limit = psis_loo(values)
    assert densities[0] == pytest.approx(-2)
    assert pareto_k[0] < limit
