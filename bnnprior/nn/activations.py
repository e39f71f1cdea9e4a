"""Activations by name."""

from collections.abc import Callable

import jax

from bnnprior.arguments import check_choice

Activation = Callable[[jax.Array], jax.Array]

_NOT_ACTIVATIONS = {
    "dot_product_attention",
    "get_scaled_dot_general_config",
    "glu",
    "initializers",
    "log1mexp",
    "logmeanexp",
    "logsumexp",
    "one_hot",
    "scaled_dot_general",
    "scaled_matmul",
}


def activation_function(activation: str | Activation) -> Activation:
    """A callable as it is, or the function of that name in `jax.nn`; `"linear"` is the identity."""
    if callable(activation):
        return activation
    names = {name for name in dir(jax.nn) if not name.startswith("_")} - _NOT_ACTIVATIONS
    check_choice("activation", activation, sorted({*names, "linear"}))
    return getattr(jax.nn, "identity" if activation == "linear" else activation)
