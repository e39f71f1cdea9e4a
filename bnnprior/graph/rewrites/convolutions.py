"""Convolutions rewritten as matrix products.

With a filter for each draw, `vmap` makes a grouped convolution, which XLA runs very slowly in
float64. A batched product of patches with filters gives the same values.
"""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bnnprior.graph.equations import with_equations_replaced

_MOST_SLICES = 129  # each must be compiled


def without_convolutions(value: Any) -> Any:
    """A jaxpr with every convolution in it rewritten. Anything else is returned as it is."""
    return with_equations_replaced(value, _swap)


def _swap(equation: Any) -> Callable[..., jax.Array] | None:
    if equation.primitive.name != "conv_general_dilated":
        return None
    params, kernel, result = equation.params, equation.invars[1].aval, equation.outvars[0].aval
    window = [kernel.shape[axis] for axis in params["dimension_numbers"][1][2:]]
    slices = sum(window) if window else math.inf
    if params["batch_group_count"] > 1 or slices > _MOST_SLICES or not result.size:
        return None
    return partial(_as_product, params=params, dtype=result.dtype)


def _as_product(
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

    strides, groups, inputs = (
        params["window_strides"],
        params["feature_group_count"],
        kernel.shape[-2],
    )

    def seen_from(axis: int, offset: int) -> slice:
        start = offset * dilations[axis]
        return slice(start, start + extent[axis], strides[axis])

    def patches(image: jax.Array, axis: int) -> jax.Array:
        """All that the filter sees along one more axis, side by side with the inputs."""
        seen = [image[:, *[slice(None)] * axis, seen_from(axis, i)] for i in range(window[axis])]
        return jax.lax.optimization_barrier(jnp.concatenate(seen, -1))  # all read one copy

    image = image.reshape(*image.shape[:-1], groups, inputs)
    for axis in range(len(window) - 1, 0, -1):
        image = patches(image, axis)
    kernel = kernel.reshape(window[0], image.shape[-1], groups, -1)
    # Copying takes longer than multiplying. So if whole patches hold more values than the products
    # of the filter's rows do, those are computed apart, and then shifted and added.
    if strides[0] == 1 and kernel.shape[-1] < kernel.shape[1]:
        rows = _product(image, kernel.transpose(2, 1, 0, 3))
        units: Any = sum(rows[:, seen_from(0, i), ..., i, :] for i in range(window[0]))
    else:
        units = _product(patches(image, 0), kernel.reshape(-1, *kernel.shape[2:]).swapaxes(0, 1))
    units = units.reshape(*units.shape[:-2], -1)
    order = output_axes[0], *output_axes[2:], output_axes[1]
    return units.transpose(np.argsort(order)).astype(dtype)


def _product(patches: jax.Array, kernel: jax.Array) -> jax.Array:
    """`(..., group, input)` times `(group, input, ...)`. An einsum would transpose the patches."""
    rows, columns = patches.reshape(-1, *patches.shape[-2:]), kernel.reshape(*kernel.shape[:2], -1)
    product = jax.lax.dot_general(rows, columns, (((2,), (1,)), ((1,), (0,))))
    return product.swapaxes(0, 1).reshape(*patches.shape[:-1], *kernel.shape[2:])
