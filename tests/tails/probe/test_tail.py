"""The probe by chains."""

import math

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from hard_models import CASES
from helpers import weight
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

import bnnprior as bp

X = np.array([1.0, -2.0, 0.5])
BY_NAME = {case.name: case for case in CASES}


def probe(model, *args, site="unit", **options):
    return bp.probe_tail(model, *args, site=site, method="chains", progress=False, **options)


@pytest.mark.slow
@settings(max_examples=6)
@given(
    st.lists(st.sampled_from([0.5, 1, 2, 4]), min_size=1, max_size=4),
    st.sampled_from([bp.GeneralizedNormal, bp.DoubleWeibull]),
    st.sampled_from(["relu", "elu", "gelu", "tanh"]),
    st.sampled_from([1, 4, 16]),
)
def test_within_two_percent_of_the_theorem(betas, family, activation, width):
    mlp = bp.MLP([width] * len(betas), prior=[*map(family, betas)], activation=activation)
    truth = betas[-1] if activation == "tanh" else 1 / sum(1 / beta for beta in betas)
    assert probe(mlp, X, site=f"layer{len(betas)}").beta == pytest.approx(truth, rel=0.02)


def test_the_path_is_the_derivative_of_the_log_moment():
    result = probe(lambda: weight("unit"))
    k = result.path.index.to_numpy()[4:]
    exact = (np.log(2) + special.digamma((k + 1) / 2)) / 2
    # One height has the deviation √(1/2k), and there are 8 independent chains.
    assert np.all(np.abs(result.path.mean(axis=1)[k] - exact) < 5 / np.sqrt(16 * k))
    assert result.k_range == (1e8, 1e10)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "after layer norm, width 4",
        "residual branch × 0.01, width 4",
        "double Weibull 0.5 bias × 0.01, width 4",
        "Student-t(5) bias × 0.01",
        "ELU, width 1, layer 6",
        "GELU, width 1, layer 6",
        "input × 1e8",
        "dead 97% of the time",
        "uniform weights",
        "half-normal scale",
        "gamma precision",
        "g + 0.001 / g",
        "exp(1e-6 g)",
    ],
)
def test_models_that_fool_a_plain_ladder(name):
    assert probe(BY_NAME[name].model).beta == pytest.approx(BY_NAME[name].beta, rel=0.02)


@pytest.mark.parametrize("name", ["residual branch × 1e-12", "g clipped at 1e6", "log |g|"])
def test_a_limit_out_of_reach_gives_no_number(name):
    result = probe(BY_NAME[name].model)
    assert not result.resolved
    assert math.isnan(result.beta)
    assert any(advice in result.reason for advice in ("Bring", "Try", "Probe", "larger input"))


@pytest.mark.slow
def test_index_and_side():
    def model():
        g = weight("g")
        numpyro.deterministic("unit", jax.numpy.stack([g, jax.numpy.where(g > 0, g, g**3)]))

    betas = [probe(model, index=1, side=side).beta for side in ("left", "right")]
    assert [probe(model).beta, *betas] == pytest.approx([2, 2 / 3, 2], rel=0.02)


@pytest.mark.slow
def test_observations_and_unrelated_sites_do_not_matter():
    def model(y=None):
        unit = numpyro.deterministic("unit", X @ weight("w", 3, prior=dist.Laplace()))
        weight("elsewhere", 10**9, prior=dist.Bernoulli(0.5))
        numpyro.sample("y", dist.Normal(unit, 0.1), obs=y)

    observed = probe(model, model_kwargs={"y": 3.0})
    assert observed.beta == probe(model).beta == pytest.approx(1, rel=0.02)


def test_a_zero_input_gives_no_number():
    result = probe(bp.MLP([2, 2]), 0 * X, site="layer2")
    assert (result.resolved, "not all zeros" in result.reason) == (False, True)


def test_refusals():
    with pytest.raises(ValueError, match="discrete site 'unit'"):
        probe(lambda: weight("unit", prior=dist.Poisson(1.0)))
    with pytest.raises(ValueError, match="Did you mean 'layer1'"):
        probe(bp.MLP([2]), X, site="layr1")
    with pytest.raises(ValueError, match="effort must be"):
        probe(bp.MLP([2]), X, site="layer1", effort=0)
    with pytest.raises(ValueError, match="takes up to 20,000,000"):
        probe(bp.MLP([10**4] * 3, prior=dist.Laplace()), X, site="layer3")


@pytest.mark.slow
def test_chains_take_a_scalar_prior_whose_parameters_have_axes():
    def model():
        law = dist.TruncatedNormal(0.0, 1.0, low=np.zeros((1, 1))).expand([2, 3])
        numpyro.deterministic("unit", numpyro.sample("w", law.to_event()).sum())

    probe = bp.probe_tail(model, site="unit", method="chains", progress=False)
    assert probe.beta == pytest.approx(2, rel=0.02)  # the largest error that a probe admits
