"""Each figure is taken where it matters, and simulated data are recorded as the real ones were."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from helpers import Z, assert_agrees, plain_draws, quick_check, weight
from numpyro import sample
from scipy import special, stats

import bnnprior as bp
from bnnprior.analysis.survey.observation import censoring_times

RNG = np.random.default_rng(5)
X = RNG.normal(size=(60, 4))
SPHERE = 2 * X / np.linalg.norm(X, axis=1, keepdims=True)  # standard weights give scale 2
relu, slow = jax.nn.relu, pytest.mark.slow


def codes(report):
    return [advice.code for advice in report.advice]


def with_hidden(hidden):
    def model(x):
        h = hidden(x)
        numpyro.deterministic("out", h @ weight("v", h.shape[1]) / 3)

    return model


def gated(x):
    signal, gate = jnp.split(x @ weight("w", 4, 32), 2, -1)
    return jnp.tanh(4 * signal) * jax.nn.sigmoid(4 * gate)


@pytest.mark.parametrize(
    ("hidden", "scale", "expected"),
    [
        (lambda x: relu((20 * x @ weight("w", 4, 16) + weight("b", 16) / 99) / 40), 1, []),
        (
            lambda x: jnp.tanh(5 * (x @ weight("w", 4, 16) / 2 + weight("b", 16) / 99)),
            5,
            ["saturated"],
        ),
        (
            lambda x: relu(20 * x @ weight("w", 4, 16) * sample("s", dist.Normal(0.025, 1e-4))),
            1,
            [],
        ),
        (lambda x: jnp.sin(30 * (x @ weight("w", 4, 16) / 60 + weight("b", 16) / 999)), 1, []),
        pytest.param(lambda x: jnp.sin(x @ weight("w", 4, 16) * 15), 30, [], marks=slow),
        (gated, 8, ["saturated"]),
    ],
)
def test_a_layers_scale_is_what_its_activation_receives(hidden, scale, expected):
    report = quick_check(with_hidden(hidden), SPHERE)
    # Four independent values for each of 16 units in 1,000 draws.
    assert report.layers["scale"].iloc[0] == pytest.approx(scale, rel=Z * 1.17 / 64_000**0.5)
    assert codes(report) == expected


@slow
@pytest.mark.parametrize(("stream", "expected"), [(0.5, []), (0.005, ["vanishing"])])
def test_a_small_branch_vanishes_only_if_what_it_joins_does(stream, expected):
    def hidden(x):
        h = x @ weight("w", 4, 16, prior=dist.Normal(0, stream))
        inner = relu(h @ weight("a", 16, 16, prior=dist.Normal(0, 0.01)))
        return relu(h + inner @ weight("c", 16, 16, prior=dist.Normal(0, 0.01)))

    assert codes(quick_check(with_hidden(hidden), X)) == expected


@slow
@pytest.mark.parametrize("bias", [None, dist.Normal(0, 0.003)])
def test_a_black_background_is_no_fault_of_the_prior(rng, bias):
    images = np.zeros((40, 16, 16, 1))
    for image, (top, left) in zip(images, rng.integers(2, 9, (40, 2)), strict=True):
        image[top : top + 5, left : left + 5, 0] = 2 * rng.random((5, 5))

    def model(x):
        for name in "ab":
            x = relu(bp.conv(name, x, 8, (3, 3), prior=dist.Normal(), bias=bias, scaling="he"))
        bp.dense("out", x.reshape(len(x), -1), 3, prior=dist.Normal(), scaling="he")

    report = quick_check(model, images)
    assert codes(report) == []
    # The patches that touch a square have from a ninth to all of its mean square, 4/3.
    assert (2 * 4 / 3 / 9) ** 0.5 < report.layers.loc["a", "scale"] < (2 * 4 / 3) ** 0.5


@slow
def test_one_hot_columns_are_not_unscaled(rng):
    x = np.c_[np.eye(1200)[:, :100], rng.normal(size=1200)]
    assert codes(quick_check(with_hidden(lambda x: relu(x @ weight("w", 101, 16))), x)) == []


def line(law):
    def model(x, y=None):
        f = numpyro.deterministic("f", x @ weight("w", 4) / 2 + sample("b", dist.Normal(-1, 0.5)))
        sample("y", law(f), obs=y)

    return model


def test_the_statistics_of_whole_data_sets_agree_with_predictive(rng):
    model, y = line(lambda f: dist.Poisson(jnp.exp(f))), rng.poisson(0.5, 60)
    table, sets = (
        quick_check(model, X, y).statistics.loc["y"],
        plain_draws(model, X, draws=4000)["y"],
    )
    for label, statistic in {
        "mean": lambda v: v.mean(-1),
        "sd": lambda v: v.std(-1),
        "largest": lambda v: v.max(-1),
        "share of zeros": lambda v: np.mean(v == 0, -1),
    }.items():
        theirs, own = statistic(sets), statistic(y)
        assert table.loc[label, "data"] == pytest.approx(own)
        assert_agrees(
            table.loc[label, "below"], 1000, np.mean, (theirs < own) + (theirs == own) / 2
        )


def test_the_base_rate_and_r2_of_labels_agree_with_predictive():
    model = line(dist.BernoulliLogits)
    row = quick_check(model, X).predictive.loc["y"]
    p = special.expit(plain_draws(model, X, draws=4000)["f"])
    assert_agrees(row["base_rate"], 1000, np.median, p.mean(1))
    assert_agrees(row["r2"], 1000, np.median, p.var(1) / (p.mean(1) * (1 - p.mean(1))))


def test_a_multinomial_with_a_total_for_each_row_is_simulated(rng):
    totals = rng.integers(1, 50, 60)

    def model(x):
        sample("y", dist.Multinomial(totals, logits=x @ weight("w", 4, 3) / 99 + np.log([1, 2, 5])))

    drawn = quick_check(model, X).idata["prior_predictive"]["y"].to_numpy()[0]
    np.testing.assert_array_equal(drawn.sum(-1), np.tile(totals, (1000, 1)))
    shares = drawn.sum(1) / totals.sum()
    np.testing.assert_array_less(abs(shares.mean(0) - [1 / 8, 2 / 8, 5 / 8]), Z * stats.sem(shares))


@pytest.mark.skipif(not hasattr(dist, "RightCensoredDistribution"), reason="an older NumPyro")
def test_simulated_times_are_censored_where_the_data_were(rng):
    times = np.exp(X[:, 0] / 2 - 1 + rng.normal(size=60))
    end = np.quantile(times, 0.3)
    model = line(lambda f: dist.RightCensoredDistribution(dist.LogNormal(f, 1.0), times > end))
    report = quick_check(model, X, np.minimum(times, end))
    row, theirs = report.predictive.loc["y"], np.minimum(plain_draws(model, X)["y"], end)
    assert (row["high"], report.advice) == (end, [])
    assert_agrees(report.statistics.loc[("y", "mean"), "median"], 1000, np.median, theirs.mean(1))


def test_the_ends_of_observation_have_the_law_that_censored_the_data(rng):
    events, ends = rng.exponential(size=(2, 4000)) * [[1], [0.5]]
    found = censoring_times(np.minimum(events, ends), ends < events)
    assert np.all(found >= np.minimum(events, ends))
    # The estimate rests on the censored rows, and those still at risk at 0.5 are over a fifth.
    assert np.mean(found > 0.5) == pytest.approx(np.exp(-1), abs=Z * 0.5 / (4000 / 5) ** 0.5)


def test_data_that_a_factor_completes_are_not_set_beside_whole_simulations():
    early = X[:, 0] < -0.5

    def model(x, y):
        f = x @ weight("w", 4)
        sample("y", dist.Normal(f, 0.1).mask(early), obs=y)
        numpyro.factor("later", jnp.where(early, 0, jax.scipy.stats.norm.logsf(-0.5, f, 0.1)))

    report = quick_check(model, X, X[:, 0])
    assert "'later' is read as a likelihood" in " ".join(report.notes)
    assert np.isnan(report.predictive.loc["y", "spread_ratio"])
    assert report.statistics.empty
    assert report.advice == []


def test_angles_on_both_sides_of_a_half_turn_are_neighbours(rng):
    model = line(lambda f: dist.VonMises(np.pi + f / 99, 25.0))
    y = (rng.vonmises(0, 25, 60) + 2 * np.pi) % (2 * np.pi) - np.pi
    report = quick_check(model, X, y)
    expected = 2 * stats.vonmises(25).ppf(0.75) / stats.iqr(y % (2 * np.pi))
    ratio = report.predictive.loc["y", "spread_ratio"]
    assert ratio == pytest.approx(expected, rel=Z * 1.17 / 60_000**0.5)
    assert report.advice == []


def test_a_gaussian_process_has_no_noise_ratio():
    kernel = np.exp(-((X[:, :1] - X[:, 0]) ** 2)) + 0.01 * np.eye(60)
    report = quick_check(line(lambda f: dist.MultivariateNormal(f, kernel)), X, X[:, 0])
    assert report.predictive.loc["y", ["noise_ratio", "r2"]].isna().all()


@pytest.mark.parametrize("batch", ["as it is", "standardised in NumPy", "standardised in JAX"])
@pytest.mark.parametrize("length", [0.1, pytest.param(3, marks=slow)])
def test_random_features_have_the_length_scale_of_their_kernel(length, batch):
    raw = 7 + X * [1, 10, 0.1, 1]

    def model(x):
        x = jnp.asarray(x) if "JAX" in batch else x
        x = x / raw.std(0) if batch == "as it is" else (x - x.mean(0)) / x.std(0)
        angles = x @ weight("w", 4, 64) / length + weight("b", 64, prior=dist.Uniform(0, 2 * np.pi))
        sample("y", dist.Poisson(jnp.exp(jnp.cos(angles) @ weight("v", 64))))

    found = quick_check(model, raw).predictive.loc["y", "length_scale"]
    # A correlation of 0.6 from 500 draws is good to 0.03, and falls by 0.6 for each factor of e.
    assert found == pytest.approx(length * np.sqrt(-2 * np.log(0.6)), rel=Z * 0.03 / 0.6)


@pytest.mark.parametrize("where", ["inputs", "units"])
def test_functions_are_standardised_over_the_data_and_not_over_their_line(where):
    def standardised(values):
        return (values - values.mean(0)) / values.std(0)

    def model(x):
        w = weight("w", 1, prior=dist.Normal(1, 1e-9))
        sample("y", dist.Normal(standardised(x) @ w if where == "inputs" else standardised(x @ w)))

    x = np.exp(X[:, :1])
    drawn = quick_check(model, x).survey.line
    expected = (drawn.positions - x.mean()) / x.std()
    np.testing.assert_allclose(drawn.values, np.tile(expected, (20, 1)), atol=1e-6)
