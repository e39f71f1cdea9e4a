"""How often the default estimator gives no number because the local slopes contradict its fit.

On the laws of the first table such a refusal is false. The second has laws that mislead a fit.
About 5 minutes.
"""

import numpy as np
from laws import (
    GAUSSIAN,
    LAPLACE,
    LOGISTIC,
    Generator,
    Law,
    gamma,
    generalized_normal,
    network_unit,
    print_header,
    print_row,
    weibull,
)
from scipy import signal

import bnnprior as bp

SIZES, SEEDS = (10**3, 10**4, 10**5), 20


def chain(rng: Generator, n: int) -> np.ndarray:
    return signal.lfilter([1], [1, -0.9], rng.standard_normal(n))


def two_scales(share: float, ratio: float) -> Law:
    return Law(
        f"Gaussian, {share:.1%} of it {ratio:g} times as wide",
        2,
        lambda rng, n: rng.standard_normal(n) * np.where(rng.random(n) < share, ratio, 1),
    )


SOUND = [
    GAUSSIAN,
    Law("Gaussian chain, correlation 0.9", 2, chain),
    LAPLACE,
    LOGISTIC,
    gamma(10),
    weibull(0.5),
    generalized_normal(0.5),
    generalized_normal(8),
    *(network_unit(*shape) for shape in [(4, 4), (4, 10), (32, 4), (32, 10), (100, 4)]),
]
MISLEADING = [two_scales(0.01, 3), two_scales(0.2, 3), two_scales(0.001, 5)]

for laws in (SOUND, MISLEADING):
    print_header(["Law", *(f"{size:,} draws: contradicted, no number" for size in SIZES)])
    for law in laws:
        cells = []
        for size in SIZES:
            samples = (law.draw(np.random.default_rng(seed), size) for seed in range(SEEDS))
            estimates = [bp.estimate_tail(draws) for draws in samples]
            refused = sum("slopes contradict" in " ".join(each.warnings) for each in estimates)
            cells.append(f"{refused}, {sum(np.isnan(each.beta) for each in estimates)}")
        print_row([law.name, *cells])
    print()
