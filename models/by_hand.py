"""A regression network in plain NumPyro. After tanh only the last weights count: β is 2, then 1.

bnnprior check --model models/by_hand.py:model
"""

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist


def model(x: jax.Array, y: jax.Array | None = None) -> None:
    features, width = x.shape[-1], 3
    w1 = numpyro.sample("w1", dist.Normal(0, features**-0.5).expand([features, width]).to_event(2))
    b1 = numpyro.sample("b1", dist.Normal().expand([width]).to_event(1))
    w2 = numpyro.sample("w2", dist.Laplace().expand([width]).to_event(1))
    hidden = numpyro.deterministic("hidden", x @ w1 + b1)
    output = numpyro.deterministic("output", jnp.tanh(hidden) @ w2)
    numpyro.sample("y", dist.Normal(output, 0.1), obs=y)
