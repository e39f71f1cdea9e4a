"""Each rewrite against the model as NumPyro runs it, on the joint law of all that is kept."""

import json
from itertools import combinations_with_replacement

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from helpers import FALSE_ALARM, weight, z_score
from numpyro.infer import Predictive
from scipy import stats

import bnnprior as bp

DRAWS = 40_000
X = np.random.default_rng(0).normal(size=(2, 6)) + 0.5
LONG = np.random.default_rng(1).laplace(size=32) / 4
TOKENS = np.array([[1, 29, 1], [7, 1, 0]])
SCALES = np.linspace(0.3, 2, 6)
relu, record = jax.nn.relu, numpyro.deterministic


def scale(name="s", *shape):
    return weight(name, *shape, prior=dist.HalfNormal())


def laplace(name, *shape):
    return weight(name, *shape, prior=dist.Laplace())


def then_a_layer(first):
    def model(x):
        g = record("g", first(x))
        record("f", relu(g) @ weight("v", g.shape[-1], 3))

    return model


def shared_scale(x):
    s = scale()
    g = record("g", x @ weight("w", 6, 6, prior=dist.Normal(0, s)))
    record("f", relu(g) @ (s * weight("v", 6, 3)))


def tied(x):
    w = weight("w", 6, 6)
    record("f", relu(record("g", x @ w)) @ w.T)


def also_an_output(x):
    w = weight("w", 6, 6)
    record("g", x @ w)
    record("f", 2 * w[:2])


def also_a_scale(x):
    w = weight("w", 6, 6)
    record("g", x @ w)
    record("f", numpyro.sample("u", dist.Normal(0, jnp.abs(w[:2]))))


def scaled_embedding(x):
    table = weight("w", 30, 6) * scale("r", 30, 1) * scale("s", 6) + np.arange(30)[:, None] / 9
    return table[x].sum(1)


def tied_embedding(x):
    w = weight("w", 30, 6)
    record("f", record("g", w[x].sum(1)) @ w.T)


def in_a_scan(steps):
    def model(x):
        w = weight("w", 6, 6)
        last, each = jax.lax.scan(lambda h, _: (jnp.tanh(h @ w / 3), h), x, length=steps)
        record("g", each[1])
        record("f", last)

    return model


# For each model: its input, and the weights that must be drawn in fewer values.
ONE_LAYER = {
    "plain": (X, lambda x: x @ weight("w", 6, 6)),
    "transposed": (X, lambda x: (weight("w", 6, 6) @ x.T).T),
    "reshaped": (X, lambda x: x @ weight("w", 36).reshape(6, 6).T),
    "einsum": (
        X,
        lambda x: jnp.einsum("nab,bka->nk", x.reshape(2, 2, 3), weight("w", 3, 6, 2)),
    ),
    "a factor and a bias": (X, lambda x: x @ (weight("w", 6, 6) / np.sqrt(6)) + weight("b", 6)),
    "a mean": (X, lambda x: x @ weight("w", 6, 6, prior=dist.Normal(SCALES, 0.5))),
    "a scale for each input": (X, lambda x: x @ (SCALES[:, None] * weight("w", 6, 6))),
    "a scale for each unit": (X, lambda x: x @ weight("w", 6, 6, prior=dist.Normal(0, SCALES))),
    "random scales of both kinds": (
        X,
        lambda x: x @ (scale("a", 6, 1) * weight("w", 6, 6) * scale("b", 6)),
    ),
    "a random scale for each weight": (X[0], lambda x: x @ (scale("s", 6, 6) * weight("w", 6, 6))),
    "a random mean": (X, lambda x: x @ weight("w", 6, 6, prior=dist.Normal(weight("m", 6), 1))),
    "a Laplace sum": (LONG, lambda x: x @ laplace("w", 32, 8) + weight("b", 8)),
    "a Laplace mixture": (
        LONG,
        lambda x: (x * relu(laplace("u", 32)) ** 3)[1:] @ laplace("w", 31, 9),
    ),
    "a scaled Laplace sum": (LONG, lambda x: (scale() * laplace("w", 8, 32)) @ x),
}
CASES = {name: (x, then_a_layer(first), {"w", "v"}) for name, (x, first) in ONE_LAYER.items()} | {
    "a scale shared by layers": (X, shared_scale, {"w", "v"}),
    "a mean in the second layer": (
        X[0],
        lambda x: record("f", relu(record("g", x @ weight("w", 6, 8))) @ (weight("v", 8, 3) + 0.3)),
        {"w", "v"},
    ),
    "heads": (
        X,
        then_a_layer(lambda x: jnp.einsum("hi,hio->ho", x, weight("w", 2, 6, 6))),
        {"w", "v"},
    ),
    "Laplace on a batch": (X, then_a_layer(lambda x: x @ laplace("w", 6, 6)), {"v"}),
    "a scale for each weight, on a batch": (
        X,
        then_a_layer(lambda x: x @ (scale("s", 6, 6) * weight("w", 6, 6))),
        {"v"},
    ),
    "a squared weight": (X, then_a_layer(lambda x: x @ ((w := weight("w", 6, 6)) * w)), {"v"}),
    "a weight that divides": (X, then_a_layer(lambda x: x @ (1 / weight("w", 6, 6))), {"v"}),
    "a broadcast weight": (X, then_a_layer(lambda x: x @ (weight("w", 6, 1) * SCALES)), {"v"}),
    "tied weights": (X, tied, set()),
    "a weight that is an output": (X, also_an_output, set()),
    "a weight that is a scale": (X, also_a_scale, set()),
    "an embedding": (TOKENS, then_a_layer(lambda x: weight("w", 30, 6)[x].sum(1)), {"w", "v"}),
    "an embedding with scales": (TOKENS, then_a_layer(scaled_embedding), {"w", "r", "v"}),
    "an embedding that is read again": (TOKENS, tied_embedding, set()),
    "a weight in a scan": (X, in_a_scan(3), set()),
    "a weight in a long scan": (X, in_a_scan(120), set()),
}
QUICK = {
    "einsum",
    "an embedding with scales",
    "a Laplace mixture",
    "a mean in the second layer",
    "random scales of both kinds",
    "tied weights",
}


