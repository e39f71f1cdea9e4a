"""Oracles and tolerances that several test files share."""

from pathlib import Path

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import Predictive
from scipy import stats

import bnnprior as bp

ROOT = Path(__file__).parent.parent
# Every statistical assertion fails on a correct result with at most this probability.
FALSE_ALARM = 1e-5
Z = stats.norm.isf(FALSE_ALARM / 2)


def z_score(terms, expected):
    """How many standard errors the mean of independent terms lies from `expected`."""
    return np.abs(np.mean(terms, 0) - expected) / stats.sem(terms, 0)


def draw(model, *args, **options):
    """Draws as plain arrays, without the chain axis."""
    idata = bp.sample_units(model, *args, progress=False, **options)
    return {name: array.to_numpy()[0] for name, array in idata["prior"].data_vars.items()}


def weight(name, *shape, prior=None):
    return numpyro.sample(name, (prior or dist.Normal()).expand(shape).to_event())


def predicted_tail(unit, **options):
    def model():
        numpyro.deterministic("unit", unit())

    return bp.predict_tails(model, sites="unit", **options)["unit"]


def exact_moments(x, widths, variance, kurtosis, slope):
    """E g² and E g⁴ in each layer, for i.i.d. symmetric weights and a leaky ReLU."""
    c2, c4 = (1 + slope**2) / 2, (1 + slope**4) / 2
    squares, squares_squared, fourths = np.sum(x**2), np.sum(x**2) ** 2, np.sum(x**4)
    for width in widths:
        second = variance * squares
        fourth = variance**2 * (3 * squares_squared + (kurtosis - 3) * fourths)
        yield second, fourth
        fourths = width * c4 * fourth
        squares_squared = fourths + width * (width - 1) * (c2 * variance) ** 2 * squares_squared
        squares = width * c2 * second


def quick_check(model, *args, **options):
    return bp.check(model, *args, **{"draws": 1000, "probe": False, "progress": False} | options)


def plain_draws(model, *args, draws=1000, seed=7):
    """Every site from NumPyro's own `Predictive`."""
    sites = Predictive(model, num_samples=draws)(jax.random.key(seed), *args)
    return {name: np.asarray(values, float) for name, values in sites.items()}


def assert_agrees(ours, our_draws, statistic, *arrays, parts=20, extra=0.0):
    """Within the scatter of the statistic over parts of the oracle's draws, and any `extra` sd."""
    values = [statistic(*(array[i::parts] for array in arrays)) for i in range(parts)]
    error = stats.sem(values) * np.sqrt(1 + len(arrays[0]) / our_draws)
    allowed = stats.t.isf(FALSE_ALARM / 2, parts - 1) * error + Z * extra
    assert abs(ours - statistic(*arrays)) <= allowed + 1e-12
