"""What an elementwise function does beyond the end of the grid."""

import math
import operator
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import partial, reduce
from typing import Any

import numpy as np

from bnnprior.graph.functions import (
    FUNCTIONS,
    FarForm,
    Function,
    LikeExponential,
    LikeLogarithm,
    LikePower,
    Limit,
    Vanishing,
)
from bnnprior.graph.operations import OPERATIONS
from bnnprior.tails.rules import intervals
from bnnprior.tails.rules.intervals import Interval
from bnnprior.tails.rules.leading import ONE, ZERO, Term, Undecided

_ANYTHING = Interval(-math.inf, math.inf)


@dataclass(frozen=True)
class Asymptote:
    """What a function does beyond one end of the grid.

    Attributes:
        values: Encloses the function from the grid's end on.
        term: Its leading term, if that is known.
    """

    values: Interval
    term: Term | None

    @classmethod
    def constant(cls, values: Interval) -> "Asymptote":
        with suppress(Undecided):
            return cls(values, Term.constant(values.low, values.high))
        return cls(values, None)

    @classmethod
    def after(cls, op: str, params: Mapping[str, Any], *operands: "Asymptote") -> "Asymptote":
        values = intervals.evaluate(op, params, *(each.values for each in operands))
        values = _ANYTHING if values.fault != "" else Interval(*map(float, values[:2]))
        bounded = math.isfinite(values.high - values.low)
        with suppress(Undecided):
            term = _leading_term(op, params, *operands)
            if term.trend <= 0 or not bounded:
                return cls(values, term)
        return cls.constant(values) if bounded else cls(values, None)

    def __neg__(self) -> "Asymptote":
        return Asymptote(Interval(-self.values.high, -self.values.low), self.term and -self.term)

    @property
    def limit(self) -> float:
        """The highest value that it takes, or if intervals lose that, that it keeps coming near."""
        high = self.values.high
        return self.term.limits.high if self.term and math.isinf(high) else high

    def reached_from(self, cell: Interval) -> Interval:
        """What lies between the values on a cell and those in the end."""
        if self.term is None:
            return cell
        low, high = np.clip(self.term.limits[:2], *self.values[:2])
        if self.term.trend < 0:  # it never gets to 0, and may keep to one side
            low = high = self.term.sign * math.ulp(0) or cell.low
        return Interval(min(cell.low, low), max(cell.high, high))

    @property
    def growth(self) -> tuple[float, float] | None:
        """The least and the greatest b if it rises like u^b; None if it rises like no power."""
        term = self.term
        if math.isfinite(self.values.high) or (term and (term.trend <= 0 or term.sign < 0)):
            return 0.0, 0.0
        least, most = self._exponents
        return (_tidy(least) if term and term.sign > 0 else 0.0, _tidy(most)) if most > 0 else None

    @property
    def vanishes(self) -> bool:
        """Whether it falls to 0 from above, like a power or faster."""
        return bool(self.term and self.term.sign > 0 and self._exponents[1] < 0)

    @property
    def _exponents(self) -> tuple[float, float]:
        with suppress(Undecided):
            if self.term:
                return self.term.exponents
        return math.nan, math.nan


def _tidy(power: float) -> float:
    """The power without its rounding error, if it is a simple fraction."""
    fraction = float(Fraction(power).limit_denominator(1000)) if math.isfinite(power) else power
    return fraction if math.isclose(fraction, power) else float(power)


def _leading_term(op: str, params: Mapping[str, Any], *operands: Asymptote) -> Term:
    if op == "select_n":  # a case that is not chosen need not be known
        which, *cases = operands
        low, high, _ = _known(which).limits
        chosen = [_known(case) for i, case in enumerate(cases) if low - 0.5 < i < high + 0.5]
        return reduce(lambda a, b: a.joined("either", b), chosen or [*map(_known, cases)])
    x, *others = map(_known, operands)
    if op == "integer_pow":
        return x ** params["y"]
    if op == "pow" and (exponent := operands[1].values).low == exponent.high:
        return x**exponent.low
    if op in _RULES:
        return _RULES[op](x, *others)
    return _by_form(FUNCTIONS[op], x) or _by_limits(op, x)


def _by_form(function: Function, x: Term) -> Term | None:
    """The leading term, where x is in a part of the function that has a known form."""
    if function.power is not None:
        return x**function.power
    match function.right if function.is_exact else None:
        case LikePower(exponent):  # an odd root
            low, high = function.value([x.low, x.high]).tolist()
            return Term(low, high, (abs(x) ** exponent).order)
        case LikeExponential() | LikeLogarithm() as form:
            return _in_form(form, x)
    if function.slope and x.trend < 0:
        return _times(function.slope, x)
    if x.trend > 0 and x.sign:
        return _in_form(function.right if x.sign > 0 else function.left, abs(x))
    return None


def _in_form(form: FarForm | None, size: Term) -> Term | None:
    match form:
        case LikePower(exponent, factor):
            return _times(factor, size**exponent)
        case LikeExponential(rate, factor):
            return _times(factor, _times(rate, size).exp())
        case LikeLogarithm(factor):
            return _times(factor, size.log())
        case Vanishing():
            return Term(0, 0) * (-size).exp()
        case Limit(value) if float(value).is_integer():  # any other has been rounded
            return Term(value, value)
    return None


def _by_limits(op: str, x: Term) -> Term:
    low, high, _ = x.limits
    if x.trend < 0 and x.sign:
        low = high = x.sign * math.ulp(0)
    elif x.order is not None:  # it may lie on either side of its limit
        low, high = np.nextafter([low, high], [-np.inf, np.inf])
    low, high, fault = intervals.evaluate(op, {}, Interval(low, high))
    if fault != "" or not math.isfinite(high - low):
        raise Undecided
    return ZERO if FUNCTIONS[op].is_stepped and low == high == 0 else Term(float(low), float(high))


def _known(asymptote: Asymptote) -> Term:
    if asymptote.term is None:
        raise Undecided
    return asymptote.term


def _times(factor: float, x: Term) -> Term:
    return Term(factor, factor) * x


def _max(x: Term, y: Term) -> Term:
    sign = (x - y).sign
    return x.joined("max", y) if not sign else x if sign > 0 else y


def _min(x: Term, y: Term) -> Term:
    return -_max(-x, -y)


def _compare(holds: Callable[[int, int], bool], x: Term, y: Term) -> Term:
    gap = x - y
    if gap.order is not None and not gap.sign:
        return Term(0, 1)
    return ONE if holds(gap.sign, 0) else ZERO


_RULES: dict[str, Callable[..., Term]] = {
    **{name: getattr(operator, name) for name in ("abs", "add", "mul", "neg", "sub")},
    **{
        name: partial(_compare, each.compares) for name, each in OPERATIONS.items() if each.compares
    },
    "and": _min,
    "clamp": lambda low, x, high: _min(_max(x, low), high),
    "div": lambda x, y: x * y**-1,
    "max": _max,
    "min": _min,
    "not": lambda x: ZERO if x.sign else ONE if x.order is None else Term(0, 1),
    "or": _max,
    "pow": lambda x, y: (y * x.log()).exp(),
}
