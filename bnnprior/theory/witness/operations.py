"""A graph's operations on leading powers. A value that settles for large t is a plain array."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from bnnprior.graph.axes import roles_in
from bnnprior.graph.functions import LikePower
from bnnprior.graph.layers import PRODUCTS
from bnnprior.graph.nodes import Node
from bnnprior.theory import intervals
from bnnprior.theory.fact import Unknown
from bnnprior.theory.intervals import LARGEST, Interval
from bnnprior.theory.rules.exponentials import UNDERFLOW, own_maximum, unmasked
from bnnprior.theory.rules.movement import MOVES, data_places
from bnnprior.theory.witness import growth
from bnnprior.theory.witness.growth import ANYTHING, ONE, ZERO, LeadingPower, larger, where
from bnnprior.theory.witness.shortcuts import applied

_EITHER = LeadingPower.of(0.0, 1.0, 0.0)
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
MONOTONE = frozenset(
    "cummax cummin cumsum reduce_max reduce_min reduce_sum reduce_window_max reduce_window_min "
    "reduce_window_sum scatter-add scatter-max scatter-min".split()
)
_ARITHMETIC: dict[str, Callable[..., LeadingPower]] = {
    "abs": abs,
    "add": operator.add,
    "add_any": operator.add,
    "clamp": lambda low, x, high: -larger(-larger(x, low), -high),
    "div": lambda x, y: x * y**-1.0,
    "max": larger,
    "min": lambda x, y: -larger(-x, -y),
    "mul": operator.mul,
    "neg": operator.neg,
}


def as_growth(value: Any) -> LeadingPower:
    return value if isinstance(value, LeadingPower) else LeadingPower.constant(value)


def result_of(node: Node, values: Sequence[Any]) -> Any:
    """The result of an operation with a `LeadingPower` among its operands."""
    op = node.op
    if node.is_copy:
        return values[0]
    if op in MOVES:
        return _moved(node, values)
    if op in MONOTONE or (op in ("sort", "top_k") and len(values) == 1 and not node.output):
        return _monotone(node, values)
    operands = [*map(as_growth, values)]
    if op == "mul" and node.inputs[0] is node.inputs[1]:
        return operands[0] ** 2.0
    if op in _ARITHMETIC:
        return _ARITHMETIC[op](*operands)
    if node.power is not None:
        return operands[0] ** float(node.power)
    if op == "pow" and not isinstance(values[1], LeadingPower):
        return operands[0] ** np.asarray(values[1], float)
    if op in PRODUCTS:
        function = partial(_applied, node, {}, range(2))
        return growth.bilinear(function, operands[0], operands[1], terms_of(node))
    if op in _OTHERS:
        return _OTHERS[op](node, *operands)
    if op in intervals.OPERATIONS and (op not in ("and", "or", "not") or node.dtype == bool):
        return settled(node, _of_limits(node, operands))
    raise Unknown(f"no leading term for '{op}'")


def terms_of(product: Node) -> int:
    """How many products each of its sums has."""
    if product.op == "dot_general":
        summed = roles_in(product)[1].summed
    else:
        summed = product.params["dimension_numbers"][1][1:]
    return math.prod(product.inputs[1].shape[axis] for axis in summed)


def _applied(node: Node, fixed: dict[int, Any], places: Sequence[int], *data: Any) -> np.ndarray:
    """The node's own operation, on these numbers in these places."""
    if node.dtype != np.float64 and node.op.startswith(("conv", "scatter-")):  # typed inside
        raise Unknown(f"no leading term for '{node.op}' of {node.dtype}")
    given = fixed | dict(zip(places, data, strict=True))
    operands = [np.broadcast_to(given[i], operand.shape) for i, operand in enumerate(node.inputs)]
    return applied(node, operands)


def _positions(node: Node, values: Sequence[Any]) -> dict[int, Any]:
    fixed = {i: value for i, value in enumerate(values) if i not in data_places(node)}
    if any(isinstance(value, LeadingPower) for value in fixed.values()):
        raise Unknown(f"the positions of '{node.op}' do not settle")
    return fixed


def _monotone(node: Node, values: Sequence[Any]) -> LeadingPower:
    places = data_places(node)
    function = partial(_applied, node, _positions(node, values), places)
    shape = node.params.get("window_dimensions", node.inputs[-1].shape)
    axes = node.params.get("axes", range(len(shape)))
    terms = math.prod(shape[axis] for axis in axes) if node.op.endswith(("sum", "add")) else 0
    return growth.monotone(function, [as_growth(values[i]) for i in places], terms)


