"""The rare answers that drawn variances give, against the exact law of ReLU networks.

The variances come from NumPy. These widths played no part in choosing where a curve ends.
"""

import numpy as np
from laws import print_header, print_row

import bnnprior as bp
from bnnprior.analysis.scale_mixture import mixture_curve

NETWORKS = [(8, 2), (32, 2), (48, 4), (128, 1), (200, 5), (512, 3)]  # width, and hidden layers
SEEDS = 50


def errors(width: int, depth: int, draws: int) -> np.ndarray:
    """By seed, the log errors of the value passed once in a million, and of P(beyond 10 sd)."""
    law = bp.exact_law(bp.MLP([width] * depth + [1]), np.ones(1), site=f"layer{depth + 1}")
    rare, far, rows = law.isf(5e-7), 10 * law.std(), []
    for rng in map(np.random.default_rng, range(SEEDS)):
        active = rng.binomial(width, 0.5, (depth, draws))
        curve = mixture_curve(rng.gamma(active / 2, 2).prod(0), "both")
        rows.append([np.log(curve.isf(1e-6) / rare), curve.logsf(far) - np.log(2 * law.sf(far))])
    return np.array(rows)


if __name__ == "__main__":
    print_header(["Draws", "Rare value given", "Over the truth", "10 sd given", "Over the truth"])
    for draws in 2000, 10_000, 100_000:
        cells = []
        for ratios in np.exp(np.concatenate([errors(*each, draws) for each in NETWORKS])).T:
            given = ratios[np.isfinite(ratios)]
            span = f"{given.min():.2f} to {given.max():.2f}" if len(given) else "-"
            cells += [f"{len(given)} of {len(ratios)}", span]
        print_row([f"{draws:,}", *cells])
