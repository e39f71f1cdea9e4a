"""The default estimator on 10^6 draws, 200 seeds a law. About 15 minutes.

Every seed has its own scale, from 1e-6 to 1e6, and for a symmetric law its own location, within
20 scales of 0. Targets: a median error under 5%, coverage of at least 90%, and a warning on
Student-t(3).
"""

import numpy as np
from laws import (
    GAUSSIAN,
    LAPLACE,
    gamma,
    generalized_normal,
    print_header,
    print_row,
    student_t,
    weibull,
)

import bnnprior as bp

DRAWS, SEEDS = 10**6, 200
LAWS = [
    GAUSSIAN,
    LAPLACE,
    gamma(0.5),
    gamma(10),
    weibull(0.5),
    weibull(3.6),
    generalized_normal(0.5),
    generalized_normal(8),
    student_t(3),
    student_t(10),
]

print_header(["Law", "Median error", "Coverage", "Warned", "No number"])
for law in LAWS:
    estimates = []
    for seed in range(SEEDS):
        rng = np.random.default_rng(seed)
        draws = law.draw(rng, DRAWS)
        location = rng.uniform(-20, 20) if draws.min() < 0 else 0
        estimates.append(bp.estimate_tail((draws + location) * 10 ** rng.uniform(-6, 6)))
    betas = np.array([estimate.beta for estimate in estimates])
    accuracy = ["", ""]
    if law.beta:
        covered = [low <= law.beta <= high for low, high in (e.interval for e in estimates)]
        accuracy = [f"{np.nanmedian(np.abs(betas / law.beta - 1)):.1%}", f"{np.mean(covered):.1%}"]
    warned = np.mean([bool(estimate.warnings) for estimate in estimates])
    print_row([law.name, *accuracy, f"{warned:.1%}", f"{np.isnan(betas).mean():.1%}"])
