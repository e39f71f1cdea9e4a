"""The exact variance and kurtosis of an MLP's units, for symmetric i.i.d. priors."""

import math
from typing import Any

import numpy as np
import pandas as pd

from bnnprior.nn.layers import GAINS
from bnnprior.nn.mlp import MLP
from bnnprior.theory.exact.prior_moments import variance_and_kurtosis
from bnnprior.theory.exact.scope import arm_slopes, single_input


def unit_moments(mlp: MLP, x: Any) -> pd.DataFrame:
    """Each layer's exact `variance` and `kurtosis` (3 for a Gaussian) at the single input `x`.

    Weights and biases may have any i.i.d. prior symmetric about 0. The activation must be linear,
    ReLU or leaky ReLU. A moment that does not exist is `inf`; the kurtosis is NaN where the
    variance is 0 or does not exist.
    """
    x = single_input(mlp, x)
    gentle, steep = arm_slopes(mlp)
    gain2, gain4 = (gentle**2 + steep**2) / 2, (gentle**4 + steep**4) / 2
    # For a layer's input h: S = E Σh², and, relative to S², E (Σh²)² and E Σh⁴.
    norm = math.hypot(*x)
    squares, pairs, fourths = norm * norm, 1.0, float(np.sum((x / (norm or 1)) ** 4))
    rows, fan_in = {}, len(x)
    layers = zip(mlp.widths, mlp.prior, mlp.bias, strict=True)
    for depth, (width, prior, bias) in enumerate(layers, 1):
        weight_variance, weight_kurtosis = variance_and_kurtosis(prior)
        if mlp.scaling is not None:
            if math.isinf(weight_variance):
                raise ValueError("Fan-in scaling needs a prior with finite variance.")
            weight_variance = GAINS[mlp.scaling] / fan_in
        bias_variance, bias_kurtosis = (0.0, 3.0) if bias is None else variance_and_kurtosis(bias)
        variance = (weight_variance * squares if squares else 0) + bias_variance
        of_bias = bias_variance / variance if 0 < variance < math.inf else math.nan
        of_weights = 1 - of_bias
        weighted_kurtosis = 3 * (pairs - fourths) + weight_kurtosis * fourths if squares else 0
        if math.isinf(pairs):  # ∞ − ∞ above
            weighted_kurtosis = math.inf
        kurtosis = of_weights**2 * weighted_kurtosis + 6 * of_weights * of_bias
        kurtosis += of_bias**2 * bias_kurtosis
        rows[f"layer{depth}"] = variance, kurtosis
        together = of_weights**2 * pairs + 2 * of_weights * of_bias + of_bias**2  # of two units
        squares, fan_in = width * gain2 * variance, width
        if variance:
            fourths = gain4 * kurtosis / (width * gain2**2)
            pairs = fourths + ((1 - 1 / width) * together if width > 1 else 0)
    table = pd.DataFrame.from_dict(rows, orient="index", columns=["variance", "kurtosis"])
    return table.rename_axis("site")
