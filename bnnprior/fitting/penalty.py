"""The penalty on units that a prior on weights amounts to."""

import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp

from bnnprior.priors.tail import Tail, weibull_betas


def unit_penalty(
    units: Mapping[str, Any], tails: Mapping[str, Tail | float], *, smoothing: float = 0.0
) -> jax.Array:
    """Σ |unit|^β over the sites in `tails`, each with its own β. JAX can differentiate it.

    It is the units' −log density as their tails have it, leaving out their scales and their
    dependence. Add it to a loss, or give its negative to `numpyro.factor`.

    Args:
        units: Each site's values, of any shape.
        tails: Each site's β, or its `Tail` from `predict_tails`.
        smoothing: For β below 1 the slope is unbounded near 0, and taken as 0 at 0. With a value
            s above 0 each term is (unit² + s²)^(β/2) − s^β, which gradient descent can follow.
    """
    if not 0 <= smoothing < math.inf:
        raise ValueError(f"smoothing must be a finite number of at least 0, got {smoothing!r}.")
    total = jnp.zeros(())
    for site, beta in weibull_betas(tails).items():
        if site not in units:
            raise ValueError(
                f"Site {site!r} has a tail but no units. Add them, or leave it out of tails."
            )
        values = jnp.asarray(units[site], float)
        total += jnp.sum(_terms(values, beta, smoothing))
    return total


def _terms(values: jax.Array, beta: float, smoothing: float) -> jax.Array:
    if smoothing:
        return jnp.hypot(values, smoothing) ** beta - smoothing**beta
    at_cusp = (values == 0) & (beta < 2)  # kept from the power, whose derivatives are not finite
    return jnp.where(at_cusp, 0, jnp.abs(jnp.where(at_cusp, 1, values)) ** beta)
