"""The time for each effective draw of the predictions: `fit` against stock NUTS, and `adaptive`.

pip install ".[benchmarks]" && python benchmarks/fit_speed.py [TASK ...]

Each run has four chains of 250 + 250 steps, and its time includes compiling and warm-up.
"""

import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from fit_scores import priors_of
from fit_tasks import TASKS
from laws import print_header, print_row
from numpyro.diagnostics import effective_sample_size
from numpyro.infer import MCMC, NUTS, log_likelihood

import bnnprior as bp
from bnnprior.graph.inputs import ModelCall
from bnnprior.workflow.fitting.running import FitOptions, run_fit, subject_to_fit

DEFAULT = ["wine", "diabetes", "Friedman 1"]
CHAINS, DRAWS, ROWS = 4, 250, 100
Draws = tuple[dict[str, Any], np.ndarray]  # by chain, with the divergences


def stock(model: Callable[..., Any], *train: Any) -> Draws:
    options = {"num_chains": CHAINS, "chain_method": "sequential", "progress_bar": False}
    mcmc = MCMC(NUTS(model), num_warmup=DRAWS, num_samples=DRAWS, **options)
    mcmc.run(jax.random.key(0), *train)
    return mcmc.get_samples(group_by_chain=True), mcmc.get_extra_fields()["diverging"]


def ours(model: Callable[..., Any], *train: Any) -> Draws:
    """All that `fit` does before its report."""
    options = FitOptions(chains=CHAINS, draws=CHAINS * DRAWS, progress=False)
    stored = run_fit(subject_to_fit(ModelCall.of(model, train, None)), options).posterior
    return stored.arrays, stored.stats["diverging"]


class Run(NamedTuple):
    seconds: float
    effective: float
    diverged: float

    @property
    def cost(self) -> float:
        return self.seconds / self.effective

    def __str__(self) -> str:
        return f"{self.effective:,.0f} in {self.seconds:.0f} s"


def timed(sampler: Callable[..., Draws], model: Callable[..., Any], task: str) -> Run:
    """The effective draws are the median over the log densities of some held-out rows."""
    (train, held_out), written = TASKS[task].split(0), TASKS[task].model()
    jax.clear_caches()
    start = time.perf_counter()
    draws, diverging = jax.block_until_ready(sampler(model, *train))
    seconds = time.perf_counter() - start
    weights = {site: draws[site] for site in priors_of(written, train[0])}
    rows = (each[:ROWS] for each in held_out)
    densities = np.asarray(log_likelihood(written, weights, *rows, batch_ndims=2)["y"], float)
    return Run(seconds, np.nanmedian(effective_sample_size(densities)), float(np.mean(diverging)))


if __name__ == "__main__":
    print_header(
        ["Task", "Stock NUTS", "`fit`", "Ratio", "`adaptive`", "Ratio to `fit`", "Diverged"]
    )
    for task in sys.argv[1:] or DEFAULT:
        model, train = TASKS[task].model(), TASKS[task].split(0).train
        tuned = bp.tune(model, *train, progress=False).model
        plain, fitted = (timed(sampler, tuned, task) for sampler in (stock, ours))
        learned = timed(ours, bp.adaptive(model, *train, progress=False), task)
        ratios = f"{fitted.cost / plain.cost:.2f}", f"{learned.cost / fitted.cost:.1f}"
        print_row([task, plain, fitted, ratios[0], learned, ratios[1], f"{learned.diverged:.1%}"])
