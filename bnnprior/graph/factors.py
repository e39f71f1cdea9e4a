"""Telling a factor that sets the network against data from one that shapes the prior."""

from collections.abc import Iterator, Sequence

import numpy as np

from bnnprior.graph.axes import is_of_a_weight
from bnnprior.graph.flatten import expression
from bnnprior.graph.nodes import Node, ancestors


def reads_data(terms: Sequence[Node]) -> bool:
    """Whether, after the last layer, a row's value meets a constant that differs by row."""
    layers = {node for node in ancestors(terms) if node.is_product and _has_rows(node)}
    steps = (node for node in ancestors(terms, stop=layers) if node.is_random)
    return any(any(_meetings(node)) for node in steps)


def _has_rows(node: Node) -> bool:
    return node.is_random and any(_is_rows(node, axis) for axis in range(len(node.shape)))


def _is_rows(node: Node, axis: int) -> bool:
    return node.shape[axis] > 1 and node.op != "sample" and not is_of_a_weight(node, axis)


def _meetings(node: Node) -> Iterator[bool]:
    random = [operand for operand in node.inputs if operand.is_random]
    for constant in (operand for operand in node.inputs if not operand.is_random):
        value = constant.compact
        if node.op == "gather" or node.is_product:  # some rows picked, or a weighted sum of them
            yield np.ptp(value.astype(float)) > 0 and any(map(_has_rows, random))
        elif node.is_elementwise:
            varying = [a for a in range(value.ndim) if np.any(value != value.take([0], a))]
            yield any(_is_rows(each, axis) for each in random if each.shape for axis in varying)


def summands(total: Node, may_split: bool = True) -> Iterator[Node]:
    """The arrays that add up to a factor, which its author may have summed over the rows."""
    if may_split and total.op == "reduce_sum" and not total.shape:
        yield from summands(total.inputs[0])
    elif may_split and total.op in ("add", "sub") and not total.shape:
        first, second = total.inputs
        yield from summands(first)
        yield from (part if total.op == "add" else _times(part, -1.0) for part in summands(second))
    elif may_split and total.op == "neg":
        yield from (_times(part, -1.0) for part in summands(total.inputs[0]))
    elif may_split and total.op in ("mul", "div") and (by := _constant_in(total)) is not None:
        (rest,) = (operand for operand in total.inputs if operand.is_random)
        yield from (_times(part, by) for part in summands(rest))
    else:
        yield total


def _constant_in(product: Node) -> float | None:
    """The number that a scalar is multiplied by."""
    first, second = product.inputs
    if product.shape or first.is_random == second.is_random:
        return None
    if product.op == "mul":
        return float((second if first.is_random else first).constant)
    return 1 / float(second.constant) if first.is_random else None


def _times(part: Node, by: float) -> Node:
    return expression(lambda values: by * values, part)
