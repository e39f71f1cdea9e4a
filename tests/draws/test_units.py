import json

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from helpers import FALSE_ALARM, Z, draw, exact_moments, weight, z_score
from numpyro.contrib.control_flow import scan
from scipy import stats

import bnnprior as bp

X = np.array([1.0, -2.0, 0.5])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("prior", "oracle", "slope"),
    [
        (dist.Normal(), stats.norm(), 0),
        (dist.Laplace(), stats.laplace(), 0),
        (dist.Uniform(-1, 1), stats.uniform(-1, 2), 1),
        (bp.GeneralizedNormal(4.0), stats.gennorm(4), 0.3),
        (bp.DoubleWeibull(1.3), stats.dweibull(1.3), 0),
        (bp.DoubleGamma(3.0), stats.dgamma(3), 0),
    ],
)
def test_draws_have_the_exact_variance_and_kurtosis(prior, oracle, slope):
    widths = [8, 8, 1]
    network = bp.MLP(widths, prior=prior, activation=lambda g: jax.nn.leaky_relu(g, slope))
    layers = list(draw(network, X, draws=300_000).values())
    moments = exact_moments(X, widths, oracle.var(), oracle.stats("k") + 3, slope)
    for units, (second, fourth) in zip(layers, moments, strict=True):
        assert z_score(np.mean(units**2, 1), second) < Z
        assert z_score(np.mean(units**4, 1), fourth) < Z
    # A kurtosis wrong by 1 must fail.
    _, wrong = next(exact_moments(X, widths, oracle.var(), oracle.stats("k") + 4, slope))
    assert z_score(np.mean(layers[0] ** 4, 1), wrong) > Z


@pytest.mark.parametrize("prior", [dist.Normal(), bp.GeneralizedNormal(0.8)])
def test_draws_depend_on_the_seed_and_not_on_chunks_or_count(prior):
    network = bp.MLP([5, 5], prior=prior)
    whole = draw(network, X, draws=100, seed=3)["layer2"]
    for chunk_size in (1, 7):
        chunked = draw(network, X, draws=50, seed=3, chunk_size=chunk_size)["layer2"]
        np.testing.assert_allclose(chunked, whole[:50], rtol=1e-12, atol=1e-12)
    assert not np.isin(draw(network, X, draws=100, seed=4)["layer2"], whole[whole != 0]).any()


def test_both_styles_of_key_are_seeds():
    old, new = (
        draw(bp.MLP([2]), X, draws=3, seed=make(5)) for make in (jax.random.PRNGKey, jax.random.key)
    )
    np.testing.assert_array_equal(old["layer1"], new["layer1"])


def test_streams_of_neighbouring_draws_and_sites_are_independent():
    def model():
        numpyro.deterministic(
            "u", jnp.stack([numpyro.sample(f"u{i}", dist.Uniform()) for i in range(4)])
        )

    u = draw(model, draws=200_000)["u"]
    for first, second in [(u[::2, 0], u[1::2, 0]), (u[:, 0], u[:, 1]), (u[1:, 2], u[:-1, 3])]:
        counts = np.histogram2d(first, second, 32, [(0, 1), (0, 1)])[0]
        assert stats.chisquare(counts.ravel()).pvalue > FALSE_ALARM


def test_tails_are_not_truncated():
    """In float32 an exponential stops at 16.6 and a normal at 5.4, as uniforms are 2^-23 apart."""

    def model():
        numpyro.deterministic("largest", weight("w", 1000, prior=dist.Exponential()).max())

    largest = draw(model, draws=200_000)["largest"]  # of 2e8 values, 11 should pass 16.7
    assert largest.dtype == np.float64
    assert largest.max() > 16.7
    units = draw(bp.MLP([1]), np.ones(4, np.float32), draws=100)["layer1"]
    assert np.all(units != units.astype(np.float32))
    assert not jax.config.jax_enable_x64


def regression(x, y=None, *, noise=1.0):
    out = numpyro.deterministic("out", x @ weight("w", 3))
    numpyro.sample("y", dist.Normal(out, noise), obs=y)
    numpyro.deterministic("later", weight("v"))


def test_observations_change_nothing():
    plain = draw(regression, X, draws=20)
    observed = draw(regression, X, 5.0, draws=20, model_kwargs={"noise": 0.01})
    assert list(plain) == ["out", "later"]
    for name in plain:
        np.testing.assert_array_equal(plain[name], observed[name])


