"""No input is overwritten, and no failure leaves half a result."""

import errno
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from typer.testing import CliRunner

import bnnprior as bp
from bnnprior.cli.app import app
from bnnprior.files import write_files
from bnnprior.inference_data import container

WEIGHTS = np.random.default_rng(0).normal(size=(2, 100, 1, 1))
FIT = xr.Dataset({"layer1_weight": (("chain", "draw", "in", "out"), WEIGHTS)})


@pytest.fixture(autouse=True)
def _workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("o").mkdir()


@pytest.fixture(scope="module")
def report():
    options = {"draws": 1000, "probe": False, "progress": False}
    return bp.check(bp.MLP([1]), [1.0], posterior=FIT, **options)


@pytest.fixture
def _one_figure(monkeypatch):
    monkeypatch.setattr("bnnprior.render.plots.overview._PLOTS", {})  # the posterior's stays


def run(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)


def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


LINKS = {
    "the same name": None,
    "a link to the output": lambda: os.symlink("o/table.csv", "input"),
    "a link from the output": lambda: (
        os.rename("o/table.csv", "input"),
        os.symlink("../input", "o/table.csv"),
    ),
    "a hard link": lambda: os.link("o/table.csv", "input"),
}


@pytest.mark.parametrize("link", LINKS.values(), ids=LINKS)
@pytest.mark.parametrize(
    "line",
    [
        "estimate {}",
        "check --data {}",
        "check --posterior {}",
        "check --fit-data {}",
        "check --model {}:net",
        "check --model m.py --arg path='{}'",
    ],
)
def test_an_input_is_refused_as_an_output_before_it_is_read(line, link):
    Path("o/table.csv").write_text("unreadable")
    if link:
        link()
    before, name = contents(), "input" if link else "o/table.csv"
    result = run(f"{line.format(name)} --out o/../o")
    assert (result.exit_code, contents()) == (2, before)
    assert f"would overwrite the input {name}" in result.stderr


@pytest.mark.arviz
def test_a_fit_is_never_replaced_by_a_reports_draws(report):
    bp.save_draws(container({"posterior": FIT}), "o/draws.nc")
    before = contents()
    assert "overwrite the input" in run("check --posterior o/draws.nc --out o").stderr
    assert "holds a posterior" in run("check --draws 1e12 --out o").stderr
    with pytest.raises(ValueError, match="holds a posterior"):
        report.save("o")
    assert contents() == before


@pytest.mark.slow
@pytest.mark.arviz
@pytest.mark.usefixtures("_one_figure")
def test_a_report_replaces_a_report_unless_it_was_made_from_it(report):
    Path("o/draws.nc").write_text("damaged")
    report.save("o")
    replace(report, title="Second").save("o")
    assert "Second" in Path("o/report.html").read_text("utf-8")
    with pytest.raises(ValueError, match="overwrite the input"):
        replace(report, sources=(Path("o/draws.nc"),)).save("o")
    draws = Path("o/draws.nc").read_bytes()
    result = run("estimate o/draws.nc --out o")  # it writes no draws
    assert (result.exit_code, Path("o/draws.nc").read_bytes()) == (0, draws)
    left = set(result.stderr.split("no part of them: ")[1].strip().rstrip(".").split(", "))
    assert {"posterior_table.csv", "layers.csv", "draws.nc", "scales.png"} <= left
    assert "report.html" not in left


def test_a_folder_in_a_files_place_is_refused_before_any_work():
    Path("o/slopes.pdf").mkdir()
    assert "slopes.pdf: it exists and is no plain file" in run("check --draws 1e12 --out o").stderr


def test_a_figure_that_fails_changes_no_file(report, monkeypatch):
    def interrupted(*_, **__):
        raise KeyboardInterrupt

    Path("o/table.csv").write_text("old")
    before = contents()
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", interrupted)
    with pytest.raises(KeyboardInterrupt):
        report.save("o")
    assert contents() == before


@pytest.mark.parametrize("hard_links", [True, False])
@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space")])
@pytest.mark.parametrize("call", ["fsync", "replace"])
@pytest.mark.parametrize("step", range(3))
def test_a_failure_at_any_step_leaves_the_old_files(step, call, error, hard_links, monkeypatch):
    real, steps = getattr(os, call), iter(range(9))

    def failing(*args):
        real(*args)
        if next(steps) == step:
            raise error

    def no_link(*_):
        raise OSError(errno.EPERM, "No hard links here")

    Path("o/a").write_text("old a")
    Path("o/c").write_text("old c")
    before = contents()
    monkeypatch.setattr(os, call, failing)
    if not hard_links:
        monkeypatch.setattr(os, "link", no_link)
    with pytest.raises(type(error)):
        write_files({Path("o", name): b"new" for name in "abc"})
    assert contents() == before


def test_a_replaced_file_keeps_its_mode_and_a_link_stays_a_link():
    Path("kept").write_text("old")
    Path("kept").chmod(0o640)
    Path("o/a").symlink_to("../kept")
    write_files({Path("o/a"): b"new"})
    assert Path("o/a").is_symlink()
    assert (Path("kept").read_text(), Path("kept").stat().st_mode & 0o777) == ("new", 0o640)
