"""Horseshoe weights have a power-law tail, β = 0. A bounded activation stops it.

bnnprior check --model models/horseshoe.py:model
"""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

import bnnprior as bp

X = np.linspace(-1, 1, 10)


def model(x: np.ndarray = X) -> None:
    overall = numpyro.sample("overall", dist.HalfCauchy(0.1))
    local = numpyro.sample("local", dist.HalfCauchy().expand([x.shape[-1], 8]).to_event())
    hidden = bp.dense("hidden", x, 8, prior=dist.Normal(0, overall * local))
    bp.dense("output", jnp.tanh(hidden), 1, prior=dist.Normal(), scaling="lecun")
