"""A text table as people save them: compression, separator, title, header, decimal mark."""

import csv
import io
import lzma
import re
import zipfile
import zlib
from itertools import islice
from pathlib import Path
from statistics import multimode

import numpy as np
import pandas as pd
from pandas.io.common import get_handle

_LARGEST = 2_000_000_000  # bytes


def read_text(path: Path) -> str:
    path.open("rb").close()  # a missing or forbidden file has its own, clearer error
    try:
        with get_handle(path, "rb", compression="infer", is_text=False) as opened:
            opened.handle.seek(_LARGEST)  # this unpacks without keeping anything
            if not opened.handle.read(1):
                opened.handle.seek(0)
                with io.TextIOWrapper(opened.handle, "utf-8-sig") as file:
                    return file.read()
    except UnicodeDecodeError as error:
        raise ValueError(f"it is not UTF-8 text ({error}). Save it as CSV in UTF-8.") from error
    except (OSError, EOFError, ValueError, lzma.LZMAError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"it is truncated, or not one table ({error}). Save it again.") from error
    raise ValueError(f"a text file may have {_LARGEST / 1e9:g} GB unpacked. Save it as .npy.")


SEPARATORS = {"tab": "\t", ";": ";", ",": ",", "|": "|", "space": " ", "none": "\x1f"}
THOUSANDS = r"[-+−]?[1-9]\d{0,2}(?:,\d{3})+"
_SAMPLED_LINES = 200
_SHEET_ERROR = r"#(?:N/A|[A-Z/0]+[!?])"
_NUMBER = re.compile(r"[-+−]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?")
_VALUE = re.compile(rf"(?i){_NUMBER.pattern}|[-+]?(nan|inf(inity)?)|n/?a|null|none|{_SHEET_ERROR}")
_ONE_NUMBER = re.compile(r"[-+−]?(\d*|[1-9]\d{0,2}([., ]\d{3})+)([.,]\d+)?([eE][-+]?\d+)?")
_ROW_WITH_QUOTES = r'\n(?=[^"\n]*+")((?:[^"\n]++|(?<=[\n\t;,| ])(?:"[^"]*+")++|")++)'

Rows = dict[int, list[str]]  # the cells of each line, by its number from 1


def read_cells(
    text: str, header: bool | None, decimal: str | None, separator: str | None
) -> tuple[pd.DataFrame, str]:
    """The cells under the header, indexed by line number, and the decimal mark."""
    data = _a_line_per_row(text).encode()
    numbered = ((n, line.decode()) for n, line in enumerate(io.BytesIO(data), 1) if line.strip())
    lines = dict(islice(numbered, _SAMPLED_LINES))
    mark = SEPARATORS[separator] if separator else _separator(list(lines.values()), decimal)
    rows = {n: row for n, line in lines.items() if any(row := _split(line, mark))}
    first, names = _find_start(text, rows, header, mark)
    if not (body := {n: row for n, row in rows.items() if n >= first}):
        raise ValueError("it has a header but no values under it.")
    if separator is None and (len(names) < 2 or len(names) > len(rows.get(first - 1, names))):
        _require_uncut([lines[n].strip() for n in body], mark, decimal, len(names) < 2)
    decimal = decimal or _decimal_mark([cell for row in body.values() for cell in row])
    counts = [len(row) for row in body.values()]
    cells = pd.read_csv(
        io.BytesIO(data),
        sep=r"\s+" if mark == " " else mark,
        decimal=decimal,
        names=range(max(len(names), *counts) + 1),
        skiprows=first - 1,
        skip_blank_lines=False,
        skipinitialspace=True,
        keep_default_na=False,
        na_values=[""],
        low_memory=False,
    )
    cells = cells.set_axis(cells.index + first).dropna(how="all")
    width = max(len(names), *multimode(counts))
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
    return re.sub(rf"\n[ \t]*+(?:{comment}.*|(?!.))|{_ROW_WITH_QUOTES}", mended, "\n" + text)[1:]


def _split(line: str, mark: str) -> list[str]:
    csv.field_size_limit(2**31 - 1)  # under a wrong separator, a whole line is one cell
    line = " ".join(line.split()) if mark == " " else line
    return [c.strip() for c in next(csv.reader([line], delimiter=mark, skipinitialspace=True))]


def _has_value(cells: list[str]) -> bool:
    return any(_VALUE.fullmatch(cell) or cell.lower() in ("true", "false") for cell in cells)


