"""`LeadingPower`: the leading term of each element of an array as t → ∞, and its arithmetic.

No value is computed at any t, so nothing overflows and no scale is too small to win in the end.
Coefficients are intervals that allow for rounding, so terms that cancel leave one that holds 0.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from bnnprior.theory.intervals import Interval

EPSILON = float(np.finfo(float).eps)
_ROUNDING = 16 * EPSILON
_FLOOR = 1e-150  # on a coefficient's width, so that no product of two underflows
_DECIMALS = 12  # of a degree, so that an array has few distinct ones
SAME_DEGREE = 1e-6  # closer ones may differ by rounding alone, and so their terms may cancel


@dataclass(frozen=True, eq=False)
class LeadingPower:
    """(c + o(1)) t^degree, for c from `low` to `high`. The three broadcast to the array's shape.

    A degree of −∞ is exactly 0. One of +∞ is an infinite constant, or with no sign, anything.
    """

    low: np.ndarray
    high: np.ndarray
    degree: np.ndarray

    @classmethod
    def of(cls, low: Any, high: Any, degree: Any) -> "LeadingPower":
        """Rounded outward."""
        low, high = low - (_ROUNDING * abs(low) + _FLOOR), high + (_ROUNDING * abs(high) + _FLOOR)
        degree = _unless_alike(degree).round(_DECIMALS)
        found = cls(np.asarray(low), np.asarray(high), np.asarray(degree))
        found = where(np.isnan(degree), ANYTHING, where(np.isfinite(high - low), found, ANYTHING))
        return where(degree == -np.inf, ZERO, found)

    @classmethod
    def constant(cls, value: Any) -> "LeadingPower":
        value = np.asarray(value, float)
        sized = np.where(np.isinf(value), np.sign(value), value)
        return cls.of(sized, sized, np.select([value == 0, np.isinf(value)], [-np.inf, np.inf], 0))

    @property
    def sign(self) -> np.ndarray:
        """The one that it keeps in the end, or 0 if none is known."""
        return (self.low > 0).astype(np.int8) - (self.high < 0)

    @property
    def is_zero(self) -> np.ndarray:
        return self.degree == -np.inf

    @property
    def degrees(self) -> list[float]:
        return np.unique(self.degree).tolist()

    def over(self, degree: Any) -> Interval:
        """The limit points of its ratio to t^degree."""
        if np.all(self.degree == degree):
            return Interval(self.low, self.high)
        cases = [self.degree < degree - SAME_DEGREE, self.degree <= degree + SAME_DEGREE]
        sign = self.sign
        return Interval(
            np.select(cases, [0, self.low], np.where(sign > 0, np.inf, -np.inf)),
            np.select(cases, [0, self.high], np.where(sign < 0, -np.inf, np.inf)),
        )

    def __neg__(self) -> "LeadingPower":
        return LeadingPower(-self.high, -self.low, self.degree)

    def __add__(self, other: "LeadingPower") -> "LeadingPower":
        return _joined(self, other, np.add, np.add)

    def __sub__(self, other: "LeadingPower") -> "LeadingPower":
        return self + -other

    def __mul__(self, other: "LeadingPower") -> "LeadingPower":
        ends = [a * b for a in (self.low, self.high) for b in (other.low, other.high)]
        degree = np.where(self.is_zero | other.is_zero, -np.inf, self.degree + other.degree)
        return LeadingPower.of(reduce(np.minimum, ends), reduce(np.maximum, ends), degree)

    def __abs__(self) -> "LeadingPower":
        least = np.maximum(np.maximum(self.low, -self.high), 0)
        return LeadingPower(least, np.maximum(self.high, -self.low), self.degree)

    def __pow__(self, power: Any) -> "LeadingPower":
        """A fraction's base is taken to be in its domain, which the rules have checked."""
        whole = power % 1 == 0
        base = where(power % 2 == 0, abs(self), self)
        low = np.where(whole, base.low, np.maximum(base.low, 0))
        ends = low**power, base.high**power
        found = LeadingPower.of(np.minimum(*ends), np.maximum(*ends), self.degree * power)
        found = where((power < 0) & (self.sign == 0), ANYTHING, found)
        return where(power == 0, ONE, found)


def _unless_alike(degree: Any) -> np.ndarray:
    """One number if it will do, which spares most of the work."""
    degree = np.asarray(degree, float)
    return np.asarray(degree.flat[0]) if degree.size and degree.min() == degree.max() else degree


ZERO = LeadingPower(np.array(0.0), np.array(0.0), np.array(-np.inf))
ONE = LeadingPower(np.array(1 - _ROUNDING), np.array(1 + _ROUNDING), np.array(0.0))
ANYTHING = LeadingPower(np.array(-1.0), np.array(1.0), np.array(np.inf))


def where(condition: Any, x: LeadingPower, y: LeadingPower) -> LeadingPower:
    if not np.any(condition) or np.all(condition):
        return x if np.any(condition) else y
    return LeadingPower(*(np.where(condition, vars(x)[part], vars(y)[part]) for part in vars(x)))


def _joined(x: LeadingPower, y: LeadingPower, lows: np.ufunc, highs: np.ufunc) -> LeadingPower:
    degree = np.maximum(x.degree, y.degree)
    first, second = x.over(degree), y.over(degree)
    return LeadingPower.of(lows(first.low, second.low), highs(first.high, second.high), degree)


def either(x: LeadingPower, y: LeadingPower) -> LeadingPower:
    return _joined(x, y, np.minimum, np.maximum)


def larger(x: LeadingPower, y: LeadingPower) -> LeadingPower:
    lead = (x - y).sign
    return where(lead > 0, x, where(lead < 0, y, _joined(x, y, np.maximum, np.maximum)))


def monotone(
    function: Callable[..., Any], operands: Sequence[LeadingPower], terms: int
) -> LeadingPower:
    """The result of a function that rises with each element and scales with all, as a sum does.

    Each result takes the lowest degree at which it stays finite.
    """
    found, slack = ANYTHING, terms * EPSILON
    for degree in sorted({d for x in operands for d in x.degrees if d < np.inf}, reverse=True):
        limits = [x.over(degree) for x in operands]
        low = function(*(x.low * (1 - slack * np.sign(x.low)) for x in limits))
        high = function(*(x.high * (1 + slack * np.sign(x.high)) for x in limits))
        found = where(np.isfinite(high - low), LeadingPower.of(low, high, degree), found)
    return found


def bilinear(
    function: Callable[..., Any], x: LeadingPower, y: LeadingPower, terms: int
) -> LeadingPower:
    """The result of sums of products of an element of each, taken degree by degree."""
    found, seconds = ZERO, _by_degree(y, terms)
    for first, a, around_a in _by_degree(x, terms):
        for second, b, around_b in seconds:
            centre = function(a, b)
            radius = function(around_a, abs(b) + around_b) + function(abs(a), around_b)
            degree = np.where(radius == 0, -np.inf, first + second)
            found += LeadingPower.of(centre - radius, centre + radius, degree)
    return found


def _by_degree(x: LeadingPower, terms: int) -> list[tuple[float, np.ndarray, np.ndarray]]:
    """The centres and radii of the coefficients that have each degree, and 0 for the others."""
    centre = (x.low + x.high) / 2
    radius = (x.high - x.low) / 2 + terms * EPSILON * np.maximum(x.high, -x.low) + _FLOOR
    masks = {degree: x.degree == degree for degree in x.degrees if degree > -np.inf}
    return [(degree, centre * mask, radius * mask) for degree, mask in masks.items()]
