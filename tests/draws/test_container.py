"""A fit's container, against ArviZ's own converter and densities by SciPy."""

import inspect

import arviz as az
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from helpers import Z
from numpyro.contrib.control_flow import scan
from numpyro.contrib.module import random_flax_module
from numpyro.infer import MCMC, NUTS, SVI, Trace_ELBO
from numpyro.infer.autoguide import AutoMultivariateNormal
from scipy import stats

import bnnprior as bp
from bnnprior.draws import fit_groups
from bnnprior.inference_data import get_group, group_names, holds_a_fit, provenance

pytestmark = pytest.mark.arviz
IS_OLD = az.__version__.startswith("0.")
RNG = np.random.default_rng(0)
X = RNG.normal(size=(40, 2))
Y = X @ [1.0, -0.5] + 0.5 * RNG.normal(size=40)
GROUPS = set(
    "prior prior_predictive posterior posterior_predictive log_likelihood log_prior observed_data "
    "constant_data sample_stats".split()
)
QUIET = {"progress": False}
QUICK = {"draws": 2000, "probe": False, **QUIET}


def by_hand(x, y=None):
    w = numpyro.sample("w", dist.Laplace().expand([2]).to_event(1))
    noise = numpyro.sample("noise", dist.HalfNormal())
    with numpyro.plate("rows", len(x)):
        numpyro.sample("y", dist.Normal(numpyro.deterministic("mean", x @ w), noise), obs=y)


def with_flax(x, y=None):
    net = random_flax_module("net", nn.Dense(1), dist.Normal(), input_shape=(2,))
    numpyro.sample("y", dist.Normal(net(x)[:, 0], 0.5), obs=y)


def fitted(model, chains=1):
    sampling = {"num_warmup": 200, "num_samples": 400, "chain_method": "vectorized"}
    mcmc = MCMC(NUTS(model), num_chains=chains, progress_bar=False, **sampling)
    mcmc.run(jax.random.key(0), X, Y, extra_fields=("potential_energy", "energy", "num_steps"))
    return mcmc


@pytest.fixture(scope="module")
def mcmc():
    return fitted(by_hand, chains=2)


@pytest.fixture(scope="module")
def report(mcmc):
    return bp.check(by_hand, X, Y, posterior=mcmc, **QUICK)


@pytest.fixture(scope="module")
def drawn(mcmc):
    return bp.sample_units(by_hand, X, Y, posterior=mcmc, **QUIET)


@pytest.fixture(params=["check", "sample_units"])
def idata(request):
    if request.param == "check":
        return request.getfixturevalue("report").idata
    return request.getfixturevalue("drawn")


def theirs(mcmc):
    asks = "log_likelihood" in inspect.signature(az.from_numpyro).parameters
    return az.from_numpyro(mcmc, **{"log_likelihood": True} if asks else {})


def pointwise_loo(idata, **options):
    result = az.loo(idata, pointwise=True, **options)
    return np.asarray(result.loo_i if IS_OLD else result.elpd_i)


def test_every_group_is_there_and_holds_what_scipy_computes(idata, mcmc):
    assert set(group_names(idata)) == GROUPS
    draws = mcmc.get_samples(group_by_chain=True)
    w, noise = (np.asarray(draws[name], float) for name in ("w", "noise"))
    mean, sd = w @ X.T, noise[..., None]
    np.testing.assert_array_equal(idata["posterior"]["w"], w)
    np.testing.assert_allclose(idata["log_likelihood"]["y"], stats.norm.logpdf(Y, mean, sd), 1e-9)
    np.testing.assert_allclose(idata["log_prior"]["w"], stats.laplace.logpdf(w).sum(-1))
    np.testing.assert_allclose(idata["log_prior"]["noise"], stats.halfnorm.logpdf(noise))
    np.testing.assert_array_equal(idata["observed_data"]["y"], Y)
    np.testing.assert_array_equal(idata["constant_data"]["fit_x"], X)
    errors = (idata["posterior_predictive"]["y"].to_numpy() - mean) / sd
    assert abs(errors.mean()) < Z / np.sqrt(errors.size)
    assert abs(errors.var() - 1) < Z * np.sqrt(2 / errors.size)
    for name in ("diverging", "lp", "energy", "n_steps", "tree_depth"):
        np.testing.assert_allclose(
            abs(idata["sample_stats"][name]), abs(theirs(mcmc)["sample_stats"][name])
        )


