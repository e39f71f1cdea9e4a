"""The long examples, cut short. Their numbers are read off the figures that they save."""

import cold_posteriors
import digits
import matplotlib.pyplot as plt
import numpy as np
import paper_figures
import posterior_tails
import pytest
import sparsity
import width_and_depth
from fits import Task
from helpers import Z, exact_moments
from scipy import special, stats
from sklearn.datasets import load_digits

import bnnprior as bp

pytestmark = pytest.mark.slow


@pytest.fixture
def figure(tmp_path):
    yield tmp_path / "figure.png"
    assert (tmp_path / "figure.png").read_bytes().startswith(b"\x89PNG")


def line(ax, label):
    return next(line for line in ax.lines if line.get_label().startswith(label)).get_xydata().T


def assert_gaussian_tail(ax, draws):
    t, probability = line(ax, "layer1")
    expected = 2 * stats.norm.sf(t)
    assert expected.min() < 0.01
    error = np.sqrt(1 / (draws * expected) + t**4 / (2 * draws))  # of the count and of the scale
    assert np.all(np.abs(np.log(probability / expected)) < Z * error)


def test_digits(figure):
    reports = digits.compare(figure, draws=10_000, probe=False)
    gaussian_tails, _, *depths = plt.gcf().axes
    assert_gaussian_tail(gaussian_tails, 10_000)
    image = load_digits().data[0] / 16
    for report, ax, beta, kurtosis in zip(reports.values(), depths, [2, 1], [3, 6], strict=True):
        assert line(ax, "theory")[1] == pytest.approx(beta / np.arange(1, 4))
        moments = list(exact_moments(image, [8, 8, 8], 1, kurtosis, 0))
        assert report.table["kurtosis"].tolist() == pytest.approx([f / s**2 for s, f in moments])
        # He scaling gives both priors the same variance, and keeps it from layer to layer.
        for estimate, (second, fourth) in zip(report.estimates.values(), moments, strict=True):
            error = np.sqrt((fourth / second**2 - 1) / 10_000)
            assert estimate.std**2 == pytest.approx(2 * np.mean(image**2), rel=Z * error)


def test_the_papers_figures(figure):
    draws = 10_000
    paper_figures.draw(figure, draws=draws, probe=False)
    weibull, densities, tails, balls, *moments = plt.gcf().axes
    slopes = [np.polyfit(*theory.get_data(), 1)[0] for theory in weibull.lines[1:8:2]]
    assert slopes == pytest.approx([2, 1, 2 / 3, 1 / 2])
    z, density = line(densities, "layer1")
    error = np.sqrt(stats.norm.pdf(0) / (draws * (z[1] - z[0])))
    np.testing.assert_allclose(density, stats.norm.pdf(z), atol=Z * error)
    assert_gaussian_tail(tails, draws)
    for ball, layer in zip(balls.lines, [1, 2, 3, 10], strict=True):
        np.testing.assert_allclose(np.sum(np.abs(ball.get_xydata()) ** (2 / layer), axis=1), 1)
    for ax in moments:
        k, norm = ax.lines[0].get_xydata()[0]
        assert (k, norm) == pytest.approx((1, np.sqrt(2 / np.pi)), abs=Z * 0.6 / np.sqrt(draws))


def test_the_map(figure):
    width_and_depth.draw_map(bp.width_map([4, 16], [1, 2]), figure)
    kurtosis, visible, onset = ([text.get_text() for text in ax.texts] for ax in plt.gcf().axes)
    expected = [3 * (1 + 5 / width) ** (layer - 1) for layer in (1, 2) for width in (4, 16)]
    assert kurtosis == [f"{value:.3g}" for value in expected]

    def gaussian_slope(probability):
        t = stats.norm.isf(probability / 2)
        return t * stats.norm.pdf(t) / stats.norm.sf(t) / -np.log(probability)

    assert visible[:2] == [f"{gaussian_slope(1e-3):.2f}"] * 2
    assert gaussian_slope(float(onset[0]) * 10) < 0.9 * 2 < gaussian_slope(float(onset[0]) / 10)


def test_dependence(figure):
    draws = 100_000
    width_and_depth.draw_dependence(figure, widths=(16,), draws=draws)
    correlation, ratio, tail = (line(ax, "width 16")[1] for ax in plt.gcf().axes)
    # The errors are those of one pair of units; the table pools several.
    expected = (1 + 5 / 16) ** np.arange(6)
    assert np.all(np.abs(correlation) < Z * np.sqrt(expected / draws))
    assert ratio[:2] == pytest.approx(expected[:2], rel=Z * 5 / np.sqrt(draws))
    assert tail[0] == pytest.approx(0.01, abs=Z / np.sqrt(draws))
    assert tail[-1] > 0.01 + Z / np.sqrt(draws)


