"""Does the tuned prior predict better than standard normal weights, and is it easier to fit?

pip install ".[examples,flax]" && python examples/tuned_priors.py
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import matplotlib.pyplot as plt
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from fits import Task, tasks
from flax import linen
from numpyro.diagnostics import split_gelman_rubin
from numpyro.infer import MCMC, NUTS, log_likelihood
from scipy import special, stats

import bnnprior as bp

CHAINS, TREE_DEPTH = 4, 8
Model = Callable[..., None]


def regression(x: Any, y: Any = None) -> None:
    for depth, width in enumerate([32, 32, 1], 1):
        w = numpyro.sample(f"w{depth}", dist.Normal().expand([x.shape[1], width]).to_event())
        x = jax.nn.tanh(units := x @ w)
    noise = numpyro.sample("precision", dist.Gamma(3, 1)) ** -0.5
    numpyro.sample("y", dist.Normal(units[:, 0], noise), obs=y)


def classification(x: Any, y: Any = None) -> None:
    layers = [linen.Dense(32), linen.relu, linen.Dense(32), linen.relu, linen.Dense(10)]
    logits = bp.apply_module("nn", linen.Sequential(layers), x, prior=dist.Normal())
    numpyro.sample("y", dist.Categorical(logits=logits), obs=y)


def fit(model: Model, task: Task, draws: int) -> tuple[np.ndarray, dict[str, float]]:
    """Each held-out row's log predictive density, and how stock NUTS fared."""
    options = {"num_chains": CHAINS, "chain_method": "vectorized", "progress_bar": False}
    kernel = NUTS(model, max_tree_depth=TREE_DEPTH)
    mcmc = MCMC(kernel, num_warmup=draws, num_samples=draws, **options)
    mcmc.run(jax.random.key(0), *task.train, extra_fields=["num_steps"])
    weights = {site: mcmc.get_samples(True)[site] for site in mcmc.last_state.z}
    densities = np.asarray(log_likelihood(model, weights, *task.held_out, batch_ndims=2)["y"])
    sampling = {
        "divergences": int(mcmc.get_extra_fields()["diverging"].sum()),
        "steps": float(mcmc.get_extra_fields()["num_steps"].mean()),
        "r_hat": float(split_gelman_rubin(densities.mean(-1))),
    }
    return special.logsumexp(densities, (0, 1)) - np.log(CHAINS * draws), sampling


def study(model: Model, task: Task, draws: int = 500, confidence: float = 0) -> pd.DataFrame:
    """`tune` sees the training rows only. A gain's error is paired over the held-out rows."""
    priors = {"untuned": model, "tuned": bp.tune(model, *task.train, progress=False).model}
    if confidence:
        wish = {"y": {"confidence": confidence}}
        confident = bp.tune(model, *task.train, targets=wish, progress=False)
        priors[f"tuned to confidence {confidence}"] = confident.model
    fits, rows = {name: fit(each, task, draws) for name, each in priors.items()}, {}
    for name, (score, sampling) in fits.items():
        gain = score - fits["untuned"][0]
        rows[name] = {"score": score.mean(), "score_se": stats.sem(score)}
        rows[name] |= {"gain": gain.mean(), "gain_se": stats.sem(gain)} | sampling
    return pd.DataFrame.from_dict(rows, "index")


def draw(tables: dict[str, pd.DataFrame], path: Path) -> None:
    figure, axes = plt.subplots(len(tables), figsize=(8, 3.4), squeeze=False, layout="constrained")
    for (name, table), ax in zip(tables.items(), axes[:, 0], strict=True):
        labels = [f"{prior}, {count} divergences" for prior, count in table["divergences"].items()]
        ax.errorbar(table["score"], labels, xerr=table["score_se"], fmt="o", capsize=3)
        ax.set(title=name, ylim=(len(table) - 0.4, -0.6))
        ax.spines[["top", "right"]].set_visible(False)
    ax.set_xlabel("held-out log density per row; higher is better")
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    tables = {
        "diabetes": study(regression, tasks()["diabetes"]),
        # Nearly the most that ten classes can have without being called overconfident.
        "digits": study(classification, tasks()["digits"], confidence=0.75),
    }
    print(pd.concat(tables).round(3).to_string())
    draw(tables, Path("tuned_priors.png"))
    print("Saved tuned_priors.png")
