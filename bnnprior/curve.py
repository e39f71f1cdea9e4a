"""A survival curve in log space, and the slope that its Weibull plot shows along the way."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

_WINDOW = 1.25  # a slope is taken between this fraction and this multiple of −log P
_START, _SETTLED = math.log(10), 0.1


@dataclass(frozen=True, eq=False)
class TailCurve:
    """Points (log t, −log P), both rising."""

    source: Literal["draws", "exact", "probe"]
    log_value: np.ndarray
    depth: np.ndarray

    def slope(self, depth: np.ndarray) -> np.ndarray:
        """Of log(−log P) against log t at each depth; NaN where the curve does not reach."""
        if not len(self.depth):
            return np.full(np.shape(depth), np.nan)
        known = np.log(np.maximum(self.depth, 1e-300))
        ends = np.log([depth / _WINDOW, np.minimum(depth * _WINDOW, self.depth[-1])])
        low, high = np.interp(ends, known, self.log_value, left=np.nan)
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(depth <= self.depth[-1], (ends[1] - ends[0]) / (high - low), np.nan)

    def log10_onset(self, beta: float) -> float:
        """log₁₀ of the probability, 0.1 at most, beyond which the slope stays within 10% of β."""
        if not (0 < beta < math.inf and len(self.depth) and self.depth[-1] > _START):
            return math.nan
        depth = np.geomspace(_START, self.depth[-1], 2000)
        slope = self.slope(depth)
        depth, slope = depth[~np.isnan(slope)], slope[~np.isnan(slope)]
        stays = np.logical_and.accumulate(np.abs(slope / beta - 1)[::-1] <= _SETTLED)[::-1]
        return -depth[stays][0] / math.log(10) if stays.any() else math.nan
