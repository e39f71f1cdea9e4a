"""One operation at one point. Real values are `Wide`; whole numbers and flags stay ordinary."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import jax.numpy as jnp
import numpy as np

from bnnprior.graph.functions import LikeLogarithm
from bnnprior.graph.likelihoods import unrepeated
from bnnprior.graph.nodes import Node
from bnnprior.tails.rays import arrays, wide
from bnnprior.tails.rays.wide import LOST, Wide


class Lost(ArithmeticError):
    """The point leaves what the arithmetic can follow."""


def is_a_maximum_with(node: Node, term: Node) -> bool:
    """Whether it is the largest of some values that include the term's, as in a softmax."""
    node = unrepeated(node)
    if node.op not in ("max", "select_n"):
        return node.op == "reduce_max"
    if node.op == "max" and unrepeated(term) in map(unrepeated, node.inputs):
        return True
    return any(is_a_maximum_with(operand, term) for operand in node.inputs)


def is_real(node: Node) -> bool:
    return bool(jnp.issubdtype(node.dtype, jnp.floating))


def _power(base: Wide, exponent: Wide) -> Wide:
    return base ** exponent.value.round(12)


_REAL: dict[str, Callable[..., Wide]] = {
    "abs": abs,
    "add": Wide.__add__,
    "add_any": Wide.__add__,
    "clamp": lambda low, x, high: wide.minimum(wide.maximum(x, low), high),
    "div": lambda a, b: a * b**-1,
    "max": wide.maximum,
    "min": wide.minimum,
    "mul": Wide.__mul__,
    "neg": Wide.__neg__,
    "pow": _power,
    "sub": Wide.__sub__,
}


def at_point(node: Node, operands: Sequence[Any]) -> Any:
    if not is_real(node):
        return _whole(node, operands)
    op, operation, x = node.op, node.operation, operands[0]
    if op in _REAL:
        return _REAL[op](*map(_as_wide, operands))
    if node.power is not None:
        return x**node.power
    if function := node.function:
        result = wide.applied(function, _as_wide(x))
        # The logarithm of what overflowed, or underflowed, is a number that was not kept.
        may_lose = bool(function.poles) or isinstance(function.right, LikeLogarithm)
        return wide.where(result.log == np.inf, LOST, result) if may_lose else result
    if node.is_copy:
        return _as_wide(x)
    if op == "select_n":
        cases = enumerate(operands[2:], start=1)
        return reduce(
            lambda kept, case: wide.where(x == case[0], case[1], kept), cases, operands[1]
        )
    if operation.kind == "movement":
        return arrays.moved(node, operands)
    if operation.kind == "ordering":
        return _in_order(node, operands)
    if operation.is_extreme:
        return arrays.ordered(node, operands)
    if op == "reduce_sum":
        return arrays.spread(x, node.inputs[0].shape).sum(node.params["axes"])
    if op in ("reduce_prod", "cumprod"):
        return product(node, x)
    if operation.is_sum and len(operands) == 3:
        return arrays.linear(node, operands[::2], operands[1])
    if node.is_product or operation.is_sum:
        return arrays.linear(node, [*map(_as_wide, operands)])
    result = arrays.plainly(node, [*map(_ordinary, operands)])
    return Wide.of(np.where(np.isfinite(result), result, np.nan))


def product(node: Node, x: Wide) -> Wide:
    x = arrays.spread(x, node.inputs[0].shape)
    if node.op == "reduce_prod":
        axes = node.params["axes"]
        return Wide(x.sign.prod(axes).astype(np.int8), x.log.sum(axes))
    axis = node.params["axis"]
    turn = (lambda a: np.flip(a, axis)) if node.params["reverse"] else np.asarray
    return Wide(turn(x.sign).cumprod(axis).astype(np.int8), turn(x.log).cumsum(axis)).map(turn)


def _whole(node: Node, operands: Sequence[Any]) -> Any:
    reals = [x for x in operands if isinstance(x, Wide)]
    if reals and (node.op in ("argmax", "argmin") or node.operation.kind == "ordering"):
        return arrays.plainly(node, _ranked(node, operands))
    if reals and (compares := node.operation.compares):
        return compares(_sign_of_difference(node, *reals), 0)
    if node.op == "is_finite":
        _require_known(np.where(reals[0].log == np.inf, np.nan, reals[0].log))
        return np.ones((), bool)
    if reals and node.op == "convert_element_type" and node.dtype == bool:
        _require_known(reals[0].log)
        return reals[0].sign != 0
    ordinary = [*map(_ordinary, operands)]
    _require_known(*(x for x, was in zip(ordinary, operands, strict=True) if x is not was))
    if node.is_elementwise and reals:  # a cast must not turn exp(log(3)) into 2
        ordinary = [x.round(11) for x in ordinary]
    return arrays.plainly(node, ordinary)


def _sign_of_difference(node: Node, a: Wide, b: Wide) -> np.ndarray:
    _require_known(a.log, b.log)
    ties, (left, right) = a.ties(b), node.inputs
    if left is not right and np.any(ties & (a.log > wide.HUGE)):  # they may differ by a remainder
        raise Lost
    return np.where(ties, 0, np.where(a > b, 1, -1))


def _ranked(node: Node, operands: Sequence[Any]) -> list[Any]:
    def ranks(x: Wide, of: Node) -> np.ndarray:
        _require_known(x.log)
        return arrays.spread(x, of.shape).ranks()

    pairs = zip(operands, node.inputs, strict=True)
    return [ranks(x, of) if isinstance(x, Wide) else x for x, of in pairs]


def _in_order(node: Node, operands: Sequence[Any]) -> Wide:
    """The values that have the ranks which the operation gives."""
    ranked, shape = _ranked(node, operands), node.inputs[node.output].shape
    ranks, holders = np.unique(ranked[node.output], return_index=True)
    chosen = holders[np.searchsorted(ranks, arrays.plainly(node, ranked))]
    return arrays.spread(operands[node.output], shape).map(lambda part: part.ravel()[chosen])


def _as_wide(x: Any) -> Wide:
    return x if isinstance(x, Wide) else Wide.of(x)


def _ordinary(x: Any) -> Any:
    return wide.ordinary(x) if isinstance(x, Wide) else x


def _require_known(*values: Any) -> None:
    if any(np.isnan(value).any() for value in values):
        raise Lost
