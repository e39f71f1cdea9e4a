"""`width_map`: the way from a narrow, deep network to the Gaussian-process limit."""

import math
from collections.abc import Iterable

import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from bnnprior.arguments import whole_number
from bnnprior.estimators.estimate import VISIBLE_PROBABILITY
from bnnprior.nn.mlp import MLP, Activation
from bnnprior.tails.exact.laws import exact_law


def width_map(
    widths: int | Iterable[int] = (4, 16, 64, 256, 1024),
    depths: int | Iterable[int] = (1, 2, 3, 4, 6, 10),
    *,
    activation: str | Activation = "relu",
    progress: bool = True,
) -> pd.DataFrame:
    """A row for each width and depth of a Gaussian MLP, from the exact law of its last layer.

    The columns `theory`, `kurtosis`, `visible` and `log10_onset` are those of a report. They
    depend on neither the input nor the weights' scale.

    Args:
        activation: Linear, ReLU or leaky ReLU.
    """
    axes = {"width": widths, "depth": depths}
    sizes = [_sizes(name, given) for name, given in axes.items()]
    grid, rows = pd.MultiIndex.from_product(sizes, names=list(axes)), []
    for width, depth in tqdm(grid, unit="network", leave=False, delay=0.5, disable=not progress):
        network = MLP([width] * depth, activation=activation, scaling="he")
        law, beta = exact_law(network, [1.0], f"layer{depth}"), 2 / depth
        visible = law.slope(t, "both") if (t := law.isf(VISIBLE_PROBABILITY / 2)) > 0 else math.nan
        rows.append((beta, law.kurtosis(), visible, law.tail_curve(beta, "both").log10_onset(beta)))
    return pd.DataFrame(
        np.reshape(rows, (-1, 4)), grid, ["theory", "kurtosis", "visible", "log10_onset"]
    )


def _sizes(name: str, given: int | Iterable[int]) -> list[int]:
    listed = given if isinstance(given, Iterable) else [given]
    return sorted({whole_number(f"Each {name}", size) for size in listed})
