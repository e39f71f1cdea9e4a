"""Our time against jitted `Predictive` on the plain model. About 20 minutes on two cores.

Our time includes tracing, compilation and the imports that a first call makes, each case in a new
process. The baseline's does not, and it runs in float32 at the faster of its two settings.
Give parts of the cases' names to run only those.
"""

import subprocess
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from laws import print_header, print_row
from numpyro.infer import Predictive
from spellings import spellings
from timing import in_new_process, peak_gigabytes, seconds

import bnnprior as bp

BASELINE_DRAWS = 4000


PAPER = {"features": 10_000, "widths": [4] * 4}
WIDE = {"features": 100, "widths": [100] * 4, "units": 8}
CLASSIFIER = WIDE | {"widths": [100, 100, 100, 10], "bias": dist.Normal}
WAYS = ["`MLP`", "`dense`", "by hand", "Flax", "Equinox"]
CASES: dict[str, dict[str, Any]] = {
    **{f"the paper's network, Gaussian, {way}": PAPER | {"way": way} for way in WAYS},
    "the paper's network, Laplace, by hand": PAPER | {"prior": dist.Laplace},
    "the paper's network, generalized normal 0.5, by hand": PAPER
    | {"prior": partial(bp.GeneralizedNormal, 0.5)},
    **{f"classifier, Gaussian, {way}": CLASSIFIER | {"way": way} for way in WAYS},
    "width 100, Laplace, by hand": WIDE | {"prior": dist.Laplace},
    "width 100, Student-t 5, by hand": WIDE | {"prior": partial(dist.StudentT, 5.0)},
}


def once_compiled(function: Callable[..., Any], *args: Any) -> float:
    compiled = jax.jit(function)
    return min([seconds(lambda: compiled(jax.random.key(0), *args)) for _ in range(3)][1:])


def baseline_seconds(model: Any, x: np.ndarray, draws: int, timed: int = BASELINE_DRAWS) -> float:
    sites = list(bp.predict_tails(model, x))
    settings = (
        Predictive(model, num_samples=timed, parallel=parallel, return_sites=sites)
        for parallel in (False, True)
    )
    return min(once_compiled(each, jnp.asarray(x)) for each in settings) * draws / timed


def run_case(name: str) -> list[str]:
    case = {"way": "by hand", "prior": dist.Normal, "bias": lambda: None} | CASES[name]
    jax.devices()  # starts the backend, which both sides need
    features, prior = case["features"], case["prior"]()
    model = spellings(features, case["widths"], prior, case["bias"]())[case["way"]]
    x = np.random.default_rng(0).standard_normal(features)

    def draw(seed: int = 0) -> None:
        bp.sample_units(model, x, draws=10**6, units=case.get("units"), seed=seed, progress=False)

    first, peak = seconds(draw), peak_gigabytes()
    second = min(seconds(partial(draw, seed=seed)) for seed in (1, 2)[: 1 + (first < 10)])
    is_slow = isinstance(prior, dist.StudentT)
    baseline = baseline_seconds(model, x, 10**6, BASELINE_DRAWS // (20 if is_slow else 1))
    ratios = (f"{ours:.3g} s, **{baseline / ours:,.0f}**" for ours in (first, second))
    return [name, f"{baseline:,.0f} s", *ratios, f"{peak:.2f} GB"]


def run_check() -> list[str]:
    command = [sys.executable, "-m", "bnnprior", "check"]
    ours = seconds(lambda: subprocess.run(command, check=True, capture_output=True).returncode)
    x = np.random.default_rng(0).standard_normal(10_000)
    baseline = baseline_seconds(bp.MLP([4] * 4), x, 10**6)
    name = "the command `bnnprior check`, from start to exit"
    return [name, f"{ours:.3g} s", f"its draws alone, {baseline:,.0f} s", f"{baseline / ours:.0f}"]


SCRIPT = """
import time, {first}
import bnnprior as bp
start = time.perf_counter()
import numpy as np
x = np.random.default_rng(0).standard_normal(10_000)
bp.sample_units(bp.MLP([4] * 4), x, draws=10**6, progress=False)
print(time.perf_counter() - start)
"""


def run_scripts() -> list[list[str]]:
    """All that a script waits for after `import bnnprior`: the median of five runs."""
    x, rows = np.random.default_rng(0).standard_normal(10_000), []
    baseline = baseline_seconds(bp.MLP([4] * 4), x, 10**6)
    for name, first in {"that has imported NumPyro": "numpyro", "that has not": "sys"}.items():
        command = [sys.executable, "-c", SCRIPT.format(first=first)]
        ours = np.median([float(subprocess.check_output(command)) for _ in range(5)])
        times = f"{ours:.3g} s", f"`Predictive`, {baseline:,.0f} s", f"{baseline / ours:.0f}"
        rows.append([f"the paper's network, in a script {name}", *times])
    return rows


def run_generalized_normal(beta: float) -> list[str]:
    shape = (10**6,)
    ours = once_compiled(lambda key: bp.GeneralizedNormal(beta).sample(key, shape))
    theirs = once_compiled(lambda key: jax.random.generalized_normal(key, beta, shape))
    name, other = f"`GeneralizedNormal({beta}).sample`", "`jax.random.generalized_normal`"
    return [name, f"{ours:.2g} s", f"{other}, {theirs:.2g} s", f"{theirs / ours:.0f}"]


def run_estimator() -> list[str]:
    values = np.random.default_rng(0).laplace(size=5 * 10**6)
    fit, sort = seconds(lambda: bp.estimate_tail(values)), seconds(lambda: np.sort(values))
    return [
        "`estimate_tail`, 5×10⁶ values",
        f"{fit:.2g} s",
        f"one sort, {sort:.2g} s",
        f"{sort / fit:.2g}",
    ]


if __name__ == "__main__":
    print_header(["Work", "Baseline", "First call", "Second call", "Memory"])
    for name in CASES:
        if any(part in name for part in sys.argv[1:] or [""]):
            print_row(in_new_process(run_case, name))
    if not sys.argv[1:]:
        print()
        print_header(["Work", "Time", "Baseline", "Ratio"])
        for row in [*in_new_process(run_scripts), in_new_process(run_check)]:
            print_row(row)
        for beta in (0.5, 4.0):
            print_row(in_new_process(run_generalized_normal, beta))
        print_row(in_new_process(run_estimator))
