"""Rays and rules against each other, on random graphs with the rarer operations."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from helpers import quick_check, weight
from hypothesis import given
from hypothesis import strategies as st
from random_graphs import STEPS, Graph

import bnnprior as bp
from bnnprior.tails.claim import Claim

MATRIX = np.random.default_rng(0).normal(size=(4, 4))
norm = jnp.linalg.norm


def slab(g, h, w):
    scale, width = (w(*shape, prior=dist.HalfCauchy()) for shape in [(4,), ()])
    return g * scale * width / jnp.sqrt(width**2 + scale**2) / (1 + width)


def mixture(g, h, w):
    parts = [dist.Normal(0, 1 + h**2), dist.Laplace().expand([4])]
    return w(4, prior=dist.MixtureGeneral(dist.Categorical(logits=jnp.tanh(g[:2])), parts))


MORE_STEPS = {
    "segments": lambda g, h, w: jax.ops.segment_sum(g, np.array([0, 0, 3, 0]), 4),
    "added in place": lambda g, h, w: h.at[np.array([0, 1, 0, 2])].add(-g),
    "kept if smaller": lambda g, h, w: h.at[np.array([0, 1, 0, 2])].min(g),
    "logsumexp": lambda g, h, w: jax.nn.logsumexp(jnp.stack([g, h[::-1]]), 0),
    "cumprod": lambda g, h, w: jax.lax.cumprod(jnp.tanh(g).at[2:].set(h[2:]), reverse=True),
    "prod": lambda g, h, w: jnp.stack([g, h, w(4)]).prod(0),
    "cosine": lambda g, h, w: w(4) * (g @ h / (norm(g) * norm(h) + 1e-6)),
    "solve": lambda g, h, w: jnp.linalg.solve(MATRIX, g),
    "median": lambda g, h, w: h - jnp.median(g),
    "truth": lambda g, h, w: h * jax.nn.relu(g).astype(bool),
    "the best": lambda g, h, w: h[jnp.argmax(g)] * w(4),
    "a share": lambda g, h, w: g * h**2 / (1 + h**2 + g**2),
    "slab": slab,
    "a range": lambda g, h, w: w(4, prior=dist.Uniform(g, g + 1 + h**2)),
    "a rate": lambda g, h, w: w(4, prior=dist.Exponential(1 + g**2)),
    "mixture": mixture,
}


@pytest.fixture(autouse=True)
def with_more_steps(monkeypatch):
    for name, step in MORE_STEPS.items():
        monkeypatch.setitem(STEPS, name, step)


@pytest.mark.slow
def test_no_ray_passes_the_rules_bound_and_no_ceiling_is_below_an_exact_tail():
    verdicts = []
    for seed in range(32):
        rng = np.random.default_rng(seed)
        steps = rng.choice([name for name in STEPS if name not in MORE_STEPS], 3).tolist()
        steps.insert(rng.integers(len(steps) + 1), [*MORE_STEPS][seed % len(MORE_STEPS)])
        verdicts.append(Graph(seed, tuple(steps)).compare("growth")[2])
    assert "disagrees" not in verdicts
    assert verdicts.count("agrees") > 16, "too few were compared for this to be a check"


def model_of(unit):
    return lambda: numpyro.deterministic("unit", unit())


@pytest.mark.parametrize(
    ("unit", "beta"),
    [
        (lambda: jnp.linalg.solve(MATRIX, weight("w", 4) * weight("v"))[0], 1),
        (lambda: weight("w", 2).at[np.array([0])].max(weight("v", 1) ** 2)[0], 1),
        (
            lambda: (
                (jax.nn.elu(jax.nn.softmax(w := weight("w", 1) * np.arange(3)))[1:] * w[1:])[0]
                + w[1]
            ),
            2,
        ),
        (lambda: weight("w") * jax.nn.relu(weight("v") ** 3).astype(bool), 2),
        (lambda: weight("w", prior=dist.Weibull(weight("s", prior=dist.HalfNormal()), 4.0)), 4 / 3),
        (
            lambda: mixture(
                np.zeros(4), weight("h", 4), lambda *s, prior: weight("w", *s, prior=prior)
            )[0],
            2 / 3,
        ),
    ],
)
def test_growth_resolves_units_of_a_known_beta(unit, beta):
    probe = bp.probe_tail(model_of(unit), site="unit", method="growth", progress=False)
    assert probe.beta == pytest.approx(beta, rel=0.01), probe.reason


@pytest.mark.parametrize(
    "gate",
    [
        lambda g: jnp.floor(jax.nn.sigmoid(g)),
        lambda g: jnp.floor(0.5 + 0.5 * jnp.tanh(g)),
        lambda g: jnp.floor(g**2 / (1 + g**2)),
        lambda g: jnp.tanh(g) >= 1,
        lambda g: jnp.tanh(g) - 1 >= 0,
        lambda g: 1 - jnp.sign(1 - jnp.tanh(g)),
        lambda g: jnp.where(jax.nn.softplus(g) > 0, 0, 1),
        lambda g: jnp.where(jax.nn.softmax(g * np.array([1, -1]))[0] > 0, 0, 1),
        lambda g: 1 - (2 * jnp.exp(g)).astype(bool),
        lambda g: (h := g + weight("h", 3))[jnp.argmax(jax.nn.sigmoid(h))] - h.max(),
        lambda g: (h := weight("h", 3))[jax.lax.top_k(jnp.tanh(h), 1)[1][0]] - h.max(),
        lambda g: (1 - (g + jax.lax.stop_gradient((g > 0) - g))) * jax.nn.relu(g) ** 3,
        lambda g: g**2 + (g - g**2) - g,
        lambda g: (1 - (jax.nn.relu(g + 1) - g)) * jax.nn.relu(g) ** 3,
    ],
)
def test_rounding_far_out_opens_no_gate(gate):
    """The unit is 0 in exact arithmetic, though not in float64."""
    model = model_of(lambda: gate(weight("g")) * weight("v"))
    tail = bp.predict_tails(model)["unit"]
    assert tail.status != "exact" or tail.beta == math.inf
    probe = bp.probe_tail(model, site="unit", method="growth", progress=False)
    assert probe.claim.at_least == 0


def test_attention_with_a_softmax_written_plainly_is_exact():
    def attended(h, name):
        terms = jnp.exp((h @ weight(f"{name}q", 4, 4)) @ (h @ weight(f"{name}k", 4, 4)).T)
        return terms / terms.sum(-1, keepdims=True) @ (h @ weight(f"{name}v", 4, 4))

    tail = bp.predict_tails(model_of(lambda: attended(attended(MATRIX, "a"), "b")))["unit"]
    assert (tail.beta, tail.status) == (1, "exact")


def test_a_mixture_with_learned_shares_has_its_heaviest_components_index():
    def unit():
        shares = dist.Categorical(numpyro.sample("shares", dist.Dirichlet(np.ones(2))))
        return weight(
            "w", 2, prior=dist.MixtureGeneral(shares, [dist.Normal(), dist.StudentT(3.0)])
        ).sum()

    assert bp.predict_tails(model_of(unit))["unit"].tail_index == 3


def test_a_prior_that_the_fit_ignores_gives_no_theory_after_the_data():
    def model():
        w = weight("w", 2, prior=dist.StudentT(3.0).mask(False))
        numpyro.sample("y", dist.Normal(numpyro.deterministic("unit", w.sum())), obs=1.0)

    assert bp.predict_tails(model, group="posterior")["unit"].status == "unknown"


def test_a_ray_that_the_chains_refute_makes_no_theory_exact(monkeypatch):
    def model():
        w = weight("w", 2, 2)
        numpyro.deterministic("unit", np.ones(2) @ w @ w)

    other = bp.TailProbe(beta=5.0, se=0.0, resolved=True, reason="")
    monkeypatch.setattr("bnnprior.analysis.probes.read_tail", lambda _: other)
    row = quick_check(model, probe=True).table.loc["unit"]
    assert (row["status"], row["verdict"]) == ("bound", "unresolved")


def test_the_probe_is_no_second_witness_where_a_ray_made_the_theory_exact():
    def model():
        w = weight("w", 2, 2)
        numpyro.deterministic("by_rules", np.ones(2) @ w)
        numpyro.deterministic("by_a_ray", np.ones(2) @ w @ w)

    table = quick_check(model, probe=True).table
    assert [*table["status"], *table["verdict"]] == ["exact"] * 2 + ["agrees"] * 2
    assert ["pinned" in reason for reason in table["verdict_reason"]] == [False, True]


ends = st.lists(st.sampled_from([0, 0.5, 1, 2, math.inf]), min_size=2, max_size=2).map(sorted)


@given(ends, ends, st.sampled_from([0, 0.5, 0.7, 1, 2, 3, math.inf]))
def test_two_claims_together_allow_just_what_both_allow(first, second, theta):
    both = Claim(*first) & Claim(*second)
    is_allowed = all(low <= theta <= high for low, high in (first, second))
    assert is_allowed == (both is not None and both.at_least <= theta <= both.at_most)
