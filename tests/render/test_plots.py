import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from helpers import Z
from scipy import special, stats

import bnnprior as bp

PLOTS = [
    bp.plot_slopes,
    bp.plot_weibull,
    bp.plot_densities,
    bp.plot_survival,
    bp.plot_depth,
    bp.plot_threshold,
    bp.plot_moments,
]


def line(ax, label):
    return next(line for line in ax.lines if line.get_label().startswith(label)).get_data()


def has_points(ax):
    return any(np.isfinite(each.get_ydata()).any() for each in ax.lines) or bool(ax.containers)


def test_weibull_plot_is_figure_1(paper_report):
    ax = bp.plot_weibull(paper_report)
    log_t, height = line(ax, "layer1")
    std = np.linalg.norm(paper_report.idata["constant_data"]["x"])
    common = height < np.log(-np.log(1e-3))  # 8,000 values beyond, so log P is good to 0.011
    assert common.sum() >= 100
    np.testing.assert_allclose(
        -np.exp(height[common]), stats.norm.logsf(np.exp(log_t[common]) / std), atol=0.08
    )
    for curve, theory, beta in zip(
        ax.lines[:8:2], ax.lines[1:8:2], [2, 1, 2 / 3, 0.5], strict=True
    ):
        slope, intercept = np.polyfit(*theory.get_data(), 1)
        assert slope == pytest.approx(beta)
        x, y = curve.get_data()
        gaps = (y - slope * x - intercept)[y > np.log(-np.log(0.01))]
        assert gaps.min() < 0 < gaps.max()


def test_weibull_plot_continues_with_the_exact_law(paper_report):
    log_t, height = bp.plot_weibull(paper_report).lines[8].get_data()
    std = np.linalg.norm(paper_report.idata["constant_data"]["x"])
    expected = np.log(-stats.norm.logsf(np.exp(log_t) / std))
    np.testing.assert_allclose(height, expected, atol=0.002)  # interpolation
    assert np.exp(-np.exp(height[-1])) == pytest.approx(1e-12, rel=1e-9, abs=0)


def test_slopes_plot_runs_from_the_draws_to_the_limit(paper_report):
    ax = bp.plot_slopes(paper_report)
    decades, slope = line(ax, "layer1")
    z = stats.norm.isf(10.0**-decades / 2)
    expected = z * np.exp(stats.norm.logpdf(z) - stats.norm.logsf(z)) / (decades * np.log(10))
    np.testing.assert_allclose(slope, expected, rtol=0.002)  # a secant stands in for the tangent
    assert (decades[0], decades[-1]) == (1, 300)
    dots = ax.lines[0].get_ydata()
    np.testing.assert_allclose(dots[:4], expected[:24:6], rtol=0.02)  # 5 standard errors
    probed = [each.get_ydata()[0] for each in ax.lines if each.get_marker() == "D"]
    assert probed == paper_report.table["probe"].tolist()  # unlike NumPy's, fails on NaN


def test_densities_and_survival_are_standardised(paper_report):
    z, density = line(bp.plot_densities(paper_report), "layer1")
    np.testing.assert_allclose(density, stats.norm.pdf(z), atol=0.006)  # 6 standard errors
    t, probability = map(np.asarray, line(bp.plot_survival(paper_report), "layer1"))
    expected = 2 * stats.norm.sf(t)
    assert expected.min() < 1e-5
    # In logs, so that the far tail counts. The standard deviation's error adds t² / √(2n).
    size = paper_report.estimates["layer1"].draws
    error = np.sqrt(1 / (size * expected) + t**4 / (2 * size))
    assert np.all(np.abs(np.log(probability / expected)) < Z * error)


def test_moments_plot_shows_the_norms_and_the_slope_theta(paper_report):
    lines = bp.plot_moments(paper_report).lines
    for curve, tolerance in [(lines[0], 0.01), (lines[1], 0.003)]:  # the draws; the exact law
        k, norms = curve.get_data()
        expected = 2**0.5 * np.exp((special.gammaln((k + 1) / 2) - special.gammaln(0.5)) / k)
        shown = np.isfinite(norms)
        assert shown.sum() >= 10
        np.testing.assert_allclose(norms[shown], expected[shown], rtol=tolerance)
    slopes = [np.polyfit(*np.log(theory.get_data()), 1)[0] for theory in lines[2::3]]
    assert slopes == pytest.approx([0.5, 1, 1.5, 2])
    k, norms = lines[9].get_data()
    assert np.isnan(norms[k > 6]).all()  # a million draws do not hold layer 4's high moments


def test_depth_and_threshold_show_the_reports_numbers(paper_report):
    ax = bp.plot_depth(paper_report)
    for column in ("theory", "visible"):
        assert list(line(ax, column)[1]) == paper_report.table[column].tolist()
    chosen = [
        dot.get_ydata()[0]
        for dot in bp.plot_threshold(paper_report).lines
        if dot.get_marker() == "o"
    ]
    assert chosen == paper_report.table["fitted"].tolist()


@pytest.mark.parametrize("plot", PLOTS)
def test_plots_take_estimates_with_or_without_a_number(plot):
    rng = np.random.default_rng(0)
    samples = {"fine": rng.laplace(size=20_000), "flat": rng.random(20_000), "dead": np.zeros(300)}
    estimates = {name: bp.estimate_tail(draws) for name, draws in samples.items()}
    for result in (estimates, *estimates.values()):
        figure, ax = plt.subplots()
        assert plot(result, ax=ax) is ax
        figure.canvas.draw()
        if result is estimates or result is estimates["fine"]:
            assert has_points(ax)
    with pytest.raises(TypeError, match="needs a Report"):
        plot(samples)


def test_report_plot_has_every_panel(paper_report):
    axes = paper_report.plot().axes
    assert all(map(has_points, axes))
    assert sorted(ax.get_ylabel() for ax in axes) == sorted(
        plot(paper_report).get_ylabel()
        for plot in [*PLOTS, bp.plot_scales, bp.plot_shares, bp.plot_tail_shares]
    )


def test_tail_shares_are_the_parts_of_theta(paper_report):
    for site, count in [(None, 4), ("layer2", 2)]:
        (bars,) = bp.plot_tail_shares(paper_report, site=site).containers
        assert bars.datavalues == pytest.approx([0.5] * count, rel=1e-2)
    many = pd.Series(np.arange(1.0, 31), [f"w{i}" for i in range(30)])
    ax = bp.plot_tail_shares(
        bp.TailProbe(beta=1 / 465, se=0, resolved=True, reason="", shares=many)
    )
    assert (ax.get_yticklabels()[-1].get_text(), ax.containers[0].datavalues[-1]) == (
        "11 others",
        66,
    )
    assert "A gate." in bp.plot_tail_shares(bp.TailProbe.unresolved("A gate.")).texts[0].get_text()
