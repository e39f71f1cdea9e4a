"""ResNet-20 with filter response normalisation and swish, as in Izmailov et al. (2021), by hand.

A normalised value is bounded, so a branch has only its Gaussian gain: 1/β is 1/2. The two
projections on the skip path and the read-out are not normalised, and add 1/2 each: β is 1/2.
Without normalisation all 20 layers of the longest path count: 1/β is 10, and β is 0.1.

bnnprior check --model models/resnet20.py:model
bnnprior check --model models/resnet20.py:unnormalised
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

IMAGES = np.random.default_rng(0).normal(size=(100, 32, 32, 3))
SCALE = 0.2**0.5  # of every parameter, in the paper


def weight(name: str, shape: tuple[int, ...], scale: float = SCALE) -> jax.Array:
    return numpyro.sample(name, dist.Normal(0, scale).expand(shape).to_event())


def filter_response_norm(name: str, h: jax.Array) -> jax.Array:
    gain, shift, floor = (weight(f"{name}_{p}", h.shape[-1:]) for p in ("gain", "shift", "floor"))
    h = h * jax.lax.rsqrt(jnp.mean(h**2, axis=(1, 2), keepdims=True) + 1e-6)
    return jnp.maximum(gain * h + shift, floor)


def model(x: np.ndarray = IMAGES, y: np.ndarray | None = None, normalise: bool = True) -> None:
    def conv(name: str, h: jax.Array, channels: int, size: int = 3, stride: int = 1) -> jax.Array:
        scale = SCALE if normalise else (size * size * h.shape[-1]) ** -0.5
        kernel = weight(name, (size, size, h.shape[-1], channels), scale)
        layout = ("NHWC", "HWIO", "NHWC")
        h = jax.lax.conv_general_dilated(h, kernel, (stride, stride), "SAME", None, None, layout)
        return h + weight(f"{name}_bias", (channels,), scale)

    def norm(name: str, h: jax.Array) -> jax.Array:
        return filter_response_norm(name, h) if normalise else h

    h = jax.nn.swish(norm("stem", conv("stem", jnp.asarray(x, float), 16)))
    for block, channels in enumerate([16] * 3 + [32] * 3 + [64] * 3, start=1):
        name, stride = f"block{block}", channels // h.shape[-1]
        branch = jax.nn.swish(norm(f"{name}a", conv(f"{name}a", h, channels, stride=stride)))
        branch = norm(f"{name}b", conv(f"{name}b", branch, channels))
        if stride > 1:
            h = conv(f"{name}skip", h, channels, size=1, stride=stride)
        h = jax.nn.swish(h + branch)
    logits = h.mean(axis=(1, 2)) @ weight("head", (64, 10)) + weight("head_bias", (10,))
    numpyro.deterministic("logits", logits)
    with numpyro.plate("data", len(x)):
        numpyro.sample("y", dist.Categorical(logits=logits), obs=y)


unnormalised = partial(model, normalise=False)
