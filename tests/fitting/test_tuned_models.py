"""A rescaled model runs under every handler of the manual, with NUTS and with SVI."""

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from helpers import weight
from numpyro import handlers
from numpyro.infer import MCMC, NUTS, SVI, Trace_ELBO, autoguide
from numpyro.infer.reparam import LocScaleReparam

import bnnprior as bp

RNG = np.random.default_rng(0)
X = RNG.normal(size=(30, 2))
Y = X[:, 0] + RNG.normal(size=30)
SIGNED = [
    dist.Normal(),
    dist.Laplace(),
    dist.Logistic(),
    dist.StudentT(4.0),
    dist.Cauchy(),
    dist.Uniform(-1, 1),
    dist.TruncatedNormal(low=-2.0, high=2.0),
    dist.MixtureSameFamily(dist.Categorical(np.ones(2) / 2), dist.Normal(0, np.array([0.1, 1]))),
    bp.GeneralizedNormal(0.8),
    bp.DoubleWeibull(1.5),
    bp.DoubleGamma(2.0),
]
JOINT = [dist.MultivariateNormal(np.zeros(2), np.eye(2) + 0.5), bp.CorrelatedNormal((2,))]
POSITIVE = [
    dist.HalfNormal(),
    dist.HalfCauchy(),
    dist.Exponential(),
    dist.Gamma(2.0),
    dist.InverseGamma(3.0),
    dist.LogNormal(),
    dist.Weibull(1.0, 1.5),
    dist.Pareto(1.0, 3.0),
    dist.FoldedDistribution(dist.StudentT(4.0)),
    dist.TruncatedNormal(low=0.0),
]
PRIORS = {f"w{i}": law for i, law in enumerate([*SIGNED, *JOINT, *POSITIVE])}
HANDLERS = {
    "none": lambda model: model,
    "GaussianReparam": lambda model: handlers.reparam(model, lambda _: bp.GaussianReparam()),
    "LocScaleReparam": lambda model: handlers.reparam(model, {"w0": LocScaleReparam(0)}),
    "tempered": lambda model: bp.tempered(model, 0.5),
    "a tempered likelihood": lambda model: bp.tempered(model, 0.5, part="likelihood"),
}


def of_every_family(x, y=None):
    weights = (
        numpyro.sample(name, law) if law.event_dim else weight(name, 2, prior=law)
        for name, law in PRIORS.items()
    )
    numpyro.sample("y", dist.Normal(x @ sum(weights)), obs=y)


def drawn(model):
    trace = handlers.trace(handlers.seed(model, 0)).get_trace(X)
    return np.array([trace[name]["value"] for name in PRIORS])


@pytest.mark.slow
@pytest.mark.parametrize("handler", HANDLERS.values(), ids=HANDLERS)
def test_every_family_is_stretched_and_can_be_fitted(handler):
    trace = handlers.trace(handlers.seed(handler(of_every_family), 0)).get_trace(X)
    sites = [f"{name}_decentered" if f"{name}_decentered" in trace else name for name in PRIORS]
    model = bp.rescaled(handler(of_every_family), dict.fromkeys(sites, 0.25))
    np.testing.assert_allclose(drawn(model), drawn(handler(of_every_family)) / 4, 1e-4)
    mcmc = MCMC(NUTS(model, max_tree_depth=4), num_warmup=20, num_samples=10, progress_bar=False)
    mcmc.run(jax.random.key(0), X, Y)
    assert all(np.isfinite(values).all() for values in mcmc.get_samples().values())
    svi = SVI(model, autoguide.AutoNormal(model), numpyro.optim.Adam(0.05), Trace_ELBO())
    losses = svi.run(jax.random.key(0), 100, X, Y, progress_bar=False).losses
    assert np.isfinite(losses).all()
    assert losses[-10:].mean() < losses[:10].mean()


@pytest.mark.slow
@pytest.mark.parametrize("handler", HANDLERS.values(), ids=HANDLERS)
def test_tune_narrows_a_wide_prior_under_a_handler(handler):
    def model(x, y=None):
        numpyro.sample("y", dist.Normal(x @ weight("w0", 2, prior=dist.Laplace(0, 300))), obs=y)

    tuned = bp.tune(handler(model), X, Y, draws=100, progress=False)
    sizes = [
        handlers.trace(handlers.seed(each, 0)).get_trace(X)["w0"]["value"]
        for each in (tuned.model, handler(model))
    ]
    (factor,) = tuned.values.values()
    np.testing.assert_allclose(sizes[0] / sizes[1], factor, 1e-4)
    assert factor < 0.01
