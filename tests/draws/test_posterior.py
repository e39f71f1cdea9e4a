import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from helpers import FALSE_ALARM, Z, weight, z_score
from numpyro.contrib.control_flow import scan
from numpyro.infer import MCMC, NUTS, SVI, Predictive, Trace_ELBO, autoguide
from scipy import stats

import bnnprior as bp
from bnnprior.inference_data import _arviz, get_group

RNG = np.random.default_rng(0)
X, NEW = RNG.normal(size=(2, 20, 3))
Y = X @ [1.0, -1.0, 0.5] + 0.5 * RNG.normal(size=20)
LINEAR = bp.MLP([1], likelihood="regression", noise=0.5)
COVARIANCE = np.linalg.inv(np.eye(3) + X.T @ X / 0.25)
MEAN = COVARIANCE @ X.T @ Y / 0.25
DEEP = bp.MLP([4, 1])
WEIGHTS = {
    "layer1_weight": RNG.normal(size=(2, 50, 3, 4)),
    "layer2_weight": RNG.normal(size=(2, 50, 4, 1)),
}


@pytest.fixture(scope="module")
def mcmc():
    options = {"num_chains": 2, "chain_method": "vectorized", "progress_bar": False}
    mcmc = MCMC(NUTS(LINEAR), num_warmup=300, num_samples=10_000, thinning=5, **options)
    mcmc.run(jax.random.key(0), X, Y)
    return mcmc


def units(model, x, posterior, **options):
    idata = bp.sample_units(model, x, posterior=posterior, progress=False, **options)
    return {name: array.to_numpy() for name, array in idata["posterior"].data_vars.items()}


def by_hand(x, weights=WEIGHTS):
    return np.maximum(x @ weights["layer1_weight"], 0) @ weights["layer2_weight"]


@pytest.mark.parametrize("x", [NEW[:3], NEW], ids=["3 new rows", "20 different rows"])
def test_conjugate_units_match_the_closed_form(mcmc, x):
    drawn = units(LINEAR, x, mcmc)["layer1"]
    assert drawn.shape == (2, 2000, len(x), 1)
    sd = np.sqrt(np.einsum("ij,jk,ik->i", x, COVARIANCE, x))
    standard = (drawn.reshape(4000, -1) - x @ MEAN) / sd  # thinned fivefold, so independent
    assert np.all(z_score(standard, 0) < Z)
    assert np.all(z_score(standard**2, 1) < Z)
    assert stats.kstest(standard[:, 0], "norm").pvalue > FALSE_ALARM


@pytest.mark.arviz
def test_every_form_of_posterior_gives_the_same_units(mcmc, tmp_path):
    expected = units(LINEAR, NEW, mcmc)["layer1"]
    by_chain, idata = mcmc.get_samples(group_by_chain=True), _arviz().from_numpyro(mcmc)
    bp.save_draws(idata, tmp_path / "fit.nc")
    np.savez(tmp_path / "fit.npz", **by_chain)
    for posterior in (by_chain, idata, tmp_path / "fit.nc", str(tmp_path / "fit.npz")):
        np.testing.assert_allclose(units(LINEAR, NEW, posterior)["layer1"], expected)
    one_chain = units(LINEAR, NEW, mcmc.get_samples())["layer1"]
    np.testing.assert_allclose(one_chain, expected.reshape(1, 4000, 20, 1))
    kept = bp.sample_units(LINEAR, NEW, posterior=tmp_path / "fit.nc")
    assert get_group(kept, "sample_stats")["diverging"].shape == (2, 2000)


@pytest.mark.arviz
def test_arviz_checks_and_scores_an_mlp(mcmc):
    az = _arviz()
    old = az.__version__.startswith("0.")
    predicted = Predictive(LINEAR, mcmc.get_samples())(jax.random.key(1), X)
    # ArviZ 0 adds the chain axis to prior draws; ArviZ 1 expects it to be there.
    before = Predictive(LINEAR, num_samples=100, batch_ndims=1 if old else 2)(jax.random.key(2), X)
    idata = az.from_numpyro(mcmc, prior=before, posterior_predictive=predicted, log_likelihood=True)
    assert idata["posterior_predictive"]["y"].shape == (2, 2000, 20)
    assert idata["prior_predictive"]["y"].shape == (1, 100, 20)
    # Leaving one point out of a conjugate model has a closed form.
    precision = np.linalg.inv(X @ X.T + 0.25 * np.eye(20))
    variance = 1 / np.diag(precision)
    exact = stats.norm.logpdf(precision @ Y * variance, scale=np.sqrt(variance))
    loo = az.loo(idata, pointwise=True)
    pointwise = loo.loo_i if old else loo.elpd_i
    weights = np.exp(-idata["log_likelihood"]["y"].to_numpy().reshape(4000, 20))
    assert np.all(np.abs(pointwise - exact) < Z * stats.sem(weights) / weights.mean(0))


def test_weights_alone_give_the_units_and_thinning_keeps_the_chains():
    np.testing.assert_allclose(units(DEEP, NEW, WEIGHTS)["layer2"], by_hand(NEW))
    thinned = units(DEEP, NEW, WEIGHTS, draws=20, chunk_size=7)["layer2"]
    np.testing.assert_allclose(thinned, by_hand(NEW)[:, ::5])


