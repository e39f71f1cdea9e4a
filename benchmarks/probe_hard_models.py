"""`probe_tail` on the models built to fool it. Usage: probe_hard_models.py [SEEDS]."""

import sys

import jax
import pandas as pd
from hard_models import CASES, HIDDEN
from laws import print_header, print_row

import bnnprior as bp


def is_wrong(probe: bp.TailProbe, beta: float) -> bool:
    allowed = max(0.05 * beta, 4 * probe.se) if beta < float("inf") else 0
    return probe.resolved and probe.beta != beta and not abs(probe.beta - beta) <= allowed


seeds, rows = int(sys.argv[1]) if sys.argv[1:] else 2, []
print_header(["Model", "β", "Probed, by seed"])
for case in CASES:
    probes = [bp.probe_tail(case.model, site="unit", seed=s, progress=False) for s in range(seeds)]
    for seed, probe in enumerate(probes):
        alone = bp.probe_tail(case.model, site="unit", seed=seed, method="growth", progress=False)
        for method, each in [("auto", probe), ("growth", alone)]:
            outcome = "resolved" if each.resolved else "unresolved"
            outcome = "wrong" if is_wrong(each, case.beta) else outcome
            rows.append(("hidden" if case in HIDDEN else "hard", method, outcome))
    print_row([case.name, f"{case.beta:.4g}", ", ".join(f"{probe.beta:.4g}" for probe in probes)])
    jax.clear_caches()
table = pd.DataFrame(rows, columns=["models", "method", "outcome"])
print(pd.crosstab([table["models"], table["method"]], table["outcome"]))
