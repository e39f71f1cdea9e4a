"""Drawing only those rows of an embedding that the input looks up."""

import numpy as np

from bnnprior.graph.flatten import expression
from bnnprior.graph.layers import is_layer
from bnnprior.graph.model import Graph, Renamed
from bnnprior.graph.nodes import Node, as_node
from bnnprior.graph.rewrites.sites import redrawn
from bnnprior.graph.rewrites.weights import uses_in


def with_looked_up_rows(graph: Graph) -> Graph:
    """The rows of an i.i.d. table are alike, so a smaller table serves, with new numbers."""
    uses = uses_in(graph)

    def swap(node: Node, now: Renamed) -> Node | None:
        if node.op != "gather" or not is_layer(node) or node.inputs[1].is_random:
            return None
        table, indices = node.inputs
        if node.params["dimension_numbers"].start_index_map != (0,):
            return None
        rows, numbers = np.unique(indices.constant, return_inverse=True)
        total = table.shape[0]
        if uses[table] > 1 or not 0 < 2 * len(rows) <= total or rows[0] < 0 or rows[-1] >= total:
            return None

        def at_rows(part: Node) -> Node:
            if part.shape[:1] != (total,):  # it is broadcast
                return now(part)
            shape = len(rows), part.shape[1]
            if uses[part] == 1 and part.is_elementwise:
                return part.on(map(at_rows, part.inputs), shape)
            site = graph.sites[part.params["site"]] if part.op == "sample" else None
            if uses[part] == 1 and site and site.scalar_law:
                return redrawn(site, site.scalar_law, shape)
            return expression(lambda array: array[rows], now(part))

        numbers = numbers.reshape(indices.shape).astype(indices.dtype)
        return node.on([at_rows(table), as_node(numbers)])

    return graph.replaced(swap, "lookup_shortcut")
