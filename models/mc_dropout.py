"""A 784-512-512-10 network with dropout. A mask is bounded and changes no β: 2/3 at the logits.

bnnprior check --model models/mc_dropout.py:model
"""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

IMAGES = np.random.default_rng(0).uniform(size=(100, 784))
KEEP = 0.5


def dense(layer: int, h: jax.Array, width: int) -> jax.Array:
    weights = dist.Normal(0, h.shape[-1] ** -0.5).expand([h.shape[-1], width]).to_event()
    biases = dist.Normal(0, 0.1).expand([width]).to_event()
    return h @ numpyro.sample(f"w{layer}", weights) + numpyro.sample(f"b{layer}", biases)


def dropout(h: jax.Array) -> jax.Array:
    return jnp.where(jax.random.bernoulli(numpyro.prng_key(), KEEP, h.shape), h / KEEP, 0)


def model(x: np.ndarray = IMAGES, y: np.ndarray | None = None) -> None:
    h = dropout(jax.nn.relu(dense(1, x, 512)))
    h = dropout(jax.nn.relu(dense(2, h, 512)))
    logits = numpyro.deterministic("logits", dense(3, h, 10))
    with numpyro.plate("data", len(x)):
        numpyro.sample("y", dist.Categorical(logits=logits), obs=y)
