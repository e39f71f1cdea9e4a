import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from helpers import FALSE_ALARM, Z, draw, weight
from numpyro import handlers
from numpyro.diagnostics import effective_sample_size
from numpyro.infer import MCMC, NUTS
from numpyro.infer.util import initialize_model, log_density, potential_energy
from scipy import stats

import bnnprior as bp

KEY, RNG = jax.random.key(0), np.random.default_rng(0)


def everywhere(model):
    return handlers.reparam(model, config=lambda _: bp.GaussianReparam())


@pytest.mark.parametrize(
    ("prior", "oracle"),
    [
        (bp.GeneralizedNormal(0.5, 1, 2), stats.gennorm(0.5, 1, 2)),
        (bp.DoubleWeibull(0.5), stats.dweibull(0.5)),
        (dist.StudentT(3), stats.t(3)),
        (dist.HalfCauchy(2), stats.halfcauchy(0, 2)),
        (dist.Beta(2, 3), stats.beta(2, 3)),
    ],
)
def test_the_reparameteriser_keeps_the_quantiles_in_float32(prior, oracle):
    def model():
        with numpyro.plate("rows", 6):
            return numpyro.sample("w", prior)

    z = np.array([-4, -1, -0.01, 0.3, 2, 4], np.float32)
    got = jax.jit(lambda z: handlers.substitute(everywhere(model), {"w_normal": z})())(z)
    # Linear pieces 1/128 long err by up to 1e-5 times the curvature.
    np.testing.assert_allclose(got, oracle.ppf(stats.norm.cdf(z)), rtol=2e-3, atol=2e-5)


