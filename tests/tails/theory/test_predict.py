import math

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from helpers import weight
from hypothesis import given
from hypothesis import strategies as st

import bnnprior as bp
from bnnprior.tails.rules.steps.table import RULES

X, INF, relu = np.array([1.0, -2.0, 0.5]), math.inf, jax.nn.relu


def summary(tail):
    return (None if tail.status == "unknown" else pytest.approx(tail.beta)), tail.status


def tail_after(function, side="both"):
    """The tail of a function of a Gaussian layer's units."""

    def model(x):
        numpyro.deterministic("unit", function(x @ weight("w", 3, 3)))

    return bp.predict_tails(model, X, side=side)["unit"]


def next_layer(h, prior=None):
    return h @ weight("v", h.shape[-1], 2, prior=prior)


def test_the_theorem():
    tails = bp.predict_tails(bp.MLP([4] * 4), X)
    assert list(tails) == ["layer1", "layer2", "layer3", "layer4"]
    assert [(t.beta, t.status) for t in tails.values()] == [(2 / n, "exact") for n in (1, 2, 3, 4)]


@pytest.mark.slow
@given(
    st.lists(st.tuples(st.floats(0.1, 50), st.none() | st.floats(0.1, 50)), min_size=1, max_size=5),
    st.sampled_from(["relu", "gelu", "tanh"]),
    st.sampled_from([None, "he"]),
)
def test_theta_adds_over_layers_and_a_heavier_bias_wins(layers, activation, scaling):
    network = bp.MLP(
        [2] * len(layers),
        prior=[bp.GeneralizedNormal(beta) for beta, _ in layers],
        bias=[bias and bp.DoubleWeibull(bias) for _, bias in layers],
        activation=activation,
        scaling=scaling,
    )
    theta = 0
    for tail, (beta, bias) in zip(bp.predict_tails(network, X).values(), layers, strict=True):
        theta = max(theta * (activation != "tanh") + 1 / beta, 1 / (bias or INF))
        assert summary(tail) == (1 / theta, "exact")


LINEAR = "relu leaky_relu elu celu selu gelu silu mish softplus squareplus hard_silu log_sigmoid"
BOUNDED = "tanh sigmoid relu6 hard_tanh hard_sigmoid soft_sign"
GROWTH = {
    **{name: (getattr(jax.nn, name), 1) for name in LINEAR.split()},
    **{name: (getattr(jax.nn, name), 0) for name in BOUNDED.split()},
    "exact gelu": (lambda g: jax.nn.gelu(g, approximate=False), 1),
    "a slope per unit": (lambda g: jax.nn.leaky_relu(g, jnp.array([0.1, 0.2, 0.3])), 1),
    "naive softplus": (lambda g: jnp.log(1 + jnp.exp(g)), 1),
    "sharp softplus": (lambda g: jnp.log1p(jnp.exp(10 * g)) / 10, 1),
    "log cosh": (lambda g: jnp.log(jnp.cosh(g)), 1),
    "naive swish": (lambda g: g / (1 + jnp.exp(-g)), 1),
    "snake": (lambda g: g + jnp.sin(g) ** 2, 1),
    "relu squared": (lambda g: relu(g) ** 2, 2),
    "g * g": (lambda g: g * g, 2),
    "root": (lambda g: jnp.sqrt(jnp.abs(g)), 0.5),
    "cubic on the left": (lambda g: jnp.where(g > 0, g, g**3), 3),
    "a denominator that overflows": (lambda g: g**2 / (1 + g**4) ** 0.25, 1),
    "sine": (jnp.sin, 0),
    "bump": (lambda g: jnp.exp(-(g**2)), 0),
    "no pole": (lambda g: 1 / (1 + g * g), 0),
    "distant clip": (lambda g: jnp.clip(g, -1e6, 1e6), 0),
    "step": (lambda g: (g > 0).astype(int), 0),
}


@pytest.mark.parametrize(("function", "growth"), GROWTH.values(), ids=GROWTH)
def test_any_activation(function, growth):
    assert summary(tail_after(lambda g: next_layer(function(g)))) == (2 / (growth + 1), "exact")


CASES = {
    "g - g": (lambda g: next_layer(g - g), INF, "exact"),
    "relu(-abs(g))": (lambda g: next_layer(relu(-jnp.abs(g))), INF, "exact"),
    "a mask of zeros": (lambda g: next_layer(g * jnp.zeros(3)), INF, "exact"),
    "a mask with zeros": (lambda g: g * jnp.array([0.0, 1.0, 1.0]), 2, "bound"),
    "dead after a bounded layer": (lambda g: next_layer(relu(jnp.tanh(g) - 2)), INF, "exact"),
    "cancellation far out": (lambda g: (g + 1) ** 2 - g**2, 1, "bound"),
    "terms that cancel": (lambda g: g - g[::-1][::-1], 2, "bound"),
    "residual": (lambda g: g + relu(g) @ weight("v", 3, 3), 1, "exact"),
    "a weight used twice": (lambda g: g @ (v := weight("v", 3, 3)) @ v, 2 / 3, "exact"),
    "one weight for all inputs": (lambda g: g @ jnp.broadcast_to(weight("v"), (3, 2)), 1, "exact"),
    "weights on the left": (lambda g: weight("v", 2, 3) @ relu(g) / jnp.sqrt(3), 1, "exact"),
    "einsum": (lambda g: jnp.einsum("i,ji->j", relu(g), weight("v", 2, 3))[..., 0], 1, "exact"),
    "non-centred": (lambda g: relu(g) @ (1 + 0.1 * weight("v", 2, 3)).T, 1, "exact"),
    "bounded weights": (lambda g: next_layer(relu(g), dist.Uniform(-1, 1)), 2, "exact"),
    "Student-t weights": (lambda g: next_layer(relu(g), dist.StudentT(3)), 0, "exact"),
    "positive weights": (lambda g: next_layer(relu(g), dist.Exponential()), 2 / 3, "exact"),
    "Gumbel weights": (lambda g: relu(-next_layer(relu(g), dist.Gumbel())), 2 / 3, "bound"),
    "exp": (jnp.exp, 0, "exact"),
    "a constant": (lambda g: jnp.ones(2), INF, "exact"),
}


