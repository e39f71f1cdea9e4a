"""The whole `check` of each large network in models/, each in a fresh process.

Arguments choose networks by name, and --no-probe leaves the probe out. The seconds include the
imports and saving the report with its figures.
"""

import json
import resource
import runpy
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from laws import print_header, print_row

MODELS = Path(__file__).parent.parent / "models"
# β at the output, as each file's docstring derives it.
NETWORKS = {
    "lenet": 2 / 5,
    "resnet20": 1 / 2,
    "lstm": 2,
    "vision_transformer": 1,
    "graph_network": 1,
    "mc_dropout": 2 / 3,
    "spike_and_slab": 2 / 3,
    "laplace_mlp": 1 / 4,
}


def loaded(name: str) -> tuple[Callable[..., None], np.ndarray]:
    """The model and its own input."""
    model = runpy.run_path(str(MODELS / f"{name}.py"))["model"]
    return model, model.__defaults__[0]


def measure(name: str, probe: bool) -> dict[str, object]:
    import bnnprior as bp

    report = bp.check(*loaded(name), probe=probe, progress=False)
    with tempfile.TemporaryDirectory() as folder:
        report.save(folder)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    output = report.table.iloc[-1]
    return {key: output[key] for key in ("theory", "status", "probe", "verdict")} | {
        "bytes": peak * (1 if sys.platform == "darwin" else 1024),
        "cpu": time.process_time(),
    }


def main(names: list[str], flags: list[str]) -> None:
    columns = ["Derived β", "Theory", "Probe", "Error", "Verdict", "Seconds", "CPU seconds", "GB"]
    print_header(["Network", *columns])
    for name in names:
        command, start = [sys.executable, __file__, "--one", name, *flags], time.perf_counter()
        done = subprocess.run(command, stdout=subprocess.PIPE, check=True)
        seconds, got, derived = time.perf_counter() - start, json.loads(done.stdout), NETWORKS[name]
        theory = "≥ " * (got["status"] == "bound") + f"{got['theory']:.4g}"
        probe = [f"{got['probe']:.4g}", f"{abs(got['probe'] / derived - 1):.2%}"]
        probe = ["-", "-"] if np.isnan(got["probe"]) else probe
        cost = f"{seconds:.0f}", f"{got['cpu']:.0f}", f"{got['bytes'] / 1e9:.1f}"
        print_row([f"`{name}`", f"{derived:.4g}", theory, *probe, got["verdict"], *cost])


if __name__ == "__main__":
    flags = [word for word in sys.argv[1:] if word.startswith("--")]
    names = [word for word in sys.argv[1:] if word not in flags]
    if unknown := {*sys.argv[1:]} - {*NETWORKS, "--one", "--no-probe"}:
        sys.exit(f"Unknown argument {unknown.pop()!r}. Give --no-probe, or {', '.join(NETWORKS)}.")
    if "--one" in flags:
        print(json.dumps(measure(names[0], "--no-probe" not in flags)))
    else:
        main(names or [*NETWORKS], flags)
