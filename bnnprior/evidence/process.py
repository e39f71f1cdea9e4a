"""The mean and covariance of the predictors under the prior: the Gaussian process in its place.

Given the hidden weights, the predictors are affine in the last ones, whose share of the covariance
is then known exactly. So a few draws of the hidden weights do for many of the whole network.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bnnprior.evidence.coordinates import PER_INPUT, VALUE, Coordinates
from bnnprior.evidence.likelihood import as_columns, row_window
from bnnprior.evidence.programs import compiled
from bnnprior.evidence.roles import Roles
from bnnprior.graph.axes import row_axis
from bnnprior.graph.cost import Cost
from bnnprior.graph.keys import KEY_WORDS, draw_words, seed_words
from bnnprior.graph.model import Graph
from bnnprior.graph.nodes import Node, ancestors, evaluate
from bnnprior.graph.rewrites import at_rows
from bnnprior.graph.rewrites.convolutions import without_convolutions
from bnnprior.graph.rewrites.cut import Rows
from bnnprior.graph.rewrites.knobs import FACTOR, SHIFT, Knob, argument, with_knobs
from bnnprior.graph.rewrites.sites import standardised
from bnnprior.priors.anatomy import unwrap

_MOST_FORWARD = 1024  # linear values; for more, a derivative for each row is cheaper


class Network:
    """The graph of the predictors and of some watched layers, at some rows and with its knobs."""

    def __init__(
        self,
        graph: Graph,
        roles: Roles,
        coordinates: Coordinates,
        rows: Rows,
        watched: Mapping[str, Node],
    ) -> None:
        self.coordinates, self.watched = coordinates, list(watched)
        nodes = dict(enumerate([*roles.predictors, *watched.values()]))
        self.axes = [row_axis(node, rows.total) for node in nodes.values()]
        held = {name: replace(graph.sites[name], stream=None) for name in roles.globals}
        graph = replace(graph, sites=graph.sites | held)
        graph = graph.only({str(i): node for i, node in nodes.items()})
        windows = {str(i): row_window(node, self.axes[i], rows) for i, node in nodes.items()}
        self._knobs = {
            knob: argument(coordinates.setting(np.zeros(coordinates.size), knob).shape)
            for knob in coordinates.of_kind(FACTOR, SHIFT)
            if knob.site in graph.sites and knob.site not in held
        }
        self.graph = standardised(with_knobs(at_rows(graph, windows, rows), self._knobs))
        self.outputs, self.count = [*self.graph.outputs.values()], len(roles.predictors)
        read = {node.params["site"] for node in ancestors(self.outputs) if node.op == "sample"}
        self.linear = [self.graph.sites[name] for name in roles.linear if name in read]
        self.drawn = sorted(read - {*roles.linear, *held})
        self.has_key = any(node.op == "key" for node in ancestors(self.outputs))
        self.cost = Cost.of(self.outputs)
        self.reads = coordinates.mask(
            [
                *self._knobs,
                *coordinates.of_kind(PER_INPUT),
                *(Knob(n, VALUE) for n in read & {*held}),
            ]
        )

    @property
    def linear_size(self) -> int:
        return sum(site.node.size for site in self.linear)

    def __call__(
        self, point: jax.Array, drawn: Mapping[str, jax.Array], words: jax.Array, linear: jax.Array
    ) -> tuple[jax.Array, list[jax.Array]]:
        """The predictors and the watched layers. `linear` has mean 0 and variance 1 throughout."""
        samples = {**drawn, **self.coordinates.values(point)}
        ends = np.cumsum([site.node.size for site in self.linear])
        for site, standard in zip(self.linear, jnp.split(linear, ends[:-1]), strict=False):
            law = unwrap(site.fixed_distribution())
            samples[site.name] = law.mean + jnp.sqrt(law.variance) * standard.reshape(
                site.node.shape
            )
        given = {node: self.coordinates.setting(point, knob) for knob, node in self._knobs.items()}
        values = evaluate(self.outputs, samples, words, given)
        axes = self.axes[: self.count]
        watched = [
            as_columns([value], [axis]) if axis is not None else value.reshape(1, -1)
            for value, axis in zip(values[self.count :], self.axes[self.count :], strict=True)
        ]
        return as_columns(values[: self.count], axes).astype(float), watched


class Moments(NamedTuple):
    """Attributes:
    mean: `(row, column)`.
    covariance: Over the rows if the columns are alike, and else over all rows and columns.
    features: `(draw, feature, value)`; the covariance is the sum of their outer products.
    watched: For each such layer, its mean square and the part of that which varies by row.
    pull_back: From gradients in the mean and the covariance, to the gradient in the point and each
        draw's part in the latter's.
    """

    mean: np.ndarray
    covariance: np.ndarray
    watched: dict[str, np.ndarray]
    shares: np.ndarray
    pull_back: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


class Process:
    """The draws stay the same, so the moments are a smooth function of the point.

    Attributes:
        columns_are_alike: They are independent, and have one covariance.
    """

    def __init__(
        self, network: Network, drawn: Mapping[str, np.ndarray], draws: int, seed: Any
    ) -> None:
        self.network, self.draws, self.columns_are_alike = network, draws, False
        self._basis: np.ndarray | None = None
        self._features_per_column = 0
        with jax.enable_x64(True):
            self._drawn = jax.device_put(
                (dict(drawn), draw_words(seed_words(seed), np.arange(draws)))
            )
            one = jax.tree.map(lambda a: jax.ShapeDtypeStruct(a.shape[1:], a.dtype), self._drawn[0])
            zeros = np.zeros(network.coordinates.size), np.zeros(network.linear_size)
            closed, shapes = jax.make_jaxpr(network, return_shape=True)(
                zeros[0], one, KEY_WORDS, zeros[1]
            )
        self.shape = shapes[0].shape
        self._run = partial(jax.core.eval_jaxpr, without_convolutions(closed.jaxpr), closed.consts)
        self._forward = compiled(
            lambda point, *rest: jax.vjp(lambda at: self._all(at, *rest), point, has_aux=True)
        )
        self._backward = compiled(lambda pull_back, cotangents: pull_back(cotangents)[0])
        self._last: tuple[bytes, Moments] | None = None

    def _one(self, point: jax.Array, drawn: Any, linear: jax.Array) -> tuple[jax.Array, Any]:
        predictors, *watched = self._run(point, *jax.tree.leaves(drawn), linear)
        sizes = [jnp.stack([jnp.mean(each**2), jnp.mean(jnp.var(each, 0))]) for each in watched]
        return predictors, jax.lax.stop_gradient(sizes)

    def look_for_alike_columns(self, point: np.ndarray, rng: np.random.Generator) -> None:
        """They are if each reads linear values of its own, and all in the same way."""
        rows, columns = self.shape
        if columns == 1 or self.network.count > 1 or not self.network.linear:
            return
        origin, weights = np.zeros(self.network.linear_size), rng.normal(size=(self.draws, rows))

        def by_column(point: jax.Array, drawn: Any, weights: jax.Array) -> Any:
            def summed(linear: jax.Array) -> Any:
                means = jax.vmap(self._one, (None, 0, None))(point, drawn, linear)[0]
                return jnp.einsum("dr,drc->c", weights, means), means

            return jax.jacrev(summed, has_aux=True)(origin)

        slopes, means = map(np.asarray, compiled(by_column)(point, self._drawn, weights))
        counts = np.count_nonzero(slopes, 1)
        if np.count_nonzero(slopes, 0).max() > 1 or np.ptp(counts) or not counts[0]:
            return
        own = np.nonzero(slopes)[1].reshape(columns, -1)
        values = np.take_along_axis(slopes, own, 1)
        if np.allclose(values, values[0], 1e-6, 0) and np.allclose(means, means[0], 1e-9, 0):
            # Each column can then show another feature, which saves that many derivatives.
            features = np.arange(counts[0])
            self._basis = np.zeros((math.ceil(counts[0] / columns), len(origin)))
            self._basis[features // columns, own[features % columns, features]] = 1
            self.columns_are_alike = True

    def _all(self, point: jax.Array, drawn: Any, basis: Any) -> Any:
        size = self.network.linear_size

        def of_draw(drawn: Any) -> Any:
            at = partial(self._one, point, drawn)
            mean, along, sizes = jax.linearize(at, jnp.zeros(size), has_aux=True)
            if basis is not None:
                features = jax.vmap(along)(basis).swapaxes(1, 2).reshape(-1, len(mean))
            elif size > max(_MOST_FORWARD, mean.size):
                features = jax.jacrev(along)(jnp.zeros(size)).reshape(mean.size, size).T
            else:
                features = jax.vmap(along)(jnp.eye(size)).reshape(size, mean.size)
            return (mean, features), sizes

        return jax.vmap(of_draw)(drawn)

    def moments(self, point: np.ndarray) -> Moments:
        key = point[self.network.reads].tobytes()
        if self._last is None or self._last[0] != key:
            self._last = None  # its arrays are large
            self._last = key, self._moments(point)
        return self._last[1]

    def _moments(self, point: np.ndarray) -> Moments:
        outputs, pull_back, sizes = self._forward(point, self._drawn, self._basis)
        (means, features), draws = map(np.asarray, outputs), self.draws
        mean, flat = means.mean(0), features.reshape(-1, features.shape[-1])
        offsets = (means - mean).reshape(draws, -1)
        varies = not self.columns_are_alike and offsets.any()
        covariance = flat.T @ flat / draws
        shares = np.einsum("dfv,dfv->d", features, features)
        if varies:
            covariance += offsets.T @ offsets / (draws - 1)
            shares = shares + np.sum(offsets**2, 1)

        def pulled_back(of_mean: np.ndarray, of_covariance: np.ndarray) -> Any:
            of_features = (flat @ (of_covariance * (2 / draws))).reshape(features.shape)
            of_means = np.broadcast_to(of_mean / draws, means.shape)
            parts = np.einsum("dfv,dfv->d", of_features, features) / 2
            if varies:
                of_offsets = offsets @ of_covariance * (2 / (draws - 1))
                of_means = of_means + of_offsets.reshape(means.shape)
                parts += np.sum(of_offsets * offsets, 1) / 2
            return np.asarray(self._backward(pull_back, (of_means, of_features))), parts

        watched = [np.median(each, 0) for each in sizes]
        named = dict(zip(self.network.watched, watched, strict=True))
        return Moments(mean, covariance, named, shares, pulled_back)
