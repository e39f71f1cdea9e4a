"""Arrays of signs and logarithms, which hold magnitudes far beyond float64.

NaN marks a value that is lost. An infinite logarithm is the exponential of a huge number. Callers
silence NumPy's floating-point warnings.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

_ROUNDING = 1e-12  # of a logarithm, relative to its size, after many operations
_NO_DIGITS = 0.1  # with this much rounding, a sum that cancels is lost
_TINY, HUGE = -30.0, 36.0  # logarithms: below one, f(x) is f'(0) x; above the other, x is whole


@dataclass(frozen=True, eq=False)
class Wide:
    sign: Any
    log: Any

    @classmethod
    def of(cls, value: Any) -> "Wide":
        value = unbroadcast(np.asarray(value)).astype(float, copy=False)
        return cls(np.sign(value).astype(np.int8), np.log(np.abs(value)))

    @classmethod
    def positive(cls, log: Any) -> "Wide":
        return cls((log != -np.inf).astype(np.int8), log)

    @property
    def value(self) -> np.ndarray:
        return self.sign * np.exp(self.log)

    @property
    def upward(self) -> np.ndarray:
        """The logarithm of its positive part."""
        return np.where(self.sign <= 0, np.minimum(self.log, -np.inf), self.log)

    def map(self, function: Callable[[Any], Any]) -> "Wide":
        return Wide(function(self.sign), function(self.log))

    def __neg__(self) -> "Wide":
        return Wide(-self.sign, self.log)

    def __abs__(self) -> "Wide":
        return Wide(np.abs(self.sign), self.log)

    def __add__(self, other: "Wide") -> "Wide":
        top = _finite_or_zero(np.maximum(self.log, other.log))
        total = self.sign * np.exp(self.log - top) + other.sign * np.exp(other.log - top)
        return settled(total, 1.0, top)

    def __sub__(self, other: "Wide") -> "Wide":
        return self + -other

    def __mul__(self, other: "Wide") -> "Wide":
        return Wide(self.sign * other.sign, self.log + other.log)

    def __pow__(self, power: Any) -> "Wide":
        sign = np.where(power % 2 == 1, self.sign, np.abs(self.sign))
        undefined = ((self.sign < 0) & (power % 1 != 0)) | ((self.sign == 0) & (power < 0))
        log = np.where(undefined, np.nan, np.where(power == 0, 0, self.log * power))
        return Wide(np.where(power == 0, 1, sign).astype(np.int8), log)

    def __gt__(self, other: "Wide") -> np.ndarray:
        further = np.where(self.sign > 0, self.log > other.log, self.log < other.log)
        return np.where(self.sign == other.sign, further, self.sign > other.sign)

    def ties(self, other: "Wide") -> np.ndarray:
        """Whether they are equal but for rounding, as 2 + 1 and 3 are."""
        is_near = np.abs(self.log - other.log) < _ROUNDING * (1 + np.abs(self.log))
        return (self.sign == other.sign) & (is_near | (self.log == other.log))

    def ranks(self) -> np.ndarray:
        """Ordinary numbers in the same order, and equal where these are."""
        keys = [np.ravel(key) for key in (np.where(self.sign, self.sign * self.log, 0), self.sign)]
        order, ranks = np.lexsort(keys), np.zeros(self.log.size)
        ranks[order[1:]] = np.logical_or(*(k[order[1:]] != k[order[:-1]] for k in keys)).cumsum()
        return ranks.reshape(self.log.shape)

    def sum(self, axes: tuple[int, ...]) -> "Wide":
        top = _finite_or_zero(self.log.max(axes, keepdims=True, initial=-np.inf))
        sizes = np.exp(self.log - top)
        return settled((self.sign * sizes).sum(axes), sizes.sum(axes), top.squeeze(axes))


def settled(total: Any, size: Any, log_unit: Any) -> Wide:
    """A sum whose terms have this total size. What rounding leaves of a cancellation is 0.

    That remainder would grow as fast as the terms did, and pass for the unit's own growth.
    """
    rounding = np.minimum(_ROUNDING * (1 + np.abs(log_unit)), _NO_DIGITS)
    noise = np.abs(total) < size * rounding
    log = np.where(noise, np.where(rounding < _NO_DIGITS, -np.inf, np.nan), np.log(np.abs(total)))
    return Wide(np.where(log == -np.inf, 0, np.sign(total)).astype(np.int8), log + log_unit)


def _finite_or_zero(log: Any) -> np.ndarray:
    return np.where(np.isfinite(log), log, 0)


def unbroadcast(array: np.ndarray) -> np.ndarray:
    """With size 1 along the axes that only repeat."""
    if 0 not in array.strides:
        return array
    return array[tuple(slice(None) if stride else slice(1) for stride in array.strides)]


def where(condition: Any, a: Wide, b: Wide) -> Wide:
    return Wide(np.where(condition, a.sign, b.sign), np.where(condition, a.log, b.log))


def maximum(a: Wide, b: Wide) -> Wide:
    return where(((a > b) | np.isnan(a.log)) & ~np.isnan(b.log), a, b)


def minimum(a: Wide, b: Wide) -> Wide:
    return -maximum(-a, -b)


ZERO, ONE = Wide(np.int8(0), np.float64(-np.inf)), Wide(np.int8(1), np.float64(0))
INFINITY, LOST = Wide(np.int8(1), np.float64(np.inf)), Wide(np.int8(1), np.float64(np.nan))


def exp(x: Wide) -> Wide:
    return Wide.positive(x.value)


def log(x: Wide) -> Wide:
    return Wide.of(np.where(x.sign < 0, np.nan, x.log))


def _through_origin(function: Callable[[Wide], Wide], slope: float = 1) -> Callable[[Wide], Wide]:
    return lambda x: where(x.log < _TINY, Wide(x.sign, x.log + np.log(slope)), function(x))


def _plainly(function: Callable[[Any], Any]) -> Callable[[Wide], Wide]:
    return lambda x: Wide.of(function(x.value))


def _unless_huge(function: Callable[[Any], Any], huge: Callable[[Wide], Wide]) -> Any:
    return lambda x: where(x.log > HUGE, huge(x), Wide.of(function(x.value)))


def _rounding(function: Callable[[Any], Any]) -> Callable[[Wide], Wide]:
    # exp(log(3)) may lie on either side of 3, and a tiny value must keep its side of 0.
    return _unless_huge(lambda x: function(np.where(abs(x) < 0.25, x, x.round(11))), lambda x: x)


def cosh(x: Wide) -> Wide:
    return Wide.positive(np.logaddexp(x.value, -x.value) - np.log(2))


INCREASING: dict[str, Callable[[Wide], Wide]] = {
    "asin": _through_origin(_plainly(np.arcsin)),
    "asinh": _through_origin(_unless_huge(np.arcsinh, lambda x: Wide.of(x.sign * x.log))),
    "atan": _through_origin(_plainly(np.arctan)),
    "cbrt": lambda x: Wide(x.sign, x.log / 3),
    "ceil": _rounding(np.ceil),
    "erf": _through_origin(_plainly(special.erf), 2 / np.sqrt(np.pi)),
    "exp": exp,
    "exp2": lambda x: exp(x) ** np.log(2),
    "expm1": _through_origin(lambda x: where(x.log > 0, exp(x) - ONE, _plainly(np.expm1)(x))),
    "floor": _rounding(np.floor),
    "log": log,
    "log1p": _through_origin(_unless_huge(np.log1p, log)),
    "logistic": lambda x: Wide.positive(special.log_expit(x.value)),
    "round": _rounding(np.round),
    "sign": lambda x: Wide.of(np.where(np.isnan(x.log), np.nan, x.sign)),
    "sinh": _through_origin(lambda x: Wide(x.sign, cosh(x).log) * abs(_plainly(np.tanh)(x))),
    "tanh": _through_origin(_plainly(np.tanh)),
}
DECREASING: dict[str, Callable[[Wide], Wide]] = {
    "erfc": lambda x: Wide.positive(np.log(2) + special.log_ndtr(-np.sqrt(2) * x.value)),
    "neg": Wide.__neg__,
}
