"""The classical estimators of θ = 1/β: from the largest order statistics, and from moments.

With Y_1 ≥ Y_2 ≥ ... the n positive values, L_i = log log((n + 1) / i). A Weibull law has
log Y_i ≈ θ L_i + constant, and ‖X‖_q grows like q^θ. Each function returns θ for every row of the
jackknife counts.
"""

import numpy as np
from scipy.optimize import brentq

from bnnprior.estimators.sample import TailSample


def girard(sample: TailSample, bins: int) -> np.ndarray:
    """Girard (2004): Σ(log Y_i − log Y_(k+1)) / Σ(L_i − L_(k+1))."""
    counts, ranks, n = _ranked(sample, bins)
    k = counts.sum(1, keepdims=True)
    rise = counts @ (sample.log_values[:bins] - sample.log_threshold(bins))
    return rise / np.sum(counts * (_log_log(ranks, n) - _log_log(k + 1, n)), axis=1)


def least_squares(sample: TailSample, bins: int) -> np.ndarray:
    """The slope of log Y_i on L_i, as one reads it off a Weibull plot."""
    counts, ranks, n = _ranked(sample, bins)
    log_values = sample.log_values[:bins]
    return _regression(_log_log(ranks, n), counts * log_values, counts)[1]


def bias_reduced(sample: TailSample, bins: int) -> np.ndarray:
    """Diebolt et al. (2008): the intercept of Z_j = j log(n/j) log(Y_j / Y_(j+1)) on 1/log(n/j)."""
    counts, _, n = _ranked(sample, bins)
    last = counts.cumsum(1)
    # The spacings of a bin's members reach down to the largest value of the next bin.
    spacings = -np.diff(sample.log_tops[: bins + 1])
    j = np.maximum(last - np.maximum(counts - 1, 0) / 2, 1)
    summed_z = np.where(last > 0, j * np.log(n / j) * spacings, 0)
    return _regression(1 / np.log(n / j), summed_z, counts)[0]


def _ranked(sample: TailSample, bins: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The top bins' counts and middle ranks, and the number of positive values."""
    counts = sample.jackknife_counts[:, :bins]
    ranks = counts.cumsum(1) - (counts - 1) / 2
    return counts, ranks, sample.jackknife_counts.sum(1, keepdims=True)


def _log_log(ranks: np.ndarray, n: np.ndarray) -> np.ndarray:
    return np.log(np.log((n + 1) / ranks))


def _regression(
    x: np.ndarray, summed_y: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's intercept and slope, for `counts` points at `x` whose y add up to `summed_y`."""
    total = counts.sum(1)
    mean_x = np.sum(counts * x, axis=1) / total
    centred = x - mean_x[:, None]
    slope = np.sum(centred * summed_y, axis=1) / np.sum(counts * centred**2, axis=1)
    return summed_y.sum(1) / total - slope * mean_x, slope


_ORDERS = np.geomspace(0.25, 1, 8)


def moments(sample: TailSample, bins: int) -> np.ndarray:
    """θ for every row of the jackknife counts.

    The highest order is the one whose moment rests on as many values as the top `bins` bins hold.
    By Stirling's formula log E X^q = θ q log q + a q + b log q + c + o(1); without the last two
    terms the orders that a sample supports would be far too low.
    """
    logs = sample.log_values - sample.log_values[0]
    highest = _highest_order(logs, sample.counts, sample.ranks[bins - 1])
    log_sums = np.log(sample.jackknife_counts @ np.exp(np.outer(logs, highest * _ORDERS)))
    terms = [_ORDERS * np.log(_ORDERS), _ORDERS, np.log(_ORDERS), np.ones_like(_ORDERS)]
    return np.linalg.lstsq(np.transpose(terms), log_sums.T)[0][0] / highest


def _highest_order(logs: np.ndarray, counts: np.ndarray, support: float) -> float:
    """The order q at which the terms of Σ X^q have an effective number of `support`."""

    def excess(log_order: float) -> float:
        terms = np.exp(np.exp(log_order) * logs)
        return (counts @ terms) ** 2 / (counts @ terms**2) - support

    return float(np.exp(brentq(excess, -30, 50)))
