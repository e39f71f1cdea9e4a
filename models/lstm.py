"""An LSTM text classifier in Flax: 20,000 words, 100 tokens, 2.7 million weights.

The embedding has β = 2, and the gates, which multiply it by a weight, β = 1. The state is bounded,
so at the logits only the read-out counts: β is 2.

bnnprior check --model models/lstm.py:model
"""

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from flax import linen
from numpyro.contrib.module import random_flax_module

VOCABULARY, WIDTH, LENGTH = 20_000, 128, 100
TOKENS = np.random.default_rng(0).integers(VOCABULARY, size=(100, LENGTH))


class Classifier(linen.Module):
    @linen.compact
    def __call__(self, tokens: jax.Array) -> jax.Array:
        embedded = linen.Embed(VOCABULARY, WIDTH)(tokens.astype(int))
        states = linen.RNN(linen.LSTMCell(WIDTH))(embedded)
        return linen.Dense(2)(states[:, -1])


def model(x: np.ndarray = TOKENS, y: np.ndarray | None = None) -> None:
    prior = dist.Normal(0, 40**-0.5)
    network = random_flax_module("nn", Classifier(), prior, input_shape=(1, x.shape[1]))
    logits = numpyro.deterministic("logits", network(x))
    with numpyro.plate("data", len(x)):
        numpyro.sample("y", dist.Categorical(logits=logits), obs=y)
