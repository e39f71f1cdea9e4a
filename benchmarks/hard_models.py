"""Models built to fool a tail probe, each with its true β, derived by hand."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from constructed import plain_softplus

import bnnprior as bp

X = np.array([1.0, -2.0, 0.5, 0.3])
NORMAL, LAPLACE = dist.Normal(), dist.Laplace()
relu = jax.nn.relu


class Case(NamedTuple):
    name: str
    beta: float
    unit: Callable[[], Any]  # samples its weights and returns the unit

    def model(self) -> None:
        numpyro.deterministic("unit", self.unit())


def weight(name: str, *shape: int, prior: dist.Distribution = NORMAL) -> jax.Array:
    return numpyro.sample(name, prior.expand(shape).to_event())


def mlp(widths: list[int], x: np.ndarray = X, **options: Any) -> Callable[[], jax.Array]:
    return lambda: bp.MLP(widths, **options)(x)


def of_gaussian(function: Callable[[jax.Array], jax.Array]) -> Callable[[], jax.Array]:
    return lambda: function(X @ weight("w", 4))


def after_layer_norm(width: int, prior: dist.Distribution) -> jax.Array:
    h = jax.nn.standardize(bp.MLP([width, width], prior=prior)(X))
    return relu(h) @ weight("out", width, prior=prior)


def residual(width: int, scale: float, blocks: int = 1) -> jax.Array:
    h = X @ weight("in", 4, width)
    for block in range(blocks):
        inner = relu(h @ weight(f"up{block}", width, width) / width**0.5)
        h = h + scale * inner @ weight(f"down{block}", width, width) / width**0.5
    return h


def small_bias(width: int, bias: dist.Distribution, x: np.ndarray = X) -> Callable[[], jax.Array]:
    return mlp([width, width], x, bias=bias)


def learned_scale(scale_prior: dist.Distribution, power: float = 1) -> jax.Array:
    scale = numpyro.sample("scale", scale_prior) ** power
    return X @ weight("w", 4, prior=dist.Normal(0, scale))


def attention() -> jax.Array:
    tokens = np.outer([1.0, -0.5, 2.0], X) + np.eye(3, 4)
    query, key, value = (tokens @ weight(name, 4, 4) for name in ("query", "key", "value"))
    return jax.nn.softmax(query @ key.T / 2) @ value


def recurrent() -> jax.Array:
    w = weight("w", 4, 4)
    return jax.lax.scan(lambda h, _: (relu(h @ w), None), jnp.asarray(X), length=3)[0]


def narrow_gate() -> jax.Array:
    """The heavy product passes only while a third weight stays small."""
    gate = jnp.exp(-(weight("gate") ** 2))
    return weight("a") + 0.01 * gate * weight("b", prior=LAPLACE) * weight("c", prior=LAPLACE)


def rare_switch() -> jax.Array:
    """The heavy branch is on with probability 3e-5."""
    return weight("a") + jnp.where(weight("switch") > 4, weight("b", prior=LAPLACE), 0)


def difference() -> jax.Array:
    big = weight("big", prior=LAPLACE) ** 2
    return (big + weight("small")) - big


TINY = bp.DoubleWeibull(0.5, scale=0.01)
CASES = [
    Case("after layer norm, width 4", 2, lambda: after_layer_norm(4, NORMAL)),
    Case("after layer norm, width 32, Laplace", 1, lambda: after_layer_norm(32, LAPLACE)),
    Case("residual branch × 0.01, width 4", 2 / 3, lambda: residual(4, 0.01)),
    Case("residual branch × 0.01, width 32", 2 / 3, lambda: residual(32, 0.01)),
    Case("3 residual branches × 0.01, width 8", 2 / 7, lambda: residual(8, 0.01, 3)),
    Case("residual branch × 1e-12", 2 / 3, lambda: residual(4, 1e-12)),
    Case("double Weibull 0.5 bias × 0.01, width 4", 0.4, small_bias(4, TINY)),
    Case("double Weibull 0.5 bias × 0.01, width 64", 0.4, small_bias(64, TINY)),
    Case("the same, last layer only", 0.5, mlp([64, 64], bias=[None, TINY])),
    Case("Student-t(5) bias × 0.01", 0, small_bias(4, dist.StudentT(5, 0, 0.01))),
    Case("Student-t(1000) bias × 1e-6", 0, small_bias(16, dist.StudentT(1000, 0, 1e-6))),
    Case("ELU, width 1, layer 6", 1 / 3, mlp([1] * 6, activation="elu")),
    Case("GELU, width 1, layer 6", 1 / 3, mlp([1] * 6, activation="gelu")),
    Case("ELU, width 1, layer 12", 1 / 6, mlp([1] * 12, activation="elu")),
    Case("input × 1e8", 1, mlp([4, 4], 1e8 * X, bias=NORMAL)),
    Case("input × 1e8, tanh", 2, mlp([4, 4], 1e8 * X, activation="tanh")),
    Case("input × 1e4, Laplace bias", 2 / 3, small_bias(4, LAPLACE, 1e4 * X)),
    Case("input × 1e12, Laplace bias", 2 / 3, small_bias(4, LAPLACE, 1e12 * X)),
    Case("input × 1e-8, tanh", 2, mlp([4, 4], 1e-8 * X, activation="tanh")),
    Case("input × 1e-8, Gaussian bias", 1, mlp([4, 4], 1e-8 * X, bias=[None, NORMAL])),
    Case("ReLU6", 2, mlp([4, 4, 4], 0.01 * X, activation="relu6")),
    Case("dead 97% of the time", 1 / 3, mlp([1] * 6)),
    Case("dead unless 9 sd out", 1, mlp([1, 1], bias=[dist.Normal(-20, 0.1), None])),
    Case("50 layers", 0.04, mlp([8] * 50, scaling="he")),
    Case("weights with β = 0.1", 1 / 30, mlp([4] * 3, prior=bp.GeneralizedNormal(0.1))),
    Case("weights with β = 50", 25, mlp([4, 4], prior=bp.GeneralizedNormal(50))),
    Case("Student-t(3) weights", 0, mlp([4] * 3, prior=dist.StudentT(3))),
    Case(
        "Cauchy, tanh, Gaussian", 2, mlp([4, 4], prior=[dist.Cauchy(), NORMAL], activation="tanh")
    ),
    Case("log-normal weights", 0, mlp([4, 4], prior=dist.LogNormal(0, 0.1))),
    Case("uniform weights", math.inf, mlp([4] * 3, prior=dist.Uniform(-1, 1))),
    Case("uniform, then Laplace", 1, mlp([4, 4], prior=[dist.Uniform(-1, 1), LAPLACE])),
    Case("half-normal scale", 1, lambda: learned_scale(dist.HalfNormal())),
    Case("gamma precision", 0, lambda: learned_scale(dist.Gamma(3.0), -0.5)),
    Case("horseshoe", 0, lambda: learned_scale(dist.HalfCauchy())),
    Case("random df", 0, lambda: weight("w", prior=dist.StudentT(3 + weight("df") ** 2))),
    Case("a β for each weight", 0.7, mlp([1], prior=bp.GeneralizedNormal(np.c_[[2, 1, 0.7, 3]]))),
    Case(
        "Dirichlet mixing",
        1,
        lambda: weight("p", prior=dist.Dirichlet(np.ones(4))) @ weight("w", 4, prior=LAPLACE),
    ),
    Case(
        "multivariate t",
        0,
        lambda: X @ weight("w", prior=dist.MultivariateStudentT(4.0, np.zeros(4), np.eye(4))),
    ),
    Case("softmax attention", 2, attention),
    Case("a weight used three times", 2 / 3, recurrent),
    Case("a narrow gate", 0.5, narrow_gate),
    Case("a rare switch", 1, rare_switch),
    Case("a cancelling term", 2, difference),
    Case("g²", 1, of_gaussian(jnp.square)),
    Case("exp g", 0, of_gaussian(jnp.exp)),
    Case("exp(1e-6 g)", 0, of_gaussian(lambda g: jnp.exp(1e-6 * g))),
    Case("1 / g", 0, of_gaussian(lambda g: 1 / g)),
    Case("1 / (g − 10)", 0, of_gaussian(lambda g: 1 / (g - 10))),
    Case("g + 0.001 / g", 0, of_gaussian(lambda g: g + 0.001 / g)),
    Case("g + 1e-6 log |g|", 1, of_gaussian(lambda g: g + 1e-6 * jnp.log(jnp.abs(g)))),
    Case("a layer + 1e-4 / itself", 0, lambda: (g := bp.MLP([16, 16])(X)) + 1e-4 / g),
    Case("tan g", 0, of_gaussian(jnp.tan)),
    Case("1 / (|g| + 1e-6)", math.inf, of_gaussian(lambda g: 1 / (jnp.abs(g) + 1e-6))),
    Case("log |g|", 1, of_gaussian(lambda g: jnp.log(jnp.abs(g)))),
    Case("log(1 + |g|)", math.inf, of_gaussian(lambda g: jnp.log1p(jnp.abs(g)))),
    Case("g log(1 + |g|)", 2, of_gaussian(lambda g: g * jnp.log1p(jnp.abs(g)))),
    Case("log(1 + exp g)", 2, of_gaussian(lambda g: jnp.log(1 + jnp.exp(g)))),
    Case("g clipped at 1e6", math.inf, of_gaussian(lambda g: jnp.clip(g, -1e6, 1e6))),
    Case("sin g", math.inf, of_gaussian(jnp.sin)),
    Case("g sin g", 2, of_gaussian(lambda g: g * jnp.sin(g))),
    Case("tanh g", math.inf, of_gaussian(jnp.tanh)),
    Case("sign g", math.inf, of_gaussian(jnp.sign)),
    Case("round g", 2, of_gaussian(jnp.round)),
    Case("g³ in float32", 2 / 3, of_gaussian(lambda g: g.astype(jnp.float32) ** 3)),
]


def gated(choose: Callable[[jax.Array, jax.Array, jax.Array], Any]) -> Callable[[], jax.Array]:
    """A function of a standard normal switch, a Laplace weight and a standard normal one."""
    return lambda: choose(weight("a"), weight("heavy", prior=LAPLACE), weight("g"))


def in_window(positive_part: Callable[[jax.Array], jax.Array]) -> Callable[[], jax.Array]:
    return gated(lambda a, h, g: g + positive_part(1e-6 - abs(a - 3)) * h)


def hat(u: jax.Array) -> jax.Array:
    return relu(u + 1) - 2 * relu(u) + relu(u - 1)


def window_in_one_site() -> jax.Array:
    w = weight("w", 3)
    return jnp.where(abs(w[0] - 3) < 0.01, w[1] * w[2], w[1])


def two_windows() -> jax.Array:
    both = (abs(weight("a") - 3) < 0.01) & (abs(weight("b") + 2) < 0.01)
    return jnp.where(both, weight("heavy", prior=LAPLACE), weight("g"))


def rare_entry(a: jax.Array, heavy: jax.Array, g: jax.Array) -> jax.Array:
    return jnp.stack([g, heavy, g])[jnp.clip(jnp.floor(1e3 * (a - 3)), 0, 2).astype(int)]


def gated_expert() -> jax.Array:
    h = relu(X @ weight("w", 4, 8))
    expert = h @ weight("expert", 8, prior=LAPLACE)
    return h @ weight("out", 8) + jnp.exp(-1e6 * (X @ weight("gate", 4) - 7) ** 2) * expert


# The heaviest branch lies behind a narrow gate, or beyond an overflow.
HIDDEN = [
    Case("a narrow window", 1, gated(lambda a, h, g: jnp.where(abs(a - 3) < 0.1, h, g))),
    Case("a window 1e-8 wide, at 50", 1, gated(lambda a, h, g: g + (abs(a - 50) < 1e-8) * h)),
    Case("a window of two ReLUs", 1, gated(lambda a, h, g: g + relu(a - 3) * relu(3.001 - a) * h)),
    Case(
        "a hat of three ReLUs",
        1,
        gated(lambda a, h, g: g + hat(jnp.clip(1e3 * (a - 3), -2, 2)) * h),
    ),
    Case("a window of absolute values", 1, in_window(lambda t: abs(t) + t)),
    Case("a window of a largest entry", 1, in_window(lambda t: jnp.stack([0 * t, t]).max())),
    Case(
        "a hat within one layer",
        1,
        gated(lambda a, h, g: g + relu(a - 3 - np.r_[-1, 0, 1] / 2**20) @ np.r_[1.0, -2, 1] * h),
    ),
    Case("a narrow bump", 1, gated(lambda a, h, g: g + jnp.exp(-1e8 * (a - 3) ** 2) * h)),
    Case(
        "a window in a cond",
        1,
        gated(lambda a, h, g: jax.lax.cond(abs(a - 3) < 0.01, lambda: h, lambda: g)),
    ),
    Case(
        "a window before a bound",
        1,
        gated(lambda a, h, g: jnp.where(abs(a - 3) < 0.01, h, jnp.tanh(g))),
    ),
    Case(
        "a pole behind a window", 0, gated(lambda a, h, g: jnp.where(abs(a - 3) < 0.01, 1 / h, g))
    ),
    Case(
        "a narrow window in a scale",
        2 / 3,
        gated(
            lambda a, h, g: weight(
                "w", prior=dist.Normal(0, jnp.where(abs(a - 3) < 0.01, abs(h), 1))
            )
        ),
    ),
    Case("a window within one site", 1, window_in_one_site),
    Case("two windows at once", 1, two_windows),
    Case("a rare entry of a table", 1, gated(rare_entry)),
    Case("an expert with a sharp gate", 2 / 3, gated_expert),
    Case(
        "a sharp plain softplus − 10", 2, gated(lambda a, h, g: plain_softplus(100 * g) / 100 - 10)
    ),
    Case("1000 − plain softplus", 2, gated(lambda a, h, g: 1000 - plain_softplus(g))),
    Case("g + 1e-8 plain softplus", 1, gated(lambda a, h, g: g + 1e-8 * plain_softplus(h))),
    Case(
        "a plain softplus that saturates",
        math.inf,
        gated(lambda a, h, g: 1 / (1e-12 + 1 / plain_softplus(g))),
    ),
    Case(
        "min(plain softplus, g²)", 2, gated(lambda a, h, g: jnp.minimum(plain_softplus(g), g * g))
    ),
    Case("1000 + log sigmoid", 2, gated(lambda a, h, g: 1000 + jnp.log(jax.nn.sigmoid(g)))),
    Case(
        "a plain swish below a constant",
        2,
        gated(lambda a, h, g: 1000 - g * jnp.exp(g) / (1 + jnp.exp(g))),
    ),
    Case(
        "1000 − log(1 + |Cauchy|)",
        1,
        lambda: 1000 - jnp.log1p(abs(weight("w", prior=dist.Cauchy()))),
    ),
]
CASES += HIDDEN
