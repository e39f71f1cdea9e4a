"""The probe by growth, on units whose β is derived by hand."""

import math
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from constructed import Constructed
from growth_models import MISLEADING, RESOLVED, hidden
from hard_models import CASES, LAPLACE, X
from helpers import weight

import bnnprior as bp
from bnnprior.tails.measurement import combined

relu = jax.nn.relu


def probe(unit, method="growth", **options):
    def model():
        numpyro.deterministic("unit", unit())

    return bp.probe_tail(model, site="unit", method=method, progress=False, **options)


LONG = ("1,000", "depth 100")


@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=[pytest.mark.slow] * any(w in n for w in LONG)) for n in RESOLVED],
)
def test_resolves(name):
    beta, unit = RESOLVED[name]
    result = probe(unit)
    assert result.beta == pytest.approx(beta, rel=1e-3), result.reason


@pytest.mark.parametrize(
    ("beta", "unit"),
    [pytest.param(*case, id=name) for name, case in MISLEADING.items()]
    + [pytest.param(case.beta, case.unit, id=case.name) for case in CASES],
)
def test_is_right_or_says_that_it_cannot_tell(beta, unit):
    result = probe(unit)
    assert (
        result.beta == pytest.approx(beta, rel=1e-3) if result.resolved else math.isnan(result.beta)
    )


@pytest.mark.slow
def test_units_with_a_known_beta_at_scales_from_1e_minus_8_to_1e8():
    outcomes = [Constructed.random(seed).growth() for seed in range(60)]
    assert "wrong" not in outcomes
    assert outcomes.count("resolved") >= 45, "too few were answered to be a check"


def test_sides():
    betas = [probe(lambda: jax.nn.gelu(hidden(1)), side=side).beta for side in ("left", "right")]
    assert betas == pytest.approx([math.inf, 1])
    assert "never left of 0" in probe(lambda: relu(hidden(1)), side="left").reason


def test_a_doubt_gives_the_limits_of_beta():
    result = probe(lambda: jnp.where(abs(weight("a") - 3) < 1e-9, hidden(1), weight("g")))
    assert "at least 1 and at most 2" in result.reason


def test_shares_name_the_heaviest_path_and_divide_ties():
    def unit():
        h = X @ weight("w1", 4, 3, prior=LAPLACE) + weight("b1", 3, prior=LAPLACE)
        gain = jnp.tanh(weight("bounded", prior=dist.Cauchy()))
        return gain * relu(h) @ weight("w2", 3) + weight("light")

    assert probe(unit).shares.to_dict() == pytest.approx(
        {"w1": 0.5, "b1": 0.5, "w2": 0.5}, rel=1e-2
    )


def test_shares_of_a_power_law_name_its_source():
    result = probe(lambda: hidden(1) * weight("precision", prior=dist.Gamma(3.0)) ** -0.5)
    assert result.shares.to_dict() == {"precision": math.inf}


@pytest.mark.slow
def test_auto_adds_chains_for_a_doubt_or_a_bound_only():
    plain, pole = probe(lambda: hidden(1), "auto"), probe(lambda: 1 / weight("g"), "auto")
    assert [(p.method, p.beta) for p in (plain, pole)] == [
        ("growth", pytest.approx(1)),
        ("chains", 0),
    ]
    assert probe(lambda: 3 * jnp.tanh(weight("g")), "auto").bound == pytest.approx(3)


@pytest.mark.parametrize(("of_chains", "expected"), [(1.01, 1), (2, None), (np.inf, None)])
def test_chains_that_contradict_growth_leave_the_probe_unresolved(of_chains, expected):
    growth = probe(lambda: hidden(1))
    both = combined(growth, replace(growth, beta=of_chains, method="chains"))
    assert (both.beta if both.resolved else None) == pytest.approx(expected)


def test_the_path_rises_with_slope_theta():
    path = probe(lambda: hidden(1)).path
    assert np.diff(path[0]) / np.diff(np.log(path.index)) == pytest.approx(1)


def test_refusals():
    with pytest.raises(ValueError, match="Did you mean 'growth'"):
        probe(lambda: hidden(1), "grwth")
    with pytest.raises(ValueError, match="takes up to 200,000,000"):
        probe(lambda: bp.MLP([20_000] * 3)(X))
    with pytest.raises(ValueError, match="is a constant"):
        probe(lambda: jnp.ones(2))
