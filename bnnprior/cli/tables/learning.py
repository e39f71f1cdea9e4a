"""An encoding, learned from a file's training rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bnnprior.arguments import check_choice
from bnnprior.cli.lists import positions
from bnnprior.cli.tables.files import picked_columns
from bnnprior.cli.tables.kinds import KINDS, Learned, WholeNumbers, learn_input
from bnnprior.cli.tables.rows import DataRows
from bnnprior.cli.tables.selection import Selection
from bnnprior.cli.tables.targets import TargetColumns
from bnnprior.encoding.cells import Cells, Problems, folded
from bnnprior.encoding.columns import WordColumn
from bnnprior.encoding.encoding import Encoding

_OTHER_NAMES = {
    **dict.fromkeys(["numbers", "numeric"], "number"),
    **dict.fromkeys(["word", "category", "categorical", "text"], "words"),
    "dates": "date",
}


def picked(text: str | None, names: list[str]) -> list[str]:
    return [names[i] for i in positions("column", text, len(names), names)] if text else []


def declared_kinds(assignments: Sequence[str] | None, names: list[str]) -> dict[str, str]:
    """What `--type` says, by column."""
    declared: dict[str, str] = {}
    for assignment in assignments or []:
        columns, _, kind = assignment.rpartition("=")
        if not columns:
            raise ValueError(f"Write --type COLUMN=KIND, such as zip=words; got {assignment!r}.")
        kind = _OTHER_NAMES.get(folded(kind), folded(kind))
        check_choice("kind of column", kind, KINDS)
        declared |= dict.fromkeys(picked(columns, names), kind)
    return declared


@dataclass(frozen=True)
class Lesson:
    """What to learn from the training rows.

    Attributes:
        target: The columns of y, as the user listed them.
        known: An encoding of the inputs to use as it is.
        vet: Raises if the target will not do.
    """

    target: str | None = None
    standardize: bool = False
    whole: WholeNumbers = WholeNumbers.MAY_BE_KEYS_OR_CODES
    known: Encoding | None = None
    vet: Callable[[TargetColumns], Any] = id


@dataclass(frozen=True)
class LearnedTable:
    """What the training rows taught. The model has yet to settle the form of y.

    Attributes:
        left_out: By column, the reason.
    """

    rows: DataRows
    encoding: Encoding
    target: TargetColumns | None
    left_out: dict[str, str]
    target_positions: list[int]


def learn(cells: pd.DataFrame, selection: Selection, lesson: Lesson) -> LearnedTable:
    """Raises once, with all the table's problems."""
    names, problems = list(cells.columns), Problems()
    rows, found, targets, declared = DataRows(cells), None, list[str](), dict[str, str]()
    with problems.collecting():
        declared = declared_kinds(selection.types, names)
    with problems.collecting():
        rows = DataRows.of(cells, targets := picked(lesson.target, names))
        if targets:
            found = TargetColumns.learn([Cells(rows.cells[name]) for name in targets], declared)
            lesson.vet(found)
    inputs = [name for name in names if name not in targets]
    with problems.collecting():
        chosen = [names[i] for i in picked_columns(selection, len(names), names)]
        inputs = [name for name in chosen if name not in targets]
    encoder = _InputEncoder(lesson.standardize)
    for name in inputs if lesson.known is None else []:
        with problems.collecting():
            policy = lesson.whole if len(inputs) > 1 else WholeNumbers.STAY
            encoder.add(name, learn_input(Cells(rows.cells[name]), declared.get(name), policy))
    if lesson.standardize and not lesson.known and len(rows.cells) < 2:
        problems.append("--standardize needs several rows, but there is one.")
    problems.raise_any()
    encoding = lesson.known or encoder.finished()
    return LearnedTable(rows, encoding, found, encoder.left_out, [*map(names.index, targets)])


class _InputEncoder:
    """Takes the columns one at a time, so that a large table is never encoded whole."""

    def __init__(self, standardize: bool) -> None:
        self.standardize, self.left_out = standardize, dict[str, str]()
        self.columns, self.marked = list[Any](), list[str]()
        self.moments, self.marker_moments = list[Any](), list[Any]()

    def add(self, name: str, learned: Learned | str) -> None:
        if isinstance(learned, str):
            self.left_out[name] = learned
            return
        column, values = learned
        self.columns.append(column)
        if self.standardize:
            self.moments += map(moments, column.features(values).T)
        if not isinstance(column, WordColumn) and (is_gap := np.isnan(values)).any():
            self.marked.append(name)
            self.marker_moments.append(moments(is_gap))

    def finished(self) -> Encoding:
        if not self.columns:
            reasons = "".join(f" {name!r} is {why}." for name, why in self.left_out.items())
            raise ValueError(f"No column is left for the input.{reasons}")
        encoding = Encoding(self.columns, self.marked)
        if not self.standardize:
            return encoding
        centres, scales = map(list, zip(*self.moments, *self.marker_moments, strict=True))
        return replace(encoding, x_centre=centres, x_scale=scales)


def moments(values: np.ndarray) -> tuple[float, float]:
    """The mean and standard deviation, or for a constant what turns it into 0."""
    if values.min() == values.max():
        return float(values.flat[0]), 1.0
    return float(values.mean(dtype=float)), float(values.std(dtype=float))
