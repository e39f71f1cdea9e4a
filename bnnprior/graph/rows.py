"""Proving that one row of a batch is computed as it would be alone."""

import hashlib
import math
from collections.abc import Hashable

import numpy as np

from bnnprior.graph.axes import origins
from bnnprior.graph.nodes import RESHAPING, Node, is_key

Part = tuple[Node, int | None]  # the row's share of a node along an axis, or all of the node
_TELLING = ("site", "y", "k", "start_indices", "strides", "padding_config")  # parameters


def row_recipe(site: Node, row: int, rows: int) -> bytes:
    """A digest of all that goes into that row of a site: operations, sizes, constants, weights.

    Whatever mixes rows takes in its operands whole, so the digest differs from the single row's.
    """
    parts: dict[Part, list[Part]] = {}
    pending: list[Part] = [(site, 0 if rows > 1 else None)]
    while pending:
        if (part := pending.pop()) not in parts:
            parts[part] = _operands(*part, rows)
            pending += parts[part]

    def size(node: Node, axis: int | None) -> int:
        return node.size // (1 if axis is None else rows)

    digests: dict[Part, bytes] = {}
    for node, axis in sorted(parts, key=lambda part: part[0].order):
        operands = parts[node, axis]
        rowless = axis is not None and all(along is None for _, along in operands)
        if node.is_random and rowless and node.op != "broadcast_in_dim":
            return b"%d of %d" % (row, rows)  # rows are made here, so each has its own weights
        if node.is_random and (node.op in RESHAPING or node.is_copy):  # JAX omits some for one row
            digests[node, axis] = digests[operands[0]]
            continue
        facts: Hashable = (node.op, node.output, *map(node.params.get, _TELLING))
        if not node.is_random:
            facts = _constant(node, axis, row, rows)
        elif node.op == "sample":
            facts = facts, node.shape
        sized = [(digests[operand], size(*operand)) for operand in operands]
        digests[node, axis] = hashlib.blake2b(repr((facts, sized)).encode()).digest()
    return digests[site, 0 if rows > 1 else None]


def _operands(node: Node, axis: int | None, rows: int) -> list[Part]:
    if not node.is_random:
        return []
    sources: list[int | None] = [None] * len(node.inputs)
    if axis is not None and node.op == "reshape" and not node.params["dimensions"]:
        shape, before = node.inputs[0].shape, math.prod(node.shape[:axis])
        fitting = (a for a, n in enumerate(shape) if math.prod(shape[:a]) == before and n > 1)
        sources = [next((a for a in fitting if shape[a] % rows == 0), None)]
    elif axis is not None:
        sources = origins(node).get(axis, sources)
    return [
        (operand, a if a is not None and operand.shape and operand.shape[a] > 1 else None)
        for operand, a in zip(node.inputs, sources, strict=True)
    ]


def _constant(node: Node, axis: int | None, row: int, rows: int) -> bytes:
    if is_key(node.dtype):
        return b"key"
    value = node.compact
    if axis is not None and value.shape[axis] > 1:
        length = value.shape[axis] // rows
        value = value.take(range(row * length, (row + 1) * length), axis)
    # A product's last bits depend on the number of rows that it was computed for.
    parts = np.frexp(np.ravel(value).real.astype(float))
    return hashlib.blake2b(parts[0].astype(np.float32).tobytes() + parts[1].tobytes()).digest()
