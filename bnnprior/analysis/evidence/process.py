"""The mean and covariance of the predictors under the prior: the Gaussian process in its place.

Given the hidden weights, the predictors are affine in the last ones, whose share of the covariance
is then known exactly. So a few draws of the hidden weights do for many of the whole network.
A *feature* is the predictors' derivative in one linear value, or in a signed sum of several.
"""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bnnprior.analysis.evidence.network import Network
from bnnprior.graph.keys import draw_words, seed_words
from bnnprior.graph.programs import compiled
from bnnprior.graph.rewrites.convolutions import without_convolutions

MOST_FEATURES = 264  # of one draw; more are summed with random signs, which keeps their covariance
_MOST_AT_ONCE = 2**25  # bytes; more take longer to allocate than to compute anew, draw by draw
_PASSES = 50  # of a usual search


class Moments(NamedTuple):
    """The mean and covariance of the predictors under the prior.

    Attributes:
        mean: `(row, column)`.
        covariance: Over the rows if the columns are alike, and else over all rows and columns.
        squares: The mean square of each hidden layer.
        shares: Each draw's part in the total variance, up to a factor.
        pull_back: From the gradients in the mean and the covariance to that in the point,
            and to what each draw adds through the covariance.
    """

    mean: np.ndarray
    covariance: np.ndarray
    squares: np.ndarray
    shares: np.ndarray
    pull_back: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


