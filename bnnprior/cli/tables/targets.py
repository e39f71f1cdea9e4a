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
_HINTS = {
    "classification": re.compile(r"(.*[\W_])?(label|class|category|type|kind|species|digit)s?"),
    "counts": re.compile(r"(.*[\W_])?counts?|(n|num|number|no)[\W_].*"),
    "ratings": re.compile(r".*(rating|stars?|score|grade|quality|satisfaction|rank).*"),
}


@dataclass(frozen=True)
class Target:
    """The columns of y, in the rows that have it.

    Attributes:
        is_declared: The user said that it holds numbers.
    """

    columns: Sequence[Learned]
    is_declared: bool = False

    @classmethod
    def learn(cls, columns: Sequence[Cells], declared: Mapping[str, str]) -> "Target":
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
        """Its labels, in the order of their classes, for a model that has so many."""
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
    is_filled = len(values) == top - low + 1
    are_few = 1 < len(values) <= min(_MOST_CLASSES, total / 2)
    if (low, top) in [(0, 1), (-1, 1), (1, 2)] and len(values) == 2:
        return ["classification"]
    if len(values) == 2 and are_few:
        return ["classification"]
    if hint == "classification" and 1 < len(values) <= min(_MOST_LABELS, total / 2):
        return ["classification"]
    if low < 0:
        return ["classification", "regression"] if are_few and len(values) <= 10 else ["regression"]
    mean = np.average(values, weights=rows)
    if mean > _SMALL_COUNT or len(values) < 2:
        are_even = low <= 1 and is_filled and rows.min() >= max(rows.max() / 4, 3)
        return ["classification", "regression"] if are_even and len(values) > 1 else ["regression"]
    if hint == "counts":
        return ["counts"]
    # Counts have no ceiling: their largest value is rare, and a Poisson law expects few beyond it.
    has_ceiling = rows[-1] >= rows.max() / 2 or total * stats.poisson.sf(top, mean) >= 5
    is_scale = hint == "ratings" or (low, top) == (0, 10) or (low == 1 and top in _RATING_TOPS)
    if has_ceiling and rows.max() >= 3:
        if low <= 1 and is_filled and top <= _MOST_CLASSES and not is_scale:
            return ["classification"]
        return ["classification", "regression"] if len(values) <= _MOST_CLASSES else ["regression"]
    variance = np.average((values - mean) ** 2, weights=rows)
    is_thin = rows[-1] <= max(0.03 * total, 3) and rows.max() >= 3
    if (
        is_thin
        and top >= 3
        and variance > mean / 2
        and hint != "ratings"
        and (low == 0 or top > 10)
    ):
        return ["counts"]
    return ["counts", "classification", "regression"] if top <= 10 else ["regression"]
