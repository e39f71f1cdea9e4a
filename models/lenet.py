"""LeNet-5 in Flax, with 61,706 weights. Each of its five Gaussian layers adds 1/2 to 1/β.

So β is 2, 1, 2/3, 1/2 and, at the logits, 2/5.

bnnprior check --model models/lenet.py:model
"""

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from flax import linen

import bnnprior as bp

IMAGES = np.random.default_rng(0).uniform(size=(100, 28, 28, 1))
PRIORS = {"*.kernel": dist.Normal(), "*.bias": dist.Normal(0, 0.1)}


class LeNet(linen.Module):
    @linen.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        for channels, padding in [(6, "SAME"), (16, "VALID")]:
            x = linen.relu(linen.Conv(channels, (5, 5), padding=padding)(x))
            x = linen.max_pool(x, (2, 2), strides=(2, 2))
        x = x.reshape(len(x), -1)
        for width in (120, 84):
            x = linen.relu(linen.Dense(width)(x))
        return linen.Dense(10)(x)


def model(x: np.ndarray = IMAGES, y: np.ndarray | None = None) -> None:
    logits = bp.apply_module("nn", LeNet(), x, prior=PRIORS, scaling="he")
    with numpyro.plate("data", len(x)):
        numpyro.sample("y", dist.Categorical(logits=logits), obs=y)
