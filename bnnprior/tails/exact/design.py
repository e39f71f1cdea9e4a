"""`design`: from a target for the last layer back to the weights' prior."""

import math
from collections.abc import Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import Any

import numpy as np
from scipy import optimize, special

from bnnprior.arguments import Index, element_of
from bnnprior.graph.inputs import ModelCall
from bnnprior.nn.mlp import MLP
from bnnprior.priors.named import NamedPrior
from bnnprior.tails.exact.chain import Chain, ChainLayer, Draw
from bnnprior.tails.exact.moments import moments_of

_HEAVIEST, _LIGHTEST = 0.1, 50.0  # the weights' β
_LARGEST = float(np.finfo(float).max)


def design(
    widths: Sequence[int],
    x: Any,
    *,
    beta: float | None = None,
    kurtosis: float | None = None,
    index: Index = None,
) -> MLP:
    """The ReLU network whose last layer has that β or that kurtosis, and every layer variance 1.

    All layers get generalized normal weights of one shape, and no biases. A target that needs a
    shape outside 0.1 to 50 is refused with the range that can be reached.

    Args:
        widths: The width of every layer, the output included.
        x: The input at which the variances and the kurtosis hold. β holds at every other too.
        beta: The limit of the tail. In a wide network it shows only very far out.
        kurtosis: 3 for a Gaussian. It describes the tail that draws meet.
        index: Which input of a batch, the first by default.
    """
    priors = designed_priors(widths, x, beta, kurtosis, index)
    return MLP(widths, prior=[prior.distribution for prior in priors])


def designed_priors(
    widths: Sequence[int], x: Any, beta: float | None, kurtosis: float | None, index: Index
) -> list[NamedPrior]:
    if (beta is None) == (kurtosis is None):
        raise ValueError(f"Give one target, beta or kurtosis; got {beta=} and {kurtosis=}.")
    plain = MLP(widths)
    x = one_input(plain, x, index)
    norm, depth = math.hypot(*x), len(plain.widths)
    if not norm:
        raise ValueError("The input is all zeros, so every unit is 0. Choose another input.")
    # A symmetric unit loses half of its second moment to the ReLU.
    deviations = [1 / norm, *(math.sqrt(2 / fan_in) for fan_in in plain.widths[:-1])]

    def priors(shape: float) -> list[NamedPrior]:
        return [_with_deviation(shape, deviation) for deviation in deviations]

    def kurtosis_at(shape: float) -> float:
        weights = (Draw(prior.distribution) for prior in priors(shape))
        slopes = [(1, 1), *[(0, 1)] * (depth - 1)]
        return moments_of(Chain(x, (*map(ChainLayer, [len(x), *plain.widths], slopes, weights),)))[
            1
        ]

    if beta is not None:
        beta = _require_within("β", beta, _HEAVIEST / depth, _LIGHTEST / depth, "number of layers")
        return priors(beta * depth)
    reach = kurtosis_at(_LIGHTEST), kurtosis_at(_HEAVIEST)
    target = _require_within("kurtosis", kurtosis, *reach, "widths or the number of layers")
    shape = optimize.brentq(lambda s: target / kurtosis_at(s) - 1, _HEAVIEST, _LIGHTEST, xtol=1e-12)
    return priors(shape)


def one_input(network: MLP, x: Any, index: Index) -> np.ndarray:
    values = ModelCall.of(network, [x], None).input
    if values is None or not values.ndim:
        raise ValueError(f"x must have shape (features,) or (inputs, features), got {np.shape(x)}.")
    return values[element_of("x", values.shape[:-1], index)].astype(float)


def _with_deviation(shape: float, deviation: float) -> NamedPrior:
    if math.isclose(shape, 2):  # so that it gets the exact law and the shortcut
        return NamedPrior("normal", (deviation,))
    scale = deviation * math.exp((special.gammaln(1 / shape) - special.gammaln(3 / shape)) / 2)
    if math.isclose(shape, 1):
        return NamedPrior("laplace", (scale,))
    return NamedPrior("gennorm", (float(shape), scale))


def _require_within(name: str, target: Any, low: float, high: float, lever: str) -> float:
    if math.isinf(low):
        raise ValueError(f"This network's {name} overflows with any prior. Change the {lever}.")
    value = np.asarray(target)
    if (
        value.ndim
        or value.dtype.kind not in "iuf"
        or not low <= float(value) <= min(high, _LARGEST)
    ):
        # Rounded inwards, so that both ends can be asked for as they are printed.
        least, most = (
            float(Context(6, rounding).create_decimal(repr(end)))
            for end, rounding in [(low, ROUND_CEILING), (high, ROUND_FLOOR)]
        )
        raise ValueError(
            f"This network's last layer can have a {name} from {least:g} to {most:g}; got "
            f"{target!r}. Choose one in that range, or change the {lever}."
        )
    return float(value)
