"""Units whose parts depend on each other, and near misses of them. Each β is derived by hand."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from helpers import predicted_tail, weight
from numpyro.infer.reparam import LocScaleReparam

from bnnprior.graph.flatten import expression
from bnnprior.graph.nodes import as_node, evaluate
from bnnprior.tails.rules.spellings import spelt_out

INF, relu, LAPLACE, HALF = math.inf, jax.nn.relu, dist.Laplace(), dist.HalfNormal()
RNG = np.random.default_rng(0)
X, TOKENS = RNG.normal(size=4), RNG.normal(size=(3, 4))
MATRIX = RNG.normal(size=(4, 4))
SENDERS, RECEIVERS = np.array([0, 1, 2, 2, 1]), np.array([1, 0, 0, 2, 2])


def layer(name, h, prior=None, width=4):
    return h @ weight(name, h.shape[-1], width, prior=prior)


def deep(x=X):
    """β = 1."""
    return layer("w2", relu(layer("w1", x)))


def out(h):
    return layer("out", h)


def attention(h, prior=None, mask=lambda scores: scores):
    query, key = layer("q", h, prior), layer("k", h, prior)
    return jax.nn.softmax(mask(query @ key.T / 2)) @ layer("v", h)


def causal(filler):
    return lambda scores: jnp.where(np.tri(3, dtype=bool), scores, filler)


def recurrent(activation, steps=6):
    w, u = weight("w", 4, 4), weight("u", 4, 4)
    inputs = np.resize(TOKENS, (steps, 4))
    return jax.lax.scan(lambda h, x: (activation(h @ w + x @ u), None), jnp.zeros(4), inputs)[0]


def weight_normalised():
    direction = weight("v", 4, 4)
    return relu(deep()) @ (weight("g", 4) * direction / jnp.linalg.norm(direction, axis=0))


def prelu():
    g = layer("w", X)
    return out(jnp.where(g > 0, g, weight("slope") * g))


def lkj():
    root = weight("sd", 4, 1, prior=HALF) * numpyro.sample("root", dist.LKJCholesky(4))
    return X @ numpyro.sample("w", dist.MultivariateNormal(np.zeros(4), scale_tril=root))


def spike_and_slab(name, h):
    included = weight(f"{name}_z", 4, 4, prior=dist.Bernoulli(weight(f"{name}_p", prior=BETA)))
    return h @ (included * weight(name, 4, 4))


def subsampled():
    with numpyro.plate("data", 3, subsample_size=2) as rows:
        pass
    return deep(jnp.asarray(TOKENS)[rows])


def reparameterised(centred):
    with numpyro.handlers.reparam(config={"w": LocScaleReparam(centred)}):
        prior = dist.Normal(weight("mean"), weight("scale", prior=HALF))
        return out(relu(layer("w", X, prior)))


def messages(h, gather=jax.ops.segment_sum):
    return gather(h[SENDERS], RECEIVERS, 3)


def cosine(a, b):
    return a @ b / (jnp.linalg.norm(a) * jnp.linalg.norm(b) + 1e-8)


def cosines(a, b):
    return a @ b.T / jnp.linalg.norm(a, axis=1)[:, None] / jnp.linalg.norm(b, axis=1)


def shares():
    return dist.Categorical(numpyro.sample("shares", dist.Dirichlet(np.ones(2))))


BETA, REAL = dist.Beta(1.0, 3.0), dist.constraints.real
SPIKE_AND_SLAB = [dist.Delta(0.0), dist.Normal()]
EXACT = {
    "attention over a layer": (lambda: out(attention(layer("in", TOKENS))), 2 / 3),
    "scores that cannot be small": (
        lambda: attention(layer("in", TOKENS), dist.Uniform(1, 2)),
        1,
    ),
    "a mask of −∞": (lambda: attention(layer("in", TOKENS), mask=causal(-INF)), 1),
    "a mask of −1e9": (lambda: attention(layer("in", TOKENS), mask=causal(-1e9)), 1),
    "JAX's attention": (
        lambda: jax.nn.dot_product_attention(*[deep(TOKENS)[:, None]] * 3),
        1,
    ),
    "attention with no weights": (lambda: jax.nn.softmax((h := deep(TOKENS)) @ h.T) @ h, 1),
    "low rank": (lambda: relu(deep()) @ (weight("a", 4, 2) @ weight("b", 2, 4)), 1 / 2),
    "a tied low rank": (lambda: X @ (a := weight("a", 4, 2)) @ a.T, 1),
    "weight normalisation": (weight_normalised, 2 / 3),
    "GLU": (lambda: out(jax.nn.glu(layer("w", relu(deep()), width=8))), 1 / 2),
    "a gate from the same layer": (lambda: (g := deep())[:2] * jax.nn.gelu(g[2:]), 1 / 2),
    "less nothing": (lambda: ((g := deep()) - 0.0) * g[::-1], 1 / 2),
    "PReLU": (prelu, 2 / 3),
    "a tanh RNN": (lambda: out(recurrent(jnp.tanh)), 2),
    "a ReLU RNN": (lambda: out(recurrent(relu)), 2 / 7),
    "a long ReLU RNN": (lambda: out(recurrent(relu, 49)), 1 / 25),
    "RBF units": (lambda: out(jnp.exp(-jnp.sum((X - weight("c", 5, 4)) ** 2, -1))), 2),
    "a mean of embeddings": (
        lambda: out(weight("table", 9, 4, prior=LAPLACE)[np.array([1, 7, 1])].mean(0)),
        2 / 3,
    ),
    "cumsum": (lambda: out(jnp.cumsum(deep())), 2 / 3),
    "LKJ": (lkj, 1),
    "a learned mean": (lambda: layer("w", relu(deep()), dist.Normal(weight("m"))), 2 / 3),
    "a heavier mean": (
        lambda: layer("w", relu(deep()), dist.Normal(weight("m", prior=LAPLACE))),
        1 / 2,
    ),
    "Beta-Bernoulli": (lambda: spike_and_slab("b", relu(spike_and_slab("a", X))), 1),
    "a subsampled plate": (subsampled, 1),
    "not centred": (lambda: reparameterised(0), 2 / 3),
    "partly centred": (lambda: reparameterised(0.3), 2 / 3),
    "centred as learned": (lambda: reparameterised(None), 2 / 3),
    "messages": (lambda: messages(layer("b", relu(messages(layer("a", TOKENS))))), 1),
    "the largest message": (lambda: out(messages(deep(TOKENS), jax.ops.segment_max)), 2 / 3),
    "added in place": (lambda: layer("a", X).at[np.array([0, 0, 1, 2, 3])].add(deep()[0]), 1),
    "logsumexp": (lambda: jax.nn.logsumexp(deep(TOKENS), -1), 1),
    "a plain logsumexp": (lambda: out(jnp.log(jnp.exp(deep(TOKENS)).sum(0))), 2 / 3),
    "logaddexp": (lambda: jnp.logaddexp(deep(), layer("a", X)), 1),
    "log softmax by hand": (lambda: (g := deep()) - jax.nn.logsumexp(g), 1),
    "prod": (lambda: jnp.prod(weight("w", 2, 5), 1), 2 / 5),
    "prod of a layer": (lambda: jnp.prod(deep()), 1 / 4),
    "cumprod": (lambda: jnp.cumprod(layer("w", X))[2], 2 / 3),
    "a cosine": (lambda: weight("s") * cosine(deep(), weight("a", 4)), 2),
    "all cosines": (lambda: out(cosines(deep(TOKENS), weight("a", 5, 4))), 2),
    "solve": (lambda: out(jnp.linalg.solve(MATRIX, deep())), 2 / 3),
    "solve for columns": (lambda: jax.scipy.linalg.solve(MATRIX, deep(TOKENS).T), 1),
    "a triangle keeps a heavy element out": (
        lambda: jax.scipy.linalg.solve_triangular(
            np.tril(MATRIX), jnp.append(weight("w", 3), deep()[0]), lower=True
        )[:3],
        2,
    ),
    "an integer": (lambda: out(deep().astype(int)), 2 / 3),
    "a byte": (lambda: out(deep().astype(np.int8)), 2),
    "a truth value": (lambda: out(deep().astype(bool)), 2),
    "a median": (lambda: jnp.median(deep()), 1),
    "a learned rate": (lambda: layer("w", X, dist.Exponential(weight("r", prior=HALF))), 0),
    "a rate that keeps from 0": (
        lambda: layer("w", X, dist.Exponential(1 + weight("r", prior=HALF))),
        1,
    ),
    "a learned gamma": (lambda: layer("w", X, dist.Gamma(2.0, 1 / (1 + weight("r") ** 2))), 1 / 2),
    "a learned Weibull": (lambda: layer("w", X, dist.Weibull(weight("s", prior=HALF), 4.0)), 4 / 3),
    "a learned spike": (
        lambda: layer("w", X, dist.MixtureGeneral(shares(), SPIKE_AND_SLAB, support=REAL)),
        2,
    ),
    "a learned log-normal": (lambda: layer("w", X, dist.LogNormal(weight("m"), 0.1)), 0),
    "a learned range": (lambda: layer("w", X, dist.Uniform(-(s := weight("s", prior=HALF)), s)), 2),
    "learned shares": (
        lambda: layer("w", relu(deep()), dist.MixtureGeneral(shares(), [dist.Normal(), LAPLACE])),
        1 / 2,
    ),
    "learned shares and scales": (
        lambda: layer(
            "w", X, dist.MixtureSameFamily(shares(), dist.Normal(0, weight("s", 2, prior=HALF)))
        ),
        1,
    ),
}


@pytest.mark.parametrize(("unit", "beta"), EXACT.values(), ids=EXACT)
def test_exact(unit, beta):
    found = predicted_tail(unit)
    assert (found.status, found.beta) == ("exact", pytest.approx(beta)), found.reason


def antisymmetric():
    w, h = weight("w", 4, 4), layer("in", X)
    return h @ (w - w.T) @ h + weight("b")


def opposite_messages():
    g = deep()[0] * np.array([1.0, -1.0])
    return jax.ops.segment_sum(g, np.array([0, 0]), 1) + weight("b")


def undone():
    g = jnp.append(weight("w", 3), deep()[0])
    return jnp.linalg.solve(MATRIX, MATRIX @ g)[0]


def exclusive():
    z = weight("z", prior=dist.Bernoulli(weight("p", prior=BETA)))
    return (z * weight("a")) * ((1 - z) * weight("b")) + weight("c")


def unit_rows():
    root = numpyro.sample("root", dist.LKJCholesky(3))
    return (jnp.sum(root[2] ** 2) - 1) * weight("v", prior=LAPLACE) + weight("b")


# The rules' bound is not attained here, so that to call it exact would be wrong.
NEAR_MISSES = {
    "an antisymmetric form": (antisymmetric, 2),
    "a weight that undoes itself": (lambda: (g := deep()) - relu(g) + relu(-g[::-1])[::-1], INF),
    "tenths that cancel": (lambda: jnp.sum(deep()[0] * np.array([0.1, 0.2, -0.3])), INF),
    "a centred sum": (lambda: ((g := deep()) - g.mean()).sum() + weight("b"), 2),
    "shares that sum to 1": (
        lambda: (jax.nn.softmax(deep()).sum() - 1) * weight("v", prior=LAPLACE) + weight("b"),
        2,
    ),
    "a gate that shuts as it grows": (lambda: (g := deep())[0] * jnp.exp(-jnp.sum(g**2)), INF),
    "a gate against its own value": (lambda: relu(g := deep())[0] * jax.nn.sigmoid(-g)[0], INF),
    "both halves of one unit": (lambda: relu(g := deep())[0] * relu(-g)[0] + weight("b"), 2),
    "a light minimum": (lambda: jnp.sort(jnp.append(deep() ** 2, weight("b") ** 2))[0], 1),
    "a heavy token behind a mask": (
        lambda: attention(
            jnp.concatenate([weight("x", 1, 4), deep(TOKENS[1:])]), None, causal(-1e9)
        )[0],
        1,
    ),
    "opposite messages": (opposite_messages, 2),
    "a solve that undoes a product": (undone, 2),
    "logsumexp less the maximum": (lambda: jax.nn.logsumexp(g := deep()) - g.max(), INF),
    "exclusive inclusions": (exclusive, 2),
    "a correlation's unit rows": (unit_rows, 2),
    "a positive weight's dead side": (
        lambda: relu(-np.abs(X) @ weight("w", 4, 4, prior=HALF) * weight("s", prior=HALF)).sum(),
        INF,
    ),
    "a fraction cut to 0": (lambda: jnp.tanh(deep()).astype(int) * weight("v"), INF),
    "a whole quotient": (lambda: jax.lax.div((deep() > 0).astype(int), 2) * weight("v"), INF),
    "a product with a zero": (lambda: jnp.prod(deep() * np.array([1, 1, 0, 1])), INF),
    "a product of opposite halves": (
        lambda: jnp.prod(relu(deep()[0] * np.array([1, -1]))) + weight("b"),
        2,
    ),
    "a share that is 0": (
        lambda: weight(
            "w",
            prior=dist.MixtureGeneral(
                dist.Categorical(jnp.array([1.0, 0]) + 0 * weight("p")), [dist.Normal(), LAPLACE]
            ),
        ),
        2,
    ),
    "a cosine with the wrong norm": (
        lambda: (
            (a := deep())
            @ (b := weight("b", 4))
            / (1 + jnp.linalg.norm(b) ** 2) ** 0.5
            / (1 + jnp.linalg.norm(a[:2]))
        ),
        1,
    ),
}


@pytest.mark.parametrize(("unit", "beta"), NEAR_MISSES.values(), ids=NEAR_MISSES)
def test_a_near_miss_gets_no_false_claim(unit, beta):
    found = predicted_tail(unit)
    if found.status == "exact":
        assert found.beta == pytest.approx(beta), found.reason
    assert not found.beta > beta * (1 + 1e-9), found.reason


def test_a_path_proves_only_its_own_side_and_elements():
    def unit():
        return jnp.stack([(a := weight("a", 2)) @ a, a[0] * a[1], a[0] * a[1] - a[1] * a[0]])

    statuses = [
        [predicted_tail(unit, index=i, side=s).status for s in ("left", "right")] for i in range(3)
    ]
    assert statuses[1:] == [["exact", "exact"], ["bound", "bound"]]
    assert predicted_tail(unit, index=0, side="right") == predicted_tail(unit, index=0)
    assert predicted_tail(unit, index=0, side="left").status == "bound"
    assert predicted_tail(unit).status == "bound"


def test_reasons_name_what_the_model_does():
    assert "the smaller of" in predicted_tail(lambda: jnp.minimum(weight("a"), weight("b"))).reason
    assert (
        "NaN" in predicted_tail(lambda: weight("a") * weight("b", 2) * np.array([np.nan, 1])).reason
    )
    cancelling = predicted_tail(
        lambda: np.array([1.0, -1]) @ weight("w", 2, prior=dist.Normal(deep()[0]))
    )
    assert cancelling.status == "bound"
    assert "in every direction" in cancelling.reason


@pytest.mark.parametrize(
    "function",
    [
        lambda x: jnp.prod(x, (0, 2)),
        lambda x: jnp.prod(x, 1),
        lambda x: jax.lax.cumprod(x, 2, reverse=True),
        lambda x: jnp.cumprod(x, 1),
        lambda x: (3 * x).astype(int),
        lambda x: (100 * x).astype(np.uint8),
        lambda x: jax.lax.div((9 * x).astype(int), -2),
        lambda x: jnp.log(jnp.exp(x).sum(1, keepdims=True)),
        lambda x: jnp.log(jnp.exp(x).mean((0, 2))),
    ],
)
def test_an_operation_is_spelt_out_with_its_own_values(function):
    with jax.enable_x64(True):
        value = np.random.default_rng(1).normal(size=(2, 7, 5))
        operand = as_node(value)
        (found,) = evaluate([spelt_out(expression(function, operand))])
        np.testing.assert_allclose(found, function(jnp.asarray(value)), rtol=1e-12)