def _moved(node: Node, values: Sequence[Any]) -> LeadingPower:
    places = data_places(node)
    # What a gather finds outside its operand then counts as anything.
    mover = node.on(node.inputs, fill_value=math.nan) if node.op == "gather" else node
    move = partial(_applied, mover, _positions(node, values), places)
    operands = [as_growth(values[i]) for i in places]
    low, high = move(*(x.low for x in operands)), move(*(x.high for x in operands))
    first, *others = degrees = [x.degree for x in operands]
    degree = move(*degrees) if first.ndim or others else first
    return where(np.isnan(low), ANYTHING, LeadingPower(low, high, degree))


def _of_limits(node: Node, operands: Sequence[LeadingPower]) -> LeadingPower:
    """A function that stays bounded has the degree 0."""
    limits = [
        Interval(
            np.nextafter(np.minimum(low, LARGEST), -np.inf),
            np.nextafter(np.maximum(high, -LARGEST), np.inf),
        )
        for low, high, _ in (x.over(0) for x in operands)
    ]
    low, high, fault = intervals.evaluate(node.op, node.params, *limits)
    found = where(fault == "", LeadingPower.of(low, high, 0.0), ANYTHING)
    if node.function and node.function.right == LikePower(1):  # a rounding
        return where(operands[0].degree > growth.SAME_DEGREE, operands[0], found)
    return found


def settled(node: Node, value: LeadingPower) -> Any:
    """A whole number that has only one value left, as a plain array."""
    low, high, _ = value.over(0)
    if np.dtype(node.dtype).kind == "f" or not np.all(high - low < 0.5):
        return value
    return np.broadcast_to(np.round(low).astype(node.dtype), node.shape)


def _compared(node: Node, x: LeadingPower, y: LeadingPower) -> Any:
    gap = _difference(node, x, y)
    holds = where(getattr(operator, node.op)(gap.sign, 0), ONE, ZERO)
    return settled(node, where((gap.sign != 0) | gap.is_zero, holds, _EITHER))


def _selected(node: Node, which: LeadingPower, *cases: LeadingPower) -> Any:
    low, high, _ = which.over(0)
    found, seen = ANYTHING, np.array(False)
    for number, case in enumerate(cases):
        possible = (low < number + 0.5) & (high > number - 0.5)
        if np.any(possible & seen):
            case = where(seen, growth.either(found, case), case)
        found, seen = where(possible, case, found), seen | possible
    return settled(node, found)


def _difference(node: Node, x: LeadingPower, y: LeadingPower) -> LeadingPower:
    """A score that is clearly the largest of its group, less that group's maximum, is 0."""
    gap = ZERO if node.inputs[0] is node.inputs[1] else x - y
    if (maximum := own_maximum(node)) is None:
        return gap
    groups, close = maximum.view.index, np.broadcast_to(gap.sign == 0, node.shape)
    alone = np.bincount(groups.ravel(), close.ravel())[groups] == 1
    # A path could outgrow a mask such as −1e9, which is meant to hold: that proves nothing.
    return where(
        close & (unmasked(node)[1] <= UNDERFLOW), ANYTHING, where(close & alone, ZERO, gap)
    )


def _of_truths(node: Node, x: LeadingPower) -> Any:
    reduce = np.max if node.op == "reduce_or" else np.min
    if node.dtype != bool:
        raise Unknown(f"no leading term for '{node.op}' of {node.dtype}")
    ends = (np.broadcast_to(end, node.inputs[0].shape) for end in x.over(0)[:2])
    low, high = (reduce(end, tuple(node.params["axes"])) for end in ends)
    return settled(node, LeadingPower.of(low, high, 0.0))


def _position(node: Node, x: LeadingPower) -> Any:
    """The position of a clear winner, or else the range of all positions."""
    (axis,), x = node.params["axes"], x if node.op == "argmax" else -x
    shape = node.inputs[0].shape
    top = growth.monotone(lambda v: np.broadcast_to(v, shape).max(axis, keepdims=True), [x], 1)
    close = np.broadcast_to((x - top).sign == 0, shape)
    if np.all(close.sum(axis) == 1):
        return close.argmax(axis).astype(node.dtype)
    return LeadingPower.of(0.0, shape[axis] - 1.0, 0.0)


def _is_finite(node: Node, x: LeadingPower) -> Any:
    return settled(node, where(x.degree < np.inf, ONE, _EITHER))


_OTHERS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(_COMPARISONS, _compared),
    **dict.fromkeys(["argmax", "argmin"], _position),
    **dict.fromkeys(["reduce_and", "reduce_or"], _of_truths),
    "is_finite": _is_finite,
    "select_n": _selected,
    "sub": _difference,
}
