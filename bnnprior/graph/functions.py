"""JAX's real functions of one variable: a row for each, from which every analysis learns it.

The theory and the probe both read these rows, so their agreement cannot show a fault in one.
`tests/graph/test_functions.py` sets each row against mpmath.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from scipy import special


@dataclass(frozen=True)
class Limit:
    """Far out, the function tends to this number, which is not 0."""

    value: float


@dataclass(frozen=True)
class LikePower:
    """Far out, the function is about factor × |x|^exponent."""

    exponent: float
    factor: float = 1.0


@dataclass(frozen=True)
class LikeExponential:
    """Far out, the function is about factor × exp(rate × |x|)."""

    rate: float
    factor: float = 1.0


@dataclass(frozen=True)
class LikeLogarithm:
    """Far out, the function is about factor × log |x|."""

    factor: float = 1.0


@dataclass(frozen=True)
class Vanishing:
    """Far out, the function falls to 0 faster than exp(−|x|)."""


FarForm = Limit | LikePower | LikeExponential | LikeLogarithm | Vanishing


@dataclass(frozen=True)
class Function:
    """What is known of one function.

    Attributes:
        value: The function in NumPy.
        shape: An "even" one rises with |x|, and a "wave" swings between −1 and 1.
        left: Its form towards −∞, or None if it has none or its domain ends.
        right: Its form towards +∞.
        is_exact: The form on the right holds at every x, and not only far out.
        slope: Its slope at 0, if it passes smoothly through the origin.
        log_value: Its logarithm without overflow or underflow, if it is positive everywhere.
        is_stepped: It is constant between jumps.
    """

    value: Callable[[Any], Any]
    shape: Literal["rising", "falling", "even", "wave"]
    left: FarForm | None = None
    right: FarForm | None = None
    domain: tuple[float, float] = (-math.inf, math.inf)
    is_exact: bool = False
    slope: float | None = None
    log_value: Callable[[Any], Any] | None = None
    is_stepped: bool = False

    @property
    def is_partial(self) -> bool:
        return self.domain != (-math.inf, math.inf)

    @cached_property
    def poles(self) -> tuple[float, ...]:
        """The ends of its domain at which it is infinite."""
        with np.errstate(all="ignore"):
            return tuple(x for x in self.domain if math.isfinite(x) and np.isinf(self.value(x)))

    @cached_property
    def image(self) -> tuple[float, float]:
        """Its least and its greatest value, which it may only approach."""
        if self.shape == "wave":
            return -1.0, 1.0
        with np.errstate(all="ignore"):
            ends = self.value(np.array((0, math.inf) if self.shape == "even" else self.domain))
        return float(ends.min()), float(ends.max())

    @property
    def power(self) -> float | None:
        """Its exponent if it is `x ** exponent`, which an odd root of a negative x is not."""
        if self.is_exact and isinstance(self.right, LikePower) and self.left in (None, self.right):
            return self.right.exponent
        return None

    @property
    def flat_ends(self) -> int:
        """At how many of its two ends it levels off."""
        return sum(isinstance(end, Limit) or decays(end) for end in (self.left, self.right))

    @property
    def is_at_most_linear(self) -> bool:
        """Whether it is no larger than a multiple of |x|, plus a constant."""
        ends = self.left, self.right
        is_steep = any(isinstance(end, LikePower) and end.exponent > 1 for end in ends)
        return not (self.is_partial or is_steep or any(map(explodes, ends)))

    @property
    def is_slow(self) -> bool:
        """Whether it takes a series to compute, and not one instruction."""
        return not self.is_stepped and self.power is None


def decays(end: FarForm | None) -> bool:
    """Whether it falls so fast that it underflows at an ordinary x."""
    return isinstance(end, Vanishing) or (isinstance(end, LikeExponential) and end.rate < 0)


def explodes(end: FarForm | None) -> bool:
    """Whether it grows so fast that it overflows at an ordinary x."""
    return isinstance(end, LikeExponential) and end.rate > 0


def _exponential(value: Callable[[Any], Any], rate: float) -> Function:
    ends = LikeExponential(-rate), LikeExponential(rate)
    return Function(value, "rising", *ends, is_exact=True, log_value=lambda x: rate * x)


def _logarithm(value: Callable[[Any], Any], factor: float) -> Function:
    return Function(value, "rising", None, LikeLogarithm(factor), _FROM_ZERO, is_exact=True)


def _rounding(value: Callable[[Any], Any]) -> Function:
    return Function(value, "rising", LikePower(1, -1), LikePower(1), is_stepped=True)


def _saturating(value: Callable[[Any], Any], limit: float, slope: float) -> Function:
    return Function(value, "rising", Limit(-limit), Limit(limit), slope=slope)


def _log_cosh(x: Any) -> Any:
    return np.logaddexp(x, -x) - np.log(2)


def _log_erfc(x: Any) -> Any:
    return np.log(2) + special.log_ndtr(-np.sqrt(2) * x)


_FROM_ZERO, _UNIT = (0.0, math.inf), (-1.0, 1.0)
_HALF_EXPONENTIAL = LikeExponential(1, 0.5)

FUNCTIONS = {
    "acos": Function(np.arccos, "falling", domain=_UNIT),
    "acosh": Function(np.arccosh, "rising", None, LikeLogarithm(), (1.0, math.inf)),
    "asin": Function(np.arcsin, "rising", domain=_UNIT, slope=1),
    "asinh": Function(np.arcsinh, "rising", LikeLogarithm(-1), LikeLogarithm(), slope=1),
    "atan": _saturating(np.arctan, math.pi / 2, slope=1),
    "atanh": Function(np.arctanh, "rising", domain=_UNIT, slope=1),
    "cbrt": Function(np.cbrt, "rising", LikePower(1 / 3, -1), LikePower(1 / 3), is_exact=True),
    "ceil": _rounding(np.ceil),
    "cos": Function(np.cos, "wave"),
    "cosh": Function(np.cosh, "even", _HALF_EXPONENTIAL, _HALF_EXPONENTIAL, log_value=_log_cosh),
    "erf": _saturating(special.erf, 1, slope=2 / math.sqrt(math.pi)),
    "erfc": Function(special.erfc, "falling", Limit(2), Vanishing(), log_value=_log_erfc),
    "exp": _exponential(np.exp, 1.0),
    "exp2": _exponential(np.exp2, math.log(2)),
    "expm1": Function(np.expm1, "rising", Limit(-1), LikeExponential(1), slope=1),
    "floor": _rounding(np.floor),
    "log": _logarithm(np.log, 1.0),
    "log1p": Function(np.log1p, "rising", None, LikeLogarithm(), (-1.0, math.inf), slope=1),
    "log2": _logarithm(np.log2, 1 / math.log(2)),
    "logistic": Function(
        special.expit, "rising", LikeExponential(-1), Limit(1), log_value=special.log_expit
    ),
    "round": _rounding(np.round),
    "rsqrt": Function(
        lambda x: 1 / np.sqrt(x), "falling", None, LikePower(-0.5), _FROM_ZERO, is_exact=True
    ),
    "sign": Function(np.sign, "rising", Limit(-1), Limit(1), is_stepped=True),
    "sin": Function(np.sin, "wave", slope=1),
    "sinh": Function(np.sinh, "rising", LikeExponential(1, -0.5), _HALF_EXPONENTIAL, slope=1),
    "sqrt": Function(np.sqrt, "rising", None, LikePower(0.5), _FROM_ZERO, is_exact=True),
    "square": Function(np.square, "even", LikePower(2), LikePower(2), is_exact=True),
    "tanh": _saturating(np.tanh, 1, slope=1),
}
