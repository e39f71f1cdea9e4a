import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from helpers import quick_check, weight

import bnnprior as bp

RNG = np.random.default_rng(1)
X, Y = RNG.normal(size=(60, 8)), RNG.normal(size=60)
LABELS = RNG.integers(3, size=60)
SIGNAL = 0.8 * X[:, 0] + 0.5 * Y
REGRESSION = {"likelihood": "regression", "noise": 0.5}
slow = pytest.mark.slow


def codes(*args, **options):
    return [advice.code for advice in quick_check(*args, **options).advice]


def test_numpyros_example_is_too_wide_and_saturated(diabetes_report):
    first, second = diabetes_report.advice
    assert [first[:2], second[:2]] == [("too_wide", "y"), ("saturated", "w2_units")]
    assert first.gain == second.gain > 0
    assert f"{diabetes_report.predictive.loc['y', 'spread_ratio']:.3g} times" in first.message
    assert "bp.tune" in first.message
    assert str(diabetes_report).splitlines()[2] == "Advice"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("widths", "y", "likelihood"),
    [
        ([32, 32, 1], SIGNAL, REGRESSION),
        pytest.param([64] * 8 + [1], None, {"likelihood": "regression"}, marks=slow),
        ([32, 32, 3], LABELS, {"likelihood": "classification"}),
        pytest.param([16, 16, 1], LABELS % 2, {"likelihood": "classification"}, marks=slow),
    ],
)
def test_a_he_scaled_relu_network_gets_none(widths, y, likelihood):
    assert codes(bp.MLP(widths, scaling="he", bias=dist.Normal(0, 0.1), **likelihood), X, y) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "y", "expected"),
    [
        (bp.MLP([64, 64, 3], likelihood="classification"), LABELS, ["overconfident", "exploding"]),
        (
            bp.MLP([16, 1], prior=dist.Normal(0, 0.01), likelihood="regression", noise=0.1),
            Y,
            ["too_narrow", "vanishing"],
        ),
        (bp.MLP([16, 1], scaling="he", **REGRESSION), Y + 4, ["off_centre"]),
        (bp.MLP([16, 1], scaling="he", bias=[dist.Normal(-5, 0.1), None]), None, ["dead"]),
        (
            bp.MLP([16, 1], prior=dist.Normal(0, 0.05), bias=dist.Normal(), activation="elu"),
            None,
            ["collapsed"],
        ),
        (bp.MLP([16, 1], prior=dist.Cauchy(0, 0.05)), None, ["heavy"]),
    ],
)
def test_each_fault_gets_its_own_advice(model, y, expected):
    assert codes(model, X, y) == expected


def test_noise_that_no_weight_can_mend_is_named():
    model = bp.MLP([16, 1], scaling="he", likelihood="regression", noise=10.0)
    (advice,) = quick_check(model, X, Y).advice
    assert "noise alone" in advice.message
    assert "bp.tune" not in advice.message


@pytest.mark.slow
def test_raw_columns_are_named_only_where_they_are_a_cause():
    model = bp.MLP([16, 1], scaling="he", **REGRESSION)
    frame = pd.DataFrame(X, columns=list("abcdefgh")).assign(c=X[:, 2] * 900 + 3000)
    assert codes(model, frame, SIGNAL) == ["unscaled"]  # narrower weights would hide the others
    first = quick_check(model, frame).advice[0]
    assert first.code == "exploding"
    assert "column 'c' (mean" in first.message
    assert "--standardize" in first.message

    def scaling(x, y):
        model((x - x.mean(0)) / x.std(0), y)

    assert codes(scaling, frame, SIGNAL) == []
    assert "unscaled" not in str(quick_check(bp.MLP([16, 16, 1], **REGRESSION), X, Y))


@pytest.mark.slow
def test_a_column_that_drowns_the_others_is_named_even_at_a_sane_scale():
    x = X * np.r_[1000, np.ones(7)]
    model = bp.rescaled(bp.MLP([16, 1], scaling="he"), {"layer1_weight": 0.003})
    (advice,) = quick_check(model, x).advice
    assert (advice.code, "column 0 " in advice.message) == ("unscaled", True)


def by_hand(x, y=None, classes=0):
    out = jax.nn.relu(x @ weight("w1", 8, 16) / 2) @ weight("w2", 16, classes or 1) / 4
    numpyro.sample("y", dist.Categorical(logits=out) if classes else dist.Normal(out[:, 0]), obs=y)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("y", "classes", "cause"),
    [
        (Y[:50], 0, r"shape \(50,\), but the model predicts shape \(60,\)"),
        (Y[:, None], 0, r"shape \(60, 1\), but"),
        (np.where(np.arange(60) == 7, np.nan, Y), 0, r"position \(7,\) it holds NaN"),
        (LABELS + 1, 3, r"classes from 0 to 2, but .* holds 3"),
        pytest.param(LABELS - 0.5, 3, "classes from 0 to 2", marks=slow),
        pytest.param(np.array(["a", "b"] * 30), 3, "must be numbers", marks=slow),
    ],
)
def test_faulty_data_is_named_first_and_tune_refuses_it(y, classes, cause):
    with pytest.warns(RuntimeWarning, match=cause):
        assert codes(by_hand, X, y, classes)[0] == "bad_data"
    with pytest.raises(ValueError, match=cause):
        bp.tune(by_hand, X, y, classes)


