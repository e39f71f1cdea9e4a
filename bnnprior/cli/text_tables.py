"""The layout of a text table as people save them: separator, title, header, decimal mark."""

import io
import re
from collections import Counter
from itertools import islice, zip_longest
from statistics import multimode
from typing import Any

import numpy as np
import pandas as pd

SEPARATORS = {"tab": "\t", ";": ";", ",": ",", "|": "|", "space": " ", "none": "\x1f"}
THOUSANDS = r"[-+−]?[1-9]\d{0,2}(?:_\d{3})+"  # _ stands for the mark between them
_SAMPLED_LINES, _SAMPLED_CELLS = 200, 100_000
_SHEET_ERROR, _NUMBER = r"#(?:N/A|[A-Z/0]+[!?])", r"[-+−]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?"
_VALUE = re.compile(
    rf"{_NUMBER}|-?(nan|inf(inity)?)|true|false|n/?a|null|none|{_SHEET_ERROR}", re.I
)
_ONE_NUMBER = rf"([-+−]?\d*|{THOUSANDS.replace('_', '[., ]')})([.,]\d+)?([eE][-+]?\d+)?"
_ROW_WITH_QUOTES = r'\n(?=[^"\n]*+")((?:[^"\n]++|(?<=[\n\t;,| ])(?:"[^"]*+")++|")++)'

Rows = dict[int, list[str]]  # by line number, each up to its last filled cell


def read_cells(
    text: str, header: bool | None, decimal: str | None, separator: str | None
) -> tuple[pd.DataFrame, str]:
    """The cells under the header, indexed by line number, and the decimal mark."""
    data = _a_line_per_row(text).encode()
    numbered = ((n, line.decode()) for n, line in enumerate(io.BytesIO(data), 1) if line.strip())
    lines = dict(islice(numbered, _SAMPLED_LINES))
    mark = SEPARATORS[separator] if separator else _separator(lines, decimal)
    rows = _rows(lines, mark)
    first, names = _find_start(text, rows, header, mark)
    if not (body := {number: lines[number].strip("\n") for number in rows if number >= first}):
        raise ValueError("it has a header but no values under it.")
    if separator is None and len(names) < 2:
        _require_unsplit([line.strip(" ") for line in body.values()], decimal)
    decimal = decimal or _decimal_mark([cell for number in body for cell in rows[number]])
    counts = [len(_split(line, mark)) for line in body.values()]
    width, options = max(len(names), *multimode(counts)), {"decimal": decimal, "na_values": [""]}
    cells = _parse(data, mark, max(width, *counts) + 1, skiprows=first - 1, **options)
    cells = cells.set_axis(cells.index + first).dropna(how="all")
    if len(surplus := cells.iloc[:, width:].dropna(how="all")):
        raise pd.errors.ParserError(f"line {surplus.index[0]} has more than {width} cells")
    return _named(cells.iloc[:, :width], names), decimal


def _a_line_per_row(text: str) -> str:
    """Without comments, and without line breaks in cells. Every row keeps its line number."""

    def mended(match: re.Match[str]) -> str:
        row = '" "' if match[1] == '""' else match[1] or ""  # pandas' lone NaN is no empty row
        return "\n" + row.replace("\n", " ") + "\n" * row.count("\n")

    # pandas' comment= would also cut a row at #N/A, or at a label such as #12.
    comment = f"(?!{_SHEET_ERROR})#" if re.search(r'(?m)^[ \t"]*[-+−.\d]', text) else r"#(?!\S)"
    return re.sub(rf"\n[ \t]*+{comment}.*|{_ROW_WITH_QUOTES}", mended, "\n" + text)[1:]


def _parse(data: bytes, mark: str, width: int, **options: Any) -> pd.DataFrame:
    options |= {"skip_blank_lines": False, "skipinitialspace": True, "keep_default_na": False}
    sep = r"\s+" if mark == " " else mark
    return pd.read_csv(io.BytesIO(data), sep=sep, names=range(width), low_memory=False, **options)


def _split(line: str, mark: str) -> list[str]:
    """Enough to count the cells: a quoted one stands as 0."""
    return re.sub(r'(?<![^\t;,| ])("[^"]*")+', "0", line).split(None if mark == " " else mark)


def _separator(lines: dict[int, str], decimal: str | None) -> str:
    """The first that sets a value apart in at least half as many lines as any other does."""
    scores = {}
    for mark in (mark for mark in SEPARATORS.values() if mark != decimal):
        rows = (_split(line, mark) for line in lines.values() if mark in f"{line.strip()}\x1f")
        scores[mark] = sum(any(_VALUE.fullmatch(cell.strip()) for cell in row) for row in rows)
    return next(mark for mark, score in scores.items() if 2 * score >= max(scores.values()))


