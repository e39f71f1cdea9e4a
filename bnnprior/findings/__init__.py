"""`Finding`: something that the user is to be told, as a code and figures.

Analyses return findings, and pass them on as data. The sentence for each code stands in this
package, and is filled in only when the finding is shown.
"""

import string
from typing import Any

from bnnprior.findings import advice, fits, notes, reasons

WORDING = advice.WORDING | fits.WORDING | notes.WORDING | reasons.WORDING
_MOST_NAMED = 3


class Finding:
    """`str` gives its words. A figure may be another finding, such as its cause."""

    def __init__(self, code: str, site: str = "", /, **figures: Any) -> None:
        self.code, self.site, self.figures = code, site, figures

    def __str__(self) -> str:
        return _Words().format(WORDING[self.code], site=self.site, **self.figures)

    def __repr__(self) -> str:
        return f"Finding({self.code!r}, {self.site!r}, **{self.figures!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Finding) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((self.code, self.site))


def first_line(error: Exception) -> str:
    """An error's message as a clause, to be the cause in a finding."""
    return str(error).partition("\n")[0].rstrip(".")


class _Words(string.Formatter):
    """A list takes the format `all`, `quoted`, `few` (the first three) or `also`.

    With `capital` a clause begins a sentence, unless it begins with code.
    """

    def format_field(self, value: Any, format_spec: str) -> str:
        if format_spec in ("all", "quoted"):
            return ", ".join(map(str if format_spec == "all" else repr, value))
        if format_spec == "also":
            return f" (also {self.format_field(value, 'few')})" if value else ""
        if format_spec == "few":
            shown, rest = self.format_field(value[:_MOST_NAMED], "all"), len(value) - _MOST_NAMED
            return f"{shown} and {rest} more" if rest > 0 else shown
        if format_spec == "capital":
            text = str(value)
            return text if text.startswith("bp.") else text[0].upper() + text[1:]
        return format(value, format_spec)
