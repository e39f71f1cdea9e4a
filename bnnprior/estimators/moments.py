"""θ = 1/β from the growth of the moments: ‖X‖_q grows like q^θ."""

import numpy as np
from scipy.optimize import brentq

from bnnprior.estimators.sample import TailSample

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
