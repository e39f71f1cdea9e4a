import threading

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from helpers import Z, weight, z_score

import bnnprior as bp

X = np.array([1.0, -2.0, 0.5])


def check(model, *args, draws=10_000, probe=False, **options):
    return bp.check(model, *args, draws=draws, probe=probe, progress=False, **options)


def test_the_papers_experiment(paper_report):
    table = paper_report.table
    assert table["theory"].tolist() == [2, 1, 2 / 3, 1 / 2]
    assert set(table["status"]) == {"exact"}
    np.testing.assert_allclose(table["fitted"], table["theory"], rtol=0.2)
    assert paper_report.idata["prior"]["layer4"].shape == (1, 10**6, 4)
    assert "lighter than the theory" not in str(paper_report)
    assert set(table["verdict"]) == {"agrees"}
    assert "layer3   0.667    exact    0.667   agrees" in str(paper_report)


@pytest.mark.slow
def test_a_wide_network_is_explained():
    report = check(bp.MLP([100] * 3), X, draws=50_000, probe=True)
    assert set(report.table["verdict"]) == {"agrees"}
    assert "layer2, layer3: this is expected" in str(report)


def test_draws_heavier_than_the_theory_are_explained():
    report = check(bp.MLP([1, 1], activation=lambda g: jax.numpy.clip(g, -100, 100)), X)
    assert report.table.loc["layer2", "theory"] == 2
    assert "layer2: the draws may not yet reach" in str(report)


@pytest.mark.slow
def test_a_large_batch_is_cut_to_the_described_input():
    x = np.outer(np.arange(3000), X)  # input 0 is all zeros
    report = check(bp.MLP([50, 50]), x, index=(7, 2))
    assert report.table["status"].tolist() == ["exact", "exact"]
    units = report.idata["prior"]["layer1"].to_numpy()[0]
    assert units.shape == (10_000, 1, 50)
    assert z_score(np.mean(units**2, (1, 2)), np.sum(x[7] ** 2)) < Z
    assert "input 7" in " ".join(report.notes)


def test_a_large_site_of_any_model_is_cut_to_the_described_element():
    def model(x):
        numpyro.deterministic("g", x[:, None] * weight("w", 1, 20))

    report = check(model, np.arange(1.0, 301), index=(9, 1))
    units = report.idata["prior"]["g"]
    assert (units["g_dim_0"].to_numpy().tolist(), units["g_dim_1"][0]) == ([9], 1)
    assert z_score(np.ravel(units) ** 2, 100) < Z


def test_the_budget_sets_the_draws_of_a_slow_model():
    model = bp.MLP([300, 300, 1], prior=dist.Laplace())
    few, more = (check(model, X, draws=None, budget=times) for times in (0.01, 0.1))
    assert more.estimates["layer3"].draws == 10 * few.estimates["layer3"].draws
    assert more.survey.draws > few.survey.draws
    assert f"{more.estimates['layer3'].draws:,} were taken" in str(more).replace("\n   ", "")
    assert "budget=0.1" in more.recipe


@pytest.mark.parametrize("budget", [0, -1, 1e9, float("nan"), "much", None])
def test_a_budget_is_a_factor_within_limits(budget):
    for function in (bp.check, bp.tune):
        with pytest.raises(ValueError, match="budget multiplies the default work"):
            function(bp.MLP([1]), X, budget=budget)


def test_trouble_at_one_site_leaves_the_others():
    def model(x):
        g = numpyro.deterministic("fine", x @ weight("w", 3, 2))
        numpyro.deterministic("constant", 0 * g)
        numpyro.deterministic("overflowing", jax.numpy.exp(300 * g))

    table = check(model, X, probe=True).table
    np.testing.assert_allclose(table["probe"], [2, np.nan, 0], rtol=0.02)
    assert "always 0" in table.loc["constant", "verdict_reason"]
    assert table["fitted"].isna().tolist() == [False, True, True]
    assert "constant" in table.loc["constant", "warnings"]
    assert "overflow" in table.loc["overflowing", "warnings"]


def test_bad_input():
    with pytest.raises(ValueError, match="all zeros"):
        check(bp.MLP([2]), 0 * X)
    with pytest.raises(ValueError, match="Too few draws"):
        check(bp.MLP([2]), X, draws=50)
    with pytest.raises(ValueError, match="no element"):
        check(bp.MLP([2]), X, index=2)
    assert check(bp.MLP([2], bias=dist.Laplace()), 0 * X).table["theory"].item() == 1


@pytest.mark.slow
@pytest.mark.arviz
def test_names_stay_text_everywhere(tmp_path):
    names = ["<b>$x_1^$</b>", "=1+1", "_a\x1b[31m"]

    def model(x):
        for i, name in enumerate(names):
            numpyro.deterministic(name, x @ weight(f"w{i}", 3))

    report = check(model, X, sites=names[:2])
    report.save(tmp_path)  # an unescaped "$x_1^$" would not parse as a formula
    assert pd.read_csv(tmp_path / "table.csv")["site"].tolist() == [names[0], "'=1+1"]
    assert list(bp.estimate_tails(tmp_path / "draws.nc").index) == names[:2]
    assert "&lt;b&gt;$x_1^$" in report._repr_html_()
    assert names[0] not in report._repr_html_()
    assert "_a\\x1b[31m" in str(check(model, X))


@pytest.mark.slow
def test_probes_side_by_side_give_what_each_gives_alone():
    model = bp.MLP([2, 2], prior=dist.Laplace())
    for site, probe in check(model, X, probe=True, seed=3).probes.items():
        alone = bp.probe_tail(model, X, site=site, seed=3, progress=False)
        np.testing.assert_array_equal(probe.path, alone.path)
        assert probe.resolved


def test_a_failure_in_the_draws_stops_the_probes():
    before = threading.active_count()
    with pytest.raises(MemoryError):
        check(bp.MLP([2] * 6), X, probe=True, draws=10**14)
    assert threading.active_count() <= before + 1  # tqdm keeps a monitor
