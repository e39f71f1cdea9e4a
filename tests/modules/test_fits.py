"""Modules through NUTS and SVI, and back into `sample_units`."""

import equinox as eqx
import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from flax import linen
from numpyro.infer import MCMC, NUTS, SVI, Trace_ELBO, autoguide

import bnnprior as bp
from bnnprior.inference_data import _arviz

RNG, KEY = np.random.default_rng(0), jax.random.key(0)
X, NEW = RNG.normal(size=(2, 6, 3))
Y, NORMAL = RNG.normal(size=6), dist.Normal()


class Normalised(linen.Module):
    running: bool = False

    @linen.compact
    def __call__(self, x):
        h = linen.Dense(4, use_bias=False, name="a")(x)
        h = linen.BatchNorm(self.running, name="norm")(h)
        return linen.Dense(1, use_bias=False, name="b")(h)


def by_hand(x, first, last, running=False):
    h = x @ np.asarray(first, float)
    mean, variance = (0, 1) if running else (h.mean(-2, keepdims=True), h.var(-2, keepdims=True))
    return ((h - mean) / np.sqrt(variance + 1e-5) @ np.asarray(last, float))[..., 0]


def modelled(module, prior, **options):
    def model(x, y=None):
        mean = bp.apply_module("nn", module, x, prior=prior, **options)[..., 0]
        numpyro.sample("y", dist.Normal(numpyro.deterministic("out", mean)), obs=y)

    return model


def svi(model):
    guide = autoguide.AutoDelta(model)
    fit = SVI(model, guide, numpyro.optim.Adam(0.1), Trace_ELBO())
    return guide, fit.run(KEY, 10, X, Y, progress_bar=False)


def out(model, x, posterior, **options):
    idata = bp.sample_units(model, x, posterior=posterior, sites="out", progress=False, **options)
    return idata["posterior"]["out"].to_numpy()[0]


