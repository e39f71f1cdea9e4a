import itertools
import math
from functools import partial

import jax
import mpmath
import numpy as np
import numpyro.distributions as dist
import pytest
from helpers import FALSE_ALARM, draw
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats

import bnnprior as bp


def law_after(widths, slope=0.0, **options):
    network = bp.MLP(
        [*widths, 1], activation=partial(jax.nn.leaky_relu, negative_slope=slope), **options
    )
    return bp.exact_law(network, [1.0], f"layer{len(widths) + 1}")


def meijer_g_logsf(widths, t):
    """Given the live units, unit² / 2^layers is a product of gamma variables."""
    total = 0
    for live in itertools.product(*(range(1, width + 1) for width in widths)):
        shapes = [mpmath.mpf(n) / 2 for n in (1, *live)]
        chance = math.prod(math.comb(h, n) / 2**h for h, n in zip(widths, live, strict=True))
        tail = mpmath.meijerg([[], [1]], [[0, *shapes], []], mpmath.mpf(t) ** 2 / 2 ** len(shapes))
        total += chance * tail / mpmath.fprod(map(mpmath.gamma, shapes))
    return float(mpmath.log(total / 2))


@pytest.mark.parametrize(
    ("widths", "t"),
    [([4], 1e-4), ([4], 10), ([4], 100), ([2, 2], 0.3), ([2, 5], 300), ([1, 2, 2], 1e4)],
)
def test_log_survival_equals_the_meijer_g_sum(widths, t):
    with mpmath.workdps(25):
        assert law_after(widths).logsf(t) == pytest.approx(meijer_g_logsf(widths, t), rel=1e-11)


def test_one_layer_is_gaussian_and_two_linear_units_give_a_laplace_law():
    t = np.array([[-3, -1e-9, 0, 1e-40], [0.5, 40, 450, 1e4]])
    for law, oracle in [(law_after([]), stats.norm), (law_after([2], 1.0), stats.laplace)]:
        # SciPy's Laplace law underflows, so its far tail is written out.
        far = np.where(t < 100, oracle.logsf(np.minimum(t, 100)), -t - np.log(2))
        np.testing.assert_allclose(
            law.logsf(t), oracle.logsf(t) if oracle is stats.norm else far, rtol=1e-11
        )
        np.testing.assert_allclose(law.logpdf(t[0]), oracle.logpdf(t[0]), rtol=1e-11)
        p = np.array([0, 1e-300, 0.2, 0.5, 0.9, 1])
        np.testing.assert_allclose(law.isf(p), oracle.isf(p), rtol=1e-10)
        np.testing.assert_allclose(law.cdf([-20, 1]), oracle.cdf([-20, 1]), rtol=1e-10)


@pytest.mark.parametrize("t", [10, 1e3, 1.2e5])
def test_width_4096_down_to_log_p_of_minus_1e5(t):
    live = np.arange(1, 4097)[:, None]
    u = np.linspace(6, 13, 2801)
    log_density = stats.binom.logpmf(live, 4096, 0.5) + stats.chi2.logpdf(np.exp(u), live) + u
    terms = log_density + special.log_ndtr(-t * np.exp(-u / 2))
    expected = special.logsumexp(terms) + np.log(u[1] - u[0])
    assert law_after([4096]).logsf(t) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("t", [0.05, 3, 1e3])
