"""What a column is, by its cells and its name, and how to encode it."""

import re
from collections import Counter
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
import pandas as pd

from bnnprior.encoding.cells import GAP_AMONG_VALUES, Cells, folded
from bnnprior.encoding.columns import Column, DateColumn, NumberColumn, WordColumn, level_of
from bnnprior.encoding.dates import ORDERS, read_dates, readings_of
from bnnprior.encoding.numbers import Amount, read_numbers

KINDS = ("number", "words", "date", *ORDERS)
MOST_LEVELS = 32
_SAMPLED_CELLS = 1000
_FEWEST_ROWS_OF_A_COUNTER = 10
_OWNERS = (
    "account|case|client|customer|employee|invoice|item|member|order|part|passenger|patient|phone|"
    "policy|product|record|row|serial|subject|ticket|transaction|user"
)
_CODE_NAME = re.compile(rf"(.*(?<!of)[\W_]|{_OWNERS})?(id|idx|key|uuid|code|zip)")
_KEY_NAME = re.compile(
    rf"{_CODE_NAME.pattern}|({_OWNERS})[\W_]?(no|nr|num|number|ref)\.?|.*#"
    r"|index|row|row.?names|order|invoice|serial|record|obs|unnamed: [\d.]+"
)
_TIME_NAME = re.compile(
    r"(.*[\W_])?(t|(year|yr|month|week|day|hour|age|step|period)s?)([\W_].*)?|.*(time|date).*"
)
_RAREST_LEVEL = 0.02  # of the rows; rarer words among numbers are faults


class WholeNumbers(Enum):
    """How much to read into a column of whole numbers."""

    STAY = auto()  # a fit has settled the columns
    MAY_BE_KEYS = auto()  # a model of the user's own may index by a code, so codes stay
    MAY_BE_KEYS_OR_CODES = auto()


class Learned(NamedTuple):
    """A column's encoder, and what that reads in the training rows."""

    column: Column
    values: np.ndarray


def learn_input(cells: Cells, declared: str | None, whole: WholeNumbers) -> Learned | str:
    """The column's encoder, or the reason to leave it out."""
    kind = declared or guess_kind(cells)
    if kind == "words":
        return _learn_words(cells, may_be_key=declared is None)
    learned = learn_values(cells, kind)
    if declared or kind != "number" or whole is WholeNumbers.STAY or not is_plain_whole(learned):
        return learned
    numbers = learned.values[~np.isnan(learned.values)]
    if _are_compact_dates(numbers):
        return learn_values(cells, "date")
    if is_key(cells.name, numbers):
        return "a key"
    if whole is WholeNumbers.MAY_BE_KEYS_OR_CODES and _CODE_NAME.fullmatch(_spaced(cells.name)):
        return _learn_words(cells, may_be_key=True)
    return learned


