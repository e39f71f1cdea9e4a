"""A factor on the weights is a part of the prior, and one that reads data is a likelihood."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from helpers import draw, quick_check, weight
from numpyro import handlers
from scipy import stats

import bnnprior as bp

RNG = np.random.default_rng(0)
X = RNG.normal(size=(20, 3))
Y = X[:, 0] + RNG.normal(size=20)


def with_term(term):
    def model(x, y=None):
        w = weight("w", 3, prior=dist.Normal(0, 10))
        term(w)
        numpyro.deterministic("apart", x @ weight("v", 3))
        numpyro.sample("y", dist.Normal(numpyro.deterministic("g", x @ w)), obs=y)

    return model


OF_THE_PRIOR = {
    "a factor": lambda w: numpyro.factor("ridge", -4 * jnp.abs(w).sum()),
    "about a centre": lambda w: numpyro.factor("ridge", -((w - np.arange(3)) ** 2).sum()),
    "on the outputs": lambda w: numpyro.factor("ridge", -((X @ w) ** 2).sum()),
    "a latent observed": lambda w: numpyro.sample("ridge", dist.Normal(), obs=w),
    "a point's density": lambda w: numpyro.sample("ridge", dist.Delta(0.0, -(w @ w))),
    "a scaled factor": lambda w: handlers.scale(lambda: numpyro.factor("ridge", -0.5), w @ w)(),
    "a masked factor": lambda w: handlers.mask(lambda: numpyro.factor("ridge", -9.0), w @ w > 1)(),
    "a learned power": lambda w: handlers.scale(lambda: weight("ridge"), w @ w)(),
}
OF_THE_DATA = {
    "squares": lambda w: numpyro.factor("ridge", -((X @ w - Y) ** 2).sum() / 2),
    "a density": lambda w: numpyro.factor("ridge", dist.Normal(X @ w).log_prob(Y)),
    "labels as a weighted sum": lambda w: numpyro.factor("ridge", (Y > 0) @ jnp.tanh(X @ w)),
}
PENALISED = with_term(OF_THE_PRIOR["a factor"])


@pytest.mark.parametrize("term", OF_THE_PRIOR.values(), ids=OF_THE_PRIOR)
def test_only_what_a_factor_of_the_prior_reaches_is_without_a_tail(term):
    tails = bp.predict_tails(with_term(term), X, Y)
    assert (tails["g"].status, tails["apart"].status) == ("unknown", "exact")
    assert "'ridge'" in tails["g"].reason


@pytest.mark.parametrize("term", OF_THE_DATA.values(), ids=OF_THE_DATA)
def test_a_factor_that_reads_data_leaves_the_prior_alone(term):
    np.testing.assert_array_equal(*(draw(with_term(t), X, draws=3)["g"] for t in (term, id)))


@pytest.fixture(scope="module")
def report():
    with pytest.warns(RuntimeWarning, match="The factor 'ridge' is read as a part") as caught:
        report = quick_check(PENALISED, X, Y)
    assert "tests" in caught[0].filename
    return report


@pytest.mark.slow
def test_the_report_has_no_figure_and_no_advice_that_ignores_the_factor(report):
    assert report.advice == []
    assert report.predictive.loc["y", ["spread_ratio", "coverage", "evidence"]].isna().all()
    assert report.layers["scale"].isna().to_dict() == {"apart": False, "g": True}
    assert report.table.loc["g", ["theory", "kurtosis"]].isna().all()
    assert "g" not in report.idata["prior"]
    assert "'ridge'" in str(report)


@pytest.mark.slow
def test_the_files_and_a_comparison_name_the_factor(report, tmp_path):
    with pytest.warns(RuntimeWarning, match="'ridge'"):
        blank = quick_check(PENALISED, X, Y, sites="g")
    comparison = bp.compare(
        {"some": report, "none": blank, "plain": quick_check(with_term(id), X, Y)}
    )
    assert "some: " in str(comparison)
    assert "'ridge'" in str(comparison)
    for i, (result, page) in enumerate(
        [(report, "report"), (blank, "report"), (comparison, "comparison")]
    ):
        result.save(tmp_path / str(i))
        assert "ridge" in (tmp_path / str(i) / f"{page}.html").read_text("utf-8")


@pytest.mark.slow
def test_every_other_way_to_read_the_prior_declines():
    with pytest.raises(ValueError, match="the factor 'ridge' is a part of its prior"):
        draw(PENALISED, X)
    with pytest.raises(ValueError, match="the factor 'ridge' is a part of its prior"):
        bp.tune(PENALISED, X, progress=False)
    assert not bp.probe_tail(PENALISED, X, site="g", progress=False).resolved
    assert bp.tune(PENALISED, X, Y, draws=100, progress=False).values == {}


def test_the_user_settles_a_role_either_way():
    as_likelihood = bp.with_factor_roles(PENALISED, {"ridge": "likelihood"})
    assert bp.predict_tails(as_likelihood, X)["g"].beta == 2
    as_prior = bp.with_factor_roles(with_term(OF_THE_DATA["squares"]), {"ridge": "prior"})
    assert bp.predict_tails(as_prior, X)["g"].status == "unknown"
    with pytest.raises(ValueError, match="rigde"):
        bp.predict_tails(bp.with_factor_roles(PENALISED, {"rigde": "prior"}), X)
    with pytest.raises(ValueError, match="role"):
        bp.with_factor_roles(PENALISED, {"ridge": "penalty"})


@pytest.mark.slow
def test_a_fit_counts_the_factor_in_the_log_prior_and_not_in_the_likelihood():
    w = RNG.normal(size=(1, 5, 3))
    with pytest.warns(RuntimeWarning, match="'ridge'"):
        idata = bp.sample_units(PENALISED, X, Y, posterior={"w": w, "v": w}, progress=False)
    assert list(idata["log_likelihood"]) == ["y"]
    np.testing.assert_allclose(idata["log_likelihood"]["y"], stats.norm.logpdf(Y, w @ X.T))
    np.testing.assert_allclose(idata["log_prior"]["ridge"], -4 * np.abs(w).sum(-1))
