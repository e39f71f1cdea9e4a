"""Numbers from .csv, .tsv and .npy files, and the rows and columns that the user picks."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from bnnprior.arguments import check_choice
from bnnprior.cli.lists import positions
from bnnprior.cli.text_tables import read_cells

SUFFIXES = (".csv", ".tsv", ".txt", ".npy")
_LARGEST_TEXT_FILE = 2e9
_MOST_NAMED = 12


@dataclass(frozen=True)
class Selection:
    rows: str | None = None
    columns: str | None = None
    header: bool | None = None
    decimal: str | None = None
    without: str | None = None  # columns to leave out

    def column_positions(self, count: int, names: Sequence[str] = ()) -> list[int]:
        left_out = positions("column", self.without, count, names) if self.without else ()
        return [i for i in positions("column", self.columns, count, names) if i not in left_out]


def read_inputs(path: Path, selection: Selection) -> tuple[np.ndarray, str]:
    """The picked inputs, and a sentence that says what was read."""
    check_choice("file type", path.suffix.lower(), SUFFIXES)
    if path.suffix.lower() == ".npy":
        x = _picked(read_array(path), selection)
        return x, f"The input has shape {x.shape}, from {path.name}."
    table, note = read_table(path, selection)
    names = list(table.columns)
    shown = names if len(names) <= _MOST_NAMED else [*names[:3], "...", *names[-3:]]
    described = f"{len(table):,} × {len(names):,} ({', '.join(shown)})"
    return table.to_numpy(), f"The input is {described}, from {path.name}. {note}"


def column_names(path: Path, selection: Selection) -> list[str]:
    """Those picked, in lower case; none for an array. Their cells need not be numbers."""
    if path.suffix.lower() == ".npy":
        return []
    names = list(_cells(path, selection)[0].columns)
    return [names[i].casefold() for i in selection.column_positions(len(names), names)]


def read_array(path: Path) -> np.ndarray:
    try:
        # Mapped, so that a header that promises more than the file holds allocates nothing.
        array = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError) as error:
        raise ValueError(
            f"Cannot read {path}: it is truncated, or not a .npy file of numbers ({error}). "
            "Save it again with numpy.save."
        ) from error
    if array.dtype.kind not in "biuf" or array.ndim == 0:
        raise ValueError(
            f"{path} must hold an array of real numbers, not {array.dtype} of shape {array.shape}."
        )
    return np.asarray(array)


def _picked(array: np.ndarray, selection: Selection) -> np.ndarray:
    if selection.rows is not None:
        array = np.atleast_2d(array)
        array = array[list(positions("row", selection.rows, len(array)))]
    if selection.columns is not None or selection.without is not None:
        array = array[..., selection.column_positions(array.shape[-1])]
    return array


def read_table(path: Path, selection: Selection) -> tuple[pd.DataFrame, str]:
    """The picked cells of a text file as finite floats, and a sentence on the lines left out."""
    cells, decimal = _cells(path, selection)
    note = f"Its values start on line {cells.index[0]}."
    if empty := cells.index[-1] - cells.index[0] + 1 - len(cells):
        note += f" Empty rows among them, which may be missing values, were skipped: {empty:,}."
    rows = positions("row", selection.rows, len(cells))
    columns = selection.column_positions(cells.shape[1], list(cells.columns))
    cells = cells.iloc[rows, columns]
    table = cells.apply(_as_numbers, decimal=decimal)
    bad = np.argwhere(~np.isfinite(table.to_numpy()))
    if len(bad):
        row, column = bad[0]
        cell = cells.iat[row, column]
        found = "is empty (is the file truncated?)" if pd.isna(cell) else f"holds {str(cell)!r}"
        raise ValueError(
            f"{path}, line {cells.index[row]}, column {cells.columns[column]!r} {found}, but "
            "every value must be a finite number. Fix it, or leave it out with --rows or --columns."
        )
    return table, note


def _cells(path: Path, selection: Selection) -> tuple[pd.DataFrame, str]:
    if (size := path.stat().st_size) > _LARGEST_TEXT_FILE:
        raise ValueError(
            f"A text file may have {_LARGEST_TEXT_FILE / 1e9:g} GB, and {path} has "
            f"{size / 1e9:.1f}. Save it as .npy."
        )
    return read_cells(path, selection.header, selection.decimal)


def _as_numbers(column: pd.Series, decimal: str) -> pd.Series:
    if column.dtype.kind not in "biuf":
        column = column.astype(str).str.strip().str.replace("−", "-")
        if decimal == ",":  # a point would then group thousands, so it must not pass as a decimal
            column = column.str.translate(str.maketrans(",.", ".,"))
    return pd.to_numeric(column, errors="coerce").astype(float)
