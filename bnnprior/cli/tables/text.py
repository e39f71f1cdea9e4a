"""A text table as people save them: compression, separator, title, header, decimal mark."""

import csv
import io
import lzma
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Sequence
from itertools import islice, zip_longest
from pathlib import Path
from statistics import multimode

import numpy as np
import pandas as pd
from bs4.dammit import UnicodeDammit
from pandas.io.common import get_handle

from bnnprior.encoding.cells import GAP_AMONG_VALUES, SHEET_ERROR, folded
from bnnprior.encoding.numbers import TRUTH, Amount, decimal_mark

LARGEST = 2_000_000_000  # bytes
SEPARATORS = {"tab": "\t", ";": ";", "|": "|", ",": ",", "space": " ", "none": "\x1f"}
_SAMPLED_LINES = 200
_THOUSANDS = r"[-+−]?[1-9]\d{0,2}(?:,\d{3})+"
_DOTTED = re.compile(r"[-+]?[1-9]\d{0,2}\.\d{3}")
_NUMBER = re.compile(r"[-+−]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?")
_ONE_NUMBER = re.compile(r"[-+−]?(\d*|[1-9]\d{0,2}([., ]\d{3})+)([.,]\d+)?([eE][-+]?\d+)?")
_ROW_WITH_QUOTES = r'\n(?=[^"\n]*+")((?:[^"\n]++|(?<=[\n\t;,| ])(?:"[^"]*+")++|")++)'

Rows = dict[int, list[str]]  # the cells of each line, by its number from 1


def read_text(path: Path) -> str:
    """Unpacked and decoded, with one kind of line end."""
    try:
        with get_handle(path, "rb", compression="infer", is_text=False) as opened:
            opened.handle.seek(LARGEST)  # this unpacks without keeping anything
            is_too_large = opened.handle.read(1)
            opened.handle.seek(0)
            data = b"" if is_too_large else opened.handle.read()
    except (OSError, EOFError, ValueError, lzma.LZMAError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"It is truncated, or not one table ({error}). Save it again.") from error
    if is_too_large:
        raise ValueError(f"A text file may have {LARGEST / 1e9:g} GB unpacked. Save it as .npy.")
    if not data:
        raise ValueError("The file is empty.")
    text = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    if "\0" in text[:20]:
        raise ValueError("It is not text, whatever its name says. Save it as CSV in UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def split_into_cells(
    text: str,
    header: bool | None,
    decimal: str | None,
    separator: str | None,
    gaps: Sequence[str] = (),
) -> pd.DataFrame:
    """The cells under the header, indexed by line, with any known decimal mark in `attrs`.

    Args:
        gaps: Words to read as empty cells at once, which is faster than later.
    """
    data = _a_line_per_row(text).encode()
    numbered = ((n, line.decode()) for n, line in enumerate(io.BytesIO(data), 1) if line.strip())
    lines = dict(islice(numbered, _SAMPLED_LINES))
    mark = SEPARATORS[separator] if separator else _separator(list(lines.values()), decimal)
    rows = {n: row for n, line in lines.items() if any(row := _split(line, mark))}
    if not rows:
        raise ValueError("It is empty: it has no row of cells.")
    first, names = _find_start(text, rows, header, mark)
    del text  # a large file would be in memory three times
    if not (body := {n: row for n, row in rows.items() if n >= first}):
        raise ValueError("It has a header but no values under it.")
    if separator is None and (len(names) < 2 or len(names) > len(rows.get(first - 1, names))):
        _require_uncut([lines[n].strip() for n in body], mark, decimal, len(names) < 2)
    decimal = decimal or _decimal_mark(body, mark)
    counts = [len(row) for row in body.values()]
    cells = pd.read_csv(
        io.BytesIO(data),
        sep=r"\s+" if mark == " " else mark,
        decimal=decimal or ".",
        names=range(max(len(names), *counts) + 1),
        skiprows=first - 1,
        skip_blank_lines=False,
        skipinitialspace=True,
        keep_default_na=False,
        na_values=["", *gaps],
        low_memory=False,
    )
    cells = cells.set_axis((cells.index + first).rename("line")).dropna(how="all")
    if cells.empty:
        raise ValueError("It has a header but no values under it.")
    width = max(len(names), *multimode(counts))
    if len(surplus := cells.iloc[:, width:].dropna(how="all")):
        raise pd.errors.ParserError(f"line {surplus.index[0]} has more than {width} cells")
    last = _split(data[data.rfind(b"\n") + 1 :].decode(), mark)
    if any(map(_is_value, last)) and len(last) < min(counts[:-1], default=0):
        raise ValueError(f"It ends in the middle of line {cells.index[-1]}, so it is truncated.")
    cells = named(cells.iloc[:, :width], names)
    cells.attrs["decimal"] = decimal
    return cells


