from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from numpyro.distributions import Distribution, MultivariateNormal, constraints
from numpyro.distributions.util import promote_shapes, validate_sample

from bnnprior.arguments import kernel_shape


class CorrelatedNormal(Distribution):
    """A Gaussian filter whose weights at distance d have the correlation exp(−d / lengthscale).

    This is the spatial prior of Fortuin et al. (2021), *Bayesian neural network priors revisited*.
    One event is one filter, of shape `kernel_size`; each weight has mean `loc` and standard
    deviation `scale`.
    """

    arg_constraints = {
        "lengthscale": constraints.positive,
        "loc": constraints.real,
        "scale": constraints.positive,
    }
    reparametrized_params = ["lengthscale", "loc", "scale"]

    def __init__(
        self,
        kernel_size: Sequence[int],
        lengthscale: ArrayLike = 1.0,
        loc: ArrayLike = 0.0,
        scale: ArrayLike = 1.0,
        *,
        validate_args: bool | None = None,
    ) -> None:
        for name, value in [("lengthscale", lengthscale), ("scale", scale)]:
            if not isinstance(value, jax.core.Tracer) and not np.all(np.asarray(value) > 0):
                raise ValueError(f"CorrelatedNormal needs a {name} above 0, got {value}.")
        self.lengthscale, self.loc, self.scale = promote_shapes(lengthscale, loc, scale)
        batch_shape = jnp.broadcast_shapes(*map(jnp.shape, (lengthscale, loc, scale)))
        super().__init__(batch_shape, kernel_shape(kernel_size), validate_args=validate_args)

    @constraints.dependent_property(is_discrete=False)
    def support(self) -> constraints.Constraint:
        return constraints.independent(constraints.real, self.event_dim)

    def _per_weight(self, parameter: ArrayLike) -> jax.Array:
        return jnp.asarray(parameter)[(..., *[None] * self.event_dim)]

    def _root(self) -> jax.Array:
        """The Cholesky factor of the correlations between the flattened positions."""
        positions = np.indices(self.event_shape).reshape(self.event_dim, -1).T
        distances = np.linalg.norm(positions[:, None] - positions, axis=-1)
        lengthscale = jnp.asarray(self.lengthscale)[..., None, None]
        return jnp.linalg.cholesky(jnp.exp(-distances / lengthscale))

    def _flat(self, value: jax.Array) -> jax.Array:
        return value.reshape(*value.shape[: value.ndim - self.event_dim], -1)

    def from_normals(self, z: jax.Array) -> jax.Array:
        """The filters that independent standard normals of the same shape stand for."""
        mixed = jnp.einsum("...ij,...j->...i", self._root(), self._flat(z)).reshape(z.shape)
        return self._per_weight(self.loc) + self._per_weight(self.scale) * mixed

    def sample(self, key: jax.Array, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        return self.from_normals(jax.random.normal(key, self.shape(sample_shape)))

    @validate_sample
    def log_prob(self, value: jax.Array) -> jax.Array:
        z = self._flat((value - self._per_weight(self.loc)) / self._per_weight(self.scale))
        standard = MultivariateNormal(scale_tril=self._root(), validate_args=False)
        return standard.log_prob(z) - z.shape[-1] * jnp.log(self.scale)

    @property
    def mean(self) -> jax.Array:
        return jnp.broadcast_to(self._per_weight(self.loc), self.shape())

    @property
    def variance(self) -> jax.Array:
        return jnp.broadcast_to(self._per_weight(self.scale) ** 2, self.shape())
