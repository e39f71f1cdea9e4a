"""Each β here is derived by hand. benchmarks/soundness.py sets the same rules against the probe."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from helpers import predicted_tail, weight
from numpyro.contrib.control_flow import scan
from numpyro.infer.reparam import LocScaleReparam

import bnnprior as bp

INF, relu, NORMAL, LAPLACE = math.inf, jax.nn.relu, dist.Normal(), dist.Laplace()
RNG = np.random.default_rng(0)
X, TOKENS, IMAGE = RNG.normal(size=4), RNG.normal(size=(3, 4)), RNG.normal(size=(6, 6, 2))


def layer(name, h, prior=NORMAL):
    return h @ weight(name, h.shape[-1], 4, prior=prior)


def deep(x=X):
    """β = 1."""
    return layer("w2", relu(layer("w1", x)))


def out(h):
    return layer("out", h)


def conv(name, h, prior=NORMAL, **options):
    return bp.conv(name, h, 3, (3, 3), prior=prior, **options)


def pooled(h, start, combine):
    return jax.lax.reduce_window(h, start, combine, (2, 2, 1), (2, 2, 1), "VALID")


def residual(blocks):
    h = layer("in", X)
    for i in range(blocks):
        h = h + layer(f"down{i}", relu(layer(f"up{i}", h)))
    return h


def attention(softmax=jax.nn.softmax):
    query, key, value = (layer(name, TOKENS) for name in "qkv")
    return out(softmax(query @ key.T / 2) @ value)


def layer_norm(h):
    return (h - h.mean(-1, keepdims=True)) / jnp.sqrt(h.var(-1, keepdims=True) + 1e-5)


def rms_norm(h):
    return h * jax.lax.rsqrt(jnp.mean(h**2, -1, keepdims=True) + 1e-6)


def stacked_scan():
    return jax.lax.scan(lambda h, w: (relu(h) @ w, None), layer("in", X), weight("w", 3, 4, 4))[0]


def shared_scan(activation):
    w = weight("w", 4, 4)
    return jax.lax.scan(lambda h, _: (activation(h) @ w, None), layer("in", X), length=3)[0]


def plates():
    with numpyro.plate("rows", 4, dim=-2), numpyro.plate("columns", 5, dim=-1):
        w = numpyro.sample("w", LAPLACE)
    return relu(deep()) @ w


def scaled(scale_prior, power=1, shape=()):
    return dist.Normal(0, weight("scale", *shape, prior=scale_prior) ** power)


def non_centred():
    return X @ (weight("scale", prior=dist.HalfNormal()) * weight("z", 4, 4))


def reparameterised():
    with numpyro.handlers.reparam(config={"w": LocScaleReparam(0)}):
        return layer("w", X, scaled(dist.HalfNormal()))


def horseshoe():
    scale = weight("global", prior=dist.HalfCauchy()) * weight(
        "local", 4, 4, prior=dist.HalfCauchy()
    )
    return layer("w", X, dist.Normal(0, scale))


def dropout(h):
    return jnp.where(jax.random.bernoulli(numpyro.prng_key(), 0.9, h.shape), h / 0.9, 0)


def lkj():
    root = numpyro.sample("root", dist.LKJCholesky(4))
    return X @ numpyro.sample("w", dist.MultivariateNormal(np.zeros(4), scale_tril=root))


COVARIANCE = 0.5 ** np.abs(np.subtract.outer(np.arange(4), np.arange(4)))
CAUSAL = np.tri(3, dtype=bool)
ROOT = np.linalg.cholesky(COVARIANCE)
CORRELATED = bp.CorrelatedNormal((3, 3), 2.0)
MIXTURE = dist.MixtureSameFamily(
    dist.Categorical(np.array([0.5, 0.5])), dist.Normal(0, np.array([0.1, 1.0]))
)
EXACT = {
    "convolutions": (lambda: conv("b", relu(conv("a", IMAGE))), 1),
    "max pooling": (lambda: conv("b", pooled(relu(conv("a", IMAGE)), -INF, jax.lax.max)), 1),
    "max pooling by reshape": (
        lambda: conv("b", relu(conv("a", IMAGE)).reshape(3, 2, 3, 2, 3).max((1, 3))),
        1,
    ),
    "mean pooling": (lambda: conv("b", pooled(relu(conv("a", IMAGE)), 0.0, jax.lax.add) / 4), 1),
    "global mean": (lambda: out(relu(conv("a", IMAGE, LAPLACE)).mean((0, 1))), 2 / 3),
    "flattened": (lambda: out(relu(conv("a", IMAGE, stride=2, bias=NORMAL)).ravel()), 1),
    "one dimension": (lambda: bp.conv("b", relu(deep(TOKENS)), 2, 2, prior=LAPLACE), 1 / 2),
    "correlated filters": (lambda: conv("b", relu(conv("a", IMAGE, CORRELATED)), CORRELATED), 1),
    "rescaled correlated filters": (lambda: conv("a", IMAGE, CORRELATED, scaling="he"), 2),
    "a learned lengthscale": (
        lambda: conv("a", IMAGE, bp.CorrelatedNormal((3, 3), weight("l", prior=dist.Gamma(2.0)))),
        2,
    ),
    "residual blocks": (lambda: residual(3), 2 / 7),
    "concatenation": (lambda: out(jnp.concatenate([relu(deep()), layer("side", X)])), 2 / 3),
    "the light part of one": (lambda: out(jnp.concatenate([deep(), layer("side", X)])[4:]), 1),
    "embedding": (lambda: out(weight("table", 9, 4, prior=LAPLACE)[np.array([1, 7, 1])]), 2 / 3),
    "einsum": (lambda: jnp.einsum("ti,hio->tho", relu(deep(TOKENS)), weight("v", 2, 4, 3)), 2 / 3),
    "gating": (lambda: out(layer("a", X) * jax.nn.silu(layer("b", X))), 2 / 3),
    "a bounded gate": (lambda: out(layer("a", X) * jax.nn.sigmoid(layer("b", X))), 1),
    "dropout": (lambda: out(dropout(relu(deep()))), 2 / 3),
    "a sampled mask": (lambda: out(deep() * weight("m", 4, prior=dist.Bernoulli(0.5))), 2 / 3),
    "softmax": (lambda: out(jax.nn.softmax(deep())), 2),
    "attention": (attention, 1),
    "causal attention": (lambda: attention(lambda s: jax.nn.softmax(s, where=CAUSAL)), 1),
    "a mask of −∞": (lambda: attention(lambda s: jax.nn.softmax(jnp.where(CAUSAL, s, -INF))), 1),
    "−∞ added": (lambda: attention(lambda s: jax.nn.softmax(s + np.where(CAUSAL, 0, -INF))), 1),
    "a masked share": (lambda: out(jax.nn.softmax(deep(TOKENS)[:, :3], where=CAUSAL)[0, 1:]), INF),
    "layer norm": (lambda: out(layer_norm(deep())), 2),
    "layer norm and ReLU": (lambda: layer("out", relu(layer_norm(deep(TOKENS))), LAPLACE), 1),
    "standardize": (lambda: out(jax.nn.standardize(deep())), 2),
    "by the deviation": (lambda: out(((h := deep()) - h.mean()) / (h.std() + 1e-5)), 2),
    "RMS norm": (lambda: out(rms_norm(deep())), 2),
    "unit length": (lambda: out((h := deep()) / jnp.linalg.norm(h)), 2),
    "a learned gain": (lambda: out(layer_norm(deep()) * weight("gain", 4) + weight("b", 4)), 1),
    "a normalised unit": (lambda: layer_norm(deep()), INF),
    "stacked scan": (stacked_scan, 1 / 2),
    "NumPyro's scan": (
        lambda: scan(lambda h, _: (layer("w", relu(h)), None), layer("in", X), None, 2)[0],
        2 / 3,
    ),
    "plates": (plates, 1 / 2),
    "half-normal scale": (lambda: layer("w", X, scaled(dist.HalfNormal())), 1),
    "non-centred": (non_centred, 1),
    "reparameterised": (reparameterised, 1),
    "a scale per input": (lambda: layer("w", X, scaled(dist.HalfNormal(), shape=(4, 1))), 1),
    "exponential variance": (lambda: layer("w", X, scaled(dist.Exponential(), 0.5)), 1),
    "gamma scale": (lambda: layer("w", X, scaled(dist.Gamma(2.0))), 2 / 3),
    "uniform scale": (lambda: layer("w", X, scaled(dist.Uniform(0, 2))), 2),
    "gamma precision": (lambda: layer("w", X, scaled(dist.Gamma(3.0), -0.5)), 0),
    "a precision per unit": (
        lambda: X @ (weight("z", 4, 3) / jnp.sqrt(weight("p", 3, prior=dist.Gamma(2.0)))),
        0,
    ),
    "a log-normal divisor": (lambda: layer("z", X) / weight("p", 4, prior=dist.LogNormal()), 0),
    "a mask of −1e9": (lambda: attention(lambda s: jax.nn.softmax(jnp.where(CAUSAL, s, -1e9))), 1),
    "inverse gamma variance": (lambda: layer("w", X, scaled(dist.InverseGamma(3.0), 0.5)), 0),
    "log-normal scale": (lambda: layer("w", X, dist.Normal(0, jnp.exp(weight("s")))), 0),
    "horseshoe": (horseshoe, 0),
    "a mean": (lambda: layer("w", relu(deep()), dist.Normal(3, 1)), 2 / 3),
    "a scale mixture": (lambda: layer("w", relu(deep()), MIXTURE), 2 / 3),
    "multivariate normal": (
        lambda: layer("w", relu(deep()), dist.MultivariateNormal(np.ones(4), COVARIANCE)),
        2 / 3,
    ),
    "matrix normal": (
        lambda: relu(deep()) @ numpyro.sample("w", dist.MatrixNormal(0 * ROOT, ROOT, ROOT)),
        2 / 3,
    ),
    "a Cholesky factor times normals": (lambda: relu(deep()) @ (ROOT @ weight("z", 4, 4)), 2 / 3),
    "a recurrent weight": (lambda: shared_scan(relu), 1 / 2),
    "a recurrent weight and tanh": (lambda: shared_scan(jnp.tanh), 2),
    "one scale in two layers": (
        lambda: layer("b", relu(layer("a", X, (prior := scaled(dist.HalfNormal())))), prior),
        1 / 2,
    ),
    "random correlations": (lkj, 2),
    "log softmax": (lambda: jax.nn.log_softmax(deep()), 1),
}
BOUND = {
    "a share under a mask of −1e9": (
        lambda: out(jax.nn.softmax(jnp.where(CAUSAL, weight("s", 3, 3), -1e9))[0, 1:]),
        2,
    ),
    "filters that agree at the border": (
        lambda: (
            np.array([1.0, -1.0])
            @ jax.lax.conv(
                weight("z", 1, 1, 5), np.array([[[1.0, 1, 0]], [[0, 1, 0]]]), (1,), "SAME"
            )
        )[0, 0],
        2,
    ),
    "above a triangle": (lambda: weight("s") * weight("L", prior=dist.LKJCholesky(3))[0, 1], 2),
    "one value that sums to 0": (lambda: weight("z", prior=dist.ZeroSumNormal(1.0, (1,))), 2),
}


@pytest.mark.parametrize(("unit", "beta"), EXACT.values(), ids=EXACT)
def test_exact(unit, beta):
    found = predicted_tail(unit)
    assert (found.status, found.beta) == ("exact", pytest.approx(beta)), found.reason


@pytest.mark.parametrize(("unit", "beta"), BOUND.values(), ids=BOUND)
def test_bound(unit, beta):
    found = predicted_tail(unit)
    assert (found.status, found.beta) == ("bound", pytest.approx(beta)), found.reason
