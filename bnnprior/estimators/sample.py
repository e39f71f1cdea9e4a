"""Draws reduced to what a tail fit needs, and what they show with no model at all."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

BLOCKS = 50
# A bin spans 0.5% of its rank: the 200 largest values stay apart, and 10^7 fill 2,400 bins.
_RANK_RATIO = 1.005


class NoEstimate(Exception):
    """These draws cannot give a number; the message says why."""


def split_into_blocks(values: np.ndarray) -> list[np.ndarray]:
    """Cut `(draw, unit)` values into runs of whole draws.

    Units of one draw, and neighbouring draws of a chain, stay together, so blocks are nearly
    independent even when values are not.
    """
    return [block.ravel() for block in np.array_split(values, BLOCKS)]


def design_effect(hits: np.ndarray, sizes: np.ndarray) -> float:
    """How many values count as one, judged by how unevenly an event falls on the blocks."""
    rate = hits.sum() / sizes.sum()
    if rate in (0, 1):
        return 1.0
    pearson = np.sum((hits - rate * sizes) ** 2 / sizes) / (rate * (1 - rate))
    return max(1.0, float(pearson) / (len(sizes) - 1))


@dataclass(frozen=True)
class TailSample:
    """The positive values of a sample, in bins that run from the largest value down."""

    log_values: np.ndarray  # (bin,) the mean log value
    log_tops: np.ndarray  # (bin,) the largest log value
    log_bottoms: np.ndarray  # (bin,) the smallest
    block_counts: np.ndarray  # (block, bin)
    block_sizes: np.ndarray  # (block,) all values, the zero and negative ones too

    @classmethod
    def from_values(cls, values: np.ndarray) -> "TailSample":
        """Bin `(draw, unit)` values, some of them positive."""
        blocks = split_into_blocks(values)
        ordered = values[values > 0]
        ordered.sort()  # in place, as below: each copy may take 64 MB
        steps = np.arange(np.log(ordered.size) / np.log(_RANK_RATIO) + 1)
        ranks = np.minimum(np.rint(_RANK_RATIO**steps).astype(int), ordered.size)
        edges = np.unique(ordered[-ranks])
        positive = (np.sort(block[block > 0]) for block in blocks)
        counts = np.array([np.diff(b.searchsorted(edges), append=b.size) for b in positive])
        starts = ordered.searchsorted(edges)
        logs = np.log(ordered, out=ordered)
        return cls(
            log_values=(np.add.reduceat(logs, starts) / counts.sum(0))[::-1],
            log_tops=logs[np.append(starts[1:], logs.size) - 1][::-1],
            log_bottoms=logs[starts][::-1],
            block_counts=counts[:, ::-1].astype(float),
            block_sizes=np.array([block.size for block in blocks]),
        )

    @cached_property
    def counts(self) -> np.ndarray:
        return self.block_counts.sum(0)

    @cached_property
    def ranks(self) -> np.ndarray:
        """How many values lie in or above each bin."""
        return self.counts.cumsum()

    @cached_property
    def probabilities(self) -> np.ndarray:
        """The share of all values that lie above the middle of each bin."""
        return (self.ranks - self.counts / 2) / self.size

    @cached_property
    def jackknife_counts(self) -> np.ndarray:
        """The counts of the whole sample in row 0, then those without each block in turn."""
        return np.vstack([self.counts, self.counts - self.block_counts])

    @property
    def positive(self) -> int:
        return int(self.ranks[-1])

    @property
    def size(self) -> int:
        return int(self.block_sizes.sum())

    def bins_for(self, exceedances: float) -> int:
        """How many top bins hold that many values; one more is left to set the threshold."""
        return min(int(self.ranks.searchsorted(exceedances)) + 1, len(self.ranks) - 1)

    def log_threshold(self, bins: int) -> float:
        """The log of the largest value below the top `bins` bins."""
        return float(self.log_tops[bins])

    def log_quantiles(self, ranks: np.ndarray) -> np.ndarray:
        """The log values of these ranks, where the largest value has rank 1."""
        middles = self.ranks - (self.counts - 1) / 2
        return np.interp(np.log(ranks), np.log(middles), self.log_values)

    def design_effect(self, bins: int) -> float:
        return design_effect(self.block_counts[:, :bins].sum(1), self.block_sizes)


def jackknife_error(estimates: np.ndarray) -> float:
    """The standard error from estimates laid out as `TailSample.jackknife_counts`."""
    return float(np.std(estimates[1:]) * np.sqrt(len(estimates) - 2))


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


def gaussian_slope(probability: float, side: str) -> float:
    """What `visible_slope` gives for a Gaussian of mean 0, whose β is 2."""
    depth = -np.log(probability) * np.geomspace(0.8, 1.25)
    values = -special.ndtri(np.exp(-depth) / (2 if side == "both" else 1))
    return float(1 / np.polyfit(np.log(depth), np.log(values), 1)[0])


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
    largest = max(values.max(), -values.min())  # squares of heavy-tailed values overflow
    scaled = values / largest
    scaled -= scaled.mean()
    return float(largest * np.sqrt(np.square(scaled, out=scaled).mean()))


def density_curve(values: np.ndarray, std: float) -> pd.DataFrame:
    """A histogram of values / std. Exact zeros are an atom, which has no density."""
    scaled = values[values != 0]
    scaled /= std
    counts, edges = np.histogram(scaled, _DENSITY_BINS, _DENSITY_RANGE)
    density = counts / (values.size * np.diff(edges))
    return pd.DataFrame({"value": (edges[1:] + edges[:-1]) / 2, "density": density})