@pytest.mark.slow
@pytest.mark.parametrize("running", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_svi_fits_a_batch_norm(running):
    model = modelled(Normalised(running), {"*.kernel": NORMAL, "*": None})
    guide, result = svi(model)
    kernels = [result.params[f"nn/{layer}.kernel_auto_loc"] for layer in "ab"]
    assert result.losses[-1] < result.losses[0]
    got = out(model, NEW, (guide, result), draws=1)[0]
    np.testing.assert_allclose(got, by_hand(NEW, *kernels, running), atol=1e-6)


def nnx_normalised():
    nnx = pytest.importorskip("flax.nnx", exc_type=(ImportError, AttributeError))
    rngs = nnx.Rngs(0)
    first, last = (nnx.Linear(*n, use_bias=False, rngs=rngs) for n in ((3, 4), (4, 1)))
    module = nnx.Sequential(first, nnx.BatchNorm(4, rngs=rngs), last)
    return modelled(module, {"*.kernel": NORMAL, "*": None}), "nn/layers.{}.kernel", False


def equinox_normalised():
    first, last = (eqx.nn.Linear(*n, use_bias=False, key=KEY) for n in ((3, 4), (4, 1)))
    layers = [first, eqx.nn.BatchNorm(4, "batch", mode="batch"), last]
    module, state = eqx.nn.make_with_state(eqx.nn.Sequential)(layers)

    def model(x, y=None):
        prior = {"layers[1].*": None, "*": NORMAL}
        mean, _ = bp.apply_module("nn", module, x, prior=prior, vmap=True, state=state)
        numpyro.sample("y", dist.Normal(numpyro.deterministic("out", mean[:, 0])), obs=y)

    return model, "nn/layers[{}].weight", True


@pytest.mark.slow
@pytest.mark.parametrize("make", [nnx_normalised, equinox_normalised])
def test_svi_fits_the_other_frameworks_batch_norms(make):
    model, name, transposed = make()
    guide, result = svi(model)
    kernels = [result.params[f"{name.format(i)}_auto_loc"] for i in (0, 2)]
    expected = by_hand(NEW, *(kernel.T if transposed else kernel for kernel in kernels))
    np.testing.assert_allclose(out(model, NEW, (guide, result), draws=1)[0], expected, atol=1e-5)


@pytest.fixture(scope="module")
def nuts():
    model = modelled(Normalised(), {"*.kernel": NORMAL, "*": None})
    mcmc = MCMC(NUTS(model), num_warmup=5, num_samples=4, progress_bar=False)
    mcmc.run(KEY, X, Y)
    draws = mcmc.get_samples()
    return model, mcmc, [draws[f"nn/{layer}.kernel"] for layer in "ab"]


def test_nuts_fits_a_batch_norm(nuts):
    model, mcmc, kernels = nuts
    np.testing.assert_allclose(mcmc.get_samples()["out"], by_hand(X, *kernels), atol=1e-4)
    np.testing.assert_allclose(out(model, NEW, mcmc), by_hand(NEW, *kernels), atol=1e-6)


@pytest.mark.arviz
def test_arvizs_container_of_a_modules_fit(nuts, tmp_path):
    model, mcmc, kernels = nuts
    az, draws = _arviz(), mcmc.get_samples(group_by_chain=True)
    if az.__version__.startswith("0."):
        idata = az.from_numpyro(mcmc)
    else:  # its containers refuse a "/"
        idata = az.from_dict({"posterior": {k.replace("/", "."): v for k, v in draws.items()}})
    bp.save_draws(idata, tmp_path / "fit.nc")
    for posterior in (idata, az.extract(idata), tmp_path / "fit.nc"):
        np.testing.assert_allclose(out(model, NEW, posterior), by_hand(NEW, *kernels), atol=1e-6)


@pytest.mark.arviz
def test_arvizs_container_of_a_guides_draws(tmp_path):
    if not hasattr(_arviz(), "from_numpyro_svi"):
        pytest.skip("new in ArviZ 1")
    model = bp.MLP([1], likelihood="regression")
    fit = SVI(model, autoguide.AutoNormal(model), numpyro.optim.Adam(0.1), Trace_ELBO())
    result = fit.run(KEY, 5, X, Y, progress_bar=False)
    idata = _arviz().from_numpyro_svi(fit, svi_result=result, model_args=(X, Y), num_samples=7)
    bp.save_draws(idata, tmp_path / "fit.nc")
    expected = NEW @ idata["posterior"]["layer1_weight"].to_numpy().astype(float).reshape(7, 3, 1)
    for posterior in (idata, tmp_path / "fit.nc"):
        got = bp.sample_units(model, NEW, posterior=posterior, progress=False)["posterior"]
        np.testing.assert_allclose(got["layer1"][0], expected)


def linen_pair():
    module = linen.Sequential([linen.Dense(n, use_bias=False) for n in (4, 1)])
    return module, module.init(KEY, X)["params"]["layers_0"]["kernel"], "layers_1.kernel", {}


def nnx_pair():
    nnx = pytest.importorskip("flax.nnx", exc_type=(ImportError, AttributeError))
    layers = [nnx.Linear(*n, use_bias=False, rngs=nnx.Rngs(0)) for n in ((3, 4), (4, 1))]
    return nnx.Sequential(*layers), layers[0].kernel[...], "layers.1.kernel", {}


def equinox_pair():
    layers = [eqx.nn.Linear(*n, use_bias=False, key=KEY) for n in ((3, 4), (4, 1))]
    return eqx.nn.Sequential(layers), layers[0].weight.T, "layers[1].weight", {"vmap": True}


@pytest.mark.parametrize("make", [linen_pair, nnx_pair, equinox_pair])
def test_svi_leaves_a_parameter_without_a_prior_at_its_initial_value(make):
    module, first, last, options = make()
    model = modelled(module, {last: NORMAL, "*": None}, **options)
    guide, result = svi(model)
    fitted = np.asarray(result.params[f"nn/{last}_auto_loc"], float)
    assert len(jax.tree.leaves(result.params)) == 1
    expected = NEW @ np.asarray(first, float) @ fitted.ravel()
    for posterior in ((guide, result), {f"nn/{last}": fitted[None]}):
        np.testing.assert_allclose(out(model, NEW, posterior, draws=1)[0], expected, atol=1e-6)


def test_saved_parameters_that_hold_a_trained_tree_are_used():
    module, _, last, _ = linen_pair()
    first, second = RNG.normal(size=(3, 4)), RNG.normal(size=(1, 4, 1))
    posterior = {f"nn/{last}": second, "nn$params": {"layers_0": {"kernel": first}}}
    got = out(modelled(module, {last: NORMAL, "*": None}), NEW, posterior)
    np.testing.assert_allclose(got, (NEW @ first @ second)[..., 0])
