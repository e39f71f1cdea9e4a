"""Comma-separated option values."""

import re
from collections.abc import Sequence

from bnnprior.arguments import check_choice
from bnnprior.encoding.cells import folded

_POSITION, _RANGE = re.compile(r"-?\d+"), re.compile(r"(-?\d+)?:(-?\d+)?")


def split(text: str | None, names: Sequence[str] = ()) -> list[str] | None:
    """Cut at the commas, but not within one of the `names`, or within brackets as in w[0,1]."""
    if text is None:
        return None
    whole = [re.escape(name).replace(",", " ?, ?") for name in map(_tight, names) if "," in name]
    item = "|".join([*sorted(whole, key=len, reverse=True), r"(?:\[[^\[\]]*\]|[^,])*"])
    return [found.strip() for found in re.findall(rf",\s*({item})(?=\s*,|\s*$)", f",{text}", re.I)]


def _tight(name: str) -> str:
    return re.sub(r"\s*,\s*", ",", " ".join(name.split()))


def whole_numbers(option: str, text: str | None) -> list[int] | None:
    if text is None:
        return None
    try:
        return [int(item) for item in text.split(",")]
    except ValueError:
        raise ValueError(
            f"{option} takes whole numbers with commas between them, such as 3,1; got {text!r}."
        ) from None


def positions(kind: str, text: str | None, count: int, names: Sequence[str] = ()) -> Sequence[int]:
    """The rows or columns that a list of positions, Python-style ranges and names picks."""
    if text is None:
        return range(count)
    picked: list[int] = []
    for item in split(text, names) or []:
        ends = _RANGE.fullmatch(item)
        if ends:
            start, stop = (None if end is None else int(end) for end in ends.groups())
            found = range(count)[start:stop] if (stop or 0) <= count else range(0)
        elif _POSITION.fullmatch(item) and not (int(item) >= count and item in names):
            found = range(count)[int(item) :][:1] if int(item) >= -count else range(0)
        elif names:
            same = [name for name in names if folded(_tight(name)) == folded(_tight(item))]
            name = same[0] if len(same) == 1 else item
            check_choice(kind, name, names)
            found = range(count)[names.index(name) :][:1]
        else:
            raise ValueError(
                f"These {kind}s have no names, so pick them by position, such as 0,5,10:20; "
                f"got {item!r}."
            )
        if not found:
            raise ValueError(
                f"The file has {count:,} {kind}s, counted from 0, so {item!r} is out of range or "
                "empty. A range a:b leaves b out."
            )
        picked += found
    return picked
