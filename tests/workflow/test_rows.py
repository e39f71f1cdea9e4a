import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from helpers import Z, weight, z_score

import bnnprior as bp

X = np.outer(np.arange(1.0, 60_001), [1.0, -2.0, 0.5])


def check(model, *args, **options):
    report = bp.check(model, *args, draws=5000, probe=False, progress=False, **options)
    return report.idata["prior"]["g"].to_numpy()[0], " ".join(report.notes)


def test_independent_rows_of_any_model_are_cut_to_the_described_one():
    def model(x, y):
        g = numpyro.deterministic("g", x @ weight("w", 3, 100))
        numpyro.sample("y", dist.Normal(g[:, 0]), obs=y)

    units, notes = check(model, X, X[:, 0], index=(41_234, 1))
    assert units.shape == (5000, 1, 100)
    assert z_score(units.ravel() ** 2, np.sum(X[41_234] ** 2)) < Z
    assert "Only input 41,234 of 60,000" in notes


@pytest.mark.parametrize(
    "prepare", [lambda x: x / x.max(), lambda x: x / len(x), lambda x: x.cumsum(0) / 1e3]
)
def test_a_row_is_cut_after_the_model_has_read_the_others(prepare):
    def model(x):
        numpyro.deterministic("g", prepare(x) @ weight("w", 3, 20))

    units, _ = check(model, X[:500], index=(9, 1))
    assert units.shape == (5000, 1, 20)
    assert z_score(units.ravel() ** 2, np.sum(prepare(X[:500])[9] ** 2)) < Z


@pytest.mark.slow
def test_too_many_mixed_rows_are_cut_to_a_batch_and_the_report_says_so():
    def attention(x):
        h = x @ weight("w", 3, 2)
        numpyro.deterministic("g", np.tri(len(x)) @ (h @ h.T) @ h)

    _, notes = check(attention, X / 1e4, index=30_000)
    assert "it was run on rows 29,872 to 30,127 alone" in notes


def test_a_model_that_is_tied_to_its_batch_size_runs_whole():
    def model(x):
        numpyro.deterministic("g", x @ weight("w", 3, 20) + np.zeros((500, 1)))

    units, _ = check(model, X[:500], index=9)
    assert z_score(units.ravel() ** 2, np.sum(X[9] ** 2)) < Z


def test_an_mlp_with_a_call_of_its_own_gets_no_shortcut_from_its_fields():
    class Centred(bp.MLP):
        def __call__(self, x, y=None):
            return super().__call__(x - x.mean(0))

    report = bp.check(Centred([2]), X[:4], draws=2000, probe=False, progress=False)
    units = report.idata["prior"]["layer1"].to_numpy()[0, :, 0]
    assert z_score(units.ravel() ** 2, np.sum((X[0] - X[:4].mean(0)) ** 2)) < Z
    law = bp.exact_law(Centred([2]), X[:4], "layer1", index=0)
    assert law.moment(2) == pytest.approx(np.sum((X[0] - X[:4].mean(0)) ** 2))
