"""Which data a posterior belongs to, and whether the model that reads it is the fit's."""

from functools import cache, partial

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro import handlers
from numpyro.contrib.control_flow import scan
from numpyro.infer import MCMC, NUTS
from numpyro.infer.reparam import LocScaleReparam

import bnnprior as bp
from bnnprior.draws.posterior.training import source_of
from bnnprior.graph.inputs import ModelCall
from bnnprior.inference_data import container, group_names, labelled

RNG = np.random.default_rng(0)
X, NEW = RNG.normal(size=(2, 50, 3))
Y = X @ [1.0, -1.0, 0.5] + 0.3 * RNG.normal(size=50)


def model(x, y=None, prior=dist.Laplace, scale=1.0, noise=0.3):
    w = numpyro.sample("net/w", prior(0, scale).expand([3]).to_event(1))
    if not isinstance(noise, float):
        noise = numpyro.sample("noise", noise)
    numpyro.sample("y", dist.Normal(x @ w, noise), obs=y)


LEARNED = partial(model, noise=dist.HalfNormal())
through_normals = partial(handlers.reparam, config=lambda _: bp.GaussianReparam())
# The model that is fitted, and the plain one that reads the fit rightly too.
FITS = {
    "plain": (model, model),
    "learned noise": (LEARNED, LEARNED),
    "through normals": (through_normals(model), model),
    "cold likelihood": (bp.tempered(model, 0.3, part="likelihood"), model),
    "cold": (bp.tempered(LEARNED, 0.3), LEARNED),
    "cold through normals": (bp.tempered(through_normals(LEARNED), 0.3), LEARNED),
    "scaled": (handlers.scale(LEARNED, 2.0), LEARNED),
    "decentred": (handlers.reparam(model, {"net/w": LocScaleReparam(0)}), model),
}


@cache
def fitted(name):
    mcmc = MCMC(NUTS(FITS[name][0]), num_warmup=100, num_samples=50, progress_bar=False)
    fields = () if name == "learned noise" else ("potential_energy",)
    mcmc.run(jax.random.key(0), X, Y, extra_fields=fields)
    return mcmc


def saved(mcmc):
    """As a file has it: with no model, and here with no data."""
    draws = {k.replace("/", "."): np.asarray(v) for k, v in mcmc.get_samples(True).items()}
    energy = mcmc.get_extra_fields(True).get("potential_energy")
    stats = {} if energy is None else {"lp": -np.asarray(energy)}
    return container({"posterior": labelled(draws), "sample_stats": labelled(stats)})


def training(model, posterior, x=X, y=Y):
    return source_of(posterior, ModelCall.of(model, (x, y), None)).training


@pytest.mark.slow
def test_own_observations_are_the_training_data():
    call = ModelCall.of(model, (X, Y), None)
    assert source_of(fitted("plain"), call).training.fit is call
    assert training(model, fitted("plain"), X[::-1], Y[::-1]).fit
    assert training(model, fitted("plain"), y=None).fit is None


@pytest.mark.parametrize("rows", [10, 50])
def test_held_out_data_are_not(rows):
    x, y = NEW[:rows], NEW[:rows, 0]
    assert training(model, fitted("plain"), x, y).is_held_out
    idata = bp.sample_units(model, x, y, posterior=fitted("plain"), progress=False)
    assert "log_likelihood" not in group_names(idata)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.slow] * (i > 3)) for i, n in enumerate(FITS)]
)
def test_a_fit_that_is_read_rightly_raises_no_alarm(name):
    for posterior in (fitted(name), saved(fitted(name))):
        for reader in dict.fromkeys(FITS[name]):
            found = training(reader, posterior)
            assert (found.doubt, found.fit is not None) == (None, True)


@pytest.mark.parametrize("name", ["plain", "through normals", "cold likelihood"])
@pytest.mark.parametrize("change", [{"noise": 0.35}, {"scale": 1.5}, {"prior": dist.Normal}])
def test_another_prior_or_noise_is_caught(name, change):
    assert "Check that the priors" in str(
        training(partial(model, **change), saved(fitted(name))).doubt
    )


@pytest.mark.slow
def test_a_reparameterised_site_in_a_scope():
    def scoped(**change):
        return handlers.scope(partial(model, **change), "outer")

    mcmc = MCMC(NUTS(through_normals(scoped())), num_warmup=20, num_samples=10, progress_bar=False)
    mcmc.run(jax.random.key(0), X, Y)
    idata = bp.sample_units(scoped(), X, Y, posterior=mcmc, progress=False)
    assert "log_likelihood" in group_names(idata)
    assert "do not give its weights" in str(training(scoped(scale=2.0), mcmc).doubt)


def test_a_fixed_noise_is_no_data():
    fixed = handlers.condition(LEARNED, {"noise": 0.3})
    idata = bp.sample_units(fixed, X, Y, posterior=fitted("plain").get_samples(), progress=False)
    assert list(idata["log_likelihood"].data_vars) == ["y"]


def test_the_last_state_is_enough():
    other = partial(model, noise=dist.HalfNormal(2))
    assert "potential energy" in str(training(other, fitted("learned noise")).doubt)


@pytest.mark.parametrize("given", [{}, {"fit_args": (X, Y)}])
def test_check_warns_and_gives_no_theory(given):
    other, options = partial(model, noise=1.0), {"draws": 1000, "probe": False, "progress": False}
    with pytest.warns(RuntimeWarning, match="potential energy"):
        report = bp.check(other, X, Y, posterior=fitted("plain"), **options, **given)
    assert report.posterior_table["status"].tolist() == ["unknown"]
    assert "potential energy" in " ".join(report.notes)


def correlated(x, y, scale=1.0):
    root = numpyro.sample("root", dist.LKJCholesky(3, 2.0))
    model(x @ root, y, scale=scale)


def with_gaps(x, y, scale=1.0):
    w = numpyro.sample("w", dist.Normal(0, scale).expand([3]).to_event())
    with numpyro.plate("rows", len(x)):
        numpyro.sample("y", dist.LogNormal(x @ w), obs=np.exp(y), obs_mask=np.arange(len(x)) > 2)


def clamped(x, y, scale=1.0):
    """In float32 a probability stops further from 1 than in float64."""
    w = numpyro.sample("w", dist.Normal(0, scale).expand([3]).to_event())
    numpyro.sample("y", dist.Bernoulli(jax.nn.sigmoid(30 + x @ w)), obs=(y > 0).astype(int))


def with_a_long_scan(x, y, scale=1.0):
    _, steps = scan(lambda *_: (0, numpyro.sample("step", dist.HalfNormal())), 0, None, length=120)
    model(x + steps[:3], y, scale=scale)


@pytest.mark.slow
@pytest.mark.parametrize("own", [correlated, with_gaps, clamped, with_a_long_scan])
def test_the_energy_is_that_of_the_fit_in_its_own_precision(own):
    mcmc = MCMC(NUTS(own, max_tree_depth=3), num_warmup=10, num_samples=10, progress_bar=False)
    mcmc.run(jax.random.key(0), X, Y)
    assert training(own, mcmc).doubt is None
    assert training(partial(own, scale=0.2), mcmc).doubt.figures["doubt"].code == "fit.other_energy"
    if own is correlated:
        idata = bp.sample_units(own, X, Y, posterior=mcmc, progress=False)
        assert np.isfinite(idata["log_prior"]["root"]).all()
