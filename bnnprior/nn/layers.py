"""The dense layer, and what other layers share with it."""

from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from bnnprior.arguments import check_choice, whole_number
from bnnprior.priors.anatomy import masked_like, unwrap
from bnnprior.priors.scaling import with_variance

Scaling = Literal["he", "lecun"] | None
GAINS = {"he": 2.0, "lecun": 1.0}
RESCALED = "bnnprior_rescaled"  # in a weight site's `infer`: its prior must then be a fixed one


def dense(
    name: str,
    h: Any,
    width: int,
    *,
    prior: dist.Distribution,
    bias: dist.Distribution | None = None,
    scaling: Scaling = None,
) -> jax.Array:
    """A fully connected layer: record `h @ weight + bias` as the site `name`, and return it.

    Samples `{name}_weight`, of shape `(fan_in, width)`, and `{name}_bias` if there is a bias.

    Args:
        h: One input `(fan_in,)` or a batch `(..., fan_in)`.
        prior: The law of each weight. Its batch shape broadcasts to `(fan_in, width)`.
        bias: The law of each bias, or None for no bias. It is never rescaled.
        scaling: None uses `prior` as given. `"he"` and `"lecun"` rescale it to variance 2/fan_in
            and 1/fan_in, and the weight site holds the scaled weight.
    """
    width = whole_number(f"The width of {name!r}", width)
    h = as_input(h)
    if h.ndim == 0 or h.size == 0:
        raise ValueError(
            f"The input of {name!r} must have shape (features,) or (inputs, features), "
            f"got {h.shape}."
        )
    shape = (h.shape[-1], width)
    prior = weight_prior(name, prior, shape, shape[0], scaling)
    weight = numpyro.sample(f"{name}_weight", prior, infer={RESCALED: scaling is not None})
    return recorded(name, h @ weight, bias)


def as_input(h: Any) -> jax.Array:
    return jnp.asarray(h if isinstance(h, jax.Array | list | tuple) else np.asarray(h))


def weight_prior(
    name: str, prior: dist.Distribution, shape: tuple[int, ...], fan_in: int, scaling: Scaling
) -> dist.Distribution:
    check_prior(f"The prior of {name!r}", prior)
    check_scaling(scaling)
    whole = as_one_event(f"{name}_weight", prior, shape)
    if scaling is None:
        return whole
    scaled = masked_like(with_variance(prior, GAINS[scaling] / fan_in), prior)
    return as_one_event(f"{name}_weight", scaled, shape)


def recorded(name: str, units: jax.Array, bias: dist.Distribution | None) -> jax.Array:
    """Add a bias along the last axis, if there is one, and record the site."""
    if bias is not None:
        check_prior(f"The bias of {name!r}", bias)
        site = f"{name}_bias"
        units = units + numpyro.sample(site, as_one_event(site, bias, units.shape[-1:]))
    return numpyro.deterministic(name, units)


def check_prior(role: str, prior: object) -> None:
    if not isinstance(prior, dist.Distribution):
        raise TypeError(
            f"{role} must be a NumPyro distribution, such as dist.Normal(0, 1); got {prior!r}."
        )


def check_scaling(scaling: object) -> None:
    if scaling is not None:
        check_choice("scaling", scaling, GAINS)


def as_one_event(site: str, prior: dist.Distribution, shape: tuple[int, ...]) -> dist.Distribution:
    own = prior.shape()
    fits = len(own) <= len(shape) and all(
        size in (1, wanted) for size, wanted in zip(own[::-1], shape[::-1], strict=False)
    )
    inner = unwrap(prior)
    batch_rank = len(shape) - inner.event_dim
    if not fits or inner.event_shape != shape[batch_rank:]:
        raise ValueError(
            f"Site {site!r} has shape {shape}, but its prior has shape {own}. "
            "Give a scalar prior, or one that broadcasts to that shape."
        )
    return masked_like(inner.expand(shape[:batch_rank]), prior).to_event()
