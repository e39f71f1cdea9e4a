"""Each row of the table against mpmath and JAX, and what theory and probe make of it."""

import math

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import numpyro
import pytest
from helpers import weight

import bnnprior as bp
from bnnprior.graph.functions import (
    FUNCTIONS,
    LikeExponential,
    LikeLogarithm,
    LikePower,
    Limit,
    Vanishing,
)
from bnnprior.tails.rays import wide

# A new function needs one line here: its oracle if mpmath has another name for it, and the β of
# f(g) g for a Gaussian g. Where f is partial, it gets a value from the inside of its domain.
CASES = {
    **dict.fromkeys("acos asin atan atanh cos erf erfc sign sin tanh".split(), (None, 2)),
    **dict.fromkeys("acosh asinh log log1p".split(), (None, 2)),
    **dict.fromkeys("cosh exp expm1 sinh".split(), (None, 0)),
    **dict.fromkeys(["ceil", "floor"], (None, 1)),
    "cbrt": (lambda x: mp.sign(x) * mp.cbrt(abs(x)), 2 / (1 + 1 / 3)),
    "exp2": (lambda x: 2**x, 0),
    "log2": (lambda x: mp.log(x, 2), 2),
    "logistic": (mp.sigmoid, 2),
    "round": (mp.nint, 1),
    "rsqrt": (lambda x: 1 / mp.sqrt(x), 4),
    "sqrt": (None, 2 / 1.5),
    "square": (lambda x: x * x, 2 / 3),
}
each_function = pytest.mark.parametrize("name", FUNCTIONS)


def oracle(name):
    return CASES[name][0] or getattr(mp, name)


def in_jax(name):
    return getattr(jax.lax, name, None) or getattr(jnp, name)


def inside(name, points):
    low, high = FUNCTIONS[name].domain
    return points[(low < points) & (points < high)]


def test_every_function_has_a_case():
    assert CASES.keys() == FUNCTIONS.keys()


@each_function
def test_value_shape_and_domain(name, x64):
    function, grid = FUNCTIONS[name], np.linspace(-6.01, 6.03, 101)
    x = inside(name, grid)
    truth = np.array([float(oracle(name)(mp.mpf(each))) for each in x])
    np.testing.assert_allclose(function.value(x), truth, rtol=1e-12)
    np.testing.assert_allclose(in_jax(name)(x), truth, rtol=1e-10)
    assert np.isnan(in_jax(name)(np.setdiff1d(grid, x))).all()
    assert function.image[0] <= truth.min() <= truth.max() <= function.image[1]
    moves = {*np.sign(np.diff(truth[np.argsort(abs(x) if function.shape == "even" else x)]))} - {0}
    assert moves == {"falling": {-1}, "wave": {-1, 1}}.get(function.shape, {1})
    assert function.is_stepped == (np.mean(np.diff(truth) == 0) > 0.5)
    if function.log_value:
        np.testing.assert_allclose(function.log_value(x), np.log(truth), atol=1e-12)
    if function.slope:
        assert oracle(name)(mp.mpf(1e-20)) / 1e-20 == pytest.approx(function.slope)


def expected(form, size):
    match form:
        case Limit(value):
            return value
        case LikePower(exponent, factor):
            return factor * size**exponent
        case LikeExponential(rate, factor):
            return factor * mp.exp(rate * size)
        case LikeLogarithm(factor):
            return factor * mp.log(size)


@each_function
def test_forms_far_out(name):
    function = FUNCTIONS[name]
    for side, form, end in zip(
        [-1, 1], [function.left, function.right], function.domain, strict=True
    ):
        assert (form is None) == (math.isfinite(end) or function.shape == "wave")
        size = mp.mpf(10) ** (4 if isinstance(form, LikeExponential | Vanishing) else 10_000)
        if isinstance(form, Vanishing):
            assert 0 < oracle(name)(side * size) < mp.exp(-2 * size)
        elif form is not None:
            # The slowest to settle is log 2x against log x, which differ by 3e-5 here.
            ratio = oracle(name)(side * size) / expected(form, size)
            assert float(ratio) == pytest.approx(1, rel=1e-4)
    if function.is_exact:
        assert float(expected(function.right, mp.mpf(0.3))) == pytest.approx(function.value(0.3))


@each_function
def test_the_probes_arithmetic_far_beyond_float64(name):
    function = FUNCTIONS[name]
    for sign in (-1, 1):
        for log in (-2000.0, -40.0, -0.5, 2.0, 5.0, 9.0, 2000.0):
            x, form = sign * mp.exp(log), function.right if sign > 0 else function.left
            is_beyond = log > 25 and not isinstance(form, Limit | LikePower | LikeLogarithm)
            if is_beyond or not function.domain[0] < x < function.domain[1]:
                continue
            with np.errstate(all="ignore"):
                found = wide.applied(function, wide.Wide(np.int8(sign), np.float64(log)))
            truth = oracle(name)(x)
            assert found.sign == mp.sign(truth), (sign, log)
            # log 2x is taken for log x, at a relative error of log 2 / 2000.
            slack = 4e-4 if log == 2000 and isinstance(form, LikeLogarithm) else 1e-9
            assert found.log == pytest.approx(float(mp.log(abs(truth))), rel=1e-12, abs=slack)


@each_function
def test_theory_and_probe_know_it(name):
    low, high = FUNCTIONS[name].domain

    def model():
        g = weight("g")
        argument = jnp.tanh(g) / 2 if high < math.inf else abs(g) + 2 if low > -math.inf else g
        numpyro.deterministic("unit", in_jax(name)(argument) * g)

    beta, tail = CASES[name][1], bp.predict_tails(model)["unit"]
    assert tail.beta == pytest.approx(beta)
    assert tail.status == ("bound" if FUNCTIONS[name].shape == "wave" else "exact")
    probe = bp.probe_tail(model, site="unit", method="growth", progress=False)
    if probe.resolved or FUNCTIONS[name].shape != "wave":  # far out, a sine has no digits
        assert probe.beta == pytest.approx(beta, abs=0.01)
