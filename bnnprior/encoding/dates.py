"""Dates and times in their usual spellings, as days since 1970."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from bnnprior.encoding.cells import GAP_AMONG_VALUES, Cells, quoted

_SPELT_OUT = [
    f"{parts} {year}"
    for year in ("%Y", "%y")
    for parts in ("%d %b", "%d %B", "%b %d", "%B %d", "%b", "%B")
    if year == "%Y" or "%d" in parts
]
_IN_ANY_ORDER = ["%Y/%m/%d", "%Y.%m.%d", "%Y-%m-%d", "%m/%Y", "%Y/%m", "%b-%y", *_SPELT_OUT]
ORDERS = {
    "day-first": [f"%d{mark}%m{mark}{year}" for mark in "/.-" for year in ("%Y", "%y")],
    "month-first": [f"%m{mark}%d{mark}{year}" for mark in "/.-" for year in ("%Y", "%y")],
    "year-first": ["%y-%m-%d"],
}
_CLOCKS = ["%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I%p", "%I:%M%p", "%I:%M:%S%p"]
_ISO = re.compile(r"\d{4}-\d\d(-\d\d([t ].*)?)?|(19|20)\d{6}")
_DAY_AND_CLOCK = re.compile(
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?P<day>.*?),? ?"
    r"(?P<clock>\b\d\d?(?::\d\d[:.\d]* ?(?:[ap]m)?| ?[ap]m))?$"
)
_MOST_YEARS_IN_TWO_DIGITS = 80
_LATEST_IN_TWO_DIGITS = np.datetime64("2050-01-01").astype(float)


class Dates(NamedTuple):
    days: np.ndarray  # NaN for a gap
    order: str | None = None  # None if the spelling leaves no choice


def read_dates(cells: Cells, order: str | None = None) -> Dates:
    """Raises unless every cell is a gap or a date, and one order of day and month fits them all."""
    if cells.column.dtype.kind == "M":
        return Dates(_days(pd.to_datetime(cells.column, utc=True)))
    readings = readings_of(cells.texts)
    if order is not None:
        readings = {order: readings[order]}
    counts = {name: np.isfinite(days).sum() for name, days in readings.items()}
    best, *rivals = (name for name, count in counts.items() if count == max(counts.values()))
    days = readings[best]
    is_gap = cells.matching(GAP_AMONG_VALUES)
    cells.refuse(np.isnan(days)[cells.codes] & ~is_gap, "a date like the rest")
    for rival in rivals:
        if (differs := np.abs(readings[rival] - days) > 0).any():
            raise ValueError(
                f"The dates of column {cells.name!r}, such as "
                f"{quoted(cells.spellings[differs.argmax()])}, are ambiguous: day and month could "
                f"be {best} or {rival}. Say which, as with --type '{cells.name}={best}'."
            )
    _require_one_century(cells, days)
    is_settled = len(rivals) < len(ORDERS) - 1
    return Dates(days[cells.codes], best if is_settled else None)


def readings_of(texts: list[str]) -> dict[str, np.ndarray]:
    """The days that the texts stand for in each order, with NaN where they are no date."""
    spelt = pd.Series(
        [text.removesuffix(".0").removesuffix(" utc") for text in texts], dtype=object
    )
    is_iso = np.array([bool(_ISO.fullmatch(text)) for text in spelt])
    iso = _parsed(spelt.where(is_iso).map(str.upper, na_action="ignore"), ["ISO8601"])
    readings = {order: iso.copy() for order in ORDERS}
    if is_iso.all():
        return readings
    parts = spelt[~is_iso].str.extract(_DAY_AND_CLOCK).fillna("")
    day, clock = parts["day"], parts["clock"]
    time = _parsed(clock.str.replace(" ", ""), _CLOCKS) % 1
    day = day.mask((day == "") & (clock != ""), "1970/1/1")
    day_codes, distinct = pd.factorize(day)
    plain = pd.Series([*map(_plain, distinct)], dtype=object)
    for order, formats in ORDERS.items():
        days = _parsed(plain, [*_IN_ANY_ORDER, *formats])[day_codes]
        readings[order][~is_iso] = days + np.where(clock == "", 0, time)
    return readings


def _plain(day: str) -> str:
    """Where the month is a word, only spaces set the parts apart."""
    if not re.search(r"\d", day):
        return ""  # pandas would read "now" and "today"
    if quarter := re.fullmatch(r"(\d{4})[ -]?q([1-4])", day):
        return f"{quarter[1]}/{3 * int(quarter[2]) - 2}"
    if re.fullmatch(r"[a-z]{3}-\d\d", day):
        return day  # Excel's month and year
    if not re.search("[a-z]", day):
        return day.replace(". ", ".")
    day = re.sub(r"(?<=\d)(st|nd|rd|th)\b|(?<=\bsep)t\b", "", day)
    return " ".join(re.findall(r"[^\W\d]+|\d+", day))


def _parsed(texts: pd.Series, formats: list[str]) -> np.ndarray:
    """Each text in the first format that fits it."""
    days = np.full(len(texts), np.nan)
    for each in formats:
        if (left := np.isnan(days) & (texts != "").to_numpy(bool)).any():
            days[left] = _days(pd.to_datetime(texts[left], format=each, errors="coerce", utc=True))
    return days


def _days(times: pd.Series) -> np.ndarray:
    return (times.dt.tz_localize(None).to_numpy() - np.datetime64("1970")) / np.timedelta64(1, "D")


def _require_one_century(cells: Cells, days: np.ndarray) -> None:
    """Two digits are read as 1969 to 2068, which moves older dates by a century."""
    known = days[np.isfinite(days)]
    is_long = len(known) and np.ptp(known) > 365 * _MOST_YEARS_IN_TWO_DIGITS
    if (is_long or np.any(known > _LATEST_IN_TWO_DIGITS)) and not any(
        re.search(r"\d{4}", text) for text in cells.texts
    ):
        raise ValueError(
            f"The years of column {cells.name!r} have two digits, and may lie in either century. "
            "Write them with four."
        )
