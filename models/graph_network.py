"""A graph convolutional network (Kipf and Welling, 2017) on a random graph of Cora's size.

Summing over neighbours changes no β: it is 2, then 1.

bnnprior check --model models/graph_network.py:model
"""

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist

NODES, EDGES, WORDS, HIDDEN, CLASSES = 2708, 5278, 1433, 16, 7
_random = np.random.default_rng(0)
FEATURES = (_random.uniform(size=(NODES, WORDS)) < 0.0127).astype(float)
_one, _other = _random.integers(NODES, size=(2, EDGES))
SENDERS = np.concatenate([_one, _other, np.arange(NODES)])  # both ways, and each node to itself
RECEIVERS = np.concatenate([_other, _one, np.arange(NODES)])
DEGREES = np.bincount(RECEIVERS)


def convolve(name: str, h: jax.Array, width: int, scale: float) -> jax.Array:
    w = numpyro.sample(name, dist.Normal(0, scale).expand([h.shape[-1], width]).to_event())
    b = numpyro.sample(f"{name}_bias", dist.Normal(0, 0.1).expand([width]).to_event())
    messages = (h @ w)[SENDERS] / np.sqrt(DEGREES[SENDERS] * DEGREES[RECEIVERS])[:, None]
    return jax.ops.segment_sum(messages, RECEIVERS, NODES) + b


def model(x: np.ndarray = FEATURES, y: np.ndarray | None = None) -> None:
    hidden = numpyro.deterministic("hidden", convolve("w1", x, HIDDEN, 0.5))
    logits = numpyro.deterministic("logits", convolve("w2", jax.nn.relu(hidden), CLASSES, 0.5))
    with numpyro.plate("nodes", NODES):
        numpyro.sample("y", dist.Categorical(logits=logits), obs=y)
