"""A model that standardises over its rows is the same function at inputs of our own."""

import jax.numpy as jnp
import numpy as np
import numpyro
import pytest
from helpers import quick_check, weight

X = np.random.default_rng(0).normal(3, 2, (30, 1)) ** 2
FIT = {"w": np.random.default_rng(1).uniform(1, 2, (2, 100, 1))}
WAYS = {
    "in NumPy": lambda x, w: (x - x.mean(0)) / x.std(0) @ w,
    "its units": lambda x, w: (x @ w - jnp.mean(x @ w)) / jnp.std(x @ w) * w[0],
}


@pytest.mark.slow
@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
def test_the_line_has_the_datas_statistics_and_nothing_is_run_away_from_them(way):
    report = quick_check(
        lambda x: numpyro.deterministic("f", way(x, weight("w", 1))), X, posterior=FIT
    )
    line = report.survey.line
    ratios = line.values / ((line.positions - X.mean()) / X.std())
    np.testing.assert_allclose(ratios, ratios[:, :1] + 0 * ratios)
    assert "away" not in report.movement.index.get_level_values("inputs")
    assert "mixes its rows" in str(report)
