import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from helpers import Z, draw, z_score
from numpyro.handlers import seed, trace
from numpyro.infer import MCMC, NUTS

import bnnprior as bp

X = np.array([[1.0, -2.0, 0.5], [0.3, 0.0, 2.0]])


def values(model, *args):
    return {name: site["value"] for name, site in trace(seed(model, 0)).get_trace(*args).items()}


@pytest.mark.parametrize("x", [X, X[0], X.tolist(), pd.DataFrame(X), pd.Series(X[0])])
def test_mlp_computes_the_network(x):
    network = bp.MLP([4, 2], activation="tanh", bias=[dist.Normal(), None], post=True)
    with jax.default_matmul_precision("highest"):
        got = values(network, x)
    assert list(got) == (
        "layer1_weight layer1_bias layer1 layer1_post layer2_weight layer2 layer2_post".split()
    )
    hidden = np.tanh(np.asarray(x) @ got["layer1_weight"].__array__() + got["layer1_bias"])
    np.testing.assert_allclose(got["layer1_post"], hidden, atol=1e-5)
    np.testing.assert_allclose(got["layer2"], hidden @ np.asarray(got["layer2_weight"]), atol=1e-5)


@pytest.mark.parametrize(("scaling", "gain"), [("he", 2), ("lecun", 1)])
@pytest.mark.parametrize(
    "prior",
    [dist.Normal(0, 9), dist.Laplace(), dist.Uniform(-1, 1), bp.GeneralizedNormal(0.7, 0, 3)],
)
def test_scaling_sets_the_variance_and_keeps_the_tail(prior, scaling, gain):
    network = bp.MLP([2000], prior=prior, scaling=scaling)
    weights = values(network, np.ones(50))["layer1_weight"]
    assert z_score(np.ravel(weights) ** 2, gain / 50) < Z
    assert bp.predict_tails(network, np.ones(50))["layer1"].beta == bp.tail_of(prior).beta


@pytest.mark.parametrize("prior", [dist.Cauchy(), dist.StudentT(2.0), dist.StudentT(1.0)])
def test_scaling_refuses_an_infinite_variance(prior):
    with pytest.raises(ValueError, match="finite variance"):
        draw(bp.MLP([2], prior=prior, scaling="he"), X)


def run_nuts(model):
    mcmc = MCMC(NUTS(model), num_warmup=100, num_samples=100, progress_bar=False)
    mcmc.run(jax.random.key(0), X)
    return mcmc.get_samples()


@pytest.mark.parametrize("use", [lambda m: draw(m, X), lambda m: bp.predict_tails(m, X), run_nuts])
def test_scaling_refuses_a_random_variance(use):
    def model(x):
        scale = numpyro.sample("scale", dist.HalfNormal())
        bp.dense("layer", x, 2, prior=dist.Normal(0, 2 * scale), scaling="he")

    with pytest.raises(ValueError, match="fixed parameters"):
        use(model)


@pytest.mark.slow
def test_dense_is_an_ordinary_model_for_nuts_with_a_computed_scale():
    def model(x):
        out = bp.dense("out", x, 1, prior=dist.Laplace(0, jnp.sqrt(2.0)), scaling="he")
        numpyro.sample("y", dist.Normal(out, 0.01), obs=jnp.array([[1.0], [-1.0]]))

    samples = run_nuts(model)
    assert samples["out_weight"].shape == (100, 3, 1)
    np.testing.assert_allclose(samples["out"].mean(0).ravel(), [1, -1], atol=0.01 * Z)


def test_mlp_is_immutable():
    widths = [2, 3]
    network = bp.MLP(widths)
    widths.append(4)
    assert network.widths == (2, 3)
    with pytest.raises(dataclasses.FrozenInstanceError):
        network.post = True


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"widths": []}, ValueError, "1 to 1000 layers"),
        ({"widths": 4}, ValueError, "got 4"),
        ({"widths": [4, 0]}, ValueError, "at least 1, got 0"),
        ({"prior": [dist.Normal()] * 3}, ValueError, "3 distributions, but there are 2 layers"),
        ({"prior": "normal"}, TypeError, "NumPyro distribution"),
        ({"activation": "rleu"}, ValueError, "Did you mean 'relu'"),
        ({"scaling": "He"}, ValueError, "Did you mean 'he'"),
        ({"prior": dist.Normal(np.zeros(5))}, ValueError, r"shape \(3, 4\), but its prior has"),
    ],
)
def test_bad_declarations(options, error, message):
    with pytest.raises(error, match=message):
        values(bp.MLP(**{"widths": [4, 4], **options}), X)
