"""Three priors with |X − loc| / scale = G^(1/β), for G ~ Gamma(a) and a fair sign."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import digamma, gammaln
from jax.typing import ArrayLike
from numpyro.distributions import constraints
from numpyro.distributions.util import validate_sample

from bnnprior.priors import incomplete_gamma
from bnnprior.priors.symmetric import SymmetricLaw

_LOG_2 = float(np.log(2))


class GammaPower(SymmetricLaw):
    """A symmetric law whose magnitude is a power of a gamma variable. Subclasses give a and β."""

    @property
    def _a(self) -> Any:
        raise NotImplementedError

    @property
    def _power(self) -> Any:
        raise NotImplementedError

    def _log_gamma_survival(self, log_g: jax.Array) -> jax.Array:
        return incomplete_gamma.log_lower_and_upper(self._a, log_g)[1]

    def _log_gamma_quantile(self, logit: jax.Array) -> jax.Array:
        return incomplete_gamma.log_quantile(self._a, logit)

    def _log_gamma_draw(self, logit: jax.Array) -> jax.Array:
        with jax.ensure_compile_time_eval():
            a = self._a
        if isinstance(a, jax.core.Tracer) or np.ptp(np.asarray(a)) > 0:
            return self._log_gamma_quantile(logit)
        return incomplete_gamma.tabulated_log_quantile(float(np.asarray(a).flat[0]), logit)

    def sample(self, key: jax.Array, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        # One uniform gives sign and magnitude. The half step keeps it off 0 and ±1.
        uniform = jax.random.uniform(key, sample_shape + self.batch_shape)
        return self.from_uniform((2 * uniform - 1) + jnp.finfo(uniform.dtype).eps)

    def from_uniform(self, signed: jax.Array) -> jax.Array:
        """A draw for each uniform value on (−1, 1)."""
        log_g = self._log_gamma_draw(jnp.log(jnp.abs(signed) / (1 - jnp.abs(signed))))
        return self.loc + self.scale * jnp.sign(signed) * jnp.exp(log_g / self._power)

    @validate_sample
    def log_prob(self, value: ArrayLike) -> jax.Array:
        a, power = self._a, self._power
        z, log_z = self._standardise(value)
        exponent = self._exponent_at_zero
        at_zero = jnp.where(exponent == 0, 0, jnp.where(exponent > 0, -jnp.inf, jnp.inf))
        shape = jnp.where(z == 0, at_zero, exponent * log_z - jnp.exp(power * log_z))
        shape = jnp.where(jnp.isinf(z), -jnp.inf, shape)
        return shape + jnp.log(power / (2 * self.scale)) - gammaln(a * 1.0)

    @property
    def _exponent_at_zero(self) -> Any:
        """aβ − 1: the density near `loc` is proportional to this power of the distance."""
        return self._a * self._power - 1

    def _standardise(self, value: ArrayLike) -> tuple[jax.Array, jax.Array]:
        """z, and log|z| with 0 in place of −∞ so that gradients at z = 0 stay finite."""
        z = (jnp.asarray(value) - self.loc) / self.scale
        return z, jnp.log(jnp.where(z == 0, 1, jnp.abs(z)))

    def _log_exceeding(self, value: ArrayLike, sign: int) -> jax.Array:
        z, log_z = self._standardise(value)
        log_g = self._power * log_z
        overflows = log_g > np.log(jnp.finfo(log_g.dtype).max) - 1  # and would give NaN gradients
        log_tail = self._log_gamma_survival(jnp.where(overflows, 0, log_g)) - _LOG_2
        log_tail = jnp.where(overflows, -jnp.inf, log_tail)
        # The line through the centre gives the right slope there, where the density is finite.
        peak = jnp.where(
            self._exponent_at_zero == 0, self._power / jnp.exp(gammaln(self._a * 1.0)), 0
        )
        centre = -_LOG_2 - sign * peak * jnp.where(z == 0, z, 0)
        inside = jnp.log1p(-jnp.exp(log_tail))
        return jnp.where(z == 0, centre, jnp.where(sign * z > 0, log_tail, inside))

    def log_sf(self, value: ArrayLike) -> jax.Array:
        """log P(X > value), accurate long after the probability itself underflows."""
        return self._log_exceeding(value, 1)

    def log_cdf(self, value: ArrayLike) -> jax.Array:
        """log P(X ≤ value)."""
        return self._log_exceeding(value, -1)

    def icdf(self, q: ArrayLike) -> jax.Array:
        q = jnp.asarray(q) * 1.0
        beyond = 2 * jnp.minimum(q, 1 - q)
        regular = (beyond > 0) & (beyond < 1)
        safe = jnp.where(regular, beyond, 0.5)
        magnitude = jnp.exp(
            self._log_gamma_quantile(jnp.log1p(-safe) - jnp.log(safe)) / self._power
        )
        edge = jnp.select([beyond == 0, beyond == 1], [jnp.inf, 0.0], jnp.nan)
        return self.loc + self.scale * jnp.sign(q - 0.5) * jnp.where(regular, magnitude, edge)

    def _log_moment(self, order: ArrayLike) -> jax.Array:
        return gammaln(self._a + order / self._power) - gammaln(self._a * 1.0)

    def entropy(self) -> jax.Array:
        a, power = self._a * 1.0, self._power
        entropy = jnp.log(2 * self.scale / power) + gammaln(a) + a + (1 / power - a) * digamma(a)
        return jnp.broadcast_to(entropy, self.batch_shape)


class GeneralizedNormal(GammaPower):
    """Density β exp(−|z|^β) / (2 scale Γ(1/β)) with z = (x − loc) / scale, as SciPy's `gennorm`.

    Its tail parameter is β. β = 1 is the Laplace law and β = 2 a Gaussian of variance scale²/2.
    """

    arg_constraints = {
        "beta": constraints.positive,
        "loc": constraints.real,
        "scale": constraints.positive,
    }
    reparametrized_params = ["beta", "loc", "scale"]
    _exponent_at_zero = 0

    def __init__(
        self,
        beta: ArrayLike,
        loc: ArrayLike = 0.0,
        scale: ArrayLike = 1.0,
        *,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(validate_args, beta=beta, loc=loc, scale=scale)

    @property
    def _a(self) -> Any:
        return 1 / self.beta

    @property
    def _power(self) -> Any:
        return self.beta


class DoubleWeibull(GammaPower):
    """P(|z| > t) = exp(−t^β) with z = (x − loc) / scale, as SciPy's `dweibull`.

    Its Weibull plot is a straight line of slope β. At `loc` the density is infinite for β < 1 and
    0 for β > 1.
    """

    arg_constraints = {
        "beta": constraints.positive,
        "loc": constraints.real,
        "scale": constraints.positive,
    }
    reparametrized_params = ["beta", "loc", "scale"]
    _a = 1.0

    def __init__(
        self,
        beta: ArrayLike,
        loc: ArrayLike = 0.0,
        scale: ArrayLike = 1.0,
        *,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(validate_args, beta=beta, loc=loc, scale=scale)

    @property
    def _power(self) -> Any:
        return self.beta

    def _log_gamma_survival(self, log_g: jax.Array) -> jax.Array:
        return -jnp.exp(log_g)

    def _log_gamma_quantile(self, logit: jax.Array) -> jax.Array:
        return jnp.log(jax.nn.softplus(logit))

    _log_gamma_draw = _log_gamma_quantile


class DoubleGamma(GammaPower):
    """Density |z|^(a−1) exp(−|z|) / (2 scale Γ(a)), z = (x − loc) / scale, as SciPy's `dgamma`.

    The concentration a shapes the body; the tail parameter β is 1 for every a.
    """

    arg_constraints = {
        "concentration": constraints.positive,
        "loc": constraints.real,
        "scale": constraints.positive,
    }
    reparametrized_params = ["concentration", "loc", "scale"]
    _power = 1.0

    def __init__(
        self,
        concentration: ArrayLike,
        loc: ArrayLike = 0.0,
        scale: ArrayLike = 1.0,
        *,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(validate_args, concentration=concentration, loc=loc, scale=scale)

    @property
    def _a(self) -> Any:
        return self.concentration
