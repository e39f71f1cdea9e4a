"""Numbers as people write them: 1,250.5, 1.250,5, $12, (3.50), 12% or 80 kg."""

import math
import re
from collections import Counter
from typing import NamedTuple

import numpy as np

from bnnprior.encoding.cells import GAP_AMONG_VALUES, Cells

_CURRENCY = r"[a-z]{0,2}\$|[¢£¥\u20a0-\u20c0]|usd|eur|gbp|chf|jpy|cad|aud|inr"
_AMOUNT = re.compile(
    rf"(?P<bracket>\()?(?P<sign>[-+]?) ?(?P<currency>{_CURRENCY})? ?(?P<later_sign>[-+]?)"
    r"(?P<digits>[.,]?\d(?:[\d.,'’ ]*\d)?\.?)(?P<exponent>e[-+]?\d+)?"
    rf" ?(?P<unit>(?:{_CURRENCY}|[%°]|[^\W\d_])[^\d()]{{0,11}}[23]?)?(?(bracket)\))"
)
_WITH_POINT = re.compile(r"(?:\d*|[1-9]\d{0,2}(?:[,'’ ]\d{3})+|\d\d?(?:,\d\d)+,\d{3})(?:\.\d*)?")
_EITHER_WAY = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_SWAPPED_MARKS, _UNGROUPED = str.maketrans(",.", ".,"), str.maketrans("", "", ",'’ ")
TRUTH = {"true": "1", "false": "0"}


class Amount(NamedTuple):
    """A cell that looks like a number, before its decimal mark is known."""

    is_negative: bool
    digits: str
    exponent: str
    unit: str

    @classmethod
    def of(cls, text: str) -> "Amount | None":
        if (found := _AMOUNT.fullmatch(TRUTH.get(text, text))) is None:
            return None
        bracket, sign, currency, later_sign, digits, exponent, unit = found.groups("")
        return cls(bool(bracket) or "-" in (sign, later_sign), digits, exponent, currency + unit)

    def value(self, decimal: str) -> float:
        """NaN if the digits are not grouped in thousands."""
        digits = self.digits.translate(_SWAPPED_MARKS) if decimal == "," else self.digits
        if not _WITH_POINT.fullmatch(digits):
            return math.nan
        size = float(digits.translate(_UNGROUPED) + self.exponent)
        return (-size if self.is_negative else size) / (100 if self.unit == "%" else 1)

    @property
    def decimal(self) -> str | None:
        """The decimal mark that this spelling proves, if any."""
        if _EITHER_WAY.fullmatch(self.digits):
            return "." if self.unit in ("$", "£") else None
        possible = [mark for mark in ".," if not math.isnan(self.value(mark))]
        return possible[0] if len(possible) == 1 else None

    @property
    def is_ambiguous(self) -> bool:
        """Whether it may be a thousand or about one, as 1,250 and 1.250 € may."""
        has_doubtful_mark = "," in self.digits or (is_currency(self.unit) and "." in self.digits)
        return has_doubtful_mark and bool(_EITHER_WAY.fullmatch(self.digits)) and not self.decimal


def is_currency(unit: str) -> bool:
    return bool(re.fullmatch(_CURRENCY, unit))


def decimal_mark(texts: list[str]) -> str | None:
    """The mark that most of these cells prove, or None if none proves one."""
    amounts = filter(None, map(Amount.of, texts))
    votes = Counter(mark for amount in amounts if (mark := amount.decimal))
    return max(".,", key=lambda mark: votes[mark]) if votes else None


class Numbers(NamedTuple):
    values: np.ndarray  # NaN for a gap
    unit: str = ""
    decimal: str | None = None


def read_numbers(cells: Cells, decimal: str | None = None, unit: str = "") -> Numbers:
    """Raises unless every cell is a gap or a finite number in one unit.

    Args:
        decimal: The mark to assume if the cells' own file does not say.
        unit: The one to insist on, by default the commonest.
    """
    if cells.is_numeric:
        values = cells.column.to_numpy(float, na_value=np.nan)
        cells.refuse(np.isinf(values), "a finite number")
        return Numbers(values)
    decimal = cells.decimal or decimal or decimal_mark(cells.texts)
    values, units = np.full(len(cells.texts), np.nan), np.full(len(cells.texts), "", object)
    is_gap, is_ambiguous = np.zeros((2, len(values)), bool)
    for i, text in enumerate(cells.texts):
        if amount := Amount.of(text):
            values[i], units[i] = amount.value(decimal or "."), amount.unit
            is_ambiguous[i] = decimal is None and amount.is_ambiguous
        else:
            is_gap[i] = GAP_AMONG_VALUES.fullmatch(text) is not None
    is_number = np.isfinite(values)
    cells.refuse(~(is_number | is_gap)[cells.codes], "a number")
    rule = "clear: its mark may be for decimals or thousands"
    cells.refuse(is_ambiguous[cells.codes], rule, " Pass --decimal , or --decimal .")
    found = Counter(units[is_number])
    if set(found) - {""}:
        # A sheet often shows a currency on some cells only, but 12 among 12% could be 0.12.
        is_money = any(map(is_currency, found))
        unit = unit or next(each for each, _ in found.most_common() if each or not is_money)
        is_odd = is_number & (units != unit) & ((units != "") | (not is_currency(unit)))
        rule = f"in {unit!r} like the rest" if unit else "a plain number like the rest"
        cells.refuse(is_odd[cells.codes], rule)
        return Numbers(values[cells.codes], unit, decimal)
    return Numbers(values[cells.codes], "", decimal)
