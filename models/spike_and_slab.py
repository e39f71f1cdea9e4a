"""A 784-400-400-10 network in which each weight is Gaussian with probability 0.2, and else 0.

An inclusion is bounded, so only the three slabs count: β is 2/3 at the logits.

bnnprior check --model models/spike_and_slab.py:model
"""

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist

IMAGES = np.random.default_rng(0).uniform(size=(100, 784))
INCLUSION = 0.2


def dense(layer: int, h: jax.Array, width: int) -> jax.Array:
    shape, scale = [h.shape[-1], width], (2 / (INCLUSION * h.shape[-1])) ** 0.5
    included = numpyro.sample(f"z{layer}", dist.Bernoulli(INCLUSION).expand(shape).to_event())
    slab = numpyro.sample(f"w{layer}", dist.Normal(0, scale).expand(shape).to_event())
    bias = numpyro.sample(f"b{layer}", dist.Normal(0, 0.1).expand([width]).to_event())
    return h @ (included * slab) + bias


def model(x: np.ndarray = IMAGES, y: np.ndarray | None = None) -> None:
    h = jax.nn.relu(dense(1, x, 400))
    h = jax.nn.relu(dense(2, h, 400))
    logits = numpyro.deterministic("logits", dense(3, h, 10))
    with numpyro.plate("data", len(x)):
        numpyro.sample("y", dist.Categorical(logits=logits), obs=y)
