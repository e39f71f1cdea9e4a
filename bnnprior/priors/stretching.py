"""A prior stretched about a point and moved, in its own class wherever that has a scale."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions.transforms import AffineTransform

from bnnprior.priors.anatomy import WRAPPERS, class_of, unwrap, with_parameters
from bnnprior.priors.family import Family
from bnnprior.priors.limits import ends_of, steps_of
from bnnprior.priors.scaling import domain_of

# The law of factor·W, for those families that a shift would leave.
_ABOUT_ZERO: dict[type, Callable[[Any, Any], dist.Distribution]] = {
    dist.HalfNormal: lambda prior, factor: dist.HalfNormal(prior.scale * factor),
    dist.HalfCauchy: lambda prior, factor: dist.HalfCauchy(prior.scale * factor),
    dist.Exponential: lambda prior, factor: dist.Exponential(prior.rate / factor),
    dist.Gamma: lambda prior, factor: dist.Gamma(prior.concentration, prior.rate / factor),
    dist.InverseGamma: lambda prior, factor: dist.InverseGamma(
        prior.concentration, prior.rate * factor
    ),
    dist.LogNormal: lambda prior, factor: dist.LogNormal(prior.loc + np.log(factor), prior.scale),
    dist.Weibull: lambda prior, factor: dist.Weibull(prior.scale * factor, prior.concentration),
    dist.FoldedDistribution: lambda prior, factor: dist.FoldedDistribution(
        stretched(prior.base_dist, factor)
    ),
}


def centre_of(prior: Any) -> Any:
    """The location of a prior. That of positive values is 0, so that they stay positive."""
    law = unwrap(prior)
    lowest, _ = ends_of(law.support)
    if isinstance(lowest, int | float):
        return 0.0 if lowest >= 0 else _location(law)
    return jnp.where(lowest >= 0, 0.0, _location(law))


def _location(prior: Any) -> Any:
    law = unwrap(prior)
    kind = class_of(law)
    if Family.of(law).is_location_scale:
        return law.loc if not law.event_dim else jnp.asarray(law.loc)[..., *[None] * law.event_dim]
    if kind is dist.Uniform:
        return (law.low + law.high) / 2
    if kind is dist.MixtureSameFamily and not law.event_dim:
        return jnp.sum(law.mixing_distribution.probs * _location(law.component_distribution), -1)
    if kind is dist.MixtureGeneral and not law.event_dim:
        parts = jnp.broadcast_arrays(*map(_location, law.component_distributions))
        return jnp.sum(law.mixing_distribution.probs * jnp.stack(parts, -1), -1)
    if kind is dist.TransformedDistribution:
        centre = _location(law.base_dist)
        for step in steps_of(law):
            if class_of(step) is not AffineTransform:
                return 0.0
            centre = step(centre)
        return centre
    if hasattr(law, "loc"):
        return law.loc
    return _location(law.base_dist) if hasattr(law, "base_dist") else 0.0  # as when truncated


def stretched(
    prior: Any, factor: Any, about_centre: bool = False, shift: Any = 0.0
) -> dist.Distribution:
    """The law of c + factor·(W − c) + shift, where c is 0 or the prior's centre.

    An array for `factor` or `shift` must broadcast to the prior's shape.
    """
    kind, moves = class_of(prior), bool(np.any(shift))
    if kind in WRAPPERS:
        base = stretched(prior.base_dist, factor, about_centre, shift)
        if kind is dist.ExpandedDistribution:
            return base.expand(prior.batch_shape)
        return with_parameters(prior, base_dist=base)
    if kind in _ABOUT_ZERO and not moves:
        return _ABOUT_ZERO[kind](prior, factor)

    def placed(value: Any, centre: Any) -> Any:
        return (centre + factor * (value - centre) if about_centre else factor * value) + shift

    shape = np.broadcast_shapes(np.shape(factor), np.shape(shift))
    if Family.of(prior).is_location_scale and not (shape and prior.event_dim):
        batch = np.broadcast_shapes(prior.batch_shape, shape)
        loc, scale = placed(prior.loc, prior.loc), prior.scale * factor
        return with_parameters(prior, loc=loc, scale=scale, _batch_shape=batch)
    centre = centre_of(prior) if about_centre else 0.0
    if kind is dist.Uniform:
        return kind(placed(prior.low, centre), placed(prior.high, centre))
    if kind is dist.MultivariateNormal:
        root = prior.scale_tril * np.asarray(factor)[..., None]
        return kind(placed(prior.loc, centre), scale_tril=root)
    step = AffineTransform(placed(0.0, centre), factor, domain_of(prior))
    # NumPyro would unpack a subclass into its transforms, and lose the density that it defines.
    is_subclass = isinstance(prior, dist.TransformedDistribution) and (
        type(prior) is not dist.TransformedDistribution
    )
    return dist.TransformedDistribution(dist.Independent(prior, 0) if is_subclass else prior, step)
