import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from helpers import quick_check

import bnnprior as bp

RNG = np.random.default_rng(3)
X, Y = RNG.normal(size=(40, 5)), RNG.normal(size=40)
HOSTILE = "<b>$x_$</b>"


@pytest.fixture(scope="module")
def comparison():
    wide = bp.MLP([16, 16, 1], prior=dist.Normal(0, 3), likelihood="regression")
    sane = quick_check(bp.MLP([16, 1], scaling="he", likelihood="regression"), X, Y)
    return bp.compare({HOSTILE: wide, "=sane": sane}, X, Y, draws=1000, probe=False, progress=False)


def test_the_table_has_each_candidates_own_figures(comparison):
    table, sane = comparison.table, comparison.reports["=sane"]
    assert table.index.names == ["name", "site"]
    assert list(table.loc["=sane"].index) == ["layer1", "layer2", "y"]
    assert list(table.loc["=sane", "scale"][:2]) == list(sane.layers["scale"])
    assert table.loc[("=sane", "y"), "spread_ratio"] == sane.predictive.loc["y", "spread_ratio"]
    assert list(table.loc[HOSTILE, "theory"]) == pytest.approx([2, 1, 2 / 3, 2 / 3])
    assert table.loc[(HOSTILE, "y"), "advice"] == "too_wide"


def test_the_figure_shows_all_candidates_on_unstandardised_axes(comparison):
    predictive, _, scales, *_ = comparison.plot().axes
    assert len(predictive.patches) == 3
    heights = [list(line.get_ydata()) for line in scales.lines[::2]]
    assert heights == [list(report.layers["scale"]) for report in comparison.reports.values()]


def test_tuples_as_names_are_written_out(comparison):
    wide, sane = comparison.reports.values()
    table = bp.compare({("normal", 3): wide, ("normal", "he"): sane}).table
    assert list(table.index.unique("name")) == ["normal, 3", "normal, he"]
    with pytest.raises(ValueError, match="names must differ"):
        bp.compare({1: wide, "1": sane})


@pytest.mark.slow
def test_twenty_candidates_are_named_once_where_they_cover_no_plot(comparison):
    many = {f"a candidate with the scale {i}": comparison.reports["=sane"] for i in range(20)}
    figure = bp.compare(many).plot()
    figure.draw_without_rendering()
    (key,) = figure.legends
    assert len(key.get_texts()) == 20
    assert not any(key.get_window_extent().overlaps(ax.get_window_extent()) for ax in figure.axes)
    assert all(len(ax.get_legend().get_texts()) < 5 for ax in figure.axes if ax.get_legend())
    ax = bp.plot_predictive(many)
    ax.figure.draw_without_rendering()
    assert not ax.get_legend().get_window_extent().overlaps(ax.get_window_extent())


def test_names_stay_text_in_the_saved_files(comparison, tmp_path):
    comparison.save(tmp_path)
    page = (tmp_path / "comparison.html").read_text("utf-8")
    assert HOSTILE not in page + comparison._repr_html_()
    assert "layer1_weight" in page
    assert set(pd.read_csv(tmp_path / "comparison.csv")["name"]) == {HOSTILE, "'=sane"}


@pytest.mark.parametrize(
    "name", "slopes weibull depth densities survival moments threshold".split()
)
def test_the_plots_of_tails_take_a_dict_of_reports(comparison, name):
    ax = getattr(bp, f"plot_{name}")(comparison.reports)
    labels = [text.get_text() for text in [*ax.get_legend().get_texts(), *ax.get_xticklabels()]]
    assert any(label.startswith("=sane: layer2") for label in labels)


def test_the_histogram_has_the_shares_of_the_draws_and_the_data(comparison):
    report = comparison.reports["=sane"]
    data, prior = (patch.get_data() for patch in bp.plot_predictive(report).patches)
    drawn = report.idata["prior_predictive"]["y"].to_numpy()
    np.testing.assert_allclose(prior.values, np.histogram(drawn, prior.edges)[0] / drawn.size)
    np.testing.assert_allclose(data.values, np.histogram(Y, data.edges)[0] / 40)
    with pytest.raises(ValueError, match="observed site of classes"):
        bp.plot_classes(report)


def test_a_far_wider_prior_keeps_its_one_peak(comparison):
    report = comparison.reports[HOSTILE]
    prior = bp.plot_predictive(report).patches[-1].get_data()
    drawn = report.idata["prior_predictive"]["y"].to_numpy()
    assert np.diff(prior.edges).max() > 30 * np.diff(prior.edges).min()
    inside = np.histogram(drawn, prior.edges, density=True)[0]
    np.testing.assert_allclose(prior.values, inside * 0.98, rtol=0.01)  # 1% is cut at each end


@pytest.mark.slow
def test_the_page_opens_with_the_advice_and_says_what_was_checked(diabetes_report, tmp_path):
    diabetes_report.save(tmp_path, draws=False)
    page = (tmp_path / "report.html").read_text("utf-8")
    order = [page.index(text) for text in ("[too_wide]", "<img", "What was checked", "its tails")]
    assert order == sorted(order)
    assert "Gamma(concentration=3, rate=1)" in page
    names = {path.name for path in tmp_path.iterdir()}
    assert {"layers.csv", "predictive.csv", "functions.png", "shares.pdf"} <= names
    assert not {"draws.nc", "classes.png"} & names


@pytest.mark.parametrize("candidates", [{}, [bp.MLP([2])], {"a": 3}])
def test_other_candidates_are_refused(candidates):
    with pytest.raises(TypeError, match="Report"):
        bp.compare(candidates, X)
