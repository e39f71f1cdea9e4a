import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpyro.infer.util import log_density
from scipy import stats

import bnnprior as bp

UNITS = np.array([[-2.0, 0.0], [0.3, 1.5]])


@given(st.floats(0.2, 4))
def test_it_is_a_generalized_normals_negative_log_density(beta):
    expected = np.sum(stats.gennorm.logpdf(0, beta) - stats.gennorm.logpdf(UNITS, beta))
    assert bp.unit_penalty({"g": UNITS}, {"g": beta}) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("smoothing", [0, 0.1])
@pytest.mark.parametrize("beta", [0.5, 1, 2])
def test_the_gradient_is_right_and_0_at_0(beta, smoothing):
    def penalty(units):
        return bp.unit_penalty({"g": units}, {"g": beta}, smoothing=smoothing)

    squares = np.where(UNITS == 0, 1, UNITS**2 + smoothing**2)
    expected = beta * UNITS * squares ** (beta / 2 - 1)
    np.testing.assert_allclose(jax.jit(jax.grad(penalty))(UNITS), expected, rtol=1e-5)


def test_each_layer_gets_its_own_beta_in_a_factor():
    tails = bp.predict_tails(bp.MLP([2, 2]), [1.0])

    def model():
        first = numpyro.sample("first", dist.ImproperUniform(dist.constraints.real, (), ()))
        numpyro.factor("sparse", -bp.unit_penalty({"layer1": first, "layer2": UNITS}, tails))

    assert log_density(model, (), {}, {"first": 3.0})[0] == pytest.approx(-9 - 3.8)


def test_the_balls_are_where_it_is_1():
    tails = bp.predict_tails(bp.MLP([2] * 10), [1.0], sites=["layer1", "layer3", "layer10"])
    for line, beta in zip(bp.plot_unit_balls(tails).lines, [2, 2 / 3, 0.2], strict=True):
        np.testing.assert_allclose(np.sum(np.abs(line.get_data()) ** beta, axis=0), 1)


@pytest.mark.parametrize(
    ("tails", "message"),
    [({"h": 1}, "'h' has a tail but no units"), ({"g": bp.Tail(np.inf)}, "finite β above 0")],
)
def test_bad_input_names_the_site(tails, message):
    with pytest.raises(ValueError, match=message):
        bp.unit_penalty({"g": UNITS}, tails)


@pytest.mark.parametrize(("beta", "smoothing"), [(0.5, 0), (1, 0), (2, 0), (0.5, 0.1)])
@pytest.mark.parametrize("unit", [1e-30, -1e-25, 1e15])
def test_the_gradient_is_right_at_extreme_sizes(beta, smoothing, unit):
    slope = jax.grad(lambda u: bp.unit_penalty({"g": u}, {"g": beta}, smoothing=smoothing))(unit)
    expected = beta * unit * (unit**2 + smoothing**2) ** (beta / 2 - 1)
    assert slope == pytest.approx(expected, rel=1e-4, abs=0)


@pytest.mark.parametrize(("beta", "smoothing", "expected"), [(2, 0, 2), (0.5, 0.1, 0.5 / 0.1**1.5)])
def test_the_curvature_at_0_where_it_has_one(beta, smoothing, expected):
    curvature = jax.hessian(lambda u: bp.unit_penalty({"g": u}, {"g": beta}, smoothing=smoothing))
    assert curvature(0.0) == pytest.approx(expected, rel=1e-5)
