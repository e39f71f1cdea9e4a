import os
import runpy
import shutil
import subprocess
import sys

import jax
import numpy as np
import pandas as pd
import pytest
from numpyro import handlers
from numpyro.infer import MCMC, NUTS
from typer.testing import CliRunner

import bnnprior as bp
from bnnprior.cli.app import app

MODEL = """
import numpyro, numpyro.distributions as dist
def model(x, y=None, *, width):
    '''A docstring with \\\\ and β.'''
    w = numpyro.sample("w", dist.Normal(0, 9).expand([x.shape[1], width]).to_event(2))
    numpyro.sample("y", dist.Normal((x @ w).sum(1), 0.1), obs=y)
"""
HOSTILE = "größe\"'); raise SystemExit #\\"


@pytest.fixture
def table(tmp_path, monkeypatch, rng):
    (tmp_path / "made").mkdir()
    monkeypatch.chdir(tmp_path / "made")
    size, is_south = rng.normal(80, 20, 40), np.arange(40) % 2
    price = 1000 + 10 * size + 300 * is_south
    table = pd.DataFrame({HOSTILE: size, "region": np.array(["'''", "süd"])[is_south]})
    table = table.assign(price=[f"${each:,.2f}" for each in price])
    table.to_csv("t.csv", index=False)
    (tmp_path / "made/mine.py").write_text(MODEL, "utf-8")
    return table


@pytest.mark.slow
def test_the_file_is_the_whole_tuned_model_wherever_it_runs(table, tmp_path, monkeypatch):
    line = "tune --model mine.py --arg width=3 --data t.csv --target price --standardize"
    command = [sys.executable, "-m", "bnnprior", *line.split()]
    narrow = os.environ | {"PYTHONIOENCODING": "ascii"}
    printed = subprocess.run(command, capture_output=True, check=True, env=narrow).stdout
    monkeypatch.chdir(tmp_path)
    shutil.rmtree("made")
    (tmp_path / "tuned.py").write_bytes(printed)
    assert "süd" in printed.decode("utf-8")

    tuned = runpy.run_path("tuned.py")
    model, encoding = tuned["model"], tuned["encoding"]
    prior = handlers.trace(handlers.seed(model, 0)).get_trace(table)["w"]
    assert prior["value"].shape == (2, 3)
    assert prior["fn"].variance.max() < 3**2

    mcmc = MCMC(NUTS(model), num_warmup=200, num_samples=200, progress_bar=False)
    mcmc.run(jax.random.key(0), table, table["price"])
    new = pd.DataFrame({"region": ["SÜD"], HOSTILE: [100]})
    predicted = encoding.raw_y(encoding.x(new) @ mcmc.get_samples()["w"].sum(2).mean(0))
    # y has no noise, so the fit errs by less than the noise that the model assumes.
    assert predicted == pytest.approx([2300], abs=0.1 * encoding.y_scale)

    table.to_csv("again.csv", index=False)
    line = "check --model tuned.py --data again.csv --target price --draws 1000 --no-probe --json"
    plain, repeated = (
        CliRunner().invoke(app, f"{line} {o}".split()) for o in ("", "--standardize")
    )
    assert (plain.exit_code, plain.stdout) == (0, repeated.stdout)
    assert "too_wide" not in plain.stdout


def test_a_model_from_source_leaves_the_process_as_it_was(tmp_path):
    (tmp_path / "sizes_beside.py").write_text("WIDTH = 3")
    source = "from sizes_beside import WIDTH\ndef net(x, n=0): return x * n * WIDTH"
    before = list(sys.path), os.getcwd()
    where = {"path": str(tmp_path / "m.py"), "folder": str(tmp_path)}
    model = bp.model_from_source(source, "net", defaults={"n": 2}, **where)
    assert (model(1), model(1, 5), model(1, n=7)) == (6, 15, 21)
    assert (sys.path, os.getcwd()) == before
