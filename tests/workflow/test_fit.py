import json
import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from helpers import Z, quick_check, weight
from scipy import signal, stats

import bnnprior as bp
from bnnprior.draws import fit_groups
from bnnprior.workflow.fitting import running

RNG = np.random.default_rng(0)
X, NEW = RNG.normal(size=(2, 40, 3))
Y, NEW_Y = (x[:, 0] + 0.5 * RNG.normal(size=40) for x in (X, NEW))


def line(x, y=None):
    mean = x @ weight("w", 3, prior=dist.Normal(0.5, 2))
    numpyro.sample("y", dist.Normal(mean, 0.5), obs=y)


def conjugate(x, y):
    covariance = np.linalg.inv(np.eye(3) / 4 + 4 * x.T @ x)
    return covariance @ (0.5 / 4 + 4 * x.T @ y), covariance


def fitted(model, *args, **options):
    return bp.fit(model, *args, **{"probe": False, "progress": False} | options)


def codes(report):
    return [advice.code for advice in report.advice]


@pytest.fixture(scope="module")
def report():
    return fitted(line, X, Y, held_out=(NEW, NEW_Y))


@pytest.mark.slow
def test_the_draws_are_of_the_posterior(report):
    w, (mean, covariance) = report.idata["posterior"]["w"].to_numpy(), conjugate(X, Y)
    sd, worth = np.sqrt(np.diag(covariance)), report.posterior.fit.mixing["ess"].min()
    assert w.shape == (4, 250, 3)
    assert len(np.unique(w[:, 0, 0])) == 4
    assert np.all(np.abs(w.mean((0, 1)) - mean) < Z * sd / np.sqrt(worth))
    np.testing.assert_allclose(w.std((0, 1)), sd, rtol=Z / np.sqrt(worth))
    assert {"diverging", "lp", "n_steps", "energy"} <= set(report.idata["sample_stats"].data_vars)
    law = stats.norm(NEW @ mean, np.sqrt(0.25 + np.sum(NEW @ covariance * NEW, 1)))
    unseen = report.posterior.fit.held_out
    assert unseen.densities.mean() == pytest.approx(law.logpdf(NEW_Y).mean(), abs=0.01)
    assert report.title == "Fitted by NUTS: line"
    assert "not_mixed" not in codes(report)


@pytest.mark.slow
@pytest.mark.arviz
def test_a_saved_fit_is_a_posterior_that_only_a_fit_replaces(report, tmp_path):
    report.save(tmp_path)
    report.save(tmp_path)
    for posterior in (tmp_path / "draws.nc", report.idata):
        again = quick_check(line, X, Y, posterior=posterior)
        assert again.posterior_predictive.loc["y", "judged_on"] == "loo"
        np.testing.assert_array_equal(again.idata["posterior"]["w"], report.idata["posterior"]["w"])
    with pytest.raises(ValueError, match="holds a posterior from a fit"):
        quick_check(line, X).save(tmp_path)


@pytest.mark.slow
def test_chains_in_different_modes_are_no_answer():
    def model(x, y=None):
        mean = numpyro.deterministic("mean", x @ weight("w", 3))
        numpyro.sample("y", dist.Normal(jnp.abs(mean), 0.1), obs=y)

    report = fitted(model, X, np.abs(X[:, 0]), chains=16, budget=0.25)
    assert len(np.unique(np.sign(report.idata["posterior"]["w"][:, -1, 0]))) == 2
    assert codes(report)[0] == "not_mixed"
    assert report.title.startswith("No answer")
    assert "miscalibrated" not in codes(report)
    assert "and 256 more, and kept 64" in " ".join(repr(report).split())


@pytest.mark.slow
def test_all_draws_are_kept_where_the_container_has_no_room(monkeypatch):
    monkeypatch.setattr(fit_groups, "_MOST_VALUES", 10)
    for inference in ("nuts", "guide"):
        report = fitted(line, X, Y, draws=400, inference=inference)
        again = bp.sample_units(line, NEW, posterior=report.idata, progress=False)["posterior"]
        error = again["w_units"].mean(("chain", "draw")) - NEW @ conjugate(X, Y)[0]
        assert np.abs(error).max() < 0.15


@pytest.mark.slow
def test_a_large_model_gets_a_guide_on_batches_and_is_told_so(monkeypatch, rng):
    monkeypatch.setattr(running, "MOST_FOR_NUTS", 2)
    x = rng.normal(size=(5000, 3))
    y = x[:, 0] + 0.5 * rng.normal(size=5000)
    report, (mean, covariance) = fitted(line, x, y), conjugate(x, y)
    assert "the guide's family sets the tails" in " ".join(repr(report).split())
    w, sd = report.idata["posterior"]["w"].to_numpy()[0], np.sqrt(np.diag(covariance))
    assert np.all(np.abs(w.mean(0) - mean) < 2 * sd)
    np.testing.assert_allclose(w.std(0), sd, rtol=0.3)  # one batch alone would give thrice that


@pytest.mark.slow
def test_rows_that_depend_on_each_other_are_not_put_in_batches(rng):
    def lagged(x, y=None):
        mean = jnp.concatenate([jnp.zeros(1), y[:-1]])[:, None] @ weight("w", 1)
        numpyro.sample("y", dist.Normal(mean, 0.3), obs=y)

    y = signal.lfilter([1], [1, -0.9], 0.3 * rng.normal(size=1500))
    w = fitted(lagged, np.ones((1500, 1)), y, inference="guide").idata["posterior"]["w"]
    assert abs(w.mean() - 0.9) < Z * np.sqrt((1 - 0.9**2) / 1500)