def guess_kind(cells: Cells) -> str:
    """Numbers or dates if half the cells are. Reading them then names the rest as faults."""
    if cells.is_numeric or cells.column.dtype.kind == "M":
        return "number" if cells.is_numeric else "date"
    filled = cells.column.dropna()
    sample = map(folded, filled.iloc[:: len(filled) // _SAMPLED_CELLS + 1])
    texts = [text for text in sample if not GAP_AMONG_VALUES.fullmatch(text)]
    if not texts:
        return "words" if filled.nunique() > 1 else "number"
    is_date = np.isfinite(np.fmax.reduce([*readings_of(texts).values()]))
    if 2 * sum(is_date & ~np.char.isdigit(texts)) >= len(texts):
        return "words" if _are_levels(texts, is_date) else "date"
    if _are_levels(texts, fits := _fit_as_numbers(texts)):
        return "words"
    distinct = _fit_as_numbers([*set(texts)])
    are_numbers = fits.mean() >= 1 / 2 or distinct.sum() >= max(len(distinct) / 2, 4)
    return "number" if are_numbers else "words"


def _fit_as_numbers(texts: list[str]) -> np.ndarray:
    """Which of them are numbers: bare ones, and those in the commonest unit."""
    units = [amount and amount.unit for amount in map(Amount.of, texts)]
    commonest = [unit for unit, _ in Counter(filter(None, units)).most_common(1)]
    return np.array([unit in ("", *commonest) for unit in units])


def _are_levels(texts: list[str], fits: np.ndarray) -> bool:
    """Whether they are a few levels, such as 0, 1, 2 and 3+, and no column with faults."""
    are_few = len(set(texts)) <= min(MOST_LEVELS, len(texts) / 2)
    return are_few and (~fits).sum() > max(_RAREST_LEVEL * len(texts), 1)


def learn_values(cells: Cells, kind: str) -> Learned:
    """The encoder of numbers or dates, whose gaps get the median."""
    if kind == "number":
        values, unit, decimal = read_numbers(cells)
        return Learned(NumberColumn(cells.name, _median(cells, values), unit, decimal), values)
    days, order = read_dates(cells, kind if kind in ORDERS else None)
    median, start = _median(cells, days), int(np.floor(np.nanmin(days)))
    origin = str(np.datetime64(start, "D"))
    return Learned(DateColumn(cells.name, origin, median - start, order), days - start)


def _median(cells: Cells, values: np.ndarray) -> float:
    if np.isnan(values).all():
        raise _all_gaps(cells)
    return float(np.nanmedian(values))


def _all_gaps(cells: Cells) -> ValueError:
    return ValueError(f"Column {cells.name!r} is all gaps: it is empty or missing in every row.")


def is_plain_whole(learned: Learned) -> bool:
    is_plain = isinstance(learned.column, NumberColumn) and not learned.column.unit
    return is_plain and not np.any(learned.values % 1 > 0)


def is_key(name: str, numbers: np.ndarray) -> bool:
    """Whether whole numbers only tell the rows apart: by their name, or because they count up."""
    count, distinct, name = len(numbers), len(pd.unique(numbers)), _spaced(name)
    if _KEY_NAME.fullmatch(name):
        return distinct >= 0.9 * count
    if distinct < count or count < _FEWEST_ROWS_OF_A_COUNTER or _TIME_NAME.fullmatch(name):
        return False
    first, spread = numbers.min(), np.ptp(numbers)
    if first > 1000 and np.all(np.diff(numbers) > 0):  # serial numbers, some of them skipped
        return bool(spread < 10 * count)
    return bool(spread < 1.25 * count and not 10 < first < 100)


def _spaced(name: str) -> str:
    """Folded, with the words of StoreId set apart."""
    return folded(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))


def _are_compact_dates(numbers: np.ndarray) -> bool:
    """Whether they are all like 20240131."""
    if not 19000101 <= numbers.min() <= numbers.max() <= 20991231:
        return False
    texts = pd.unique(numbers).astype(int).astype(str)
    return bool(pd.to_datetime(texts, format="%Y%m%d", errors="coerce").notna().all())


def count_levels(cells: Cells) -> pd.DataFrame:
    """A table of the levels in order, with each one's first `spelling` and `rows`. A gap is ""."""
    each = pd.DataFrame(
        {
            "level": pd.Series([*map(level_of, cells.texts)], dtype=object),
            "spelling": pd.Series(cells.spellings, dtype=object),
            "rows": np.bincount(cells.codes, minlength=len(cells.texts)),
        }
    )
    levels = each[each["rows"] > 0].groupby("level").agg({"spelling": "first", "rows": "sum"})
    numbers = pd.to_numeric(levels.index, errors="coerce")
    levels = levels.iloc[np.argsort(numbers, kind="stable")]
    spelt = [
        " ".join(str(spelling).split()) if level and np.isnan(number) else level
        for level, spelling, number in zip(
            levels.index, levels["spelling"], np.sort(numbers), strict=True
        )
    ]
    return levels.assign(spelling=spelt)


def _learn_words(cells: Cells, may_be_key: bool) -> Learned | str:
    count = len(cells.column)
    # Most keys show before their text is folded, which is slow.
    if may_be_key and count > _SAMPLED_CELLS and len(cells.spellings) > 0.9 * count:
        return "a key or free text"
    levels = count_levels(cells)
    words = levels["rows"].drop("", errors="ignore")
    if words.empty:
        raise _all_gaps(cells)
    # pandas reads the word None as a gap, so both must be one level.
    if "" in levels.index and "none" in words.index and len(words) > 1:
        words = words.drop("none")
    common = words.nlargest(MOST_LEVELS)
    hardly_repeat = words.sum() > 2 and len(words) > 0.9 * words.sum()
    if may_be_key and (hardly_repeat or common.sum() < words.sum() / 4):
        return "a key or free text"
    kept = levels[levels.index.isin(["", *common.index])]
    column = WordColumn(cells.name, tuple(kept["spelling"]), has_other=len(words) > MOST_LEVELS)
    return Learned(column, column.read(cells))
