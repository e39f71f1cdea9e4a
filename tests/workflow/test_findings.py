import math

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from helpers import weight
from scipy import optimize, special, stats

import bnnprior as bp
from bnnprior.analysis.answers import is_contradicted
from bnnprior.analysis.results import judge
from bnnprior.tails.claim import Claim

X = np.array([1.0, -2.0, 0.5])
ANSWERS = ["kurtosis", "p_beyond_10_sd", "one_in_a_million", "p_zero"]


@pytest.mark.parametrize(
    ("tail", "beta", "se", "verdict"),
    [
        (bp.Tail(1), 1.04, 0, "agrees"),
        (bp.Tail(1), 1.06, 0.02, "agrees"),
        (bp.Tail(1), 1.06, 0.01, "disagrees"),
        (bp.Tail(1, "bound"), math.inf, 0, "agrees"),
        (bp.Tail(1, "bound"), 0.9, 0, "disagrees"),
        (bp.Tail(0, "bound"), 1, 0, "unresolved"),
        (bp.Tail(0), 0, 0, "agrees"),
        (bp.Tail(0), 0.04, 0, "disagrees"),
        (bp.Tail(math.inf), math.inf, 0, "agrees"),
        (bp.Tail(math.inf), 50, 0, "disagrees"),
        (bp.Tail.unknown(""), 1, 0, "unresolved"),
        (bp.Tail(1), math.nan, math.nan, "unresolved"),
    ],
)
def test_verdicts(tail, beta, se, verdict):
    probe = bp.TailProbe(beta=beta, se=se, resolved=not math.isnan(beta), reason="")
    assert judge(tail, probe)[0] == verdict


@pytest.mark.parametrize(
    ("tail", "limits", "verdict"),
    [
        (bp.Tail(1), Claim(0.5, 2), "unresolved"),
        (bp.Tail(1), Claim(1.5, 2), "disagrees"),
        (bp.Tail(1), Claim(0, 0.5), "disagrees"),
        (bp.Tail(1, "bound"), Claim(0, 0.5), "unresolved"),
        (bp.Tail(1, "bound"), Claim(1.5), "disagrees"),
    ],
)
def test_the_limits_of_an_unresolved_probe_can_refute_the_theory(tail, limits, verdict):
    assert judge(tail, bp.TailProbe.unresolved("", limits=limits))[0] == verdict


def gaussian_onset():
    def log_p(z):
        return np.log(2) + special.log_ndtr(-z)

    def slope(z):
        return z * np.exp(stats.norm.logpdf(z) - special.log_ndtr(-z)) / -log_p(z)

    return log_p(optimize.brentq(lambda z: slope(z) - 1.8, 1, 30)) / np.log(10)


def test_exact_answers(paper_report):
    table, std = paper_report.table, np.linalg.norm(paper_report.idata["constant_data"]["x"])
    gaussian = [3, 2 * stats.norm.sf(10), std * stats.norm.isf(5e-7), 0]
    np.testing.assert_allclose(table.loc["layer1", ANSWERS].astype(float), gaussian, rtol=1e-6)
    np.testing.assert_allclose(table["kurtosis"], 3 * 2.25 ** np.arange(4))
    np.testing.assert_allclose(table["p_zero"], 1 - (15 / 16) ** np.arange(4))
    assert table.loc["layer1", "log10_onset"] == pytest.approx(gaussian_onset(), rel=0.02)


@pytest.mark.slow
def test_measured_answers_match_the_exact_ones():
    def by_hand(x):
        numpyro.deterministic("unit", (x @ weight("w", 3, 16)).clip(0) @ weight("v", 16))

    measured = bp.check(by_hand, X, draws=200_000, progress=False).table.iloc[0]
    exact = bp.check(bp.MLP([16, 1]), X, draws=1000, probe=False, progress=False).table.iloc[1]
    # Five standard errors each. The chance inherits that of the deviation, 30-fold.
    assert measured["kurtosis"] == pytest.approx(exact["kurtosis"], abs=0.17)
    assert abs(np.log(measured["p_beyond_10_sd"] / exact["p_beyond_10_sd"])) < 0.45
    assert measured["one_in_a_million"] == pytest.approx(exact["one_in_a_million"], rel=0.025)
    assert 1 / 2 < measured["log10_onset"] / exact["log10_onset"] < 2  # as far as it is stated


@pytest.mark.slow
def test_a_moment_that_does_not_exist_is_not_taken_from_the_draws():
    def model():
        numpyro.deterministic("unit", weight("w", prior=dist.StudentT(3)))

    row = bp.check(model, draws=20_000, progress=False).table.iloc[0]
    assert (row["theory"], row["probe"], row["verdict"]) == (0, 0, "agrees")
    assert np.isnan(row[["kurtosis", "log10_onset"]].astype(float)).all()


def test_a_discrete_site_gets_a_verdict_and_no_curve():
    def model():
        numpyro.deterministic("unit", weight("w") + weight("coin", prior=dist.Bernoulli(0.5)))

    row = bp.check(model, draws=2000, progress=False).table.iloc[0]
    assert (row["verdict"], row["probe"]) == ("agrees", pytest.approx(2))
    assert np.isnan(row["log10_onset"])


@pytest.mark.slow
def test_a_bound_that_a_ray_attains_is_pinned_from_both_sides():
    def model():
        h = weight("w", 4, prior=dist.Laplace())
        numpyro.deterministic("unit", h[jax.numpy.argsort(weight("order", 4))[0]] + h[0])

    report = bp.check(model, draws=2000, progress=False)
    assert [*report.table.iloc[0][["status", "probe"]]] == ["exact", pytest.approx(1)]
    assert "pinned from both sides" in " ".join(str(report).split())
    assert "1/β is 1, made of w 1." in str(report)


@pytest.mark.slow
def test_a_component_too_rare_for_the_draws_counts_in_the_kurtosis():
    shares, scales = np.array([1 - 1e-6, 1e-6]), np.array([1.0, 100.0])
    rare = dist.MixtureSameFamily(dist.Categorical(shares), dist.Normal(0, scales))
    report = bp.check(lambda: weight("w", prior=rare), sites="w", draws=20_000, progress=False)
    truth = 3 * (shares @ scales**4) / (shares @ scales**2) ** 2
    assert abs(np.log(report.table["kurtosis"].item() / truth)) < 1  # twice the error it allows


@pytest.mark.parametrize(("factor", "kept"), [(1, True), (3, False)])
def test_a_curve_that_the_draws_contradict_is_dropped(factor, kept):
    t = np.geomspace(1e-3, 10, 200)
    points = {"value": t, "log_probability": np.log(2 * factor) + stats.norm.logsf(t), "se": 0.05}
    survival = bp.SurvivalProbe(resolved=True, reason="", curve=pd.DataFrame(points))
    draws = np.abs(np.random.default_rng(0).standard_normal(100_000))
    assert is_contradicted(survival, draws) != kept
