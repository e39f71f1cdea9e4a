"""Does the tail survive the data? And does mean-field inference show the same as NUTS?

pip install ".[examples]" && python examples/posterior_tails.py
"""

from dataclasses import replace
from pathlib import Path

import jax
import matplotlib.pyplot as plt
import numpy as np
import numpyro.distributions as dist
from fits import Task, run_nuts, tasks
from numpyro.infer import SVI, Trace_ELBO
from numpyro.infer.autoguide import AutoNormal
from numpyro.optim import Adam

import bnnprior as bp

COLUMNS = ["theory", "status", "probe", "sd", "prior_sd", "kurtosis", "prior_kurtosis"]
COLUMNS += ["visible", "prior_visible", "rhat", "ess", "divergences"]


def compare(task: Task, draws: int = 2000, probe: bool = True) -> dict[str, bp.Report]:
    """For Laplace weights."""
    network, (x, y) = task.network(beta=1), task.train
    mcmc = run_nuts(network, task, draws, warmup=min(draws, 500))
    guide = AutoNormal(network, init_loc_fn=bp.init_to_bulk)
    svi = SVI(network, guide, Adam(0.003), Trace_ELBO())
    params = svi.run(jax.random.key(0), 4 * draws, x, y, progress_bar=False).params
    far = 10 * np.random.default_rng(0).standard_normal((1, x.shape[1]))
    cases = {
        "NUTS, at a training input": (x[:1], mcmc),
        "NUTS, far from the data": (far, mcmc),
        "mean-field, at a training input": (x[:1], (guide, params)),
    }
    return {
        title: bp.check(network, at, draws=4 * draws, posterior=fit, fit_args=(x, y), probe=probe)
        for title, (at, fit) in cases.items()
    }


def draw(reports: dict[str, dict[str, bp.Report]], path: Path) -> None:
    figure, axes = plt.subplots(
        len(reports),
        3,
        figsize=(13, 3.3 * len(reports)),
        sharey=True,
        squeeze=False,
        layout="constrained",
    )
    for (name, cases), row in zip(reports.items(), axes, strict=True):
        for (title, report), ax in zip(cases.items(), row, strict=True):
            bp.plot_posterior(report, ax=ax).set_title(f"{name}: {title}", fontsize="medium")
        key = row[0].get_legend().legend_handles
        for ax in row:
            ax.get_legend().remove()
        for ax in row[1:]:
            ax.set_ylabel("")
    figure.legend(handles=key, loc="outside lower center", ncols=len(key), frameon=False)
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    diabetes, digits = (task.tuned() for task in tasks().values())
    learned = replace(diabetes, likelihood=diabetes.likelihood | {"noise": dist.LogNormal()})
    studies = {"fixed noise": diabetes, "learned noise": learned, "classes": digits}
    reports = {name: compare(task) for name, task in studies.items()}
    for name, cases in reports.items():
        for title, report in cases.items():
            print(f"{name}: {title}\n{report.posterior_table[COLUMNS].round(2).to_string()}\n")
    draw(reports, Path("posterior_tails.png"))
    print("Saved posterior_tails.png")
