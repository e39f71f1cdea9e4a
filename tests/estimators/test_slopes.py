"""A fit gives no number where the local slopes contradict it, and only there."""

import numpy as np
import pytest
from helpers import Z
from laws import network_unit
from scipy import stats

import bnnprior as bp
from bnnprior.estimators.sample import TailSample, decades, local_slopes


def is_contradicted(estimate):
    return "local slopes contradict" in " ".join(estimate.warnings)


def two_scales(rng, size, share, ratio):
    return rng.normal(size=size) * np.where(rng.random(size) < share, ratio, 1)


def test_local_slopes_are_those_of_the_survival_function():
    size, law = 200_000, stats.gamma(5)
    quantiles = np.random.default_rng(0).permutation(law.isf(np.arange(1, size + 1) / (size + 1)))
    sample = TailSample.from_values(quantiles[:, None])
    ranks = decades(sample)
    expected = np.diff(np.log(-np.log(ranks / size))) / np.diff(np.log(law.isf(ranks / size)))
    assert len(expected) == 3
    np.testing.assert_allclose(local_slopes(sample, ranks), expected, rtol=1e-3)


@pytest.mark.parametrize("thinning", [1, 2, 3, 5, 10])
def test_a_mixture_of_two_scales_gets_no_number_however_it_is_thinned(thinning):
    """The highest thresholds once read the bend between the two scales as β = 6."""
    estimate = bp.estimate_tail(two_scales(np.random.default_rng(0), 10**6, 0.01, 3)[::thinning])
    assert np.isnan(estimate.beta)
    assert np.isfinite(estimate.visible_beta)


def with_outliers(rng, count, size):
    draws = rng.normal(size=10**6)
    draws[:count] *= size  # side by side, like one row of a layer
    return draws


def cut_power_law(rng):
    draws = rng.standard_t(3, 10**6)
    return draws[np.abs(draws) < 15]


@pytest.mark.parametrize(
    "make",
    [
        lambda rng: two_scales(rng, 10**6, 0.01, 3),
        lambda rng: with_outliers(rng, 50, 5),
        lambda rng: np.append(rng.normal(size=10**6), 10),
        cut_power_law,
    ],
    ids=["two scales", "a row of outliers", "one outlier", "a cut power law"],
)
def test_a_contradicted_fit_gives_no_number(make):
    estimate = bp.estimate_tail(make(np.random.default_rng(0)))
    assert is_contradicted(estimate)
    assert np.isnan([estimate.beta, *estimate.interval]).all()


def test_a_classical_method_gives_its_number_with_the_warning():
    estimate = bp.estimate_tail(cut_power_law(np.random.default_rng(0)), method="girard")
    assert is_contradicted(estimate)
    assert 1 / 2 < estimate.beta / estimate.visible_beta < 2


@pytest.mark.parametrize(
    ("law", "beta"), [(stats.gamma(50), 1), (stats.gamma(0.01), 1), (stats.gennorm(50), 50)]
)
def test_a_family_that_holds_throughout_may_lie_far_from_its_slopes(law, beta):
    estimate = bp.estimate_tail(law.rvs(200_000, random_state=0), centre=0)
    assert not 1 / 2 < estimate.visible_beta / beta < 2
    assert abs(estimate.beta - beta) < Z * np.ptp(estimate.interval) / 4


@pytest.mark.parametrize(("width", "layer"), [(4, 4), (4, 8), (32, 4), (100, 4), (100, 10)])
def test_networks_keep_their_fits(width, layer):
    estimate = bp.estimate_tail(network_unit(width, layer).draw(np.random.default_rng(0), 200_000))
    assert estimate.beta > 0
