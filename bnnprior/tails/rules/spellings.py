"""Operations that need no rule of their own, because they can be written with simpler ones."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import erfc

from bnnprior.graph.flatten import expression
from bnnprior.graph.nodes import Node
from bnnprior.graph.rewrites.solves import inverse_in
from bnnprior.tails.rules.arrays import derived
from bnnprior.tails.rules.steps.exponentials import own_maximum
from bnnprior.tails.rules.steps.views import View, as_power


def spelt_out(node: Node) -> Node | None:
    """Another node with the same values."""
    if len(operands := node.calls.get("ndtr", ())) == 1:  # JAX computes it by polynomial fits
        return expression(lambda x: erfc(-x * 0.5**0.5) / 2, *operands)
    return _SPELLINGS[node.op](node) if node.op in _SPELLINGS else None


def _truncated(x: jax.Array) -> jax.Array:
    return jnp.where(x < 0, jnp.ceil(x), jnp.floor(x))


def _cast(node: Node) -> Node | None:
    """As in exact arithmetic, unless the type is so narrow that its range is the point."""
    if node.is_copy:
        return None
    if node.dtype == bool:
        return expression(lambda x: x != 0, *node.inputs)
    if not jnp.issubdtype(node.dtype, jnp.integer):
        return None
    limits = np.iinfo(node.dtype)
    if limits.bits < 32:
        return expression(lambda x: jnp.clip(_truncated(x), limits.min, limits.max), *node.inputs)
    return expression(lambda x: _truncated(x if limits.min else jnp.maximum(x, 0)), *node.inputs)


def _quotient(node: Node) -> Node | None:
    if not jnp.issubdtype(node.dtype, jnp.integer):
        return None
    return expression(lambda x, y: _truncated(x.astype(float) / y.astype(float)), *node.inputs)


def _product(node: Node) -> Node:
    def halved(x: jax.Array) -> jax.Array:
        axes = node.params["axes"]
        x, odd = jnp.moveaxis(x, axes, range(len(axes))).reshape(-1, *node.shape), []
        while len(x) > 1:
            odd += [x[-1]] * (len(x) % 2)
            x = x[: len(x) // 2] * x[len(x) // 2 : len(x) // 2 * 2]
        return jax.tree.reduce(jnp.multiply, [*odd, *x]) if len(x) else jnp.ones(node.shape)

    return expression(halved, *node.inputs)


def _running_product(node: Node) -> Node:
    axis, way = node.params["axis"], -1 if node.params["reverse"] else 1

    def doubled(x: jax.Array) -> jax.Array:
        x, reach = jnp.moveaxis(x, axis, 0)[::way], 1
        while reach < len(x):
            x, reach = jnp.concatenate([x[:reach], x[reach:] * x[:-reach]]), 2 * reach
        return jnp.moveaxis(x[::way], 0, axis)

    return expression(doubled, *node.inputs)


def _log_of_exponentials(node: Node) -> Node | None:
    """The logarithm of a sum or mean of exponentials, written plainly."""
    total, power, factor = as_power(View(node.inputs[0]), 1)
    if total.op != "reduce_sum" or (term := total.node.inputs[0]).op != "exp" or power != 1:
        return None
    in_order = np.array_equal(total.index.ravel(), np.arange(total.node.size))
    if own_maximum(term.inputs[0]) or not in_order:
        return None

    def stable(x: jax.Array) -> jax.Array:
        return jax.nn.logsumexp(x, total.node.params["axes"]).reshape(node.shape) + np.log(factor)

    return expression(stable, term.inputs[0])


def _solved(node: Node) -> Node | None:
    if (inverse := inverse_in(node)) is None:
        return None
    low, high = inverse.matrix - inverse.rounding, inverse.matrix + inverse.rounding
    return inverse.applied(derived("enclosure", low.shape, [], low=low, high=high), node.inputs[-1])


_SPELLINGS: dict[str, Callable[[Node], Node | None]] = {
    "convert_element_type": _cast,
    "cumprod": _running_product,
    "custom_linear_solve": _solved,
    "div": _quotient,
    "log": _log_of_exponentials,
    "reduce_prod": _product,
    "triangular_solve": _solved,
}
