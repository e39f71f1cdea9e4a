import math

import numpy as np
import numpyro.distributions as dist
import pytest
from helpers import Z, draw, weight
from scipy import stats

import bnnprior as bp

X = np.array([1.0, -2.0, 0.5])


def probe(model, *args, site="unit", **options):
    return bp.probe_survival(model, *args, site=site, progress=False, **options)


@pytest.mark.slow
def test_the_papers_network_at_1e_100():
    mlp, x = bp.MLP([4] * 4), np.random.default_rng(0).standard_normal(10_000)
    curve, law = probe(mlp, x, site="layer4"), bp.exact_law(mlp, x, "layer4")
    t = law.isf(10.0 ** -np.array([1, 3, 10, 30, 99.9]))
    errors = np.abs(curve.logsf(t) - law.logsf(t))
    assert curve.resolved
    assert np.all(errors < np.minimum(Z * curve.se(t), 0.3 * math.log(10)))
    np.testing.assert_allclose(curve.sf(curve.isf([1e-3, 1e-80])), [1e-3, 1e-80], rtol=1e-6)
    assert np.isnan(curve.logsf([-1, law.isf(1e-200)])).all()


@pytest.mark.slow
def test_laplace_weights_against_plain_draws():
    mlp = bp.MLP([4] * 3, prior=dist.Laplace())
    draws = draw(mlp, X, draws=10**6, sites="layer3", units=1)["layer3"]
    p = np.array([0.1, 1e-2, 1e-3, 1e-4])
    t, curve = np.quantile(draws, 1 - p), probe(mlp, X, site="layer3", down_to=1e-6)
    error = np.hypot(curve.se(t), (p * len(draws)) ** -0.5)
    assert np.all(np.abs(curve.logsf(t) - np.log(p)) < Z * error)
    assert error.max() < 0.2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("prior", "side", "isf"),
    [
        (dist.StudentT(3), "both", lambda p: stats.t(3).isf(p / 2)),
        (dist.Gumbel(), "left", lambda p: -stats.gumbel_r.ppf(p)),
    ],
)
def test_a_power_law_and_a_light_side(prior, side, isf):
    p = np.array([0.1, 1e-5, 1e-19])
    curve = probe(lambda: weight("unit", prior=prior), side=side, down_to=1e-20)
    assert np.all(np.abs(curve.logsf(isf(p)) - np.log(p)) < Z * curve.se(isf(p)))
    assert curve.se(isf(p)).max() < 0.3


def test_no_curve_and_bad_input():
    curve = probe(bp.MLP([2]), 0 * X, site="layer1")
    assert not curve.resolved
    assert np.isnan([curve.sf(1.0), curve.isf(0.1)]).all()
    with pytest.raises(ValueError, match="down_to must be a probability"):
        probe(bp.MLP([2]), X, site="layer1", down_to=-100)


@pytest.mark.slow
def test_a_prior_with_an_atom_gives_no_curve():
    shares = dist.Categorical(np.array([0.9, 0.1]))
    spike = dist.MixtureGeneral(
        shares, [dist.Delta(1.0), dist.Normal()], support=dist.constraints.real
    )
    curve = probe(lambda: weight("unit", prior=spike))
    assert (curve.resolved, curve.curve.empty, "spike" in curve.reason) == (False, True, True)
