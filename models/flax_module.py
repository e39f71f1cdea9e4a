"""A Flax module, unchanged. Layer normalisation restarts the count: β is 1, 1/2, then 1 again.

bnnprior check --model models/flax_module.py:model
"""

import jax
import numpy as np
import numpyro.distributions as dist
from flax import linen

import bnnprior as bp

X = np.linspace(-1, 1, 10)
PRIORS = {
    "*.kernel": lambda _, shape: dist.Laplace(0, shape[0] ** -0.5),
    "LayerNorm_0.*": None,
    "*.bias": dist.Normal(0, 0.1),
}


class Network(linen.Module):
    @linen.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        h = linen.relu(linen.Dense(8)(x))
        h = linen.gelu(linen.LayerNorm()(linen.Dense(8)(h)))
        return linen.Dense(1)(h)


def model(x: np.ndarray = X) -> None:
    bp.apply_module("nn", Network(), x, prior=PRIORS)
