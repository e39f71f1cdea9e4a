"""`probe_tail` on the models built to fool it. Usage: probe_hard_models.py [SEEDS]."""

import sys

import jax
from hard_models import CASES
from laws import print_header, print_row

import bnnprior as bp


def is_wrong(probe: bp.TailProbe, beta: float) -> bool:
    allowed = max(0.05 * beta, 4 * probe.se) if beta < float("inf") else 0
    return probe.resolved and probe.beta != beta and not abs(probe.beta - beta) <= allowed


seeds, resolved, wrong = int(sys.argv[1]) if sys.argv[1:] else 2, 0, 0
print_header(["Model", "β", "Probed, by seed"])
for case in CASES:
    probes = [bp.probe_tail(case.model, site="unit", seed=s, progress=False) for s in range(seeds)]
    resolved += sum(probe.resolved for probe in probes)
    wrong += sum(is_wrong(probe, case.beta) for probe in probes)
    print_row([case.name, f"{case.beta:.4g}", ", ".join(f"{probe.beta:.4g}" for probe in probes)])
    jax.clear_caches()
print(f"\n{len(CASES)} models, {seeds * len(CASES)} runs: {resolved} resolved, {wrong} wrong.")
