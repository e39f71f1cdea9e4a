"""Does learning each layer's β predict better, and is it β that does it?

pip install ".[benchmarks]" && python benchmarks/learned_priors.py [seen | unseen | TASK ...]

Every task of `fit_tasks` is fitted with seven priors on two splits, by NumPyro's stock NUTS. It
takes about an hour on two cores. The fits are kept in results/, so a stopped run goes on.
"""

import sys
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import jax
import joblib
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from fit_scores import WithPriors, priors_of, sampler, studied
from fit_tasks import TASKS
from laws import print_header, print_row
from numpyro import handlers
from numpyro.infer import log_likelihood
from scipy import stats

import bnnprior as bp
from bnnprior.fitting.learned_priors import Latitude, StartingPrior, WithLearnedPriors

SPLITS, CHAINS = range(2), 2
PRIORS = ["as written", "tuned", "Laplace", "Student-t", "horseshoe", "scale alone", "adaptive"]
_KEPT = joblib.Memory("results/learned", verbose=0)
Model = Callable[..., Any]


def of_sd(prior: str, site: str, sd: Any, shape: tuple[int, ...]) -> dist.Distribution:
    """Weights with the variance that `tune` chose. The horseshoe has none, and takes the scale."""
    if prior == "Laplace":
        return dist.Laplace(0, sd / np.sqrt(2))
    if prior == "Student-t":
        return dist.StudentT(3, 0, sd / np.sqrt(3))
    overall = numpyro.sample(f"{site}_overall", dist.HalfCauchy(sd))
    local = numpyro.sample(f"{site}_local", dist.HalfCauchy().expand(shape).to_event())
    return dist.Normal(0, overall * local)


def with_prior(prior: str, model: Model, laws: dict, sds: dict, latitude: Latitude) -> Model:
    """`laws` and `sds` may be traced, so that one compiled fit serves all splits."""
    if prior == "Gaussian":
        return WithPriors(model, laws)
    if prior in ("scale alone", "adaptive"):
        starts = {site: StartingPrior(0.0, sd) for site, sd in sds.items()}
        latitude = latitude if prior == "adaptive" else latitude._replace(beta=(2, 2))
        return WithLearnedPriors(WithPriors(model, laws), starts, latitude)

    def changed(*args: Any) -> None:
        shapes = {site: laws[site].shape() for site in sds}
        weights = {s: of_sd(prior, s, sds[s], at).expand(at).to_event() for s, at in shapes.items()}
        config = dict.fromkeys(weights if prior != "Student-t" else (), bp.GaussianReparam())
        handlers.reparam(WithPriors(model, laws | weights), config)(*args)

    return changed


@cache
def _compiled_fit(task: str, prior: str, latitude: Latitude) -> Callable[..., Any]:
    @jax.jit
    def fit(laws: dict, sds: dict, train: Any, held_out: Any) -> tuple[jax.Array, jax.Array]:
        written = TASKS[task].model()
        model = with_prior(prior, written, laws, sds, latitude)
        mcmc = sampler(model, chains=CHAINS, init_strategy=bp.init_to_bulk)
        mcmc.run(jax.random.key(0), *train)
        weights = {site: mcmc.get_samples()[site] for site in laws}
        densities = log_likelihood(written, weights, *held_out)["y"]
        scores = jax.nn.logsumexp(densities, 0) - np.log(len(densities))
        return scores, mcmc.get_extra_fields()["diverging"].mean()

    return fit


@_KEPT.cache
def _start(task: str, split: int) -> tuple[dict, dict, Latitude]:
    """The tuned priors, each weight's sd, and what `adaptive` lets a fit learn."""
    x, y = TASKS[task].split(split).train
    learned = bp.adaptive(TASKS[task].model(), x, y, progress=False).__wrapped__
    sds = {site: np.float32(start.sd) for site, start in learned.starts.items()}
    return priors_of(learned.__wrapped__, x), sds, learned.latitude


@_KEPT.cache
def _fitted(task: str, split: int, prior: str, laws: dict, sds: dict, latitude: Latitude) -> Any:
    return jax.device_get(
        _compiled_fit(task, prior, latitude)(laws, sds, *TASKS[task].split(split))
    )


def study(task: str) -> pd.DataFrame:
    """A row for each split and prior, with its gain over the prior as written, paired by row."""
    rows = []
    for split in SPLITS:
        laws, sds, latitude = _start(task, split)
        fit = partial(_fitted, task, split, sds=sds, latitude=latitude)
        written = priors_of(TASKS[task].model(), TASKS[task].split(split).train[0])
        fits = {"as written": fit("Gaussian", written), "tuned": fit("Gaussian", laws)}
        fits |= {prior: fit(prior, laws) for prior in PRIORS[2:]}
        for prior, (scores, diverged) in fits.items():
            error = stats.sem(scores - fits["as written"][0])
            rows.append((task, split, prior, float(scores.mean()), error, float(diverged)))
    table = pd.DataFrame(rows, columns=["task", "split", "prior", "score", "error", "diverged"])
    means = table.groupby("prior", sort=False)["score"].mean().round(3)
    print(task, means.to_dict(), file=sys.stderr, flush=True)
    return table


def print_scores(table: pd.DataFrame) -> None:
    means = table.pivot_table("score", "task", "prior", sort=False)[PRIORS]
    own = table[table["prior"] == "adaptive"].groupby("task", sort=False)
    errors = own["error"].apply(lambda each: np.sqrt(np.sum(each**2)) / len(each))
    print_header(["Task", *PRIORS, "Gain"])
    for task, row in means.iterrows():
        gain = f"{row['adaptive'] - row['as written']:+.3f} ± {errors[task]:.3f}"
        print_row([task, *row.map("{:.3f}".format), gain])
    print_row(["mean", *means.mean().map("{:.3f}".format), ""])
    diverged = table.groupby("prior", sort=False)["diverged"].mean()[PRIORS]
    print_row(["diverged", *diverged.map("{:.1%}".format), ""])


if __name__ == "__main__":
    for table in studied(study, sys.argv[1:]):
        print_scores(table)
