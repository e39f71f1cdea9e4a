"""A pre-norm transformer block with causal attention. Each branch has two weights, so β is 1.

bnnprior check --model models/transformer.py:model
"""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

WIDTH, HEADS, VOCABULARY = 8, 2, 12
TOKENS = np.array([3, 1, 4, 1])


def weight(name: str, rows: int = WIDTH, columns: int = WIDTH) -> jax.Array:
    return numpyro.sample(name, dist.Normal(0, rows**-0.5).expand([rows, columns]).to_event())


def attention(h: jax.Array) -> jax.Array:
    q, k, v = ((h @ weight(name)).reshape(len(h), HEADS, -1) for name in ("query", "key", "value"))
    scores = jnp.einsum("thd,shd->hts", q, k) / q.shape[-1] ** 0.5
    shares = jax.nn.softmax(scores, where=np.tri(len(h), dtype=bool))
    return jnp.einsum("hts,shd->thd", shares, v).reshape(h.shape) @ weight("mix")


def model(tokens: np.ndarray = TOKENS) -> None:
    h = numpyro.deterministic("embedded", weight("table", VOCABULARY)[tokens.ravel().astype(int)])
    h = numpyro.deterministic("attended", h + attention(jax.nn.standardize(h)))
    hidden = jax.nn.gelu(jax.nn.standardize(h) @ weight("up", WIDTH, 2 * WIDTH))
    h = numpyro.deterministic("block", h + hidden @ weight("down", 2 * WIDTH))
    numpyro.deterministic("logits", jax.nn.standardize(h) @ weight("head", WIDTH, VOCABULARY))
