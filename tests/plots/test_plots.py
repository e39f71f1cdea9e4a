import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import stats

import bnnprior as bp

PLOTS = [bp.plot_weibull, bp.plot_densities, bp.plot_survival, bp.plot_depth, bp.plot_threshold]


def line(ax, label):
    return next(line for line in ax.lines if line.get_label().startswith(label)).get_data()


def test_weibull_plot_is_figure_1(paper_report):
    ax = bp.plot_weibull(paper_report)
    log_t, height = line(ax, "layer1")
    std = np.linalg.norm(paper_report.idata["constant_data"]["x"])
    common = height < np.log(-np.log(1e-3))  # 8,000 values beyond, so log P is good to 0.011
    np.testing.assert_allclose(
        -np.exp(height[common]), stats.norm.logsf(np.exp(log_t[common]) / std), atol=0.08
    )
    for curve, theory, beta in zip(ax.lines[::2], ax.lines[1::2], [2, 1, 2 / 3, 0.5], strict=True):
        slope, intercept = np.polyfit(*theory.get_data(), 1)
        assert slope == pytest.approx(beta)
        x, y = curve.get_data()
        gaps = (y - slope * x - intercept)[y > np.log(-np.log(0.01))]
        assert gaps.min() < 0 < gaps.max()


def test_densities_and_survival_are_standardised(paper_report):
    z, density = line(bp.plot_densities(paper_report), "layer1")
    np.testing.assert_allclose(density, stats.norm.pdf(z), atol=0.006)  # 6 standard errors
    t, probability = map(np.asarray, line(bp.plot_survival(paper_report), "layer1"))
    np.testing.assert_allclose(probability, 2 * stats.norm.sf(t), atol=0.002)


def test_depth_and_threshold_show_the_reports_numbers(paper_report):
    ax = bp.plot_depth(paper_report)
    np.testing.assert_array_equal(line(ax, "theory")[1], paper_report.table["theory"])
    np.testing.assert_array_equal(line(ax, "visible")[1], paper_report.table["visible"])
    chosen = [
        dot.get_ydata()[0]
        for dot in bp.plot_threshold(paper_report).lines
        if dot.get_marker() == "o"
    ]
    np.testing.assert_array_equal(chosen, paper_report.table["fitted"])


@pytest.mark.parametrize("plot", PLOTS)
def test_plots_take_estimates_with_or_without_a_number(plot):
    rng = np.random.default_rng(0)
    samples = {"fine": rng.laplace(size=20_000), "flat": rng.random(20_000), "dead": np.zeros(300)}
    estimates = {name: bp.estimate_tail(draws) for name, draws in samples.items()}
    for result in (estimates, *estimates.values()):
        figure, ax = plt.subplots()
        assert plot(result, ax=ax) is ax
        figure.canvas.draw()
    with pytest.raises(TypeError, match="needs a Report"):
        plot(samples)


def test_report_plot_has_every_panel(paper_report):
    assert len(paper_report.plot().axes) == len(PLOTS)