def test_masked_values_are_no_fault_and_are_left_out():
    y, seen = np.where(np.arange(60) < 10, np.nan, Y), np.arange(60) >= 10

    def model(x, y):
        numpyro.sample("y", dist.Normal(x @ weight("w", 8) / 3, 0.5), obs=y, obs_mask=seen)

    report = quick_check(model, X, y, sites="w_units")
    assert report.advice == []
    np.testing.assert_array_equal(report.survey.predictions["y_observed"].data, Y[10:])


def test_a_padded_corner_is_named_with_the_way_to_the_middle():
    def model(x):
        bp.conv("c", x, 2, (3, 3), prior=dist.Normal())

    images = RNG.normal(size=(2, 5, 5, 1))
    assert "(0, 2, 2, 0)" in next(n for n in quick_check(model, images).notes if "corner" in n)
    assert "padded" not in str(quick_check(model, images, index=(0, 2, 2, 0)))


def counts(x, y=None, level=0.0, width=1.0):
    numpyro.sample("y", dist.Poisson(jnp.exp(level + width * x @ weight("w", 8))), obs=y)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mean", "level", "width", "expected"),
    [
        (20, 0, 0.8, ["off_centre"]),
        pytest.param(100, 0, 0.3, ["off_centre"], marks=slow),
        pytest.param(20, 3, 0.1, [], marks=slow),
        (0.2, -2, 1.2, ["too_wide"]),  # the data's quartiles are equal
    ],
)
def test_counts_are_judged_by_their_level_and_their_range(mean, level, width, expected):
    assert codes(counts, X, np.random.default_rng(0).poisson(mean, 60), level, width) == expected


@pytest.mark.parametrize(("ones", "expected"), [(2, []), (58, ["off_centre"])])
def test_a_prior_may_be_sure_of_the_class_that_the_labels_favour(ones, expected):
    def model(x, y):
        numpyro.sample("y", dist.Bernoulli(logits=x @ weight("w", 8) / 4 - 4), obs=y)

    assert codes(model, X, (np.arange(60) < ones) * 1) == expected


@pytest.mark.slow
def test_an_output_of_another_scale_is_not_lost_among_the_rest():
    model, y = bp.MLP([16, 4], scaling="he", **REGRESSION), X[:, :4] * [1, 1, 1, 1000]
    (advice,) = quick_check(model, X, y).advice
    assert (advice.code, "times in column 3" in advice.message) == ("too_narrow", True)
    assert "column" not in " ".join(a.message for a in quick_check(model, X, X[:, :4]).advice)


@pytest.mark.slow
def test_rows_that_a_multinomial_rules_out_are_faulty_data():
    def model(x, y):
        numpyro.sample("y", dist.Multinomial(1, logits=x @ weight("w", 8, 3) / 3), obs=y)

    y = np.eye(3)[LABELS]
    assert codes(model, X, y) == []
    y[4] = 1
    with pytest.warns(RuntimeWarning, match=r"\(4,\) it holds 1, 1, 1\. .* there are 1\."):
        assert codes(model, X, y) == ["bad_data"]


@pytest.mark.slow
@pytest.mark.parametrize("counts_on_its_size", [False, True])
def test_a_subsample_makes_no_unit_dead(counts_on_its_size):
    def model(x, y):
        w1, w2 = weight("w1", 8, 6) / 2, weight("w2", 6) / 2
        with numpyro.plate("rows", len(x), subsample_size=16):
            x, y = numpyro.subsample(x, 1), numpyro.subsample(y, 0)
            x = x.reshape(16, 8) if counts_on_its_size else x
            numpyro.sample("y", dist.Normal(jax.nn.relu(x @ w1) @ w2, 0.5), obs=y)

    report = quick_check(model, X, 100 * Y)
    if counts_on_its_size:
        assert np.isnan(report.layers.loc["w1_units", "dead"])
        assert "differ from draw to draw" in " ".join(report.notes)
    else:
        assert report.layers.loc["w1_units", "dead"] == 0
        assert [advice.code for advice in report.advice] == ["too_narrow"]
        np.testing.assert_array_equal(report.idata["observed_data"]["y"], 100 * Y)


def test_an_observed_site_without_rows_is_left_out():
    def model(x, y):
        mean = x @ weight("w", 8) / 3
        numpyro.sample("clean", dist.Normal(mean, 0.5), obs=y)
        numpyro.sample("noisy", dist.Normal(mean[60:], 3), obs=y[60:])

    assert list(quick_check(model, X, Y).predictive.index) == ["clean"]
