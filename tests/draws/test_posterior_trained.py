"""A `numpyro.param` takes its trained value from the posterior, and is refused without one."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
import xarray as xr
from flax import linen
from helpers import weight
from numpyro import handlers
from numpyro.contrib.module import flax_module, random_flax_module
from numpyro.infer import MCMC, NUTS, SVI, Predictive, Trace_ELBO, autoguide

import bnnprior as bp
from bnnprior.inference_data import group_names

RNG, KEY = np.random.default_rng(0), jax.random.key(0)
X, Y, W = RNG.normal(size=(6, 3)), RNG.normal(size=6), RNG.normal(size=(200, 3))
GAIN = np.array([2.0, -3.0, 0.5])
EXPECTED = (W * GAIN) @ X.T


def model(x, y=None):
    mean = numpyro.deterministic("out", x @ (numpyro.param("gain", jnp.ones(3)) * weight("w", 3)))
    noise = numpyro.param("noise", 1.0, constraint=dist.constraints.positive)
    numpyro.sample("y", dist.Normal(mean, noise), obs=y)


def out(posterior, model=model, **options):
    idata = bp.sample_units(model, X, posterior=posterior, sites="out", progress=False, **options)
    return idata["posterior"]["out"].to_numpy()[0]


def fit(model, guide):
    return SVI(model, guide, numpyro.optim.Adam(0.1), Trace_ELBO()).run(
        KEY, 5, X, Y, progress_bar=False
    )


def test_a_missing_value_is_refused_if_the_units_use_it():
    with pytest.raises(ValueError, match=r"no trained value for 'gain'\. "):
        out({"w": W})


def test_nothing_is_predicted_from_an_initial_value():
    def shifted(x, y):
        mean = numpyro.deterministic("out", x @ weight("w", 3)) + numpyro.param("level", 0.0)
        numpyro.sample("y", dist.Normal(mean, 1e-9), obs=y)

    with pytest.warns(RuntimeWarning, match="no trained value for 'level'"):
        idata = bp.sample_units(shifted, X, Y, posterior={"w": W}, progress=False)
    assert not {"posterior_predictive", "log_likelihood"} & {*group_names(idata)}
    idata = bp.sample_units(shifted, X, Y, posterior={"w": W, "level": 5.0}, progress=False)
    np.testing.assert_allclose(idata["posterior_predictive"]["y"][0], W @ X.T + 5, atol=1e-7)


@pytest.mark.slow
def test_a_sampler_that_has_only_warmed_up_is_refused():
    mcmc = MCMC(NUTS(model), num_warmup=5, num_samples=3, progress_bar=False)
    mcmc.warmup(KEY, X, Y)
    for posterior in (mcmc, mcmc.get_samples() | {"gain": GAIN}):
        with pytest.raises(ValueError, match="warmup alone"):
            out(posterior)
    mcmc.run(KEY, X, Y)
    assert out(mcmc).any()


def test_the_value_is_taken_from_every_form_of_posterior(tmp_path):
    np.savez(tmp_path / "fit.npz", w=W, gain=GAIN)
    for posterior in (
        {"w": W, "gain": GAIN},
        {"w": W, "gain": np.tile(GAIN, (len(W), 1))},
        tmp_path / "fit.npz",
        xr.Dataset({"w": (("draw", "i"), W), "gain": ("i", GAIN)}),
    ):
        np.testing.assert_allclose(out(posterior), EXPECTED)


def test_a_value_that_the_model_sets_is_taken():
    np.testing.assert_allclose(out({"w": W}, handlers.substitute(model, {"gain": GAIN})), EXPECTED)


def test_a_scope_and_a_callable_initial_value():
    def scoped(x):
        with handlers.scope(prefix="a"):
            gain = numpyro.param("gain", lambda key: jax.random.normal(key, (3,)))
        numpyro.deterministic("out", x @ (gain * weight("w", 3)))

    for name in ("a/gain", "a.gain"):
        np.testing.assert_allclose(out({"w": W, name: GAIN}, scoped), EXPECTED)
    with pytest.raises(ValueError, match="'a/gain'"):
        out({"w": W}, scoped)


@pytest.mark.parametrize("gain", [np.ones(2), W, [np.nan] * 3, "big"])
def test_a_bad_value_is_refused(gain):
    with pytest.raises(ValueError, match=r"'gain' (has one value|must hold finite)"):
        out({"w": W, "gain": gain})


@pytest.mark.slow
def test_a_guides_draws_with_svis_parameters():
    guide = autoguide.AutoNormal(model)
    params = fit(model, guide).params
    draws = guide.sample_posterior(KEY, params, X, sample_shape=(4,))
    expected = (np.asarray(draws["w"], float) * np.asarray(params["gain"], float)) @ X.T
    np.testing.assert_allclose(out(draws | params), expected)
    only_guides = {name: value for name, value in params.items() if "auto" in name}
    with pytest.raises(ValueError, match="no trained value for 'gain'"):
        out((guide, only_guides), draws=2)


@pytest.mark.slow
def test_mcmc_trains_no_parameter():
    mcmc = MCMC(NUTS(model), num_warmup=5, num_samples=3, progress_bar=False)
    mcmc.run(KEY, X, Y)
    np.testing.assert_allclose(out(mcmc), mcmc.get_samples()["out"], atol=1e-5)


@pytest.mark.parametrize("random", [False, True], ids=["flax_module", "random_flax_module"])
def test_numpyros_own_modules(random):
    def network(x, y=None):
        dense = linen.Dense(3)
        if random:
            net = random_flax_module("nn", dense, {"bias": dist.Normal()}, input_shape=x.shape)
        else:
            net = flax_module("nn", dense, input_shape=x.shape)
        mean = numpyro.deterministic("out", net(x) @ weight("w", 3))
        numpyro.sample("y", dist.Normal(mean), obs=y)

    guide = autoguide.AutoDelta(network)
    params = fit(network, guide).params
    draws = {
        name.removesuffix("_auto_loc"): value[None]
        for name, value in params.items()
        if name.endswith("_auto_loc")
    }
    expected = Predictive(network, draws, params=params)(KEY, X)["out"]
    trained = draws | {"nn$params": params["nn$params"]}
    np.testing.assert_allclose(out(trained, network), expected, atol=1e-5)
    np.testing.assert_allclose(out((guide, params), network, draws=1), expected, atol=1e-5)
    with pytest.raises(ValueError, match=r"'nn\$params'"):
        out(draws, network)


def check(posterior, model=model, **options):
    options = {"draws": 1000, "probe": False, "progress": False} | options
    return bp.check(model, X[:1], posterior=posterior, **options)


@pytest.mark.slow
def test_check_needs_the_parameters_of_the_likelihood_too():
    with pytest.raises(ValueError, match="no trained value for 'noise'"):
        check({"w": W, "gain": GAIN}, fit_args=(X, Y))


@pytest.mark.slow
def test_check_reads_the_theory_at_the_trained_values():
    def shaped(x, y=None):
        w = weight("w", 3, prior=bp.GeneralizedNormal(numpyro.param("beta", 2.0)))
        numpyro.sample("y", dist.Normal(numpyro.deterministic("out", x @ w)), obs=y)

    report = check({"w": W, "beta": 0.5}, shaped, fit_args=(X, Y))
    assert report.table.loc["out", "theory"] == 2
    assert report.posterior_table.loc["out", ["theory", "status"]].tolist() == [0.5, "bound"]
