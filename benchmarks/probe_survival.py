"""`probe_survival` against exact laws at probability 1e-100. Usage: probe_survival.py [SEEDS]."""

import sys
import time

import numpy as np
import numpyro.distributions as dist
from laws import print_header, print_row
from scipy import stats

import bnnprior as bp

P, X = 1e-100, np.random.default_rng(0).standard_normal(10_000)
PAPER, WIDE = bp.MLP([4] * 4), bp.MLP([100] * 4)
CASES = {  # the network, its input, and the value passed with probability P
    "the paper's network, layer 4": (PAPER, X, bp.exact_law(PAPER, X, "layer4").isf(P)),
    "width 100, layer 4": (WIDE, X, bp.exact_law(WIDE, X, "layer4").isf(P)),
    # By partial fractions, the far tail of w₁ + w₂/2 is 4/3 of that of w₁.
    "two Laplace weights": (bp.MLP([1], prior=dist.Laplace()), [1, 0.5], np.log(2 / 3 / P)),
    "a Student-t(3) weight": (bp.MLP([1], prior=dist.StudentT(3)), [1.0], stats.t(3).isf(P)),
}

if __name__ == "__main__":
    print_header(["Unit", "Median error", "Worst error", "Worst, in reported errors", "Seconds"])
    for name, (mlp, x, t) in CASES.items():
        start, site = time.perf_counter(), f"layer{len(mlp.widths)}"
        curves = [
            bp.probe_survival(mlp, x, site=site, down_to=P / 1000, seed=seed, progress=False)
            for seed in range(int(sys.argv[1]) if sys.argv[1:] else 10)
        ]
        errors = np.abs([curve.logsf(t) - np.log(P) for curve in curves])
        decades, ratios = errors / np.log(10), errors / [curve.se(t) for curve in curves]
        seconds = (time.perf_counter() - start) / len(curves)
        print_row(
            [name, *np.round([np.median(decades), decades.max(), ratios.max()], 2), round(seconds)]
        )
