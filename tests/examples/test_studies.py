"""The long examples, cut short."""

import cold_posteriors
import digits
import numpy as np
import paper_figures
import pytest
import sparsity
import width_and_depth
from scipy import special

import bnnprior as bp

pytestmark = pytest.mark.slow


@pytest.fixture
def figure(tmp_path):
    yield tmp_path / "figure.png"
    assert (tmp_path / "figure.png").read_bytes().startswith(b"\x89PNG")


def test_digits(figure):
    reports = digits.compare(figure, draws=10_000, probe=False)
    assert reports["Gaussian"].table["theory"].tolist() == pytest.approx([2, 1, 2 / 3])
    assert reports["Laplace"].table["theory"].tolist() == pytest.approx([1, 1 / 2, 1 / 3])


def test_the_papers_figures(figure):
    paper_figures.draw(figure, draws=2000, probe=False)


def test_the_map(figure):
    width_and_depth.draw_map(bp.width_map([4], [1, 2]), figure)


def test_dependence(figure):
    width_and_depth.draw_dependence(figure, widths=(4,), draws=20_000)


def test_the_penalty_makes_deep_units_sparser_than_weight_decay_does(figure):
    table = sparsity.study(steps=150, seeds=1)
    shares = table["layer3", "mean"]
    assert shares["unit penalty"].is_monotonic_increasing
    assert shares["unit penalty"].max() > shares["weight decay"].max()
    sparsity.draw(table, figure)


def test_the_cold_posteriors_scores_pool_the_chains(figure):
    scores = np.random.default_rng(0).normal(size=(4, 300))
    table = cold_posteriors.summarise({(1, 1): scores, (1, 2): scores - 0.25})
    assert table["score"][0] == pytest.approx(np.mean(special.logsumexp(scores, 0) - np.log(4)))
    assert table["gain"].tolist() == pytest.approx([0, -0.25])
    cold_posteriors.draw({"diabetes": table}, figure)