@pytest.mark.parametrize(("function", "beta", "status"), CASES.values(), ids=CASES)
def test_exact_only_where_proved(function, beta, status):
    assert summary(tail_after(function)) == (beta, status)


UNKNOWN = {
    "1 / g": (lambda g: 1 / g, "div"),
    "a pole between grid points": (lambda g: (g - 0.3217) ** -2, "pow"),
    "a pole of a bounded value": (lambda g: 1 / jax.nn.sigmoid(g).reshape(1, 3), "div"),
    "a limit that is a pole": (lambda g: 1 / (1 / (1 + jnp.abs(g))).reshape(1, 3), "div"),
    "log": (lambda g: jnp.log(jnp.abs(g)), "log"),
    "a root of a negative value": (lambda g: jnp.sqrt(g) * g, "sqrt"),
    "0 / 0": (lambda g: (h := relu(g).reshape(1, 3)) * weight("v") / h, "div"),
    "a solve with a random matrix": (lambda g: jnp.linalg.solve(weight("v", 3, 3), g), "'lu'"),
    "complex numbers": (lambda g: jnp.abs(g * 1j), "no rule"),
    "tan": (jnp.tan, "tan"),
    "log growth": (lambda g: jnp.log1p(jnp.abs(g)), "log1p"),
    "a filled gather": (lambda g: g.at[np.array([0, 7])].get(mode="fill", fill_value=0), "gather"),
    "a Fourier transform": (lambda g: jnp.fft.rfft(g).real, "fft"),
    "raw noise": (lambda g: g + jax.random.normal(numpyro.prng_key(), (3,)), "prng_key"),
    "a random shape": (lambda g: weight("v", prior=bp.DoubleGamma(1 + g[0] ** 2)), "random"),
}


@pytest.mark.parametrize(("function", "named"), UNKNOWN.values(), ids=UNKNOWN)
def test_anything_else_is_unknown_and_named(function, named):
    tail = tail_after(lambda g: relu(function(g)))
    assert tail.status == "unknown"
    assert named in tail.reason


def test_sides():
    def uneven(g):
        return jnp.where(g > 0, g, g**3)

    assert [tail_after(uneven, side).beta for side in ("left", "right")] == [2 / 3, 2]
    assert summary(tail_after(relu, "left")) == (INF, "exact")


def test_zero_inputs():
    assert bp.predict_tails(bp.MLP([2, 2]), 0 * X)["layer2"].reason == "identically 0"
    with_bias = bp.predict_tails(bp.MLP([2, 2], bias=dist.Laplace()), 0 * X)
    assert summary(with_bias["layer2"]) == (2 / 3, "exact")
    assert summary(bp.predict_tails(bp.MLP([2, 2]), [X, 0 * X])["layer2"]) == (1, "bound")
    assert summary(bp.predict_tails(bp.MLP([2, 2]), [X, [0, 0, 1]])["layer2"]) == (1, "exact")


def test_bounded_layers_stay_alive():
    priors = [dist.Uniform(-1, 1), dist.Uniform(-1, 1), dist.Laplace()]
    tails = bp.predict_tails(bp.MLP([2] * 3, prior=priors, bias=dist.Uniform(-1, 1)), X)
    assert [summary(tail) for tail in tails.values()] == [(INF, "exact")] * 2 + [(1, "exact")]


def test_a_conditioned_weight_is_a_constant():
    fixed = numpyro.handlers.condition(bp.MLP([2, 2]), {"layer1_weight": np.eye(3, 2)})
    assert [tail.beta for tail in bp.predict_tails(fixed, X).values()] == [INF, 2]


def test_no_weight_is_allocated():
    assert bp.predict_tails(bp.MLP([10**6] * 3, scaling="he"), X)["layer3"].beta == 2 / 3


def test_a_users_rule(monkeypatch):
    for name in ("fft", "fft()"):
        monkeypatch.setitem(RULES, name, None)
    bp.tail_rule("fft")(lambda g: bp.Tail(g.beta / 4))
    tail = tail_after(lambda g: next_layer(jnp.abs(jnp.fft.rfft(g))))
    assert summary(tail) == (2 / 5, "exact")
    assert "'fft' of w" in tail.reason
    bp.tail_rule("fft")(lambda g: g.beta)
    with pytest.raises(TypeError, match="must return a Tail"):
        tail_after(jnp.fft.rfft)


def test_a_site_without_elements_has_no_tail():
    def model():
        numpyro.deterministic("empty", np.zeros((0, 2)) @ weight("w", 2, 2))

    assert bp.predict_tails(model)["empty"].status == "unknown"
