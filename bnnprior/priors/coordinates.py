"""Gaussian coordinates: a prior's values as a function of independent standard normals."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import biject_to

from bnnprior.priors.anatomy import class_of, unwrap
from bnnprior.priors.family import Family, Map, standard_member
from bnnprior.priors.limits import TRANSFORMED, leaves_its_support
from bnnprior.priors.quantile_table import QuantileTable

_THROUGH_TRANSFORMS = dist.TransformedDistribution.log_prob


@dataclass(frozen=True)
class Coordinates:
    """`value(prior, z)` has the law of `prior` if `z`, of this shape, is standard normal.

    Attributes:
        standard: What is first done to each element. All priors of one standard law share it.
    """

    shape: tuple[int, ...]
    place: Map
    standard: Callable[[jax.Array], jax.Array] = jnp.asarray

    def value(self, prior: Any, z: jax.Array) -> jax.Array:
        return self.place(prior, self.standard(z))


def gaussian_coordinates(
    prior: dist.Distribution, shape: tuple[int, ...], smoothed: bool = True
) -> Coordinates | None:
    """Coordinates for a value of that shape, or None if the prior has none. Needs float64.

    Parameters that are random must be NaN in `prior`; `value` gets the distribution as the model
    makes it. `smoothed` is that of `QuantileTable`.
    """
    prior = unwrap(prior)
    family = class_of(prior)
    if family is dist.Delta:
        return Coordinates((0,), lambda live, _: jnp.broadcast_to(unwrap(live).v, shape))
    if family in TRANSFORMED or getattr(family, "log_prob", None) is _THROUGH_TRANSFORMS:
        return _transformed(prior, shape, smoothed)
    known = Family.of(prior)
    if closed_form := known.from_normals or known.at_normal:
        return Coordinates(shape, lambda live, z: closed_form(unwrap(live), z))
    if place := known.place:
        standard = standard_member(prior)
        quantile = standard and _standard_quantile(standard, smoothed)
        return quantile and Coordinates(shape, lambda live, z: place(unwrap(live), z), quantile)
    if leaves_its_support(prior):
        return None
    is_scalar = np.prod(prior.shape()) == 1 and not prior.event_dim
    quantile = _quantile(prior, smoothed) if is_scalar else None
    return quantile and Coordinates(shape, lambda _, z: z, quantile)


def _transformed(prior: Any, shape: tuple[int, ...], smoothed: bool) -> Coordinates | None:
    for transform in reversed(prior.transforms):
        shape = transform.inverse_shape(shape)
    base = gaussian_coordinates(prior.base_dist, shape, smoothed)
    if base is None:
        return None

    def value(live: Any, z: jax.Array) -> jax.Array:
        result = base.place(unwrap(live).base_dist, z)
        for transform in unwrap(live).transforms:
            result = transform(result)
        return result

    return Coordinates(base.shape, value, base.standard)


def _quantile(prior: dist.Distribution, smoothed: bool) -> Callable[..., jax.Array] | None:
    """The table is of the unconstrained value, which keeps its precision next to a limit."""
    constrain = biject_to(prior.support)

    def log_density(u: jax.Array) -> jax.Array:
        value = constrain(u)
        log_prob = prior.log_prob(value) + constrain.log_abs_det_jacobian(u, value)
        return log_prob.reshape(u.shape)

    table = QuantileTable.of(jax.jit(log_density))
    return table and (lambda z: constrain(table(z, smoothed)))


_standard_quantile = lru_cache(maxsize=32)(_quantile)
