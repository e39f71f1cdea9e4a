"""The named prior that describes a set of trained weights best."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import optimize, stats

from bnnprior.priors.named import NamedPrior


class _SinhArcsinh(stats.rv_continuous):
    """In NumPy, since JAX would compile it anew for each array's number of bins."""

    def _logpdf(self, x: np.ndarray, beta: np.ndarray) -> np.ndarray:
        angle = beta / 2 * np.arcsinh(x)
        slope = np.log(beta / 4) + np.logaddexp(angle, -angle) - np.log(np.hypot(1, x))
        return stats.norm.logpdf(np.sinh(angle)) + slope

    def _cdf(self, x: np.ndarray, beta: np.ndarray) -> np.ndarray:
        return stats.norm.cdf(np.sinh(beta / 2 * np.arcsinh(x)))


_BIN = 0.005  # in log|w|. Binning moves a log density by the square of this.
# By family: SciPy's law, and the range of its shape.
_LAWS = {
    "normal": (stats.norm, None),
    "laplace": (stats.laplace, None),
    "logistic": (stats.logistic, None),
    "cauchy": (stats.cauchy, None),
    "gennorm": (stats.gennorm, (0.1, 50)),
    "dweibull": (stats.dweibull, (0.1, 50)),
    "dgamma": (stats.dgamma, (0.01, 1000)),
    "sinh-arcsinh": (_SinhArcsinh(), (0.1, 50)),
    "student-t": (stats.t, (0.1, 1000)),
}


@dataclass(frozen=True)
class BestPrior:
    """The prior that fits an array of trained weights best.

    Attributes:
        gain: Its log likelihood less the best Gaussian's, for each weight.
        distance: The largest gap between its distribution function and the weights'.
    """

    prior: NamedPrior
    gain: float
    distance: float


def best_prior(weights: np.ndarray) -> BestPrior:
    """The best prior by likelihood within a family, and BIC between them. No weight may be 0."""
    logs = np.log(np.abs(weights))
    bins = ((logs - logs.min()) / _BIN).astype(int)
    counts = np.bincount(bins)
    sizes = np.exp(np.bincount(bins, logs)[counts > 0] / counts[counts > 0])
    shares = counts[counts > 0] / len(weights)
    fits = {family: _fit(family, sizes, shares) for family in _LAWS}
    largest = np.abs(weights).max()
    fits["uniform"] = -math.log(2 * largest), [largest * 1.001]  # rounding must leave none outside
    penalty = math.log(len(weights)) / (2 * len(weights))
    family = max(fits, key=lambda name: fits[name][0] - penalty * len(fits[name][1]))
    score, numbers = fits[family]
    prior = NamedPrior(family, tuple(float(f"{number:.4g}") for number in numbers))
    return BestPrior(prior, score - fits["normal"][0], _distance(prior, weights))


def _fit(family: str, sizes: np.ndarray, shares: np.ndarray) -> tuple[float, list[float]]:
    """The mean log density at the best parameters, and these."""
    law, shapes = _LAWS[family]

    def at_best_scale(*shape: float) -> tuple[float, list[float]]:
        def loss(log_scale: float) -> float:
            with np.errstate(all="ignore"):
                density = law.logpdf(sizes, *shape, scale=math.exp(log_scale))
            return math.asinh(min(-shares @ density, 1e300))  # it spans hundreds of decades

        ends = math.log(sizes[0]) - 25, math.log(sizes[-1]) + 6
        found = optimize.minimize_scalar(loss, bounds=ends, options={"xatol": 1e-6})
        return -math.sinh(found.fun), [*shape, math.exp(found.x)]

    if shapes is None:
        return at_best_scale()
    found = optimize.minimize_scalar(
        lambda log_shape: -at_best_scale(math.exp(log_shape))[0],
        bounds=np.log(shapes),
        options={"xatol": 1e-4},
    )
    return at_best_scale(math.exp(found.x))


def _distance(prior: NamedPrior, weights: np.ndarray) -> float:
    *shape, scale = prior.numbers
    uniform = prior.family == "uniform"
    law = stats.uniform(-1, 2) if uniform else _LAWS[prior.family][0](*shape)
    ranks = np.unique(np.linspace(0, len(weights) - 1, 10_000).astype(int))
    expected = law.cdf(np.sort(weights)[ranks] / scale)
    return float(np.abs(expected - np.stack([ranks, ranks + 1]) / len(weights)).max())
