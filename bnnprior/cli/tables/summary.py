"""What became of a table's rows and columns, in a few lines."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from bnnprior.cli.tables.files import Table
from bnnprior.cli.tables.rows import DataRows
from bnnprior.encoding.columns import Column, DateColumn, NumberColumn, WordColumn
from bnnprior.encoding.encoding import Encoded, Encoding

_MOST_NAMED = 12


def listed(items: Iterable[str]) -> str:
    items = list(items)
    return ", ".join(items if len(items) <= _MOST_NAMED else [*items[:5], "...", *items[-5:]])


def on_source(role: str, table: Table, rows: int, encoding: Encoding) -> str:
    names = listed(column.name for column in encoding.inputs)
    shape = f"{rows:,} × {len(encoding.labels):,} ({names})"
    return f"The {role} is {shape}, from {table.path.name}. {table.note}".strip()


def on_array(role: str, x: np.ndarray, path: Path) -> str:
    return f"The {role} has shape {x.shape}, from {path.name}."


def on_omissions(rows: DataRows, left_out: dict[str, str]) -> str:
    parts = [f"the column {name} ({why})" for name, why in left_out.items()]
    if rows.without_y:
        parts.append(f"{_counted(rows.without_y, 'row')} without y")
    if rows.totals:
        parts.append(f"{_counted(rows.totals, 'row')} of totals at the end")
    return _sentence("Left out", parts)


def on_columns(encoding: Encoding) -> str:
    words, dates, amounts = [], [], []
    for column in encoding.inputs:
        match column:
            case WordColumn():
                levels = _counted(sum(map(bool, column.levels)), "level")
                rest = " and the rarer ones together" if column.has_other else ""
                words.append(f"{column.name} ({levels}{rest})")
            case DateColumn():
                order = f", {column.order}" if column.order else ""
                dates.append(f"{column.name} (since {column.origin}{order})")
            case NumberColumn() if column.unit:
                amounts.append(
                    f"{column.name} ({'% as a share' if column.unit == '%' else column.unit})"
                )
    kinds = {"Words, one-hot": words, "Dates, as days": dates, "Amounts": amounts}
    return " ".join(filter(None, (_sentence(kind, items) for kind, items in kinds.items())))


def on_gaps(encoded: Encoded, encoding: Encoding) -> str:
    groups = defaultdict(list)
    for column in encoding.inputs:
        if count := encoded.gaps[column.name]:
            groups[f"Gaps, {_fate_of_gaps(column, encoding)}"].append(f"{column.name} ({count:,})")
        if count := encoded.new_words.get(column.name, 0):
            groups["Words that the training rows lack"].append(f"{column.name} ({count:,})")
    return " ".join(_sentence(heading, items) for heading, items in groups.items())


def _fate_of_gaps(column: Column, encoding: Encoding) -> str:
    if isinstance(column, WordColumn):
        return "marked as a level of their own" if "" in column.levels else "given no level"
    if column.name in encoding.marked:
        return "filled with the median and marked"
    return "filled with the training rows' median"


def _counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def _sentence(heading: str, items: list[str]) -> str:
    return f"{heading}: {listed(items)}." if items else ""
