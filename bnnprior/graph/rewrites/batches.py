"""A model at new inputs, with the batch statistics that it has at its data.

A model may standardise over its rows, in JAX or already in NumPy. Traced at other inputs it would
use their mean and spread, and so be another function than the one that is fitted.
"""

from collections.abc import Iterator

import numpy as np

from bnnprior.graph.model import Graph, Renamed
from bnnprior.graph.nodes import Node, as_node, walk


class OtherFunction(ValueError):
    """The model depends on its batch in a way that cannot be carried over."""


def with_statistics_of(graph: Graph, at_data: Node, shared: tuple[np.ndarray, np.ndarray]) -> Graph:
    """The graph's one output, with all that has no rows computed as for `at_data`.

    Args:
        at_data: The same output in the model's graph at the data, which have another length.
        shared: Where some inputs that both batches hold lie in the new one, and in the data.
    """
    (output,) = graph.outputs.values()
    twins = dict(_pairs(output, at_data))
    samples = {node.params["site"]: node for node in graph.nodes if node.op == "sample"}

    def carried_over(twin: Node, now: Renamed) -> Node:
        def rebuilt(node: Node, operands: list[Node]) -> Node:
            if node.op != "sample":
                return node.on(operands) if operands else node
            own = samples.get(node.params["site"])
            if own is None or own.shape != node.shape:
                raise OtherFunction
            return now(own)

        return walk([twin], rebuilt)[twin]

    def swap(node: Node, now: Renamed) -> Node | None:
        if (twin := twins.get(node)) is None:
            return None
        if not node.is_random:
            return _constant_like(node, twin, shared)
        pools_rows = node.shape == twin.shape and any(
            mine.shape != theirs.shape
            for mine, theirs in zip(node.inputs, twin.inputs, strict=False)
        )
        return carried_over(twin, now) if pools_rows and node.op != "sample" else None

    return graph.replaced(swap)


def _pairs(new: Node, old: Node) -> Iterator[tuple[Node, Node]]:
    """The nodes that stand at the same place, as far back as the two graphs are alike."""
    pending, seen = [(new, old)], set()
    while pending:
        new, old = pending.pop()
        if new in seen or len(new.shape) != len(old.shape) or new.is_random != old.is_random:
            continue
        seen.add(new)
        if np.count_nonzero(np.not_equal(new.shape, old.shape)) > 1:  # each row meets all others
            raise OtherFunction
        yield new, old
        is_alike = new.op == old.op and len(new.inputs) == len(old.inputs)
        if new.is_random and new.op != "sample" and is_alike:
            pending += zip(new.inputs, old.inputs, strict=True)


def _constant_like(new: Node, old: Node, shared: tuple[np.ndarray, np.ndarray]) -> Node | None:
    """One with rows is scaled and moved, column by column, to agree at the shared inputs."""
    if not np.issubdtype(new.dtype, np.floating):
        return None
    if new.shape == old.shape:
        return None if np.array_equal(new.compact, old.compact) else as_node(old.constant)
    axis = int(np.argmax(np.not_equal(new.shape, old.shape)))
    if new.compact.shape[axis] == 1:
        is_same = np.array_equal(new.compact, old.compact)
        return None if is_same else as_node(np.broadcast_to(old.compact, new.shape))
    here, there, total = *shared[:2], int(shared[0].max(initial=-1)) + 1
    if not len(here) or new.shape[axis] < total:
        return None
    mine, theirs = new.constant.take(here, axis), old.constant.take(there, axis)
    if np.allclose(mine, theirs):
        return None
    origin, target = mine.mean(axis, keepdims=True), theirs.mean(axis, keepdims=True)
    spread = np.sum((mine - origin) ** 2, axis, keepdims=True)
    slope = np.sum((mine - origin) * (theirs - target), axis, keepdims=True)
    slope = np.divide(slope, spread, out=np.ones_like(slope), where=spread > 0)
    if not np.allclose(target + slope * (mine - origin), theirs, 1e-4, 1e-4 * np.abs(theirs).max()):
        raise OtherFunction
    return as_node((target + slope * (new.constant - origin)).astype(new.dtype))
