import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from helpers import Z, weight
from numpyro.infer import autoguide
from scipy import signal

import bnnprior as bp

RNG = np.random.default_rng(0)
X = RNG.normal(size=(20, 3))
Y = X @ [1.0, -1.0, 0.5]
MODEL = bp.MLP([1], prior=dist.Laplace(), likelihood="regression", noise=0.5)


def chains(length, correlation=0.0, count=4):
    """Weights around 5 with standard deviation 1, as an autoregression."""
    noise = np.random.default_rng(1).normal(size=(count, length + 500, 3, 1))
    series = signal.lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], noise, axis=1)
    return {"layer1_weight": 5 + series[:, 500:]}


def check(posterior, model=MODEL, **options):
    options = {"draws": 20_000, "probe": False, "progress": False} | options
    return bp.check(model, X[:2], posterior=posterior, **options)


@pytest.mark.slow
@pytest.mark.arviz
def test_prior_and_posterior_side_by_side(tmp_path):
    report = check(chains(5000), probe=True, fit_args=(X, Y))
    row = report.posterior_table.loc["layer1"]
    assert (row["theory"], row["status"], row["verdict"]) == (1, "bound", "agrees")
    assert row["probe"] == pytest.approx(2, rel=0.03)
    sd = np.linalg.norm(X[0])
    assert abs(row["median"] - 5 * X[0].sum()) < Z * sd * np.sqrt(np.pi / 2 / 20_000)
    assert abs(row["sd"] - sd) < Z * sd / np.sqrt(2 * 20_000)
    assert abs(row["fitted"] - 2) < Z / 1.96 * (row["fitted_high"] - row["fitted"])
    assert row["prior_kurtosis"] > 3.5 > row["kurtosis"]
    assert report.posterior.prior_estimates["layer1"].draws == round(row["ess"])
    assert report.idata["posterior"]["layer1"].shape == (4, 5000, 2, 1)
    assert "Posterior: 4 × 5,000 draws" in str(report)
    heights = np.concatenate([line.get_ydata() for line in bp.plot_posterior(report).lines])
    assert {row["probe"], row["fitted"], row["prior_fitted"]} <= set(heights)
    report.save(tmp_path)
    assert {"posterior.png", "posterior_table.csv"} <= {path.name for path in tmp_path.iterdir()}


