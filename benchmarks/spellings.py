"""One ReLU network, written five ways. Each model takes one input or a batch."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from flax import linen

import bnnprior as bp


def spellings(
    features: int,
    widths: Sequence[int],
    prior: dist.Distribution,
    bias: dist.Distribution | None = None,
) -> dict[str, Callable[..., Any]]:
    def with_dense(h: Any) -> None:
        for depth, width in enumerate(widths, 1):
            h = jax.nn.relu(bp.dense(f"layer{depth}", h, width, prior=prior, bias=bias))

    def by_hand(h: Any) -> None:
        for depth, width in enumerate(widths, 1):
            g = h @ numpyro.sample(f"w{depth}", prior.expand([h.shape[-1], width]).to_event())
            if bias is not None:
                g += numpyro.sample(f"b{depth}", bias.expand([width]).to_event())
            h = jnp.maximum(numpyro.deterministic(f"layer{depth}", g), 0)

    def between(layers: list[Any], activation: Any) -> list[Any]:
        return [part for layer in layers for part in (layer, activation)][:-1]

    has_bias, key = bias is not None, jax.random.key(0)
    flax = linen.Sequential(between([linen.Dense(n, has_bias) for n in widths], linen.relu))
    linear = [eqx.nn.Linear(*sizes, has_bias, key=key) for sizes in pairwise([features, *widths])]
    equinox = eqx.nn.Sequential(between(linear, eqx.nn.Lambda(jax.nn.relu)))

    def of_name(name: str, shape: tuple[int, ...]) -> dist.Distribution | None:
        return bias if name.endswith("bias") else prior

    return {
        "`MLP`": bp.MLP(widths, prior=prior, bias=bias),
        "`dense`": with_dense,
        "by hand": by_hand,
        "Flax": lambda x: bp.apply_module("nn", flax, x, prior=of_name),
        "Equinox": lambda x: bp.apply_module("nn", equinox, x, prior=of_name, vmap=x.ndim > 1),
    }
