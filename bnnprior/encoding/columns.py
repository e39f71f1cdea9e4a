"""What becomes of a column of numbers, of dates or of words."""

import re
from dataclasses import dataclass

import numpy as np

from bnnprior.encoding.cells import GAP, Cells, folded
from bnnprior.encoding.dates import read_dates
from bnnprior.encoding.numbers import read_numbers

_PLAIN_NUMBER = re.compile(r"[-+]?\d{1,15}(\.\d+)?")
_USUAL_SHARE = 0.1
UNKNOWN = -1


@dataclass(frozen=True)
class NumberColumn:
    """A column of numbers, which gives one input.

    Attributes:
        fill: What stands in for a gap: a typical value, such as the median.
        unit: What its cells may have beside the number, such as `"$"`. `12%` is 0.12.
        decimal: Their decimal mark, if they are text.
    """

    name: str
    fill: float = 0.0
    unit: str = ""
    decimal: str | None = None

    @property
    def labels(self) -> list[str]:
        return [self.name]

    def read(self, cells: Cells) -> np.ndarray:
        values, unit, _ = read_numbers(cells, self.decimal, self.unit)
        if self.unit == "%" and not unit:
            self._refuse_factor(values, 100, "Write them with %, or as shares of 1.")
        elif unit == "%" and not self.unit:
            self._refuse_factor(values, 0.01, "Write them without %.")
        elif self.decimal == "," and cells.is_numeric and not cells.decimal:
            way_out = "Their dots mark thousands: pass --decimal , or thousands='.' to pandas."
            self._refuse_factor(values, 0.001, way_out)
        return values

    def _refuse_factor(self, values: np.ndarray, factor: float, way_out: str) -> None:
        """Raise if values that are spelt in another way are nearer to this multiple of the fill."""
        if not len(sizes := np.abs(values[np.abs(values) > 0])):
            return
        ratio = np.median(sizes) / (abs(self.fill) or _USUAL_SHARE)
        if abs(np.log(ratio / factor)) < abs(np.log(ratio)):
            raise ValueError(
                f"The numbers of column {self.name!r} look {factor:g} times as large as in the "
                f"training rows, which spelt them in another way. {way_out}"
            )

    def features(self, values: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(values), self.fill, values)[:, None]


@dataclass(frozen=True)
class DateColumn:
    """A column of dates, which gives one input: the days since `origin`.

    Attributes:
        fill: The days that stand in for a gap.
        order: `"day-first"`, `"month-first"` or `"year-first"`, for a spelling such as 01/02/03.
    """

    name: str
    origin: str
    fill: float = 0.0
    order: str | None = None

    @property
    def labels(self) -> list[str]:
        return [self.name]

    def read(self, cells: Cells) -> np.ndarray:
        return read_dates(cells, self.order).days - np.datetime64(self.origin, "D").astype(float)

    def features(self, values: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(values), self.fill, values)[:, None]


@dataclass(frozen=True)
class WordColumn:
    """A column of words, which gives an input of 0 or 1 for each level, or one for two levels.

    Attributes:
        levels: The words, in the order of their inputs or classes. `""` stands for a gap.
        has_other: One more input stands for all other words. Otherwise such a word sets none, or
            lies halfway between two levels.
    """

    name: str
    levels: tuple[str, ...]
    has_other: bool = False

    @property
    def labels(self) -> list[str]:
        labels = [f"{self.name}={level or '(gap)'}" for level in self.levels]
        if self.has_other:
            return [*labels, f"{self.name}=(other)"]
        return labels[1:] if len(labels) == 2 else labels

    def read(self, cells: Cells) -> np.ndarray:
        """Each row's position among the levels: NaN for a gap, or `UNKNOWN`."""
        places: dict[str, float] = {level_of(folded(each)): i for i, each in enumerate(self.levels)}
        # pandas reads the word None as a gap, so a gap and that word stand in for each other.
        gap = places.get("", places.get("none", np.nan))
        places = {"none": gap, "": gap} | places
        other = len(self.levels) if self.has_other else UNKNOWN
        found = [places.get(level_of(text), other) for text in cells.texts]
        return np.array(found, float)[cells.codes]

    def gaps(self, places: np.ndarray) -> np.ndarray:
        return places == self.levels.index("") if "" in self.levels else np.isnan(places)

    def features(self, places: np.ndarray) -> np.ndarray:
        if len(self.levels) == 2 and not self.has_other:
            return np.where(places >= 0, places, 0.5)[:, None]
        return places[:, None] == np.arange(len(self.labels))


Column = NumberColumn | DateColumn | WordColumn


def level_of(text: str) -> str:
    """The one spelling of a folded word: 7 for 007 and 7.0, no full stop, and nothing for a gap."""
    if _PLAIN_NUMBER.fullmatch(text):
        return f"{float(text):.15g}"
    return "" if GAP.fullmatch(text) else text.removesuffix(".")
