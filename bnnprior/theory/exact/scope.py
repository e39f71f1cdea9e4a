"""The networks that have closed forms: one input, and an activation with two straight arms."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bnnprior.graph.inputs import ModelCall
from bnnprior.nn.activations import activation_function
from bnnprior.nn.mlp import MLP, is_plain_mlp

_ARM = np.logspace(-30, 30, 601)


class OutOfScope(ValueError):
    """The network has no closed form."""


def out_of_scope(rule: str) -> OutOfScope:
    return OutOfScope(f"{rule} For any other model, use probe_survival or probe_tail.")


def single_input(mlp: MLP, x: Any) -> np.ndarray:
    if not is_plain_mlp(mlp):
        raise out_of_scope(f"Exact results need a bnnprior.MLP, got {type(mlp).__name__}.")
    values = ModelCall.of(mlp, [x], None).input
    if values is None or values.ndim == 0 or values.size != values.shape[-1]:
        raise OutOfScope(
            f"Exact results are for one input, of shape (features,); got {np.shape(x)}."
        )
    return values.ravel().astype(float)


def arm_slopes(mlp: MLP) -> tuple[float, float]:
    """The activation's gentler and steeper slope, without their signs, which no unit's law sees."""
    if len(mlp.widths) == 1:
        return 1.0, 1.0
    points = np.concatenate([-_ARM, _ARM])
    with jax.enable_x64(True):
        values = np.asarray(activation_function(mlp.activation)(jnp.asarray(points)))
    if values.shape == points.shape:
        slopes = np.abs(values / points).reshape(2, -1)
        if np.allclose(slopes, slopes[:, :1], rtol=1e-12, atol=0) and slopes.any():
            return float(slopes[:, 0].min()), float(slopes[:, 0].max())
    name = getattr(mlp.activation, "__name__", mlp.activation)
    raise out_of_scope(f"Exact results need a linear, ReLU or leaky ReLU activation, got {name!r}.")