@pytest.mark.arviz
def test_too_few_effective_draws_give_the_number_needed():
    row = check(chains(1000, 0.9)).posterior_table.loc["layer1"]
    assert 0.5 < row["ess"] / (4000 * 0.1 / 1.9) < 2  # its own error is a fifth or so
    assert np.isnan(row[["fitted", "visible"]].astype(float)).all()
    assert np.isfinite(row[["prior_fitted", "prior_kurtosis"]].astype(float)).all()
    assert f"needs at least {row['draws_needed']:,} draws" in row["warnings"]
    assert "needs the training data" not in row["warnings"]
    enough = check(chains(row["draws_needed"] // 2, 0.9)).posterior_table.loc["layer1"]
    assert np.isfinite(enough["visible"])


@pytest.mark.arviz
@pytest.mark.parametrize("count", [1, 2])
def test_chains_that_disagree_give_no_estimate(count):
    weights = chains(4000, count=count)["layer1_weight"]
    weights.reshape(2, -1)[0] += 10
    row = check({"layer1_weight": weights}).posterior_table.loc["layer1"]
    assert row["rhat"] > 1.5
    assert np.isnan(row["fitted"])
    assert "chains disagree" in row["warnings"]


def test_without_the_data_the_probe_is_unresolved_and_a_half_normal_noise_gives_no_bound():
    row = check(chains(100), probe=True).posterior_table.loc["layer1"]
    assert (row["status"], row["verdict"]) == ("bound", "unresolved")
    assert "fit_args" in row["verdict_reason"]
    learned = bp.MLP([1], likelihood="regression", noise=dist.HalfNormal())
    posterior = chains(100) | {"noise": np.ones((4, 100))}
    assert check(posterior, learned).posterior_table["status"].tolist() == ["unknown"]


@pytest.mark.slow
def test_a_mean_field_guide_has_its_own_tails_whatever_the_prior():
    def guide(x):
        weight("layer1_weight", 3, 4, prior=dist.Normal(0.5, 0.2))
        weight("layer2_weight", 4, 1, prior=dist.Normal(-0.3, 0.2))

    table = check((guide, {}), bp.MLP([4, 1], prior=dist.StudentT(3))).posterior_table
    assert table["theory"].tolist() == [2, 1]


def test_training_data_needs_a_posterior_and_a_target():
    with pytest.raises(ValueError, match="Pass its result as posterior"):
        check(None, fit_args=(X, Y))
    with pytest.raises(ValueError, match="observes nothing"):
        check(chains(100), fit_args=(X,))


def test_a_constant_unit_keeps_its_median_and_ignored_sites_are_noted():
    def guide(x):
        numpyro.sample("layer1_weight", dist.Delta(np.full((3, 1), 5.0), event_dim=2))
        numpyro.sample("offset", dist.Normal())

    report = check((guide, {}))
    assert report.posterior_table.loc["layer1", "median"] == pytest.approx(5 * X[0].sum())
    assert "ignored: 'offset'" in report.notes[-1]


def test_a_tempered_models_title_says_that_its_prior_is_not():
    report = check(chains(100), bp.tempered(MODEL, 0.1))
    assert report.title.startswith(f"{MODEL!r}, tempered in its fit only")


@pytest.mark.slow
def test_a_site_that_may_be_a_learned_noise_leaves_no_theory_and_no_probe():
    report = check(chains(100) | {"noise": np.ones((4, 100))}, probe=True, fit_args=(X, Y))
    row = report.posterior_table.loc["layer1"]
    assert (row["status"], row["verdict"]) == ("unknown", "unresolved")
    assert np.isnan(row["probe"])
    assert "'noise'" in row["theory_reason"]
    assert "posterior=..., fit_args=...)" in report.recipe


@pytest.mark.slow
def test_the_units_that_the_fit_stored_show_another_activation():
    first, second = RNG.normal(size=(200, 3, 4)), RNG.normal(size=(200, 4, 1))
    units = (np.tanh(X @ first) @ second).astype(np.float32)
    posterior = {"layer1_weight": first, "layer2_weight": second, "layer2": units}
    tanh, relu = (bp.MLP([4, 1], activation=a, likelihood="regression") for a in ("tanh", "relu"))
    for rows in (slice(None, None, -1), slice(5)):
        table = check(posterior, tanh, fit_args=(X[rows].round(3), Y[rows])).posterior_table
        assert table.loc["layer2", "median"] == pytest.approx(np.median(units[:, 0]), rel=1e-5)
    with pytest.raises(ValueError, match="values of 'layer2' that the fit stored"):
        check(posterior, relu, fit_args=(X, Y))


def test_a_frame_must_have_the_columns_of_the_fit_in_their_order():
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    with pytest.raises(ValueError, match="order of the fit"):
        bp.check(MODEL, frame[["c", "b", "a"]], posterior=chains(100), fit_args=(frame, Y))


@pytest.mark.slow
def test_a_guides_own_density_terms_are_not_called_factors():
    guide = autoguide.AutoDiagonalNormal(MODEL)
    params = {"auto_loc": np.zeros(3), "auto_scale": np.ones(3)}
    report = check((guide, params), draws=1000, fit_args=(X, Y))  # a warning would be an error
    assert report.posterior_table["theory"].tolist() == [2]
    assert "factor" not in " ".join(report.notes)


def test_one_trace_at_each_input_serves_the_prior_and_the_posterior():
    inputs = []

    def model(x, y=None):
        inputs.append(x.shape)
        return MODEL(x, y)

    report = bp.check(model, X, Y, posterior=chains(100), draws=500, probe=False, progress=False)
    assert "away" in report.movement.index
    assert "log_likelihood" in report.idata
    assert len(inputs) == 3  # the data, a line through them, and inputs far away
