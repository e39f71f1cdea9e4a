"""The cells of a text file, a workbook or a Parquet file, and the part that the user picks."""

import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bnnprior.arguments import check_choice
from bnnprior.array_files import read_array
from bnnprior.cli.lists import positions
from bnnprior.cli.tables import text
from bnnprior.cli.tables.selection import Selection

_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".tab", ".dat", ".data")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
SUFFIXES = (*_TEXT_SUFFIXES, *WORKBOOK_SUFFIXES, ".parquet", ".npy")
_LARGEST_SHEETS = 1_000_000_000  # bytes, unpacked: a full sheet of 20 columns
_MOST_CELLS = 500_000_000


@dataclass(frozen=True)
class Table:
    """The picked rows of a file, with all their columns, as they were written.

    Attributes:
        note: Where its values were found.
        hint: What else to try if it cannot be used.
    """

    path: Path
    cells: pd.DataFrame
    note: str = ""
    hint: str = ""

    @property
    def names(self) -> list[str]:
        return list(self.cells.columns)


def file_type(path: Path, choices: Iterable[str] = SUFFIXES) -> str:
    """The file's suffix, which for compressed text is the one before the last."""
    suffix, inner = path.suffix.lower(), Path(path.stem).suffix.lower()
    if suffix in (".gz", ".bz2", ".xz", ".zip"):
        suffix = inner if inner in _TEXT_SUFFIXES else inner + suffix
    check_choice("file type", suffix, choices)
    return suffix


@contextmanager
def blaming(path: Path, hint: str = "") -> Iterator[None]:
    """Put the file's name before any refusal, and the hint after it."""
    try:
        yield
    except pd.errors.ParserError as error:
        rule = "a table with closed quotes and the same columns in every row"
        raise ValueError(f"{path} is not {rule}: {str(error).strip()}.") from error
    except ValueError as error:
        gap = "\n" if "\n" in str(error) else " "
        raise ValueError(f"Cannot use {path}. {error}{gap}{hint}".rstrip()) from error


def read_table(path: Path, selection: Selection, gaps: Sequence[str] = ()) -> Table:
    check_choice("decimal mark", selection.decimal or ".", [".", ","])
    check_choice("separator", selection.separator or "none", text.SEPARATORS)
    suffix = file_type(path)
    path.open("rb").close()  # a missing or forbidden file has its own, clearer error
    if suffix in WORKBOOK_SUFFIXES:
        table = _of_workbook(path, selection, gaps)
    elif suffix == ".parquet":
        table = _of_parquet(path)
    else:
        layout = (selection.header, selection.decimal, selection.separator)
        with blaming(path):
            cells = text.split_into_cells(text.read_text(path), *layout, gaps)
        table = Table(path, cells, _on_lines(cells))
    if selection.rows is None:
        return table
    return replace(
        table, cells=table.cells.iloc[positions("row", selection.rows, len(table.cells))]
    )


def picked_columns(selection: Selection, count: int, names: Sequence[str] = ()) -> list[int]:
    dropped = {i for each in selection.drop or [] for i in positions("column", each, count, names)}
    return [i for i in positions("column", selection.columns, count, names) if i not in dropped]


def read_rows(path: Path, selection: Selection) -> np.ndarray:
    """The picked rows of a .npy file."""
    array = read_array(path)
    if selection.rows is None:
        return array
    array = np.atleast_2d(array)
    return array[list(positions("row", selection.rows, len(array)))]


def _on_lines(cells: pd.DataFrame) -> str:
    note = f"Its values start on line {cells.index[0]}."
    if empty := cells.index[-1] - cells.index[0] + 1 - len(cells):
        note += f" Comments and empty rows, which may be missing values, were skipped: {empty:,}."
    return note


def _of_workbook(path: Path, selection: Selection, gaps: Sequence[str]) -> Table:
    """A sheet has titles and margins as a text file has, so it is read as one."""
    with blaming(path), _engine_errors("workbook"):
        with zipfile.ZipFile(path) as archive:
            _require_at_most(
                sum(each.file_size for each in archive.infolist()),
                _LARGEST_SHEETS,
                "bytes unpacked",
            )
        with pd.ExcelFile(path, engine="openpyxl") as book:
            sheets = book.sheet_names
            sheet = _chosen_sheet(selection.sheet, sheets)
            grid = pd.read_excel(book, sheet, header=None, dtype=object, keep_default_na=False)
    others = ", ".join(repr(name) for name in sheets if name != sheet)
    hint = f"That is the sheet {sheet!r}. Choose another with --sheet: {others}." if others else ""
    with blaming(path, hint):
        spelt = grid.map(partial(_as_text, decimal=selection.decimal or "."))
        saved = spelt.to_csv(sep="\t", header=False, index=False, lineterminator="\n")
        cells = text.split_into_cells(saved, selection.header, selection.decimal, "tab", gaps)
    note = f"Its sheet {sheet!r} was read, and not {others}. " if others else ""
    return Table(path, cells, note + _on_lines(cells), hint)


def _as_text(cell: Any, decimal: str) -> Any:
    """A number never gets three decimals, which could pass for thousands."""
    if isinstance(cell, float) and np.isfinite(cell):
        return re.sub(r"(\.\d{3})$", r"\g<1>0", str(cell)).replace(".", decimal)
    return " ".join(cell.split()) if isinstance(cell, str) else cell


def _chosen_sheet(wanted: str | None, sheets: list[str]) -> str:
    by_name = {name.strip().casefold(): name for name in sheets}
    by_position = {str(i): name for i, name in enumerate(sheets)}
    sheet = (by_position | by_name).get(wanted.strip().casefold(), wanted) if wanted else sheets[0]
    check_choice("sheet", sheet, sheets)
    return sheet


def _of_parquet(path: Path) -> Table:
    with blaming(path), _engine_errors("Parquet file"):
        from pyarrow.parquet import read_metadata

        shape = read_metadata(path)
        _require_at_most(shape.num_rows * shape.num_columns, _MOST_CELLS, "cells")
        frame = pd.read_parquet(path)
        if frame.empty:
            raise ValueError("It is empty: it has no row of cells.")
    frame = frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True)
    return Table(path, text.named(frame, [*map(str, frame.columns)]).rename_axis("row"))


def _require_at_most(size: int, limit: int, unit: str) -> None:
    if size > limit:
        raise ValueError(f"It may have {limit:,} {unit}, and has {size:,}. Save a part of it.")


@contextmanager
def _engine_errors(kind: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise ValueError(
            f'A {kind} needs an extra: pip install ".[tables]" in the clone.'
        ) from error
    except Exception as error:  # the engines raise many kinds, for damage at any depth
        if type(error) is ValueError:
            raise
        raise ValueError(
            f"It is empty, truncated or no {kind} ({error}). Save it again."
        ) from error
