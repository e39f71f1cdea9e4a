import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from helpers import draw, weight
from numpyro.contrib.control_flow import scan

import bnnprior as bp

X = np.random.default_rng(0).normal(size=(5, 3))


def tutorial(x, y=None):
    w1 = numpyro.sample("w1", dist.Normal(jnp.zeros((3, 4)), jnp.ones((3, 4))))
    w2 = numpyro.sample("w2", dist.Laplace(jnp.zeros((4, 1)), jnp.ones((4, 1))))
    mean = jnp.matmul(jnp.tanh(jnp.matmul(x, w1) + weight("b1", 4)), w2)
    precision = numpyro.sample("precision", dist.Gamma(3.0, 1.0))
    with numpyro.plate("data", len(x)):
        numpyro.sample("y", dist.Normal(mean, precision**-0.5).to_event(1), obs=y)


def test_layers_are_drawn_with_their_biases():
    got = draw(tutorial, X, draws=7, sites=["w1", "b1", "w2", "w1_units", "w2_units"])
    first = X @ got["w1"] + got["b1"][:, None]
    np.testing.assert_allclose(got["w1_units"], first, atol=1e-12)
    np.testing.assert_allclose(got["w2_units"], np.tanh(first) @ got["w2"], atol=1e-12)


@pytest.mark.slow
def test_check_needs_no_recorded_site():
    table = bp.check(tutorial, X, np.ones((5, 1)), draws=2000, progress=False).table
    assert table["theory"].to_dict() == {"w1_units": 2, "w2_units": 1}
    assert set(table["verdict"]) == {"agrees"}


def recorded_weights(x):
    w = numpyro.deterministic("w", weight("z", 3, 3) * weight("s", prior=dist.HalfNormal()))
    return jnp.tanh(x @ w)


def scanned(x):
    return scan(lambda h, _: (jnp.tanh(h @ weight("w", 3, 3)), None), x, None, 2)


MULTIVARIATE = dist.MultivariateNormal(np.zeros(3), np.eye(3) + 1)
NAMES = {
    "used twice": (lambda x: jnp.tanh(x @ (w := weight("w", 3, 3))) @ w, "w_units_1 w_units_2"),
    "on the left": (
        lambda x: weight("v", 2, 4) @ jnp.tanh(weight("w", 4, 3) @ x.T),
        "w_units v_units",
    ),
    "einsum": (lambda x: jnp.einsum("ni,oi->no", x, weight("w", 2, 3)), "w_units"),
    "non-centred": (lambda x: x @ (weight("s") * weight("z", 3, 3)), "z_units"),
    "recorded weights": (recorded_weights, "w w_units"),
    "a multivariate prior": (lambda x: x @ weight("w", 2, prior=MULTIVARIATE).T, "w_units"),
    "attention is no layer": (
        lambda x: (x @ weight("q", 3, 3)) @ (x @ weight("k", 3, 3)).T,
        "q_units k_units",
    ),
    "a Cholesky factor": (lambda x: x @ (np.tri(3) @ weight("z", 3, 2)), "z_units"),
    "triangular data": (
        lambda x: jnp.tanh(np.tri(3) @ weight("w", 3, 2)) @ weight("v", 2),
        "w_units v_units",
    ),
    "scan": (scanned, "w[0]_units w[1]_units"),
    "convolution": (
        lambda x: jax.lax.conv(x[None], weight("w", 2, 5, 2), (1,), "SAME"),
        "w_units",
    ),
}


@pytest.mark.parametrize(("model", "names"), NAMES.values(), ids=NAMES)
def test_layers_are_named_after_their_weights(model, names):
    assert list(bp.predict_tails(model, X)) == list(draw(model, X, draws=2)) == names.split()
