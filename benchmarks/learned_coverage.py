"""With β drawn from its prior, do the posterior's intervals hold it as often as they should?

python benchmarks/learned_coverage.py

Each trial draws a network and its data from the prior of `adaptive`, and fits it by stock NUTS.
"""

from typing import Any

import jax
import numpy as np
import numpyro.distributions as dist
from laws import print_header, print_row
from numpyro.infer import MCMC, NUTS, Predictive
from scipy import stats

import bnnprior as bp

TRIALS, WARMUP, DRAWS = 100, 200, 400
X = np.random.default_rng(0).normal(size=(60, 20))
NETWORK = bp.MLP([3, 1], activation="tanh", bias=dist.Normal(), likelihood="regression", noise=0.3)
SITES = [f"layer{depth}_weight_{kind}" for kind in ("beta", "log_scale") for depth in (1, 2)]


def ranks(model: Any) -> dict[str, np.ndarray]:
    """By site, the share of the draws below the truth, and the draws' sd over the prior's."""

    @jax.jit
    def trial(key: jax.Array, y: jax.Array) -> dict[str, jax.Array]:
        kernel = NUTS(model, init_strategy=bp.init_to_bulk, max_tree_depth=8)
        mcmc = MCMC(kernel, num_warmup=WARMUP, num_samples=DRAWS, progress_bar=False)
        mcmc.run(key, X, y)
        return {site: mcmc.get_samples()[site] for site in SITES}

    truth = Predictive(model, num_samples=TRIALS)(jax.random.key(0), X)
    fits = [*map(trial, jax.random.split(jax.random.key(1), TRIALS), truth["y"])]
    draws = {site: np.array([fit[site] for fit in fits]) for site in SITES}
    return {
        site: np.array([np.mean(each < truth[site][:, None], 1), each.std(1) / truth[site].std()])
        for site, each in draws.items()
    }


if __name__ == "__main__":
    print_header(
        [
            "Site",
            "In the central 50%",
            "In the central 90%",
            "p of even ranks",
            "sd over the prior's",
        ]
    )
    for site, (below, narrowing) in ranks(bp.adaptive(NETWORK, X, progress=False)).items():
        covered = [f"{np.mean(np.abs(below - 0.5) <= level / 2):.1%}" for level in (0.5, 0.9)]
        even = stats.kstest(below, "uniform").pvalue
        print_row([f"`{site}`", *covered, f"{even:.2f}", f"{narrowing.mean():.2f}"])
