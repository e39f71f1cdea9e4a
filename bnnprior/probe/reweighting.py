"""From heights drawn under a ladder of tilts to the prior's own survival function."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp


@dataclass(frozen=True)
class Rungs:
    """Independent runs over the same powers, of which the first is 0.

    Attributes:
        heights: For each power, an array `(run, sample)`. At power 0 they are prior draws, with
            −∞ where the unit is 0 or on the other side.
    """

    k: np.ndarray
    heights: list[np.ndarray]

    def log_survival(self, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """log P(height > level), and its standard error by leaving out each run in turn."""
        runs = np.arange(len(self.heights[0]))
        without = np.array([self._estimate(levels, runs != run) for run in runs])
        with np.errstate(invalid="ignore"):
            error = np.sqrt(len(runs) - 1) * np.std(without, axis=0)
        return self._estimate(levels, runs >= 0), error

    def _estimate(self, levels: np.ndarray, runs: np.ndarray) -> np.ndarray:
        samples = [heights[runs].ravel() for heights in self.heights]
        # The geometric bridge between neighbours gives log E|g|^k ...
        ratios = [
            _log_mean_exp(gap / 2 * lower) - _log_mean_exp(-gap / 2 * upper)
            for gap, lower, upper in zip(np.diff(self.k), samples, samples[1:], strict=False)
        ]
        log_moments = np.cumsum([0, *ratios])
        # ... and then all rungs together are one importance sample from their mixture.
        heights = np.sort(np.concatenate(samples))
        heights = heights[np.isfinite(heights)]
        offsets = np.log([len(sample) for sample in samples]) - log_moments
        nodes = heights[np.linspace(0, len(heights) - 1, 4000).astype(int)]
        nodes = np.union1d(nodes, np.linspace(nodes[0], nodes[-1], 4000))
        log_mixture = np.interp(heights, nodes, logsumexp(np.outer(nodes, self.k) + offsets, 1))
        beyond = np.append(np.logaddexp.accumulate(-log_mixture[::-1])[::-1], -np.inf)
        return np.minimum(beyond[np.searchsorted(heights, levels, side="right")], 0)


def _log_mean_exp(values: np.ndarray) -> float:
    return float(np.logaddexp.reduce(values) - np.log(len(values)))
