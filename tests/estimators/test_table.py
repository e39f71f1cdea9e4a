import numpy as np
import pytest
import xarray as xr

import bnnprior as bp
from bnnprior.inference_data import container

pytestmark = pytest.mark.arviz


@pytest.fixture(scope="module")
def foreign():
    rng = np.random.default_rng(0)
    mixed = np.stack([rng.normal(size=(2, 10_000)), rng.laplace(size=(2, 10_000))], axis=-1)
    variables = {
        "mixed": (("chain", "draw", "k"), mixed),
        "dead": (("chain", "draw"), 0 * mixed[..., 0]),
    }
    return container({"posterior": xr.Dataset(variables)})


def test_elements_of_a_foreign_file_are_not_pooled(foreign):
    mixed = foreign["posterior"]["mixed"].to_numpy()
    for index in (None, 1):
        table = bp.estimate_tails(foreign, group="posterior", index=index)
        assert table.loc["mixed", "fitted"] == bp.estimate_tail(mixed[..., index or 0]).beta
    pooled = bp.estimate_tails(foreign, group="posterior", pool=True)
    assert pooled.loc["mixed", "pooled_units"] == 2
    assert pooled.loc["mixed", "visible"] == pytest.approx(bp.estimate_tail(mixed).visible_beta)


def test_a_constant_site_does_not_stop_the_others(foreign):
    table = bp.estimate_tails(foreign, group="posterior")
    assert table["fitted"].isna().tolist() == [False, True]
    assert "constant" in table.loc["dead", "warnings"]


def test_units_are_pooled_but_inputs_never(tmp_path):
    idata = bp.sample_units(bp.MLP([3]), [[1.0], [1e6]], draws=2000, progress=False)
    units = idata["prior"]["layer1"]
    bp.save_draws(idata, tmp_path / "draws.nc")
    table = bp.estimate_tails(tmp_path / "draws.nc", index=1)
    assert table.loc["layer1", "pooled_units"] == 3
    assert table.loc["layer1", "fitted"] == bp.estimate_tail(units[:, :, 1]).beta
    one_unit = container(
        {"prior": units.isel(layer1_dim_1=0).to_dataset().assign_attrs(idata["prior"].attrs)}
    )
    assert bp.estimate_tails(one_unit).loc["layer1", "pooled_units"] == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group": "prior"}, "Unknown group 'prior'.*posterior"),
        ({"sites": "mixd"}, "Did you mean 'mixed'"),
        ({"index": 2}, r"shape \(2,\), so it has no element \(2,\)"),
    ],
)
def test_bad_input(foreign, options, message):
    with pytest.raises(ValueError, match=message):
        bp.estimate_tails(foreign, **{"group": "posterior", **options})
