"""The layout of a text table as people save them: separator, title, header, decimal mark."""

import csv
import re
from collections import Counter
from itertools import islice
from pathlib import Path

import pandas as pd

from bnnprior.arguments import check_choice

_SEPARATORS = ("\t", ";", ",", "|", " ")
_SAMPLED_LINES = 200
_NUMBER = re.compile(r"[-+−]?((\d[\d.,]*|[.,]\d+)(e[-+]?\d+)?|nan|inf(inity)?)", re.IGNORECASE)
_MISSING = re.compile(r"n/?a|null|none|#[\w/]+[!?]?", re.IGNORECASE)
_COMMA_NUMBER = re.compile(r"[-+−]?\d*,\d+(e[-+]?\d+)?", re.IGNORECASE)
_MAY_GROUP_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2},\d{3}")

Rows = dict[int, list[str]]  # the cells of each non-empty line, by its number from 1


def read_cells(path: Path, header: bool | None, decimal: str | None) -> tuple[pd.DataFrame, str]:
    """The cells under the header, indexed by line number, and the decimal mark."""
    if decimal is not None:
        check_choice("decimal mark", decimal, [".", ","])
    try:
        return _read(path, header, decimal)
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text ({error}). Save it as CSV in UTF-8.") from error
    except (pd.errors.ParserError, csv.Error) as error:
        raise ValueError(
            f"{path} is not a table with the same columns in every row: {str(error).strip()}."
        ) from error


def _read(path: Path, header: bool | None, decimal: str | None) -> tuple[pd.DataFrame, str]:
    with path.open(encoding="utf-8-sig") as file:
        # numpy.savetxt writes its header as a comment.
        lines = [line.removeprefix("# ") for line in islice(file, _SAMPLED_LINES)]
    separator, rows = _split(lines, [s for s in _SEPARATORS if s != decimal])
    first, names = _find_start(path, rows, header)
    body = {number: cells for number, cells in rows.items() if number >= first}
    if not body:
        raise ValueError(f"{path} has a header but no values under it.")
    decimal = decimal or _decimal_mark(path, separator, body, names)
    width = max(len(names or ()), _usual_width(body))
    cells = pd.read_csv(
        path,
        encoding="utf-8-sig",
        sep=r"\s+" if separator == " " else separator,
        decimal=decimal,
        names=range(width),
        skiprows=first - 1,
        skip_blank_lines=False,
        skipinitialspace=True,
        keep_default_na=False,
        na_values=[""],
        low_memory=False,
    )
    if not isinstance(cells.index, pd.RangeIndex):  # pandas takes surplus cells for an index
        raise ValueError(f"{path}, line {first} has more than the {width} cells of the other rows.")
    cells.index += first
    kept = cells.notna().any(axis=1)
    if width == 1 and not kept.all():  # pandas writes a lone NaN as "", which is no empty row
        with path.open(encoding="utf-8-sig") as file:
            kept |= cells.index.isin([n for n, line in enumerate(file, 1) if line.strip() == '""'])
    return _named(cells[kept], names), decimal


def _split(lines: list[str], separators: list[str]) -> tuple[str, Rows]:
    """The first separator that splits most lines; without one, the file has a single column."""

    def rows(separator: str) -> Rows:
        stripped = (line.strip() if separator == " " else line for line in lines)
        reader = csv.reader(stripped, delimiter=separator, skipinitialspace=True)
        parsed = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
        return {number: cells for number, cells in parsed if any(cells)}

    for separator in separators:
        parsed = rows(separator)
        if _usual_width({n: cells for n, cells in parsed.items() if _has_number(cells)}) > 1:
            return separator, parsed
    return separators[0], rows(separators[0])


def _usual_width(rows: Rows) -> int:
    counts = Counter(map(len, rows.values()))
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _has_number(cells: list[str]) -> bool:
    return any(_NUMBER.fullmatch(cell) or _MISSING.fullmatch(cell) for cell in cells)