def test_loo_is_that_of_arviz_own_container(drawn, report, mcmc):
    # Float32 against float64. ArviZ averages the relative ESS over all variables of the posterior.
    np.testing.assert_allclose(pointwise_loo(drawn), pointwise_loo(theirs(mcmc)), atol=1e-5)
    ours, own = (pointwise_loo(each, reff=1.0) for each in (report.idata, theirs(mcmc)))
    np.testing.assert_allclose(ours, own, atol=1e-5)


@pytest.mark.slow
def test_loo_of_a_flax_model():
    mcmc = fitted(with_flax)
    idata = bp.check(with_flax, X, Y, posterior=mcmc, **QUICK).idata
    assert {"net.kernel", "net.bias"} <= set(idata["posterior"].data_vars)
    if not IS_OLD:  # its converter refuses the "/" in a module's sites
        likelihood = numpyro.infer.log_likelihood(with_flax, mcmc.get_samples(), X, Y)["y"]
        draws = {"bias": mcmc.get_samples(True)["net/bias"]}
        own = az.from_dict({"posterior": draws, "log_likelihood": {"y": likelihood[None]}})
    else:
        own = theirs(mcmc)
    np.testing.assert_allclose(pointwise_loo(idata), pointwise_loo(own), atol=1e-5)


@pytest.mark.filterwarnings("ignore:The inplace keyword")  # ArviZ 0 under a recent pandas
@pytest.mark.filterwarnings("ignore:Passing a dict or None as alias")  # and a recent Matplotlib
@pytest.mark.filterwarnings("ignore:DataTree.ds is deprecated")  # ArviZ 1 under a recent xarray
def test_arviz_runs_on_it_unchanged(idata, mcmc):
    assert {"w[0]", "noise"} <= set(az.summary(idata).index)
    assert len(az.compare({"ours": idata, "theirs": theirs(mcmc)})) == 2
    if IS_OLD:
        az.plot_ppc(idata, num_pp_samples=5)
        az.plot_ppc(idata, group="prior", num_pp_samples=5)
        az.plot_dist_comparison(idata, var_names=["mean", "noise"], coords={"mean_dim_0": [0]})
    else:
        az.plot_ppc_dist(idata, num_samples=5)
        az.plot_ppc_dist(idata, group="prior_predictive", num_samples=5)
        az.plot_prior_posterior(idata, var_names=["mean", "noise"], coords={"mean_dim_0": [0]})
        assert len(az.psense_summary(idata, var_names=["w", "noise"])) == 3


def test_the_prior_has_the_latent_sites_and_the_tails_stay_those_of_the_units(drawn):
    assert set(drawn["prior"].data_vars) == set(drawn["posterior"].data_vars)
    np.testing.assert_allclose(drawn["prior"]["mean"], drawn["prior"]["w"].to_numpy() @ X.T)
    for group in ("prior", "posterior"):
        assert bp.estimate_tails(drawn, group=group).index.tolist() == ["mean"]


def test_a_reports_prior_has_the_noise(report):
    assert stats.kstest(report.idata["prior"]["noise"][0], "halfnorm").pvalue > stats.norm.sf(Z)
    assert report.table.index.tolist() == ["mean"]


@pytest.mark.slow
def test_a_fit_by_svi_has_the_densities_of_its_own_draws():
    guide = AutoMultivariateNormal(by_hand)
    svi = SVI(by_hand, guide, numpyro.optim.Adam(0.02), Trace_ELBO(4))
    posterior = guide, svi.run(jax.random.key(0), 1000, X, Y, progress_bar=False)
    for idata in (
        bp.sample_units(by_hand, X, Y, posterior=posterior, draws=1000, **QUIET),
        bp.check(by_hand, X, Y, posterior=posterior, **QUICK).idata,
    ):
        assert set(group_names(idata)) == GROUPS - {"sample_stats"}
        w, noise, mean = (idata["posterior"][name].to_numpy() for name in ("w", "noise", "mean"))
        np.testing.assert_allclose(mean[..., 0], w @ X[0])
        expected = stats.norm.logpdf(Y, w @ X.T, noise[..., None])
        np.testing.assert_allclose(idata["log_likelihood"]["y"], expected, 1e-9)
        np.testing.assert_allclose(idata["log_prior"]["w"], stats.laplace.logpdf(w).sum(-1))
        assert np.isfinite(pointwise_loo(idata)).all()