@pytest.mark.slow
def test_its_gradient_is_that_of_its_value(x64):
    def value(z):
        model = everywhere(lambda: weight("w", prior=dist.Laplace()))
        return handlers.substitute(model, {"w_normal": z})()

    for z in (0.05, 0.5, -3.0):
        np.testing.assert_allclose(jax.grad(value)(z), (value(z + 1e-7) - value(z)) / 1e-7, 1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("order", [0, 1])
def test_nuts_finds_a_cold_posterior_through_the_coordinates(order):
    def model():
        numpyro.sample("y", dist.Normal(weight("w", prior=dist.Laplace()), 2), obs=3.0)

    cold = everywhere(bp.tempered(model, 0.5)) if order else bp.tempered(everywhere(model), 0.5)
    mcmc = MCMC(NUTS(cold), num_warmup=300, num_samples=4000, progress_bar=False)
    mcmc.run(KEY)
    w, grid = np.asarray(mcmc.get_samples()["w"]), np.linspace(-20, 20, 40_001)
    density = (stats.laplace.pdf(grid) * stats.norm.pdf(3, grid, 2)) ** 2
    for power in (1, 2):
        error = np.std(w**power) / np.sqrt(effective_sample_size(w[None] ** power))
        assert abs(np.mean(w**power) - np.average(grid**power, weights=density)) < Z * error


@pytest.mark.parametrize(("part", "prior_power"), [("posterior", 4), ("likelihood", 1)])
def test_tempering_spares_the_jacobian(part, prior_power, x64):
    def model():
        numpyro.sample("y", dist.Normal(0, weight("sd", prior=dist.Exponential())), obs=1.5)

    energy = potential_energy(bp.tempered(model, 0.25, part=part), (), {}, {"sd": np.log(2)})
    expected = prior_power * stats.expon.logpdf(2) + 4 * stats.norm.logpdf(1.5, 0, 2) + np.log(2)
    assert -energy == pytest.approx(expected)


@pytest.mark.parametrize(
    ("prior", "fine", "improper", "advice"),
    [(bp.DoubleWeibull(0.6), 0.41, 0.4, "above 0.4"), (dist.StudentT(3), 3.9, 4, "below 4")],
)
def test_an_improper_prior_is_refused(prior, fine, improper, advice):
    mlp, x = bp.MLP([2], prior=prior, scaling="he"), np.ones(3)
    handlers.seed(bp.tempered(mlp, fine), 0)(x)
    handlers.seed(bp.tempered(mlp, improper, part="likelihood"), 0)(x)
    for model in (mlp, everywhere(mlp)):
        with pytest.raises(ValueError, match=f"'layer1_weight' is improper. Choose one {advice}"):
            handlers.seed(bp.tempered(model, improper), 0)(x)


@pytest.mark.slow
@pytest.mark.parametrize("prior", [bp.GeneralizedNormal(0.5), bp.GeneralizedNormal(50)])
def test_nuts_starts_on_a_wide_network(prior):
    mlp = bp.MLP([30, 30, 8], prior=prior, scaling="he", likelihood="regression", noise=0.1)
    data = RNG.normal(size=(20, 36)), RNG.normal(size=(20, 8))
    mcmc = MCMC(
        NUTS(mlp, init_strategy=bp.init_to_bulk, max_tree_depth=5),
        num_warmup=50,
        num_samples=10,
        progress_bar=False,
    )
    mcmc.run(KEY, *data)
    assert np.ptp(mcmc.get_samples()["layer1_weight"], axis=0).min() > 0


@pytest.mark.slow
@pytest.mark.parametrize("wrap", [lambda model: model, everywhere])
def test_the_gradient_at_weights_of_exactly_zero(wrap):
    mlp = bp.MLP([3, 1], prior=bp.GeneralizedNormal(0.5), likelihood="regression")
    start, energy, *_ = initialize_model(KEY, wrap(mlp), model_args=(np.ones((2, 2)), np.ones(2)))
    gradient = jax.grad(energy)(jax.tree.map(np.zeros_like, start.z))
    assert all(np.all(part == 0) for part in gradient.values())


X, W = RNG.normal(size=(4, 2)), RNG.normal(size=(2, 3))
LABELS = np.array([0, 2, 1, 1])


@pytest.mark.parametrize(
    ("width", "options", "y", "oracle"),
    [
        (1, {"noise": 0.5}, X[:, :1], stats.norm.logpdf(X[:, 0], X @ W[:, 0], 0.5)),
        (2, {}, X, stats.norm.logpdf(X, X @ W[:, :2])),
        (1, None, LABELS > 0, stats.bernoulli.logpmf(LABELS > 0, stats.logistic.cdf(X @ W[:, 0]))),
        (3, None, 1.0 * LABELS, (X @ W)[range(4), LABELS] - np.logaddexp.reduce(X @ W, axis=1)),
    ],
)
def test_likelihoods(width, options, y, oracle, x64):
    kind = "classification" if options is None else "regression"
    mlp, w = bp.MLP([width], likelihood=kind, **options or {}), W[:, :width]
    total, _ = log_density(mlp, (X, y), {}, {"layer1_weight": w})
    assert total == pytest.approx(oracle.sum() + stats.norm.logpdf(w).sum())


def test_prior_predictive_y_with_learned_noise():
    got = draw(
        bp.MLP([1], likelihood="regression", noise=dist.HalfNormal()),
        X,
        sites=["layer1", "noise", "y"],
    )
    residuals = (got["y"] - got["layer1"][..., 0]) / got["noise"][:, None]
    assert stats.kstest(residuals.ravel(), "norm").pvalue > FALSE_ALARM


@pytest.mark.parametrize(
    ("options", "y", "message"),
    [
        ({"likelihood": "regresion"}, None, "Did you mean 'regression'"),
        ({"likelihood": "classification", "noise": 1}, None, "noise goes with"),
        ({"likelihood": "regression", "noise": 0}, None, "above 0"),
        ({"likelihood": "regression", "noise": dist.Normal()}, None, "must be positive"),
        ({"likelihood": "regression"}, np.ones(4), r"shape \(4, 3\)"),
        ({"likelihood": "regression"}, np.full((4, 3), np.nan), "finite numbers"),
        ({"likelihood": "classification"}, LABELS + 1, "from 0 to 2, but it holds '3'"),
        ({"likelihood": "classification"}, list("abca"), "holds 'a'"),
    ],
)
def test_bad_input(options, y, message):
    with pytest.raises(ValueError, match=message):
        handlers.seed(bp.MLP([3], **options), 0)(X, y)


def test_y_without_a_likelihood_is_not_ignored_in_silence():
    with pytest.warns(UserWarning, match="no likelihood"):
        handlers.seed(bp.MLP([3]), 0)(X, LABELS)
