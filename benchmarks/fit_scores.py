"""The held-out score of a prior on one of `fit_tasks`, under NumPyro's NUTS."""

import multiprocessing
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import jax
import joblib
import numpy as np
import numpyro
import pandas as pd
from fit_tasks import SEEN, TASKS, UNSEEN
from numpyro.infer import MCMC, NUTS, log_likelihood
from numpyro.primitives import Messenger

CHAINS, DRAWS, TREE_DEPTH = 4, 200, 8
_KEPT = joblib.Memory("results/fits", verbose=0)  # a study that was stopped goes on where it was


class WithPriors(Messenger):
    """The priors of a task differ only in their parameters, so one compiled fit serves them all."""

    def __init__(self, model: Callable[..., Any], priors: dict[str, Any]) -> None:
        super().__init__(model)
        self.priors = priors

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] == "sample" and not msg["is_observed"]:
            msg["fn"] = self.priors.get(msg["name"], msg["fn"])


def priors_of(model: Callable[..., Any], x: np.ndarray) -> dict[str, Any]:
    trace = numpyro.handlers.trace(numpyro.handlers.seed(model, 0)).get_trace(x[:2])
    priors = {n: site["fn"] for n, site in trace.items() if site["type"] == "sample" and n != "y"}
    return jax.tree.map(lambda parameter: np.asarray(parameter, np.float32), priors)


def sampler(
    model: Callable[..., Any], draws: int = DRAWS, chains: int = CHAINS, **of_nuts: Any
) -> MCMC:
    options = {"num_chains": chains, "chain_method": "vectorized", "progress_bar": False}
    kernel = NUTS(model, max_tree_depth=TREE_DEPTH, **of_nuts)
    return MCMC(kernel, num_warmup=draws, num_samples=draws, **options)


@cache
def _compiled_fit(task: str) -> Callable[..., Any]:
    @jax.jit
    def fit(priors: dict[str, Any], train: Any, held_out: Any) -> jax.Array:
        model = WithPriors(TASKS[task].model(), priors)
        mcmc = sampler(model)
        mcmc.run(jax.random.key(0), *train)
        weights = {site: mcmc.get_samples()[site] for site in priors}
        densities = log_likelihood(model, weights, *held_out)["y"]
        return jax.nn.logsumexp(densities, 0) - np.log(len(densities))

    return fit


@_KEPT.cache
def _scores(task: str, train: Any, held_out: Any, priors: dict[str, Any]) -> np.ndarray:
    return np.asarray(_compiled_fit(task)(priors, train, held_out), float)


def scores(task: str, seed: int, model: Callable[..., Any]) -> np.ndarray:
    """The log predictive density of each held-out row of that split."""
    train, held_out = TASKS[task].split(seed)
    return _scores(task, train, held_out, priors_of(model, train[0]))


def studied(study: Callable[[str], pd.DataFrame], groups: Sequence[str]) -> Iterator[pd.DataFrame]:
    """A table for "seen", "unseen" or one task, after its heading. By default the first two."""
    named = {"seen": list(SEEN), "unseen": list(UNSEEN)}
    for group in groups or named:
        with multiprocessing.get_context("spawn").Pool(2, maxtasksperchild=1) as pool:
            table = pd.concat(pool.map(study, named.get(group, [group]), 1))
        print(f"\n{group}\n")
        yield table
