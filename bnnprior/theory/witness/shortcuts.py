"""The commonest operations in NumPy. JAX would compile each new shape, and copy its operands."""

import math
from typing import Any

import numpy as np

from bnnprior.graph.axes import roles_in
from bnnprior.graph.nodes import Node


def applied(node: Node, operands: list[np.ndarray]) -> np.ndarray:
    if node.op in _SHORTCUTS:
        return _SHORTCUTS[node.op](node, *operands)
    return np.asarray(node.apply(operands))


def _broadcast(node: Node, x: np.ndarray) -> np.ndarray:
    added = [a for a in range(len(node.shape)) if a not in node.params["broadcast_dimensions"]]
    return np.broadcast_to(np.expand_dims(x, added), node.shape)


def _dot(node: Node, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    def stacked(array: np.ndarray, *groups: tuple[int, ...]) -> np.ndarray:
        sizes = [math.prod(array.shape[axis] for axis in group) for group in groups]
        return array.transpose(sum(groups, ())).reshape(sizes)

    left, right = roles_in(node)
    product = stacked(x, *left) @ stacked(y, right.batch, right.summed, right.own)
    return product.reshape(node.shape)


def _slice(node: Node, x: np.ndarray) -> np.ndarray:
    starts, stops = node.params["start_indices"], node.params["limit_indices"]
    return x[tuple(map(slice, starts, stops, node.params["strides"] or [1] * x.ndim))]


_SHORTCUTS: dict[str, Any] = {
    "broadcast_in_dim": _broadcast,
    "concatenate": lambda node, *parts: np.concatenate(parts, node.params["dimension"]),
    "dot_general": _dot,
    "reduce_sum": lambda node, x: x.sum(tuple(node.params["axes"])),
    "reshape": lambda node, x: x.transpose(node.params["dimensions"] or range(x.ndim)).reshape(
        node.shape
    ),
    "slice": _slice,
    "squeeze": lambda node, x: x.reshape(node.shape),
    "transpose": lambda node, x: x.transpose(node.params["permutation"]),
    "unstack": lambda node, x: np.moveaxis(x, node.params["axis"], 0)[node.output],
}
