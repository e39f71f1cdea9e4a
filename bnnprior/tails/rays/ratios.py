"""Ratios that are bounded because the divisor holds the numerator, as in a normalisation.

Intervals cannot see that x / √(mean x² + ε) is bounded, as they forget that both x are the same.
Here each element is followed by its position, so that a mean along another axis does not count.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from bnnprior.graph.nodes import Node
from bnnprior.tails.rays.arrays import full, plainly
from bnnprior.tails.rays.ranges import Range

RangeOf = Callable[[Node], Range]
_MOST_NESTED = 3  # products within a product, or sums within a divisor


class PowerOfBase(NamedTuple):
    """exp(log_factor) |base|^power at these flat positions; `signed` if it keeps base's sign."""

    base: Node
    at: np.ndarray
    power: float = 1
    log_factor: float = 0
    signed: bool = True

    def operand(self, number: int) -> "PowerOfBase":
        """The same power and positions, of that operand of an elementwise base."""
        base = self.base.inputs[number]
        at = self.at if base.shape == self.base.shape else _positions(base, self.base)[self.at]
        return self._replace(base=base, at=at)

    def raised(self, power: float) -> "PowerOfBase":
        return self._replace(power=self.power * power, signed=self.signed and power == 1)

    def is_of(self, other: "PowerOfBase") -> bool:
        return self.base is other.base and np.array_equal(self.at, other.at)


def _positions_in(base: Node, x: PowerOfBase) -> np.ndarray | None:
    """Where x's elements are in that node, also if each is v − mean(v) written anew."""
    if base is x.base:
        return x.at
    if not base.op == x.base.op == "sub":
        return None
    whole, part = PowerOfBase(base, _positions(base)), PowerOfBase(x.base, x.at)
    values, wanted = (_stripped(term.operand(0)) for term in (whole, part))
    if values.base is not wanted.base:
        return None
    where = np.zeros(values.base.size, int)
    where[values.at] = whole.at
    found = PowerOfBase(base, where[wanted.at])
    pairs = ([_stripped(term.operand(number)) for term in (found, part)] for number in (0, 1))
    same = all(a.is_of(b) and np.allclose(a[2:], b[2:], rtol=0, atol=1e-12) for a, b in pairs)
    return found.at if same else None


def _positions(node: Node, within: Node | None = None) -> np.ndarray:
    return full(np.arange(node.size).reshape(node.shape), (within or node).shape).ravel()


def _stripped(term: PowerOfBase) -> PowerOfBase:
    """Down to the first node that is no rearrangement, power or positive multiple of another."""
    while (node := term.base).is_random and node.op != "sample":
        if node.operation.reshapes or node.op == "slice":
            origins = plainly(node, [_positions(node.inputs[0]).reshape(node.inputs[0].shape)])
            term = term._replace(base=node.inputs[0], at=origins.ravel()[term.at])
        elif node.is_copy or (node.op in ("add", "sub") and _number(node.inputs[1]) == 0):
            term = term.operand(0)
        elif node.op == "abs":
            term = term.operand(0)._replace(signed=False)
        elif power := _exponent(node):
            term = term.operand(0).raised(power)
        elif scaled := _scaling(node):
            log_factor = term.log_factor + term.power * scaled[1]
            term = term.operand(scaled[0])._replace(log_factor=log_factor)
        else:
            break
    return term


def _number(node: Node) -> float:
    """The node's one constant value, or NaN."""
    return math.nan if node.is_random or node.compact.size != 1 else float(node.compact.item())


def _exponent(node: Node) -> float | None:
    if node.op == "mul" and node.inputs[0] is node.inputs[1]:
        return 2
    if node.op == "pow" and not math.isnan(_number(node.inputs[1])):
        return _number(node.inputs[1])
    return node.power


def _scaling(node: Node) -> tuple[int, float] | None:
    """Which operand it multiplies by a positive number, and the logarithm of that."""
    if node.op in ("mul", "div") and (number := _number(node.inputs[1])) > 0:
        return 0, math.log(number) * (1 if node.op == "mul" else -1)
    if node.op == "mul" and (number := _number(node.inputs[0])) > 0:
        return 1, math.log(number)
    return None


def _factors(term: PowerOfBase, depth: int) -> Iterator[PowerOfBase]:
    term = _stripped(term)
    if not (depth and term.base.op in ("mul", "div") and term.base.is_random):
        yield term
        return
    yield from _factors(term.operand(0), depth - 1)
    second = term.operand(1).raised(1 if term.base.op == "mul" else -1)
    yield from _factors(second._replace(log_factor=0), depth - 1)


def divides(node: Node, depth: int = 2 * _MOST_NESTED) -> bool:
    """Whether a random divisor is among its factors; a quick test before `ratio_bound`."""
    if not (depth and node.is_random):
        return False
    if (node.op == "div" and node.inputs[1].is_random) or (_exponent(node) or 0) < 0:
        return True
    is_factor = node.op in ("slice", "mul", "div") or node.only_reshapes or _exponent(node)
    return bool(is_factor) and any(divides(operand, depth - 1) for operand in node.inputs)


def ratio_bound(node: Node, range_of: RangeOf) -> tuple[Range, list[Node]] | None:
    """Limits on a product in which a divisor holds other factors, and the factors that remain."""
    whole, best = PowerOfBase(node, _positions(node)), None
    for log, rest in itertools.chain(_normalised(whole, range_of), _saturated(whole, range_of)):
        logs = sum((_reach(term, range_of) for term in rest), np.full(node.size, log))
        if best is None or np.max(logs) < np.max(best[0]):
            best = logs, rest
    if best is None:
        return None
    return (Range.within(best[0].reshape(node.shape)), [term.base for term in best[1]])


