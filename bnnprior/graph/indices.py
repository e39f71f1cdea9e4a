"""Look-ups past the end of a table, for which JAX gives the last row or NaN without a word."""

from collections.abc import Iterable

import numpy as np

from bnnprior.findings import Finding
from bnnprior.graph.layers import consumers_in
from bnnprior.graph.nodes import KEY, Node, ancestors


def index_fault(outputs: Iterable[Node]) -> Finding | None:
    """The first constant index behind these nodes that a table of weights lacks."""
    nodes = ancestors(outputs)
    consumers = consumers_in(nodes)

    def is_discarded(node: Node) -> bool:
        """As when an index stands for "no group", and a choice then drops its value."""
        return bool(consumers[node]) and all(
            (after.op == "select_n" and not after.inputs[0].is_random)
            or (after.operation.reshapes and is_discarded(after))
            for after in consumers[node]
        )

    for node in nodes:
        if node.op != "gather" or not _is_unguarded(node) or is_discarded(node):
            continue
        table, indices = node.inputs
        sites = sorted(table.sources - {KEY})
        if indices.is_random or not sites or not indices.size:
            continue
        axes = node.params["dimension_numbers"].start_index_map
        last = np.array([table.shape[a] - node.params["slice_sizes"][a] for a in axes])
        outside = (indices.constant < 0) | (indices.constant > last)
        if outside.any():
            *place, axis = np.argwhere(outside)[0].tolist()
            name = table.params["site"] if table.op == "sample" else sites[-1]
            index = indices.constant[*place, axis]
            return Finding("data.index", name, last=last[axis], position=tuple(place), index=index)
    return None


def _is_unguarded(gather: Node) -> bool:
    """A clip, or a value to fill in, is what the model asked for."""
    mode, filler = gather.params["mode"].name, gather.params["fill_value"]
    return mode == "PROMISE_IN_BOUNDS" or (mode == "FILL_OR_DROP" and not np.isfinite(filler or 0))


def require_valid_indices(outputs: Iterable[Node]) -> None:
    if fault := index_fault(outputs):
        raise ValueError(str(fault))