class Process:
    """The draws stay the same, so the moments are a smooth function of the point.

    Args:
        generic: A point at which no two factors are equal.

    Attributes:
        columns_are_alike: They are independent, and have one covariance.
    """

    def __init__(
        self,
        network: Network,
        drawn: Mapping[str, np.ndarray],
        draws: int,
        seed: Any,
        generic: np.ndarray,
    ) -> None:
        self.network, self.draws = network, draws
        rng, self._origin = np.random.default_rng(seed_words(seed)), np.zeros(network.linear_size)
        words = draw_words(seed_words(seed), np.arange(draws))
        self._drawn = compiled(jax.vmap(network.fixed))(dict(drawn), words)
        one = [jax.ShapeDtypeStruct(each.shape[1:], each.dtype) for each in self._drawn]
        traced = jax.make_jaxpr(network, return_shape=True)
        closed, (predictors, _) = traced(generic, one, self._origin)
        self.shape = predictors.shape
        self._run = partial(jax.core.eval_jaxpr, without_convolutions(closed.jaxpr), closed.consts)

        own = self._values_of_each_column(generic, rng)
        self.columns_are_alike = own is not None
        signs = rng.choice([-1.0, 1.0], (draws, len(self._origin)))
        self._directions = jax.device_put((self._basis(own), signs))
        self._forward = compiled(
            lambda point, *rest: jax.vjp(lambda at: self._features(at, *rest), point, has_aux=True),
            _PASSES,
        )
        self._backward = compiled(_pulled_back, _PASSES)
        self._last: tuple[bytes, Moments] | None = None

    def _of_draw(self, point: jax.Array, drawn: Any, linear: jax.Array) -> tuple[jax.Array, Any]:
        predictors, squares = self._run(point, *drawn, linear)
        return predictors, jax.lax.stop_gradient(squares)

    def _values_of_each_column(self, point: np.ndarray, rng: Any) -> np.ndarray | None:
        """The linear values that each reads, if none shares any and all read theirs alike."""
        rows, columns = self.shape
        if columns == 1 or self.network.predictors > 1 or not self.network.linear:
            return None

        of_draws = jax.vmap(self._of_draw, (None, 0, None), axis_size=self.draws)

        def by_column(point: jax.Array, drawn: Any, weights: jax.Array) -> Any:
            def summed(linear: jax.Array) -> Any:
                means = of_draws(point, drawn, linear)[0]
                return jnp.einsum("dr,drc->c", weights, means), means

            return jax.jacrev(summed, has_aux=True)(self._origin)

        weights = rng.normal(size=(self.draws, rows))
        slopes, means = map(np.asarray, compiled(by_column)(point, self._drawn, weights))
        counts = np.count_nonzero(slopes, 1)
        if np.count_nonzero(slopes, 0).max() > 1 or np.ptp(counts) or not counts[0]:
            return None
        own = np.nonzero(slopes)[1].reshape(columns, -1)
        slopes = np.take_along_axis(slopes, own, 1)
        is_alike = np.allclose(slopes, slopes[0], 1e-6, 0) and np.allclose(means, means[0], 1e-9, 0)
        return own if is_alike else None

    def _basis(self, own: np.ndarray | None) -> np.ndarray | None:
        """The directions to differentiate along; None where one for each predictor is cheaper.

        Where the columns are alike, each shows another feature of the same direction.
        """
        size = len(self._origin)
        own = np.arange(size)[None] if own is None else own
        columns, count = own.shape
        if not self.network.is_random and columns == 1 and count > math.prod(self.shape):
            return None
        features = min(count, MOST_FEATURES) if self.network.is_random else count
        places = np.arange(count) % max(features, 1)
        basis = np.zeros((math.ceil(features / columns), size))
        basis[places // columns, own[places % columns, np.arange(count)]] = 1
        return basis

    def _features(self, point: jax.Array, drawn: Any, directions: Any) -> Any:
        """For each draw, the predictors' mean and their `(feature, value)` derivatives."""
        basis, signs = directions

        def of_draw(drawn: Any, signs: jax.Array) -> Any:
            at = partial(self._of_draw, point, drawn)
            mean, along, squares = jax.linearize(at, self._origin, has_aux=True)
            if basis is None:
                features = jax.jacrev(along)(self._origin).reshape(mean.size, -1).T
            elif self.columns_are_alike:
                features = jax.vmap(along)(basis * signs).swapaxes(1, 2).reshape(-1, len(mean))
            else:
                features = jax.vmap(along)(basis * signs).reshape(len(basis), mean.size)
            return (mean, features), squares

        if self.draws * self.network.cost.scratch_bytes < _MOST_AT_ONCE:
            return jax.vmap(of_draw)(drawn, signs)
        return jax.lax.map(jax.checkpoint(lambda each: of_draw(*each)), (drawn, signs))

    def moments(self, point: np.ndarray) -> Moments:
        key = point[self.network.reads].tobytes()
        if self._last is None or self._last[0] != key:
            self._last = None  # its arrays are large
            with np.errstate(all="ignore"):
                self._last = key, self._moments(point)
        return self._last[1]

    def _moments(self, point: np.ndarray) -> Moments:
        (means, features), pull_back, squares = self._forward(point, self._drawn, self._directions)
        means, own, draws = np.asarray(means), np.asarray(features), self.draws
        flat = own.reshape(-1, own.shape[-1])
        covariance, shares = flat.T @ flat / draws, np.einsum("dfv,dfv->d", own, own)
        offsets = (means - means[0]).reshape(draws, -1)
        varies = not self.columns_are_alike and offsets.any()
        if varies:  # the last weights are not centred at 0
            offsets -= offsets.mean(0)
            covariance += offsets.T @ offsets / (draws - 1)
            shares += np.sum(offsets**2, 1)

        def pulled_back(of_mean: np.ndarray, of_covariance: np.ndarray) -> Any:
            of_means, parts = np.broadcast_to(of_mean / draws, means.shape), np.zeros(draws)
            if varies:
                of_offsets = offsets @ of_covariance * (2 / (draws - 1))
                of_means = of_means + of_offsets.reshape(means.shape)
                parts = np.sum(of_offsets * offsets, 1) / 2
            gradient, more = self._backward(pull_back, features, of_means, of_covariance)
            return np.asarray(gradient), parts + np.asarray(more)

        return Moments(means.mean(0), covariance, np.median(squares, 0), shares, pulled_back)


def _pulled_back(
    pull_back: Any, features: jax.Array, of_means: jax.Array, of_covariance: jax.Array
) -> tuple[jax.Array, jax.Array]:
    of_features = features @ of_covariance * (2 / len(features))
    return pull_back((of_means, of_features))[0], jnp.sum(of_features * features, (1, 2)) / 2
