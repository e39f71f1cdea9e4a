import pickle

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from flax import linen
from helpers import FALSE_ALARM, Z, plain_draws, quick_check, weight, z_score
from numpyro import handlers
from numpyro.contrib.module import random_flax_module
from numpyro.infer import MCMC, NUTS, SVI, Trace_ELBO
from numpyro.infer.autoguide import AutoNormal
from scipy import stats

import bnnprior as bp
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.plain_layers import structure_of
from bnnprior.graph.trace import trace_model

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 20))
Y = 2 * X[:, 0] + 0.3 * RNG.normal(size=60)


def adapted(model, *args, **options):
    return bp.adaptive(model, *args, progress=False, **options)


def sites(model, *args):
    return handlers.trace(handlers.seed(model, 0)).get_trace(*args)


def line(x, y=None):
    mean = numpyro.deterministic("mean", x @ weight("w", x.shape[1]))
    numpyro.sample("y", dist.Normal(mean, 0.3), obs=y)


@pytest.fixture(scope="module")
def learned():
    return adapted(line, X, Y)


def scale():
    return weight("s", prior=dist.HalfNormal())


CHOLESKY = np.linalg.cholesky(np.eye(20) + 0.5)
MIXTURE = dist.MixtureSameFamily(dist.Categorical(np.r_[0.5, 0.5]), dist.Normal(0, np.r_[0.1, 1]))
LAYERS = {
    "plain": (lambda: X @ weight("w", 20), None),
    "moved and stretched": (lambda: X @ (1 + weight("w", 2, 20)[0] / 3), None),
    "uniform": (lambda: X @ weight("w", 20, prior=dist.Uniform(-1, 1)), None),
    "centred": (lambda: X @ weight("w", 20, prior=dist.Normal(0, scale())), "hierarchical"),
    "not centred": (lambda: X @ (scale() * weight("w", 20)), "hierarchical"),
    "scaled inputs": (lambda: (X * jnp.exp(weight("s", 20))) @ weight("w", 20), "hierarchical"),
    "a scaled product": (lambda: scale() * (X @ weight("w", 20)), "hierarchical"),
    "multivariate": (
        lambda: X @ numpyro.sample("w", dist.MultivariateNormal(0, scale_tril=CHOLESKY)),
        "correlated",
    ),
    "by a factor": (lambda: X @ (CHOLESKY @ weight("w", 20)), "correlated"),
    "positive": (lambda: X @ weight("w", 20, prior=dist.HalfNormal()), "limits"),
    "made positive": (lambda: X @ jnp.exp(weight("w", 20)), "nonlinear"),
    "spike and slab": (lambda: X @ weight("w", 20, prior=MIXTURE), "mixture"),
}


@pytest.mark.parametrize(("units", "word"), LAYERS.values(), ids=LAYERS)
def test_a_structure_is_known_however_it_is_spelt(units, word):
    graph = trace_model(ModelCall.of(lambda: numpyro.deterministic("units", units()), (), None))
    found = structure_of(graph, [*graph.layers.values()][-1])
    assert word in str(found) if word else found is None


@pytest.mark.slow
def test_the_weights_have_the_stated_law_about_their_centre():
    def model(x, y=None):
        prior = dist.Laplace(np.linspace(-1, 1, 20), np.linspace(1, 2, 20))
        numpyro.sample("y", dist.Normal(x @ numpyro.sample("w", prior), 0.3), obs=y)

    factor = bp.tune(model, X, Y, progress=False).values["w"]
    draws = plain_draws(adapted(model, X, Y, beta=(0.5, 1.5), factor=2), X[:1], draws=20_000)
    beta, log_scale = draws["w_beta"], draws["w_log_scale"]
    assert stats.kstest(beta, lambda b: (b**4 - 0.5**4) / (1.5**4 - 0.5**4)).pvalue > FALSE_ALARM
    assert np.abs(log_scale).max() <= np.log(2)
    sd = factor * np.sqrt(2) * np.linspace(1, 2, 20) * np.exp(log_scale)[:, None]
    standard = (draws["w"] - np.linspace(-1, 1, 20)) / sd
    assert z_score(np.mean(standard**2, 1), 1) < Z
    with jax.enable_x64(True):
        unit = np.sqrt(np.asarray(bp.SinhArcsinh(beta).variance))[:, None]
    normals = np.sinh(beta[:, None] / 2 * np.arcsinh(standard * unit))
    assert stats.kstest(normals.ravel(), "norm").pvalue > FALSE_ALARM


def test_it_keeps_the_units_and_the_observed_sites(learned):
    trace = sites(pickle.loads(pickle.dumps(adapted(bp.MLP([2]), X))), X)
    assert {"layer1", "layer1_weight", "layer1_weight_beta"} < trace.keys()
    trace = sites(learned, X, Y)
    latent = {n for n, at in trace.items() if at["type"] == "sample" and not at["is_observed"]}
    assert latent == {"w_beta", "w_log_scale", "w_normal"}
    np.testing.assert_allclose(
        trace["mean"]["value"], X @ trace["w"]["value"], rtol=1e-3, atol=1e-4
    )
    tails = bp.predict_tails(learned, X)
    assert [(name, tail.beta, tail.status) for name, tail in tails.items()] == [
        ("mean", 0.3, "exact")
    ]


