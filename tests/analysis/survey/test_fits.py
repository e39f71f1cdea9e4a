"""What the data did, against plain NumPy on the stored draws and against conjugate posteriors."""

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from helpers import Z, weight
from scipy import signal, special, stats

import bnnprior as bp
from bnnprior.analysis.survey.movement import away_from
from bnnprior.inference_data import container, labelled

pytestmark = pytest.mark.arviz

RNG = np.random.default_rng(0)
X, NEW = RNG.normal(size=(2, 30, 3))
SLOPES, NOISE = np.array([0.8, -0.6, 0.3]), 0.5
Y, NEW_Y = (x @ SLOPES + NOISE * RNG.normal(size=30) for x in (X, NEW))
QUICK = {"draws": 1000, "probe": False, "progress": False}


def linear(sd=1.0, noise=NOISE):
    def model(x, y=None):
        f = numpyro.deterministic("f", x @ weight("w", 3, prior=dist.Normal(0, sd)))
        numpyro.sample("y", dist.Normal(f, noise), obs=y)

    return model


def conjugate(x=X, y=Y, sd=1.0, noise=NOISE):
    covariance = np.linalg.inv(x.T @ x / noise**2 + np.eye(3) / sd**2)
    return covariance @ x.T @ y / noise**2, covariance


def exact_draws(shape=(2, 500), **options):
    return {"w": np.random.default_rng(1).multivariate_normal(*conjugate(**options), shape)}


def fitted(shape=(2, 500), **options):
    return bp.check(linear(**options), X, Y, posterior=exact_draws(shape, **options), **QUICK)


def network(x, y=None):
    hidden = numpyro.deterministic("hidden", x @ weight("w1", 3, 8))
    f = numpyro.deterministic("f", jax.nn.relu(hidden) @ weight("w2", 8) / 4)
    precision = numpyro.sample("precision", dist.Gamma(3.0, 1.0))
    numpyro.sample("y", dist.Normal(f, precision**-0.5), obs=y)


def of_network(draws=250, precision=3.0):
    """The prior's first layer, and a second that is moved and narrowed."""
    rng = np.random.default_rng(2)
    return {
        "w1": rng.normal(size=(2, draws, 3, 8)),
        "w2": rng.normal(1, 0.2, (2, draws, 8)),
        "precision": precision * rng.uniform(0.9, 1.1, (2, draws)),
    }


def codes(report):
    return {(advice.code, advice.site) for advice in report.posterior.fit.problems}


@pytest.fixture(scope="module")
def sane():
    return fitted()


@pytest.fixture(scope="module")
def tight():
    return fitted(sd=0.05, noise=0.1)


@pytest.fixture(scope="module")
def deep():
    return bp.check(network, X, Y, posterior=of_network(), **QUICK)


def test_the_tables_are_those_of_the_stored_draws(deep):
    w1, w2, _ = (draws.reshape(500, *draws.shape[2:]) for draws in of_network().values())
    # The first input stays where it is, to show whether the model mixes its rows.
    for inputs, x in [("training", X), ("away", away_from(X)[1:])]:
        hidden = x @ w1
        f = np.einsum("dru,du->dr", np.maximum(hidden, 0), w2) / 4
        for site, values in [("hidden", hidden.swapaxes(1, 2).reshape(-1, len(x))), ("f", f)]:
            row = deep.movement.loc[inputs, site]
            assert row["sd"] == pytest.approx(np.median(values.std(0)))
            assert row["kurtosis"] == pytest.approx(np.median(stats.kurtosis(values, fisher=False)))
            assert row["scale"] == pytest.approx(np.median(np.abs(values)) / 0.6745, rel=1e-3)
    layers = deep.posterior_layers
    assert layers.loc["hidden", "flat"] == pytest.approx(np.mean(X @ w1 < 0))
    assert layers["prior_scale"].tolist() == deep.layers["scale"].tolist()