def _find_start(path: Path, rows: Rows, header: bool | None) -> tuple[int, list[str] | None]:
    """The line on which the values start, and the column names if there are any."""
    numeric = {number: cells for number, cells in rows.items() if _has_number(cells)}
    width = _usual_width(numeric)
    rows = {number: cells for number, cells in rows.items() if not _is_title(cells, width)}
    full = next((n for n in rows if n in numeric and len(rows[n]) >= width), None)
    if full is None:
        raise ValueError(f"{path} has no row of numbers in its first {_SAMPLED_LINES} lines.")
    words = [number for number in rows if number < full and number not in numeric]
    top = words[-1] if words else min(rows)
    while width > 1 and top - 1 in words:  # a second line of words is a fault, not a new header
        top -= 1
    if header is None:
        below = [cells for number, cells in rows.items() if number > top]
        header = bool(words) or (bool(below) and _is_header(path, top, rows[top], below))
    if not header:
        return top, None
    # R leaves out the name of its column of row names.
    return top + 1, [""] * (len(rows[top]) == width - 1) + rows[top]


def _is_title(cells: list[str], width: int) -> bool:
    filled = [cell for cell in cells if cell]
    has_words = not all(map(_NUMBER.fullmatch, filled))
    # A header may leave one column unnamed: the first, which then holds row labels.
    is_short = len(filled) < width - 1 or (len(filled) == 1 < width and cells[0] != "")
    return has_words and is_short


def _is_header(path: Path, line: int, cells: list[str], below: list[list[str]]) -> bool:
    """Whether a row with numbers in it names the columns, as pandas' 0, 1, 2, ... does."""
    positions = [str(i) for i in range(len(cells))]
    if cells == ["", *positions[:-1]]:
        return True
    words_over_numbers = any(
        cell and not _has_number([cell]) and _NUMBER.fullmatch(under)
        for cell, under in zip(cells, below[0], strict=False)
    )
    counts_up = cells[:-1] == positions[:-1] and len(cells) > 1
    if counts_up and words_over_numbers:  # numbered features, then a named target
        return True
    # Wavelengths or years, say: rising whole numbers above fractions.
    whole = [int(cell) for cell in cells if cell.isdecimal()]
    rising = len(whole) == len(cells) > 1 and whole == sorted(set(whole))
    over_fractions = not any(cell.removeprefix("-").isdecimal() for cell in below[0])
    if words_over_numbers or cells == positions or (rising and over_fractions):
        raise ValueError(
            f"{path}, line {line} ({', '.join(cells[:6])}) may be column names, or values with "
            "a fault. Pass --header or --no-header."
        )
    return False


def _decimal_mark(path: Path, separator: str, body: Rows, names: list[str] | None) -> str:
    if (
        separator == ","
        and names is None
        and all(
            len(cells) == 2 and _COMMA_NUMBER.fullmatch(",".join(cells)) for cells in body.values()
        )
    ):
        line, cells = next(iter(body.items()))
        raise ValueError(
            f"{path}, line {line}: {','.join(cells)} may be two whole numbers or one with a "
            "decimal comma. Pass --decimal . or --decimal ,"
        )
    commas = [(n, cell) for n, row in body.items() for cell in row if _COMMA_NUMBER.fullmatch(cell)]
    if commas and all(_MAY_GROUP_THOUSANDS.fullmatch(cell) for _, cell in commas):
        line, cell = commas[0]
        raise ValueError(
            f"{path}, line {line}: the comma in {cell} may mark decimals or thousands. "
            "Pass --decimal , or save the file without thousands separators."
        )
    return "," if commas else "."


def _named(cells: pd.DataFrame, names: list[str] | None) -> pd.DataFrame:
    """Name the columns, and drop empty margins and an unnamed first column of row labels."""
    given = [*(names or []), *[""] * cells.shape[1]][: cells.shape[1]]
    used = [i for i, name in enumerate(given) if name or cells[i].notna().any()]
    kept = [i for i in range(used[0], used[-1] + 1) if i or not names or given[0]]
    labels = [given[i] or str(position) for position, i in enumerate(kept)]
    repeated = {label for label, count in Counter(labels).items() if count > 1}
    labels = [f"{label} ({i})" if label in repeated else label for i, label in enumerate(labels)]
    return cells[kept].set_axis(labels, axis=1)
