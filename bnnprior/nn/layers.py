"""The dense and the convolutional layer."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from bnnprior.arguments import check_choice, kernel_shape, whole_number
from bnnprior.priors.anatomy import masked_like, unwrap
from bnnprior.priors.scaling import RESCALED, with_variance

Scaling = Literal["he", "lecun"] | None
GAINS = {"he": 2.0, "lecun": 1.0}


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
    return scaled_prior(f"{name}_weight", prior, shape, fan_in, scaling)


def scaled_prior(
    site: str, prior: dist.Distribution, shape: tuple[int, ...], fan_in: int, scaling: Scaling
) -> dist.Distribution:
    whole = as_one_event(site, prior, shape)
    if scaling is None:
        return whole
    scaled = masked_like(with_variance(prior, GAINS[scaling] / fan_in), prior)
    return as_one_event(site, scaled, shape)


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


def conv(
    name: str,
    h: Any,
    channels: int,
    kernel_size: int | Sequence[int],
    *,
    prior: dist.Distribution,
    bias: dist.Distribution | None = None,
    scaling: Scaling = None,
    stride: int | Sequence[int] = 1,
    padding: str = "same",
) -> jax.Array:
    """A convolution in one or two dimensions: record it as the site `name`, and return it.

    Samples `{name}_weight`, of shape `(channels, input channels, *kernel_size)`, and
    `{name}_bias` if there is a bias. `bias` and `scaling` are as in `dense`.

    Args:
        h: `(length, input channels)` or `(height, width, input channels)`, or a batch of them.
        kernel_size: `(length,)` or `(height, width)`. One number serves where `h` leaves no doubt.
        prior: The law of each weight, or of each filter: `CorrelatedNormal`, a matrix normal, or
            a multivariate normal over the flattened positions, which the weight site keeps flat.
        padding: `"same"` pads with zeros, and `"valid"` does not pad.
    """
    h, channels = as_input(h), whole_number(f"The number of channels of {name!r}", channels)
    kernel = _kernel(name, h.shape, kernel_size)
    rank = len(kernel)
    strides = kernel_shape(stride if isinstance(stride, Sequence) else [stride] * rank, "stride")
    padding = str(padding).lower()
    check_choice("padding", padding, ["same", "valid"])
    if len(strides) != rank:
        raise ValueError(f"The stride of {name!r} must be one number or {rank}, got {stride!r}.")
    image = h.shape[-rank - 1 :]
    if padding == "valid" and any(map(int.__gt__, kernel, image)):
        raise ValueError(
            f"The kernel {kernel} of {name!r} is larger than its input, of shape {h.shape} with "
            'the channels last. Choose a smaller one, or padding="same".'
        )
    filters, positions = (channels, image[-1]), math.prod(kernel)
    is_flat = isinstance(prior, dist.Distribution) and unwrap(prior).event_shape == (positions,)
    shape = (*filters, *((positions,) if is_flat else kernel))
    weight = numpyro.sample(
        f"{name}_weight",
        weight_prior(name, prior, shape, image[-1] * positions, scaling),
        infer={RESCALED: scaling is not None},
    )
    dtype, spatial = jax.numpy.result_type(h, weight), "HW"[:rank]
    units = jax.lax.conv_general_dilated(
        h.reshape(-1, *image).astype(dtype),
        jax.numpy.reshape(weight, (*filters, *kernel)).astype(dtype),
        strides,
        padding.upper(),
        dimension_numbers=(f"N{spatial}C", f"OI{spatial}", f"N{spatial}C"),
    )
    return recorded(name, units.reshape(*h.shape[: -rank - 1], *units.shape[1:]), bias)


def _kernel(name: str, shape: tuple[int, ...], size: int | Sequence[int]) -> tuple[int, ...]:
    if not isinstance(size, Sequence):
        if len(shape) == 3:
            raise ValueError(
                f"The input of {name!r} has shape {shape}, which may be one image or a batch of "
                f"sequences. Write kernel_size=({size}, {size}) or kernel_size=({size},)."
            )
        size = [size] * (2 if len(shape) > 3 else 1)
    kernel = kernel_shape(size)
    if len(shape) <= len(kernel) or not math.prod(shape):
        layout = "(height, width, channels)" if len(kernel) == 2 else "(length, channels)"
        raise ValueError(
            f"The input of {name!r} must have shape {layout}, or be a batch of those; got {shape}. "
            "For a single channel, pass h[..., None]."
        )
    return kernel
