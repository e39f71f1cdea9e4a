"""A solve with a constant matrix, as a product with its inverse along one axis."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bnnprior.graph.flatten import expression
from bnnprior.graph.nodes import Node, ancestors
from bnnprior.precision import float64

_MOST_SOLVED = 2e7  # elements, to find an inverse


class Inverse(NamedTuple):
    matrix: np.ndarray
    axis: int

    @property
    def rounding(self) -> np.ndarray:
        """How far each element of the matrix may be off."""
        error = 100 * len(self.matrix) * np.finfo(float).eps * np.linalg.cond(self.matrix)
        return error * np.abs(self.matrix).max() * (self.matrix != 0)

    def applied(self, matrix: Node, operand: Node) -> Node:
        """The solve's result, with this node for the matrix."""
        return expression(lambda a, x: _along(a, x, self.axis), matrix, operand)


def inverse_in(node: Node) -> Inverse | None:
    """None for any other operation, and for a solve that is iterative or has a random matrix."""
    if node.op not in ("triangular_solve", "custom_linear_solve"):
        return None
    *fixed, operand = node.inputs
    is_direct = node.op == "triangular_solve" or any(
        step.op in ("lu", "cholesky") for step in ancestors(fixed)
    )
    is_plain = (operand.shape, operand.dtype) == (node.shape, np.float64)
    if not (is_direct and is_plain) or any(each.is_random for each in fixed):
        return None

    with float64():
        return _inverse(node, fixed)


def _inverse(node: Node, fixed: list[Node]) -> Inverse | None:
    def solve(b: Any) -> jax.Array:
        return node.apply([*(each.constant for each in fixed), b])

    trial = np.random.default_rng(0).normal(size=node.shape)
    solution = np.asarray(solve(trial))
    slack = 1e-10 * np.abs(solution).max()
    for axis, size in enumerate(node.shape):
        if size * node.size > _MOST_SOLVED:
            continue
        others = [a + 1 for a in range(len(node.shape)) if a != axis]
        units = np.broadcast_to(np.expand_dims(np.eye(size), others), (size, *node.shape))
        columns = np.moveaxis(np.asarray(jax.vmap(solve)(units)), axis + 1, 1)
        matrix = columns.reshape(size, size, -1)[..., 0].T
        if np.isfinite(matrix).all() and np.allclose(
            _along(matrix, trial, axis), solution, 0, slack
        ):
            return Inverse(matrix, axis)
    return None


def _along(matrix: Any, x: Any, axis: int) -> jax.Array:
    return jnp.moveaxis(jnp.tensordot(matrix, x, (1, axis)), 0, axis)
