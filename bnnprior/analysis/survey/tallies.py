"""What is kept of each draw of a layer, in bounded memory, and the columns that follow from it."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special, stats

from bnnprior.analysis.survey.stream import Stream
from bnnprior.analysis.survey.subject import Units
from bnnprior.graph.nodes import Node

QUARTILE = float(special.ndtri(0.75))  # a standard Gaussian's median size, 0.6745
_MOST_RANKED, _GROUPS, _ROWS_IN_GROUP = 1000, 64, 8
_DARK, _MOSTLY_LIT, _VALUES_FOR_LEVEL = 0.1, 0.6, 32
ALL = slice(None)
Chunk = Mapping[Node, np.ndarray]


class LayerTally:
    """It keeps the sizes of `picked` values a draw, and a few units' values at a few rows each."""

    def __init__(self, units: Units, stream: Stream, draws: int, picked: int, seed: Any) -> None:
        self.units, self.stream, self.draws, self.picked = units, stream, draws, picked
        self.rng = np.random.default_rng(seed)
        self.flat, self.dead, self._merged = np.full((3, draws), np.nan)

    def _lay_out(self, lit: np.ndarray) -> None:
        """Choose what to keep, among the `(row, unit)` values that are not background."""
        (rows, width), places = lit.shape, np.flatnonzero(lit)
        self._places = np.broadcast_to(places, (self.draws, len(places)))
        if len(places) > self.picked:
            self._places = places[self.rng.integers(len(places), size=(self.draws, self.picked))]
        self.sizes = np.empty(self._places.shape)
        # Each group has rows of its own, so that together they cover many pairs.
        groups = min(_GROUPS, self.picked) * (rows > 1)
        order, units = self.rng.random((groups, rows)), self.rng.permutation(width)
        often_lit = lit.sum(0)[units] >= min(_ROWS_IN_GROUP, lit.sum(0).max())
        units = np.resize(units[often_lit], groups)
        chosen = np.argsort(order + ~lit[:, units].T)[:, :_ROWS_IN_GROUP]
        self._grouped = chosen * width + units[:, None]
        self._series = np.empty((min(self.draws, _MOST_RANKED), *chosen.shape))

    def add(self, at: slice, chunk: Chunk) -> None:
        parts = [self.stream.by_row(node, chunk[node]) for node in self.units.measured]
        values = parts[0] if len(parts) == 1 else np.concatenate(parts, -1)
        if not at.start:
            self._lay_out(np.concatenate([self._lit(n, chunk) for n in self.units.measured], -1))
        values = values.reshape(len(values), -1)
        sizes = np.abs(np.take_along_axis(values, self._places[at], 1).astype(float))
        self.sizes[at] = np.where(np.isnan(sizes), np.inf, sizes)
        self._series[at] = values[: len(self._series[at]), self._grouped]
        if self.units.activations:
            self.flat[at], self.dead[at] = flat_and_dead(self.units, self.stream, chunk)
        if merge := self.units.merge:
            merged = chunk[merge].reshape(len(values), -1)
            self._merged[at] = np.abs(merged[:, :: -(-merged.shape[1] // 997)]).max(1)

    def _lit(self, node: Node, chunk: Chunk) -> np.ndarray:
        """False for the background of images or sequences, if that is a large part of them.

        A median over all values would then describe the background.
        """
        values, layer = chunk[node], self.units.layer
        lit = np.ones(values.shape[1:], bool)
        if layer and (axis := layer.channel_axis(node)) is not None:
            with np.errstate(invalid="ignore"):
                some = np.abs(values[: -(-_VALUES_FOR_LEVEL // node.shape[axis])])
                level = np.median(some, (0, axis + 1), keepdims=True)[0]
                lit &= ~(level < _DARK * np.quantile(level, 0.99))
        return self.stream.by_row(node, (lit | (lit.mean() > _MOSTLY_LIT))[None])[0]

    def value(self, column: str, part: slice = ALL) -> float:
        if column == "scale":
            return quantile(self.sizes[part], 0.5) / QUARTILE
        if column == "one_in_a_thousand":
            return quantile(self.sizes[part], 0.999)
        if column == "correlation":
            return _mean_rank_correlation(self._series[part])
        return float(getattr(self, column)[part].mean())

    @property
    def merged_size(self) -> float:
        """The typical largest value where its branch meets another; NaN if it meets none."""
        return float(np.median(self._merged))

    @property
    def reach(self) -> float:
        """The size that one value in 1,000 passes, in the scale of its own unit and input."""
        sizes = np.abs(self._series)
        with np.errstate(all="ignore"):
            scales = np.median(sizes, 0) / QUARTILE
            return quantile((sizes / scales)[:, scales > 0], 0.999)


def flat_and_dead(units: Units, stream: Stream, chunk: Chunk) -> tuple[np.ndarray, np.ndarray]:
    """The shares in each draw. A convolution's unit is a channel, at all its positions."""
    flat, dead = list[Any](), list[Any]()
    for activation in units.activations:
        node = activation.argument
        is_flat, axis = activation.is_flat(chunk[node]), stream.axes[node]
        flat.append(is_flat.reshape(len(is_flat), -1))
        channel = units.layer.channel_axis(node) if units.layer else None
        if axis is not None and channel not in (None, axis):
            dead.append(is_flat.all(tuple(a + 1 for a in range(len(node.shape)) if a != channel)))
        else:
            by_row = stream.by_row(node, is_flat)
            # NaN where the rows cannot be told from the units.
            dead.append(by_row.all(1) * (1 if by_row.shape[1] == len(stream.rows) else np.nan))
    flat_share = sum(np.count_nonzero(each, 1) for each in flat) / sum(f.shape[1] for f in flat)
    return np.asarray(flat_share), np.concatenate(dead, 1).mean(1)


def _mean_rank_correlation(series: np.ndarray) -> float:
    """The mean rank correlation of `(draw, group, row)` values, over a group's rows that vary."""
    if not series.size:
        return math.nan
    ranks = stats.rankdata(np.ascontiguousarray(np.moveaxis(series, 0, -1)), axis=-1)
    ranks = np.nan_to_num(ranks - (len(series) + 1) / 2)
    norms = np.linalg.norm(ranks, axis=-1, keepdims=True)
    counts = np.count_nonzero(norms, axis=(1, 2))
    sums = np.sum(ranks / np.where(norms, norms, 1), axis=1)
    pairs = np.sum(counts * (counts - 1))
    return float((np.sum(sums**2) - counts.sum()) / pairs) if pairs else math.nan


def spread(values: np.ndarray) -> float:
    """The interquartile range, which is infinite where the values have overflowed."""
    low, high = quantile(values, 0.25), quantile(values, 0.75)
    return high - low if math.isfinite(low) else math.inf


def quantile(values: np.ndarray, level: float) -> float:
    """One of the values, so that infinities do no harm. NaN comes from overflow, and sorts last."""
    rank = round(level * (values.size - 1))
    value = float(np.partition(values, rank, axis=None)[rank]) if values.size else math.nan
    return math.inf if values.size and math.isnan(value) else value
