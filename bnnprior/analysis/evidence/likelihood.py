"""The log likelihood of some rows, as a function of their predictors, with its derivatives."""

from collections.abc import Sequence
from copy import copy
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bnnprior.analysis.evidence.coordinates import KnobSpace
from bnnprior.analysis.evidence.roles import Roles
from bnnprior.graph.axes import row_axis
from bnnprior.graph.model import Graph, Window
from bnnprior.graph.nodes import KEY, Node, evaluate
from bnnprior.graph.programs import compiled
from bnnprior.graph.rewrites.cut import Rows, cut, whole

_PASSES = 500  # of a usual search
_NO_KEY = np.zeros(2, np.uint32)
_OFF_ZERO = 1e-100  # stable formulas branch at 0, where JAX then gets their derivatives wrong


class Derivatives(NamedTuple):
    """Of the log likelihood, at predictors of shape `(row, column)`.

    Attributes:
        curvature: Minus the second derivatives within each row, as `(row, column, column)`.
    """

    value: float
    slope: np.ndarray
    curvature: np.ndarray


def row_window(node: Node, axis: int | None, rows: Rows) -> Window:
    chosen = range(len(rows.chosen))
    return tuple(chosen if at == axis else stretch for at, stretch in enumerate(whole(node)))


def as_columns(arrays: Sequence[jax.Array], axes: Sequence[Any]) -> jax.Array:
    """The predictors side by side, with a row for each row of the data."""
    by_row = [jnp.moveaxis(array, axis, 0) for array, axis in zip(arrays, axes, strict=True)]
    return jnp.concatenate([array.reshape(len(array), -1) for array in by_row], 1)


