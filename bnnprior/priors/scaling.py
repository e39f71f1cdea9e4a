"""Rescaling a prior to a variance, without changing its shape."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import constraints
from numpyro.distributions.transforms import AffineTransform

from bnnprior.priors.anatomy import inherits_wrongly, unwrap, with_parameters
from bnnprior.priors.family import Family

RESCALED = "bnnprior_rescaled"  # in a weight site's `infer`: its prior must then be a fixed one
RANDOM_VARIANCE = (
    "Fan-in scaling needs a prior with fixed parameters: it would cancel a random or learned "
    "scale. Pass scaling=None and divide the scale by sqrt(fan_in) yourself."
)


def with_variance(prior: dist.Distribution, variance: float) -> dist.Distribution:
    """The law of c·W for W from `prior`, with c > 0 chosen to give that variance."""
    prior = unwrap(prior)
    with jax.ensure_compile_time_eval():
        factor = jnp.sqrt(variance / _finite_variance(prior))
        if isinstance(factor, jax.core.Tracer):
            factor = _constant(factor)
        if not Family.of(prior).is_location_scale:
            return dist.TransformedDistribution(
                prior, AffineTransform(0.0, factor, domain_of(prior))
            )
        # It keeps its type, so that reparameterisers and the rewrites still know it.
        factor = factor[(..., *[0] * prior.event_dim)]
        centred = not isinstance(prior.loc, jax.core.Tracer) and not np.any(prior.loc)
        loc = prior.loc if centred else prior.loc * factor
        return with_parameters(prior, loc=loc, scale=prior.scale * factor)


def domain_of(prior: dist.Distribution) -> constraints.Constraint:
    """The support of each element, which the scaled law must declare for a fit to keep to it."""
    support = prior.support
    while hasattr(support, "base_constraint"):
        support = support.base_constraint
    if isinstance(support, type(constraints.real)):
        return constraints.real
    if isinstance(support, constraints.interval | constraints.greater_than | constraints.less_than):
        return support
    raise ValueError(
        f"Rescaling needs a prior on the real line or an interval, and {type(prior).__name__} is "
        "none. Leave it as it is, with scaling=None, and scale the layer's input yourself."
    )


def _finite_variance(prior: dist.Distribution) -> Any:
    name = type(prior).__name__
    try:
        if inherits_wrongly(prior, "variance"):
            raise NotImplementedError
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
