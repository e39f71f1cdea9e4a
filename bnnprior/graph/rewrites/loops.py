"""A long scan is read step by step, but compiled as a loop: unrolled, that would take minutes."""

from functools import partial

from bnnprior.graph.flatten import expressions
from bnnprior.graph.model import Graph, Renamed
from bnnprior.graph.nodes import Node


def rolled(graph: Graph) -> Graph:
    if not any(node.loop for node in graph.nodes):
        return graph
    return graph.replaced(lambda node, now: node.loop and node.loop.on(map(now, node.loop.inputs)))


def unrolled(graph: Graph, thorough: bool = False) -> Graph:
    """`thorough` is that of `Flattened`."""
    results: dict[object, list[Node]] = {}

    def swap(node: Node, now: Renamed) -> Node | None:
        if node.op != "scan" and not (thorough and node.op == "cond"):
            return None
        if (scan := (node.inputs, id(node.params))) not in results:
            run = partial(node.primitive.bind, **node.params)
            results[scan] = expressions(run, *map(now, node.inputs), thorough=thorough)
        return results[scan][node.output]

    return graph.replaced(swap)