def test_any_numpyro_model():
    def model(x):
        def step(h, _):
            return h + numpyro.sample("step", dist.Normal()), None

        end, _ = scan(step, x[0], None, length=4)
        count = numpyro.sample("count", dist.Poisson(2.0))
        dropped = jax.random.bernoulli(numpyro.prng_key())
        numpyro.deterministic("total", end + count + dropped + numpyro.param("shift", 1.0))

    total = draw(model, X.astype(np.float32))["total"]
    assert z_score(total, 4.5) < Z
    assert z_score((total - 4.5) ** 2, 6.25) < Z


@pytest.mark.arviz
def test_layout_and_provenance():
    x = pd.DataFrame(np.ones((2, 3)))
    idata = bp.sample_units(bp.MLP([5, 1]), x, draws=10, seed=7, units=2, progress=False)
    prior = idata["prior"]
    assert prior["layer1"].dims == ("chain", "draw", "layer1_dim_0", "layer1_dim_1")
    assert (prior["layer1"].shape, prior["layer2"].shape) == ((1, 10, 2, 2), (1, 10, 2, 1))
    np.testing.assert_array_equal(idata["constant_data"]["x"], x)
    record = json.loads(prior.attrs["bnnprior"])
    assert (record["format_version"], record["seed"], record["draws"]) == (1, 7, 10)
    assert record["variables"]["layer1"]["shape"] == [2, 5]


def test_progress_goes_to_stderr(capsys, monkeypatch):
    monkeypatch.setattr("bnnprior.draws.sampler._PROGRESS_DELAY", 0)
    bp.sample_units(bp.MLP([1]), X, draws=10)
    out, err = capsys.readouterr()
    assert out == ""
    assert "draw/s" in err


def test_overflow_is_reported_and_kept():
    with pytest.warns(RuntimeWarning, match="overflowed.* in 'layer2'"):
        units = draw(bp.MLP([2, 2], prior=dist.Normal(0, 1e200)), X, draws=100)
    assert np.isfinite(units["layer1"]).all()
    assert not np.isfinite(units["layer2"]).all()


@pytest.mark.parametrize(
    ("x", "options", "error", "message"),
    [
        (X, {"sites": ["layer_1"]}, ValueError, "Did you mean 'layer1'"),
        (X, {"sites": []}, ValueError, "empty"),
        (X, {"draws": 0}, ValueError, "draws must be a whole number"),
        (X, {"seed": "a"}, ValueError, "seed must be"),
        (X, {"draws": 10**12}, MemoryError, "Reduce the draws to at most"),
        ([1.0, np.nan], {}, ValueError, r"position \(1,\) it holds 'nan'"),
        ([1.0, None], {}, ValueError, "holds 'None'"),
        (pd.DataFrame({"a": [1.0], "b": ["cat"]}), {}, ValueError, r"column 'b'\) it holds 'cat'"),
        ((1.0, np.nan), {}, ValueError, "holds 'nan'"),
        ([], {}, ValueError, "empty"),
    ],
)
def test_bad_input(x, options, error, message):
    with pytest.raises(error, match=message):
        draw(bp.MLP([2]), x, **options)


def test_a_single_draw_that_cannot_fit_is_refused():
    with pytest.raises(MemoryError, match="widths"):
        draw(bp.MLP([10**6, 10**6, 1], prior=dist.Laplace()), X, draws=1, sites="layer3")


def test_a_model_can_compute_with_its_numpy_and_pandas_arguments():
    def model(x, labels, table):
        inputs = np.log(x[x > 0]) * table["scale"].sum()
        bp.dense("logits", inputs, int(labels.max()) + 1, prior=dist.Normal())

    table = pd.DataFrame({"scale": [1.0, 2.0], "name": ["a", "b"]})
    logits = draw(model, X, pd.Series([0, 2]), table)["logits"]
    assert logits.shape[1] == 3
    assert z_score(np.ravel(logits) ** 2, 9 * np.log(0.5) ** 2) < Z


def test_an_all_zero_input_is_pointed_out():
    with pytest.warns(RuntimeWarning, match="all zeros"):
        draw(bp.MLP([2]), 0 * X, draws=5)


def test_bad_models():
    with pytest.raises(ValueError, match="fixes its own random key"):
        draw(numpyro.handlers.seed(bp.MLP([2]), 0), X)
    with pytest.raises(ValueError, match="no deterministic site"):
        draw(lambda: weight("w", 2))
    with pytest.raises(ValueError, match="two sites named 'w'"):
        draw(lambda: [weight("w"), weight("w")])
    with pytest.raises(ValueError, match="improper"):
        draw(bp.MLP([2], prior=dist.ImproperUniform(dist.constraints.real, (), ())), X)
    with pytest.raises(ValueError, match="names a dimension"):
        draw(lambda: numpyro.deterministic("draw", weight("w")))
