"""Models with a branch behind a gate or an overflow, or a density that is not their law's."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from constructed import Constructed
from hard_models import HIDDEN
from helpers import weight

import bnnprior as bp
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.model import Target
from bnnprior.graph.trace import trace_model
from bnnprior.tails.chains.ladder import climb
from bnnprior.tails.chains.unit import Unit

QUICK = [
    "a narrow window",
    "a narrow window in a scale",
    "a pole behind a window",
    "1000 − plain softplus",
    "a plain swish below a constant",
]


def probe(unit, **options):
    def model():
        numpyro.deterministic("unit", unit())

    return bp.probe_tail(model, site="unit", progress=False, **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    "case",
    [
        pytest.param(case, id=case.name, marks=[] if case.name in QUICK else pytest.mark.slow)
        for case in HIDDEN
    ],
)
def test_a_hidden_branch_is_found_or_named(case):
    result = probe(case.unit, method="chains")
    if result.resolved:
        assert result.beta == pytest.approx(case.beta, rel=0.02)
    else:
        assert any(cause in result.reason for cause in ("gate", "overflows", "heavier branch"))


def test_a_gate_before_a_lighter_branch_costs_no_answer():
    def unit():
        heavy = weight("l", prior=dist.Laplace())
        return jnp.where(abs(weight("a") - 3) < 0.1, weight("g"), heavy)

    assert probe(unit, method="chains").beta == pytest.approx(1, rel=0.02)


def test_an_overflow_that_changes_nothing_costs_no_answer():
    def unit():
        g = weight("g")
        return jnp.where(g > 20, g, jnp.log1p(jnp.exp(g))) / (1 + jnp.exp(-g))

    assert probe(unit, method="chains").beta == pytest.approx(2, rel=0.02)


@pytest.mark.slow
def test_no_survival_curve_passes_a_hidden_branch():
    curve = bp.probe_survival(HIDDEN[0].model, site="unit", progress=False)
    assert curve.curve.empty
    assert "gate" in curve.reason


def test_nested_transforms_are_followed():
    assert probe(lambda: weight("w", prior=dist.FoldedDistribution(dist.LogNormal()))).beta == 0


class OtherDraws(dist.Normal):
    def sample(self, key, sample_shape=()):
        return dist.Cauchy().sample(key, self.shape(sample_shape))


@pytest.mark.parametrize(
    "prior",
    [
        OtherDraws(),
        dist.MixtureGeneral(dist.Categorical(np.ones(2) / 2), [dist.Normal(), OtherDraws()]),
        dist.MixtureGeneral(
            dist.Categorical(np.ones(2) / 2), [dist.Uniform(-1, 0), dist.Uniform()]
        ),
    ],
)
def test_a_density_that_is_not_that_of_the_draws_is_refused(prior):
    with pytest.raises(ValueError, match="not the density of its draws"):
        probe(lambda: jax.nn.relu(weight("w", prior=prior)) * weight("v"))


@pytest.mark.slow
def test_a_mean_does_not_pin_a_unit_that_leaves_it_in_a_window():
    def model():
        w, a = weight("w", prior=dist.Laplace()), weight("a")
        heavy = weight("l", prior=dist.Laplace())
        numpyro.deterministic("unit", jnp.where(abs(a - 4) < 1e-3, heavy, w))
        numpyro.sample("y", dist.Normal(w), obs=1.0)

    result = bp.probe_tail(model, site="unit", group="posterior", progress=False)
    assert math.isnan(result.beta) or result.beta == pytest.approx(1, rel=0.02)


@pytest.mark.slow
def test_units_with_a_known_beta_at_scales_from_1e_minus_8_to_1e8():
    outcomes = [Constructed.random(seed).probe() for seed in range(24)]
    assert "wrong" not in outcomes
    assert outcomes.count("resolved") >= 8, "too few were answered to be a check"


@pytest.mark.parametrize(("ceiling", "is_hidden"), [(math.inf, True), (1, True), (0.5, False)])
def test_gates_are_forced_while_the_ceiling_leaves_room_above_the_rays(ceiling, is_hidden):
    def model():
        heavy, is_open = weight("l", prior=dist.Laplace()), jnp.abs(weight("a") - 3) < 1e-6
        numpyro.deterministic("unit", jnp.where(is_open, heavy, weight("g")))

    unit = Unit.of(Target.of(trace_model(ModelCall.of(model, (), None)), "unit", None, "both"))
    ascent = climb(unit, np.random.default_rng(0), 1, lambda: None, ceiling)
    assert ascent.hidden_by_gate == is_hidden
