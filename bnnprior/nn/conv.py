"""The convolutional layer."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import numpyro
import numpyro.distributions as dist

from bnnprior.arguments import check_choice, kernel_shape, whole_number
from bnnprior.nn.layers import RESCALED, Scaling, as_input, recorded, weight_prior
from bnnprior.priors.anatomy import unwrap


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
