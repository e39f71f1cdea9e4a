"""Where to measure a tail from. A shift changes no β, but it changes every estimate of one."""

import numpy as np

from bnnprior.estimators.sample import design_effect, split_into_blocks

_LEVELS = np.array([1e-4, 1e-3, 0.01, 0.03, 0.1, 0.2, 0.3, 0.4, 0.5])
_STANDARD_ERRORS = 5
# A small sample of one sign passes for symmetric too easily, and is more often one-sided.
_SMALL_SAMPLE, _STANDARD_ERRORS_IF_ONE_SIGN = 20_000, 3
_MOST_UNMIRRORED_BLOCKS = 4  # a symmetric law has more in at most 1% of samples


def symmetric_centre(values: np.ndarray) -> float | None:
    """The centre of `(draw, unit)` values whose quantiles are symmetric, or None if they are not.

    A centre that cannot be told from 0 is returned as 0.
    """
    ordered = np.sort(values, axis=None)
    blocks = split_into_blocks(values)
    hits = np.array([np.count_nonzero(block > ordered[ordered.size // 2]) for block in blocks])
    count = ordered.size / design_effect(hits, np.array([block.size for block in blocks]))

    def quantile(level: np.ndarray) -> np.ndarray:
        return ordered[np.rint(level * (ordered.size - 1)).astype(int)]

    levels = _LEVELS[np.minimum(10 / count, 0.3) <= _LEVELS]
    both = np.array([levels, 1 - levels])
    reach = np.minimum(2 * np.sqrt(levels * (1 - levels) / count), levels)
    errors = (quantile(both + reach) - quantile(both - reach)) / 4
    # The two quantiles of a level have correlation p / (1 - p).
    error = np.hypot(*errors) * np.sqrt(1 / (1 - levels)) / 2
    error += 1e-12 * np.abs(quantile(both)).max(0) + np.finfo(float).tiny
    middles = quantile(both).mean(0)
    centre = np.average(middles, weights=(error.min() / error) ** 2)
    doubtful = count < _SMALL_SAMPLE and not ordered[0] < 0 < ordered[-1]
    allowed = _STANDARD_ERRORS_IF_ONE_SIGN if doubtful else _STANDARD_ERRORS
    if np.any(np.abs(middles - centre) > allowed * error):
        return None
    # A short chain's quantiles show no skew. But the mirror image of a value beyond twice the
    # centre has the other sign, and symmetric draws would hold as many of those.
    if doubtful and _blocks_beyond(blocks, 2 * abs(centre)) > _MOST_UNMIRRORED_BLOCKS:
        return None
    return float(centre) if abs(centre) > _STANDARD_ERRORS * error.min() else 0.0


def is_off_centre(values: np.ndarray) -> bool:
    """Whether 0 is far from the values, or cuts them off their middle, before or after a ReLU."""
    if is_far_from_zero(values):
        return True
    fewer, more = sorted([np.mean(values < 0), np.mean(values > 0)])
    zeros = 1 - fewer - more
    # Zeros may be the missing half, or dead units; only too few of them show a shift.
    other_side = fewer or zeros
    return bool(other_side > 0.001 and more - other_side > 0.05 + 4 / np.sqrt(len(values)))


def is_far_from_zero(values: np.ndarray) -> bool:
    low, high = values.min(), values.max()
    return bool(max(low, -high) >= (high - low) / 2)


def _blocks_beyond(blocks: list[np.ndarray], size: float) -> int:
    return sum(np.abs(block).max() > size for block in blocks)
