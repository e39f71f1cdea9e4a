"""The rows of a table that are data: those with a y, above any totals."""

import re
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bnnprior.cli.tables.kinds import guess_kind
from bnnprior.encoding.cells import GAP, GAP_AMONG_VALUES, Cells, folded
from bnnprior.encoding.numbers import read_numbers

_TOTAL = re.compile(r"((grand|sub) ?)?totals?:?|(sum|average|mean|median):?")
_FEWEST_ADDED, _MOST_TOTALS, _TRIED_FIRST = 5, 4, 100


@dataclass(frozen=True)
class DataRows:
    """The rows that can be used, and how many others there were."""

    cells: pd.DataFrame
    without_y: int = 0
    totals: int = 0

    @classmethod
    def of(cls, cells: pd.DataFrame, targets: list[str]) -> "DataRows":
        totals = 0
        while totals < _MOST_TOTALS and _ends_in_a_total(cells):
            cells, totals = cells.iloc[:-1], totals + 1
        has_y = np.ones(len(cells), bool)
        for name in targets:
            if (is_gap := _gaps(Cells(cells[name]))).all():
                raise ValueError(f"The target {name!r} is all gaps: it is empty in every row.")
            has_y &= ~is_gap
        if not has_y.any():
            raise ValueError(f"No row has all of the targets {targets}.")
        return cls(cells if has_y.all() else cells[has_y], int((~has_y).sum()), totals)


def _gaps(cells: Cells) -> np.ndarray:
    if cells.is_numeric:
        return cells.column.isna().to_numpy()
    return cells.matching(GAP if guess_kind(cells) == "words" else GAP_AMONG_VALUES)


def _ends_in_a_total(cells: pd.DataFrame) -> bool:
    """Whether the last row has a total's label, or mostly holds the sums of the rows above."""
    for i, cell in enumerate(cells.iloc[-1] if len(cells) > 2 else []):
        if isinstance(cell, str) and _TOTAL.fullmatch(folded(cell)):
            return bool((cells.iloc[:, i] == cell).sum() == 1)
    if len(cells) <= _FEWEST_ADDED:
        return False
    ends = _numbers_of(cells.iloc[-_TRIED_FIRST:])  # reading a large table's amounts is slow
    large = [name for name, values in ends.items() if values[-1] > 2 * np.nanmax(values[:-1])]
    if 2 * len(large) <= len(ends):
        return False
    columns = _numbers_of(cells[large]).values()
    sums = sum(np.isclose(values[-1], np.nansum(values[:-1]), rtol=1e-4) for values in columns)
    return bool(2 * sums > len(ends))


def _numbers_of(cells: pd.DataFrame) -> dict[str, np.ndarray]:
    """The columns that hold numbers, in the last row and above it."""
    found = {}
    for name, column in cells.items():
        with suppress(ValueError):
            values = read_numbers(Cells(column)).values
            if np.isfinite(values[-1]) and np.isfinite(values[:-1]).any():
                found[name] = values
    return found
