"""Units for the probe by growth, each with its β, derived by hand."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from flax import linen
from hard_models import LAPLACE, X, weight
from numpyro.contrib.control_flow import cond, scan
from numpyro.contrib.module import random_flax_module

import bnnprior as bp

relu = jax.nn.relu


def hidden(*shape: Any) -> jax.Array:
    """Units with β = 1."""
    return relu(X @ weight("w1", 4, 6)) @ weight("w2", 6, math.prod(shape)).reshape(6, -1)


def rows() -> jax.Array:
    return hidden(4, 4).reshape(4, 4)


def gate(probability: Any) -> jax.Array:
    return weight("gate", prior=dist.Bernoulli(probability))


def through_flax(layer: Any) -> jax.Array:
    return random_flax_module("nn", layer, dist.Normal(), input_shape=(4, 4))(rows())


def horseshoe(slab_squared: Any) -> jax.Array:
    scale, local = weight("τ", prior=dist.HalfCauchy()), weight("λ", 4, prior=dist.HalfCauchy())
    shrunk = jnp.sqrt(slab_squared * local**2 / (slab_squared + scale**2 * local**2))
    return X @ (weight("z", 4) * scale * shrunk)


def recurrence(cell: Any, steps: Any) -> jax.Array:
    w, inputs = weight("w", 2, 2), np.ones((steps, 2))
    return jax.lax.scan(lambda h, x: (cell(h @ w + x), None), jnp.ones(2), inputs)[0]


def random_walk() -> jax.Array:
    scale = weight("scale", prior=dist.HalfNormal())

    def step(position: jax.Array, _: None) -> tuple[jax.Array, None]:
        return numpyro.sample("position", dist.Normal(position, scale)), None

    return scan(step, 0.0, None, length=1000)[0]


def counted_loop() -> jax.Array:
    w = weight("w")
    return jax.lax.while_loop(lambda c: c[0] < 5, lambda c: (c[0] + 1, c[1] * w), (0, 1.0))[1]


def sampled_in_cond() -> jax.Array:
    branches = (
        lambda _, p=p: numpyro.sample("w", p) for p in (dist.Normal(0.0, 2.0), dist.Normal())
    )
    return cond(weight("a") > 3, *branches, None) * weight("v")


def subsampled() -> jax.Array:
    h = rows()
    with numpyro.plate("rows", 4, subsample_size=2) as chosen:
        return h[chosen]


def dropout(h: Any, keep: Any) -> jax.Array:
    return jnp.where(jax.random.bernoulli(numpyro.prng_key(), keep, h.shape), h, 0)


RESOLVED = {
    "a rare gate": (1, lambda: weight("g") + gate(1e-9) * weight("l", prior=LAPLACE)),
    "a gate that is rarely shut": (1, lambda: jnp.where(gate(1 - 1e-9), 0, hidden(1))),
    "a gate with a random chance": (
        1,
        lambda: gate(weight("p", prior=dist.Beta(1, 9))) * hidden(1),
    ),
    "an expert": (1, lambda: hidden(3)[weight("k", prior=dist.Categorical(np.ones(3) / 3))]),
    "a count": (2 / 3, lambda: weight("n", prior=dist.Geometric(0.3)) * weight("g")),
    "a fixed site": (1, lambda: weight("d", prior=dist.Delta(2.0)) * hidden(1)),
    "dropout": (1, lambda: dropout(hidden(1), 1e-3)),
    "Gaussian dropout": (2 / 3, lambda: hidden(1) * jax.random.normal(numpyro.prng_key())),
    "a subsample": (1, subsampled),
    "cond": (1, lambda: jax.lax.cond(weight("a") > 5, lambda h: h, jnp.tanh, hidden(1))),
    "sampling in a cond": (1, sampled_in_cond),
    "a counted while loop": (2 / 5, counted_loop),
    "1,000 tanh steps": (2, lambda: recurrence(jnp.tanh, 1000) @ weight("v", 2)),
    "1,000 ReLU steps": (2 / 1000, lambda: recurrence(relu, 1000)),
    "a walk of 1,000 steps": (1, random_walk),
    "depth 100": (2 / 100, lambda: bp.MLP([3] * 100)(X)),
    "depth 100, width 1": (2 / 100, lambda: bp.MLP([1] * 100)(X)),
    "a heavier branch × 1e-100": (
        1.8,
        lambda: weight("g") + 1e-100 * bp.MLP([1], prior=bp.GeneralizedNormal(1.8))(X),
    ),
    "Flax's layer norm": (2, lambda: through_flax(linen.LayerNorm())),
    "Flax's RMS norm": (2, lambda: through_flax(linen.RMSNorm())),
    "Flax's group norm": (2, lambda: through_flax(linen.GroupNorm(2))),
    "batch norm": (math.inf, lambda: jax.nn.standardize(rows(), axis=0)),
    "weight norm": (2, lambda: weight("g") * X @ ((v := weight("v", 4)) / jnp.linalg.norm(v))),
    "a norm by jnp.var": (
        math.inf,
        lambda: ((h := hidden(4)) - h.mean()) / jnp.sqrt(h.var() + 1e-5),
    ),
    "a norm by jnp.std": (math.inf, lambda: ((h := rows()) - h.mean(0)) / (h.std(0) + 1e-5)),
    "an entry that is set": (1, lambda: jnp.zeros(3).at[0].set(hidden(1)[0])),
    "the top two": (
        1,
        lambda: (h := hidden(4))[jax.lax.top_k(h[::-1], 2)[1]] + h[jnp.argsort(h)[:2]],
    ),
    "half precision": (2, lambda: weight("w", 4).astype(jnp.float16)[np.array([2, 0])]),
    "sums in float32": (
        1,
        lambda: jax.ops.segment_sum(hidden(4).astype(jnp.float32), np.arange(4) % 2, 2),
    ),
    "three votes": (
        1,
        lambda: (
            weight("g")
            + jnp.where(weight("z", 3, prior=dist.Bernoulli(0.5)).sum() * 1.0 >= 3, hidden(1), 0)
        ),
    ),
    "a learned rate": (
        2 / 3,
        lambda: weight("w", prior=dist.Exponential(1 / weight("s", prior=dist.HalfNormal()))),
    ),
    "a learned mixture": (
        1,
        lambda: weight(
            "w",
            prior=dist.MixtureGeneral(
                dist.Categorical(weight("p", prior=dist.Dirichlet(np.ones(2)))),
                [dist.Normal(), LAPLACE],
            ),
        ),
    ),
    "softsign": (math.inf, lambda: jax.nn.soft_sign(hidden(1))),
    "a hand-written ELU": (1, lambda: jnp.where((h := hidden(1)) > 0, h, jnp.exp(h) - 1)),
    "Huber's function": (1, lambda: jnp.where(abs(h := hidden(1)) < 1, h**2, 2 * abs(h) - 1)),
    "logsumexp": (1, lambda: jax.nn.logsumexp(hidden(3))),
    "a product": (2 / 3, lambda: weight("w", 3).prod()),
    "segment sums": (1, lambda: jax.ops.segment_sum(hidden(4), np.array([0, 1, 0, 1]), 2)),
    "a median": (1, lambda: jnp.sort(hidden(3))[1]),
    "the regularised horseshoe": (2, lambda: horseshoe(4.0)),
    "with a random slab": (0, lambda: horseshoe(weight("c²", prior=dist.InverseGamma(2.0)))),
    "a Cauchy capped by g²": (
        1,
        lambda: jnp.minimum(abs(weight("c", prior=dist.Cauchy())), weight("g") ** 2),
    ),
}


def divided(divisor: Any) -> jax.Array:
    return lambda: (h := rows()) / jnp.sqrt(divisor(h) + 1e-5)


def twice_one_key() -> jax.Array:
    key = numpyro.prng_key()
    return (jax.random.uniform(key, (2,))[0] < 0.5) * relu(jax.random.normal(key, (3,))[0])


def flax_variance(h: Any, axis: int = 1) -> jax.Array:
    return jnp.maximum((h**2).mean(axis, keepdims=True) - h.mean(axis, keepdims=True) ** 2, 0)


# Each looks like a unit with another β.
MISLEADING = {
    "scaled but not centred": (1, divided(lambda h: h.var(1, keepdims=True))),
    "the same as Flax writes it": (1, divided(flax_variance)),
    "centred on another axis": (
        1,
        lambda: ((h := rows()) - h.mean(0)) / jnp.sqrt(flax_variance(h) + 1),
    ),
    "centred on another mean": (1, lambda: ((h := hidden(4)) - h.sum()) / jnp.sqrt(h.var() + 1e-5)),
    "the norm of another row": (1, divided(lambda h: (h[::-1] ** 2).mean(1, keepdims=True))),
    "the norm without itself": (1, divided(lambda h: (h[:, 1:] ** 2).mean(1, keepdims=True))),
    "a norm along the wrong axis": (1, lambda: divided(lambda h: (h**2).mean(1))()[0, 1]),
    "the root of the norm": (2, divided(lambda h: abs(h).mean(1, keepdims=True))),
    "a ridge": (1, lambda: (h := hidden(1)) / (1 + h**2 * (weight("a") - 3) ** 2)),
    "a gate that never opens": (2, lambda: weight("g") + gate(0.0) * hidden(1)),
    "a gate that never shuts": (2, lambda: jnp.where(gate(1.0), weight("g"), hidden(1))),
    "exclusive gates": (2, lambda: weight("g") + (z := gate(0.5)) * (1 - z) * hidden(1)),
    "a cancelling product": (2, lambda: weight("g") + (3 * (h := hidden(1)) - h - 2 * h)),
    "cancelling in a layer": (
        2,
        lambda: weight("g") + (hidden(1) * np.array([0.1, 0.2, -0.3])) @ np.ones(3),
    ),
    "exponentials that cancel": (
        math.inf,
        lambda: jnp.exp(2 * (g := weight("g"))) / jnp.exp(g) ** 2,
    ),
    "a gate that shuts as it matters": (
        4,
        lambda: (g := weight("g")) * numpyro.sample("z", dist.Bernoulli(logits=-(g**4))),
    ),
    "a tie in argmax": (
        2,
        lambda: jnp.stack([weight("g"), hidden(1)[0]])[jnp.argmax(0 * weight("r", 2))],
    ),
    "a gate that a draw shuts": (
        2,
        lambda: weight("g") + (u := dropout(jnp.ones(()), 0.5)) * gate(1 - u) * hidden(1),
    ),
    "a branch for NaN": (1, lambda: jnp.where(jnp.isnan(h := jnp.sqrt(weight("g"))), hidden(1), h)),
    "a branch for what is finite": (
        2,
        lambda: weight("g") + jnp.where(jnp.isfinite(weight("a") - np.inf), hidden(1), 0),
    ),
    "an input that is NaN": (math.nan, lambda: jnp.tanh(np.array([1, np.nan]) @ weight("w", 2))),
    "overflows that tie": (
        2,
        lambda: weight("g") + jnp.where(jnp.exp(a := weight("a")) >= jnp.exp(a + 1), hidden(1), 0),
    ),
    "a remainder that divides": (
        2,
        lambda: (w := weight("w")) * weight("v") / (1 + abs((w**3 + w) - w**3)),
    ),
    "an imaginary part": (1, lambda: weight("g") + abs(1j * hidden(1))),
    "a filled entry": (
        2,
        lambda: (
            weight("g") + (jnp.take(weight("w", 2), np.array([5]), fill_value=1.0) - 1) * hidden(1)
        ),
    ),
    "a reversal in float32": (
        2,
        lambda: weight("g") + ((h := hidden(3).astype(jnp.float32))[::-1] - h)[1],
    ),
    "one key twice in a batch": (
        2,
        lambda: (
            weight("g")
            + jnp.diff(jax.vmap(jax.random.normal)(jnp.stack([numpyro.prng_key()] * 2))) * hidden(1)
        ),
    ),
    "one key for two draws": (math.inf, twice_one_key),
    "a loop of random length": (
        math.inf,
        lambda: jax.lax.while_loop(lambda h: abs(h) > 1, lambda h: h / 2, weight("g")),
    ),
}