def test_with_fit_args_the_units_are_at_the_inputs_and_the_rest_at_the_training_data(mcmc):
    new = X[::-1] + 1
    idata = bp.check(by_hand, new, posterior=mcmc, fit_args=(X, Y), **QUICK).idata
    assert set(group_names(idata)) == GROUPS
    np.testing.assert_array_equal(idata["constant_data"]["x"][0], new[0])
    assert idata["log_likelihood"]["y"].shape == idata["posterior_predictive"]["y"].shape
    assert idata["prior_predictive"]["y"].shape[2:] == Y.shape
    again = bp.sample_units(by_hand, X, Y, posterior=idata, **QUIET)  # its units mislead nothing
    np.testing.assert_allclose(again["log_likelihood"]["y"], idata["log_likelihood"]["y"])


def test_a_saved_fit_comes_back_whole_and_is_protected(drawn, report, tmp_path):
    bp.save_draws(drawn, path := tmp_path / "draws.nc")
    loaded = bp.load_draws(path)
    for group in GROUPS:
        assert get_group(loaded, group).identical(get_group(drawn, group))
    with pytest.raises(ValueError, match="holds a posterior"):
        report.save(tmp_path)
    bp.save_draws(report.idata, path)
    assert not holds_a_fit(path)


def test_thinning_keeps_the_groups_in_step(mcmc, drawn):
    thin = bp.sample_units(by_hand, X, Y, posterior=mcmc, draws=200, **QUIET)
    for group in ("posterior", "log_likelihood", "log_prior", "sample_stats"):
        for name, values in get_group(thin, group).items():
            np.testing.assert_allclose(values, drawn[group][name][:, ::4])


def test_groups_beyond_the_limit_are_left_out_and_named(mcmc, monkeypatch):
    monkeypatch.setattr(fit_groups, "_MOST_VALUES", 50_000)
    with pytest.warns(RuntimeWarning, match="The container lacks .*fewer draws"):
        idata = bp.sample_units(by_hand, X, Y, posterior=mcmc, **QUIET)
    assert GROUPS - set(group_names(idata)) == {"posterior_predictive", "prior_predictive", "prior"}
    assert len(provenance(idata["posterior"])["notes"]) == 3
    assert "lacks posterior_predictive" in str(bp.check(by_hand, X, Y, posterior=mcmc, **QUICK))
    whole = bp.sample_units(by_hand, X, Y, posterior=mcmc, predictive=True, **QUIET)
    assert set(group_names(whole)) == GROUPS


@pytest.mark.slow
@pytest.mark.parametrize("steps", [4, 120])
def test_the_steps_of_a_scan_are_one_series(steps):
    def recurrent(x, y):
        w = numpyro.sample("w", dist.Normal().expand([2]))

        def step(_, row):
            return None, numpyro.sample("y", dist.Normal(row[0] @ w), obs=row[1])

        scan(step, None, (jnp.asarray(x), jnp.asarray(y)))

    x, y, w = RNG.normal(size=(steps, 2)), RNG.normal(size=steps), RNG.normal(size=(5, 2))
    idata = bp.sample_units(recurrent, x, y, posterior={"w": w}, sites="w", **QUIET)
    np.testing.assert_allclose(idata["log_likelihood"]["y"][0], stats.norm.logpdf(y, w @ x.T))
    np.testing.assert_array_equal(idata["observed_data"]["y"], y)


@pytest.mark.slow
def test_a_subsampled_plate_gives_every_row():
    def batched(x, y):
        w = numpyro.sample("w", dist.Normal().expand([2]).to_event(1))
        with numpyro.plate("rows", len(x), subsample_size=5) as rows:
            numpyro.sample("y", dist.Normal(jnp.asarray(x)[rows] @ w), obs=jnp.asarray(y)[rows])

    w = RNG.normal(size=(5, 2))
    idata = bp.sample_units(batched, X, Y, posterior={"w": w}, **QUIET)
    np.testing.assert_allclose(idata["log_likelihood"]["y"][0], stats.norm.logpdf(Y, w @ X.T))
