"""Skips do not lighten the tail: each block adds 1 to 1/β. Normalising its input stops that.

bnnprior check --model models/residual.py:model
bnnprior check --model models/residual.py:normalised
"""

from collections.abc import Callable
from functools import partial

import jax
import numpyro
import numpyro.distributions as dist

import bnnprior as bp

WIDTH = 8


def layer(name: str, h: jax.Array) -> jax.Array:
    weights = dist.Normal(0, h.shape[-1] ** -0.5).expand([h.shape[-1], WIDTH]).to_event()
    return h @ numpyro.sample(name, weights)


def model(x: jax.Array, norm: Callable[[jax.Array], jax.Array] = lambda h: h) -> None:
    h = bp.dense("input", x, WIDTH, prior=dist.Normal(), scaling="lecun")
    for block in (1, 2):
        branch = layer(f"down{block}", jax.nn.relu(layer(f"up{block}", norm(h))))
        h = numpyro.deterministic(f"block{block}", h + branch)


normalised = partial(model, norm=jax.nn.standardize)