def _a_line_per_row(text: str) -> str:
    """The text without comments or line breaks in cells. Every row keeps its line number."""

    def mended(match: re.Match[str]) -> str:
        row = '" "' if match[1] == '""' else match[1] or ""  # pandas' lone NaN is no empty row
        return "\n" + row.replace("\n", " ") + "\n" * row.count("\n")

    # pandas' comment= would also cut a row at #N/A, or at a label such as #12.
    comment = f"(?!{SHEET_ERROR})#" if re.search(r'(?m)^[ \t"]*[-+−.\d]', text) else r"#(?!\S)"
    return re.sub(rf"\n[ \t]*+(?:{comment}.*|(?!.))|{_ROW_WITH_QUOTES}", mended, "\n" + text)[1:]


def _split(line: str, mark: str) -> list[str]:
    line = " ".join(line.split()) if mark == " " else line
    try:
        cells = next(csv.reader([line], delimiter=mark, skipinitialspace=True))
    except csv.Error:  # under a wrong separator, a whole line is one cell, and may be too long
        cells = line.split(mark)
    return [cell.strip() for cell in cells]


def _decimal_mark(body: Rows, mark: str) -> str | None:
    """The one that the columns of numbers prove. A stray "1,2" among words has no say."""
    numbers = list[str]()
    for column in zip_longest(*body.values(), fillvalue=""):
        texts = [text for text in map(folded, column) if not GAP_AMONG_VALUES.fullmatch(text)]
        if 2 * len(amounts := [*filter(Amount.of, texts)]) >= len(texts):
            numbers += amounts
    decimal = decimal_mark(numbers)
    # Semicolons come from countries in which a dot marks thousands.
    if not decimal and mark == ";" and (dotted := [*filter(_DOTTED.fullmatch, numbers)]):
        raise ValueError(
            f"In {dotted[0]} the dot may be for decimals or thousands. Pass --decimal . for "
            "decimals, or --decimal , for thousands."
        )
    return decimal


def _is_value(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell)) or cell.lower() in TRUTH


def _is_word(cell: str) -> bool:
    return not (_NUMBER.fullmatch(cell) or GAP_AMONG_VALUES.fullmatch(cell.lower()))


def _separator(lines: list[str], decimal: str | None) -> str:
    """The mark that cuts the most lines into equally many cells, if it cuts half of them."""
    scores = {}
    for mark in ("\t", ";", "|", ","):
        counts = Counter(n for line in lines if (n := len(_split(line, mark))) > 1)
        if mark != decimal and counts and 2 * counts.total() >= len(lines):
            scores[mark] = max(counts.values())
    if scores:
        return max(scores, key=lambda mark: scores[mark])
    spaced = sum(len(cells := line.split()) > 1 and any(map(_is_value, cells)) for line in lines)
    is_one_column = 2 * spaced < len(lines) or _is_value(lines[-1].strip()) if lines else True
    return SEPARATORS["none" if is_one_column else "space"]


def _find_start(text: str, rows: Rows, header: bool | None, mark: str) -> tuple[int, list[str]]:
    """The line on which the values start, and the column names if there are any."""
    reach = {n: max(i for i, cell in enumerate(row, 1) if cell) for n, row in rows.items()}
    _, width = max((count * size, size) for size, count in Counter(reach.values()).items())
    rows = {number: cells for number, cells in rows.items() if not _is_title(cells, width)} or rows
    with_values = [number for number, cells in rows.items() if any(map(_is_value, cells))]
    full = next((n for n in with_values if reach[n] >= width), min(with_values, default=0))
    words = [n for n in rows if n not in with_values and (n < full or not full)]
    top = _header_among(words, rows, full) or min(rows)
    above = "\n".join(text.split("\n", top)[: top - 1]).rstrip().rpartition("\n")[2]
    comment = _split(above.removeprefix("# "), mark)  # where numpy.savetxt puts its header
    if header is not False and not words and above.startswith("#") and len(comment) == width:
        return top, comment
    below = [cells[:width] for number, cells in rows.items() if number > top]
    if header is None and top in words:
        header = any(map(_is_word, rows[top]))
    elif header is None:
        header = bool(below) and _is_header(top, rows[top][:width], below)
    # R leaves out the name of its column of row names.
    unnamed = len(rows[top]) == width - 1 and not any(re.match(r"-?\d*[.,]\d", r[0]) for r in below)
    return (top + 1, [""] * unnamed + rows[top]) if header else (top, [])


