"""Do heavier-tailed weights predict better, and do they remove the cold-posterior effect?

pip install ".[examples]" && python examples/cold_posteriors.py
"""

from pathlib import Path

import jax
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from fits import Task, run_nuts, tasks
from numpyro.infer import log_likelihood
from scipy import special, stats

import bnnprior as bp

BETAS, TEMPERATURES = (2, 1, 0.5), (1, 0.1, 0.3, 2)  # the first of each is the reference


def log_scores(task: Task, beta: float, temperature: float, draws: int) -> np.ndarray:
    """The log predictive density, by chain and held-out row."""
    network = task.network(beta)
    mcmc = run_nuts(bp.tempered(network, temperature), task, draws, warmup=min(draws, 300))
    weights = {k: v for k, v in mcmc.get_samples(True).items() if k.endswith("_weight")}
    densities = log_likelihood(network, weights, *task.held_out, batch_ndims=2)["y"]
    jax.clear_caches()
    return special.logsumexp(densities, axis=1) - np.log(draws)


def summarise(scores: dict[tuple[float, float], np.ndarray]) -> pd.DataFrame:
    """Each score, and its difference from the first, whose error is paired over the rows."""
    pooled = {key: special.logsumexp(each, 0) - np.log(len(each)) for key, each in scores.items()}
    reference, rows = next(iter(pooled.values())), []
    for (beta, temperature), score in pooled.items():
        chains = stats.sem(scores[beta, temperature].mean(1))
        error = np.hypot(stats.sem(score - reference), chains)
        rows.append(
            (beta, temperature, score.mean(), stats.sem(score), (score - reference).mean(), error)
        )
    columns = ["beta", "temperature", "score", "score_se", "gain", "gain_se"]
    return pd.DataFrame(rows, columns=columns).sort_values(["beta", "temperature"])


def draw(tables: dict[str, pd.DataFrame], path: Path) -> None:
    figure, axes = plt.subplots(
        1, len(tables), figsize=(10, 4), squeeze=False, layout="constrained"
    )
    for (name, table), ax in zip(tables.items(), axes[0], strict=True):
        for nudge, (beta, rows) in enumerate(table.groupby("beta"), -1):
            at = rows["temperature"] * 1.04**nudge
            ax.errorbar(
                at, rows["gain"], rows["gain_se"], fmt="o-", capsize=3, label=f"β = {beta:g}"
            )
        ax.axhline(0, color="0.6", linewidth=0.8)
        ax.set(title=name, xscale="log", xlabel="temperature")
        ax.set_xticks(TEMPERATURES, map(str, TEMPERATURES))
        ax.minorticks_off()
        ax.spines[["top", "right"]].set_visible(False)
    axes[0, 0].set_ylabel("held-out log score, less that of β = 2 at T = 1")
    axes[0, 0].legend(frameon=False)
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    tables = {}
    for name, untuned in tasks().items():
        task = untuned.tuned()
        scores = {(b, t): log_scores(task, b, t, 400) for b in BETAS for t in TEMPERATURES}
        tables[name] = summarise(scores)
        at_he = summarise({(beta, 1): log_scores(untuned, beta, 1, 400) for beta in BETAS})
        for title, table in [(f"tuned by {task.factors}", tables[name]), ("He's scales", at_he)]:
            print(f"{name}, {title}\n{table.round(3).to_string(index=False)}\n", flush=True)
    draw(tables, Path("cold_posteriors.png"))
    print("Saved cold_posteriors.png")
