"""The whole default `check` against jitted `Predictive`, at the draws and rows of its tables.

Each side runs in a new process, and its time includes tracing, compilation and the imports that the
call makes. Give names from check_cases.py or check_unseen.py, or `again` or `tenfold`, to run
only those. About 20 minutes on two cores.
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
import numpyro.distributions as dist
from check_cases import CASES, Case, diabetes, regression, transformer
from check_unseen import UNSEEN
from laws import print_header, print_row
from numpyro.infer import Predictive
from timing import device_name, in_new_process, peak_gigabytes, seconds

import bnnprior as bp

MODELS = CASES | UNSEEN


def checked(case: Case) -> Any:
    report = bp.check(*case, progress=False)
    str(report)
    return report


def ours(name: str) -> tuple[float, float, int, int, int]:
    """Seconds, gigabytes, the draws and the rows of the tables, and the draws of the tails."""
    case, reports = MODELS[name](), []
    time = seconds(lambda: reports.append(checked(case)))
    survey = reports[0].survey
    return time, peak_gigabytes(), survey.draws, survey.rows, reports[0].draws


def theirs(name: str, draws: int, rows: int) -> float:
    model, x, _ = MODELS[name]()
    predictive = jax.jit(Predictive(model, num_samples=draws))
    return seconds(
        lambda: predictive(jax.random.key(0), x if name == "graph_network" else x[:rows])
    )


def against_predictive(name: str) -> list[str]:
    time, peak, draws, rows, of_tails = in_new_process(ours, name)
    baseline = in_new_process(theirs, name, draws, rows)
    times = f"{time:.1f} s", f"{baseline:.1f} s", f"**{time / baseline:.1f}**"
    return [f"`{name}`", f"{draws:,} of {rows:,}", f"{of_tails:,}", *times, f"{peak:.2f} GB"]


def twice(case: Callable[..., Case], scales: tuple[float, float]) -> list[float]:
    return [seconds(partial(checked, case(scale=scale))) for scale in scales]


def with_rows(count: int) -> float:
    model, x, y = diabetes()
    rows = np.arange(count) % len(x)
    jitter = np.random.default_rng(0).normal(0, 0.1, (count, x.shape[1]))
    return seconds(partial(checked, (model, x[rows] + jitter, y[rows])))


def with_layers(count: int) -> float:
    return seconds(partial(checked, diabetes(depth=count, scale=0.3)))


def with_candidates(count: int) -> float:
    models = {f"{scale:.2g}": regression(scale=scale) for scale in np.geomspace(1, 0.1, count)}
    _, x, y = diabetes()
    return seconds(lambda: str(bp.compare(models, x, y, progress=False)))


AGAIN = {
    "diabetes_gaussian": (diabetes, (1, 0.5)),
    "diabetes_laplace": (partial(diabetes, dist.Laplace), (1, 0.5)),
    "transformer": (transformer, (0.1, 0.05)),
}
TENFOLD = {"rows": (with_rows, 442), "layers": (with_layers, 2), "candidates": (with_candidates, 1)}


def pair(first: float, second: float) -> list[str]:
    return [f"{first:.1f} s", f"{second:.1f} s", f"**{second / first:.2f}**"]


if __name__ == "__main__":
    chosen = sys.argv[1:] or [*MODELS, "again", "tenfold"]
    if unknown := {*chosen} - {*MODELS, "again", "tenfold"}:
        sys.exit(f"Unknown name {unknown.pop()!r}. Give again, tenfold or {', '.join(MODELS)}.")
    print(f"On {in_new_process(device_name)}.")
    columns = ["Draws of rows", "Tail draws", "`check`", "`Predictive`", "Ratio", "Memory"]
    for title, group in {"Model": CASES, "Unseen model": UNSEEN}.items():
        if names := [name for name in chosen if name in group]:
            print()
            print_header([title, *columns])
            for name in names:
                print_row(against_predictive(name))
    if "again" in chosen:
        print()
        print_header(["Model", "First `check`", "At half the scale", "Ratio"])
        for name, arguments in AGAIN.items():
            print_row([f"`{name}`", *pair(*in_new_process(twice, *arguments))])
    if "tenfold" in chosen:
        print()
        print_header(["Ten times", "Before", "After", "Ratio"])
        for name, (function, count) in TENFOLD.items():
            times = (in_new_process(function, factor * count) for factor in (1, 10))
            print_row([f"{count} to {10 * count:,} {name}", *pair(*times)])
