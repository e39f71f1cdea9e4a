import numpy as np
import pytest
import xarray as xr
from helpers import FALSE_ALARM
from scipy import integrate, stats

import bnnprior as bp

# From the half-width of a 95% interval to the tolerance, for a jackknife over 50 blocks.
WIDER = stats.t.isf(FALSE_ALARM / 2, 49) / stats.t.isf(0.025, 49)


def is_near(row, column, expected):
    return abs(row[column] - expected) < WIDER * (row[f"{column}_high"] - row[column])


def dependence(values, **options):
    dataset = xr.Dataset({"g": (["chain", "draw", "unit"], values[None])})
    return bp.unit_dependence(xr.DataTree.from_dict({"prior": dataset}), **options).loc["g"]


@pytest.fixture(scope="module")
def network():
    idata = bp.sample_units(bp.MLP([4, 4, 1]), [1.0, 2.0], draws=200_000, progress=False)
    return bp.unit_dependence(idata)


def test_layer_1_shows_no_dependence(network):
    independent = {"correlation": 0, "square_ratio": 1, "tail_dependence": 0.05}
    for column, value in (independent | {"joint_exceedance": 0.05**2}).items():
        assert is_near(network.loc["layer1"], column, value)


def test_layer_2_is_uncorrelated_and_dependent(network):
    row = network.loc["layer2"]
    assert is_near(row, "correlation", 0)
    assert is_near(row, "square_ratio", 1 + 5 / 4)
    assert not is_near(row, "square_ratio", 2)

    def chance(t, units):  # given n live units, a unit is χₙ times a normal
        def given(n):
            return stats.chi(n).expect(lambda r: (2 * stats.norm.sf(t / r)) ** units)

        return sum(stats.binom.pmf(n, 4, 0.5) * given(n) for n in range(1, 5))

    t = bp.exact_law(bp.MLP([4, 4]), [1.0], "layer2").isf(0.025)
    assert is_near(row, "joint_exceedance", chance(t, 2))
    assert is_near(row, "tail_dependence", chance(t, 2) / 0.05)


def test_the_intervals_cover_for_a_correlated_pair():
    rho, t, rng, runs = 0.6, stats.norm.isf(0.05), np.random.default_rng(0), 200

    def both(z):
        other = stats.norm.sf([t - rho * z, t + rho * z], scale=np.sqrt(1 - rho**2)).sum()
        return 2 * stats.norm.pdf(z) * other

    truth = {"correlation": rho, "square_ratio": 1 + 2 * rho**2}
    truth["tail_dependence"] = integrate.quad(both, t, np.inf)[0] / 0.1
    pairs = 7 + rng.multivariate_normal([0, 0], [[1, rho], [rho, 1]], (runs, 5000)) * [1, 30]
    rows = [dependence(values, probability=0.1) for values in pairs]
    for column, value in truth.items():
        covered = sum(row[f"{column}_low"] < value < row[f"{column}_high"] for row in rows)
        assert covered >= stats.binom.ppf(FALSE_ALARM, runs, 0.95)
        spread = np.std([row[column] for row in rows])
        assert np.mean([row[f"{column}_high"] - row[column] for row in rows]) < 1.5 * 2 * spread


def test_what_cannot_be_told_has_no_number(network):
    assert "one unit" in network.loc["layer3", "warnings"]
    rng = np.random.default_rng(0)
    few = dependence(rng.normal(size=(1000, 2)), probability=0.01)
    assert np.isnan(few["tail_dependence"])
    assert "Draw more" in few["warnings"]
    assert "constant" in dependence(np.ones((1000, 2)))["warnings"]
    assert "a few draws" in dependence(rng.standard_cauchy((10_000, 2)))["warnings"]
    with pytest.raises(ValueError, match="probability must"):
        dependence(np.ones((1000, 2)), probability=0.95)


def test_the_plot_shows_the_table(network):
    ax = bp.plot_dependence({"a": network, "b": network}, quantity="square_ratio")
    np.testing.assert_array_equal(ax.lines[1].get_ydata(), network["square_ratio"])
    assert ax.lines[-1].get_ydata() == [1, 1]
    with pytest.raises(TypeError, match="unit_dependence"):
        bp.plot_dependence(network["correlation"])
