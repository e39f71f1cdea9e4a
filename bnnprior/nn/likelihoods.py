"""How an `MLP`'s output is observed."""

from numbers import Real
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from bnnprior.arguments import check_choice
from bnnprior.nn.layers import as_input
from bnnprior.priors.limits import support_bounds

Likelihood = Literal["regression", "classification"] | None


def check_likelihood(likelihood: Likelihood, noise: Any) -> None:
    if likelihood is not None:
        check_choice("likelihood", likelihood, ["regression", "classification"])
    if likelihood != "regression":
        if noise is not None:
            raise ValueError(f'noise goes with likelihood="regression", not with {likelihood!r}.')
    elif isinstance(noise, dist.Distribution):
        if np.any(support_bounds(noise)[0] < 0):
            raise ValueError(
                "A prior for the noise must be positive, such as dist.HalfNormal(1); got "
                f"{type(noise).__name__}."
            )
    elif noise is not None and not (isinstance(noise, Real) and 0 < float(noise) < np.inf):
        raise ValueError(f"noise must be a standard deviation above 0, or a prior; got {noise!r}.")


def observe(likelihood: Likelihood, noise: Any, output: jax.Array, y: Any) -> None:
    """Sample the site `y`: one number or class for each input, or a row for several outputs."""
    *rows, width = output.shape
    if likelihood == "regression":
        sd = (
            numpyro.sample("noise", noise) if isinstance(noise, dist.Distribution) else noise or 1.0
        )
        law = dist.Normal(output[..., 0], sd) if width == 1 else dist.Normal(output, sd).to_event(1)
    elif width == 1:
        law = dist.Bernoulli(logits=output[..., 0])
    else:
        law = dist.Categorical(logits=output)
    if y is not None:
        y = _targets(y, law.shape(), None if likelihood == "regression" else max(width, 2))
    with numpyro.plate_stack("inputs", rows):
        numpyro.sample("y", law, obs=y)


def _targets(y: Any, shape: tuple[int, ...], classes: int | None) -> jax.Array:
    # A column would broadcast against a row of outputs, and fit the wrong thing in silence.
    if np.shape(y) not in (shape, (*shape, 1)):
        kind = "the number of a class" if classes else "a value of each output"
        raise ValueError(f"y must have shape {shape}, {kind} for each input; got {np.shape(y)}.")
    if not isinstance(y, jax.core.Tracer):
        values = np.asarray(y)
        numeric = values.dtype.kind in "biuf"
        valid = numeric and (np.isin(values, range(classes)) if classes else np.isfinite(values))
        if not np.all(valid):
            rule = f"classes from 0 to {classes - 1}" if classes else "finite numbers"
            found = values[~np.broadcast_to(valid, values.shape)].flat[0]
            raise ValueError(f"y must hold {rule}, but it holds {str(found)!r}.")
    return jnp.reshape(as_input(y), shape).astype(int if classes else float)