def _normalised(whole: PowerOfBase, range_of: RangeOf) -> Iterator[tuple[float, list[PowerOfBase]]]:
    """The logarithm of a limit on two factors together, and the other factors."""
    for depth in range(1, _MOST_NESTED + 1):
        factors = list(_factors(whole, depth))
        for above, below in itertools.permutations(factors, 2):
            log = _bounded(above, below, range_of) if above.power > 0 > below.power else None
            if log is not None:
                yield log, [term for term in factors if term is not above and term is not below]
                return


def _saturated(whole: PowerOfBase, range_of: RangeOf) -> Iterator[tuple[float, list[PowerOfBase]]]:
    """The product with a sum that divides cut down to one term, as in τλ / √(1 + τ²λ²)."""
    factors = list(_factors(whole, 2 * _MOST_NESTED))
    for below in (term for term in factors if term.power < 0 and term.base.op == "add"):
        if not all(_is_positive(range_of(operand)) for operand in below.base.inputs):
            continue
        for number in range(2):
            terms = [term for term in factors if term is not below]
            terms += _factors(below.operand(number), _MOST_NESTED)
            merged: list[PowerOfBase] = []
            for term in terms:
                same = next((other for other in merged if other.is_of(term)), None)
                merged = [other for other in merged if other is not same]
                merged.append(
                    PowerOfBase(term.base, term.at, term.power + (same.power if same else 0))
                )
            if len(merged) < len(terms):
                yield sum(term.log_factor for term in terms), [t for t in merged if t.power]


def _is_positive(values: Range) -> bool:
    return bool(np.all(values.low.sign >= 0))


def _reach(term: PowerOfBase, range_of: RangeOf) -> np.ndarray:
    log = (abs(range_of(term.base)) ** term.power).high.log
    return full(log, term.base.shape).ravel()[term.at] + term.log_factor


def _bounded(above: PowerOfBase, below: PowerOfBase, range_of: RangeOf) -> float | None:
    """The logarithm of a limit on the product of the two, if the powers cancel."""
    for held in _held(below._replace(power=1, log_factor=0), above, range_of, _MOST_NESTED):
        if math.isclose(held.power * below.power, -above.power):
            return above.log_factor + below.log_factor + below.power * held.log_factor
    return None


def _held(
    divisor: PowerOfBase, x: PowerOfBase, range_of: RangeOf, depth: int
) -> Iterator[PowerOfBase]:
    """Powers of x's base, with their factors, that the divisor is never less than."""

    def is_positive(node: Node) -> bool:
        return _is_positive(range_of(node))

    divisor = _stripped(divisor)
    node = divisor.base
    if divisor.power < 0 or not depth:
        return
    if divisor.is_of(x):
        yield divisor
    elif (node.op == "add" and all(map(is_positive, node.inputs))) or (
        node.op == "max" and is_positive(node)
    ):
        for number, operand in enumerate(node.inputs):
            if is_positive(operand) or _is_variance(divisor.operand(number), x):
                yield from _held(divisor.operand(number), x, range_of, depth - 1)
    elif node.op in ("reduce_sum", "reduce_max") and is_positive(node.inputs[0]):
        if member := _member(divisor, x):
            yield member
    elif count := _is_variance(divisor, x):
        log_factor = divisor.log_factor - divisor.power * math.log(count)
        yield x._replace(power=2 * divisor.power, log_factor=log_factor)


def _member(total: PowerOfBase, x: PowerOfBase) -> PowerOfBase | None:
    """The total as if it had no term but the one with x's element, if each has that one."""
    (terms,) = total.base.inputs
    axes = total.base.params["axes"]
    groups = np.expand_dims(_positions(total.base).reshape(total.base.shape), axes)
    inner = _stripped(total._replace(base=terms, at=_positions(terms)))
    if (at := _positions_in(inner.base, x)) is None or inner.power < 0:
        return None
    group_of = np.full(inner.base.size, -1)
    group_of[inner.at] = full(groups, terms.shape).ravel()
    return inner if np.array_equal(group_of[at], total.at) else None


def _is_variance(term: PowerOfBase, x: PowerOfBase) -> int:
    """If this is mean(v²) − mean(v)² and x is v − mean(v), how many the mean is of; else 0."""
    term = _stripped(term)
    if term.base.op != "sub" or x.base.op != "sub":
        return 0
    squares, squared, v, mean = (
        _stripped(PowerOfBase(each.base, each.at).operand(number))
        for each in (term, x)
        for number in (0, 1)
    )
    if not (squares.base.op == mean.base.op == "reduce_sum" and squared.is_of(mean)):
        return 0
    of_squares, of_values = _member(squares, v), _member(mean, v)
    if not (of_squares and of_values and of_values.signed and v.signed):
        return 0
    totals = squares.base, mean.base
    members = [_stripped(PowerOfBase(t.inputs[0], _positions(t.inputs[0]))) for t in totals]
    if (
        not members[0].is_of(members[1])
        or len({(t.inputs[0].shape, t.params["axes"]) for t in totals}) > 1
    ):
        return 0
    count = mean.base.inputs[0].size // mean.base.size
    found = [squares.power, of_squares.power, squared.power]
    found += [of_squares.log_factor, of_values.log_factor, squared.log_factor]
    share, scale = -math.log(count), v.log_factor
    wanted = [1, 2, 2, share + 2 * scale, share + scale, 2 * mean.log_factor]
    return count if np.allclose(found, wanted, rtol=0, atol=1e-9) else 0