def _rows(lines: dict[int, str], mark: str) -> Rows:
    width = max((len(_split(line, mark)) for line in lines.values()), default=1)
    numbers = list(lines)[: max(20, _SAMPLED_CELLS // width)]
    table = _parse("".join(lines[n] for n in numbers).encode(), mark, width + 1, dtype=object)
    joined = ("\n".join(map(str.strip, cells)).rstrip() for cells in table.to_numpy(na_value=""))
    return {n: row.split("\n") for n, row in zip(numbers, joined, strict=True) if row}


def _find_start(text: str, rows: Rows, header: bool | None, mark: str) -> tuple[int, list[str]]:
    """The line on which the values start, and the column names if there are any."""
    if not (numeric := {n: len(row) for n, row in rows.items() if any(map(_VALUE.fullmatch, row))}):
        raise ValueError(f"it has no row of numbers in its first {_SAMPLED_LINES} lines.")
    width = max(multimode(numeric.values()))
    rows = {number: cells for number, cells in rows.items() if not _is_title(cells, width)} or rows
    full = next((n for n in rows if numeric.get(n, 0) >= width), min(numeric))
    words = [number for number in rows if number < full and number not in numeric]
    top = words[-1] if words else min(rows)
    while width > 1 and top - 1 in words:  # a second line of words is a fault, not a new header
        top -= 1
    *above, line = text.split("\n", top)[:top]
    comment = "\n".join(above).rstrip().rpartition("\n")[2]  # where numpy.savetxt puts its header
    if header is not False and not words and re.fullmatch(r'#[^"]*("[^"]*"[^"]*)*', comment):
        names = _rows({0: comment.removeprefix("# ")}, mark).get(0, [])
        if len(names) == width:
            return top, names
    below = [cells for number, cells in rows.items() if number > top]
    if header is None:
        header = bool(words) or (bool(below) and _is_header(top, rows[top], below))
    # R leaves out the name of its column of row names.
    unnamed = len(rows[top]) == width - 1 and not line.strip(" ").endswith(mark)
    unnamed &= not any(re.match(r"-?\d*[.,]\d", cells[0]) for cells in below)
    return (top + 1, [""] * unnamed + rows[top]) if header else (top, [])


def _is_title(cells: list[str], width: int) -> bool:
    filled = [cell for cell in cells if cell]
    # A header may leave one column unnamed: the first, which then holds row labels.
    is_short = len(filled) < width - 1 or (len(filled) == 1 < width and cells[0] != "")
    return is_short and not all(map(_VALUE.fullmatch, filled))


def _is_header(line: int, cells: list[str], below: list[list[str]]) -> bool:
    """Whether a row with numbers in it names the columns, as pandas' 0, 1, 2, ... does."""
    positions, pairs = [str(i) for i in range(len(cells))], zip(cells, below[0], strict=False)
    mixed = any(a and not _VALUE.fullmatch(a) and re.fullmatch(_NUMBER, b) for a, b in pairs)
    if cells == ["", *positions[:-1]] or (mixed and cells[:-1] == positions[:-1] != []):
        return True
    if mixed or cells == positions or _starts_with_an_axis([cells, *below]):
        doubt = f"line {line} ({', '.join(cells[:6])}) may be column names, or values with a fault"
        raise ValueError(f"{doubt}. Pass --header or --no-header.")
    return False


def _starts_with_an_axis(rows: list[list[str]]) -> bool:
    """Whether the first row is in order and unlike the rest, as wavelengths or years are."""
    cells = np.array([*zip_longest(*rows, fillvalue="")], object)
    table = pd.to_numeric([cell.replace(",", ".") for cell in cells.flat], errors="coerce")
    table = pd.DataFrame(np.where(np.isfinite(table), table, np.nan).reshape(cells.shape))
    values = table.dropna(subset=0).dropna(axis=1).to_numpy().T
    top, rest, steps = values[0], values[1:], np.diff(values)
    ordered = (steps > 0).all(1) | (steps < 0).all(1)
    if min(values.shape) < 2 or not ordered[0]:
        return False
    even = np.isclose(steps, steps[:, :1], rtol=1e-3, atol=0).all(1)
    alone = (even[0] and even.sum() == 1) or (len(top) > 7 and ordered.sum() == 1)
    whole = (top % 1 == 0).all() and (rest[0] % 1 != 0).all()
    return bool(alone or whole or np.abs(top - np.median(rest)).min() > 5 * np.ptp(rest) > 0)


def _require_unsplit(lines: list[str], decimal: str | None) -> None:
    splits = {None: "[, ]", ",": " ", ".": r" |,.*\.|\..*,"}[decimal]  # --decimal settles 1,5
    doubtful = next((line for line in lines if re.search(splits, line)), None)
    if doubtful and all(re.fullmatch(_ONE_NUMBER, line) for line in lines):
        raise ValueError(
            f"the line {doubtful} may be several numbers, or one with thousands separators or a "
            "decimal comma. Pass --separator none for one, or else --separator , or space."
        )


def _decimal_mark(cells: list[str]) -> str:
    commas = [cell for cell in cells if "," in cell and re.fullmatch(_NUMBER, cell)]
    clear = [cell for cell in commas if not re.fullmatch(r"[-+−]?[1-9]\d{0,2},\d{3}", cell)]
    if commas and not clear:
        doubt = f"the comma in {commas[0]} may mark decimals or thousands"
        raise ValueError(f"{doubt}. Pass --decimal , or --decimal .")
    return "," if clear and re.fullmatch(r"[^,]*,[^.,]*", clear[0]) else "."


def _named(cells: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Name the columns, and drop empty margins and an unnamed first column of row labels."""
    given = [" ".join(name.split()) for name in names] + [""] * (cells.shape[1] - len(names))
    used = [i for i, filled in enumerate(cells.notna().any()) if filled or given[i]]
    kept = [i for i in range(used[0], used[-1] + 1) if i or not names or given[0]]
    labels = [given[i] or str(position) for position, i in enumerate(kept)]
    counts = Counter(labels)
    labels = [f"{label} ({i})" if counts[label] > 1 else label for i, label in enumerate(labels)]
    return cells[kept].set_axis(labels, axis=1)
