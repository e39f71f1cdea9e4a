"""A prior of any tail parameter that is a smooth function of a standard normal."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import log_ndtr, logsumexp, ndtri
from jax.typing import ArrayLike
from numpyro.distributions import constraints
from numpyro.distributions.util import validate_sample

from bnnprior.priors.symmetric import SymmetricLaw

_LOG_2, _LOG_ROOT_2PI = float(np.log(2)), float(np.log(2 * np.pi) / 2)
# Expectations are sums over asinh|z| = softplus(u), on an even grid of u. The trapezoid rule then
# converges geometrically, whatever power of |z| the integrand is at 0.
_STEP = 1 / 16
_U = np.arange(-36, 5.5, _STEP)
_T = np.logaddexp(0, _U)
_LOG_MASS = (
    np.log(2 * _STEP * np.cosh(_T) / (1 + np.exp(-_U))) - np.sinh(_T) ** 2 / 2 - _LOG_ROOT_2PI
)


def _stretch(z: ArrayLike, power: ArrayLike) -> jax.Array:
    """sinh(power · asinh z), whose inverse has the power's reciprocal."""
    return jnp.sinh(power * jnp.arcsinh(z))


class SinhArcsinh(SymmetricLaw):
    """The law of loc + scale · sinh((2/β) asinh z), for z standard normal (Jones and Pewsey 2009).

    Its tail parameter is β, and at β = 2 it is `Normal(loc, scale)`. Its density has no cusp, and a
    draw is smooth in z and in β, so it suits a fit that learns β.
    """

    arg_constraints = {
        "beta": constraints.positive,
        "loc": constraints.real,
        "scale": constraints.positive,
    }
    reparametrized_params = ["beta", "loc", "scale"]

    def __init__(
        self,
        beta: ArrayLike,
        scale: ArrayLike = 1.0,
        *,
        loc: ArrayLike = 0.0,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(validate_args, beta=beta, scale=scale, loc=loc)

    def at_normal(self, z: ArrayLike) -> jax.Array:
        """The value at the same quantile as this one of a standard normal."""
        return self.loc + self.scale * _stretch(z, 2 / self.beta)

    def _normal_at(self, value: ArrayLike) -> jax.Array:
        return _stretch((jnp.asarray(value) - self.loc) / self.scale, self.beta / 2)

    def sample(self, key: jax.Array, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        return self.at_normal(jax.random.normal(key, sample_shape + self.batch_shape))

    @validate_sample
    def log_prob(self, value: ArrayLike) -> jax.Array:
        inner = jnp.arcsinh((jnp.asarray(value) - self.loc) / self.scale)
        outer = self.beta / 2 * inner
        log_slope = jnp.log(self.beta / (2 * self.scale)) + _log_cosh(outer) - _log_cosh(inner)
        density = log_slope - jnp.sinh(outer) ** 2 / 2 - _LOG_ROOT_2PI
        return jnp.where(jnp.isinf(inner), -jnp.inf, density)

    def log_sf(self, value: ArrayLike) -> jax.Array:
        """log P(X > value), accurate long after the probability itself underflows."""
        return _log_normal_cdf(-self._normal_at(value))

    def log_cdf(self, value: ArrayLike) -> jax.Array:
        """log P(X ≤ value)."""
        return _log_normal_cdf(self._normal_at(value))

    def icdf(self, q: ArrayLike) -> jax.Array:
        return self.at_normal(ndtri(jnp.asarray(q) * 1.0))

    @property
    def _angles(self) -> jax.Array:
        """asinh of the standard member's magnitude, along a last axis of the grid."""
        return 2 / jnp.asarray(self.beta)[..., None] * _T

    def _log_moment(self, order: ArrayLike) -> jax.Array:
        log_sizes = self._angles + jnp.log(-jnp.expm1(-2 * self._angles)) - _LOG_2
        return logsumexp(jnp.asarray(order)[..., None] * log_sizes + _LOG_MASS, -1)

    def entropy(self) -> jax.Array:
        log_slopes = _log_cosh(self._angles) - _log_cosh(_T)
        entropy = _LOG_ROOT_2PI + 0.5 + jnp.sum(log_slopes * np.exp(_LOG_MASS), -1)
        return jnp.broadcast_to(entropy + jnp.log(2 * self.scale / self.beta), self.batch_shape)


def _log_cosh(value: Any) -> jax.Array:
    return jnp.logaddexp(value, -value) - _LOG_2


def _log_normal_cdf(z: jax.Array) -> jax.Array:
    """From the nearer tail, since JAX's `log_ndtr` is inexact far to the right."""
    is_left = z < 0
    nearer = log_ndtr(jnp.where(is_left, z, -z))
    return jnp.where(is_left, nearer, jnp.log1p(-jnp.exp(nearer)))