@pytest.mark.parametrize("slope", [0.01, 0.5])
def test_leaky_relu_of_width_2_by_polar_coordinates(t, slope):
    """Given the angle, the unit is a Laplace variable times the norm of the activated direction."""

    def mixed(angle):
        direction = np.array([np.cos(angle), np.sin(angle)])
        norm = np.linalg.norm(np.where(direction > 0, direction, slope * direction))
        return np.exp(t - t / norm) / 2

    quarters = np.pi / 2 * np.arange(5)
    parts = [
        integrate.quad(mixed, *ends, epsabs=0, epsrel=1e-12)[0]
        for ends in itertools.pairwise(quarters)
    ]
    assert law_after([2], slope).logsf(t) == pytest.approx(
        np.log(sum(parts) / (2 * np.pi)) - t, rel=1e-10
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("width", "depth", "slope"), [(4096, 50, 0), (1, 50, 0), (4096, 50, 0.2), (3, 4, 0.01)]
)
def test_the_density_integrates_to_the_known_moments(width, depth, slope):
    law = law_after([width] * (depth - 1), slope, scaling="he")
    c2, c4 = (1 + slope**2) / 2, (1 + slope**4) / 2
    variance = 2 * (2 * c2) ** (depth - 1)
    fourth = 3 * variance**2 * (1 + (3 * c4 / c2**2 - 1) / width) ** (depth - 1)
    np.testing.assert_allclose(law.moment([0, 1, 2, 3, 4]), [1, 0, variance, 0, fourth], rtol=1e-9)
    step = 1.0 if width == 1 else 0.15
    u = (
        np.arange(-20, 80, step)
        if width == 1
        else np.arange(-8, 4 if width > 3 else 10, step) + np.log(variance) / 2
    )
    integral = 2 * step * np.exp(law.logpdf(np.exp(u)) + 5 * u).sum()
    assert integral == pytest.approx(fourth, rel=1e-8)


@pytest.mark.slow
@given(st.lists(st.integers(1, 40), max_size=8), st.sampled_from([0, 0.1, 1]), st.floats(0.5, 300))
def test_quantile_survival_and_density_agree(widths, slope, decades):
    law = law_after(widths, slope)
    p = (1 - law.atom) / 2 * 10**-decades
    t = law.isf(p)
    assert law.logsf(t) == pytest.approx(np.log(p), rel=1e-9)
    hazard = (law.logsf(t * (1 - 1e-5)) - law.logsf(t * (1 + 1e-5))) / (2e-5 * t)
    assert np.exp(law.logpdf(t) - law.logsf(t)) == pytest.approx(hazard, rel=1e-6)


@pytest.mark.parametrize("activation", ["relu", "leaky_relu", lambda g: -2 * abs(g)])
def test_draws_follow_the_law(activation):
    priors = [dist.Normal(0, 3.0), bp.GeneralizedNormal(2.0), dist.Normal(0, 0.5)]
    network, x = bp.MLP([3, 2, 1], prior=priors, activation=activation), [1.0, -2.0]
    law, units = bp.exact_law(network, x, "layer3"), draw(network, x, draws=100_000)["layer3"]
    for t in [0, *law.isf([0.9, 0.2, 0.01, 1e-3])]:
        assert stats.binomtest(np.sum(units > t), units.size, law.sf(t)).pvalue > FALSE_ALARM
    assert stats.binomtest(np.sum(units == 0), units.size, law.atom).pvalue > FALSE_ALARM


def test_the_atom():
    law = law_after([1, 2])
    assert law.atom == pytest.approx(1 - 1 / 2 * 3 / 4)
    assert law.cdf(0) - law.cdf(-1e-300) == pytest.approx(law.atom)
    assert (law.isf(0.3), law.logpdf(0)) == (0, np.inf)


@pytest.mark.parametrize(
    ("network", "x", "site", "message"),
    [
        (bp.MLP([2, 2], activation="tanh"), [1.0], "layer2", "got 'tanh'.*probe_survival"),
        (bp.MLP([2, 2], activation="relu6"), [1.0], "layer2", "got 'relu6'"),
        (bp.MLP([2], prior=dist.Laplace()), [1.0], "layer1", "Gaussian weights, got Laplace"),
        (bp.MLP([2], prior=dist.Normal(1.0)), [1.0], "layer1", "mean 0"),
        (bp.MLP([2], bias=dist.Normal()), [1.0], "layer1", "without biases"),
        (bp.MLP([2]), [[1.0], [2.0]], "layer1", "one input"),
        (bp.MLP([2]), [0.0], "layer1", "all zeros"),
        (bp.MLP([2]), [1.0], "layer_1", "Did you mean 'layer1'"),
        (bp.MLP([2], post=True), [1.0], "layer1_post", "pre-activation site"),
    ],
)
def test_out_of_scope(network, x, site, message):
    with pytest.raises(ValueError, match=message):
        bp.exact_law(network, x, site)
