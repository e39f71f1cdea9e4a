import pickle

import numpy as np
import pandas as pd
import pytest
from numpyro.infer.util import log_density
from scipy import stats

import bnnprior as bp

ENCODING = bp.Encoding(
    inputs=[
        bp.NumberColumn("Age", fill=30.0),
        bp.WordColumn("region", ("north", "Süd", "west")),
        bp.DateColumn("day", origin="2024-01-01", order="day-first"),
    ],
    marked=["Age"],
    target=[bp.NumberColumn("price", unit="$")],
    x_centre=[30, 0, 0, 0, 0, 0],
    x_scale=[10, 1, 1, 1, 1, 1],
    y_centre=100,
    y_scale=50,
)
RAW = pd.DataFrame(
    {
        "day": ["02/01/2024", "01/02/2024", "2024-01-01"],
        "price": ["$150", "$75.00", "$100"],
        "age ": [40, None, 25],
        "REGION": [" SU\u0308D", "east", "North"],
    }
)
X = [[1, 0, 1, 0, 1, 0], [0, 0, 0, 0, 31, 1], [-0.5, 1, 0, 0, 0, 0]]
Y = [1, -0.5, 0]
MODEL = bp.with_encoding(bp.MLP([1], likelihood="regression"), ENCODING)


def test_columns_are_found_by_name_and_encoded_as_declared():
    assert ENCODING.x(RAW).tolist() == X
    assert ENCODING.y(RAW["price"]).tolist() == Y
    assert ENCODING.raw_y(Y).tolist() == [150, 75, 100]
    assert ENCODING.labels[:2] + ENCODING.labels[-1:] == ["Age", "region=north", "Age is a gap"]


def test_a_missing_column_is_named():
    with pytest.raises(ValueError, match=r"lacks the training columns \['region'\]"):
        ENCODING.x(RAW.drop(columns="REGION"))


def test_classes_go_both_ways_and_a_new_one_is_refused():
    encoding = bp.Encoding(target=[bp.WordColumn("kind", ("-1", "1"))])
    assert encoding.y([1.0, -1.0]).tolist() == [1, 0]
    assert encoding.raw_y([1, 0]).tolist() == ["1", "-1"]
    with pytest.raises(ValueError, match="holds '0', which is not one of the classes"):
        encoding.y([1, 0])


@pytest.mark.parametrize("data", [(RAW, RAW["price"]), (np.array(X), np.array(Y))])
def test_the_model_takes_raw_frames_and_encoded_arrays_alike(data, rng):
    weight = rng.normal(size=(6, 1))
    expected = stats.norm.logpdf(weight).sum() + stats.norm.logpdf(Y, X @ weight[:, 0]).sum()
    model = pickle.loads(pickle.dumps(MODEL))
    density, _ = log_density(model, data, {}, {"layer1_weight": weight})
    assert density == pytest.approx(expected, rel=1e-5)


def test_rows_without_y_are_left_out_aloud():
    with pytest.warns(UserWarning, match="without y were left out: 1"):
        _, trace = log_density(
            MODEL, (RAW, ["$150", "", "$100"]), {}, {"layer1_weight": np.ones((6, 1))}
        )
    assert trace["y"]["value"].tolist() == [1, 0]


def test_a_raw_array_is_not_taken_for_a_standardised_one(rng):
    encoding = bp.Encoding(x_centre=[50.0, 3e4], x_scale=[9.0, 5e3])
    model, x = bp.with_encoding(bp.MLP([1]), encoding), rng.normal([50, 3e4], [9, 5e3], (40, 2))
    with pytest.raises(ValueError, match="means and spreads of the raw data"):
        log_density(model, (x,), {}, {"layer1_weight": np.ones((2, 1))})


@pytest.mark.parametrize(
    ("column", "same", "other"),
    [
        (bp.NumberColumn("c", 0.1, "%"), [0.12, 0.3], [12, 30]),
        (bp.NumberColumn("c", 0.0, "%"), ["12%", "0%"], ["12", "0"]),
        (bp.NumberColumn("c", 10.0), [12, 30], ["12%", "30%"]),
        (bp.NumberColumn("c", 1500.0, decimal=","), [1100.5, 950], [1.1, 2.137]),
    ],
)
def test_numbers_in_other_terms_than_the_training_rows_are_refused(column, same, other):
    encoding = bp.Encoding([column])
    assert encoding.x(pd.DataFrame({"c": same})).shape == (2, 1)
    with pytest.raises(ValueError, match="times as large as in the training rows"):
        encoding.x(pd.DataFrame({"c": other}))
