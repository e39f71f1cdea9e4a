"""Logarithms of exponentials, written so that nothing overflows between the two."""

import jax
import jax.numpy as jnp

from bnnprior.graph.flatten import expression
from bnnprior.graph.model import Graph, Renamed
from bnnprior.graph.nodes import Node


def with_stable_logarithms(graph: Graph) -> Graph:
    def swap(node: Node, now: Renamed) -> Node | None:
        if node.op not in ("log", "log1p") or not node.is_random:
            return None
        inner = _logarithm(now(node.inputs[0]))
        return inner and (inner if node.op == "log" else expression(jax.nn.softplus, inner))

    return graph.replaced(swap)


def _logarithm(node: Node) -> Node | None:
    """That of a sum of exponentials and positive constants, or None for anything else."""
    if not node.is_random:
        return expression(jnp.log, node) if (node.compact > 0).all() else None
    if node.op == "exp":
        return node.inputs[0]
    if node.op == "logistic":
        return expression(jax.nn.log_sigmoid, *node.inputs)
    if node.op == "cosh":
        return expression(
            lambda x: abs(x) + jnp.log1p(jnp.exp(-2 * abs(x))) - jnp.log(2.0), *node.inputs
        )
    if node.op == "add" and (a := _logarithm(node.inputs[0])) and (b := _logarithm(node.inputs[1])):
        return expression(jnp.logaddexp, a, b)
    return None