def columns(units):
    """Two units of each layer, at each row."""
    return np.hstack([np.reshape(units[name][..., :2], (DRAWS, -1)) for name in "gf"])


def worst_gap(a, b):
    """Over products of two columns' bounded features, in standard errors; and its limit."""
    spread = np.quantile(np.abs(b), 0.75, axis=0)
    features = np.tanh, lambda g: np.tanh(np.abs(g)), lambda g: np.abs(g) > 1.5
    pairs = list(combinations_with_replacement(range(a.shape[1]), 2))
    gaps = []
    for f in features:
        p, q = f(a / spread) * 1.0, f(b / spread) * 1.0
        terms = (p[:, i] * p[:, j] - q[:, i] * q[:, j] for i, j in pairs)
        gaps += [z_score(each, 0) for each in terms if each.any()]
    return max(gaps), stats.norm.isf(FALSE_ALARM / (2 * len(gaps)))


def drawn(model, x, draws):
    prior = bp.sample_units(model, x, draws=draws, units=2, progress=False)["prior"]
    record = json.loads(prior.attrs["bnnprior"])
    units = {name: prior[name].to_numpy()[0] for name in "gf"}
    return units, {
        *record["gaussian_shortcut"],
        *record["sum_shortcut"],
        *record["lookup_shortcut"],
        *record["mixture_shortcut"],
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name not in QUICK)) for name in CASES]
)
def test_a_rewrite_fires_where_it_may_and_keeps_the_joint_law(name):
    x, model, shrunk = CASES[name]
    units, fired = drawn(model, x, DRAWS)
    assert fired == shrunk
    plain = Predictive(model, num_samples=DRAWS, parallel=True)(jax.random.key(0), x)
    gap, limit = worst_gap(columns(units), columns(jax.device_get(plain)))
    assert gap < limit


def test_the_comparison_sees_the_right_marginals_with_a_wrong_dependence():
    x, model, _ = CASES["plain"]
    ours = columns(drawn(model, x, DRAWS)[0])
    apart = np.c_[ours[:, :4], np.roll(ours[:, 4:], 1, axis=0)]
    gap, limit = worst_gap(apart, np.roll(ours, 2, axis=0))
    assert gap > limit


def test_a_batch_takes_the_weights_where_the_gram_matrix_costs_more():
    model = CASES["plain"][1]
    assert drawn(model, np.tile(X, (20, 1)), 1)[1] == set()


@pytest.mark.parametrize(
    ("prior", "law"),
    [
        (dist.StudentT(3.0, 1, 2), stats.t(3, 1, 2)),
        (dist.StudentT(0.7), stats.t(0.7)),
        (dist.Gamma(0.3, 2), stats.gamma(0.3, scale=0.5)),
        (dist.InverseGamma(3.0, 2), stats.invgamma(3, scale=2)),
        (dist.HalfNormal(2), stats.halfnorm(0, 2)),
        (dist.Exponential(2), stats.expon(0, 0.5)),
        (dist.Uniform(-1, 3), stats.uniform(-1, 4)),
    ],
)
def test_the_fast_generator_draws_the_law_out_to_one_in_a_hundred_thousand(prior, law):
    prior = bp.sample_units(
        lambda: weight("w", 200, prior=prior), sites="w", draws=10_000, progress=False
    )["prior"]
    assert json.loads(prior.attrs["bnnprior"])["fast_generator"] == ["w"]
    tail = 10.0 ** np.arange(-5, -1)
    edges = np.r_[0, tail, np.linspace(0.02, 0.98, 49), 1 - tail[::-1], 1]
    counts = np.histogram(prior["w"], law.ppf(edges))[0]
    assert stats.chisquare(counts, prior["w"].size * np.diff(edges)).pvalue > FALSE_ALARM


def test_a_prior_whose_class_needs_its_location_and_scale():
    model = bp.MLP([2], prior=dist.SoftLaplace(0, 2))
    assert bp.probe_tail(model, X[0], site="layer1", progress=False).beta == pytest.approx(1, 0.02)