@pytest.mark.slow
@pytest.mark.parametrize("stuck", ["levels", "noises"])
def test_what_follows_the_last_layer_must_mix_too(stuck, rng):
    def model(x, y=None):
        noises = weight("noises", 2, prior=dist.LogNormal())
        mean = x @ weight("w", 3, 2) + weight("levels", 2)
        numpyro.sample("y", dist.Normal(mean, noises).to_event(1), obs=y)

    shapes = {"w": (3, 2), "levels": (2,), "noises": (2,)}
    draws = {name: 1 + rng.normal(size=(4, 200, *shape)) / 100 for name, shape in shapes.items()}
    draws[stuck] *= np.reshape([0.1, 1, 3, 9], (4, 1, 1))
    report = quick_check(model, X, NEW[:, :2], posterior=draws)
    assert report.advice[0][:2] == ("not_mixed", "y")
    assert not report.posterior.fit.predictions_mixed


def with_a_parameter(x, y=None):
    numpyro.sample("y", dist.Normal(x @ weight("w", 3) + numpyro.param("level", 9.0)), obs=y)


def with_dropout(x, y=None):
    kept = jax.random.bernoulli(numpyro.prng_key(), 0.9, x.shape)
    numpyro.sample("y", dist.Normal((x * kept) @ weight("w", 3)), obs=y)


def with_a_subsample(x, y=None):
    w = weight("w", 3)
    with numpyro.plate("rows", len(x), subsample_size=10) as rows:
        numpyro.sample("y", dist.Normal(jnp.asarray(x)[rows] @ w), obs=jnp.asarray(y)[rows])


def with_a_switch(x, y=None):
    on = weight("on", 3, prior=dist.Bernoulli(0.5))
    numpyro.sample("y", dist.Normal(x @ (on * weight("w", 3))), obs=y)


@pytest.mark.slow
@pytest.mark.parametrize("model", [with_a_parameter, with_dropout, with_a_subsample])
def test_what_nuts_would_get_wrong_goes_to_a_guide(model):
    report = fitted(model, X, Y)
    assert report.posterior.is_guide
    assert abs(report.guide[1].get("level", 0)) < 0.5
    if model is with_a_parameter:  # the container has that too
        bp.sample_units(model, NEW, posterior=report.idata, progress=False)
    w = report.idata["posterior"]["w"].mean(("chain", "draw"))
    np.testing.assert_allclose(w, conjugate(X, Y)[0], atol=0.2)


FRAME = pd.DataFrame(X, columns=[*"abc"])
REFUSED = {
    "no y": (line, (X,), {}, "nothing to fit"),
    "a gap in y": (line, (X, np.r_[np.nan, Y[1:]]), {}, "finite numbers"),
    "a masked y": (line, (X, np.ma.masked_greater(Y, 1)), {}, "masked array"),
    "a discrete site": (with_a_switch, (X, Y), {}, "'on' is discrete"),
    "a parameter": (with_a_parameter, (X, Y), {"inference": "nuts"}, "leave untrained"),
    "another sampler": (line, (X, Y), {"inference": "gibbs"}, "Unknown inference"),
    "too many draws": (line, (X, Y), {"draws": 1e9}, "at most 100,000"),
    "no chain": (line, (X, Y), {"chains": 0}, "at least 1"),
    "held-out x alone": (line, (X, Y), {"held_out": NEW}, "tuple of 2"),
    "y by keyword": (line, (X,), {"held_out": (NEW,), "model_kwargs": {"y": Y}}, "training rows"),
    "certain acceptance": (line, (X, Y), {"target_accept_prob": 1.0}, "between 0 and 1"),
    "moved columns": (line, (FRAME, Y), {"held_out": (FRAME[[*"cba"]], Y)}, "order of the fit"),
    "fewer weights": (
        bp.MLP([1], likelihood="regression"),
        (X, Y),
        {"held_out": (X[:, :2], Y)},
        "same columns",
    ),
    "other columns": (line, (X, Y), {"held_out": (NEW[:, :2], NEW_Y)}, "shape|dimension"),
    "an unknown site": (line, (X, Y), {"sites": "layer9"}, "Unknown site"),
}


@pytest.mark.parametrize(("model", "args", "options", "words"), REFUSED.values(), ids=REFUSED)
def test_bad_input_is_refused_before_any_sampling(model, args, options, words, monkeypatch):
    monkeypatch.delattr(running, "NutsChains")
    with pytest.raises((ValueError, TypeError), match=words):
        fitted(model, *args, **options)


ON_DEVICES = """
import json, jax, numpy as np, bnnprior as bp
from bnnprior.graph.inputs import ModelCall
from bnnprior.inference.nuts import NutsChains
call = ModelCall.of(bp.MLP([1], likelihood="regression"), (np.eye(2), np.ones(2)), None)
chains = NutsChains(call, ["layer1_weight"], jax.random.key(0), 4, 20, int)
draws = chains.sample(3)[0]["layer1_weight"].ravel().tolist()
print(json.dumps([draws, [state.z.device.id for state in chains._states]]))
"""


@pytest.mark.slow
def test_chains_spread_over_devices_and_give_the_same_draws():
    def run(devices):
        env = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
        return json.loads(subprocess.check_output([sys.executable, "-c", ON_DEVICES], env=env))

    (alone, _), (spread, places) = run(1), run(2)
    assert places == [0, 1, 0, 1]
    assert spread == alone
