"""Mellin transforms E R^s of the norms in a Gaussian network, and their inversion.

A unit is a standard normal times the norm of each earlier layer's activations, all independent,
so its transform is a product with one factor per layer. Everything is kept in log space.
"""

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import Protocol

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import betaln, gammaln, log_expit, loggamma
from scipy.stats import binom

_NEGLIGIBLE = 45.0  # in log space: terms this far below the largest are dropped


class RandomFactor(Protocol):
    def log_moment(self, c: float, y: np.ndarray) -> np.ndarray:
        """log E[R^s; R > 0] at s = c + iy."""


def _log_sum(terms: np.ndarray) -> np.ndarray:
    """log Σ exp over the last axis. SciPy's takes ten times as long on arrays this small."""
    peak = terms.real.max(-1, keepdims=True)
    return np.log(np.exp(terms - peak).sum(-1)) + peak[..., 0]


class ChiMixture:
    """The norm of n standard normals, with n random."""

    def __init__(self, counts: np.ndarray, log_weights: np.ndarray) -> None:
        self.halves, self.log_weights = counts / 2, log_weights - gammaln(counts / 2)

    def log_moment(self, c: float, y: np.ndarray) -> np.ndarray:
        sizes = self.log_weights + gammaln(self.halves + c / 2)
        kept = sizes > sizes.max() - _NEGLIGIBLE
        half_s = (c + 1j * y) / 2
        terms = self.log_weights[kept] + loggamma(self.halves[kept] + half_s[:, None])
        return half_s * np.log(2) + _log_sum(terms)


class LeakyShare:
    """The share of a Gaussian vector's norm that a leaky ReLU of slope a lets through.

    Its square is a² + (1 − a²)B, with B ~ Beta(n/2, (H − n)/2) for n positive entries of H. The
    trapezoid rule in logit B turns that into a discrete law with the same moments.
    """

    def __init__(self, width: int, slope: float) -> None:
        step = min(0.15, 1 / np.sqrt(width))
        logits = np.arange(-2 * _NEGLIGIBLE, 2 * _NEGLIGIBLE + 30, step)
        log_b, log_rest = log_expit(logits), log_expit(-logits)
        log_mass = np.full_like(logits, -np.inf)
        for n, log_weight in enumerate(binom.logpmf(np.arange(1, width), width, 0.5), 1):
            p, q = n / 2, (width - n) / 2
            term = log_weight + np.log(step) - betaln(p, q) + p * log_b + q * log_rest
            log_mass = np.logaddexp(log_mass, term)
        log_squares = np.logaddexp(log_b, 2 * np.log(slope) + log_rest)
        self.log_values = np.append(log_squares / 2, [np.log(slope), 0])  # and n = 0, n = H
        self.log_weights = np.append(log_mass, [-width * np.log(2)] * 2)

    def log_moment(self, c: float, y: np.ndarray) -> np.ndarray:
        sizes = self.log_weights + c * self.log_values
        kept = sizes > sizes.max() - _NEGLIGIBLE
        return _log_sum(sizes[kept] + 1j * np.outer(y, self.log_values[kept]))


@lru_cache(maxsize=32)
def _layer_factors(width: int, slope: float) -> tuple[RandomFactor, ...]:
    if slope == 0:
        live = np.arange(1, width + 1)
        return (ChiMixture(live, binom.logpmf(live, width, 0.5)),)
    whole = ChiMixture(np.array([width]), np.zeros(1))
    return (whole,) if slope == 1 else (whole, LeakyShare(width, slope))


class Magnitude:
    """|Z| R₁ R₂ ..., for layers of a width and an activation with the slopes `slope` ≤ 1 and 1."""

    def __init__(self, layers: Iterable[tuple[int, float]]) -> None:
        self.powers = Counter(_layer_factors(1, 1.0))
        for width, slope in layers:
            self.powers.update(_layer_factors(width, slope))

    def _log_moments(self, c: float, y: np.ndarray) -> np.ndarray:
        return np.sum([n * factor.log_moment(c, y) for factor, n in self.powers.items()], axis=0)

    def log_moment(self, order: float) -> float:
        """log E[R^order; R > 0], for an order above −1."""
        return float(self._log_moments(order, np.zeros(1))[0].real)

    def log_survival(self, log_t: float) -> float:
        """log P(R > t)."""
        alive = self.log_moment(0)
        # By Markov's inequality for R^(−1/2), the mass between 0 and t is then below rounding.
        if self.log_moment(-0.5) + log_t / 2 < alive - _NEGLIGIBLE:
            return alive
        return min(self._invert(log_t, cumulative=True), alive)

    def log_density(self, log_t: float) -> float:
        return self._invert(log_t, cumulative=False) - log_t

    def log_density_at_zero(self) -> float:
        """|Z|'s density at 0 times E 1/R of the rest: infinite if one unit may be alone."""
        rest = self.powers - Counter(_layer_factors(1, 1.0))
        if any(isinstance(factor, ChiMixture) and factor.halves[0] == 0.5 for factor in rest):
            return np.inf
        inverse_moments = (n * factor.log_moment(-1, np.zeros(1)) for factor, n in rest.items())
        return float(np.log(2 / np.pi) / 2 + sum(moment[0].real for moment in inverse_moments))

    def _invert(self, log_t: float, *, cumulative: bool) -> float:
        """The log of (1/2πi) ∫ M(s) t^(−s) ds, over s as well if cumulative.

        The line of integration goes through the saddle point, where nothing cancels. The
        trapezoid rule is then exact but for aliasing, which the step keeps below rounding.
        """
        pole = 0.0 if cumulative else -1.0

        def log_integrand(c: float, y: np.ndarray) -> np.ndarray:
            s = c + 1j * y
            return self._log_moments(c, y) - s * log_t - (np.log(s) if cumulative else 0)

        def height(log_gap: float) -> float:
            return log_integrand(pole + np.exp(log_gap), np.zeros(1))[0].real

        upper = 2.0
        while height(upper) < height(upper - 1):
            upper += 2
            if upper > 22:
                raise ValueError(
                    "Exact laws reach probabilities of about exp(−1e9), and this value lies "
                    "further out. Ask for a smaller one."
                )
        saddle = minimize_scalar(
            height, bounds=(-9, upper), options={"xatol": 0.05 / np.exp(upper / 2)}
        )
        gap = np.exp(saddle.x)
        # The spread of log R under the tilt, from the integrand's curvature across the axis.
        across = 0.2 * min(gap, np.sqrt(gap))
        drop = saddle.fun - log_integrand(pole + gap, np.array([across]))[0].real
        step = 2 * np.pi / (12 * np.sqrt(2 * drop) / across + _NEGLIGIBLE / gap)
        total, start, count = 0.5, 1, 48
        while True:
            logs = log_integrand(pole + gap, step * np.arange(start, start + count)) - saddle.fun
            total += np.exp(logs).real.sum()
            if logs[-8:].real.max() < -36:
                return float(saddle.fun + np.log(total * step / np.pi))
            start, count = start + count, min(2 * count, 2048)
