"""`probe_tail` against the true β over priors, activations, depths and widths.

Usage: python benchmarks/probe_grid.py [CASES [PROCESSES]]. Fewer than all 1,440 cases are a seeded
sample.
"""

import itertools
import multiprocessing
import sys
import time

import numpy as np
import pandas as pd
from laws import print_header, print_row

import bnnprior as bp

FAMILIES = {"generalized normal": bp.GeneralizedNormal, "double Weibull": bp.DoubleWeibull}
BETAS = (0.5, 1, 2, 4)
AXES = {
    "family": FAMILIES,
    "weights": (*BETAS, "mixed"),
    "activation": ("relu", "leaky_relu", "elu", "gelu", "softplus", "tanh"),
    "layer": range(1, 7),
    "width": (1, 4, 16, 64),
}
GRID = [dict(zip(AXES, case, strict=True)) for case in itertools.product(*AXES.values())]


def network(number: int) -> tuple[bp.MLP, np.ndarray, float]:
    """With its input and its true β."""
    case, rng = GRID[number], np.random.default_rng(number)
    depth = case["layer"]
    betas = rng.choice(BETAS, depth) if case["weights"] == "mixed" else [case["weights"]] * depth
    priors = [FAMILIES[case["family"]](float(beta)) for beta in betas]
    mlp = bp.MLP([case["width"]] * depth, prior=priors, activation=case["activation"])
    truth = betas[-1] if case["activation"] == "tanh" else 1 / sum(1 / beta for beta in betas)
    return mlp, rng.normal(size=10), truth


def run(number: int) -> list[dict[str, object]]:
    """Growth goes first, so that it pays for what both need."""
    return [run_by(method, number) for method in ("growth", "chains")]


def run_by(method: str, number: int) -> dict[str, object]:
    case, (mlp, x, truth), start = GRID[number], network(number), time.perf_counter()
    site = f"layer{case['layer']}"
    probe = bp.probe_tail(mlp, x, site=site, method=method, seed=number, progress=False)
    error = abs(probe.beta - truth)
    return case | {
        "method": method,
        "resolved": probe.resolved,
        "error": error / truth,
        "errors": error / probe.se if probe.se else np.nan,
        "wrong": error > max(0.05 * truth, 4 * probe.se),
        "seconds": time.perf_counter() - start,
        "reason": probe.reason,
    }


def summary(label: str, rows: pd.DataFrame) -> list[object]:
    return [
        label,
        len(rows),
        f"{rows['resolved'].mean():.1%}",
        f"{rows['error'].median():.1e}",
        f"{rows['error'].max():.1e}",
        rows["wrong"].sum(),
        f"{rows['seconds'].median():.2f}",
    ]


def main(cases: int = len(GRID), processes: int = 2) -> None:
    numbers = np.random.default_rng(0).permutation(len(GRID))[:cases].tolist()
    # Fresh processes now and then, because JAX keeps what it has compiled.
    with multiprocessing.get_context("spawn").Pool(processes, maxtasksperchild=30) as pool:
        results = pd.DataFrame(itertools.chain(*pool.map(run, numbers, chunksize=1)))
    print_header(["Cases", "Count", "Resolved", "Median error", "Worst error", "Wrong", "Median s"])
    for method, rows in results.groupby("method"):
        print_row(summary(str(method), rows))
    growth, chains = results["seconds"].to_numpy().reshape(-1, 2).T
    print(f"\nChains' time over growth's: {chains.sum() / growth.sum():.0f} in all,", end=" ")
    print(f"{np.median(chains / growth):.0f} at the median, {min(chains / growth):.1f} at least")
    print(f"\nWithin 4 reported errors: {(results['errors'].dropna() < 4).mean():.1%}")
    print(results[~results["resolved"]].drop(columns=["error", "errors", "wrong"]).to_string())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
