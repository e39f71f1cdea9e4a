import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from bnnprior.cli.app import app

FIT = "--posterior fit.npz --fit-data train.csv --target Y"
LINEAR = "--widths 1 --prior laplace --draws 2000"
RNG = np.random.default_rng(0)
X, W = RNG.normal(size=(20, 3)), RNG.normal(size=(2, 600, 3, 1))


@pytest.fixture(autouse=True)
def _workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    table = pd.DataFrame(X, columns=["a", "b", "c"])
    table.insert(1, "y", (X[:, 0] > 0) * 1)
    table.to_csv("train.csv", index=False)
    np.savez("fit.npz", layer1_weight=W)
    (tmp_path / "own.py").write_text(
        "import numpyro, numpyro.distributions as dist, bnnprior as bp\n"
        "def model(x, y):\n"
        "    g = bp.dense('layer1', x, 1, prior=dist.Laplace())\n"
        "    numpyro.sample('y', dist.Categorical(logits=g * np.arange(2)), obs=y)\n"
        "import numpy as np\n"
    )


def run(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)


@pytest.mark.slow
def test_a_saved_posterior_with_its_training_data():
    result = run(f"check {LINEAR} --likelihood regression --noise 0.5 {FIT} --rows 3 --json")
    (before,), (after,) = json.loads(result.stdout).values()
    assert before["probe"] == pytest.approx(1, rel=0.03)
    assert after["probe"] == pytest.approx(2, rel=0.03)
    assert after["median"] == pytest.approx(np.median(X[3] @ W))


@pytest.mark.slow
def test_data_with_a_target_are_the_training_data():
    fit = FIT.replace("--fit-data", "--data")
    result = run(f"check {LINEAR} --likelihood regression --noise 0.5 {fit} --json")
    (after,) = json.loads(result.stdout)["posterior_sites"]
    assert after["probe"] == pytest.approx(2, rel=0.03)


@pytest.mark.slow
def test_a_model_file_gets_the_classes_as_its_second_argument():
    result = run(f"check --model own.py --arg y=None {FIT} --draws 2000 --no-probe --json")
    (after,) = json.loads(result.stdout)["posterior_sites"]
    # A large logit costs the likelihood at most linearly, as it does the Laplace prior.
    assert (after["theory"], after["status"]) == (1, "exact")


@pytest.mark.slow
def test_new_inputs_may_have_the_columns_of_the_fit_in_any_order():
    pd.DataFrame(X[:2, ::-1], columns=["C", "b", "a"]).to_csv("new.csv", index=False)
    line = f"check {LINEAR} --likelihood regression {FIT} --data new.csv --no-probe --json"
    for options in ("", "--columns a,b,c"):
        (after,) = json.loads(run(f"{line} {options}").stdout)["posterior_sites"]
        assert after["median"] == pytest.approx(np.median(X[0] @ W))
    assert "The training input is 20 × 3 (a, b, c), from train.csv." in after["notes"]


def test_a_fitted_prior_goes_back_into_check():
    np.savez("net.npz", w=RNG.laplace(0, 0.1, (100, 100)))
    (row,) = json.loads(run("estimate net.npz --json").stdout)["sites"]
    result = run(
        f"check --widths 2 --prior {row['prior']} --data train.csv --draws 2000 --no-probe --json"
    )
    assert json.loads(result.stdout)["sites"][0]["theory"] == 1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{LINEAR} --posterior fit.npz", "Add --data or --fit-data"),
        (f"{LINEAR} {FIT}", "Add --likelihood"),
        (f"{LINEAR} --fit-data train.csv", "needs --posterior, and --target"),
        (f"{LINEAR} --target y", "Add --data, or --fit-data"),
        (f"{LINEAR} --posterior gone.nc --data train.csv", "gone.nc: No such file"),
        (f"{LINEAR} --posterior fit.npz --data train.csv", "'layer1_weight' has shape (4, 1)"),
        (f"--widths 1,1 --likelihood regression {FIT}", "lacks the site 'layer2_weight'"),
    ],
)
def test_bad_input(line, message):
    result = run(f"check {line}")
    assert result.exit_code == 2
    assert message in result.stderr


def test_new_inputs_may_hold_the_target_but_never_in_a_features_place():
    table = pd.read_csv("train.csv")[5:7]
    table.to_csv("test.csv", index=False)
    table[["b", "c", "y"]].to_csv("shifted.csv", index=False)
    line = f"check {LINEAR} --likelihood regression {FIT} --no-probe --json --data"
    (after,) = json.loads(run(f"{line} test.csv").stdout)["posterior_sites"]
    assert after["median"] == pytest.approx(np.median(X[5] @ W))
    assert "lacks the training columns ['a']" in run(f"{line} shifted.csv").stderr


@pytest.mark.parametrize(
    "sites", [{}, {"layer1_bias": np.ones((2, 600, 1)), "noise": W[..., 0, 0] ** 2}]
)
def test_the_default_network_has_the_biases_and_the_noise_that_its_fit_had(sites):
    pd.DataFrame(X, columns=["a", "b", "c"]).assign(y=X[:, 0] / 2).to_csv("t.csv", index=False)
    np.savez("fit.npz", layer1_weight=W, **sites)
    line = f"check {LINEAR} --posterior fit.npz --data t.csv --target y --no-probe --json"
    (after,) = json.loads(run(line).stdout)["posterior_sites"]
    assert after["median"] == pytest.approx(np.median(X[0] @ W) + bool(sites))
