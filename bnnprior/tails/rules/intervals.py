"""Interval arithmetic for JAX's elementwise primitives, in NumPy.

Values at points would miss a pole between two of them, and would mistake cancellation far out for
boundedness. Intervals enclose the truth in both cases. They also enclose a value that float64
cannot hold: it lies between the largest float and ∞, or between 0 and the smallest.
"""

from collections.abc import Callable, Mapping
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from bnnprior.graph.functions import FUNCTIONS, Function

_ROUNDING = 4 * np.finfo(float).eps
LARGEST, _SMALLEST = float(np.finfo(float).max), float(np.finfo(float).tiny)
_UNDERFLOWED = _SMALLEST / 2


class Interval(NamedTuple):
    low: Any
    high: Any
    fault: Any = ""  # the operation that may meet a pole or leave its domain here


def _hull(*values: Any) -> Interval:
    return Interval(reduce(np.fmin, values), reduce(np.fmax, values))


def _signed(value: Any, nonzero: Any = True) -> Any:
    """Keeps the sign of a result that has underflowed."""
    return np.where((value == 0) & nonzero, np.copysign(_UNDERFLOWED, value), value)


def _rounded_up(high: Any) -> Any:
    high = np.where(np.abs(high) < _SMALLEST, _SMALLEST * (high > 0), high)
    return np.where(np.isnan(high), np.inf, np.maximum(high, -LARGEST))


def _abs(x: Interval) -> Interval:
    return Interval(np.maximum(np.maximum(x.low, -x.high), 0), np.maximum(x.high, -x.low))


def _add(x: Interval, y: Interval) -> Interval:
    return Interval(-_sum_at_most(-x.low, -y.low), _sum_at_most(x.high, y.high))


def _sum_at_most(a: Any, b: Any) -> Any:
    """Allows for the rounding of the terms, and for one that is too small to move the other."""
    total = a + b + np.nan_to_num(_ROUNDING * np.minimum(np.abs(a), np.abs(b)), posinf=0)
    lost = ((total == a) & (b > 0)) | ((total == b) & (a > 0))
    return np.where(lost, np.nextafter(total, np.inf), total)


def _mul(x: Interval, y: Interval) -> Interval:
    if x is y:
        return _integer_power(x, 2)
    return _hull(*(np.where((a == 0) | (b == 0), 0, _signed(a * b)) for a in x[:2] for b in y[:2]))


def _div(x: Interval, y: Interval) -> Interval:
    return _hull(*(_signed(np.divide(a, b), a != 0) for a in x[:2] for b in y[:2]))


def _power(base: Any, exponent: Any) -> Any:
    return _signed(np.float_power(base, exponent), base != 0)


def _sub(x: Interval, y: Interval) -> Interval:
    return Interval(0.0, 0.0) if x is y else _add(x, Interval(-y.high, -y.low))


def _integer_power(x: Interval, power: int) -> Interval:
    base = x if power % 2 else _abs(x)
    return _hull(_power(base.low, power), _power(base.high, power))


def _pow(x: Interval, y: Interval) -> Interval:
    if _is_whole(y):
        return _integer_power(x, int(y.low))
    return _outward(_hull(*(_power(a, b) for a in x[:2] for b in y[:2])), -np.inf, np.inf)


def _is_whole(y: Interval) -> bool:
    return np.ndim(y.low) == 0 and y.low == y.high and float(y.low).is_integer()


def _wave(function: Callable[[Any], Any], x: Interval) -> Interval:
    middle = function((x.low + x.high) / 2)
    radius = (x.high - x.low) / 2 + _ROUNDING * np.abs(x.high)
    return Interval(np.fmax(middle - radius, -1), np.fmin(middle + radius, 1))


def _of_function(function: Function, x: Interval) -> Interval:
    if function.power == 2:
        return _integer_power(x, 2)
    if function.shape == "wave":
        result = _wave(function.value, x)
    else:
        ends = map(function.value, (_abs(x) if function.shape == "even" else x)[:2])
        result = _hull(*(map(_signed, ends) if function.log_value else ends))
    if function.is_stepped:
        return result
    # A value that rounds to 1, or to a limit that it never reaches, hides what a logarithm shows.
    least, most = function.image
    return _outward(result, np.floor(least), np.ceil(most))


