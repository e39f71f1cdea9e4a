import json

import arviz as az
import numpy as np
import numpyro
import pytest
import xarray as xr
from helpers import ROOT

import bnnprior as bp
from bnnprior.inference_data import container

pytestmark = pytest.mark.arviz
OLD_ARVIZ = az.__version__.startswith("0.")


@pytest.fixture(scope="module")
def idata():
    model = numpyro.handlers.scope(bp.MLP([2, 1]), "net")
    return bp.sample_units(model, [1.0, 2.0], draws=300, progress=False)


@pytest.mark.filterwarnings("ignore:::arviz", "ignore::matplotlib.MatplotlibDeprecationWarning")
def test_arviz_summarises_and_plots_the_draws(idata):
    assert isinstance(idata, az.InferenceData if OLD_ARVIZ else xr.DataTree)
    summary = az.summary(idata, group="prior", kind="stats", round_to=8)
    expected = float(idata["prior"]["net.layer2"].mean())
    assert summary.loc["net.layer2[0]", "mean"] == pytest.approx(expected, abs=1e-6)
    if OLD_ARVIZ:
        assert az.plot_density(idata, group="prior").size == 3
    else:
        assert (
            len(az.plot_dist(idata, group="prior", backend="matplotlib").viz["figure"].item().axes)
            >= 3
        )


def test_save_and_reopen(idata, tmp_path):
    path = tmp_path / "draws.nc"
    bp.save_draws(idata, path)
    reopened = bp.load_draws(path)
    bp.save_draws(reopened, path)  # the file is closed, so it can be replaced
    assert type(reopened) is type(idata)
    for again in (bp.load_draws(path), az.from_netcdf(path)):
        xr.testing.assert_identical(again["prior"]["net.layer1"], idata["prior"]["net.layer1"])
        assert again["prior"].attrs == idata["prior"].attrs
    assert list(bp.estimate_tails(path).index) == ["net/layer1", "net/layer2"]


def test_arviz_can_save_them_too(idata, tmp_path):
    idata.to_netcdf(str(tmp_path / "draws.nc"))
    assert bp.estimate_tails(tmp_path / "draws.nc").equals(bp.estimate_tails(idata))


@pytest.mark.parametrize("writer", ["arviz0", "arviz1"])
def test_format_1_opens_whichever_arviz_wrote_it(writer):
    idata = bp.load_draws(ROOT / "tests" / "data" / f"format1_{writer}.nc")
    prior = idata["prior"]
    assert json.loads(prior.attrs["bnnprior"])["format_version"] == 1
    x, weights = idata["constant_data"]["x"].to_numpy(), prior["net.layer1_weight"].to_numpy()
    np.testing.assert_allclose(x @ weights, prior["net.layer1"], atol=1e-12)
    assert bp.estimate_tails(idata).loc["net/layer1", "pooled_units"] == 2


def test_a_failed_save_leaves_the_old_file_whole(idata, tmp_path):
    path = tmp_path / "draws.nc"
    bp.save_draws(idata, path)
    before, broken = path.read_bytes(), bp.load_draws(path)
    broken["constant_data"].attrs["cannot be stored"] = {"a": 1}
    with pytest.raises(TypeError):
        bp.save_draws(broken, path)
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


def test_truncated_newer_and_missing_files(idata, tmp_path):
    path = tmp_path / "draws.nc"
    with pytest.raises(FileNotFoundError):
        bp.load_draws(path)
    bp.save_draws(idata, path)
    newer = bp.load_draws(path)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(ValueError, match="truncated"):
        bp.load_draws(path)
    newer["prior"].attrs["bnnprior"] = json.dumps({"format_version": 2})
    bp.save_draws(newer, path)
    with pytest.raises(ValueError, match=r"format version 2.*Upgrade"):
        bp.load_draws(path)


KERNEL = "nn/Dense_0.kernel"
WEIGHTS = np.random.default_rng(0).laplace(size=(2, 500, 2))


def from_another_program(**variables):
    """Only ArviZ 0's container can hold a variable with a "/". Both can hold such a dimension."""
    posterior = xr.Dataset({k: (("chain", "draw", "nn/unit"), v) for k, v in variables.items()})
    if OLD_ARVIZ:
        return az.InferenceData(posterior=posterior, attrs={"by": "me"})
    return xr.DataTree.from_dict({"/": xr.Dataset(attrs={"by": "me"}), "posterior": posterior})


def test_a_slash_in_a_name_is_estimated_saved_and_shown_as_it_was(tmp_path):
    name, path = KERNEL if OLD_ARVIZ else "kernel", tmp_path / "fit.nc"
    fit = from_another_program(**{name: WEIGHTS})
    bp.save_draws(fit, path)
    saved = bp.load_draws(path)
    assert (saved.attrs, "nn/unit" in fit["posterior"].dims) == ({"by": "me"}, True)
    np.testing.assert_array_equal(saved["posterior"][name.replace("/", ".")], WEIGHTS)
    for draws in (fit, saved, path):
        table = bp.estimate_tails(draws, group="posterior", sites=name)
        assert table.loc[name, "fitted"] == bp.estimate_tail(WEIGHTS[..., 0]).beta
        assert list(bp.unit_dependence(draws, group="posterior").index) == [name]


def test_a_container_is_built_from_names_with_a_slash():
    group = xr.Dataset({KERNEL: (("chain", "draw", "a/b"), WEIGHTS)}, {"a/b": [0, 1]})
    assert list(bp.estimate_tails(container({"prior": group})).index) == [KERNEL]


def test_names_that_would_be_stored_alike_are_refused(tmp_path):
    fit = from_another_program(**{"nn.unit": WEIGHTS})
    with pytest.raises(ValueError, match=r"'nn\.unit' and 'nn/unit' would both be stored"):
        bp.save_draws(fit, tmp_path / "fit.nc")
    assert not list(tmp_path.iterdir())
    with pytest.raises(ValueError, match="would both be stored"):
        container({"prior": xr.Dataset({"a/b": 1, "a.b": 2})})
