import json
import runpy

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import bnnprior as bp
from bnnprior.cli.app import app

QUICK = "--draws 1000 --no-probe"
COLUMN_MODEL = """
import numpyro, numpyro.distributions as dist
def model(x, y=None, scale=1.0):
    assert y is None or y.shape == (len(x), 1)
    w = numpyro.sample("w", dist.Normal(0, scale).expand([x.shape[1], 1]).to_event(2))
    numpyro.sample("y", dist.Normal(x @ w, 0.1), obs=y)
def blind(x):
    numpyro.deterministic("g", x @ numpyro.sample("w", dist.Normal().expand([2]).to_event(1)))
"""


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"age": rng.normal(50, 9, 30), "pay": rng.normal(3e4, 5e3, 30)})
    frame.assign(kind=["oak", "Elm", " ash"] * 10).to_csv("trees.csv", index=False)
    frame.assign(price=rng.normal(200, 40, 30)).to_csv("prices.csv", index=False)
    (tmp_path / "mine.py").write_text(COLUMN_MODEL)
    return frame


def run(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)


def as_json(line):
    result = run(f"{line} --json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout, parse_constant=pytest.fail)


@pytest.mark.slow
def test_raw_columns_are_named_and_standardize_mends_them():
    line = f"check --data trees.csv --target KIND --scaling he {QUICK}"
    raw = as_json(line)
    assert raw["advice"][0]["code"] == "overconfident"
    assert "'pay'" in raw["advice"][0]["message"]
    assert "For the rest, 'bnnprior tune' rescales" in raw["advice"][0]["message"]
    assert "from 0, are ash, Elm, oak" in raw["sites"][0]["notes"]
    mended = as_json(f"{line} --standardize")
    assert mended["advice"] == []
    assert 1 / 3 < mended["predictive"][0]["confidence"] < 0.8


@pytest.mark.slow
def test_y_is_standardised_and_gets_the_models_shape():
    result = run(
        f"check --model mine.py --data prices.csv --target price --standardize {QUICK} --out r"
    )
    assert "--no-draws leaves it out" in result.stderr
    y = bp.load_draws("r/draws.nc")["observed_data"]["y"].to_numpy()
    assert (y.shape, y.mean(), y.std()) == ((30, 1), pytest.approx(0), pytest.approx(1))


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        "--widths 8,1 --bias normal:0.1 --prior laplace --noise 0.5",
        pytest.param("--model mine.py", marks=pytest.mark.slow),
        pytest.param(
            "--model mine.py --over scale=0.01:9 --wish y:spread_ratio=1", marks=pytest.mark.slow
        ),
    ],
)
def test_tune_prints_a_file_that_check_runs(options, tmp_path):
    data = "--data prices.csv --target price --standardize"
    (tmp_path / "tuned.py").write_text(
        run(f"tune {options} {data} --scale-one --draws 2000").stdout, "utf-8"
    )
    assert callable(runpy.run_path("tuned.py")["model"])
    (row,) = as_json(f"check --model tuned.py {data} --draws 2000 --no-probe")["predictive"]
    # Two samples of 2,000 draws, each with a relative error of at most 1.17 / √2000.
    assert row["spread_ratio"] == pytest.approx(1, rel=4.4 * 1.17 * np.sqrt(2 / 2000))


@pytest.mark.slow
def test_compare_names_its_candidates_by_what_differs(tmp_path):
    line = "compare --widths 4,3 --prior normal --prior laplace --scaling he --data trees.csv"
    rows = as_json(f"{line} --target kind --standardize {QUICK} --out r")["sites"]
    theory = {row["name"]: row["theory"] for row in rows if row["site"] == "layer2"}
    assert theory == {"normal": 1, "laplace": 0.5}
    assert (tmp_path / "r/comparison.html").exists()


@pytest.mark.slow
def test_each_repeated_width_is_a_candidate():
    rows = as_json(f"compare --widths 4,1 --widths 4,4,1 --data prices.csv {QUICK}")["sites"]
    assert {row["name"]: row["theory"] for row in rows} == {"4,1": 1, "4,4,1": pytest.approx(2 / 3)}


@pytest.mark.slow
def test_the_bundled_table_gets_advice():
    found = as_json(f"check --data example:diabetes --target progression --standardize {QUICK}")
    assert found["advice"][0]["code"] == "too_wide"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("check --data trees.csv --target knd", "Did you mean 'kind'"),
        ("check --target kind", "Add --data"),
        ("check --data example:trees", "no example 'trees'. Choose from: diabetes"),
        ("check --standardize", "needs --data"),
        ("check --data trees.csv --target kind --model mine.py", "3 classes (ash, Elm, oak)"),
        ("check --data trees.csv --target kind --widths 4,2", "but the model has 2"),
        ("check --data prices.csv --target price --model mine.py:blind", "second argument"),
        ("check --data prices.csv --target price --likelihood classification", "classes"),
        ("tune --data prices.csv --target price --wish y=3", "SITE:COLUMN=VALUE"),
        ("tune --data prices.csv --target price --wish y:widht=3", "Unknown column"),
        ("tune --model mine.py --data prices.csv --over scale=3", "NAME=LOW:HIGH"),
        ("compare --data prices.csv --prior normal", "two different candidates"),
        ("check --widths 4,4 --widths 8,8", "takes one value, and was given 2 times"),
        ("compare --prior normal --prior laplace --noise 1 --noise 2", "takes one value"),
        ("check --widths 100000,100000,1 --prior laplace", "The network is too large"),
        ("tune --widths 100000,100000,1 --prior laplace", "The network is too large"),
    ],
)
def test_bad_input_names_its_cause(line, cause):
    result = run(line)
    assert (result.exit_code, cause in result.stderr) == (2, True), result.stderr
