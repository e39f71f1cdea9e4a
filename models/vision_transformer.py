"""A small pre-norm vision transformer in Flax: 4 blocks of width 128, 810,000 weights.

The last layer normalisation bounds all before it. Its Gaussian gain and the read-out are left, so
at the logits β is 1.

bnnprior check --model models/vision_transformer.py:model
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from flax import linen
from numpyro.contrib.module import random_flax_module

PATCH, WIDTH, HEADS, DEPTH = 4, 128, 4, 4
IMAGES = np.random.default_rng(0).normal(size=(100, 32, 32, 3))


class Block(linen.Module):
    @linen.compact
    def __call__(self, h: jax.Array) -> jax.Array:
        h = h + linen.MultiHeadDotProductAttention(HEADS, name="attention")(linen.LayerNorm()(h))
        hidden = linen.gelu(linen.Dense(4 * WIDTH, name="up")(linen.LayerNorm()(h)))
        return h + linen.Dense(WIDTH, name="down")(hidden)


class VisionTransformer(linen.Module):
    @linen.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        h = linen.Conv(WIDTH, (PATCH, PATCH), strides=PATCH, name="patches")(x)
        token = self.param("token", linen.initializers.zeros, (1, 1, WIDTH))
        h = jnp.concatenate([jnp.tile(token, (len(x), 1, 1)), h.reshape(len(x), -1, WIDTH)], 1)
        h = h + self.param("position", linen.initializers.zeros, h.shape[1:])
        for _ in range(DEPTH):
            h = Block()(h)
        return linen.Dense(10, name="head")(linen.LayerNorm()(h)[:, 0])


def prior(name: str, shape: tuple[int, ...]) -> dist.Distribution:
    if name.endswith("kernel"):
        splits_heads = name.split(".")[-2] in ("query", "key", "value")
        return dist.Normal(0, (shape[0] if splits_heads else math.prod(shape[:-1])) ** -0.5)
    return dist.Normal(1 if name.endswith("scale") else 0, 0.1)


def model(x: np.ndarray = IMAGES, y: np.ndarray | None = None) -> None:
    network = random_flax_module("nn", VisionTransformer(), prior, input_shape=(1, *x.shape[1:]))
    logits = numpyro.deterministic("logits", network(x))
    with numpyro.plate("data", len(x)):
        numpyro.sample("y", dist.Categorical(logits=logits), obs=y)
