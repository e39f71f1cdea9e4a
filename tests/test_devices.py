"""The compiler's options, several CPU devices in one process, and two processes on loopback."""

import json
import os
import socket
import subprocess
import sys

import jax
import numpy as np
import numpyro.distributions as dist
import pytest

import bnnprior as bp
from bnnprior import devices

MODEL, X = bp.MLP([9, 3], prior=[dist.Laplace(), dist.Normal()]), np.linspace(-1, 2, 30)
CPU = {**os.environ, "JAX_PLATFORMS": "cpu"}
SCRIPT = """
import runpy, sys, jax, numpy as np, bnnprior.tails.chains.unit
bnnprior.tails.chains.unit._SHARED_FROM = 0
if len(sys.argv) > 3:
    address, rank = sys.argv[3:]
    jax.distributed.initialize(address, 2, int(rank), coordinator_bind_address=address)
np.savez(sys.argv[2], **runpy.run_path(sys.argv[1])["results"]())
"""


def test_an_option_that_xla_has_dropped_does_not_stop_a_compilation(monkeypatch):
    monkeypatch.setitem(devices._CPU_OPTIONS, "xla_option_of_another_release", True)
    with jax.default_device("cpu"):
        assert devices.jit(lambda x: 2 * x)(3.0) == 6


def test_an_option_that_xla_knows_reaches_it(monkeypatch, tmp_path):
    monkeypatch.setitem(devices._CPU_OPTIONS, "xla_dump_to", str(tmp_path))

    def doubled(x):
        return 2 * x

    with jax.default_device("cpu"):
        devices.jit(doubled)(3.0)
    assert any(tmp_path.glob("*doubled*"))


def results():
    prior = bp.sample_units(MODEL, X, draws=1001, seed=3, chunk_size=100)["prior"]
    weights = {"layer1_weight": np.arange(7 * 30 * 9.0).reshape(7, 30, 9)}
    posterior = bp.sample_units(MODEL, X, posterior=weights, sites="layer1")["posterior"]
    return {
        "prior": prior["layer2"].to_numpy(),
        "posterior": posterior["layer1"].to_numpy(),
        "beta": bp.probe_tail(MODEL, X, site="layer2").beta,
        "devices": len(json.loads(prior.attrs["bnnprior"])["devices"]),
    }


def run_all(tmp_path, argument_lists, **environment):
    paths = [tmp_path / f"{i}.npz" for i in range(len(argument_lists))]
    processes = [
        subprocess.Popen(
            [sys.executable, "-c", SCRIPT, __file__, path, *rest], env=CPU | environment
        )
        for path, rest in zip(paths, argument_lists, strict=True)
    ]
    try:
        assert [process.wait(300) for process in processes] == [0] * len(paths)
    finally:
        for process in processes:
            process.kill()
    return [dict(np.load(path)) for path in paths]


@pytest.fixture(scope="module")
def on_one():
    return results()


def assert_same(got, on_one, count):
    assert got["devices"] == count
    for group in ("prior", "posterior"):
        np.testing.assert_allclose(got[group], on_one[group], rtol=1e-11, atol=1e-11)
    assert got["beta"] == pytest.approx(2 / 3, rel=0.02)


@pytest.mark.slow
def test_three_devices_give_the_draws_of_one(tmp_path, on_one):
    (got,) = run_all(tmp_path, [[]], JAX_NUM_CPU_DEVICES="3")
    assert_same(got, on_one, 3)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="JAX has no CPU collectives there")
def test_two_processes_each_get_the_draws_of_one(tmp_path, on_one):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    for got in run_all(tmp_path, [[address, "0"], [address, "1"]]):
        assert_same(got, on_one, 2)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="JAX has no CPU collectives there")
def test_the_command_joins_a_job_and_the_first_task_alone_prints():
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    job = {"SLURM_JOB_ID": "1", "SLURM_STEP_NODELIST": "127.0.0.1", "SLURM_NTASKS": "2"}
    job |= dict.fromkeys(["JAX_COORDINATOR_ADDRESS", "JAX_COORDINATOR_BIND_ADDRESS"], address)
    command = "-m bnnprior check --widths 3 --draws 2000 --distributed --json".split()
    tasks = [
        subprocess.Popen(
            [sys.executable, *command],
            env=CPU | job | {"SLURM_PROCID": rank, "SLURM_LOCALID": rank},
            stdout=subprocess.PIPE,
        )
        for rank in "01"
    ]
    try:
        first, second = (task.communicate(timeout=300)[0] for task in tasks)
    finally:
        for task in tasks:
            task.kill()
    assert (json.loads(first)["sites"][0]["verdict"], second) == ("agrees", b"")
