import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import bnnprior as bp
from bnnprior.cli.app import app

TABLE = "--data table.csv --target y --drop shop --standardize --widths 1"


@pytest.fixture(autouse=True)
def _workspace(tmp_path, monkeypatch, rng):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(rng.normal(size=(80, 3)), columns=[*"abc"])
    y = 50 + 10 * table["a"] + rng.normal(size=80)
    table.assign(y=y, shop=np.repeat([*"uvwxyz12"], 10)).to_csv("table.csv", index=False)


def run(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)


@pytest.mark.slow
def test_a_fit_is_saved_and_can_be_checked_again():
    result = run(f"fit {TABLE} --prior sinh-arcsinh:1 --no-probe --out fit --json")
    (row,) = json.loads(result.stdout)["posterior_predictive"]
    assert result.exit_code == 0
    assert row["rmse"] == pytest.approx(0.1, rel=0.4)
    assert bp.load_draws("fit/draws.nc")["posterior"]["layer1_weight"].shape == (4, 250, 3, 1)
    check = f"check {TABLE} --prior sinh-arcsinh:1 --no-probe --draws 1000"
    again = run(f"{check} --posterior fit/draws.nc")
    assert again.exit_code == 0
    assert "80 rows, each left out" in again.stdout
    assert "holds a posterior from a fit" in run(f"{check} --out fit").stderr


@pytest.mark.slow
def test_chains_that_did_not_mix_fail_the_command():
    result = run(f"fit {TABLE} --adaptive --draws 32 --warmup 5 --no-probe")
    assert result.exit_code == 1
    assert result.stdout.startswith("No answer")


@pytest.mark.slow
def test_a_comparison_ends_in_which_to_take():
    result = run(
        f"compare {TABLE} --prior normal:0.001 --tuned --fit --splits 2 --groups shop --out c"
    )
    assert result.exit_code == 0
    scores = pd.read_csv("c/scores.csv", index_col="name")
    assert scores.loc["tuned", "held_out"] > scores.loc["as given", "held_out"] + 1
    assert result.stdout.split("\n\n")[-1].startswith(("Take 'tuned'", "'as given', 'tuned' tie"))


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("fit --data table.csv", "needs y"),
        (f"fit {TABLE} --tuned --adaptive", "Leave --tuned out"),
        (f"compare {TABLE} --tuned --splits 3", "Add --fit"),
        (f"compare {TABLE} --tuned --fit --splits random", "in-order"),
        (f"compare {TABLE} --tuned --fit --groups shopp", "shop"),
    ],
)
def test_bad_options_are_refused(line, words):
    result = run(line)
    assert result.exit_code == 2
    assert words in result.stderr
