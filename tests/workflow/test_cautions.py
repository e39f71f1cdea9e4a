"""Where the prior that is drawn from is not the one that a fit would use."""

import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from helpers import Z, draw, weight, z_score
from numpyro import handlers
from numpyro.contrib.control_flow import scan
from numpyro.infer.util import log_density

import bnnprior as bp

X = np.array([[1.0, -2.0, 0.5]])
FLAT = dist.ImproperUniform(dist.constraints.real, (), ())


def check(model, *args, **options):
    return bp.check(model, *args, draws=2000, probe=False, progress=False, **options)


def with_term(term, prior=None):
    def model():
        w = weight("w", 3, prior=prior or dist.Laplace())
        term(w)
        numpyro.deterministic("g", X @ w)

    return model


@pytest.mark.parametrize(
    "term",
    [
        lambda w: numpyro.factor("constant", 3.0),
        lambda w: numpyro.factor("elsewhere", -(weight("other") ** 2)),
        lambda w: numpyro.sample("y", dist.Normal(w.sum()), obs=1.0),
        lambda w: numpyro.sample("y", dist.Normal(w), obs=np.ones(3), obs_mask=np.arange(3) > 0),
        lambda w: numpyro.sample("flat", FLAT),
        lambda w: numpyro.sample("y", dist.Normal(w.sum() + weight("flat", prior=FLAT)), obs=1.0),
        lambda w: numpyro.sample("masked", dist.Normal().mask(False)),
        lambda w: (long_walk(dist.Normal().mask(False)), numpyro.sample("y", dist.Normal(X @ w))),
    ],
)
def test_what_leaves_the_units_prior_alone_neither_warns_nor_blocks(term):
    report = check(with_term(term), sites="g")
    assert report.tails["g"].beta == 1
    assert z_score(report.idata["prior"]["g"].to_numpy().ravel() ** 2, 2 * np.sum(X**2)) < Z


def test_the_probe_runs_beside_an_improper_site():
    model = with_term(lambda w: numpyro.sample("flat", FLAT))
    assert bp.probe_tail(model, site="g", progress=False).beta == pytest.approx(1, rel=0.02)


def long_walk(prior):
    return scan(lambda h, _: (h + weight("step", prior=prior), None), 0.0, None, length=200)[0]


def around(centre):
    numpyro.deterministic("g", 2 * weight("w", prior=dist.Normal(centre)))


MASKED = {
    "flat": with_term(id, FLAT),
    "masked": with_term(id, dist.Normal().mask(False)),
    "partly masked": with_term(id, dist.Normal(np.zeros(3)).mask(np.arange(3) > 0)),
    "inside a transform": with_term(id, dist.FoldedDistribution(dist.Normal().mask(False))),
    "inside a long scan": lambda: numpyro.deterministic("g", long_walk(dist.Normal().mask(False))),
    "a prior's centre": lambda: around(weight("flat", prior=FLAT)),
    "a prior's centre from a long scan": lambda: around(long_walk(dist.Normal().mask(False))),
    "masked by a handler": handlers.mask(with_term(id), mask=False),
    "in dense": lambda: bp.dense("g", X, 2, prior=dist.Normal().mask(False)),
    "in a scaled dense": lambda: bp.dense("g", X, 2, prior=dist.Normal().mask(False), scaling="he"),
    "a bias": lambda: bp.dense("g", X, 2, prior=dist.Normal(), bias=dist.Normal().mask(False)),
}


@pytest.mark.parametrize("model", MASKED.values(), ids=MASKED)
def test_a_unit_with_an_improper_prior_gets_no_number(model):
    for function in (check, draw, lambda model: bp.probe_tail(model, site="g", progress=False)):
        with pytest.raises(ValueError, match="improper prior"):
            function(model)


@pytest.mark.parametrize("scaling", [None, "he"])
def test_dense_keeps_a_mask(scaling):
    def model():
        bp.dense("g", X, 2, prior=dist.Normal().mask(np.array([True, False])), scaling=scaling)

    w = np.arange(6.0).reshape(3, 2)
    kept = dist.Normal(0, np.sqrt(2 / 3) if scaling else 1).log_prob(w[:, 0]).sum()
    assert log_density(model, (), {}, {"g_weight": w})[0] == pytest.approx(kept)


class Wider(dist.Distribution):
    support = dist.constraints.positive

    def sample(self, key, sample_shape=()):
        return dist.Normal(2.0).sample(key, sample_shape)


STRAYING = {
    "truncated far from its bulk": lambda: dist.TruncatedNormal(3, 0.05, low=-1, high=1),
    "with a learned centre": lambda: dist.TruncatedNormal(3 + weight("m"), 0.05, low=-1, high=1),
    "a mixture": lambda: dist.MixtureGeneral(
        dist.Categorical(np.ones(2) / 2), [dist.Uniform(-1, 0), dist.Uniform(0, 1)]
    ),
    "inside a transform": lambda: dist.FoldedDistribution(
        STRAYING["truncated far from its bulk"]()
    ),
    "inside a mixture": lambda: dist.MixtureGeneral(
        dist.Categorical(np.ones(2) / 2),
        [STRAYING["truncated far from its bulk"](), dist.Normal()],
        support=dist.constraints.real,
    ),
    "a user's own": Wider,
}


@pytest.mark.slow
@pytest.mark.parametrize("prior", STRAYING.values(), ids=STRAYING)
def test_draws_outside_their_support_are_named(prior):
    def model():
        numpyro.deterministic("g", X @ weight("w", 3, prior=prior()) * weight("v"))

    with pytest.warns(RuntimeWarning, match="draws of 'w' lie outside the support"):
        report = check(model)
    assert "outside the support" in str(report)
    assert report.layers["scale"].isna().all()
    assert report.tails["g"].status == "unknown"
    with pytest.raises(ValueError, match="outside the support"):
        bp.tune(model, targets={"g": {"scale": 1}}, progress=False)
    with pytest.warns(RuntimeWarning, match="draws of 'w' lie outside the support"):
        draw(model, draws=10)


def test_draws_within_their_support_pass():
    model = with_term(id, dist.TruncatedNormal(0.5, 1, low=-1, high=1))
    assert np.abs(draw(model, draws=1000, sites="w")["w"]).max() < 1


@pytest.mark.parametrize("is_masked", [False, True])
def test_a_fits_noise_has_prior_draws_only_if_all_behind_it_is_proper(is_masked):
    def model(x, y=None):
        drift = long_walk(dist.Normal(0, 0.01).mask(not is_masked))
        noise = numpyro.sample("noise", dist.LogNormal(drift))
        g = numpyro.deterministic("g", x @ weight("w", 3))
        numpyro.sample("y", dist.Normal(g, noise), obs=y)

    rng = np.random.default_rng(0)
    fit = {"w": rng.normal(size=(50, 3)), "step": np.zeros((50, 200)), "noise": np.ones(50)}
    report = check(model, X, np.ones(1), posterior=fit, sites="g")
    assert ("noise" in report.idata["prior"]) != is_masked
