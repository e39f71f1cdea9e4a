"""What the draws show with no model at all: survival, density and the visible slope."""

import numpy as np
import pandas as pd

from bnnprior.estimators.sample import TailSample

MIN_VISIBLE_EXCEEDANCES = 10
_DENSITY_BINS, _DENSITY_RANGE = 121, (-6, 6)  # in standard deviations; 0 is the middle of a bin


def visible_slope(sample: TailSample, probability: float) -> float:
    """The slope of log(−log P) against log t around P = `probability`, or NaN if out of reach."""
    probabilities = sample.probabilities
    near = (probability**1.25 <= probabilities) & (probabilities <= probability**0.8)
    if probability * sample.size < MIN_VISIBLE_EXCEEDANCES or near.sum() < 3:
        return np.nan
    if probabilities[-1] < probability:
        return np.nan
    depth = -np.log(probabilities[near])
    # Each bin counts by its extent on the plot, which centres the window on `probability`.
    extent = sample.counts[near] / (probabilities[near] * depth)
    return float(1 / np.polyfit(np.log(depth), sample.log_values[near], 1, w=np.sqrt(extent))[0])


def decades(sample: TailSample) -> np.ndarray:
    """Ranks a factor of 10 apart, from the bulk to where 10 independent values remain."""
    last = MIN_VISIBLE_EXCEEDANCES * sample.design_effect(sample.bins_for(100))
    return last * 10 ** np.arange(np.log10(sample.positive / 2 / last))[::-1]


def local_slopes(sample: TailSample, ranks: np.ndarray) -> np.ndarray:
    """The slope of log(−log P) against log t between each two ranks, among the positive values."""
    return np.diff(np.log(np.log(sample.positive / ranks))) / np.diff(sample.log_quantiles(ranks))


def survival_curve(sample: TailSample) -> pd.DataFrame:
    return pd.DataFrame({"value": np.exp(sample.log_values), "probability": sample.probabilities})


def standard_deviation(values: np.ndarray) -> float:
    largest = np.abs(values).max()  # squares of heavy-tailed values overflow
    return float(largest * np.std(values / largest))


def density_curve(values: np.ndarray, std: float) -> pd.DataFrame:
    """A histogram of values / std. Exact zeros are an atom, which has no density."""
    counts, edges = np.histogram(values[values != 0] / std, _DENSITY_BINS, _DENSITY_RANGE)
    density = counts / (values.size * np.diff(edges))
    return pd.DataFrame({"value": (edges[1:] + edges[:-1]) / 2, "density": density})