def test_the_share_near_zero_of_a_gaussian_at_any_scale():
    units, share = np.random.default_rng(0).normal(size=100_000), 2 * stats.norm.cdf(0.05) - 1
    for scale in (1e-3, 1e3):
        assert abs(sparsity.near_zero(scale * units) - share) < Z * np.sqrt(share / len(units))


def test_the_penalty_makes_deep_units_sparser_than_weight_decay_does(figure):
    table = sparsity.study(steps=150, seeds=1)
    shares, accuracy = table["layer3", "mean"], table["accuracy", "mean"]
    assert shares["unit penalty"].is_monotonic_increasing
    assert shares["unit penalty"].max() > shares["weight decay"].max()
    assert accuracy.groupby("penalty").max().min() > 0.9  # a network that learns nothing is sparse
    sparsity.draw(table, figure)
    for bars in plt.gcf().axes[2].containers:
        name = bars.get_label()
        assert bars[0].get_xydata().tolist() == np.c_[accuracy[name], shares[name]].tolist()
    assert len(plt.gcf().axes[2].containers) == 2


def test_the_cold_posteriors_scores_pool_the_chains(figure):
    scores = np.random.default_rng(0).normal(size=(4, 300))
    table = cold_posteriors.summarise({(1, 1): scores, (1, 2): scores - 0.25})
    assert table["score"][0] == pytest.approx(np.mean(special.logsumexp(scores, 0) - np.log(4)))
    cold_posteriors.draw({"diabetes": table}, figure)
    assert plt.gca().containers[0][0].get_xydata()[:, 1] == pytest.approx([0, -0.25])


NOISE = 0.5


@pytest.fixture
def straight_line():
    """One weight, whose posterior is known. The held-out rows lie far out, where it matters."""
    rng = np.random.default_rng(0)
    x = np.append(rng.normal(size=100), [10, -20])[:, None]
    y = 0.8 * x[:, 0] + NOISE * rng.normal(size=len(x))
    return Task(x, y, [1], {"likelihood": "regression", "noise": NOISE})


def test_a_cold_posteriors_score_is_the_conjugate_one(straight_line):
    (x, y), (new_x, new_y), temperature = straight_line.train, straight_line.held_out, 0.3
    precision = 1 / 2 + np.sum(x**2) / NOISE**2
    mean, variance = x[:, 0] @ y / NOISE**2 / precision, temperature / precision

    def mean_density(noise_variance):
        spread = np.sqrt(noise_variance + variance * new_x[:, 0] ** 2)
        return stats.norm.pdf(new_y, mean * new_x[:, 0], spread)

    expected = mean_density(NOISE**2)
    mean_square = mean_density(NOISE**2 / 2) / (2 * NOISE * np.sqrt(np.pi))
    effective = 4 * 5000 / 4  # NUTS keeps over a quarter on one Gaussian coordinate
    scores = cold_posteriors.log_scores(straight_line, 2, temperature, 5000)
    error = np.sqrt((mean_square - expected**2) / effective)
    assert np.all(np.abs(np.exp(scores).mean(0) - expected) < Z * error)


def test_the_posterior_tails_are_of_the_posterior_by_quadrature(straight_line, figure):
    reports = posterior_tails.compare(straight_line, draws=1000, probe=False)
    (x, y), w = straight_line.train, np.linspace(0, 2, 2001)
    mass = special.softmax(stats.norm.logpdf(y[:, None], x * w, NOISE).sum(0) - w)
    sd = np.sqrt(mass @ (w - mass @ w) ** 2)
    near, far, guide = (report.posterior_table.loc["layer1"] for report in reports.values())
    for row, at in [(near, x[0, 0]), (far, 10 * np.random.default_rng(0).standard_normal())]:
        assert row["median"] / at == pytest.approx(mass @ w, abs=Z * 1.26 * sd / row["ess"] ** 0.5)
        assert row["sd"] / abs(at) == pytest.approx(sd, rel=Z / np.sqrt(2 * row["ess"]))
    assert (guide["theory"], guide["status"]) == (2, "exact")
    posterior_tails.draw({"line": reports}, figure)
    shown = [{y for each in ax.lines for y in each.get_ydata()} for ax in plt.gcf().axes]
    assert [{1, 2} <= heights for heights in shown] == [False, False, True]
