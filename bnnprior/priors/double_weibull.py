from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from numpyro.distributions import constraints

from bnnprior.priors.gamma_power import GammaPower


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
