import ml_dtypes
import numpy as np
import numpyro.distributions as dist
import pytest
from helpers import Z
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import save_file
from scipy import stats

import bnnprior as bp
from bnnprior.estimators.best_prior import best_prior
from bnnprior.priors.named import FAMILIES, NamedPrior


class SinhArcsinh(stats.rv_continuous):
    def _ppf(self, q, beta):
        return np.sinh(2 / beta * np.arcsinh(stats.norm.ppf(q)))

    def _pdf(self, x, beta):
        z = np.sinh(beta / 2 * np.arcsinh(x))
        return stats.norm.pdf(z) * beta / 2 * np.sqrt((1 + z**2) / (1 + x**2))


LAWS = {
    "normal": stats.norm(0, 0.02),
    "laplace": stats.laplace(0, 3),
    "logistic": stats.logistic(0, 0.1),
    "cauchy": stats.cauchy(0, 0.1),
    "uniform": stats.uniform(-0.5, 1),
    "gennorm": stats.gennorm(0.6, 0, 0.01),
    "dweibull": stats.dweibull(0.6, 0, 0.1),
    "dgamma": stats.dgamma(3, 0, 0.1),
    "sinh-arcsinh": SinhArcsinh()(0.7, 0, 0.02),
    "student-t": stats.t(4, 0, 1e-4),
}


def drawn(family, shape=(200, 200)):
    return LAWS[family].rvs(shape, random_state=0)


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_is_recovered_at_scipys_optimum(family, x64):
    weights, law = drawn(family, 40_000), LAWS[family]
    fit = best_prior(weights)
    assert fit.prior.family == family
    optimum = law.dist.fit(weights, *law.args[:-2], scale=law.args[-1], floc=law.args[-2] * 1.0)
    ours = float(fit.prior.distribution.log_prob(weights).mean())
    if family != "uniform":
        assert ours == pytest.approx(law.dist.logpdf(weights, *optimum).mean(), abs=1e-5)
        gaussian = stats.norm.logpdf(weights, scale=np.sqrt(np.mean(weights**2))).mean()
        assert fit.gain == pytest.approx(ours - gaussian, abs=1e-3)
    assert fit.distance < stats.kstwo.isf(1e-5, len(weights))


@pytest.mark.slow
def test_a_poor_fit_shows_in_the_distance():
    weights = drawn("normal", 10_000) + 0.02
    fit = best_prior(weights)
    expected = stats.kstest(weights, lambda w: np.asarray(fit.prior.distribution.cdf(w))).statistic
    assert fit.distance == pytest.approx(expected, abs=1e-3)
    assert fit.distance > 0.2


@given(st.sampled_from(list(FAMILIES)), st.integers(1, 500), st.integers(-30, 30))
def test_every_written_form_is_the_same_prior(family, tenths, power):
    numbers = (tenths / 10, float(f"1.5e{power}"))
    prior = NamedPrior(family, numbers[FAMILIES[family][1] is None :])
    assert NamedPrior.parse(str(prior)) == prior
    from_code = eval(prior.code, {"bp": bp, "dist": dist})
    assert type(from_code) is type(prior.distribution)
    assert from_code.log_prob(numbers[1] / 2) == prior.distribution.log_prob(numbers[1] / 2)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32])
def test_a_checkpoint_gives_priors_to_pass_back(tmp_path, dtype):
    pruned = drawn("laplace") * (np.arange(200) % 2)
    arrays = {"a.weight": drawn("normal"), "b.weight": pruned, "a.bias": drawn("normal", 200)}
    arrays = {name: array.astype(dtype) for name, array in arrays.items()}
    save_file(arrays | {"positions": np.ones((9, 9), int)}, tmp_path / "net.safetensors")
    report = bp.estimate_weights(tmp_path / "net.safetensors")
    table = report.table
    assert table["zeros"].to_dict() == {"a.weight": 0, "b.weight": 20_000}
    error = (table["fitted_high"] - table["fitted"]) / 1.96
    assert np.all(np.abs(table["fitted"] - [2, 1]) < Z * error)
    tails = bp.predict_tails(bp.MLP([4, 4], prior=list(report.priors.values())), [1.0])
    assert tails["layer2"].beta == 2 / 3
    assert "skipped: 2" in str(report)