def test_a_conjugate_fit_has_its_known_predictions_and_movement(sane):
    mean, covariance = conjugate()
    centre, sd = X @ mean, np.sqrt(np.diag(X @ covariance @ X.T))
    prior_sd, error = np.linalg.norm(X, axis=1), Z / np.sqrt(1000)
    row = sane.movement.loc["training", "f"]
    assert row["sd"] == pytest.approx(np.median(sd), rel=error)
    assert row["prior_sd"] == pytest.approx(np.median(prior_sd), rel=error)
    moved = np.median(np.hypot(centre, sd - prior_sd) / prior_sd)
    assert row["moved"] == pytest.approx(moved, abs=error)
    row = sane.posterior_predictive.loc["y"]
    for column, level in [("low", 0.025), ("median", 0.5), ("high", 0.975)]:
        reached = stats.norm.cdf(row[column], centre, np.hypot(sd, NOISE)).mean()
        assert abs(reached - level) < error * np.sqrt(level * (1 - level))
    assert row["prior_high"] == sane.predictive.loc["y", "high"]


def test_away_is_twice_as_far_as_the_farthest_input_in_any_units():
    x = np.r_[X - X.mean(0), np.zeros((1, 3))] * [1, 100, 0] + [5, -7, 2]
    distance = lambda rows: np.linalg.norm((rows - x.mean(0))[:, :2] / x.std(0)[:2], axis=1)  # noqa: E731
    np.testing.assert_allclose(distance(away_from(x)), 2 * distance(x).max())
    assert away_from(np.arange(5)) is None
    assert away_from(X[:1]) is None


def test_a_sane_fit_gets_no_advice(sane):
    assert not codes(sane)


def test_a_prior_that_holds_the_fit_back_is_in_conflict(tight):
    assert codes(tight) == {("conflict", "f")}
    assert tight.advice[0].code == "conflict"
    assert "widen" in tight.advice[0].message


@pytest.mark.slow
def test_a_noise_in_its_priors_far_tail_is_in_conflict(deep):
    report = bp.check(network, X, Y, posterior=of_network(precision=20), **QUICK)
    assert codes(report) - codes(deep) == {("conflict", "precision")}


@pytest.mark.slow
def test_a_model_that_may_not_be_the_fits_is_neither_judged_nor_scored():
    options = {"sd": 0.05, "noise": 0.1}
    draws = exact_draws(**options) | {"noise": np.ones((2, 500))}
    report = bp.check(linear(**options), X, Y, posterior=draws, **QUICK)
    assert not codes(report)
    assert "No score" in bp.compare({"other": report}).scores.loc["other", "warnings"]


@pytest.mark.slow
def test_only_a_layer_that_keeps_its_law_is_untouched(deep):
    assert codes(deep) == {("untouched", "hidden"), ("miscalibrated", "y")}  # it is no real fit
    deaf = fitted(noise=100.0)
    assert codes(deaf) == {("untouched", "f"), ("miscalibrated", "y")}
    assert "still the prior's" in deaf.advice[-1].message


@pytest.mark.parametrize("fault", ["apart", "slow", "short"])
def test_chains_that_did_not_mix(fault):
    draws = exact_draws((2, 3 if fault == "short" else 500))["w"]
    if fault == "apart":
        draws[0] += 0.2
    if fault == "slow":  # worth 1000 * 0.05 / 1.95 draws
        draws = SLOPES + signal.lfilter([0.3], [1, -0.95], draws - conjugate()[0], axis=1)
    report = bp.check(linear(), X, Y, posterior={"w": draws}, **QUICK)
    assert report.advice[0].code == "not_mixed"
    assert report.movement[["scale", "sd", "prior_sd"]].notna().all(axis=None)
    assert report.posterior_table[["prior_kurtosis", "prior_sd"]].notna().all(axis=None)


@pytest.mark.slow
def test_chains_whose_hidden_units_are_swapped_have_mixed():
    rng = np.random.default_rng(3)
    w1 = rng.normal(size=(3, 8)) + 0.1 * rng.normal(size=(2, 250, 3, 8))
    w2 = rng.normal(size=8) + 0.1 * rng.normal(size=(2, 250, 8))
    w1[1], w2[1] = w1[1, ..., ::-1], w2[1, ..., ::-1]
    report = bp.check(network, X, Y, posterior=of_network() | {"w1": w1, "w2": w2}, **QUICK)
    assert report.posterior_table.loc["hidden", "rhat"] > 1.5
    assert "not_mixed" not in dict(codes(report))


