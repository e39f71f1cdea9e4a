"""The exact law of a unit of a Gaussian network."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy.optimize import brentq

from bnnprior.arguments import Index, Side, whole_number
from bnnprior.curve import TailCurve
from bnnprior.graph.model import Target
from bnnprior.priors.family import gaussian_deviation
from bnnprior.tails.exact.chain import Chain, OutOfScope, chains_of, graph_at, out_of_scope
from bnnprior.tails.exact.mellin import Magnitude

_LOG_2 = math.log(2)
_WIDEST = 20_000
_DRAWN_TO, _DEEPEST = 1000.0, 1e8  # in −log P
_STRIDE = 0.15  # in log(−log P)


def exact_law(
    mlp: Callable[..., Any],
    x: Any,
    site: str,
    *,
    index: Index = None,
    model_kwargs: Mapping[str, Any] | None = None,
) -> "ExactLaw":
    """The law of one unit of `site`, such as `"layer4"`, at one input.

    Args:
        mlp: Any NumPyro model. Up to the site it must be a chain of dense layers with centred
            i.i.d. Gaussian weights, no biases, and linear, ReLU or leaky ReLU activations.
        index: The element of the site. For a batch its first number is the input.
    """
    target = Target.of(graph_at(mlp, x, index, model_kwargs), site, index, "both")
    if isinstance(chain := chains_of([target])[site], OutOfScope):
        raise chain
    return law_of(chain)


def law_of(chain: Chain) -> "ExactLaw":
    hidden = chain.layers[1:]
    if any(layer.bias for layer in chain.layers):
        raise out_of_scope("An exact law needs a network without biases.")
    if (widest := max((layer.fan_in for layer in hidden), default=0)) > _WIDEST:
        raise out_of_scope(f"An exact law takes widths up to {_WIDEST:,}, got {widest:,}.")
    if not chain.x.any():
        raise OutOfScope("The input is all zeros, so every unit is 0. Choose another input.")
    scales = [math.hypot(*chain.x)]
    for layer in chain.layers:
        if not (deviation := gaussian_deviation(layer.weight.law)):
            name = type(layer.weight.law).__name__
            raise out_of_scope(f"An exact law needs Gaussian weights, got {name}.")
        scales += deviation, layer.weight.scale, layer.slopes[1]
    norms = [(layer.fan_in, layer.slopes[0] / layer.slopes[1]) for layer in hidden]
    alive = sum(math.log1p(-(2.0**-width)) for width, slope in norms if slope == 0)
    return ExactLaw(Magnitude(norms), math.fsum(map(math.log, scales)), abs(math.expm1(alive)))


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

    def slope(self, t: float, side: Side = "right") -> float:
        """The slope of log(−log P) against log t, where P is the chance of passing t > 0."""
        log_sf = self.logsf(t)
        return t * math.exp(self.logpdf(t) - log_sf) / -(log_sf + _LOG_2 * (side == "both"))

    def tail_curve(self, beta: float, side: Side) -> TailCurve:
        """What the plots draw: from the bulk to 1e-300, and on until the slope is close to β."""
        points, tails = list[tuple[float, float]](), 1 + (side == "both")
        t = self.isf(0.45 * (1 - self.atom) / tails)
        while 0 < t < 1e300:
            depth = -self.logsf(t) - math.log(tails)
            if points:
                slope = math.log(depth / points[-1][1]) / (math.log(t) - points[-1][0])
            else:
                slope = self.slope(t, side)
            points.append((math.log(t), depth))
            if depth > _DEEPEST or (depth > _DRAWN_TO and abs(slope / beta - 1) < 0.06):
                break
            t *= math.exp(_STRIDE / max(slope, beta))
        return TailCurve("exact", *np.reshape(points, (-1, 2)).T)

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
