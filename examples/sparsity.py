"""Does the penalty that a Gaussian prior induces on units make them sparser than weight decay does?

pip install ".[examples]" && python examples/sparsity.py
"""

from pathlib import Path

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import optax
import pandas as pd
from numpyro import handlers
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import bnnprior as bp

NETWORK, HIDDEN = bp.MLP([32, 32, 32, 10], scaling="he"), ["layer1", "layer2", "layer3"]
STRENGTHS = {"weight decay": (0, 1e-4, 1e-3, 1e-2), "unit penalty": (1e-4, 1e-3, 1e-2, 3e-2)}
Arrays = dict[str, jax.Array]


def sites(model: object, x: np.ndarray) -> Arrays:
    return {name: site["value"] for name, site in handlers.trace(model).get_trace(x).items()}


def study(steps: int = 2000, seeds: int = 5) -> pd.DataFrame:
    images, labels = load_digits(return_X_y=True)
    x, x_test, y, y_test = train_test_split(images / 16, labels, train_size=600, random_state=0)
    tails = bp.predict_tails(NETWORK, x[0], sites=HIDDEN)  # β is 2, 1 and 2/3
    optimiser = optax.adam(optax.cosine_decay_schedule(0.01, steps))

    def loss(weights: Arrays, decay: float, strength: float) -> jax.Array:
        units = sites(handlers.substitute(NETWORK, weights), x)
        misfit = optax.softmax_cross_entropy_with_integer_labels(units["layer4"], y).mean()
        penalty = bp.unit_penalty(units, tails, smoothing=1e-3) / len(x)
        return misfit + decay * sum(jnp.sum(w**2) for w in weights.values()) + strength * penalty

    @jax.jit
    def train(seed: int, decay: float, strength: float) -> Arrays:
        def step(_: int, carry: tuple) -> tuple:
            updates, state = optimiser.update(jax.grad(loss)(carry[0], decay, strength), carry[1])
            return optax.apply_updates(carry[0], updates), state

        drawn = sites(handlers.seed(NETWORK, jax.random.key(seed)), x)
        start = {name: value for name, value in drawn.items() if name.endswith("_weight")}
        weights, _ = jax.lax.fori_loop(0, steps, step, (start, optimiser.init(start)))
        return sites(handlers.substitute(NETWORK, weights), x_test)

    rows = []
    for name, strengths in STRENGTHS.items():
        for strength, seed in [(s, seed) for s in strengths for seed in range(seeds)]:
            decay = float(strength) if name == "weight decay" else 0.0
            units = train(seed, decay, strength - decay)
            row = {"penalty": name, "strength": strength}
            row["accuracy"] = float(np.mean(units["layer4"].argmax(1) == y_test))
            rows.append(row | {site: near_zero(units[site]) for site in HIDDEN})
    return pd.DataFrame(rows).groupby(["penalty", "strength"]).agg(["mean", "sem"])


def near_zero(units: jax.Array) -> float:
    """The share under a twentieth of the layer's root mean square, whatever its scale."""
    return float(np.mean(np.abs(units) < 0.05 * np.sqrt(np.mean(units**2))))


def draw(table: pd.DataFrame, path: Path) -> None:
    figure, axes = plt.subplots(1, 3, figsize=(11, 3.6), sharey=True, layout="constrained")
    for site, ax in zip(HIDDEN, axes, strict=True):
        for name, rows in table.groupby("penalty"):
            (x, x_error), (y, y_error) = rows["accuracy"].T.to_numpy(), rows[site].T.to_numpy()
            ax.errorbar(x, y, y_error, x_error, "o-", markersize=4, label=name)
        ax.set(title=site, xlabel="held-out accuracy")
    axes[0].set_ylabel("share of units near 0")
    axes[0].legend(frameon=False)
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    results = study()
    print(results.round(3).to_string())
    draw(results, Path("sparsity.png"))
    print("Saved sparsity.png")