def _separator(lines: list[str], decimal: str | None) -> str:
    """The first that sets a value apart in at least half as many lines as any other does."""
    scores = {
        mark: sum(_has_value(_split(line, mark)) for line in lines if mark in f"{line.strip()}\x1f")
        for mark in SEPARATORS.values()
        if mark != decimal
    }
    if scores[" "] <= scores["\x1f"]:  # one column, under a title such as "Run 3"
        del scores[" "]
    barred = (_split(line, "|")[1:] for line in lines if "|" in line)
    if any(all(map(_ONE_NUMBER.fullmatch, cells)) and any(cells) for cells in barred):
        scores.pop(",", None)  # between bars, a comma marks decimals
    return next(mark for mark, score in scores.items() if 2 * score >= max(scores.values()))


def _find_start(text: str, rows: Rows, header: bool | None, mark: str) -> tuple[int, list[str]]:
    """The line on which the values start, and the column names if there are any."""
    reach = {n: max(i for i, c in enumerate(r, 1) if c) for n, r in rows.items() if _has_value(r)}
    if not reach:
        raise ValueError(f"it has no row of numbers in its first {_SAMPLED_LINES} lines.")
    width = max(multimode(reach.values()))
    rows = {number: cells for number, cells in rows.items() if not _is_title(cells, width)} or rows
    full = next((n for n in rows if reach.get(n, 0) >= width), min(reach))
    words = [number for number in rows if number < full and number not in reach]
    top = words[-1] if words else min(rows)
    # A second line of words is a fault, not a new header. In one column, only "ca. 1.5" shows that.
    while top - 1 in words and (width > 1 or re.search(r"\b\d+[.,\uff0e]\d", rows[top][0])):
        top -= 1
    above = "\n".join(text.split("\n", top)[: top - 1]).rstrip().rpartition("\n")[2]
    comment = _split(above.removeprefix("# "), mark)  # where numpy.savetxt puts its header
    if header is not False and not words and above.startswith("#") and len(comment) == width:
        return top, comment
    below = [cells[:width] for number, cells in rows.items() if number > top]
    if header is None:
        header = bool(words) or (bool(below) and _is_header(top, rows[top][:width], below))
    # R leaves out the name of its column of row names.
    unnamed = len(rows[top]) == width - 1 and not any(re.match(r"-?\d*[.,]\d", r[0]) for r in below)
    return (top + 1, [""] * unnamed + rows[top]) if header else (top, [])


def _is_title(cells: list[str], width: int) -> bool:
    filled = [cell for cell in cells if cell]
    # A header may leave one column unnamed: the first, which then holds row labels.
    is_short = len(filled) < width - 1 or (len(filled) == 1 < width and cells[0] != "")
    return is_short and not all(_has_value([cell]) for cell in filled)


def _is_header(line: int, cells: list[str], below: list[list[str]]) -> bool:
    """Whether a row with values in it names the columns, as pandas' 0, 1, 2, ... does."""
    positions, pairs = [str(i) for i in range(len(cells))], zip(cells, below[0], strict=False)
    mixed = any(a and not _VALUE.fullmatch(a) and _NUMBER.fullmatch(b) for a, b in pairs)
    are_names = cells[:-1] == positions[:-1] != [] or not any(map(_VALUE.fullmatch, cells))
    if cells == ["", *positions[:-1]] or (mixed and are_names):
        return True
    if mixed or cells == positions or _starts_with_an_axis([cells, *below[:20]]):
        doubt = f"line {line} ({', '.join(cells[:6])}) may be column names, or values with a fault"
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
    grouped = re.compile(rf"(^|,){THOUSANDS}\b")
    if cut and all(map(_ONE_NUMBER.fullmatch if one else grouped.search, lines)):
        raise ValueError(
            f"the line {cut[0]} may be several numbers, or hold thousands separators or a decimal "
            "comma. Pass --separator none for one column, or --separator , or space to cut at each."
        )


def _decimal_mark(cells: list[str]) -> str:
    commas = [cell for cell in cells if "," in cell and _NUMBER.fullmatch(cell)]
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
    labels = pd.Series([given[i] or str(position) for position, i in enumerate(kept)])
    distinct = labels.mask(labels.duplicated(keep=False), labels + labels.index.map(" ({})".format))
    return cells[kept].set_axis(list(distinct), axis=1)
