import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from helpers import Z, weight
from scipy import stats

import bnnprior as bp
from bnnprior.analysis import probes
from bnnprior.analysis.scale_mixture import gives_the_answers, mixture_curve, variance_to_mix
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.model import Target
from bnnprior.graph.trace import trace_model

X = np.ones(3)
TINY_BIAS = dist.Normal(0, 1e-9)  # it hides the exact law, and changes nothing


@pytest.mark.parametrize("side", ["both", "right"])
def test_exponential_variances_give_laplaces_tail_and_end_where_draws_do(side, rng):
    curve = mixture_curve(2 * rng.exponential(size=10**5), side)
    value, found, error = curve.curve.to_numpy().T
    exact = -value - np.log(2) * (side == "right")
    assert np.all(np.abs(found - exact) < Z * error + 1e-3)  # the bins are 1% of a rank
    assert 1e-8 < np.exp(found[-1]) < 1e-5
    assert np.isnan(curve.sf(2 * value[-1]))


def test_one_variance_gives_a_gaussian_all_the_way():
    curve = mixture_curve(np.full(500, 4.0), "both")
    assert curve.logsf(20) == pytest.approx(np.log(2 * stats.norm.sf(10)), 1e-3)
    assert gives_the_answers(curve, np.full(500, 4.0), 1e-12)


def test_few_heavy_variances_give_no_rare_answer(rng):
    variances = rng.lognormal(0, 2, 2000)
    curve = mixture_curve(variances, "both")
    assert np.isnan(curve.isf(1e-6))
    assert not gives_the_answers(curve, variances, 1e-12)


@pytest.mark.parametrize(
    "variances", [np.zeros(300), np.r_[np.ones(299), np.inf]], ids=["0", "inf"]
)
def test_no_curve_comes_from_dead_or_overflowed_units(variances):
    assert mixture_curve(variances, "both") is None


def test_a_costly_unit_needs_no_chains_for_its_rare_value(monkeypatch):
    monkeypatch.delattr(probes, "climb")
    widths, draws = [400, 1], 20_000
    report = bp.check(bp.MLP(widths, bias=TINY_BIAS), X, draws=draws, budget=0.01, progress=False)
    law = bp.exact_law(bp.MLP(widths), X, site="layer2")
    found = report.table.loc["layer2", "one_in_a_million"]
    # A curve's chances are worth at least 20 draws.
    assert abs(np.log(2 * law.sf(found) / 1e-6)) < Z / np.sqrt(20)


@pytest.mark.slow
def test_chains_go_to_the_cheapest_units_that_draws_leave_open():
    def model(prior):
        return bp.MLP([12] * 5, prior=prior, scaling="he")

    options = {"draws": 2000, "budget": 0.01, "sites": "all", "progress": False}
    report = bp.check(model(dist.Laplace()), X, **options)
    # Up to 100 weights are quick, and 500 more are allowed: layer3 has 192, and layer4 has 336.
    assert [*report.curves] == ["layer1", "layer2", "layer3"]
    assert set(report.table["verdict"]) == {"agrees"}
    deep = bp.probe_survival(model(dist.Laplace()), X, site="layer3", side="both", down_to=1e-8)
    found = report.table.loc["layer3", "one_in_a_million"]
    # Each curve ends where its error in log P would pass 1 and 2%.
    assert abs(deep.logsf(found) - np.log(1e-6)) < Z * np.hypot(deep.se(found), 1.3)


@pytest.mark.parametrize(
    ("gate", "is_safe"),
    [
        (lambda h, u: jax.nn.leaky_relu(h) * u, True),
        (lambda h, u: jax.nn.softplus(h), True),
        (lambda h, u: h * jnp.where(u < 1e-5, 100.0, 1.0), False),
        (lambda h, u: h * jnp.where(u - 1e-5 < 0, 100.0, 1.0), False),
        (lambda h, u: jnp.where(h > 8, 100 * h, h), False),
        (lambda h, u: h * (1 + 100 * jnp.floor(u + 1e-5)), False),
        (lambda h, u: h * (1 + 100 * (u + 1e-5).astype(int)), False),
    ],
    ids=["leaky", "softplus", "rare", "rare at 0", "far threshold", "floor", "cast"],
)
def test_draws_of_a_variance_are_not_trusted_behind_a_gate(gate, is_safe):
    def model():
        h = gate(X @ weight("first", 3, 4), weight("u", prior=dist.Uniform()))
        numpyro.deterministic("unit", h @ weight("last", 4, 2))

    target = Target.of(trace_model(ModelCall.of(model, (), None)), "unit", None, "both")
    assert (variance_to_mix(target) is not None) == is_safe
