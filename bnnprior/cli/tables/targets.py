"""The y of `--target`: whether it holds classes, counts or other numbers."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from bnnprior.cli.tables.kinds import (
    Learned,
    count_levels,
    guess_kind,
    is_plain_whole,
    learn_values,
)
from bnnprior.encoding.cells import Cells, Problems, folded, quoted
from bnnprior.encoding.columns import WordColumn

_MOST_CLASSES = 20  # without a sign that numbers are labels
_MOST_LABELS = 1000
_SMALL_COUNT = 20
_RATING_TOPS = range(5, 11)
_PLAIN_NAME = re.compile(r"y\d*|target|outcome|response|\d+")
_HINTS = {
    "classification": re.compile(
        r"(.*[\W_])?(label|class|category|type|kind|species|digit|cluster|group|segment|id)s?"
        r"|(.*(?<!of)[\W_])?code"
    ),
    "counts": re.compile(r"(.*[\W_])?counts?|(n|num|number|no)[\W_].*"),
    "ratings": re.compile(r".*(rating|stars?|score|grade|quality|satisfaction|rank).*"),
}


@dataclass(frozen=True)
class TargetColumns:
    """The columns of y, in the rows that have it.

    Attributes:
        is_declared: The user said that it holds numbers.
    """

    columns: Sequence[Learned]
    is_declared: bool = False

    @classmethod
    def learn(cls, columns: Sequence[Cells], declared: Mapping[str, str]) -> "TargetColumns":
        problems, learned = Problems(), []
        for cells in columns:
            with problems.collecting():
                kind = declared.get(cells.name) or guess_kind(cells)
                if kind == "words" and len(columns) > 1:
                    raise ValueError(
                        f"Of several targets each must hold numbers, unlike {cells.name!r}."
                    )
                learned.append(_classes(cells) if kind == "words" else learn_values(cells, kind))
        problems.raise_any()
        values = np.column_stack([each.values for each in learned])
        if len(values) > 1 and np.all(values == values[0, 0]):
            raise ValueError(
                f"The target {columns[0].name!r} has only one value, "
                f"{quoted(columns[0].column.iloc[0])}, so there is nothing to predict. Choose "
                "another --target, or other rows."
            )
        return cls(learned, any(cells.name in declared for cells in columns))

    @property
    def name(self) -> str:
        return ", ".join(each.column.name for each in self.columns)

    @property
    def words(self) -> tuple[str, ...]:
        column = self.columns[0].column
        return column.levels if isinstance(column, WordColumn) else ()

    def likelihood(self, outputs: int | None) -> str:
        """The one that it calls for. Raises if its numbers could mean several things."""
        if self.words:
            return "classification"
        if len(self.columns) > 1 or self.is_declared or not is_plain_whole(self.columns[0]):
            return "regression"
        if (outputs or 1) > 1:
            return "classification"
        values, rows = np.unique(self.columns[0].values, return_counts=True)
        readings = _readings(values, rows, folded(self.name))
        if outputs == 1 and len(values) > 2:  # one output cannot tell more classes apart
            readings = [each for each in readings if each != "classification"] or ["regression"]
        if len(readings) == 1:
            return readings[0]
        meanings = {
            "classification": "classes",
            "counts": "counts",
            "regression": "ratings or measurements",
        }
        choices = ", ".join(f"--likelihood {each} for {meanings[each]}" for each in readings)
        raise ValueError(
            f"The target {self.name!r} holds whole numbers from {values[0]:g} to {values[-1]:g}, "
            f"and what they mean is ambiguous. Pass {choices}."
        )

    def classes(self, available: int | None = None) -> tuple[str, ...]:
        """The target's labels, in the order of their classes, for a model that has so many."""
        if self.words:
            return self.words
        values = np.unique(self.columns[0].values)
        if is_plain_whole(self.columns[0]):
            if available is None and values[0] == 0 and values[-1] < _MOST_CLASSES:
                available = int(values[-1]) + 1
            for first in (0, 1) if available else ():
                if np.isin(values, labels := range(first, first + (available or 0))).all():
                    return tuple(map(str, labels))
        _require_repeats(self.name, len(values), len(self.columns[0].values))
        return tuple(f"{value:.15g}" for value in values)


def _classes(cells: Cells) -> Learned:
    levels = count_levels(cells)
    _require_repeats(cells.name, len(levels), len(cells.column))
    column = WordColumn(cells.name, tuple(levels["spelling"]))
    return Learned(column, column.read(cells))


def _require_repeats(name: str, labels: int, rows: int) -> None:
    if labels > max(min(rows / 2, _MOST_LABELS), _MOST_CLASSES):
        raise ValueError(
            f"The target {name!r} has {labels:,} different values in {rows:,} rows, too many for "
            "classes. Choose another --target, or write it as plain numbers for a regression."
        )


def _readings(values: np.ndarray, rows: np.ndarray, name: str) -> list[str]:
    """The likelihoods that could suit these distinct whole numbers, each in so many rows."""
    low, top, total = values[0], values[-1], rows.sum()
    hint = next((kind for kind, pattern in _HINTS.items() if pattern.fullmatch(name)), None)
    is_pair = len(values) == 2 and (total >= 4 or (low, top) in [(0, 1), (-1, 1), (1, 2)])
    if is_pair or (hint == "classification" and 1 < len(values) <= min(_MOST_LABELS, total / 2)):
        return ["classification"]
    if len(values) < 2:
        return ["regression"]
    mean, is_filled = np.average(values, weights=rows), len(values) == top - low + 1
    if low < 0 or mean > _SMALL_COUNT:
        are_few = len(values) <= min(10, total / 10)
        are_even = low <= 1 and is_filled and rows.min() >= max(rows.max() / 4, 3)
        return ["classification", "regression"] if are_few or are_even else ["regression"]
    if hint == "counts":
        return ["counts"]
    if _look_like_counts(values, rows) and hint != "ratings":
        return ["counts"]
    is_scale = hint == "ratings" or (low, top) == (0, 10) or (low == 1 and top in _RATING_TOPS)
    is_nameless = bool(_PLAIN_NAME.fullmatch(name))
    are_balanced = rows.min() >= rows.max() / 2 and len(values) <= 10
    are_labels = low <= 1 and is_filled and top <= _MOST_CLASSES and _has_ceiling(values, rows)
    if are_labels and not is_scale and (is_nameless or are_balanced):
        return ["classification"]
    if rows.max() < 3:
        return ["regression"]
    if len(values) > _MOST_CLASSES:
        return ["counts", "regression"]
    return ["counts", "classification", "regression"]


def _has_ceiling(values: np.ndarray, rows: np.ndarray) -> bool:
    """Counts have none: their largest value is rare, and a Poisson law expects few beyond it."""
    beyond = rows.sum() * stats.poisson.sf(values[-1], np.average(values, weights=rows))
    return bool(rows.max() >= 3 and (rows[-1] >= rows.max() / 2 or beyond >= 5))


def _look_like_counts(values: np.ndarray, rows: np.ndarray) -> bool:
    """They start at 0, lie mostly in the lower part of their range, and thin out."""
    mean = np.average(values, weights=rows)
    variance = np.average((values - mean) ** 2, weights=rows)
    is_thin = rows[-1] <= max(0.03 * rows.sum(), 3) <= rows.max() and values[-1] >= 3
    is_skewed = values[0] == 0 and mean < 0.45 * values[-1] and variance > mean / 2
    return bool(is_thin and is_skewed and not _has_ceiling(values, rows))
