"""A table that must hold nothing but numbers, as draws do."""

from pathlib import Path

import numpy as np
import pandas as pd

from bnnprior.cli.tables.files import blaming, picked_columns, read_table
from bnnprior.cli.tables.kinds import is_key
from bnnprior.cli.tables.selection import Selection
from bnnprior.cli.tables.summary import listed
from bnnprior.encoding.cells import Cells, Problems
from bnnprior.encoding.numbers import read_numbers


def as_numbers(cells: pd.DataFrame) -> pd.DataFrame:
    problems, values = Problems(), np.empty(cells.shape, order="F")
    for i in range(cells.shape[1]):
        with problems.collecting():
            values[:, i] = read_numbers(column := Cells(cells.iloc[:, i])).values
            column.refuse(np.isnan(values[:, i]), "a number")
    problems.raise_any()
    return pd.DataFrame(values, columns=cells.columns, copy=False)


def read_draws(path: Path, selection: Selection) -> tuple[pd.DataFrame, str]:
    """The picked cells, and a note on what to check."""
    table = read_table(path, selection)
    way_out = "Mend the file, or leave columns out with --drop or rows with --rows."
    with blaming(path, f"{table.hint} {way_out}".strip()):
        picked = picked_columns(selection, len(table.names), table.names)
        draws = as_numbers(table.cells.iloc[:, picked])
    whole = draws.loc[:, (draws % 1 == 0).all()]
    if counters := [repr(name) for name in whole if is_key(name, whole[name].to_numpy())]:
        warning = "Warning: these columns look like row counters, yet were read as data"
        return draws, f"{table.note} {warning}: {listed(counters)}. Leave them out with --drop."
    return draws, table.note
