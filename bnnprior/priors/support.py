"""What a distribution's family and wrappers say about its values."""

import copy
from typing import Any

import jax.numpy as jnp
import numpyro.distributions as dist

from bnnprior.priors.correlated_normal import CorrelatedNormal
from bnnprior.priors.double_gamma import DoubleGamma
from bnnprior.priors.double_weibull import DoubleWeibull
from bnnprior.priors.generalized_normal import GeneralizedNormal
from bnnprior.priors.subclasses import family_of

# Each of these is loc + scale × the member with loc 0 and scale 1.
LOCATION_SCALE = (
    dist.Normal,
    dist.Laplace,
    dist.Logistic,
    dist.StudentT,
    dist.Cauchy,
    dist.Gumbel,
    dist.SoftLaplace,
    CorrelatedNormal,
    GeneralizedNormal,
    DoubleWeibull,
    DoubleGamma,
)
WRAPPERS = (dist.ExpandedDistribution, dist.Independent, dist.MaskedDistribution)


def unwrap(distribution: dist.Distribution) -> dist.Distribution:
    """The distribution inside `expand`, `to_event` and `mask`."""
    while family_of(distribution) in WRAPPERS:
        distribution = distribution.base_dist
    return distribution


def _masks(distribution: Any) -> list[dist.MaskedDistribution]:
    masks = []
    while (family := family_of(distribution)) in WRAPPERS:
        if family is dist.MaskedDistribution and distribution._mask is not True:
            masks.append(distribution)
        distribution = distribution.base_dist
    return masks


def masks_of(distribution: Any) -> list[Any]:
    """Where one of these is False, the density is left out."""
    return [masked._mask for masked in _masks(distribution)]


def is_masked(distribution: Any) -> bool:
    return bool(_masks(distribution))


def masked_like(inner: dist.Distribution, original: dist.Distribution) -> dist.Distribution:
    """`inner`, which stands for `unwrap(original)`, with the masks that were around that."""
    for masked in _masks(original):
        mask, events = masked._mask, range(-1, inner.event_dim - masked.event_dim - 1, -1)
        inner = inner.mask(mask if mask is False else jnp.expand_dims(mask, tuple(events)))
    return inner


def with_parameters(distribution: dist.Distribution, **parameters: Any) -> dist.Distribution:
    changed = copy.copy(distribution)
    vars(changed).update(parameters)
    return changed
