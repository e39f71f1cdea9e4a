"""The tables over all units and inputs, against NumPyro's own `Predictive`."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from helpers import Z, assert_agrees, plain_draws, quick_check, weight
from numpyro.contrib.control_flow import scan
from scipy import optimize, special, stats

import bnnprior as bp
from bnnprior.inference_data import _arviz, group_names

RNG = np.random.default_rng(0)
X = RNG.normal(size=(30, 4))
PICKED = 1.17 / 2**9  # the relative error of a Gaussian's median size, from 2¹⁸ values


def scale(units):
    return np.median(np.abs(units)) / 0.6745


def correlation(units):
    """Of `(draw, row, unit)` values."""
    pairs = np.triu_indices(units.shape[1], 1)
    return np.mean([stats.spearmanr(each).statistic[pairs] for each in np.moveaxis(units, 2, 0)])


@pytest.mark.slow
def test_numpyros_example_agrees_with_predictive(diabetes, diabetes_report):
    model, x, y = diabetes
    sites, layers = plain_draws(model, x), diabetes_report.layers
    first = x @ sites["w1"]
    second = np.tanh(first) @ sites["w2"]
    for name, units in {"w1_units": first, "w2_units": second}.items():
        row = layers.loc[name]
        assert_agrees(row["scale"], 2000, scale, units, extra=PICKED * row["scale"])
        assert_agrees(row["flat"], 2000, lambda u: np.mean(1 - np.tanh(u) ** 2 < 0.01), units)
    row = diabetes_report.predictive.loc["y"]
    for column, level in {"low": 0.025, "median": 0.5, "high": 0.975}.items():
        assert_agrees(row[column], 2000, lambda v, p=level: np.quantile(v, p), sites["y"])
    assert_agrees(row["spread_ratio"], 2000, lambda v: stats.iqr(v) / stats.iqr(y), sites["y"])
    assert row["coverage"] == 1
    # The noise is Student's t with 6 degrees of freedom.
    assert (row["theory"], row["tail_index"]) == (0, 6)
    assert np.isnan(layers.loc["w3_units", "flat"])


@pytest.mark.slow
def test_a_classifier_agrees_with_predictive():
    model = bp.MLP([12, 12, 3], bias=dist.Normal(0, 2), likelihood="classification")
    report, sites = quick_check(model, X), plain_draws(model, X, draws=2000)
    row, units = report.layers.loc["layer2"], sites["layer2"]
    assert_agrees(row["dead"], 1000, lambda u: (u <= 0).all(1).mean(), units)
    of_pairs = stats.spearmanr(units[..., 0]).statistic[np.triu_indices(30, 1)]
    # 64 groups of 8 rows hold at least 4 disjoint pairs each.
    assert_agrees(row["correlation"], 1000, correlation, units, extra=of_pairs.std() / 16)
    assert_agrees(row["one_in_a_thousand"], 1000, lambda u: np.quantile(abs(u), 0.999), units)

    def one_class(logits):
        return np.mean((logits.argmax(-1)[..., None] == range(3)).mean(1).max(-1) > 0.9)

    row, logits = report.predictive.loc["y"], sites["layer3"]
    assert_agrees(row["confidence"], 1000, lambda v: special.softmax(v, -1).max(-1).mean(), logits)
    assert_agrees(row["one_class"], 1000, one_class, logits)
    assert group_names(report.idata).count("prior_predictive") == 1


def line(likelihood):
    def model(x, y=None):
        numpyro.sample("y", likelihood(x @ weight("w", x.shape[1]) / 2), obs=y)

    return model


@pytest.mark.slow
@pytest.mark.parametrize(
    "likelihood",
    [
        lambda f: dist.Poisson(jnp.exp(f + 3)),
        lambda f: dist.NegativeBinomial2(jnp.exp(f + 3), 2.0),
        pytest.param(
            lambda f: dist.ZeroInflatedPoisson(0.3, jnp.exp(f + 3)), marks=pytest.mark.slow
        ),
        pytest.param(lambda f: dist.LogNormal(f, 0.3), marks=pytest.mark.slow),
        pytest.param(
            lambda f: dist.StudentT(4.0, f, np.linspace(1, 2, 30)), marks=pytest.mark.slow
        ),
    ],
)
def test_other_likelihoods_agree_with_predictive(likelihood):
    model = line(likelihood)
    theirs = plain_draws(model, X, draws=4000)["y"]
    row = quick_check(model, X, theirs[0]).predictive.loc["y"]
    for column, level in {"median": 0.5, "high": 0.975}.items():
        # By the share of the oracle's draws on each side, which also holds for counts.
        below, up_to = ((test(theirs, row[column])).mean(1) for test in (np.less, np.less_equal))
        error = Z * stats.sem(up_to) * np.sqrt(5)
        assert below.mean() - error <= level <= up_to.mean() + error


def test_binary_outcomes_have_the_confidence_of_their_closed_form():
    row = quick_check(line(lambda f: dist.Bernoulli(logits=f)), X).predictive.loc["y"]
    top = special.expit(np.abs(RNG.normal(size=(20_000, 4)) @ X.T / 2))
    assert_agrees(row["confidence"], 1000, np.mean, top)


@pytest.mark.slow
def test_counts_at_an_infinite_rate_end_and_are_too_wide():
    report = quick_check(line(lambda f: dist.Poisson(jnp.exp(2000 * f))), X, np.arange(30))
    assert report.predictive.loc["y", "high"] == np.inf
    assert report.advice[0].code == "too_wide"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("activation", "slope"),
    [
        (jax.nn.sigmoid, lambda u: special.expit(u) * special.expit(-u)),
        (jax.nn.softplus, special.expit),
        (jax.nn.leaky_relu, lambda u: np.where(u > 0, 1, 0.01)),
        (jax.nn.relu6, lambda u: (u > 0) & (u < 6)),
        (lambda u: jax.nn.gelu(u, False), lambda u: special.ndtr(u) + u * stats.norm.pdf(u)),
        (lambda u: 3 * jnp.tanh(u / 2), lambda u: 1 - np.tanh(u / 2) ** 2),
    ],
)
def test_flat_is_read_off_any_activation(activation, slope):
    report = quick_check(bp.MLP([200, 1], activation=activation), [5.0])
    u = stats.norm.ppf((np.arange(10**6) + 0.5) / 10**6, scale=5)
    expected = np.mean(np.abs(slope(u)) < 0.01 * np.abs(slope(u)).max())
    error = np.sqrt(expected * (1 - expected) / 200_000)
    assert report.layers.loc["layer1", "flat"] == pytest.approx(expected, abs=Z * error)


@pytest.mark.slow
def test_flat_is_taken_beyond_a_normalisation_and_unrecorded_layers_are_shown():
    def model(x):
        h = jnp.tanh(jax.nn.standardize(100 * (x @ weight("w1", 4, 16))))
        h = jnp.exp(h @ weight("w2", 16, 5) / 4)
        numpyro.deterministic("out", h @ weight("w3", 5) / 4)

    report = quick_check(model, X)
    assert list(report.table.index) == ["out"]
    assert list(report.layers.index) == ["w1_units", "w2_units", "out"]
    # One of 16 standardised Gaussians: its square over 15 has a beta law.
    edge = optimize.brentq(lambda u: 1 - np.tanh(u) ** 2 - 0.01, 1, 5)
    expected = stats.beta(0.5, 7).sf(edge**2 / 15)
    assert report.layers.loc["w1_units", "flat"] == pytest.approx(
        expected, abs=Z * np.sqrt(expected / 16_000)
    )
    assert np.isnan(report.layers.loc["w2_units", "flat"])
    assert "exploding" not in [advice.code for advice in report.advice]


def test_rows_are_told_from_units_of_the_same_number():
    def model(x):
        weight("w2", 3, 30) @ jax.nn.relu(weight("w1", 30, 4) @ x.T)

    # Rows of one direction: a unit is off at all of them or at none.
    row = quick_check(model, np.outer(np.arange(1, 31.0), np.ones(4))).layers.loc["w1_units"]
    assert (row["dead"], row["correlation"]) == pytest.approx((row["flat"], 1))


@pytest.mark.parametrize("spelling", ["plain", "merged", "mixed"])
def test_a_large_sorted_set_gets_a_random_subsample_with_its_own_rows(spelling):
    x = np.linspace(1, 100, 9000)[:, None] * np.ones(2)
    noise, runs = 1e-9 * x[:, 0], []

    def model(x, y=None, noise=None):
        runs.append(len(x))
        w = weight("w", 1, 1)
        if spelling == "merged":
            units = (x.reshape(-1, 1) @ w).reshape(-1, 2)[:, 0]
        else:
            units = (x[:, :1] @ w)[:, 0]
            units = units + 0 * units.mean() if spelling == "mixed" else units
        with numpyro.plate("rows", len(x)):
            numpyro.sample("y", dist.Normal(units, noise), obs=y)

    report = quick_check(model, x, x[:, 0], noise)
    drawn, data = (report.idata[g]["y"] for g in ("prior_predictive", "observed_data"))
    rows = drawn["y_dim_0"].to_numpy()
    assert "random subsample of 2,000 of the 9,000 inputs" in str(report)
    assert abs(rows.mean() - 4500) < Z * 9000 / np.sqrt(12 * 2000)
    np.testing.assert_array_equal(data, x[rows, 0])
    weights = drawn.to_numpy()[0] / x[rows, 0]
    assert np.std(weights - weights.mean(1, keepdims=True)) == pytest.approx(1e-9, rel=0.01)
    assert len(runs) == 2


@pytest.mark.slow
def test_a_costly_network_counts_its_dead_units_on_all_rows(digits):
    model, x, _ = digits
    report, sites = quick_check(model, x), plain_draws(model, x, draws=200)
    assert report.survey.rows < report.survey.rows_for_dead == len(x)
    for name, row in report.layers.iterrows():
        extra = 2 * PICKED * row["scale"] + row["scale"] * 0.1 / np.sqrt(report.survey.rows)
        assert_agrees(row["scale"], report.survey.draws, scale, sites[name], extra=extra)
        if name != "nn/Dense_1":
            by_channel = sites[name].reshape(200, -1, sites[name].shape[-1])
            assert_agrees(row["dead"], 16, lambda u: (u <= 0).all(1).mean(), by_channel)


@pytest.mark.arviz
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_arviz_plots_the_prior_predictive_and_the_file_keeps_it(
    diabetes, diabetes_report, tmp_path
):
    az, idata = _arviz(), diabetes_report.idata
    if az.__version__.startswith("0."):
        assert az.plot_ppc(idata, group="prior", num_pp_samples=5).lines
    else:
        assert az.plot_ppc_dist(
            idata, group="prior_predictive", num_samples=5, backend="matplotlib"
        ).viz
    bp.save_draws(idata, tmp_path / "draws.nc")
    loaded = bp.load_draws(tmp_path / "draws.nc")
    np.testing.assert_array_equal(loaded["observed_data"]["y"], diabetes[2])
    assert loaded["prior_predictive"]["y"].shape == (1, 2000, 442, 1)


def test_a_report_can_be_pickled(diabetes_report):
    assert str(pickle.loads(pickle.dumps(diabetes_report))) == str(diabetes_report)


def test_sample_units_simulates_y_from_the_same_draws_whether_or_not_it_is_passed():
    model, y = bp.MLP([3, 1], likelihood="regression", noise=0.1), X[:, 0]
    without, given = (bp.sample_units(model, X, *data, draws=500) for data in ([], [y]))
    assert "observed_data" not in group_names(without)
    assert list(given["prior"]) == ["layer1", "layer2"]
    np.testing.assert_array_equal(given["observed_data"]["y"], y)
    np.testing.assert_array_equal(given["prior_predictive"]["y"], without["prior_predictive"]["y"])
    noise = given["prior_predictive"]["y"].to_numpy() - given["prior"]["layer2"].to_numpy()[..., 0]
    assert stats.kstest(noise.ravel(), stats.norm(0, 0.1).cdf).pvalue > 1e-5
    assert "prior_predictive" not in group_names(
        bp.sample_units(model, X, draws=5, predictive=False)
    )


def test_the_steps_of_a_scan_are_one_outcome():
    def model(xs, ys=None):
        w = weight("w", 4)

        def step(state, row):
            state = numpyro.deterministic("state", 0.5 * state + row[0] @ w)
            numpyro.sample("y", dist.Normal(state, 1e-6), obs=row[1])
            return state, None

        scan(step, 0.0, (xs, ys))

    idata = bp.sample_units(model, X[:5], X[:5, 0], draws=10)
    np.testing.assert_allclose(idata["prior_predictive"]["y"], idata["prior"]["state"], atol=1e-4)
    np.testing.assert_array_equal(idata["observed_data"]["y"], X[:5, 0])


def test_a_likelihood_without_draws_is_named_and_stops_nothing():
    class OnlyADensity(dist.Distribution):
        support = dist.constraints.real

        def __init__(self, loc):
            self.loc = loc
            super().__init__(loc.shape)

    report = quick_check(line(OnlyADensity), X, X[:, 0])
    assert report.predictive.empty
    assert "'y' could not be simulated" in " ".join(report.notes)


def test_the_functions_are_the_models_along_the_first_principal_axis():
    x = RNG.normal(size=(50, 1)) * [3.0, 4.0] + [5, 0]
    drawn = quick_check(line(lambda f: dist.Normal(f, 9.0)), x, x[:, 0]).survey.line
    np.testing.assert_allclose(drawn.inputs, (x - x.mean(0)) @ [0.6, 0.8])
    # A linear model without its noise gives straight lines.
    np.testing.assert_allclose(np.diff(drawn.values, 2), 0, atol=1e-12)
    assert np.all(np.ptp(drawn.values, axis=1) > 0)
