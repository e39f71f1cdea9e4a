import json
from itertools import combinations_with_replacement

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from helpers import FALSE_ALARM, Z, draw, z_score
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import bnnprior as bp
from bnnprior.graph.rewrites.products import _gram_root

# The third input is a multiple of the first, so the Gram matrix is singular.
X = np.array([[1.0, 2, 0, -1, 0.5, 1], [0.5, 1, 1, 0, -1, 1], [-2, -4, 0, 2, -1, -2]])


def shrunk(model, *args, **options):
    idata = bp.sample_units(model, *args, draws=1, progress=False, **options)
    return json.loads(idata["prior"].attrs["bnnprior"])["gaussian_shortcut"]


def plain_numpy(x, draws):
    rng, units, h = np.random.default_rng(0), [], np.atleast_2d(x)
    for _ in range(3):
        units.append(h @ rng.normal(0, 0.7, (draws, 6, 6)) + rng.normal(0, 0.2, (draws, 1, 6)))
        h = np.maximum(units[-1], 0)
    return units


@pytest.mark.slow
@pytest.mark.parametrize("x", [X, X[0]], ids=["batch", "one input"])
def test_the_joint_law_is_unchanged_across_units_layers_and_inputs(x):
    network, draws = bp.MLP([6, 6, 6], prior=dist.Normal(0, 0.7), bias=dist.Normal(0, 0.2)), 100_000
    assert shrunk(network, x) == ["layer1_weight", "layer2_weight", "layer3_weight"]
    ours, plain = (
        np.hstack([layer[..., :2].reshape(draws, -1) for layer in layers])
        for layers in (draw(network, x, draws=draws).values(), plain_numpy(x, draws))
    )
    pairs = list(combinations_with_replacement(range(ours.shape[1]), 2))
    limit = stats.norm.isf(FALSE_ALARM / (6 * len(pairs)))

    def worst(a, b):
        return max(
            z_score(f(a[:, i]) * f(a[:, j]) - f(b[:, i]) * f(b[:, j]), 0)
            for f in (np.tanh, np.abs, lambda g: np.maximum(g, 0))
            for i, j in pairs
        )

    assert worst(ours, plain) < limit
    # The right marginals with the last layer independent of the others must fail.
    ours[:, -2:] = np.roll(ours[:, -2:], 1, axis=0)
    assert worst(ours, plain) > limit


@given(st.integers(0, 2**32), st.integers(0, 3), st.sampled_from([1e-200, 1, 1e200]))
def test_gram_root_of_any_rank_and_scale(seed, rank, scale):
    rng = np.random.default_rng(seed)
    h = rng.normal(size=(3, rank)) @ rng.normal(size=(rank, 7)) * rng.integers(0, 2, (3, 1))
    with jax.enable_x64(True):
        root = np.asarray(jax.jit(_gram_root)(h * scale)) / scale
    np.testing.assert_allclose(root @ root.T, h @ h.T, atol=1e-12)
    assert not root[~h.any(1)].any()


def test_many_chunks_of_a_batch_finish():
    """Batched LAPACK calls deadlocked on this shape."""
    x = np.random.default_rng(0).normal(size=(8, 64))
    units = draw(bp.MLP([64, 64, 64], scaling="he"), x, draws=5000, units=1)["layer3"]
    assert np.all(z_score(units[..., 0] ** 2, 2 * np.mean(x**2, 1)) < Z)


def test_a_scale_per_unit_and_a_random_scale():
    def model(x):
        scale = numpyro.sample("scale", dist.Uniform(1, 2))
        bp.dense("layer", x, 2, prior=dist.Normal(0, scale * np.array([1.0, 3.0])))

    assert shrunk(model, X[0]) == ["layer_weight"]
    variance = 7 / 3 * np.array([1, 9]) * np.sum(X[0] ** 2)
    assert np.all(z_score(draw(model, X[0])["layer"] ** 2, variance) < Z)


def test_fixed_and_requested_weights_are_left_alone():
    fixed = numpyro.handlers.condition(bp.MLP([2, 2]), {"layer1_weight": np.ones((6, 2))})
    assert np.all(draw(fixed, X[0], draws=5)["layer1"] == X[0].sum())
    got = draw(bp.MLP([2]), X[0], draws=5, sites=["layer1_weight", "layer1"])
    np.testing.assert_allclose(X[0] @ got["layer1_weight"], got["layer1"], atol=1e-12)
    assert shrunk(bp.MLP([2]), X[0], shortcut=False) == []


def seeded_twice(x):
    key = numpyro.prng_key()
    with numpyro.handlers.block(hide=["a/layer1", "b/layer1"]):
        pair = [
            numpyro.handlers.seed(numpyro.handlers.scope(bp.MLP([1]), name), key)(row)
            for name, row in zip("ab", x, strict=True)
        ]
    numpyro.deterministic("pair", jax.numpy.stack(pair))


def mapped(x):
    with numpyro.handlers.block(hide=["layer1"]):
        pair = jax.vmap(bp.MLP([1]))(x)
    numpyro.deterministic("pair", pair)


@pytest.mark.parametrize("model", [seeded_twice, mapped])
def test_one_weight_serving_two_calls_keeps_their_covariance(model):
    pair = draw(model, X[:2])["pair"][..., 0]
    assert z_score(pair[:, 0] * pair[:, 1], X[0] @ X[1]) < Z


def test_an_intervention_on_a_weight():
    fixed = numpyro.handlers.do(bp.MLP([2, 2]), {"layer1_weight": np.ones((6, 2))})
    assert np.all(draw(fixed, X[0], draws=5)["layer1"] == X[0].sum())
