"""A survival curve in log space, and the slope that its Weibull plot shows along the way."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

DEVIATIONS, RARE = 10, 1e-6  # a report gives the chance of so many, and the value that is so rare
_WINDOW = 1.25  # a slope is taken between this fraction and this multiple of −log P
_OUTSIDE = 0.05
_START, _SETTLED = math.log(10), 0.1
_FAR = 100  # in −log P; nearer, a power of log t still bends the curve


@dataclass(frozen=True, eq=False)
class TailCurve:
    """Points (log t, −log P), both rising."""

    source: Literal["draws", "exact", "probe", "mixture"]
    log_value: np.ndarray
    depth: np.ndarray

    def slope(self, depth: np.ndarray) -> np.ndarray:
        """The slope of log(−log P) against log t at each depth; NaN beyond the curve's end."""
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

    @property
    def power_index(self) -> float:
        """α in P ≈ t^−α, if the curve reaches far and has settled on such a law; else NaN."""
        if not len(self.depth) or self.depth[-1] < _FAR:
            return math.nan
        depth = self.depth[-1] * np.array([0.5, 0.75, 1])
        with np.errstate(divide="ignore", invalid="ignore"):
            near, far = np.diff(depth) / np.diff(np.interp(depth, self.depth, self.log_value))
            return float(far) if abs(near / far - 1) < _SETTLED / 2 else math.nan

    def norms(self, orders: np.ndarray) -> np.ndarray:
        """(E tᵏ)^(1/k) for each k; NaN where much of that lies beyond either end of the curve."""
        if len(self.depth) < 2:
            return np.full(len(orders), np.nan)
        log_t = np.linspace(self.log_value[0], self.log_value[-1], 4000)
        depth = np.exp(np.interp(log_t, self.log_value, np.log(np.maximum(self.depth, 1e-300))))
        log_terms = np.outer(orders, log_t) - depth  # E tᵏ = ∫ k tᵏ P d log t
        peak = log_terms.max(axis=1)
        terms = np.exp(log_terms - peak[:, None])
        total = orders * np.trapezoid(terms, log_t) + terms[:, 0]
        whole = np.maximum(terms[:, 0], terms[:, -1]) < _OUTSIDE * total
        return np.where(whole, np.exp((peak + np.log(total)) / orders), np.nan)


def power_of_ten(exponent: float) -> str:
    """A probability from its log₁₀, which is good to two figures at best."""
    if math.isnan(exponent):
        return "-"
    return "0.1" if exponent > -1.5 else f"1e{round(float(f'{exponent:.2g}'))}"
