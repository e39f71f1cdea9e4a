"""Bias, spread and coverage of the five estimators, which is how the default was chosen.

Each cell is the median error and the standard deviation, both relative to the true β, and then
the share of 95% intervals that cover it. About 15 minutes.
"""

import numpy as np
from laws import (
    GAUSSIAN,
    LAPLACE,
    LOGISTIC,
    gamma,
    generalized_normal,
    network_unit,
    print_header,
    print_row,
    weibull,
)

import bnnprior as bp

DRAWS, SEEDS = 10**6, 40
METHODS = ["generalized_gamma", "girard", "least_squares", "bias_reduced", "moments"]
LAWS = [
    GAUSSIAN,
    LAPLACE,
    gamma(3),
    weibull(0.5),
    generalized_normal(0.5),
    generalized_normal(4),
    LOGISTIC,
    *(network_unit(width, layer) for width in (4, 32, 100) for layer in (2, 4)),
]

print_header(["Law", "β", *(f"`{method}`" for method in METHODS)])
typical_errors = []
for law in LAWS:
    results = np.empty((len(METHODS), SEEDS, 3))
    for seed in range(SEEDS):
        draws = law.draw(np.random.default_rng(seed), DRAWS)
        for i, method in enumerate(METHODS):
            estimate = bp.estimate_tail(draws, method=method)
            results[i, seed] = estimate.beta, *estimate.interval
    errors, low, high = np.moveaxis(results / law.beta - 1, -1, 0)
    summaries = np.median(errors, 1), np.std(errors, 1), np.mean((low <= 0) & (high >= 0), 1)
    cells = ["{:+.0%} ± {:.0%}, {:.0%}".format(*cell) for cell in zip(*summaries, strict=True)]
    print_row([law.name, f"{law.beta:g}", *cells])
    typical_errors.append(np.median(np.abs(errors), 1))
typical = np.median(typical_errors, 0)
print_row(["median absolute error", "", *(f"{error:.1%}" for error in typical)])
print_row(["ratio to `girard`", "", *(f"{error / typical[1]:.2f}" for error in typical)])
