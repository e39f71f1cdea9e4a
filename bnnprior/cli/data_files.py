"""Numbers from text and .npy files, and the rows and columns that the user picks."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bnnprior.arguments import check_choice
from bnnprior.array_files import read_array
from bnnprior.cli.lists import positions
from bnnprior.cli.text_tables import SEPARATORS, THOUSANDS, read_cells, read_text

SUFFIXES = (".csv", ".tsv", ".txt", ".tab", ".dat", ".data", ".npy")
_COUNTER = re.compile(r"(.*[ _.])?(id|idx)|index|row|#|unnamed: [\d.]+", re.IGNORECASE)
_MISSING = r"(?i)|nan|n/?a|null|\?|#N/A"
_MOST_NAMED = 12


@dataclass(frozen=True)
class Selection:
    rows: str | None = None
    columns: str | None = None
    header: bool | None = None
    decimal: str | None = None
    without: str | None = None  # columns to leave out
    separator: str | None = None

    def column_positions(self, count: int, names: Sequence[str] = ()) -> list[int]:
        left_out = positions("column", self.without, count, names) if self.without else ()
        return [i for i in positions("column", self.columns, count, names) if i not in left_out]


def file_type(path: Path, choices: Iterable[str]) -> str:
    """Its suffix, which for compressed text is the one before the last."""
    suffix, inner = path.suffix.lower(), Path(path.stem).suffix.lower()
    if suffix in (".gz", ".bz2", ".xz", ".zip"):
        suffix = inner if inner in SUFFIXES and inner != ".npy" else inner + suffix
    check_choice("file type", suffix, choices)
    return suffix


def read_named(path: Path, selection: Selection) -> tuple[Any, str]:
    """The picked inputs, as a frame if they are a table, and a sentence on what was read."""
    if file_type(path, SUFFIXES) == ".npy":
        x = _picked(read_array(path), selection)
        return x, f"The input has shape {x.shape}, from {path.name}."
    table, note = read_table(path, selection)
    names = list(table.columns)
    shown = names if len(names) <= _MOST_NAMED else [*names[:3], "...", *names[-3:]]
    described = f"{len(table):,} × {len(names):,} ({', '.join(shown)})"
    return table, f"The input is {described}, from {path.name}. {note}"


def read_inputs(path: Path, selection: Selection) -> tuple[np.ndarray, str]:
    x, note = read_named(path, selection)
    return np.asarray(x), note


def read_target(path: Path, selection: Selection) -> tuple[np.ndarray, list[str]]:
    """y, and the names of its classes if it is one column of words. They count from 0, sorted."""
    if file_type(path, SUFFIXES) != ".npy":
        cells, decimal = _cells(path, selection)
        cells = cells.iloc[:, selection.column_positions(cells.shape[1], list(cells.columns))]
        column = cells.iloc[positions("row", selection.rows, len(cells)), 0]
        words = column.astype(object).fillna("").astype(str).str.split().str.join(" ")
        # A few words among numbers are faults, which the reading of numbers will name.
        if cells.shape[1] == 1 and _as_numbers(column, decimal, told=True).isna().mean() > 0.5:
            if (missing := words.str.fullmatch(_MISSING)).any():
                raise ValueError(
                    f"{path}, line {missing.idxmax()}, column {column.name!r} has no class: it "
                    f"holds {words[missing].iloc[0]!r}. Fill it in, or leave it out with --rows."
                )
            numbers, folded = pd.factorize(words.str.casefold(), sort=True)
            return numbers, [words.iloc[np.argmax(numbers == i)] for i in range(len(folded))]
    y, _ = read_inputs(path, selection)
    y = y[..., 0] if y.shape[-1] == 1 else y
    is_whole = np.all((y == y.round()) & (np.abs(y) < 2**31))  # classes must be ints
    return y.astype(int) if is_whole else y, []


def column_names(path: Path, selection: Selection) -> list[str]:
    """Those picked, in lower case; none for an array. Their cells need not be numbers."""
    if path.suffix.lower() == ".npy":
        return []
    names = list(_cells(path, selection)[0].columns)
    return [names[i].casefold() for i in selection.column_positions(len(names), names)]


def _picked(array: np.ndarray, selection: Selection) -> np.ndarray:
    if selection.rows is not None:
        array = np.atleast_2d(array)
        array = array[list(positions("row", selection.rows, len(array)))]
    if selection.columns is not None or selection.without is not None:
        array = array[..., selection.column_positions(array.shape[-1])]
    return array


def read_table(path: Path, selection: Selection) -> tuple[pd.DataFrame, str]:
    """The picked cells of a text file as finite floats, and a sentence on what to check."""
    cells, decimal = _cells(path, selection)
    note = f"Its values start on line {cells.index[0]}."
    if empty := cells.index[-1] - cells.index[0] + 1 - len(cells):
        note += f" Comments and empty rows, which may be missing values, were skipped: {empty:,}."
    columns = selection.column_positions(cells.shape[1], list(cells.columns))
    note += _warning_of_counters(cells := cells.iloc[:, columns])
    cells = cells.iloc[positions("row", selection.rows, len(cells))]
    is_text = np.array([dtype.kind not in "biuf" for dtype in cells.dtypes], bool)
    values = np.empty(cells.shape)
    values[:, ~is_text] = cells.iloc[:, ~is_text].to_numpy(float)
    for i in np.flatnonzero(is_text):
        values[:, i] = _as_numbers(cells.iloc[:, i], decimal, told=selection.decimal is not None)
    if len(bad := np.argwhere(~np.isfinite(values))):
        row, column = bad[0]
        cell = cells.iloc[:, column].astype(object).fillna("").iat[row]
        found = f"holds {str(cell)!r}" if str(cell).strip() else "is empty (is the file truncated?)"
        raise ValueError(
            f"{path}, line {cells.index[row]}, column {cells.columns[column]!r} {found}, but "
            "every value must be a finite number. Fix it, or leave it out with --rows or --columns."
        )
    return pd.DataFrame(values, cells.index, cells.columns, copy=False), note


def _cells(path: Path, selection: Selection) -> tuple[pd.DataFrame, str]:
    check_choice("decimal mark", selection.decimal or ".", [".", ","])
    check_choice("separator", selection.separator or "none", SEPARATORS)
    try:
        return read_cells(read_text(path), selection.header, selection.decimal, selection.separator)
    except pd.errors.ParserError as error:
        rule = "a table with closed quotes and the same columns in every row"
        raise ValueError(f"{path} is not {rule}: {str(error).strip()}.") from error
    except ValueError as error:
        raise ValueError(f"Cannot read {path}: {error}") from error


def _warning_of_counters(cells: pd.DataFrame) -> str:
    """They stay in the table, because a fit may have been made with them."""
    numbers = cells.select_dtypes("number")
    in_order = np.sort(numbers.to_numpy(float), axis=0)
    counting = set(numbers.columns[(in_order[1:] == in_order[:-1] + 1).all(0) & (len(cells) > 2)])
    found = [repr(name) for name in cells if name in counting or _COUNTER.fullmatch(name)]
    warning = " Warning: these columns look like row counters, yet were read as data"
    return f"{warning}: {', '.join(found[:12])}. Leave them out with --columns." if found else ""


def _as_numbers(column: pd.Series, decimal: str, told: bool) -> pd.Series:
    text = column.astype(str).str.strip().str.lower().str.replace("−", "-")
    if decimal == ",":  # a point would then group thousands, so it must not pass as a decimal
        text = text.str.translate(str.maketrans(",.", ".,"))
    grouped = text.str.fullmatch(rf"{THOUSANDS}(?:\.\d+)?", na=False)
    if told or text[grouped].str.contains(",.*[.,]").any():  # 1,234 alone could be either
        text = text.mask(grouped, text.str.replace(",", ""))
    return pd.to_numeric(text.replace({"true": "1", "false": "0"}), errors="coerce").astype(float)
