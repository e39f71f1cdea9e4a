"""`tune` with y, and the advice that rests on it."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from helpers import Z, plain_draws, quick_check, weight, z_score
from numpyro import sample
from scipy import special, stats

import bnnprior as bp

RNG = np.random.default_rng(1)
N = 100
X = RNG.normal(size=(N, 8))
W = RNG.normal(size=8)
Y = X @ W + 0.5 * RNG.normal(size=N)
RARE = (np.arange(N) < 3) * 1
slow = pytest.mark.slow


def tune(*args, **options):
    return bp.tune(*args, **{"draws": 100, "progress": False} | options)


def linear(prior, law=lambda f: dist.Normal(f, 0.5), bias=None):
    def model(x, y=None):
        f = x @ numpyro.sample("w", prior.expand([x.shape[1]]).to_event())
        sample("y", law(f if bias is None else f + sample("b", bias)), obs=y)

    return model


def exact(scale, centre=0 * W):
    covariance = scale**2 * X @ X.T + 0.25 * np.eye(N)
    return stats.multivariate_normal(X @ centre, covariance).logpdf(Y) / N


@pytest.mark.parametrize("scale", [0.01, 1000])
def test_the_gain_is_the_closed_forms_and_nearly_the_largest(scale):
    model = linear(dist.Normal(0, scale))
    tuned = tune(model, X, Y)
    best = max(map(exact, np.geomspace(0.3, 3, 50)))
    reached = exact(scale * tuned.values["w"])
    # The penalty's slope is at most 1, and the evidence's curvature is twice the weights' number.
    assert best - reached < 1 / (2 * 16) / N * 2
    assert tuned.gain == pytest.approx(reached - exact(scale), abs=1e-4)
    assert "has seen y" in str(tuned)
    (advice,) = quick_check(model, X, Y).advice
    assert (advice.code, advice.gain) == ("too_wide" if scale > 1 else "too_narrow", tuned.gain)
    assert f"raises the evidence by {tuned.gain:.3g} a row" in advice.message
    assert tuned.advice == quick_check(tuned.model, X, Y).advice == []


@pytest.mark.parametrize("widths", [[1], pytest.param([16, 1], marks=pytest.mark.slow)])
def test_weights_that_their_bias_drowns_are_found(widths, rng):
    x = rng.normal(size=(60, 3))
    priors = {"prior": dist.Normal(0, 1e-3), "bias": dist.Normal(), "noise": dist.HalfNormal()}
    model = bp.MLP(widths, likelihood="regression", **priors)
    tuned = bp.tune(model, x, x[:, 0] + 0.1 * rng.normal(size=60), progress=False)
    assert 1 < tuned.gain < np.log(10)  # the noise falls from 1 to 0.1, at a price for the weights


def test_a_prior_that_the_data_came_from_is_left_alone():
    tuned = tune(linear(dist.Normal()), X, Y)
    assert (tuned.values, tuned.shifts, tuned.gain) == ({}, {}, 0)
    assert "No change of scale raises the evidence by more than its error." in tuned.notes


def test_a_prior_is_stretched_about_its_centre_and_the_code_does_the_same(rng):
    centre = W + rng.normal(0, 0.5, 8)
    model = linear(dist.Normal(centre, 0.01))
    tuned = tune(model, X, Y)
    assert tuned.gain == pytest.approx(
        exact(0.01 * tuned.values["w"], centre) - exact(0.01, centre), abs=1e-3
    )
    exec(tuned.code, names := {"bp": bp, "model": model})
    draws = [plain_draws(each, X[:2])["w"] for each in (tuned.model, names["tuned"])]
    np.testing.assert_array_equal(*draws)
    assert z_score(draws[0], centre).max() < Z


@pytest.mark.parametrize(
    ("law", "y", "level", "error"),
    [
        (dist.BernoulliLogits, RARE, special.logit(0.03), (0.03 * 0.97 * N) ** -0.5),
        (lambda f: dist.Poisson(jnp.exp(f)), RNG.poisson(400, N), np.log(400), (400 * N) ** -0.5),
        (lambda f: dist.Normal(f, 2.0), RNG.normal(5000, 2, N), 5000, 2 / N**0.5),
    ],
)
def test_a_bias_is_moved_to_the_level_of_the_data(law, y, level, error):
    model = linear(dist.Normal(0, 0.01), law, dist.Normal(1.5, 0.3))
    tuned = tune(model, X, y)
    assert 1.5 + tuned.shifts["b"] == pytest.approx(level, abs=Z * error)
    exec(tuned.code, names := {"bp": bp, "model": model})
    assert z_score(plain_draws(names["tuned"], X[:2])["b"], 1.5 + tuned.shifts["b"]) < Z
    assert "off_centre" in [advice.code for advice in quick_check(model, X, y).advice]


@slow
def test_a_bias_that_already_reaches_the_level_is_not_moved():
    tuned = tune(linear(dist.Normal(0, 30), bias=dist.Normal(0, 5)), X, Y + 2)
    assert (list(tuned.values), tuned.shifts) == (["w"], {})


@slow
def test_a_log_noise_is_widened_to_the_logarithm_of_the_datas_spread():
    def model(x, y=None):
        sample("y", dist.Normal(x @ weight("w", 8), jnp.exp(weight("log_noise"))), obs=y)

    # A Gaussian's density at log(500) is highest at that scale, less what the penalty takes.
    assert np.log(500) / 2 < tune(model, X, 1000 * Y).values["log_noise"] < np.log(1000 * Y.std())


@slow
def test_no_prior_is_tuned_to_one_of_two_data_sets():
    def model(x, y, other_x, other_y):
        w = weight("w", 8)
        sample("y", dist.Normal(x @ w, 0.5), obs=y)
        sample("other", dist.Normal(other_x @ w, 0.5), obs=other_y)

    tuned = tune(model, X[:30], Y[:30] - X[:30] @ W, X[30:], Y[30:])
    assert tuned.values == {}
    assert "'other' reads the network at other rows" in str(tuned)


def test_a_class_that_the_training_rows_lack_stays_possible():
    tuned = tune(
        linear(dist.Normal(0, 0.01), dist.BernoulliLogits, dist.Normal(0, 0.1)), X, 0 * RARE
    )
    assert 0.01 / N < special.expit(tuned.shifts["b"]) < 3 / N


def test_the_prior_of_the_noise_is_tuned_in_its_own_family():
    def model(x, y=None):
        precision = sample("precision", dist.Gamma(50.0, 0.5))
        sample("y", dist.Normal(x @ weight("w", 8), precision**-0.5), obs=y)

    tuned = tune(model, X, Y)
    assert list(tuned.values) == ["precision"]
    assert np.log(100 * tuned.values["precision"] / 4) == pytest.approx(0, abs=Z * (2 / N) ** 0.5)
    assert "Gamma(concentration=50" in tuned.code


@slow
@pytest.mark.parametrize("site", ["table", "gain"])
def test_an_embedding_and_a_gain_are_tuned(rng, site):
    scales = {"table": 1.0, "gain": 1.0} | {site: 1e-3}

    def model(tokens, y=None):
        h = jnp.tanh(weight("table", 8, 4, prior=dist.Normal(0, scales["table"]))[tokens])
        h = h * weight("gain", 4, prior=dist.Normal(0, scales["gain"])) if site == "gain" else h
        sample("y", dist.Normal(numpyro.deterministic("f", h.sum(1)), 0.1), obs=y)

    tokens = rng.integers(8, size=N)
    tuned = tune(model, tokens, W[tokens] + 0.1 * rng.normal(size=N))
    assert 100 < tuned.values[site] < 10_000


@slow
def test_per_input_finds_the_column_that_matters(rng):
    model, y = linear(dist.Normal()), 2 * X[:, 3] + 0.5 * rng.normal(size=N)
    tuned = tune(model, X, y, per_input=True)
    factors = tuned.values["w"]
    assert factors[3] > 5 * np.delete(factors, 3).max()
    covariance = X * factors**2 @ X.T + 0.25 * np.eye(N)
    before, after = (
        stats.multivariate_normal(0 * y, each).logpdf(y) / N
        for each in (X @ X.T + 0.25 * np.eye(N), covariance)
    )
    assert tuned.gain == pytest.approx(after - before, abs=1e-3)
    exec(tuned.code, names := {"bp": bp, "model": model})
    np.testing.assert_equal(
        *(plain_draws(m, X[:2], draws=2) for m in (tuned.model, names["tuned"]))
    )
    with pytest.raises(ValueError, match="per_input=True takes its factors from the evidence"):
        tune(model, X, per_input=True)


def wiggly(first):
    priors = [dist.Normal(0, first), dist.Normal(0, 0.3), dist.Normal(0, 0.3)]
    options = {"activation": "tanh", "likelihood": "regression", "noise": dist.HalfNormal()}
    return bp.MLP([32, 32, 1], prior=priors, bias=priors, **options)


@slow
def test_a_short_length_scale_is_kept_where_it_was_written_and_found_where_it_was_not(rng):
    x = rng.uniform(-1.7, 1.7, (N, 1))
    y = np.sin(8 * x[:, 0]) + 0.1 * rng.normal(size=N)
    assert quick_check(wiggly(8), x).advice[0].code == "saturated"
    assert "saturated" not in [advice.code for advice in quick_check(wiggly(8), x, y).advice]
    report = quick_check(wiggly(0.5), x, y)
    assert "too_smooth" in [advice.code for advice in report.advice]
    tuned = tune(wiggly(0.5), x, y)
    after = quick_check(tuned.model, x, y)
    # As noise the data would have log density -1.1, and as signal up to 0.9.
    evidences = [each.predictive.loc["y", "evidence"] for each in (report, after)]
    assert evidences[0] < -1 < -0.3 < evidences[1]
    assert tuned.gain == pytest.approx(evidences[1] - evidences[0], abs=0.01)
    assert after.advice == []
    assert str(pickle.loads(pickle.dumps(tuned))) == str(tuned)


@slow
def test_a_confident_prior_on_clean_labels_gets_no_advice_and_a_doubtful_one_does():
    labels = np.digitize(X[:, 0], [-0.5, 0.5])
    x = X[:, :2] + 3 * np.c_[labels - 1, labels == 1]
    sure = bp.MLP([32, 32, 3], likelihood="classification")
    assert quick_check(sure, x).advice[0].code == "overconfident"
    assert "convention" in quick_check(sure, x).advice[0].message
    assert quick_check(sure, x, labels).advice == []
    doubtful = bp.rescaled(sure, {"layer3_weight": 0.002})
    assert [advice.code for advice in quick_check(doubtful, x, labels).advice] == ["too_narrow"]


@slow
@pytest.mark.parametrize(
    ("model", "y"),
    [
        (linear(dist.Normal(0, 10), lambda f: dist.Poisson(jnp.exp(f)), dist.Normal()), RARE),
        (
            linear(dist.Normal(0, 7), lambda f: dist.Binomial(10, logits=f)),
            RNG.binomial(10, special.expit(X[:, 0])),
        ),
    ],
)
def test_wild_counts_are_too_wide_whatever_their_quartiles(model, y):
    assert quick_check(model, X, y).advice[0].code == "too_wide"


def process(x, y):
    h = jnp.tanh(x @ weight("w", 8, 2))
    kernel = jnp.exp(-jnp.sum((h[:, None] - h) ** 2, -1)) + 0.1 * jnp.eye(len(x))
    sample("y", dist.MultivariateNormal(jnp.zeros(len(x)), 25 * kernel), obs=y)


def ranked(x, y):
    f = (x @ weight("w", 8))[np.argsort(y)]
    numpyro.factor(
        "y", jnp.sum((np.arange(N) % 3 > 0) * (f - jax.lax.cumlogsumexp(f, reverse=True)))
    )


def halved_until_small(x, y):
    f = jax.lax.while_loop(lambda f: jnp.abs(f).max() > 9, lambda f: f / 2, x @ weight("w", 8))
    sample("y", dist.Normal(f, 3.0), obs=y)


@pytest.mark.filterwarnings("ignore:The factor")
@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (linear(dist.Cauchy()), "'w' is a power law without a variance"),
        pytest.param(linear(dist.StudentT(2.0)), "power law", marks=slow),
        pytest.param(process, "does not factor over the rows", marks=slow),
        pytest.param(ranked, "does not factor over the rows", marks=slow),
        pytest.param(halved_until_small, "derivative", marks=slow),
    ],
)
def test_without_evidence_the_reason_is_given_and_nothing_is_changed(model, reason):
    report, tuned = quick_check(model, X, Y), tune(model, X, Y)
    assert report.predictive["evidence"].isna().all()
    assert reason in " ".join(report.notes)
    assert "The scales were not judged" in str(report)
    assert (tuned.values, tuned.gain) == ({}, 0)
    assert {advice.code for advice in report.advice} <= {"heavy"}
    assert reason in " ".join(tuned.notes)
    assert "targets={}" in " ".join(tuned.notes)


def test_without_evidence_a_prior_that_rules_out_the_data_still_gets_advice():
    first = quick_check(linear(dist.Cauchy(0, 100)), X, Y).advice[0]
    assert (first.code, np.isnan(first.gain)) == ("too_wide", True)
    assert "targets={}" in first.message
