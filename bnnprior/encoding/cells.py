"""A raw column, whose text is compared without regard to case, spacing or Unicode form."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

SHEET_ERROR = r"#(?:N/A|[A-Z/0]+[!?])"
GAP = re.compile(rf"(?i)|[-+]?nan|n[/.]?a\.?|<na>|null|\?|{SHEET_ERROR}")
# Among numbers or dates these stand for a gap, but among words they may mean something.
GAP_AMONG_VALUES = re.compile(rf"{GAP.pattern}|none|nat|missing|unknown|[-–—.]+")
_INVISIBLE = re.compile("[\x00\xad\u200b\ufeff]")
_MOST_LETTERS, _MOST_PROBLEMS = 40, 20


def folded(value: Any) -> str:
    text = str(value)
    if not (text.isascii() and text.isprintable()):
        text = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text)).replace("−", "-")
    return " ".join(text.casefold().split())


def quoted(value: Any) -> str:
    text = str(value)
    return repr(text if len(text) <= _MOST_LETTERS else f"{text[:_MOST_LETTERS]}...")


class Cells:
    """A column as its distinct values, so that each spelling is read only once.

    Attributes:
        decimal: The decimal mark of the file that it came from, if that is known.
    """

    def __init__(self, column: pd.Series) -> None:
        self.column = column / pd.Timedelta(days=1) if column.dtype.kind == "m" else column
        self.name = str(column.name)
        self.decimal: str | None = column.attrs.get("decimal")
        self.is_numeric = self.column.dtype.kind in "biuf"

    @cached_property
    def _distinct(self) -> tuple[np.ndarray, list[Any]]:
        try:
            codes, values = pd.factorize(self.column)
        except TypeError:
            raise ValueError(f"Column {self.name!r} holds lists, not single values.") from None
        return np.where(codes < 0, len(values), codes), [*values.tolist(), ""]

    @property
    def codes(self) -> np.ndarray:
        """Each row's position in `spellings` and `texts`."""
        return self._distinct[0]

    @property
    def spellings(self) -> list[Any]:
        """The distinct values as they were written. The last stands for empty cells."""
        return self._distinct[1]

    @cached_property
    def texts(self) -> list[str]:
        return [*map(folded, self.spellings)]

    def matching(self, pattern: re.Pattern[str]) -> np.ndarray:
        return np.array([bool(pattern.fullmatch(text)) for text in self.texts])[self.codes]

    def refuse(self, is_bad: np.ndarray, rule: str, way_out: str = "") -> None:
        """Raise if any row is bad, naming the first. `rule` says what its cell fails to be."""
        if not is_bad.any():
            return
        first, others = int(is_bad.argmax()), int(is_bad.sum()) - 1
        place = f"{self.column.index.name or 'row'} {self.column.index[first]}"
        more = f" (and {others:,} more of its cells)" if others else ""
        cell = self.column.iloc[first]
        is_empty = pd.isna(cell) or not folded(cell)
        fault = "is empty, and" if is_empty else f"holds {quoted(cell)}, which is"
        raise ValueError(f"At {place}, column {self.name!r} {fault} not {rule}{more}.{way_out}")


class Problems(list[str]):
    """All that is wrong with a table, so that one message can name it."""

    @contextmanager
    def collecting(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            self.append(str(error))

    def raise_any(self) -> None:
        if len(self) == 1:
            raise ValueError(self[0])
        if self:
            shown = self[:_MOST_PROBLEMS]
            if len(self) > len(shown):
                shown.append(f"And {len(self) - len(shown):,} more.")
            raise ValueError("\n  - ".join([f"There are {len(self):,} problems.", *shown]))
