import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT
from typer.testing import CliRunner

import bnnprior as bp
from bnnprior.cli.app import app

SMALL = ["--data", "x.csv", "--draws", "2000", "--no-probe"]


@pytest.fixture(autouse=True)
def _workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    files = {
        "x.csv": "a,b,c\n1,2,3.5\n0,0,0\n",
        "text.csv": "a,b\n1,2.5\n3,cat\n",
        "cut.nc": "\x89HDF",
        "broken.py": "import missing_module\n",
        "script.py": "raise SystemExit(1)\n",
        "deep.py": "import bnnprior as bp\ndef model(x, y, depth):\n    bp.MLP([2] * depth)(x)\n",
        "plain.py": "def model(x):\n    print('hello')\ndef fails(x):\n    return x @ x\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text, "utf-8")
    np.save("cut.npy", np.ones(1000))
    (tmp_path / "cut.npy").write_bytes((tmp_path / "cut.npy").read_bytes()[:500])


def run(*args):
    return CliRunner().invoke(app, list(args), catch_exceptions=False)


def table(*args):
    result = run(*args, "--json")
    assert result.exit_code == 0, result.stderr
    rows = json.loads(result.stdout, parse_constant=pytest.fail)["sites"]
    return {column: [row[column] for row in rows] for column in rows[0]}


@pytest.mark.slow
@pytest.mark.arviz
def test_check_writes_what_estimate_reads(tmp_path):
    checked = table("check", "--draws", "2e4", "--no-probe", "--out", "new/results")
    assert checked["theory"] == [2, 1, 2 / 3, 1 / 2]
    figures = ["slopes", "weibull", "depth", "densities", "survival", "moments", "threshold"]
    figures += ["scales", "shares"]
    expected = {
        "layers.csv",
        "table.csv",
        "draws.nc",
        "report.html",
        *(f"{f}.{kind}" for f in figures for kind in ("png", "pdf")),
    }
    assert {path.name for path in (tmp_path / "new/results").iterdir()} == expected
    assert table("estimate", "new/results/draws.nc")["fitted"] == checked["fitted"]


def test_network_options_and_strict_json():
    got = table(
        *("check", *SMALL, "--widths", "3,3", "--prior", "gennorm:0.8,Laplace:2", "--post"),
        *("--activation", "tanh", "--scaling", "he", "--bias", "none,dweibull:0.5:0.1"),
    )
    assert got["theory"] == [0.8, "inf", 0.5, "inf"]
    assert got["visible"] == [None] * 4


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "theory"),
    [
        ("paper_mlp.py", [2, 1, 2 / 3, 0.5]),
        ("mixed_priors.py", [2, 2 / 3, 4 / 11]),
        ("by_hand.py", [2, 1]),
        ("biases.py", [1, 2 / 3, 1 / 2]),
        ("correlated_convnet.py", [2, 1, 2 / 3]),
        ("residual.py", [2, 2 / 3, 2 / 5]),
        ("residual.py:normalised", [2, 1, 1]),
        ("transformer.py", [2, 1, 1, 2]),
        ("horseshoe.py", [0, 2]),
        ("learned_scales.py", [1, 1 / 2, 0]),
        ("flax_module.py", [1, 1 / 2, 1]),
        ("lstm.py", [2]),  # its state is float32
    ],
)
def test_ready_models(file, theory):
    got = table("check", "--draws", "200", "--no-probe", "--model", f"{ROOT}/models/{file}")
    assert got["theory"] == pytest.approx(theory)
    assert set(got["status"]) == {"exact"} or file == "transformer.py"


def test_all_sites():
    Path("logits.py").write_text(
        "import numpyro, numpyro.distributions as dist\n"
        "def model(x):\n"
        "    w, v = (numpyro.sample(n, dist.Normal().expand([3, 3]).to_event()) for n in 'wv')\n"
        "    numpyro.deterministic('logits', abs(x @ w) @ v)\n",
        "utf-8",
    )
    got = table("check", *SMALL, "--model", "logits.py", "--sites", "all")
    assert (got["site"], got["theory"]) == (["w_units", "logits"], [2, 1])


def test_a_models_other_arguments():
    got = table("check", *SMALL, "--model", "deep.py", "--arg", "y=None", "--arg", "depth = 3")
    assert got["theory"] == [2, 1, 2 / 3]


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "flax", None)
    result = run("check", "--model", f"{ROOT}/models/flax_module.py")
    assert (result.exit_code, 'pip install "bnnprior[flax]"' in result.stderr) == (2, True)


def test_distributed_outside_a_job_says_how_to_start_one(monkeypatch):
    def no_job():
        raise ValueError("coordinator_address should be defined.")

    monkeypatch.setattr("jax.distributed.initialize", no_job)
    result = run("check", "--distributed")
    assert (result.exit_code, "srun or mpirun" in result.stderr) == (2, True)


MISDECLARED = """
import numpyro.distributions as dist, bnnprior as bp
class Mine(dist.Laplace): pass
bp.tail_of.register(Mine, lambda _: bp.Tail(2.0))
model = bp.MLP([2], prior=Mine())
"""


@pytest.mark.slow
def test_a_wrongly_registered_beta_disagrees_with_status_1(tmp_path):
    (tmp_path / "mine.py").write_text(MISDECLARED, "utf-8")
    result = run("check", *SMALL, "--probe", "--model", "mine.py", "--json")
    (row,) = json.loads(result.stdout)["sites"]
    assert (result.exit_code, row["verdict"], row["theory"]) == (1, "disagrees", 2)
    assert row["probe"] == pytest.approx(1, rel=0.02)