@pytest.mark.parametrize(("count", "found"), [(5, set()), (20, {("diverged", "f")})])
@pytest.mark.slow
def test_divergences_count_from_one_in_a_hundred(count, found):
    record = {"diverging": (np.arange(1000) < count).reshape(2, 500)}
    idata = container({"posterior": labelled(exact_draws()), "sample_stats": labelled(record)})
    assert codes(bp.check(linear(), X, Y, posterior=idata, **QUICK)) == found


def lacking_noise(x, y=None):
    weight("w1", 3, 8, prior=dist.Normal(0.5, 0.1))
    weight("w2", 8, prior=dist.Normal(0.5, 0.1))


@pytest.mark.parametrize("kind", ["draws", "guide"])
@pytest.mark.slow
def test_a_site_that_the_posterior_lacks_is_never_taken_from_the_prior(kind):
    draws = {name: values for name, values in of_network().items() if name != "precision"}
    report = bp.check(
        network, X, posterior=draws if kind == "draws" else (lacking_noise, {}), **QUICK
    )
    assert report.posterior_predictive.empty
    assert list(report.posterior_layers.index) == ["hidden", "f"]
    assert "the posterior lacks: y." in " ".join(map(str, report.posterior.fit.notes))
    assert [patch.get_label() for patch in bp.plot_predictive(report).patches] == ["prior"]
    assert report.movement.index.unique("inputs").tolist() == ["given", "away"]


@pytest.mark.slow
def test_a_guide_is_described_by_its_own_law():
    def guide(x, y=None):
        weight("w", 3, prior=dist.Normal(SLOPES, 0.1))

    report = bp.check(linear(), X, Y, posterior=(guide, {}), **QUICK)
    expected = 0.1 * np.median(np.linalg.norm(X, axis=1))
    assert report.movement.loc[("training", "f"), "sd"] == pytest.approx(
        expected, rel=Z / np.sqrt(1000)
    )
    assert not codes(report)
    row = bp.compare({"guide": report}).scores.loc["guide"]
    assert np.isnan(row["loo"])
    assert "is a guide" in row["warnings"]


@pytest.mark.slow
def test_a_point_is_in_no_conflict():
    def guide(x, y=None):
        numpyro.sample("w", dist.Delta(np.full(3, 1e-3), event_dim=1))

    report = bp.check(linear(), X, Y, posterior=(guide, {}), **QUICK)
    assert not codes(report)
    assert report.movement["kurtosis"].isna().all()
    assert "no kurtosis" in bp.plot_movement(report, column="kurtosis").texts[0].get_text()


@pytest.mark.slow
def test_a_tempered_fit_gets_no_loo():
    model = bp.tempered(linear(), 0.25, part="likelihood")
    report = bp.check(model, X, Y, posterior=exact_draws(noise=NOISE / 2), **QUICK)
    assert "is tempered" in bp.compare({"cold": report}).scores.loc["cold", "warnings"]


@pytest.mark.slow
def test_a_subsample_of_rows_and_thinned_chains_keep_their_values():
    x = X[:1]
    draws = np.repeat([1.0, 3.0], 3000).reshape(2, 3000, 1) * np.ones(3)
    report = bp.check(linear(), np.tile(x, (3000, 1)), posterior={"w": draws}, **QUICK)
    assert report.posterior.survey.rows < 3000
    assert report.posterior.survey.draws < 6000
    assert report.movement.loc[("given", "f"), "sd"] == pytest.approx(abs(x[0].sum()))
    assert "Nothing was run away" in " ".join(map(str, report.posterior.fit.notes))


def test_functions_along_one_line_through_several_inputs_say_that_they_may_miss_the_data(sane):
    assert "off this line" in bp.plot_functions(sane).get_title()
    one_input = bp.check(bp.MLP([1], likelihood="regression"), X[:, :1], Y, **QUICK)
    assert bp.plot_functions(one_input).get_title() == ""


@pytest.mark.slow
def test_functions_far_wider_than_the_data_leave_it_visible():
    model = bp.MLP([32, 32, 1], prior=dist.Normal(0, 4), likelihood="counts")
    ax = bp.plot_functions(bp.check(model, X, np.arange(30) % 7, **QUICK))
    ax.figure.canvas.draw()
    assert ax.get_yscale() == "asinh"


