"""Arrays of signs and logarithms, which hold magnitudes far beyond float64.

NaN marks a value that is lost. An infinite logarithm is the exponential of a huge number. Callers
silence NumPy's floating-point warnings.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bnnprior.graph.functions import FarForm, Function, LikeExponential, LikeLogarithm, LikePower

_ROUNDING = 1e-12  # of a logarithm, relative to its size, after many operations
_NO_DIGITS = 0.1  # with this much rounding, a sum that cancels is lost
_TINY, HUGE = -30.0, 36.0  # logarithms: below one, f(x) is f'(0) x; above the other, x is whole
_PRECISE, _EXPONENTIAL_FROM = 25, 4  # logarithms too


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
    """The array with size 1 along the axes that only repeat."""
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


def applied(function: Function, x: Wide) -> Wide:
    """The function of x: its value at ordinary numbers, its known form at tiny and huge ones."""
    if function.log_value:
        return Wide.positive(function.log_value(x.value))
    if function.power is not None:
        return x**function.power
    match function.right if function.is_exact else None:
        case LikePower(exponent):  # an odd root
            return Wide(x.sign, x.log * exponent)
        case LikeLogarithm(factor):
            return log(x) * Wide.of(factor)
    result = Wide.of(function.value(_as_argument(function, x)))
    for side, form in (-1, function.left), (1, function.right):
        if far := _in_form(form, x):
            reach = _EXPONENTIAL_FROM if isinstance(form, LikeExponential) else HUGE
            result = where((x.sign == side) & (x.log > reach), far, result)
    if function.slope:
        result = where(x.log < _TINY, Wide(x.sign, x.log + np.log(function.slope)), result)
    return result


def _as_argument(function: Function, x: Wide) -> np.ndarray:
    if function.shape == "wave":
        return ordinary(x)
    if not function.is_stepped:
        return x.value
    # exp(log(3)) may lie on either side of 3, and a tiny value must keep its side of 0.
    value = x.sign * np.exp(np.maximum(x.log, _TINY))
    return np.where(np.abs(value) < 0.25, value, value.round(11))


def _in_form(form: FarForm | None, x: Wide) -> Wide | None:
    """None for a form that float64 holds however large x is."""
    match form:
        case LikePower(exponent, factor):
            return Wide.positive(x.log * exponent) * Wide.of(factor)
        case LikeExponential(rate, factor):
            return Wide.positive(rate * np.exp(x.log)) * Wide.of(factor)
        case LikeLogarithm(factor):
            return Wide.of(factor * x.log)
    return None


def ordinary(x: Wide) -> np.ndarray:
    """The numbers as floats, with NaN for those so large that a sine would have no digits."""
    return np.where(x.log < _PRECISE, x.value, np.nan)
