"""Interval arithmetic on `Wide` numbers: all that an operation can give, element by element."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from bnnprior.graph.functions import Function
from bnnprior.graph.nodes import Node, sources_behind
from bnnprior.tails.rays import arrays, wide
from bnnprior.tails.rays.point import is_real, product
from bnnprior.tails.rays.wide import INFINITY, ONE, ZERO, Wide, maximum, minimum, where


@dataclass(frozen=True, eq=False)
class Range:
    low: Wide
    high: Wide

    @classmethod
    def between(cls, low: Any, high: Any) -> "Range":
        return cls(Wide.of(low), Wide.of(high)).widened()

    @classmethod
    def within(cls, log: Any) -> "Range":
        return cls(-Wide.positive(log), Wide.positive(log)).widened()

    @property
    def reach(self) -> np.ndarray:
        """The logarithm of its largest magnitude."""
        return np.maximum(self.low.log, self.high.log)

    def widened(self) -> "Range":
        """An end that was lost may be anything."""
        low, high = self.low, self.high
        if np.isnan(np.max(low.log, initial=0) + np.max(high.log, initial=0)):
            low = where(np.isnan(low.log), -INFINITY, low)
            high = where(np.isnan(high.log), INFINITY, high)
        return Range(low, high)

    def map(self, increasing: Callable[[Wide], Wide]) -> "Range":
        return Range(increasing(self.low), increasing(self.high))

    def __neg__(self) -> "Range":
        return Range(-self.high, -self.low)

    def __abs__(self) -> "Range":
        return Range(maximum(maximum(self.low, -self.high), ZERO), Wide.positive(self.reach))

    def __add__(self, other: "Range") -> "Range":
        return Range(self.low + other.low, self.high + other.high)

    def __mul__(self, other: "Range") -> "Range":
        corners = [a * b for a in (self.low, self.high) for b in (other.low, other.high)]
        corners = [where(x.sign == 0, ZERO, x) for x in corners]  # no value is infinite itself
        return Range(reduce(minimum, corners), reduce(maximum, corners))

    def __pow__(self, power: float) -> "Range":
        if power < 0:
            return (self**-power).reciprocal()
        base = self & POSITIVE if power % 1 else self if power % 2 else abs(self)
        return base.map(lambda x: x**power)

    def reciprocal(self) -> "Range":
        across = (self.low.sign < 0) & (self.high.sign > 0)
        low = where(across | (self.high.sign == 0), -INFINITY, self.high**-1)
        return Range(low, where(across | (self.low.sign == 0), INFINITY, self.low**-1))

    def __or__(self, other: "Range") -> "Range":
        return Range(minimum(self.low, other.low), maximum(self.high, other.high))

    def __and__(self, other: "Range") -> "Range":
        """Clipped to the other; so never empty."""
        return self.map(lambda x: minimum(maximum(x, other.low), other.high))


ANYTHING, POSITIVE, FLAG = Range(-INFINITY, INFINITY), Range(ZERO, INFINITY), Range(ZERO, ONE)
_NOTHING = Range(INFINITY, -INFINITY)


def _smaller(a: Range, b: Range) -> Range:
    return Range(minimum(a.low, b.low), minimum(a.high, b.high))


def _larger(a: Range, b: Range) -> Range:
    return -_smaller(-a, -b)


def _above(a: Range, b: Range) -> Range:
    """Rounded outwards, except at 0, which is exact."""
    may_tie = a.high.ties(b.low) & (a.high.sign != 0)
    return Range.between((a.low > b.high) & ~a.low.ties(b.high), (a.high > b.low) | may_tie)


def _negated(flag: Range) -> Range:
    return Range.between(flag.high.sign == 0, flag.low.sign == 0)


def _power(base: Range, exponent: Range) -> Range:
    powers = np.concatenate([np.ravel(exponent.low.value), np.ravel(exponent.high.value)])
    if np.ptp(powers) == 0:
        return base ** powers[0].round(12)
    size = (abs(base).map(wide.log) * exponent).map(wide.exp)
    return Range(where(base.low.sign < 0, -size.high, size.low), size.high)


def _of_function(function: Function, x: Range) -> Range:
    if function.shape == "wave":
        return Range(-ONE, ONE)
    if function.is_partial:
        x &= Range.between(*function.domain)
    ends = (abs(x) if function.shape == "even" else x).map(partial(wide.applied, function))
    return Range(ends.high, ends.low) if function.shape == "falling" else ends


_REAL: dict[str, Callable[..., Range]] = {
    "atan2": lambda y, x: Range.between(-np.pi, np.pi),
    "div": lambda a, b: a * b.reciprocal(),
    "pow": _power,
}
_ANY_TYPE: dict[str, Callable[..., Range]] = {
    "abs": abs,
    "clamp": lambda low, x, high: _smaller(_larger(x, low), high),
    "ge": lambda a, b: _negated(_above(b, a)),
    "gt": _above,
    "is_finite": lambda x: FLAG,
    "le": lambda a, b: _negated(_above(a, b)),
    "lt": lambda a, b: _above(b, a),
    "max": _larger,
    "min": _smaller,
    "rem": lambda a, b: Range.within(np.minimum(a.reach, b.reach)),
}
_SIGNED: dict[str, Callable[..., Range]] = {  # unsigned integers wrap around
    "add": Range.__add__,
    "add_any": Range.__add__,
    "mul": Range.__mul__,
    "neg": Range.__neg__,
    "sub": lambda a, b: a + -b,
}


def over_ranges(node: Node, operands: Sequence[Range]) -> Range:
    return (_elementwise(node, operands) or _across(node, operands) or any_of(node)).widened()


def any_of(node: Node) -> Range:
    """What its type allows."""
    if node.op in ("argmax", "argmin"):
        return Range.between(0, node.inputs[0].shape[node.params["axes"][0]] - 1)
    return FLAG if node.dtype == bool else ANYTHING


def _elementwise(node: Node, operands: Sequence[Range]) -> Range | None:
    op, x = node.op, operands[0]
    same = len(node.inputs) == 2 and node.inputs[0] is node.inputs[1]
    if same and op == "sub":
        return Range(ZERO, ZERO)
    if same and op == "mul":
        return x**2
    if op in _ANY_TYPE:
        return _ANY_TYPE[op](*operands)
    if op in _SIGNED and np.dtype(node.dtype).kind not in "ub":
        return _SIGNED[op](*operands)
    if op == "select_n":
        return chosen(x, operands[1:])
    if node.is_copy:
        return x
    if not is_real(node):
        return None
    if op in _REAL:
        return _REAL[op](*operands)
    if node.power is not None:
        return x**node.power
    return _of_function(node.function, x) if node.function else None


def chosen(which: Range, cases: Sequence[Range]) -> Range:
    """Every case that can be chosen at all, however rarely."""
    result = _NOTHING
    for number, case in enumerate(cases):
        can = (which.low.value < number + 0.5) & (which.high.value > number - 0.5)
        result |= Range(where(can, case.low, INFINITY), where(can, case.high, -INFINITY))
    return result


def _across(node: Node, operands: Sequence[Range]) -> Range | None:
    op, operation, x = node.op, node.operation, operands[0]
    if operation.kind == "movement":
        return _moved(node, operands)
    is_ordered = operation.is_extreme or (op == "sort" and len(operands) == 1)
    if is_ordered and is_real(node) and not sources_behind(node.controls):
        return _end_by_end(arrays.ordered, node, operands)
    if op == "reduce_sum":
        return x.map(lambda end: arrays.spread(end, node.inputs[0].shape).sum(node.params["axes"]))
    if op in ("reduce_prod", "cumprod"):
        return Range.within(product(node, Wide.positive(x.reach)).log)
    if operation.kind == "ordering" and is_real(node):
        return _hull(operands[node.output])
    if node.is_product and is_real(node):
        return _bilinear(node, *operands)
    if operation.is_sum and is_real(node):
        return _added(node, operands)
    return None


def _hull(x: Range) -> Range:
    return Range(-Wide.positive(np.max((-x.low).upward)), Wide.positive(np.max(x.high.upward)))


def _moved(node: Node, operands: Sequence[Range]) -> Range:
    is_plain = is_real(node) or node.op in ("broadcast_in_dim", "reshape", "squeeze", "slice")
    if is_plain and not sources_behind(node.controls):
        return _end_by_end(arrays.moved, node, operands)
    fill = np.nan_to_num(node.params.get("fill_value") or 0, posinf=np.inf, neginf=-np.inf)
    hulls = (_hull(operands[place]) for place in node.data_places)
    return reduce(Range.__or__, hulls, Range.between(fill, fill))


def _end_by_end(
    rising: Callable[[Node, Sequence[Any]], Wide], node: Node, operands: Sequence[Range]
) -> Range:
    """The range of an operation that rises with its data, and whose positions are constants."""

    def at(ends: list[Wide]) -> Wide:
        places = enumerate(node.inputs)
        return rising(node, [ends[i] if i in node.data_places else x.constant for i, x in places])

    return Range(at([x.low for x in operands]), at([x.high for x in operands]))


def _parts(x: Range) -> tuple[Wide, Wide]:
    """How far it reaches above 0, and below."""
    return Wide.positive(x.high.upward), Wide.positive((-x.low).upward)


def _bilinear(node: Node, a: Range, b: Range) -> Range:
    def times(x: Wide, y: Wide) -> Wide:
        return arrays.linear(node, [x, y], upper=True)

    (a_up, a_down), (b_up, b_down) = _parts(a), _parts(b)
    if np.all(a_up.log == a_down.log) or np.all(b_up.log == b_down.log):
        return Range.within(times(Wide.positive(a.reach), Wide.positive(b.reach)).log)
    down = times(a_up, b_down) + times(a_down, b_up)
    return Range(-down, times(a_up, b_up) + times(a_down, b_down))


def _added(node: Node, operands: Sequence[Range]) -> Range | None:
    if len(operands) == 3 and node.inputs[1].is_random:
        return None
    indices = node.inputs[1].constant if len(operands) == 3 else None
    ups, downs = zip(*map(_parts, operands[::2]), strict=True)
    down, up = (arrays.linear(node, parts, indices, upper=True) for parts in (downs, ups))
    return Range(-down, up)
