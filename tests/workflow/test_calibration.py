"""Fits whose posterior and whose every left-out prediction are known in closed form."""

import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from helpers import Z, quick_check, weight
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import bnnprior as bp
from bnnprior.analysis.advice.calibration import on_calibration
from bnnprior.analysis.survey.forecasts import Forecast
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.outcomes import outcomes_of
from bnnprior.graph.trace import trace_model

RNG = np.random.default_rng(0)
X, NEW = RNG.normal(size=(2, 300, 3))
W = np.array([1.0, -1.0, 0.5])
Y, NEW_Y = (x @ W + 0.5 * RNG.normal(size=300) for x in (X, NEW))


def line(noise):
    def model(x, y=None):
        numpyro.sample("y", dist.Normal(x @ weight("w", x.shape[1]), noise), obs=y)

    return model


def conjugate(x, y, noise):
    covariance = np.linalg.inv(np.eye(x.shape[1]) + x.T @ x / noise**2)
    return covariance @ x.T @ y / noise**2, covariance


def draws(x, y, noise):
    return {"w": np.random.default_rng(1).multivariate_normal(*conjugate(x, y, noise), (4, 500))}


def predicted(x, y, noise, at):
    mean, covariance = conjugate(x, y, noise)
    return stats.norm(at @ mean, np.sqrt(noise**2 + np.sum(at @ covariance * at, -1)))


def advice_in(report):
    return " ".join(each.message for each in report.advice if each.code == "miscalibrated")


@pytest.mark.slow
def test_held_out_rows_get_their_own_predictive_law():
    report = quick_check(line(0.5), NEW, NEW_Y, posterior=draws(X, Y, 0.5), fit_args=(X, Y))
    law, forecast = predicted(X, Y, 0.5, NEW), report.posterior.fit.forecasts["y"]
    chances, row = law.cdf(NEW_Y), report.posterior_predictive.loc["y"]
    assert np.abs(forecast.below[:, 0] - chances).max() < 1.2 * Z * 0.5 / np.sqrt(2000)
    assert row["rmse"] == pytest.approx(np.sqrt(np.mean((law.mean() - NEW_Y) ** 2)), rel=0.01)
    # Only the rows within a sampling error of an end can change sides: about 6 of them.
    assert row["covers_50"] == pytest.approx(np.mean(abs(chances - 0.5) < 0.25), abs=0.03)
    assert row["covers_90"] == pytest.approx(np.mean(abs(chances - 0.5) < 0.45), abs=0.03)
    assert row["judged_on"] == "held out"
    assert not advice_in(report)
    np.testing.assert_allclose(bp.plot_predicted(report).lines[0].get_xdata(), NEW_Y)


@pytest.mark.slow
@pytest.mark.arviz
def test_training_rows_are_each_left_out():
    x, y = X[:25], Y[:25]
    forecast = quick_check(line(0.5), x, y, posterior=draws(x, y, 0.5)).posterior.fit.forecasts["y"]
    left_out = [predicted(np.delete(x, i, 0), np.delete(y, i), 0.5, x[i]).mean() for i in range(25)]
    seen = predicted(x, y, 0.5, x).mean()
    assert forecast.basis == "loo"
    miss, flattery = (np.abs(each - left_out).mean() for each in (forecast.predicted[:, 0], seen))
    assert miss < flattery / 4


@pytest.mark.slow
def test_where_loo_fails_the_seen_rows_give_no_advice_to_narrow(rng):
    x = rng.normal(size=(60, 120))
    y = x @ rng.normal(size=120) + 0.5 * rng.normal(size=60)
    report = quick_check(line(0.5), x, y, posterior=draws(x, y, 0.5))
    row = report.posterior_predictive.loc["y"]
    assert (row["judged_on"], row["covers_50"]) == ("training", 1)
    assert not advice_in(report)
    assert "flatter" in repr(report)


@pytest.mark.parametrize(
    ("noise", "way"), [(5, "too wide"), pytest.param(0.25, "too narrow", marks=pytest.mark.slow)]
)
def test_a_wrong_fixed_noise_is_named(noise, way):
    report = quick_check(line(noise), X, Y, posterior=draws(X, Y, noise))
    assert way in advice_in(report)
    assert "give that a prior" in advice_in(report)
    gaps = bp.plot_calibration(report).lines[0].get_ydata()
    assert np.sign(gaps[[10, -10]]).tolist() == ([-1, 1] if noise > 1 else [1, -1])


