"""Leading terms as u → ∞, and their arithmetic.

No value is computed, so nothing overflows, and no constant is too large or small to be outgrown.
"""

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import cache, lru_cache, reduce

from bnnprior.tails.rules import intervals
from bnnprior.tails.rules.intervals import Interval

_SAME_EXPONENT = 1e-12


class Undecided(Exception):
    """The leading terms of the operands do not settle that of the result."""


@dataclass(frozen=True, eq=False)
class _Base:
    """A function that tends to +∞: the exponential of `log`, or else log ... log u."""

    log: "Term | None" = None
    logs: int = 0


Order = frozenset[tuple[_Base, float]]  # a product of powers
_CONSTANT: Order = frozenset()


@dataclass(frozen=True)
class Term:
    """(c + o(1)) × `order`, for some bounded c from `low` to `high`. No order means exactly 0."""

    low: float
    high: float
    order: Order | None = _CONSTANT

    @classmethod
    def constant(cls, low: float, high: float) -> "Term":
        if math.isnan(low) or (math.isinf(high - low) and low < high):
            raise Undecided
        if math.isinf(low):
            return cls(math.copysign(1, low), math.copysign(1, low), _iterated(-1))
        return ZERO if low == high == 0 else cls(low, high)

    @property
    def sign(self) -> int:
        """The sign that it keeps in the end, or 0 if none is known."""
        return (self.low > 0) - (self.high < 0)

    @property
    def trend(self) -> int:
        """1 if its order grows, −1 if it fades, 0 if it is constant."""
        return -1 if self.order is None else _trend(self.order)

    @property
    def limits(self) -> Interval:
        """The interval that holds the term's limit points."""
        if (trend := self.trend) <= 0:
            return Interval(0.0, 0.0) if trend else Interval(self.low, self.high)
        return Interval(
            intervals.LARGEST if self.sign > 0 else -math.inf,
            -intervals.LARGEST if self.sign < 0 else math.inf,
        )

    @property
    def exponents(self) -> tuple[float, float]:
        """The range of b if its order is about u^b: 0 for a logarithm, ±∞ for an exponential."""
        if self.order is None:
            return -math.inf, -math.inf
        ratio = _log(self.order) * Term(1, 1, _iterated(1)) ** -1
        if ratio.trend > 0 and not ratio.sign:
            raise Undecided
        return (ratio.sign * math.inf,) * 2 if ratio.trend > 0 else ratio.limits[:2]

    def __neg__(self) -> "Term":
        return Term(-self.high, -self.low, self.order)

    def __abs__(self) -> "Term":
        return _term("abs", self.order, self._coefficient)

    def __add__(self, other: "Term") -> "Term":
        return self.joined("add", other)

    def __sub__(self, other: "Term") -> "Term":
        return ZERO if self is other else self + -other

    def __mul__(self, other: "Term") -> "Term":
        if self is other:
            return self**2
        if self.order is None or other.order is None:
            return ZERO
        order = _product(self.order, other.order)
        return _term("mul", order, self._coefficient, other._coefficient)

    def __pow__(self, power: float) -> "Term":
        if power == 0:
            return ONE
        base = self._coefficient
        if not float(power).is_integer():  # a negative operand is a fault, found on the grid
            base = Interval(max(self.low, 0.0), self.high)
        order = self.order and frozenset((each, a * power) for each, a in self.order)
        return _term("pow", order, base, Interval(power, power))

    def joined(self, op: str, other: "Term") -> "Term":
        """Both terms under `op` at the larger order, where the other has the coefficient 0."""
        if self.order is None or other.order is None:
            lead = (other.order is None) - (self.order is None)
        else:
            lead = _trend(_product(self.order, frozenset((b, -a) for b, a in other.order)))
        first, second = (self if lead >= 0 else ZERO), (other if lead <= 0 else ZERO)
        order = (self if lead >= 0 else other).order
        if op == "either":
            return Term(min(first.low, second.low), max(first.high, second.high), order)
        return _term(op, order, first._coefficient, second._coefficient)

    def exp(self) -> "Term":
        if self.trend <= 0:
            return _term("exp", _CONSTANT, self.limits)
        if not self.sign:
            raise Undecided
        return Term(1, 1, frozenset([(_Base(abs(self)), self.sign)]))

    def log(self) -> "Term":
        if self.order is None or self.sign <= 0:
            raise Undecided
        return _log(self.order) if self.trend else _term("log", _CONSTANT, self._coefficient)

    @property
    def _coefficient(self) -> Interval:
        return Interval(self.low, self.high)


@cache
def _iterated(logs: int) -> Order:
    """u, log u, log log u, ...; with −1, the constant ∞."""
    return frozenset([(_Base(logs=logs), 1.0)])


ZERO, ONE, U = Term(0, 0, None), Term(1, 1), Term(1, 1, _iterated(0))


def _term(op: str, order: Order | None, *coefficients: Interval) -> Term:
    low, high, fault = intervals.evaluate(op, {}, *coefficients)
    if fault != "":
        raise Undecided
    return ZERO if order is None else Term(float(low), float(high), order)


def _product(first: Order, second: Order) -> Order:
    powers: dict[_Base, float] = defaultdict(float)
    for base, power in (*first, *second):
        powers[base] += power
    return frozenset(item for item in powers.items() if abs(item[1]) > _SAME_EXPONENT)


def _log(order: Order) -> Term:
    if any(base.logs < 0 for base, _ in order):
        raise Undecided
    logs = (Term(a, a) * (b.log or Term(1, 1, _iterated(b.logs + 1))) for b, a in order)
    return reduce(Term.__add__, logs, ZERO)


@lru_cache(maxsize=1024)
def _trend(order: Order) -> int:
    if not order:
        return 0
    fastest, power = min(order, key=lambda item: item[0].logs)
    if fastest.logs < 0 or all(base.log is None for base, _ in order):
        return 1 if power > 0 else -1
    if not (sign := _log(order).sign):
        raise Undecided
    return sign
