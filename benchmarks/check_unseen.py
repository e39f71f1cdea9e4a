"""Models with data that had no part in the work on `check`'s speed."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from check_cases import Case, diabetes, observe
from flax import linen
from numpyro.contrib.module import random_flax_module

ROWS = 512


def weights(name: str, scale: Any, *shape: int) -> Any:
    return numpyro.sample(name, dist.Normal(0, scale).expand(shape).to_event())


def horseshoe(x: np.ndarray, y: np.ndarray | None = None) -> None:
    overall = numpyro.sample("overall", dist.HalfCauchy(0.1))
    local = numpyro.sample("local", dist.HalfCauchy(1).expand([x.shape[1]]).to_event())
    h = jax.nn.relu((x * overall * local) @ weights("w1", 1, x.shape[1], 50) + weights("b1", 1, 50))
    observe(h @ weights("w2", 0.2, 50), y)


def hierarchical(x: np.ndarray, y: np.ndarray | None = None) -> None:
    h = x
    for layer, width in enumerate([50, 50, 1], start=1):
        precision = numpyro.sample(f"precision{layer}", dist.Gamma(3, 3))
        units = h @ weights(f"w{layer}", (precision * h.shape[1]) ** -0.5, h.shape[1], width)
        h = jax.nn.relu(units + weights(f"b{layer}", 0.5, width))
    observe(units[:, 0], y)


def embeddings(x: np.ndarray, y: np.ndarray | None = None) -> None:
    users, items = (weights(name, 0.3, 200, 16) for name in ("users", "items"))
    pairs = jnp.concatenate([users[x[:, 0].astype(int)], items[x[:, 1].astype(int)]], axis=1)
    observe(jax.nn.relu(pairs @ weights("w1", 0.3, 32, 64)) @ weights("w2", 0.2, 64), y)


def dense(x: jax.Array) -> jax.Array:
    return linen.Dense(64)(linen.relu(linen.Dense(64)(x)))


def gru(x: jax.Array) -> jax.Array:
    return linen.RNN(linen.GRUCell(32))(x)[:, -1]


def causal_convolutions(h: jax.Array) -> jax.Array:
    h = linen.Conv(16, 1)(h)
    for dilation in (1, 2, 4):
        h = h + linen.relu(linen.Conv(16, 3, kernel_dilation=dilation, padding="CAUSAL")(h))
    return h[:, -1]


def unet(x: jax.Array) -> jax.Array:
    fine = linen.relu(linen.Conv(8, (3, 3))(x))
    coarse = linen.relu(linen.Conv(16, (3, 3))(linen.max_pool(fine, (2, 2), (2, 2))))
    joined = jnp.concatenate([fine, linen.ConvTranspose(8, (2, 2), (2, 2))(coarse)], axis=-1)
    return linen.Conv(8, (3, 3))(joined).mean((1, 2))


def mixer(x: jax.Array) -> jax.Array:
    h = linen.Conv(32, (4, 4), strides=4)(x).reshape(len(x), 16, 32)
    for _ in range(2):
        across = linen.LayerNorm()(h).swapaxes(1, 2)
        h = h + linen.Dense(16)(linen.gelu(linen.Dense(32)(across))).swapaxes(1, 2)
        h = h + linen.Dense(32)(linen.gelu(linen.Dense(64)(linen.LayerNorm()(h))))
    return h.mean(1)


class Regressor(linen.Module):
    features: Callable[[jax.Array], jax.Array]

    @linen.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        return linen.Dense(1)(linen.relu(self.features(x)))[:, 0]


def in_flax(features: Callable[..., Any], *shape: int, family: Any = dist.Normal) -> Case:
    def model(x: np.ndarray, y: np.ndarray | None = None) -> None:
        module, prior = Regressor(features), family(0, 0.2)
        observe(random_flax_module("nn", module, prior, input_shape=(1, *shape))(x), y)

    random = np.random.default_rng(0)
    x = random.normal(size=(ROWS, *shape))
    return model, x, x.reshape(ROWS, -1)[:, -1] + random.normal(0, 0.3, ROWS)


def on_diabetes(model: Callable[..., None]) -> Case:
    return model, *diabetes()[1:]


def ratings() -> Case:
    random = np.random.default_rng(0)
    return embeddings, random.integers(200, size=(ROWS, 2)), random.normal(size=ROWS)


UNSEEN: dict[str, Callable[[], Case]] = {
    "horseshoe": partial(on_diabetes, horseshoe),
    "hierarchical": partial(on_diabetes, hierarchical),
    "embeddings": ratings,
    "student_t": partial(in_flax, dense, 20, family=partial(dist.StudentT, 4)),
    "gru": partial(in_flax, gru, 20, 4),
    "causal_convolutions": partial(in_flax, causal_convolutions, 32, 4),
    "unet": partial(in_flax, unet, 16, 16, 1),
    "mixer": partial(in_flax, mixer, 16, 16, 3),
}