CAUSAL = np.tril(np.ones((1, 1, 64, 64), bool))
DISTANCES = np.subtract.outer(np.arange(64.0), np.arange(64))
NOT_WEIGHTS = {
    "0 or 1": CAUSAL * 1.0,
    "0 or -1e4": np.where(CAUSAL, 0, -1e4),
    "0 or -inf": np.where(CAUSAL, 0, -np.inf),
    "masked slopes": np.where(CAUSAL, -0.1 * DISTANCES, np.finfo(np.float32).min),
    "dropout": (drawn("normal") > 0) / 0.9,
    "constant": np.full((1, 1, 64), 1e-5),
    "signs": 0.03 * np.sign(drawn("normal")),
    "positions": np.arange(512.0)[None],
    "distances": DISTANCES,
}


@pytest.mark.parametrize("kind", NOT_WEIGHTS)
def test_masks_and_indices_get_no_prior(kind):
    report = bp.estimate_weights({"w": drawn("normal", (10, 10)), kind: NOT_WEIGHTS[kind]})
    assert list(report.priors) == list(report.table.index) == ["w"]
    assert report.notes[0].endswith(f"have no prior, and were skipped: {kind}.")
    assert report.title.endswith(": 100 weights")


def test_a_mask_that_is_named_is_refused_and_so_is_an_overflow():
    with pytest.raises(ValueError, match="'0 or 1' has 1, and looks like a mask"):
        bp.estimate_weights(NOT_WEIGHTS, sites="0 or 1")
    with pytest.raises(ValueError, match="'w' must hold finite numbers"):
        bp.estimate_weights({"w": np.where(np.eye(200), np.inf, drawn("normal"))})


def test_quantised_weights_keep_their_prior():
    steps = np.rint(drawn("normal") / 0.001)
    for weights, sites, scale in [(0.001 * steps, None, 0.02), (steps.astype("i1"), "w", 20)]:
        prior = bp.estimate_weights({"w": weights}, sites=sites).priors["w"]
        # Leaving out the 2% of zeros adds 1%, and the sampling error is 0.35%.
        assert prior.variance**0.5 == pytest.approx(1.01 * scale, rel=Z * 0.0035)


def test_named_and_small_arrays(tmp_path):
    np.savez(tmp_path / "net.npz", bias=drawn("normal", 50), dead=np.zeros((9, 9)), name="net")
    row = bp.estimate_weights(tmp_path / "net.npz", sites="bias").table.loc["bias"]
    assert np.isnan(row["fitted"])
    assert "rough guess" in row["warnings"]
    for sites, message in [
        (None, "no array of floats with two axes"),
        ("dead", "'dead' has 0"),
        ("name", "'name' must hold finite numbers"),
        ("bais", "Did you mean 'bias'"),
    ]:
        with pytest.raises(ValueError, match=message):
            bp.estimate_weights(tmp_path / "net.npz", sites=sites)
    with pytest.raises(ValueError, match="'w' must hold finite numbers"):
        bp.estimate_weights({"w": np.full((9, 9), np.nan)})


@pytest.mark.parametrize("name", ["net.npz", "net.safetensors"])
def test_a_truncated_file_is_refused(tmp_path, name):
    np.savez(tmp_path / "net.npz", w=drawn("normal"))
    save_file({"w": drawn("normal")}, tmp_path / "net.safetensors")
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-1000])
    with pytest.raises(ValueError, match="truncated"):
        bp.estimate_weights(tmp_path / name)


def test_a_shift_neither_changes_the_tail_nor_passes_in_silence():
    skewed = stats.gumbel_r.rvs(size=(200, 200), random_state=0)
    table = bp.estimate_weights({"net": {0: drawn("normal") + 0.02, "skewed": skewed}}).table
    row = table.loc["net.0"]
    assert abs(row["fitted"] - 2) < Z / 1.96 * (row["fitted_high"] - row["fitted"])
    assert table.loc["net.skewed", "warnings"].endswith("a shift biases the fit.")


def test_an_unreadable_array_is_named_and_spoils_no_other(tmp_path):
    np.savez(tmp_path / "net.npz", w=drawn("normal"), odd=np.array({}))
    small = np.ones((4, 4), ml_dtypes.float8_e4m3fn)
    save_file({"w": drawn("normal"), "odd": small}, tmp_path / "net.safetensors")
    for path in tmp_path.iterdir():
        assert list(bp.estimate_weights(path, sites="w").table.index) == ["w"]
    with pytest.raises(ValueError, match="Cannot read the array 'odd'"):
        bp.estimate_weights(tmp_path / "net.npz")
