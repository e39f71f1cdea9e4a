"""What is kept of each simulated data set, and the columns that follow from it."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from scipy import stats

from bnnprior.analysis.survey.observation import Observation
from bnnprior.analysis.survey.stream import Stream
from bnnprior.analysis.survey.tallies import ALL, quantile, spread
from bnnprior.graph.outcomes import Outcome

_MOST_OF_THE_ROWS = 0.9
_LEVELS = {"low": 0.025, "median": 0.5, "high": 0.975}


class OutcomeTally:
    """What a survey keeps of one outcome.

    Attributes:
        drawn: The simulated values, as the likelihood gives them.
        expected: Those without their noise; for classes, the largest probability.
    """

    def __init__(self, observation: Observation, stream: Stream, draws: int) -> None:
        self.observation, self.stream, self.draws = observation, stream, draws
        self.outcome: Outcome = observation.outcome
        self.classes = self.outcome.classes
        self._by_draw = {name: np.full(draws, np.nan) for name in ("one_class", "base_rate", "r2")}

    def add(self, at: slice, chunk: dict[Any, np.ndarray]) -> None:
        node, drawn = self.outcome.expected, chunk[self.outcome.drawn]
        expected = chunk[node] if node else np.full(drawn.shape, np.nan)
        if self.classes and node:
            shares = self.stream.by_row(node, expected)
            self._add_classes(at, shares.reshape(*shares.shape[:2], -1, self.classes))
            expected = expected.max(-1)
        elif node and self.observation.has_noise:
            signal, both = (self.stream.by_row(self.outcome.drawn, a) for a in (expected, drawn))
            with np.errstate(all="ignore"):
                self._add_r2(at, signal.var(1), np.mean((both - signal) ** 2, 1))
        if not at.start:
            self.drawn = np.empty((self.draws, *drawn.shape[1:]))
            self.expected = np.empty((self.draws, *expected.shape[1:]))
        self.drawn[at], self.expected[at] = drawn, expected

    def _add_classes(self, at: slice, shares: np.ndarray) -> None:
        """`shares` has the shape `(draw, row, output, class)`."""
        winners = shares.argmax(-1)
        if (rows := winners.shape[1]) > 1:
            # A class that most rows get is also the middle one.
            middle = np.partition(winners, rows // 2, axis=1)[:, [rows // 2]]
            is_one = (winners == middle).mean(1) > _MOST_OF_THE_ROWS
            self._by_draw["one_class"][at] = is_one.mean(1)
        if self.classes == 2:
            self._by_draw["base_rate"][at] = shares[..., 1].mean((1, 2))
        with np.errstate(all="ignore"):
            self._add_r2(at, shares.var(1).sum(-1), np.sum(shares * (1 - shares), -1).mean(1))

    def _add_r2(self, at: slice, signal: np.ndarray, noise: np.ndarray) -> None:
        """Tally R² for each draw and output, from the variances over the rows."""
        if self._rows and len(self.stream.rows) > 1:
            self._by_draw["r2"][at] = np.mean(signal / (signal + noise), 1)

    @cached_property
    def observed(self) -> np.ndarray:
        """The simulated values, as they would have been recorded."""
        return self.observation.recorded(self.drawn, self._rows)

    @property
    def _rows(self) -> tuple[int, np.ndarray] | None:
        axis = self.stream.axes[self.outcome.drawn]
        return None if axis is None else (axis, self.stream.rows)

    @property
    def signal(self) -> np.ndarray:
        """The simulated values without their noise, where the law allows that."""
        return self.observation.turned(self.expected) if self.outcome.expected else self.drawn

    @cached_property
    def data(self) -> np.ndarray:
        """All that is known of it, also beyond the rows that were run."""
        data = self.observation.data
        return np.empty(0) if data is None else data[~np.isnan(data)]

    @property
    def data_at_rows(self) -> np.ndarray | None:
        """The data in the shape of one simulated data set, with NaN for what is missing."""
        data, rows = self.observation.data, self._rows
        return data if data is None or rows is None else data.take(rows[1], rows[0])

    @property
    def favoured_share(self) -> float:
        """How much the prior and any labels both favour one class."""
        if self.outcome.law.event_dim:  # one-hot
            drawn, data = self.drawn.argmax(-1), self.observation.data
            data = self.data if data is None else data[~np.isnan(data).any(-1)].argmax(-1)
        else:
            drawn, data = self.drawn, self.data
        bins = np.arange(self.classes + 1)
        shares = [np.histogram(each, bins)[0] / each.size for each in (drawn, data) if each.size]
        return max(float(np.min(shares, axis=0).max()), 1 / self.classes)

    @cached_property
    def column_ratios(self) -> np.ndarray:
        """`spread_ratio` of each output, if the data are a table of numbers."""
        data, by_row = self.observation.data, self.stream.axes[self.outcome.drawn] == 0
        if data is None or data.ndim != 2 or not (self.outcome.is_real and by_row):
            return np.empty(0)
        known = (column[~np.isnan(column)] for column in data.T)
        pairs = zip(np.moveaxis(self.observed, -1, 0), known, strict=True)
        return np.array(
            [spread(d) / (spread(k) or math.nan) if len(k) else math.nan for d, k in pairs]
        )

    def value(self, column: str, part: slice = ALL) -> float:
        if column == "confidence":
            return float(np.mean(self.expected[part]))
        if column == "one_class":
            return float(np.mean(self._by_draw[column][part]))
        if column in self._by_draw:
            values = self._by_draw[column][part]
            is_known = 2 * np.count_nonzero(np.isnan(values)) < len(values)
            return float(np.nanmedian(values)) if is_known else math.nan
        if column in _LEVELS:
            return quantile(self.observed[part], _LEVELS[column])
        if not len(self.data):
            return math.nan
        if column == "coverage":
            low, high = self.value("low", part), self.value("high", part)
            return float(np.mean((low <= self.data) & (self.data <= high)))
        return self._spread_of(column, part) / (float(stats.iqr(self.data)) or math.nan)

    def _spread_of(self, ratio: str, part: slice) -> float:
        with np.errstate(invalid="ignore"):
            if ratio == "spread_ratio":
                return spread(self.observed[part])
            if self.outcome.expected is None or self.observation.is_censored:
                return math.nan
            if ratio == "signal_ratio":
                return spread(self.signal[part])
            noise = self.observation.turned(self.drawn[part] - self.expected[part], about=0.0)
            return spread(noise) if self.observation.has_noise else math.nan
