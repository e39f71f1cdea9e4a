"""A DataFrame reaches the model as a fit would pass it."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from helpers import draw, quick_check, weight

import bnnprior as bp

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame({"age": RNG.normal(size=12), "dose": RNG.normal(size=12), "town": "Ayr"})
FRAME["y"] = FRAME["age"] + RNG.normal(size=12)
NUMBERS = FRAME[["age", "dose"]]


def picking(columns):
    def model(x):
        numpyro.deterministic("g", columns(x) @ weight("w", 2))

    return model


@pytest.mark.parametrize(
    ("columns", "frame"),
    [
        (lambda d: d[["age", "dose"]].to_numpy(), FRAME),
        (lambda d: jnp.stack([d.age.values, d.dose.values], 1), FRAME[["dose", "age"]]),
        (lambda d: d.values, NUMBERS),
        (lambda d: d, NUMBERS),
        (jnp.asarray, NUMBERS),
        (lambda d: np.c_[d[0], d[1]], pd.DataFrame(NUMBERS.to_numpy())),
    ],
    ids=["by name", "by attribute", "its values", "as an array", "converted", "by number"],
)
def test_the_units_are_those_of_the_array(columns, frame):
    expected = draw(picking(lambda x: x), NUMBERS.to_numpy(), draws=5)["g"]
    np.testing.assert_allclose(draw(picking(columns), frame, draws=5)["g"], expected)


def test_a_column_that_is_missing_is_named():
    with pytest.raises((KeyError, TypeError), match="weight"):
        draw(picking(lambda d: d[["age", "weight"]].to_numpy()), FRAME, draws=5)


def regression(data):
    mean = data[["age", "dose"]].to_numpy() @ weight("w", 2, prior=dist.Normal(0, 300))
    numpyro.sample("y", dist.Normal(mean), obs=data["y"].to_numpy())


@pytest.mark.slow
def test_a_frame_that_holds_y_is_checked_tuned_and_scored():
    def of_arrays(x, y):
        regression(pd.DataFrame({"age": x[:, 0], "dose": x[:, 1], "y": y}))

    ours, plain = quick_check(regression, FRAME), quick_check(of_arrays, NUMBERS, FRAME["y"])
    for column in ("evidence", "spread_ratio"):
        assert ours.predictive.loc["y", column] == pytest.approx(plain.predictive.loc["y", column])
    assert bp.tune(regression, FRAME, progress=False).values["w"] < 0.01
    fit = {"posterior": {"w": RNG.normal(size=(200, 2))}, "fit_args": (FRAME[:8],)}
    report = quick_check(regression, FRAME[8:][["y", "dose", "age"]], **fit)
    assert np.isfinite(bp.compare({"fit": report}).scores.loc["fit", "held_out"])


def test_a_gap_in_a_column_that_is_used_is_named():
    with pytest.raises(ValueError, match="finite numbers"):
        quick_check(regression, FRAME.assign(dose=FRAME["dose"].shift()))