def test_stored_units_are_never_reused():
    stale = WEIGHTS | {"layer1": np.zeros((2, 50, 20, 4)), "layer2": np.zeros((2, 50, 20, 1))}
    np.testing.assert_allclose(units(DEEP, NEW, stale)["layer2"], by_hand(NEW))


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (None, "lacks the site 'layer2_weight'"),
        (np.ones((2, 50, 1, 4)), r"'layer2_weight' has shape \(4, 1\) in the model"),
        (np.ones((4, 1)), r"'layer2_weight' has shape \(4, 1\) in the model"),
        (np.ones((2, 49, 4, 1)), r"\(2, 49\) for 'layer2_weight'"),
        (np.full((2, 50, 4, 1), np.nan), "'layer2_weight' must all be finite"),
    ],
)
def test_a_missing_or_misshapen_site_is_named(second, message):
    posterior = {
        name: w for name, w in (WEIGHTS | {"layer2_weight": second}).items() if w is not None
    }
    with pytest.raises(ValueError, match=message):
        units(DEEP, NEW, posterior)


def test_sites_of_a_scan_are_read_step_by_step():
    def model(x):
        h, _ = scan(lambda h, _: (h @ weight("w", 3, 3), None), x, None, length=2)
        numpyro.deterministic("out", h)

    w = RNG.normal(size=(10, 2, 3, 3))
    np.testing.assert_allclose(units(model, NEW, {"w": w})["out"][0], NEW @ w[:, 0] @ w[:, 1])


@pytest.mark.slow
def test_a_guide_is_drawn_at_its_parameters():
    guide = autoguide.AutoNormal(LINEAR)
    svi = SVI(LINEAR, guide, numpyro.optim.Adam(0.02), Trace_ELBO())
    params = svi.run(jax.random.key(0), 200, X, Y, progress_bar=False).params
    loc, scale = (np.asarray(params[f"layer1_weight_auto_{p}"])[:, 0] for p in ("loc", "scale"))
    drawn = units(LINEAR, NEW[:3], (guide, params))["layer1"][0, :, :, 0]
    standard = (drawn - NEW[:3] @ loc) / np.sqrt(NEW[:3] ** 2 @ scale**2)
    assert np.all(z_score(standard, 0) < Z)
    assert np.all(z_score(standard**2, 1) < Z)
    with pytest.raises(ValueError, match="'layer1_weight_auto_loc' is not among"):
        units(LINEAR, NEW, (guide, {}))
    with pytest.raises(TypeError, match="needs its parameters"):
        units(LINEAR, NEW, guide)


def test_a_guide_that_lacks_a_site_is_refused():
    def guide(x):
        numpyro.sample("layer1_weight", dist.Normal().expand((3, 4)).to_event())

    with pytest.raises(ValueError, match="lacks the site 'layer2_weight'"):
        units(DEEP, NEW, (guide, {}))


@pytest.mark.slow
@pytest.mark.parametrize("listed", [False, True], ids=["alone", "in a list"])
def test_a_laplace_approximation_is_drawn_with_its_spread(listed):
    hidden = numpyro.handlers.block(numpyro.handlers.seed(LINEAR, 0), hide=["layer1"])
    guide = autoguide.AutoLaplaceApproximation(hidden if listed else LINEAR)
    if listed:
        guide, part = autoguide.AutoGuideList(LINEAR), guide
        guide.append(part)
    numpyro.handlers.seed(guide, 0)(X, Y)
    drawn = units(LINEAR, NEW[:3], (guide, {"auto_loc": MEAN}))["layer1"][0, :, :, 0]
    sd = np.sqrt(np.diag(NEW[:3] @ COVARIANCE @ NEW[:3].T))  # a conjugate model's is exact
    standard = (drawn - NEW[:3] @ MEAN) / sd
    assert np.all(z_score(standard, 0) < Z)
    assert np.all(z_score(standard**2, 1) < Z)


@pytest.mark.filterwarnings("ignore:Hessian")
def test_a_laplace_approximation_without_a_hessian_is_refused():
    guide = autoguide.AutoLaplaceApproximation(LINEAR, hessian_fn=lambda f, z: -np.eye(3))
    with pytest.raises(ValueError, match="needs the training data"):
        units(LINEAR, NEW, (guide, {"auto_loc": MEAN}))
    numpyro.handlers.seed(guide, 0)(X, Y)
    with pytest.raises(ValueError, match="not positive definite"):
        units(LINEAR, NEW, (guide, {"auto_loc": MEAN}))


def test_sites_that_the_model_lacks_are_never_dropped_in_silence():
    def guide(x):
        bp.MLP([4, 1], bias=dist.Normal())(x)

    for posterior in (WEIGHTS | {"layer1_bias": np.ones((2, 50, 4))}, (guide, {})):
        with pytest.raises(ValueError, match="'layer1_bias', but that layer of the model has no"):
            units(DEEP, NEW, posterior)
    extra = WEIGHTS | {"offset": np.ones((2, 50)), "layer1_weight_normal": np.ones((2, 50, 3, 4))}
    with pytest.warns(RuntimeWarning, match=r"ignored: 'offset'\."):
        np.testing.assert_allclose(units(DEEP, NEW, extra)["layer2"], by_hand(NEW))


@pytest.mark.arviz
def test_draws_that_arviz_has_stacked_count_as_one_chain(mcmc):
    stacked = _arviz().extract(_arviz().from_numpyro(mcmc))
    expected = units(LINEAR, NEW, mcmc.get_samples())["layer1"]
    np.testing.assert_allclose(units(LINEAR, NEW, stacked)["layer1"], expected)
