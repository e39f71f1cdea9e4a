"""What an elementwise function does beyond the end of the grid."""

import math
import operator
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial, reduce
from typing import Any

import numpy as np

from bnnprior.theory import intervals
from bnnprior.theory.intervals import Interval
from bnnprior.theory.leading import ONE, ZERO, Term, Undecided

_ANYTHING = Interval(-math.inf, math.inf)


@dataclass(frozen=True)
class Asymptote:
    """Attributes:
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
    """Without its rounding error, if it is a simple fraction."""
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
    if op in _SLOPES_AT_ZERO and x.trend < 0:
        return _times(_SLOPES_AT_ZERO[op], x)
    if op in _FAR_OUT and x.trend > 0 and x.sign:
        return _FAR_OUT[op](x)
    low, high, _ = x.limits
    if x.order is not None:  # it may lie on either side of its limit
        low, high = np.nextafter([low, high], [-np.inf, np.inf])
    low, high, fault = intervals.evaluate(op, params, Interval(low, high))
    if fault != "" or not math.isfinite(high - low):
        raise Undecided
    return ZERO if op in _STEPS and low == high == 0 else Term(float(low), float(high))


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
    **{name: partial(_compare, getattr(operator, name)) for name in "eq ge gt le lt ne".split()},
    "and": _min,
    "cbrt": lambda x: Term(math.cbrt(x.low), math.cbrt(x.high), (abs(x) ** (1 / 3)).order),
    "clamp": lambda low, x, high: _min(_max(x, low), high),
    "div": lambda x, y: x * y**-1,
    "exp": Term.exp,
    "exp2": lambda x: _times(math.log(2), x).exp(),
    "log": Term.log,
    "log2": lambda x: _times(1 / math.log(2), x.log()),
    "logistic": lambda x: (ONE + (-x).exp()) ** -1,
    "max": _max,
    "min": _min,
    "not": lambda x: ZERO if x.sign else ONE if x.order is None else Term(0, 1),
    "or": _max,
    "pow": lambda x, y: (y * x.log()).exp(),
    "rsqrt": lambda x: x**-0.5,
    "sign": lambda x: Term(x.sign, x.sign) if x.sign else Term(-1, 1) if x != ZERO else ZERO,
    "sqrt": lambda x: x**0.5,
    "square": lambda x: x**2,
}
_STEPS = ("ceil", "floor", "round")
_SLOPES_AT_ZERO = dict.fromkeys("asinh atan expm1 log1p sin sinh tanh".split(), 1.0)
_SLOPES_AT_ZERO["erf"] = 2 / math.sqrt(math.pi)
# For an operand that tends to +∞ or to −∞.
_FAR_OUT: dict[str, Callable[[Term], Term]] = {
    **dict.fromkeys(_STEPS, replace),  # a copy, since a term less itself is exactly 0
    "asinh": lambda x: _times(x.sign, abs(x).log()),
    "cosh": lambda x: _times(0.5, abs(x).exp()),
    "erfc": lambda x: Term(0, 0) * (-x).exp() if x.sign > 0 else Term(2, 2),
    "expm1": lambda x: x.exp() - ONE,
    "log1p": Term.log,
    "sinh": lambda x: _times(0.5 * x.sign, abs(x).exp()),
}