@pytest.mark.slow
def test_a_structured_layer_is_left_as_it_was_and_named():
    def model(x, y=None):
        hidden = jnp.tanh(x @ weight("w", 20, 4, prior=dist.Normal(0, 30 + scale())))
        numpyro.sample("y", dist.Normal(hidden @ weight("v", 4, prior=dist.Normal(0, 50))), obs=y)

    for args in [(X, Y), (X,)]:
        result = adapted(model, *args)
        trace = sites(result, X)
        assert [*result.left] == ["w"]
        assert "The prior of w was left" in repr(result)
        assert trace["w"]["fn"].base_dist.base_dist.scale == 30 + trace["s"]["value"]
        assert trace["s"]["fn"].scale == 1
        assert result.table.loc["v", "sd"] < 5
    with pytest.warns(RuntimeWarning, match="No layer's prior was changed. .* mixture"):
        adapted(lambda x: numpyro.deterministic("u", LAYERS["spike and slab"][0]()), X)


def in_flax(x):
    return bp.apply_module("nn", linen.Dense(1), x, prior=dist.Normal(), scaling="he")


def in_numpyros_flax(x):
    return random_flax_module("nn", linen.Dense(1), dist.Normal(), input_shape=(1, 20))(x)


def in_equinox(x):
    module = eqx.nn.Linear(20, 1, key=jax.random.key(0))
    return bp.apply_module("nn", module, x, prior=dist.Normal(), vmap=True)


def in_plates(x):
    with numpyro.plate("inputs", 20, dim=-2), numpyro.plate("outputs", 1):
        w = numpyro.sample("w", dist.StudentT(1.5))
    return x @ w


def reparameterised(x):
    with handlers.reparam(config={"w": bp.GaussianReparam()}):
        return x @ weight("w", 20, 1, prior=dist.Laplace())


@pytest.mark.slow
@pytest.mark.parametrize("net", [in_flax, in_numpyros_flax, in_equinox, in_plates, reparameterised])
def test_any_spelling_is_adapted_and_fitted(net):
    def model(x, y=None):
        numpyro.sample("y", dist.Normal(net(x)[:, 0], 0.3), obs=y)

    inference = "guide" if net in (in_numpyros_flax, in_plates) else "auto"
    report = bp.fit(adapted(model, X, Y), X, Y, inference=inference, probe=False, progress=False)
    (row,) = report.learned.itertuples()
    if inference == "guide":
        assert row.verdict == "by a guide"
        assert np.isnan([row.median, row.units_beta]).all()
    else:
        assert row.verdict == "heavier"
        assert row.high < row.prior_low  # one input of twenty matters
        assert row.units_beta == pytest.approx(row.median)
    assert report.posterior_predictive.loc["y", "rmse"] < 0.45


@pytest.mark.slow
def test_stock_nuts_and_svi_find_the_one_input_that_matters(learned):
    mcmc = MCMC(NUTS(learned), num_warmup=300, num_samples=1500, progress_bar=False)
    mcmc.run(jax.random.key(0), X, Y)
    guide = AutoNormal(learned)
    svi = SVI(learned, guide, numpyro.optim.Adam(0.01), Trace_ELBO())
    params = svi.run(jax.random.key(0), 5000, X, Y, progress_bar=False).params
    for w in (mcmc.get_samples()["w"], guide.sample_posterior(jax.random.key(0), params)["w"]):
        np.testing.assert_allclose(np.reshape(w, (-1, 20)).mean(0), 2 * np.eye(20)[0], atol=0.2)
    report = quick_check(learned, X, Y, posterior=mcmc)
    assert report.learned.loc["w", "verdict"] == "heavier"
    assert "w_beta" not in [advice.site for advice in report.advice]
    beta = np.asarray(mcmc.get_samples()["w_beta"])
    table = report.learned
    assert table.loc["w", ["low", "high"]].tolist() == pytest.approx(
        np.quantile(beta, [0.05, 0.95])
    )


@pytest.mark.slow
def test_the_report_follows_the_theory_and_says_what_it_does_not_know(tmp_path):
    """The prior's own draws stand for a posterior that the data did not move."""
    model = adapted(bp.MLP([3, 1], likelihood="regression", noise=1e3), X)
    draws = plain_draws(model, X, draws=2000)
    draws = {n: each.reshape(4, 500, *each.shape[1:]) for n, each in draws.items() if "weight" in n}
    draws["layer1_weight_beta"][0] = 0.35
    report = quick_check(model, X, Y, posterior=draws)
    first, second = report.learned.itertuples()
    assert (first.verdict, second.verdict) == ("not mixed", "not informed")
    assert np.isnan([first.low, first.median, first.units_beta, second.units_beta]).all()
    assert 1 / second.prior_units_beta == pytest.approx(
        1 / first.prior_median + 1 / second.prior_median
    )
    assert "next to nothing" in repr(report)
    assert "unknown: not mixed" in repr(report)
    ax = bp.plot_learned(report)
    assert [text.get_text().split()[-1] for text in ax.texts] == ["mix", "nothing"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"beta": (2, 1)}, "rising pair"),
        ({"beta": 0}, "from 0.1 to 10"),
        ({"beta": "heavy"}, "got 'heavy'"),
        ({"factor": 0.5}, "at least 1"),
    ],
)
def test_bad_limits_are_refused(options, words):
    with pytest.raises(ValueError, match=words):
        adapted(line, X, Y, **options)
