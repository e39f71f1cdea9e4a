"""A data file of either kind: a table, whose columns are encoded, or an array, which is not."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bnnprior.cli.lists import positions
from bnnprior.cli.tables import summary
from bnnprior.cli.tables.files import (
    Table,
    blaming,
    file_type,
    picked_columns,
    read_rows,
    read_table,
)
from bnnprior.cli.tables.learning import LearnedTable, Lesson, learn, moments
from bnnprior.cli.tables.numeric import as_numbers
from bnnprior.cli.tables.rows import DataRows
from bnnprior.cli.tables.selection import Selection
from bnnprior.cli.tables.targets import TargetColumns
from bnnprior.encoding.cells import Cells
from bnnprior.encoding.encoding import Encoding

_COMMON_GAPS = ("NA", "N/A", "#N/A", "NaN", "nan", "null", "NULL", "?")
_WAYS_OUT = (
    "Mend the file, leave columns out with --drop or rows with --rows, or say what a column is "
    "with --type, as in --type COLUMN=words."
)


class Inputs(NamedTuple):
    x: Any
    notes: list[str]


def open_source(path: Path, selection: Selection) -> "InputFile":
    if file_type(path) == ".npy":
        return ArraySource(path, read_rows(path, selection), selection)
    return TableSource(read_table(path, selection, _COMMON_GAPS), selection)


@dataclass(frozen=True)
class TableSource:
    table: Table
    selection: Selection

    def learn(self, lesson: Lesson) -> LearnedTable:
        with blaming(self.table.path, f"{self.table.hint} {_WAYS_OUT}".strip()):
            return learn(self.table.cells, self.selection, lesson)

    def inputs(self, encoding: Encoding, training: LearnedTable | None, role: str) -> Inputs:
        """`training` is what this file taught, or None if it holds other rows."""
        rows = DataRows.of(self.table.cells, []) if training is None else training.rows
        cells = rows.cells
        with blaming(self.table.path, self.table.hint):
            names = self.table.names
            picked = cells.iloc[:, picked_columns(self.selection, len(names), names)]
            if not encoding.inputs:  # it was learned from an array
                x = encoding.x(as_numbers(picked).to_numpy())
                return Inputs(x, [summary.on_array(role, x, self.table.path)])
            encoded = encoding.encoded(picked)
        notes = [summary.on_source(role, self.table, len(cells), encoding)]
        notes.append(summary.on_omissions(rows, training.left_out if training else {}))
        if training is not None:
            notes.append(summary.on_columns(encoding))
        return Inputs(encoded.inputs, [*notes, summary.on_gaps(encoded, encoding)])


@dataclass(frozen=True)
class ArraySource:
    path: Path
    array: np.ndarray
    selection: Selection

    def learn(self, lesson: Lesson) -> LearnedTable:
        if self.selection.types:
            raise ValueError(f"--type is for tables, and {self.path} holds an array of numbers.")
        count = self.array.shape[-1]
        targets = list(positions("column", lesson.target, count)) if lesson.target else []
        y, target = pd.DataFrame(), None
        if targets:
            values = np.atleast_2d(self.array[..., targets])
            y = pd.DataFrame(values.reshape(len(values), -1)).rename(columns="y{}".format)
            target = TargetColumns.learn([Cells(y[name]) for name in y], {})
            lesson.vet(target)
        training = LearnedTable(DataRows(y), lesson.known or Encoding(), target, {}, targets)
        if lesson.known or not lesson.standardize:
            return training
        return replace(training, encoding=_standardising(self._raw(training)))

    def inputs(self, encoding: Encoding, training: LearnedTable | None, role: str) -> Inputs:
        raw = self._raw(training)
        with blaming(self.path):
            x = encoding.x(np.atleast_2d(raw) if encoding.inputs else raw)
        return Inputs(x, [summary.on_array(role, x, self.path)])

    def _raw(self, training: LearnedTable | None) -> np.ndarray:
        count, targets = self.array.shape[-1], training.target_positions if training else []
        kept = [i for i in picked_columns(self.selection, count) if i not in targets]
        return self.array if kept == list(range(count)) else self.array[..., kept]


InputFile = TableSource | ArraySource


def _standardising(x: np.ndarray) -> Encoding:
    if x.ndim < 2 or len(x) < 2:
        raise ValueError(f"--standardize needs several rows, but the input has shape {x.shape}.")
    if x.ndim > 2:  # an image's pixels keep their proportions
        centre, scale = moments(x)
        return Encoding(x_centre=centre, x_scale=scale)
    centres, scales = map(list, zip(*map(moments, x.T), strict=True))
    return Encoding(x_centre=centres, x_scale=scales)
