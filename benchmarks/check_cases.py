"""Models with data, as users bring them, for the benchmarks of `check`'s speed."""

import runpy
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from flax import linen
from numpyro.contrib.module import random_flax_module
from sklearn.datasets import load_diabetes

MODELS = Path(__file__).parent.parent / "models"
Case = tuple[Callable[..., None], np.ndarray, np.ndarray]
VOCABULARY, LENGTH, WIDTH, HEADS = 1000, 32, 64, 4


def observe(mean: jax.Array, y: np.ndarray | None) -> None:
    noise = numpyro.sample("noise", dist.HalfNormal(1))
    with numpyro.plate("data", len(mean)):
        numpyro.sample("y", dist.Normal(mean, noise), obs=y)


def regression(family: Any = dist.Normal, scale: float = 1, depth: int = 2) -> Callable[..., None]:
    def model(x: np.ndarray, y: np.ndarray | None = None) -> None:
        h = x
        for layer, width in enumerate([32] * depth + [1], start=1):
            weights = family(0, scale).expand([h.shape[-1], width]).to_event()
            biases = family(0, scale).expand([width]).to_event()
            units = h @ numpyro.sample(f"w{layer}", weights) + numpyro.sample(f"b{layer}", biases)
            h = jnp.tanh(units)
        observe(units[:, 0], y)

    return model


def diabetes(family: Any = dist.Normal, **options: Any) -> Case:
    x, y = ((each - each.mean(0)) / each.std(0) for each in load_diabetes(return_X_y=True))
    return regression(family, **options), x, y


class Transformer(linen.Module):
    blocks: int

    @linen.compact
    def __call__(self, tokens: jax.Array) -> jax.Array:
        h = linen.Embed(VOCABULARY, WIDTH)(tokens.astype(int))
        h = h + self.param("position", linen.initializers.zeros, (LENGTH, WIDTH))
        for _ in range(self.blocks):
            h = h + linen.MultiHeadDotProductAttention(HEADS)(linen.LayerNorm()(h))
            h = h + linen.Dense(WIDTH)(linen.gelu(linen.Dense(4 * WIDTH)(linen.LayerNorm()(h))))
        return linen.Dense(2)(linen.LayerNorm()(h).mean(1))


def transformer(blocks: int = 4, scale: float = 0.1) -> Case:
    def model(x: np.ndarray, y: np.ndarray | None = None) -> None:
        module, prior = Transformer(blocks), dist.Normal(0, scale)
        logits = random_flax_module("nn", module, prior, input_shape=(1, LENGTH))(x)
        with numpyro.plate("data", len(x)):
            numpyro.sample("y", dist.Categorical(logits=logits), obs=y)

    tokens = np.random.default_rng(0).integers(VOCABULARY, size=(512, LENGTH))
    return model, tokens, (tokens[:, :4].mean(1) > VOCABULARY / 2).astype(int)


def from_file(name: str, classes: int = 10, rows: int = 512) -> Case:
    """A network of models/, at inputs like its own, with labels that a linear map gives them."""
    model = runpy.run_path(str(MODELS / f"{name}.py"))["model"]
    x, random = model.__defaults__[0], np.random.default_rng(1)
    if len(x) < rows:
        x = random.permutation(np.resize(x, (rows, *x.shape[1:])).ravel()).reshape(-1, *x.shape[1:])
    flat = (x - x.mean()).reshape(len(x), -1)
    return model, x, (flat @ random.normal(size=(flat.shape[1], classes))).argmax(1)


CASES: dict[str, Callable[[], Case]] = {
    "diabetes_gaussian": diabetes,
    "diabetes_laplace": partial(diabetes, dist.Laplace),
    "lenet": partial(from_file, "lenet"),
    "resnet20": partial(from_file, "resnet20"),
    "transformer": transformer,
    "lstm": partial(from_file, "lstm", 2),
    "vision_transformer": partial(from_file, "vision_transformer"),
    "graph_network": partial(from_file, "graph_network", 7),
    "mc_dropout": partial(from_file, "mc_dropout"),
    "spike_and_slab": partial(from_file, "spike_and_slab"),
    "laplace_mlp": partial(from_file, "laplace_mlp"),
}
