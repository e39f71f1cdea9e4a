"""How the process ends when its surroundings fail."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest

from bnnprior.cli.app import main

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="it needs POSIX pipes and signals")


def command(line, setup=""):
    return [sys.executable, "-c", f"{setup}\nfrom bnnprior.cli import main; main()", *line.split()]


@pytest.fixture(autouse=True)
def _workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


@pytest.mark.parametrize(
    ("line", "stream"), [("--help", "stdout"), ("--version", "stdout"), ("--unknown", "stderr")]
)
def test_a_closed_pipe_is_no_verdict(line, stream, closed_pipe):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, stream: closed_pipe}
    result = subprocess.run(command(line), **streams)
    assert (result.returncode, result.stdout or result.stderr or b"") == (141, b"")


@pytest.mark.slow
def test_a_closed_pipe_keeps_the_results(closed_pipe, tmp_path):
    np.save("x.npy", np.random.default_rng(0).laplace(size=2000))
    result = subprocess.run(
        command("estimate x.npy --out o"), stdout=closed_pipe, stderr=closed_pipe
    )
    assert (result.returncode, (tmp_path / "o/report.html").exists()) == (141, True)


@pytest.mark.parametrize("error", [RuntimeError, EOFError])
def test_a_crash_is_no_verdict(error, monkeypatch, capsys):
    def crash(*_, **__):
        raise error("unforeseen")

    monkeypatch.setattr("bnnprior.cli.commands.estimate", crash)
    monkeypatch.setattr("sys.argv", ["bnnprior", "estimate", "x.npy"])
    with pytest.raises(SystemExit) as ended:
        main()
    assert (ended.value.code, "unforeseen" in capsys.readouterr().err) == (3, True)


FULL_DISK = """
import resource, numpy as np, xarray as xr
from bnnprior.inference_data import save_draws
draws = xr.DataTree.from_dict({"prior": xr.Dataset({"a": ("draw", np.ones(50_000))})})
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
try:
    save_draws(draws, "draws.nc")
except OSError as error:
    print(error)
"""


def test_a_full_disk_is_an_error_and_keeps_the_old_file(tmp_path):
    (tmp_path / "draws.nc").write_text("old")
    result = subprocess.run([sys.executable, "-c", FULL_DISK], capture_output=True, text=True)
    assert (result.returncode, "no file was changed" in result.stdout) == (0, True)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("draws.nc", "old")]


# A child inherits an ignored SIGINT, as a background job has it, and a blocked one.
AS_AT_A_TERMINAL = """
import signal, sys
sys.stderr.isatty = lambda: True
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
"""


@pytest.mark.slow
def test_ctrl_c_stops_a_long_run_and_keeps_the_old_files(tmp_path):
    (tmp_path / "table.csv").write_text("old")
    line = "check --widths 300,300,300 --prior laplace --draws 1e6 --out ."
    with subprocess.Popen(command(line, AS_AT_A_TERMINAL), stderr=subprocess.PIPE) as process:
        try:
            shown = b""
            while b"draw/s" not in shown:
                shown += (more := process.stderr.read1())
                assert more, shown
            process.send_signal(signal.SIGINT)
            assert b"Traceback" not in process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert process.returncode == 130
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("table.csv", "old")]


@pytest.mark.slow
def test_a_reader_that_leaves_after_the_advice_changes_no_status():
    with subprocess.Popen(
        command("check --widths 2 --draws 1000"), stdout=subprocess.PIPE
    ) as process:
        assert b"prior draws" in process.stdout.readline()
        process.stdout.close()
    assert process.returncode == 0