@pytest.mark.slow
@pytest.mark.parametrize("one_hot", [False, True])
def test_classes_get_the_accuracy_of_the_mean_probabilities(one_hot, rng):
    def model(x, y=None):
        logits = x @ weight("w", 3, 3)
        law = dist.Multinomial(1, logits=logits) if one_hot else dist.Categorical(logits=logits)
        numpyro.sample("y", law, obs=y)

    old, new = (np.argmax(x + rng.gumbel(size=x.shape), 1) for x in (X, NEW))
    w, coded = 4 * np.eye(3) + 0.1 * rng.normal(size=(1000, 3, 3)), np.eye(3, dtype=int)
    old_y, new_y = (coded[each] if one_hot else each for each in (old, new))
    report = quick_check(model, NEW, new_y, posterior={"w": w}, fit_args=(X, old_y))
    shares, row = special.softmax(NEW @ w, -1).mean(0), report.posterior_predictive.loc["y"]
    assert row["accuracy"] == np.mean(shares.argmax(1) == new)
    assert row["claimed_accuracy"] == pytest.approx(shares.max(1).mean())
    assert "too sure" in advice_in(report)
    claimed, right = bp.plot_calibration(report).lines[0].get_data()
    assert np.mean(claimed - right) == pytest.approx(
        row["claimed_accuracy"] - row["accuracy"], abs=0.01
    )
    assert np.nansum(bp.plot_predicted(report).collections[0].get_array()) == 300


def forecast_by(law, data):
    data, none = data[:, None] * 1.0, np.full((len(data), 1), np.nan)
    below = law.cdf(data - 1) if isinstance(law.dist, stats.rv_discrete) else law.cdf(data)
    return Forecast(
        "held out", 0, data, 0 * data + law.mean(), none, none, below, law.cdf(data), none
    )


def outcome_of(likelihood):
    def model():
        numpyro.sample("y", likelihood(X @ weight("w", 3)))

    return outcomes_of(trace_model(ModelCall.of(model, (), None)))[0][0]


LEARNED = outcome_of(lambda mean: dist.Normal(mean, weight("s", prior=dist.HalfNormal())))
COUNTS = outcome_of(lambda mean: dist.Poisson(mean**2))
MISFITS = {
    "heavy errors": (LEARNED, stats.norm(0, 3**0.5), stats.t(3), "Student-t"),
    "a shift": (LEARNED, stats.norm(), stats.norm(0.7), "one side"),
    "a noise held up": (LEARNED, stats.norm(0, 2), stats.norm(), "smaller values"),
    "overdispersion": (COUNTS, stats.poisson(10), stats.nbinom(10, 0.5), "negative binomial"),
    "skewed counts": (COUNTS, stats.poisson(10), stats.nbinom(0.5, 1 / 21), "negative binomial"),
}


@pytest.mark.parametrize(("outcome", "law", "truth", "words"), MISFITS.values(), ids=MISFITS)
def test_each_misfit_gets_its_remedy_and_the_truth_none(outcome, law, truth, words, rng):
    data = truth.rvs(2000, random_state=rng)
    assert words in on_calibration(outcome, forecast_by(law, data), False).advice.message
    assert on_calibration(outcome, forecast_by(truth, data), False) is None


def test_a_calibrated_fit_seldom_gets_advice(rng):
    """Three tests, each with one false alarm in a thousand."""
    sizes, law = rng.integers(10, 300, 500), stats.norm()
    found = [on_calibration(LEARNED, forecast_by(law, rng.normal(size=n)), False) for n in sizes]
    assert sum(map(bool, found)) <= stats.binom.isf(1e-5, 500, 0.003)


@given(st.floats(0.05, 30), st.floats(0.05, 0.95))
def test_counts_cover_what_they_should_despite_their_ties(rate, level):
    law, count = stats.poisson(rate), 4000
    forecast = forecast_by(law, law.ppf((np.arange(count) + 0.5) / count))
    assert forecast.coverage(level) == pytest.approx(level, abs=2 / count)