class Likelihood:
    """Only those terms count that read no other rows than the chosen ones."""

    def __init__(self, graph: Graph, roles: Roles, coordinates: KnobSpace, rows: Rows) -> None:
        self._coordinates, self._rows, self._predictors = coordinates, rows, roles.predictors
        self._axes: list[Any] = [row_axis(node, rows.total) for node in roles.predictors]
        self._sites = [name for name, parts in roles.terms.items() for _ in parts]
        terms = {str(i): node for i, node in enumerate(sum(roles.terms.values(), []))}  # noqa: RUF017
        operands = {
            node: Node("operand", node.shape, (), frozenset([KEY]), {"at": i}, dtype=node.dtype)
            for i, node in enumerate(roles.predictors)
        }
        windows = {
            name: row_window(node, 0 if node.shape[:1] == (rows.total,) else None, rows)
            for name, node in terms.items()
        }
        apart = graph.only(terms).replaced(lambda node, _: operands.get(node))
        self._graph = cut(apart, windows, shrink=False, rows=rows)
        self.shape = len(rows.chosen), sum(node.size for node in roles.predictors) // rows.total
        self._kept = [np.ones(node.shape, bool) for node in self._graph.outputs.values()]
        self._slopes = compiled(jax.value_and_grad(self._total, (0, 1)))
        self._derivatives = compiled(self._with_curvature, _PASSES)
        self._pull_back = compiled(jax.grad(self._contracted, (0, 1)), _PASSES)
        self._at_many = compiled(
            jax.vmap(jax.value_and_grad(self._total, (0, 1)), (0, None, None)), _PASSES
        )

    def leave_out_other_rows(self, predictors: np.ndarray, point: np.ndarray) -> None:
        """A term that could not be cut to the rows may read others, which NaN there reveals."""
        plain, tainted = (
            self._derivatives(predictors, point, self._kept, np.array(others))[0]
            for others in (0.0, np.nan)
        )
        self._kept = [np.isnan(a) == np.isnan(b) for a, b in zip(plain, tainted, strict=True)]

    def of_site(self, name: str) -> "Likelihood":
        alone = copy(self)
        alone._kept = [
            kept & (site == name) for kept, site in zip(self._kept, self._sites, strict=True)
        ]
        return alone

    def slopes(self, predictors: np.ndarray, point: np.ndarray) -> list[np.ndarray]:
        """The value, and its gradients in the predictors and in the point."""
        return [*map(np.asarray, jax.tree.leaves(self._slopes(predictors, point, self._kept)))]

    def derivatives(self, predictors: np.ndarray, point: np.ndarray) -> Derivatives:
        _, value, slope, curvature = self._derivatives(predictors, point, self._kept, np.zeros(()))
        return Derivatives(float(value), np.asarray(slope), np.asarray(curvature))

    def curvature_along(
        self, predictors: np.ndarray, point: np.ndarray, direction: np.ndarray
    ) -> np.ndarray:
        """Minus the whole Hessian times the direction, whether or not rows are independent."""

        def along(at: jax.Array, point: jax.Array, kept: Any, direction: jax.Array) -> jax.Array:
            slope = jax.grad(lambda at: self._total(at, point, kept))
            return -jax.jvp(slope, [at], [direction])[1]

        return np.asarray(compiled(along)(predictors, point, self._kept, direction))

    def pull_back(
        self, predictors: np.ndarray, point: np.ndarray, weights: Derivatives
    ) -> tuple[np.ndarray, np.ndarray]:
        """The gradient of a weighted sum of `derivatives`, in the predictors and in the point."""
        by_predictors, by_point = self._pull_back(
            predictors, point, self._kept, jax.tree.map(np.asarray, weights)
        )
        return np.asarray(by_predictors), np.asarray(by_point)

    def at_many(self, predictors: np.ndarray, point: np.ndarray) -> list[np.ndarray]:
        """`slopes` for a stack of predictors."""
        return [*map(np.asarray, jax.tree.leaves(self._at_many(predictors, point, self._kept)))]

    def _terms(self, predictors: jax.Array, point: jax.Array, others: Any) -> list[jax.Array]:
        widths = [node.size // self._rows.total for node in self._predictors]
        columns, given = jnp.split(predictors + _OFF_ZERO, np.cumsum(widths)[:-1], 1), {}
        for node in self._graph.nodes:
            if node.op != "operand":
                continue
            values, axis = columns[node.params["at"]], self._axes[node.params["at"]]
            if node.shape[axis] > len(values):
                filled = jnp.full((node.shape[axis], values.shape[1]), others)
                values = filled.at[self._rows.chosen].set(values)
            rest = (*node.shape[:axis], *node.shape[axis + 1 :])
            given[node] = jnp.moveaxis(values.reshape(-1, *rest), 0, axis).astype(node.dtype)
        outputs = [*self._graph.outputs.values()]
        return evaluate(outputs, self._coordinates.values(point), _NO_KEY, given)

    def _total(self, predictors: jax.Array, point: jax.Array, kept: list[jax.Array]) -> jax.Array:
        terms = zip(self._terms(predictors, point, 0.0), kept, strict=True)
        return jnp.asarray(sum(jnp.sum(jnp.where(keep, term, 0.0)) for term, keep in terms))

    def _with_curvature(
        self, predictors: jax.Array, point: jax.Array, kept: list[jax.Array], others: Any
    ) -> tuple[Any, ...]:
        """Rows are independent, so one derivative along a whole column serves them all."""
        (value, slope), along = jax.linearize(
            lambda at: jax.value_and_grad(self._total)(at, point, kept), predictors
        )
        columns = jnp.eye(self.shape[1])[:, None] + jnp.zeros(self.shape)
        curvature = -jax.vmap(along, out_axes=-1)(columns)[1]
        return self._terms(predictors, point, others), value, slope, curvature

    def _contracted(
        self, predictors: jax.Array, point: jax.Array, kept: list[jax.Array], weights: Derivatives
    ) -> jax.Array:
        _, *parts = self._with_curvature(predictors, point, kept, 0.0)
        return jnp.asarray(sum(jnp.sum(a * b) for a, b in zip(parts, weights, strict=True)))