def _header_among(words: list[int], rows: Rows, full: int) -> int | None:
    """The last line without values that has a word above each value of line `full`."""

    def names_the_values(line: int) -> bool:
        pairs = zip(rows[line], rows[full], strict=False)
        return all(
            _is_word(name) or not (i or name) for i, (name, v) in enumerate(pairs) if _is_value(v)
        )

    if not (full and (candidates := [*filter(names_the_values, words)])):
        return None
    # A second line of words is a fault, not a new header. In one column, only "ca. 1.5" shows that.
    top = candidates[-1]
    while top - 1 in candidates and (
        rows[top][1:] or re.search(r"\b\d+[.,\uff0e]\d", rows[top][0])
    ):
        top -= 1
    return top


def _is_title(cells: list[str], width: int) -> bool:
    filled = [cell for cell in cells if cell]
    # A header may leave one column unnamed: the first, which then holds row labels.
    is_short = len(filled) < width - 1 or (len(filled) == 1 < width and cells[0] != "")
    return is_short and any(map(_is_word, filled))


def _is_header(line: int, cells: list[str], below: list[list[str]]) -> bool:
    """Whether a row with values in it names the columns, as pandas' 0, 1, 2, ... does."""
    positions, pairs = [str(i) for i in range(len(cells))], zip(cells, below[0], strict=False)
    mixed = any(_is_word(a) and _NUMBER.fullmatch(b) for a, b in pairs)
    are_names = cells[:-1] == positions[:-1] != [] or all(map(_is_word, filter(None, cells)))
    if cells == ["", *positions[:-1]] or (mixed and are_names):
        return True
    if mixed or cells == positions or _starts_with_an_axis([cells, *below[:20]]):
        doubt = f"Line {line} ({', '.join(cells[:6])}) may be column names, or values with a fault"
        raise ValueError(f"{doubt}. Pass --header or --no-header.")
    return False


def _starts_with_an_axis(rows: list[list[str]]) -> bool:
    """Whether the first row is in order and unlike the rest, as wavelengths or years are."""
    pointed = (pd.Series(cells).str.replace(",", ".") for cells in rows)
    table = pd.concat([pd.to_numeric(cells, errors="coerce") for cells in pointed], axis=1)
    values = table.where(np.isfinite(table)).dropna(subset=0).dropna(axis=1).to_numpy().T
    top, rest, steps = values[0], values[1:], np.diff(values)
    ordered = (steps > 0).all(1) | (steps < 0).all(1)
    if min(values.shape) < 2 or not ordered[0]:
        return False
    even = np.isclose(steps, steps[:, :1], rtol=1e-3, atol=0).all(1)
    alone = (even[0] and even.sum() == 1) or (len(top) > 7 and ordered.sum() == 1)
    whole = (top % 1 == 0).all() and (rest[0] % 1 != 0).all()
    return bool(alone or whole or np.abs(top - np.median(rest)).min() > 5 * np.ptp(rest) > 0)


def _require_uncut(lines: list[str], mark: str, decimal: str | None, one: bool) -> None:
    """Raise if the separator may cut numbers in two: in `one` column, or under too few names."""
    cut = [line for line in lines if mark in line and (decimal != "." or re.search("[ .]", line))]
    grouped = re.compile(rf"(^|,){_THOUSANDS}\b")
    if cut and all(map(_ONE_NUMBER.fullmatch if one else grouped.search, lines)):
        raise ValueError(
            f"The line {cut[0]} may be several numbers, or hold thousands separators or a decimal "
            "comma. Pass --separator none for one column, or --separator , or space to cut at each."
        )


def named(cells: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Name the columns, and drop empty margins and an unnamed first column of row labels."""
    given = [" ".join(name.split()) for name in names] + [""] * (cells.shape[1] - len(names))
    used = [i for i, filled in enumerate(cells.notna().any()) if filled or given[i]]
    kept = [i for i in used if i or given[0]] if names else list(range(used[0], used[-1] + 1))
    labels = pd.Series([given[i] or str(position) for position, i in enumerate(kept)], dtype=object)
    is_repeated = labels.map(folded).duplicated(keep=False)
    distinct = labels.mask(is_repeated, labels + labels.index.map(" ({})".format))
    return cells.iloc[:, kept].set_axis(list(distinct), axis=1)
