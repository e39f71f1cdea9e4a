import numpy as np
import pytest
from scipy import stats

import bnnprior as bp


@pytest.fixture(scope="module")
def table():
    return bp.width_map([32, 2], [1, 2], progress=False)


def test_it_runs_towards_the_gaussian(table):
    np.testing.assert_allclose(table["kurtosis"], [3, 3 * (1 + 5 / 2), 3, 3 * (1 + 5 / 32)])
    z = stats.norm.isf(0.0005)
    gaussian = z * stats.norm.pdf(z) / 0.0005 / np.log(1000)
    np.testing.assert_allclose(table["visible"].xs(1, level="depth"), gaussian)
    narrow, wide = table.loc[2, 2], table.loc[32, 2]
    assert narrow["visible"] < wide["visible"] < gaussian
    assert wide["log10_onset"] < narrow["log10_onset"]


def test_two_linear_layers_of_2_are_laplace():
    (row,) = bp.width_map([2], [2], activation="linear", progress=False).to_numpy()
    np.testing.assert_allclose(row, [1, 6, 1, -1])


def test_the_plot_writes_each_value_in_its_cell(table):
    cells = {text.get_position(): text.get_text() for text in bp.plot_width_map(table).texts}
    assert cells == {(0, 0): "3", (1, 0): "3", (0, 1): "10.5", (1, 1): "3.47"}
    for quantity in ("visible", "log10_onset"):
        bp.plot_width_map(table, quantity=quantity).figure.canvas.draw()


def test_an_activation_without_an_exact_law_is_refused():
    with pytest.raises(ValueError, match="probe"):
        bp.width_map(activation="tanh", progress=False)


def test_one_width_and_one_depth_need_no_list():
    assert bp.width_map(4, 2, progress=False).loc[(4, 2), "kurtosis"] == pytest.approx(6.75)
