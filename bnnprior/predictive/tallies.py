"""What is kept of each draw, in bounded memory, and the columns that follow from it."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special, stats

from bnnprior.graph.outcomes import Outcome
from bnnprior.predictive.stream import Stream
from bnnprior.predictive.subject import CLASS_COLUMNS, Units

QUARTILE = float(special.ndtri(0.75))  # a standard Gaussian's median size, 0.6745
_MOST_RANKED, _GROUPS, _ROWS_IN_GROUP = 1000, 64, 8
_MOST_OF_THE_ROWS = 0.9
ALL = slice(None)


class LayerTally:
    """It keeps the sizes of `picked` values a draw, and a few units' values at a few rows each."""

    def __init__(self, units: Units, stream: Stream, draws: int, picked: int, seed: Any) -> None:
        self.units, self.stream, self.draws, self.picked = units, stream, draws, picked
        self.rng = np.random.default_rng(seed)
        self.flat, self.dead = np.full((2, draws), np.nan)

    def _lay_out(self, rows: int, width: int) -> None:
        size, self.rows = rows * width, rows
        self._places = np.broadcast_to(np.arange(size), (self.draws, size))
        if size > self.picked:
            self._places = self.rng.integers(size, size=(self.draws, self.picked))
        self.sizes = np.empty(self._places.shape)
        # Each group has rows of its own, so that together they cover many pairs.
        groups = min(_GROUPS, self.picked) * (rows > 1)
        chosen = np.argsort(self.rng.random((groups, rows)))[:, :_ROWS_IN_GROUP]
        self._grouped = chosen * width + np.resize(self.rng.permutation(width), (groups, 1))
        self._series = np.empty((min(self.draws, _MOST_RANKED), *chosen.shape))

    def add(self, at: slice, chunk: dict[Any, np.ndarray]) -> None:
        values = self.stream.by_row(self.units.node, chunk[self.units.node])
        if not at.start:
            self._lay_out(*values.shape[1:])
        values = values.reshape(len(values), -1)
        sizes = np.abs(np.take_along_axis(values, self._places[at], 1).astype(float))
        self.sizes[at] = np.where(np.isnan(sizes), np.inf, sizes)
        self._series[at] = values[: len(self._series[at]), self._grouped]
        if activation := self.units.activation:
            flat = activation.is_flat(
                self.stream.by_row(activation.argument, chunk[activation.argument])
            )
            self.flat[at] = np.count_nonzero(flat.reshape(len(flat), -1), axis=1) / flat[0].size
            self.dead[at] = dead_shares(flat, self.stream)

    def value(self, column: str, part: slice = ALL) -> float:
        if column == "scale":
            return _quantile(self.sizes[part], 0.5) / QUARTILE
        if column == "one_in_a_thousand":
            return _quantile(self.sizes[part], 0.999)
        if column == "correlation":
            return _mean_rank_correlation(self._series[part])
        return float(getattr(self, column)[part].mean())


def dead_shares(flat: np.ndarray, stream: Stream) -> np.ndarray:
    """For each draw of `(draw, row, unit)`; NaN where the rows cannot be told from the units."""
    return flat.all(axis=1).mean(axis=1) * (1 if flat.shape[1] == len(stream.rows) else np.nan)


def _mean_rank_correlation(series: np.ndarray) -> float:
    """Of `(draw, group, row)` values, over the pairs of rows in a group that both vary."""
    if not series.size:
        return math.nan
    ranks = stats.rankdata(np.ascontiguousarray(np.moveaxis(series, 0, -1)), axis=-1)
    ranks = np.nan_to_num(ranks - (len(series) + 1) / 2)
    norms = np.linalg.norm(ranks, axis=-1, keepdims=True)
    counts = np.count_nonzero(norms, axis=(1, 2))
    sums = np.sum(ranks / np.where(norms, norms, 1), axis=1)
    pairs = np.sum(counts * (counts - 1))
    return float((np.sum(sums**2) - counts.sum()) / pairs) if pairs else math.nan


