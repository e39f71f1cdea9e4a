"""A 784-256-256-256-10 network by hand, which records nothing. Each Laplace layer adds 1 to 1/β.

So β is 1, 1/2, 1/3 and 1/4.

bnnprior check --model models/laplace_mlp.py:model
"""

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist

IMAGES = np.random.default_rng(0).uniform(size=(100, 784))


def model(x: np.ndarray = IMAGES, y: np.ndarray | None = None) -> None:
    h = x
    for layer, width in enumerate([256, 256, 256, 10], start=1):
        weights = dist.Laplace(0, h.shape[-1] ** -0.5).expand([h.shape[-1], width]).to_event()
        w = numpyro.sample(f"w{layer}", weights)
        b = numpyro.sample(f"b{layer}", dist.Laplace(0, 0.1).expand([width]).to_event())
        units = h @ w + b
        h = jax.nn.relu(units)
    with numpyro.plate("data", len(x)):
        numpyro.sample("y", dist.Categorical(logits=units), obs=y)
