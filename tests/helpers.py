"""Oracles and tolerances that several test files share."""

from pathlib import Path

import numpy as np
import numpyro
import numpyro.distributions as dist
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
