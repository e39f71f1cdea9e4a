"""Effective samples per gradient of stock NUTS, with and without `GaussianReparam`.

The network has 5 inputs, two tanh layers of 8 and one output, and is fitted to 30 points. The
effective sample size is the median over the outputs at 20 new inputs.
"""

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.diagnostics import effective_sample_size
from numpyro.infer import MCMC, NUTS, init_to_uniform

import bnnprior as bp

PRIORS = {
    "Gaussian": dist.Normal(),
    "Laplace": dist.Laplace(),
    "generalized normal 0.5": bp.GeneralizedNormal(0.5),
    "double Weibull 0.5": bp.DoubleWeibull(0.5),
    "Student-t 3": dist.StudentT(3),
}
SETTINGS = [(False, init_to_uniform), (False, bp.init_to_bulk), (True, bp.init_to_bulk)]
CHAINS, DRAWS, SEEDS = 4, 500, 3

rng = np.random.default_rng(0)
X, NEW = rng.normal(size=(30, 5)), rng.normal(size=(20, 5))
Y = np.sin(X[:, 0]) + X[:, 1] / 2 + 0.3 * rng.normal(size=30)


def efficiency(prior: dist.Distribution, reparam: bool, start: object, seed: int) -> float:
    mlp = bp.MLP(
        [8, 8, 1],
        prior=prior,
        activation="tanh",
        scaling="lecun",
        likelihood="regression",
        noise=0.3,
    )
    model = numpyro.handlers.reparam(mlp, lambda site: bp.GaussianReparam()) if reparam else mlp
    options = {"num_chains": CHAINS, "chain_method": "vectorized", "progress_bar": False}
    mcmc = MCMC(NUTS(model, init_strategy=start), num_warmup=500, num_samples=DRAWS, **options)
    mcmc.run(jax.random.key(seed), X, Y, extra_fields=["num_steps"])
    outputs = bp.sample_units(mlp, NEW, posterior=mcmc, sites="layer3")["posterior"]["layer3"]
    gradients = mcmc.get_extra_fields()["num_steps"].sum()
    return float(np.median(effective_sample_size(outputs.to_numpy())) / gradients)


if __name__ == "__main__":
    print("| Prior | Stock | `init_to_bulk` | With `GaussianReparam` too | Ratio to stock |")
    print("| --- " * 5 + "|")
    for name, prior in PRIORS.items():
        runs = [
            [1000 * efficiency(prior, *each, seed) for seed in range(SEEDS)] for each in SETTINGS
        ]
        cells = [f"{np.median(run):.2g} ({min(run):.2g} to {max(run):.2g})" for run in runs]
        ratio = np.median(runs[-1]) / np.median(runs[0])
        print(f"| {name} | {' | '.join(cells)} | {ratio:,.3g} |", flush=True)
        jax.clear_caches()
