"""The exact law of a unit of a Gaussian MLP."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import numpyro.distributions as dist
from scipy.optimize import brentq

from bnnprior.arguments import check_choice, whole_number
from bnnprior.nn.layers import GAINS
from bnnprior.nn.mlp import MLP
from bnnprior.priors.anatomy import class_of, is_masked, unwrap
from bnnprior.priors.gamma_power import GeneralizedNormal
from bnnprior.theory.exact.mellin import Magnitude
from bnnprior.theory.exact.scope import OutOfScope, arm_slopes, out_of_scope, single_input

_LOG_2 = math.log(2)
_WIDEST = 20_000


def exact_law(mlp: MLP, x: Any, site: str) -> "ExactLaw":
    """The law of one unit of `site`, such as `"layer4"`, at the single input `x`.

    Up to that layer the network needs centred i.i.d. Gaussian weights, no biases, and a linear,
    ReLU or leaky ReLU activation.
    """
    x = single_input(mlp, x)
    names = [f"layer{depth}" for depth in range(1, len(mlp.widths) + 1)]
    if site in [f"{name}_{part}" for name in names for part in ("post", "weight", "bias")]:
        raise out_of_scope(f"An exact law is for a pre-activation site, got {site!r}.")
    check_choice("pre-activation site", site, names)
    depth = names.index(site) + 1
    widths = mlp.widths[: depth - 1]
    if any(bias is not None for bias in mlp.bias[:depth]):
        raise out_of_scope("An exact law needs a network without biases.")
    if max(widths, default=0) > _WIDEST:
        raise out_of_scope(f"An exact law takes widths up to {_WIDEST:,}, got {max(widths):,}.")
    if not x.any():
        raise OutOfScope("The input is all zeros, so every unit is 0. Choose another input.")
    gentle, steep = arm_slopes(mlp) if widths else (1.0, 1.0)
    scales = [_standard_deviation(prior) for prior in mlp.prior[:depth]]
    if mlp.scaling is not None:
        scales = [math.sqrt(GAINS[mlp.scaling] / fan_in) for fan_in in (len(x), *widths)]
    log_scale = math.fsum(map(math.log, [math.hypot(*x), *scales, *[steep] * len(widths)]))
    alive = sum(math.log1p(-(2.0**-width)) for width in widths) if gentle == 0 else 0.0
    return ExactLaw(Magnitude(widths, gentle / steep), log_scale, abs(math.expm1(alive)))


def _standard_deviation(prior: dist.Distribution) -> float:
    if is_masked(prior):
        raise out_of_scope("An exact law needs a prior without a mask.")
    prior = unwrap(prior)
    generalized = class_of(prior) is GeneralizedNormal and np.all(np.asarray(prior.beta) == 2)
    if not (class_of(prior) is dist.Normal or generalized):
        raise out_of_scope(f"An exact law needs Gaussian weights, got {type(prior).__name__}.")
    scale = np.asarray(prior.scale, float)
    if np.any(prior.loc) or np.ptp(scale) > 0:
        raise out_of_scope("An exact law needs weights with mean 0 and one scale per layer.")
    return float(scale.flat[0]) / (math.sqrt(2) if generalized else 1)


class ExactLaw:
    """A symmetric law with a density and perhaps an atom at 0. Methods take scalars or arrays.

    Attributes:
        atom: P(unit = 0), the chance that some earlier ReLU layer is dead.
    """

    def __init__(self, magnitude: Magnitude, log_scale: float, atom: float) -> None:
        self._magnitude, self._log_scale, self.atom = magnitude, log_scale, atom

    def logsf(self, t: Any) -> Any:
        """log P(unit > t)."""
        return _each(self._logsf, t)

    def sf(self, t: Any) -> Any:
        """P(unit > t)."""
        return np.exp(self.logsf(t))

    def cdf(self, t: Any) -> Any:
        """P(unit ≤ t)."""
        return -np.expm1(self.logsf(t))

    def logpdf(self, t: Any) -> Any:
        """The log density, which integrates to 1 − `atom`."""
        return _each(self._logpdf, t)

    def pdf(self, t: Any) -> Any:
        return np.exp(self.logpdf(t))

    def isf(self, p: Any) -> Any:
        """The smallest t with P(unit > t) ≤ p."""
        return _each(self._isf, p)

    def moment(self, order: Any) -> Any:
        """E unit^order, for whole orders."""
        return _each(self._moment, order)

    def std(self) -> float:
        return float(np.exp(self._magnitude.log_moment(2) / 2 + self._log_scale))

    def kurtosis(self) -> float:
        """E unit⁴ / variance², which is 3 for a Gaussian."""
        return float(np.exp(self._magnitude.log_moment(4) - 2 * self._magnitude.log_moment(2)))

    def _log_beyond(self, distance: float) -> float:
        if distance == math.inf:
            return -math.inf
        log_t = math.log(distance) - self._log_scale if distance else -math.inf
        return self._magnitude.log_survival(log_t) - _LOG_2

    def _logsf(self, t: float) -> float:
        return self._log_beyond(t) if t >= 0 else math.log1p(-math.exp(self._log_beyond(-t)))

    def _logpdf(self, t: float) -> float:
        if math.isinf(t):
            return -math.inf
        log_magnitude = (
            self._magnitude.log_density(math.log(abs(t)) - self._log_scale)
            if t
            else self._magnitude.log_density_at_zero()
        )
        return log_magnitude - self._log_scale - _LOG_2

    def _isf(self, p: float) -> float:
        if not 0 <= p <= 1:
            raise ValueError(f"A probability must lie between 0 and 1, got {p}.")
        if p > 0.5:
            return -self._isf(1 - p)
        if p == 0:
            return math.inf
        target, magnitude = math.log(2 * p), self._magnitude
        if target >= magnitude.log_moment(0) - 1e-14:
            return 0.0

        def excess(log_t: float) -> float:
            return magnitude.log_survival(log_t) - target

        # Markov's inequality gives an upper end; a lower one is found by doubling.
        high = min((magnitude.log_moment(k) - target) / k for k in 2.0 ** np.arange(-2, 12))
        reach = 1.0
        while excess(high - reach) < 0:
            reach *= 2
        return float(np.exp(brentq(excess, high - reach, high, xtol=1e-13) + self._log_scale))

    def _moment(self, order: float) -> float:
        order = whole_number("A moment's order", order, least=0)
        if order % 2 or order == 0:
            return float(order == 0)
        return float(np.exp(self._magnitude.log_moment(order) + order * self._log_scale))


def _each(function: Callable[[float], float], values: Any) -> Any:
    values = np.asarray(values, float)
    results = [
        math.nan if math.isnan(value) else function(value) for value in values.ravel().tolist()
    ]
    return np.reshape(results, values.shape)[()]
