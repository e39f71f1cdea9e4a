"""Rescaling a prior to a given variance without changing its shape."""

import copy
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions.transforms import AffineTransform

from bnnprior.priors.double_gamma import DoubleGamma
from bnnprior.priors.double_weibull import DoubleWeibull
from bnnprior.priors.generalized_normal import GeneralizedNormal
from bnnprior.priors.support import unwrap

RANDOM_VARIANCE = (
    "Fan-in scaling needs a prior with fixed parameters: it would cancel a random or learned "
    "scale. Pass scaling=None and divide the scale by sqrt(fan_in) yourself."
)
# These keep their type, so that reparameterisers and the Gaussian shortcut still know them.
_LOCATION_SCALE = (
    dist.Normal,
    dist.Laplace,
    dist.Logistic,
    dist.StudentT,
    GeneralizedNormal,
    DoubleWeibull,
    DoubleGamma,
)


def with_variance(prior: dist.Distribution, variance: float) -> dist.Distribution:
    """The law of c·W for W from `prior`, with c > 0 chosen to give that variance."""
    prior = unwrap(prior)
    with jax.ensure_compile_time_eval():
        factor = jnp.sqrt(variance / _finite_variance(prior))
        if isinstance(factor, jax.core.Tracer):
            factor = _constant(factor)
        if type(prior) not in _LOCATION_SCALE:
            return dist.TransformedDistribution(
                prior, AffineTransform(0.0, factor, domain=prior.support)
            )
        scaled = copy.copy(prior)
        centred = not isinstance(prior.loc, jax.core.Tracer) and not np.any(prior.loc)
        scaled.loc, scaled.scale = (
            prior.loc if centred else prior.loc * factor,
            prior.scale * factor,
        )
        return scaled


def _finite_variance(prior: dist.Distribution) -> Any:
    name = type(prior).__name__
    try:
        variance = prior.variance
    except NotImplementedError:
        raise ValueError(
            f"Fan-in scaling needs the prior's variance, which {name} does not define. "
            "Give it a `variance` property, or pass scaling=None and scale it yourself."
        ) from None
    if not isinstance(variance, jax.core.Tracer) and not np.all(np.isfinite(variance)):
        raise ValueError(
            f"Fan-in scaling needs a prior with finite variance; this {name} has none. "
            "Pass scaling=None and set its scale yourself."
        )
    return variance


@jax.custom_jvp
def _constant(value: jax.Array) -> jax.Array:
    """The identity, which fails if NUTS or SVI differentiates it: then the value is no constant."""
    return value


@_constant.defjvp
def _refuse_gradient(primals: Any, tangents: Any) -> Any:
    raise ValueError(RANDOM_VARIANCE)