@pytest.mark.slow
def test_check_runs_what_design_prints(tmp_path):
    arguments = ["design", "--widths", "8,8,1", "--kurtosis", "12", "--data", "x.csv"]
    code = run(*arguments).stdout
    (tmp_path / "designed.py").write_text(code, "utf-8")
    options = code.split("As options of bnnprior check:")[1].splitlines()[0].split()
    for network in (["--model", "designed.py"], options):
        checked = table("check", *SMALL, *network)
        assert checked["kurtosis"][-1] == pytest.approx(12, rel=0.002)  # four printed figures
    assert table(*arguments)["variance"] == pytest.approx([1, 1, 1])


def test_estimate_reads_arrays_and_columns():
    draws = np.random.default_rng(0).laplace(size=(2, 1000))
    np.save("draws.npy", draws)
    assert table("estimate", "draws.npy")["fitted"] == [bp.estimate_tail(draws).beta]
    np.save("column.npy", draws.reshape(-1, 1))
    assert table("estimate", "column.npy")["fitted"] == [bp.estimate_tail(draws).beta]
    pd.DataFrame({"draw": draws[0], "b": draws[1]}).to_csv("draws.csv")
    got = table("estimate", "draws.csv", "--method", "girard", "--side", "left")
    assert got["site"] == ["draw", "b"]
    assert got["fitted"] == pytest.approx(
        [bp.estimate_tail(d, method="girard", side="left").beta for d in draws]
    )


@pytest.mark.parametrize(
    "line",
    [
        "estimate",
        "design --beta 1 --widths 2 --data",
        "check --widths 2 --draws 200 --no-probe --data",
    ],
)
def test_json_carries_the_notes(line):
    pd.DataFrame({"a": np.random.default_rng(0).normal(size=500)}).to_csv(
        "n.csv.gz", index_label="id"
    )
    on_id = "row counters, yet were read as data: 'id'" if line == "estimate" else "id (a key)"
    assert on_id in table(*line.split(), "n.csv.gz")["notes"][0]


def test_a_site_may_have_a_comma_in_its_brackets():
    weights = np.random.default_rng(0).laplace(size=(20, 20))
    np.savez("net.npz", **dict.fromkeys(["w[0,1]", "a", "b"], weights.astype("bfloat16")))
    assert table("estimate", "net.npz", "--sites", "w[0,1], b")["site"] == ["w[0,1]", "b"]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("check --prior gennorm:0", "beta of gennorm must be a positive number"),
        ("check --prior gennorm", "gennorm:BETA"),
        ("check --prior laplce", "Did you mean 'laplace'"),
        ("check --prior normal,laplace", "2 distributions, but there are 4 layers"),
        ("check --prior cauchy --scaling he", "finite variance"),
        ("check --activation softpuls", "Did you mean 'softplus'"),
        ("check --widths 4,x", "whole numbers"),
        ("check --sites layer5", "Unknown site 'layer5'"),
        ("check --draws 20", "Too few draws"),
        ("check --draws 1e12", "Reduce the draws"),
        ("check --rows 1", "Add --data"),
        ("check --data text.csv", "line 3, column 'b' holds 'cat'"),
        ("check --data x.csv --rows 1", "all zeros"),
        ("check --data x.csv --rows 2", "has 2 rows"),
        ("check --data x.csv --columns a,d", "Unknown column 'd'"),
        ("check --data missing.csv", "missing.csv: No such file"),
        ("check --data cut.npy", "truncated"),
        ("check --data x.ods", "Unknown file type"),
        ("check --draws 1e12 --out x.csv/results", "Cannot write to the output folder"),
        ("check --model missing.py", "no model file"),
        ("check --model broken.py", "line 1, failed to import: ModuleNotFoundError"),
        ("check --model script.py", "line 1, failed to import: SystemExit"),
        ("check --data x.csv --separator comma", "Unknown separator"),
        ("check --data x.npy.gz", "Unknown file type '.npy.gz'"),
        ("check --model plain.py:modle", "Did you mean 'model'"),
        ("check --model plain.py", "no deterministic site"),
        ("check --model plain.py:fails --data x.csv", "line 4, failed on an input of shape (2, 3)"),
        ("check --model plain.py --widths 3", "cannot go with"),
        ("check --model deep.py", "other arguments with --arg"),
        ("check --model deep.py --arg depth=three", "with a Python value"),
        ("check --arg depth=3", "Add --model"),
        ("design", "Give one target"),
        ("design --beta 20", "from 0.025 to 12.5"),
        ("design --beta 1 --data x.csv --rows 1", "all zeros"),
        ("estimate cut.nc", "truncated"),
        ("estimate x.csv", "Too few draws"),
    ],
)
def test_bad_input_gets_a_message_and_status_2(args, message):
    result = run(*args.split())
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


@pytest.mark.parametrize("flags", [[], ["--explain"]])
def test_advice_is_printed_once_and_before_the_tails_are_known(flags, monkeypatch):
    command = ["check", *SMALL, "--prior", "normal:30", "--bias", "normal", *flags]
    whole = run(*command).stdout
    assert whole.count("\nAdvice\n") == 1

    def fail(*_, **__):
        raise ValueError("no tails")

    monkeypatch.setattr("bnnprior.analysis.site_tails.draw_labelled", fail)
    early = run(*command).stdout
    assert "[exploding]" in early
    assert whole.startswith(early)
