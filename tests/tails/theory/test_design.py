import re

import jax.numpy as jnp
import numpy as np
import pytest
from helpers import Z, draw, exact_moments, z_score
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import bnnprior as bp

X = np.array([0.5, -1.0, 2.0, 0.0])


@pytest.mark.parametrize("beta", [0.25, 1.2])
def test_the_probe_finds_the_designed_beta(beta):
    network = bp.design([6, 5, 2], X, beta=beta)
    probe = bp.probe_tail(network, X, site="layer3", progress=False)
    assert probe.beta == pytest.approx(beta, rel=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("kurtosis", [4.5, 7.0])
def test_draws_show_the_designed_kurtosis_and_variances(kurtosis):
    units = draw(bp.design([16, 12, 1], X, kurtosis=kurtosis), X, draws=400_000, units=1)
    for values in units.values():
        assert z_score(values[:, 0] ** 2, 1) < Z
    assert z_score(units["layer3"][:, 0] ** 4, kurtosis) < Z
    assert z_score(units["layer3"][:, 0] ** 4, 1.25 * kurtosis) > Z


@settings(max_examples=10)
@given(st.lists(st.integers(1, 50), min_size=1, max_size=4), st.floats(0.3, 12))
def test_the_shape_is_recovered_from_its_kurtosis(widths, shape):
    weights = stats.gennorm.stats(shape, moments="k") + 3
    *_, (second, fourth) = exact_moments(X, widths, 1, weights, 0)
    network = bp.design(widths, X, kurtosis=float(fourth / second**2))
    beta = bp.predict_tails(network, X)[f"layer{len(widths)}"].beta
    assert beta == pytest.approx(shape / len(widths), rel=1e-6)


def test_a_gaussian_design_is_he_scaling_at_the_chosen_input():
    network = bp.design([8, 8, 1], np.stack([X, 10 * X]), beta=2 / 3, index=1)
    deviations = [prior.scale for prior in network.prior]
    assert deviations == pytest.approx([1 / np.linalg.norm(10 * X), 0.5, 0.5])
    assert bp.exact_law(network, 10 * X, "layer3").std() == pytest.approx(1)


@pytest.mark.parametrize("target", ["beta", "kurtosis"])
def test_a_refusal_gives_the_range_that_can_be_reached(target):
    with pytest.raises(ValueError, match="can have a") as refusal:
        bp.design([4, 4, 4], X, **{target: 0.01})
    low, high = map(float, re.search(r"from (\S+) to (\S+);", str(refusal.value)).groups())
    for inside, outside in [(low, 0.999 * low), (high, 1.001 * high)]:
        assert bp.design([4, 4, 4], X, **{target: inside}).widths == (4, 4, 4)
        with pytest.raises(ValueError, match="can have a"):
            bp.design([4, 4, 4], X, **{target: outside})


@pytest.mark.parametrize(
    ("x", "targets", "message"),
    [
        (X, {}, "Give one target"),
        (X, {"beta": 1, "kurtosis": 9}, "Give one target"),
        (X, {"beta": np.nan}, "got nan"),
        (X, {"kurtosis": "9"}, "got '9'"),
        (0 * X, {"beta": 1}, "all zeros"),
    ],
)
def test_bad_input_is_named(x, targets, message):
    with pytest.raises(ValueError, match=message):
        bp.design([4, 4], x, **targets)


def test_a_target_may_be_an_array_and_the_input_a_tuple():
    network = bp.design([4, 4], (3, 4), beta=jnp.array(1.0))
    assert network.prior[0].scale == pytest.approx(1 / 5)


def test_a_kurtosis_that_always_overflows_is_refused():
    with pytest.raises(ValueError, match="overflows with any prior"):
        bp.design([1] * 1000, X, kurtosis=10)
