"""Convolutions rewritten as matrix products.

With a filter for each draw, `vmap` makes a grouped convolution, which XLA runs very slowly in
float64. A batched product of patches with filters gives the same values.
"""

import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

_MOST_POSITIONS = 128  # in a filter; each is a slice to compile


def suits_a_product(equation: Any) -> bool:
    params, kernel = equation.params, equation.invars[1].aval
    positions = math.prod(kernel.shape[axis] for axis in params["dimension_numbers"][1][2:])
    is_plain = params["batch_group_count"] == 1 and equation.outvars[0].aval.size > 0
    return is_plain and positions <= _MOST_POSITIONS


def as_product(
    image: jax.Array, kernel: jax.Array, params: Mapping[str, Any], dtype: Any
) -> jax.Array:
    image_axes, kernel_axes, output_axes = params["dimension_numbers"]
    image = image.transpose(image_axes[0], *image_axes[2:], image_axes[1])
    kernel = kernel.transpose(*kernel_axes[2:], kernel_axes[1], kernel_axes[0])
    pads = zip(params["padding"], params["lhs_dilation"], strict=True)
    spatial = [(low, high, dilation - 1) for (low, high), dilation in pads]
    image = jax.lax.pad(image, np.zeros((), image.dtype), [(0, 0, 0), *spatial, (0, 0, 0)])
    window, dilations = np.array(kernel.shape[:-2]), np.array(params["rhs_dilation"])
    extent = image.shape[1:-1] - (window - 1) * dilations

    def seen_from(position: tuple[int, ...]) -> jax.Array:
        start = position * dilations
        return image[:, *map(slice, start, start + extent, params["window_strides"])]

    patches = jnp.stack([*map(seen_from, np.ndindex(*window))], axis=-2)
    groups, inputs = params["feature_group_count"], kernel.shape[-2]
    units = jnp.einsum(
        "...pgi,pigo->...go",
        patches.reshape(*patches.shape[:-1], groups, inputs),
        kernel.reshape(window.prod(), inputs, groups, -1),
    ).reshape(*patches.shape[:-2], -1)
    order = output_axes[0], *output_axes[2:], output_axes[1]
    return units.transpose(np.argsort(order)).astype(dtype)