def _leaves_domain(function: Function, x: Interval) -> Any:
    low, high = function.domain
    below = x.low <= low if low in function.poles else x.low < low
    return below | (x.high >= high if high in function.poles else x.high > high)


def _truth(surely: Any, possibly: Any) -> Interval:
    return Interval(np.asarray(surely, float), np.asarray(possibly, float))


def _equal(x: Interval, y: Interval) -> Interval:
    if x is y:
        return _truth(True, True)
    return _truth((x.low == y.high) & (x.high == y.low), (x.low <= y.high) & (y.low <= x.high))


def _not(x: Interval) -> Interval:
    return Interval(1 - x.high, 1 - x.low)


def _max(x: Interval, y: Interval) -> Interval:
    return Interval(np.maximum(x.low, y.low), np.maximum(x.high, y.high))


def _min(x: Interval, y: Interval) -> Interval:
    return Interval(np.minimum(x.low, y.low), np.minimum(x.high, y.high))


def _select(which: Interval, *cases: Interval) -> Interval:
    """Only the cases that may be chosen count, faults included."""
    low, high, fault = np.array(np.inf), np.array(-np.inf), which.fault
    for number, case in enumerate(cases):
        possible = (which.low <= number) & (number <= which.high)
        low = np.where(possible, np.minimum(low, case.low), low)
        high = np.where(possible, np.maximum(high, case.high), high)
        fault = np.where(possible & (fault == ""), case.fault, fault)
    return Interval(low, high, fault)


_RULES: dict[str, Callable[..., Interval]] = {
    **{name: partial(_of_function, function) for name, function in FUNCTIONS.items()},
    "abs": _abs,
    "add": _add,
    "and": _min,
    "clamp": lambda low, x, high: _min(_max(x, low), high),
    "div": _div,
    "eq": _equal,
    "ge": lambda x, y: _truth(x.low >= y.high, x.high >= y.low),
    "gt": lambda x, y: _truth(x.low > y.high, x.high > y.low),
    "le": lambda x, y: _truth(y.low >= x.high, y.high >= x.low),
    "lt": lambda x, y: _truth(y.low > x.high, y.high > x.low),
    "max": _max,
    "min": _min,
    "mul": _mul,
    "ne": lambda x, y: _not(_equal(x, y)),
    "neg": lambda x: _hull(np.negative(x.low), np.negative(x.high)),
    "not": _not,
    "or": _max,
    "pow": _pow,
    "sub": _sub,
}
_OUTSIDE_DOMAIN: dict[str, Callable[..., Any]] = {
    **{name: partial(_leaves_domain, each) for name, each in FUNCTIONS.items() if each.is_partial},
    "div": lambda _, y: (y.low <= 0) & (y.high >= 0),
    "pow": lambda x, y: (
        ((x.low < 0) & (not _is_whole(y))) | ((x.low <= 0) & (x.high >= 0) & (y.low < 0))
    ),
}
OPERATIONS = frozenset([*_RULES, "integer_pow", "select_n"])
PARTIAL = frozenset([*_OUTSIDE_DOMAIN, "integer_pow"])  # not defined everywhere


def _outward(x: Interval, least: float, most: float) -> Interval:
    low, high = (
        np.where(np.abs(end) <= _SMALLEST, end, np.nextafter(end, towards))
        for end, towards in [(x.low, -np.inf), (x.high, np.inf)]
    )
    return Interval(np.maximum(low, least), np.minimum(high, most))


def evaluate(op: str, params: Mapping[str, Any], *operands: Interval) -> Interval:
    """Enclose one of the `OPERATIONS`."""
    if op == "integer_pow":
        op, operands = "pow", (*operands, Interval(params["y"], params["y"]))
    with np.errstate(all="ignore"):
        if op == "select_n":
            return _select(*operands)
        result = _RULES[op](*operands)
        fault = np.where(_OUTSIDE_DOMAIN[op](*operands), op, "") if op in _OUTSIDE_DOMAIN else ""
    for operand in operands:
        fault = np.where(operand.fault == "", fault, operand.fault)
    return Interval(-_rounded_up(-result.low), _rounded_up(result.high), fault)
