"""The constant C of the positive-dependence condition, which keeps a sum as heavy as its terms.

C is the least, over z, of P(X₁ ≥ 0, ..., X_(N−1) ≥ 0 | X_N ≥ z), and of its mirror image
(Vladimirova, Arbel and Girard, Definition 2).

    python examples/positive_dependence.py
"""

from pathlib import Path

import jax
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import stats

import bnnprior as bp

FEWEST = 1000  # draws beyond the last z


def conditional_chances(terms: np.ndarray, side: str, confidence: float = 0.95) -> pd.DataFrame:
    """For independent draws `(draw, N)`, by P(X_N ≥ z). The intervals hold for all rows at once."""
    terms = terms if side == "right" else -terms
    shares = np.geomspace(1, FEWEST / len(terms), 12)
    agree, rows = np.all(terms[:, :-1] >= 0, axis=1), {}
    for z in np.quantile(terms[:, -1], 1 - shares):
        given = terms[:, -1] >= z
        test = stats.binomtest(int(agree[given].sum()), int(given.sum()))
        rows[given.mean()] = test.statistic, *test.proportion_ci(1 - (1 - confidence) / len(shares))
    return pd.DataFrame.from_dict(rows, "index", columns=["chance", "low", "high"])


def constant(terms: np.ndarray, side: str, confidence: float = 0.95) -> tuple[float, float, float]:
    """C and its interval, over the z that the draws reach. Further out it can only be smaller."""
    chances = conditional_chances(terms, side, confidence)
    surest = chances["high"].idxmin()  # the least of many noisy chances would be too low
    return chances.loc[surest, "chance"], chances["low"].min(), chances["high"].min()


def cases(draws: int) -> dict[str, np.ndarray]:
    x = np.random.default_rng(0).standard_normal((draws, 4))
    sites = ["layer2", "layer3_weight"]
    prior = bp.sample_units(bp.MLP([4, 4, 1]), [1.0, 2.0], draws=draws, sites=sites)["prior"]
    units, weights = prior["layer2"].to_numpy()[0], prior["layer3_weight"].to_numpy()[0, :, :, 0]
    return {
        "4 independent terms": x,
        "4 terms of a ReLU unit": np.maximum(units, 0) * weights,
        "4 terms of a tanh unit": np.asarray(jax.nn.tanh(units)) * weights,
        "Y = −X": np.c_[-x[:, 0], x[:, 0]],
        "Y = X within 1, else −X": np.c_[np.where(abs(x[:, 0]) <= 1, 1, -1) * x[:, 0], x[:, 0]],
    }


def draw(path: Path, draws: int = 10**6) -> None:
    figure, ax = plt.subplots(figsize=(8, 4.2), layout="constrained")
    for name, terms in cases(draws).items():
        chances = conditional_chances(terms, "right")
        ax.plot(chances["chance"], "o-", markersize=3, label=name)
        ax.fill_between(chances.index, chances["low"], chances["high"], alpha=0.2)
        for side in ("right", "left"):
            print(
                "{:26}{:7}C = {:.4f} ({:.4f} to {:.4f})".format(name, side, *constant(terms, side))
            )
    ax.axhline(1 / 8, color="black", linestyle=":", label="the bound for 4 terms, 1/8")
    ax.set(
        xscale="log", xlabel=r"$P(X_N \geq z)$", ylabel=r"$P($the others $\geq 0 \mid X_N \geq z)$"
    )
    ax.invert_xaxis()
    figure.legend(frameon=False, loc="outside right center")
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    draw(Path("positive_dependence.png"))
    print("Saved positive_dependence.png")
