"""What our own distributions share: a location, a scale, a shape, and moments in logarithms."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike
from numpyro.distributions import Distribution, constraints
from numpyro.distributions.util import promote_shapes


class SymmetricLaw(Distribution):
    """A law that is symmetric about `loc`. Its other parameters are positive."""

    support = constraints.real
    loc: jax.Array
    scale: jax.Array

    def __init__(self, validate_args: bool | None, **parameters: ArrayLike) -> None:
        arrays = [np.asarray(v) if isinstance(v, list | tuple) else v for v in parameters.values()]
        for name, value in zip(parameters, promote_shapes(*arrays), strict=True):
            if name != "loc":
                self._require_positive(name, value)
            setattr(self, name, value)
        batch_shape = lax.broadcast_shapes(*map(jnp.shape, arrays))
        super().__init__(batch_shape=batch_shape, validate_args=validate_args)

    def _require_positive(self, name: str, value: Any) -> None:
        if isinstance(value, jax.core.Tracer):
            return
        if not np.all((np.asarray(value) > 0) & np.isfinite(np.asarray(value))):
            hint = " A Gaussian tail has beta 2; smaller is heavier." if name == "beta" else ""
            raise ValueError(
                f"{type(self).__name__} needs a finite {name} above 0, got {value}.{hint}"
            )

    def _log_moment(self, order: ArrayLike) -> jax.Array:
        """log E|z|^order, with z = (X − loc) / scale."""
        raise NotImplementedError

    def cdf(self, value: ArrayLike) -> jax.Array:
        return jnp.exp(self.log_cdf(value))

    def absolute_moment(self, order: ArrayLike) -> jax.Array:
        """E|X − loc|^order."""
        moment = jnp.exp(order * jnp.log(self.scale) + self._log_moment(order))
        return moment * jnp.ones(self.batch_shape)

    @property
    def mean(self) -> jax.Array:
        return jnp.broadcast_to(self.loc * 1.0, self.batch_shape)

    @property
    def variance(self) -> jax.Array:
        return self.absolute_moment(2)

    @property
    def kurtosis(self) -> jax.Array:
        """E(X − loc)⁴ / variance², which is 3 for a Gaussian."""
        kurtosis = jnp.exp(self._log_moment(4) - 2 * self._log_moment(2))
        return jnp.broadcast_to(kurtosis, self.batch_shape)