@pytest.mark.slow
def test_the_page_and_its_figures(deep, tmp_path):
    deep.save(tmp_path, draws=False)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert page.index("What the data did") < page.index("<h2>Figures")
    saved = pd.read_csv(tmp_path / "movement.csv", index_col=["inputs", "site"])
    pd.testing.assert_frame_equal(saved, deep.movement)
    assert {"posterior_layers.csv", "posterior_predictive.csv", "kurtosis.png"} <= {
        path.name for path in tmp_path.iterdir()
    }
    heights = [list(line.get_ydata()) for line in bp.plot_movement(deep).lines]
    assert heights == [
        deep.movement.loc[inputs, column].tolist()
        for inputs in ("training", "away")
        for column in ("prior_sd", "sd")
    ]
    assert deep.posterior_layers["scale"].tolist() in [
        list(line.get_ydata()) for line in bp.plot_scales(deep).lines
    ]
    (words,) = (" ".join(text.get_text().split()) for text in bp.plot_posterior(deep).texts)
    assert "No fit to the posterior's draws: 500 draws give" in words


@pytest.mark.parametrize(
    "name", "slopes weibull depth densities survival moments threshold".split()
)
def test_a_figure_of_a_short_chain_shows_something_or_says_why(deep, name):
    ax = getattr(bp, f"plot_{name}")(deep.posterior)
    assert ax.texts or (name == "depth" and np.isfinite(ax.lines[0].get_ydata()).all())


def exact_loo(**options):
    densities = []
    for i in range(len(X)):
        mean, covariance = conjugate(np.delete(X, i, 0), np.delete(Y, i), **options)
        sd = np.sqrt(X[i] @ covariance @ X[i] + NOISE**2)
        densities.append(stats.norm.logpdf(Y[i], X[i] @ mean, sd))
    return np.array(densities)


@pytest.mark.slow
def test_loo_is_that_of_refitting_without_each_row(sane, tmp_path):
    comparison = bp.compare({"sane": sane, "=narrow": fitted(sd=0.1)})
    table, best, other = comparison.scores, exact_loo(), exact_loo(sd=0.1)
    # To first order the estimate's error is that of the mean log likelihood over the draws.
    terms = stats.norm.logpdf(Y, exact_draws()["w"] @ X.T, NOISE).mean(-1)
    error = Z * terms.std() / np.sqrt(terms.size)
    assert table.loc["sane", "loo"] == pytest.approx(best.mean(), abs=error)
    assert table.loc["sane", ["loo_gap", "high_k", "warnings"]].tolist() == [0, 0, ""]
    gap = table.loc["=narrow", ["loo_gap", "loo_gap_se"]].tolist()
    assert gap == pytest.approx([np.mean(other - best), stats.sem(other - best)], abs=3 * error)
    comparison.save(tmp_path)
    assert pd.read_csv(tmp_path / "scores.csv")["name"].tolist() == ["sane", "'=narrow"]
    assert "How well the fits predict" in str(comparison)


@pytest.mark.slow
def test_a_row_that_decides_the_fit_is_flagged_and_other_data_are_not_compared(sane):
    x, y = np.r_[X, [[100.0, 0, 0]]], np.r_[Y, 80]
    report = bp.check(linear(), x, y, posterior=exact_draws(x=x, y=y), **QUICK)
    table = bp.compare({"lever": report, "sane": sane}).scores
    assert table["high_k"].tolist() == [1, 0]
    assert "1 of 31 observations have a Pareto k" in table.loc["lever", "warnings"]
    assert table["loo_gap"].isna().all()


@pytest.mark.slow
def test_held_out_density_is_the_mean_likelihood_of_new_rows(sane):
    options = QUICK | {"posterior": exact_draws(), "fit_args": (X, Y)}
    report = bp.check(linear(), NEW, NEW_Y, **options)
    terms = stats.norm.logpdf(NEW_Y, exact_draws()["w"].reshape(-1, 3) @ NEW.T, NOISE)
    table = bp.compare({"new": report, "old": bp.check(linear(), X[:9], Y[:9], **options)}).scores
    expected = special.logsumexp(terms, 0, 1 / len(terms)).mean()
    assert table.loc["new", "held_out"] == pytest.approx(expected)
    assert np.isnan(table.loc["old", "held_out"])
    columns = ["sd", "kurtosis"]  # at the training inputs, whatever the inputs of the check
    pd.testing.assert_frame_equal(report.movement[columns], sane.movement[columns])