class OutcomeTally:
    def __init__(self, outcome: Outcome, stream: Stream, draws: int) -> None:
        self.outcome, self.stream, self.draws, self.classes = (
            outcome,
            stream,
            draws,
            outcome.classes,
        )
        self.one_class = np.full(draws, np.nan)

    def add(self, at: slice, chunk: dict[Any, np.ndarray]) -> None:
        node, drawn = self.outcome.expected, chunk[self.outcome.drawn]
        expected = chunk[node] if node else np.full(drawn.shape, np.nan)
        if self.classes and node:
            shares = self.stream.by_row(node, expected)
            winners = shares.reshape(*shares.shape[:2], -1, self.classes).argmax(-1)
            if (rows := winners.shape[1]) > 1:
                # A class that most rows get is also the middle one.
                middle = np.partition(winners, rows // 2, axis=1)[:, [rows // 2]]
                self.one_class[at] = np.mean((winners == middle).mean(1) > _MOST_OF_THE_ROWS, 1)
            expected = expected.max(-1)
        if not at.start:
            self.drawn = np.empty((self.draws, *drawn.shape[1:]))
            self.expected = np.empty((self.draws, *expected.shape[1:]))  # or the top probability
        self.drawn[at], self.expected[at] = drawn, expected

    @property
    def signal(self) -> np.ndarray:
        """Without the noise, where the law allows that."""
        return self.expected if self.outcome.expected else self.drawn

    @property
    def base_rate(self) -> float:
        """How much the prior and any labels both favour one class."""
        if self.outcome.law.event_dim:  # one-hot
            drawn, data = self.drawn.argmax(-1), self.outcome.data
            data = self.data if data is None else data[~np.isnan(data).any(-1)].argmax(-1)
        else:
            drawn, data = self.drawn, self.data
        bins = np.arange(self.classes + 1)
        shares = [np.histogram(each, bins)[0] / each.size for each in (drawn, data) if each.size]
        return max(float(np.min(shares, axis=0).max()), 1 / self.classes)

    @cached_property
    def column_ratios(self) -> np.ndarray:
        """`spread_ratio` of each output, if the data are a table of numbers."""
        data = self.outcome.data
        if (
            data is None
            or data.ndim != 2
            or not self.outcome.is_real
            or self.stream.axes[self.outcome.drawn] != 0
        ):
            return np.empty(0)
        known = (column[~np.isnan(column)] for column in data.T)
        pairs = zip(np.moveaxis(self.drawn, -1, 0), known, strict=True)
        return np.array(
            [spread(d) / (spread(k) or math.nan) if len(k) else math.nan for d, k in pairs]
        )

    @cached_property
    def data(self) -> np.ndarray:
        """All that is known of it, also beyond the rows that were run."""
        data = np.empty(0) if self.outcome.data is None else self.outcome.data
        return data[~np.isnan(data)]

    def value(self, column: str, part: slice = ALL) -> float:
        drawn, expected = self.drawn[part], self.expected[part]
        if column in CLASS_COLUMNS:
            return float(np.mean(expected if column == "confidence" else self.one_class[part]))
        if column in (levels := {"low": 0.025, "median": 0.5, "high": 0.975}):
            return _quantile(drawn, levels[column])
        if not len(self.data):
            return math.nan
        if column == "coverage":
            low, high = self.value("low", part), self.value("high", part)
            return float(np.mean((low <= self.data) & (self.data <= high)))
        if column != "spread_ratio" and self.outcome.expected is None:
            return math.nan
        with np.errstate(invalid="ignore"):
            values = {"spread_ratio": drawn, "signal_ratio": expected}.get(column)
            return spread(drawn - expected if values is None else values) / (
                float(stats.iqr(self.data)) or math.nan
            )


def spread(values: np.ndarray) -> float:
    """The interquartile range, which is infinite where the values have overflowed."""
    low, high = _quantile(values, 0.25), _quantile(values, 0.75)
    return high - low if math.isfinite(low) else math.inf


def _quantile(values: np.ndarray, level: float) -> float:
    """One of the values, so that infinities do no harm. NaN comes from overflow, and sorts last."""
    rank = round(level * (values.size - 1))
    value = float(np.partition(values, rank, axis=None)[rank]) if values.size else math.nan
    return math.inf if values.size and math.isnan(value) else value
