"""Does a network of finite width stay on the edge of chaos?

At infinite width, a layer's variance and the correlation between two inputs follow a recursion
(Poole et al. 2016; Schoenholz et al. 2017). One network of finite width strays from it.

    python examples/edge_of_chaos.py
"""

from collections.abc import Callable
from pathlib import Path

import jax
import matplotlib.pyplot as plt
import numpy as np
import numpyro.distributions as dist
from scipy import stats

import bnnprior as bp

Activation = Callable[[jax.Array], jax.Array]
Z = np.arange(-7.995, 8, 0.01)  # midpoints, so that a kink at 0 lies between two
MASS = 0.01 * stats.norm.pdf(Z)
START = 0.5  # the correlation in layer 1


def critical_variances(activation: Activation, variance: float = 1.0) -> tuple[float, float]:
    """fan_in × the weights' variance, and the biases' variance, on the edge of chaos.

    There the units keep the given variance, and a small change of the input keeps its size.
    """
    with jax.enable_x64(True):
        values, slopes = map(
            np.asarray, jax.vmap(jax.value_and_grad(activation))(variance**0.5 * Z)
        )
    weights = 1 / (MASS @ slopes**2)
    biases = variance - weights * (MASS @ values**2)
    if biases < -1e-9:
        raise ValueError(
            f"This activation has no edge of chaos at variance {variance}: the biases would need "
            f"the variance {biases:.3g}. Centre the activation, or try another variance."
        )
    return weights, biases if biases > 1e-9 else 0.0


def infinite_width(activation: Activation, depth: int) -> np.ndarray:
    """The correlation in each layer, where the variance stays at 1."""
    weights, biases = critical_variances(activation)
    correlations = [START]
    with jax.enable_x64(True):
        for _ in range(depth - 1):
            c = correlations[-1]
            second = np.asarray(activation(c * Z[:, None] + np.sqrt(max(1 - c**2, 0)) * Z))
            correlations.append(
                weights * (MASS * np.asarray(activation(Z))) @ second @ MASS + biases
            )
    return np.array(correlations)


def finite_width(activation: Activation, depth: int, width: int, draws: int) -> np.ndarray:
    """Each drawn network's Gram matrix of the two inputs, as `(draw, layer, 2, 2)`."""
    weights, biases = critical_variances(activation)
    later = depth - 1
    network = bp.MLP(
        [width] * depth,
        prior=[dist.Normal(), *[dist.Normal(0, np.sqrt(weights / width))] * later],
        bias=[None, *[dist.Normal(0, np.sqrt(biases)) if biases else None] * later],
        activation=activation,
    )
    x = np.array([[1, 0], [START, np.sqrt(1 - START**2)]])
    layers = bp.sample_units(network, x, draws=draws)["prior"].data_vars.values()
    return np.stack([units[0] @ units[0].mT / width for units in map(np.asarray, layers)], axis=1)


def draw(
    path: Path, depth: int = 20, widths: tuple[int, ...] = (16, 256), draws: int = 2000
) -> None:
    figure, axes = plt.subplots(
        2, 2, figsize=(10, 6.5), sharex=True, sharey="row", layout="constrained"
    )
    layers = np.arange(1, depth + 1)
    for name, (top, bottom) in zip(["relu", "tanh"], axes.T, strict=True):
        activation = getattr(jax.nn, name)
        for width in widths:
            gram = finite_width(activation, depth, width, draws)
            with np.errstate(invalid="ignore"):  # a dead layer has no correlation
                correlation = gram[..., 0, 1] / np.sqrt(gram[..., 0, 0] * gram[..., 1, 1])
            for ax, values in [(top, gram[..., 0, 0]), (bottom, correlation)]:
                low, median, high = np.nanquantile(values, [0.05, 0.5, 0.95], axis=0)
                ax.plot(layers, median, label=f"width {width}: median, 5 to 95%")
                ax.fill_between(layers, low, high, alpha=0.2)
            last = np.quantile(gram[:, -1, 0, 0], [0.05, 0.5, 0.95]).round(3)
            print(f"{name}, width {width}: the last layer's variance has the quantiles {last}")
        weights, biases = critical_variances(activation)
        top.axhline(1, color="black", linestyle=":", label="infinite width")
        top.set(yscale="log", title=f"{name}: weights {weights:.3g} / fan_in, biases {biases:.2g}")
        bottom.plot(layers, infinite_width(activation, depth), "k:")
        bottom.set(xlabel="layer", xticks=[1, *layers[4::5]])
    axes[0, 0].set_ylabel("variance over one network's units")
    axes[1, 0].set_ylabel("correlation between two inputs")
    axes[0, 0].legend(frameon=False)
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    draw(Path("edge_of_chaos.png"))
    print("Saved edge_of_chaos.png")
