"""The options that describe a data file, and the part of it to read."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Selection:
    rows: str | None = None
    columns: str | None = None
    header: bool | None = None
    decimal: str | None = None
    separator: str | None = None
    sheet: str | None = None
    drop: Sequence[str] | None = None
    types: Sequence[str] | None = None
