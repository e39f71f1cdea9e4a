"""Logarithms and shares of exponentials, written so that nothing overflows on the way."""

from functools import partial

import jax
import jax.numpy as jnp

from bnnprior.graph.flatten import expression
from bnnprior.graph.model import Graph, Renamed
from bnnprior.graph.nodes import Node
from bnnprior.tails.rays.point import is_a_maximum_with


def with_stable_logarithms(graph: Graph) -> Graph:
    def swap(node: Node, now: Renamed) -> Node | None:
        if node.op == "div" and (axes := _axes_of_shares(*node.inputs)):
            return expression(partial(jax.nn.softmax, axis=axes), now(node.inputs[0].inputs[0]))
        if node.op not in ("log", "log1p") or not node.is_random:
            return None
        inner = _logarithm(now(node.inputs[0]))
        return inner and (inner if node.op == "log" else expression(jax.nn.softplus, inner))

    return graph.replaced(swap)


def _axes_of_shares(terms: Node, divisor: Node) -> tuple[int, ...]:
    """The axes of a softmax that is written exp(x) / Σ exp(x), with no maximum taken off."""
    total = divisor
    while total.op in ("broadcast_in_dim", "reshape") and total.size == total.inputs[0].size:
        total = total.inputs[0]
    if terms.op != "exp" or total.op != "reduce_sum" or total.inputs[0] is not terms:
        return ()
    axes, exponent = total.params["axes"], terms.inputs[0]
    kept = tuple(1 if axis in axes else size for axis, size in enumerate(terms.shape))
    is_aligned = divisor.shape == kept or divisor.size == 1
    is_stable = exponent.op == "sub" and is_a_maximum_with(*exponent.inputs[::-1])
    return axes if terms.is_random and is_aligned and not is_stable else ()


def _logarithm(node: Node) -> Node | None:
    """The logarithm of sums and products of exponentials and positive constants; else None."""
    if not node.is_random:
        return expression(jnp.log, node) if (node.compact > 0).all() else None
    if node.op == "exp":
        return node.inputs[0]
    if (node.operation.reshapes or node.op == "abs") and (inner := _logarithm(node.inputs[0])):
        return inner if node.op == "abs" else node.on([inner])
    if node.op == "reduce_sum" and (inner := _logarithm(node.inputs[0])):
        return expression(partial(_log_sum_exp, axes=node.params["axes"]), inner)
    if node.op in ("mul", "div") and all(parts := [*map(_logarithm, node.inputs)]):
        return expression(jnp.add if node.op == "mul" else jnp.subtract, *filter(None, parts))
    if node.op == "logistic":
        return expression(jax.nn.log_sigmoid, *node.inputs)
    if node.op == "cosh":
        return expression(
            lambda x: abs(x) + jnp.log1p(jnp.exp(-2 * abs(x))) - jnp.log(2.0), *node.inputs
        )
    if node.op == "add" and (a := _logarithm(node.inputs[0])) and (b := _logarithm(node.inputs[1])):
        return expression(jnp.logaddexp, a, b)
    return None


def _log_sum_exp(x: jax.Array, axes: tuple[int, ...]) -> jax.Array:
    """The limits change no value, but intervals would not find them."""
    terms = jnp.exp(jnp.minimum(x - x.max(axes, keepdims=True), 0))
    return x.max(axes) + jnp.log(jnp.maximum(terms.sum(axes), 1))
