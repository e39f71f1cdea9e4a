"""`bnnprior check --no-probe` on 30 seeds. Target: every fitted β within 20% of the theory."""

import numpy as np
from laws import print_header, print_row

import bnnprior as bp

x = np.random.default_rng(0).standard_normal(10_000)
tables = [
    bp.check(bp.MLP([4] * 4), x, seed=seed, probe=False, progress=False).table for seed in range(30)
]

print_header(["Site", "Theory", "Fitted, lowest to highest", "Worst error"])
for site, theory in tables[0]["theory"].items():
    fitted = np.array([table.loc[site, "fitted"] for table in tables])
    worst = np.abs(fitted / theory - 1).max()
    print_row([site, f"{theory:.3g}", f"{fitted.min():.3f} to {fitted.max():.3f}", f"{worst:.1%}"])
