"""The keywords that many functions share, and their checks."""

from collections.abc import Container, Iterable, Sequence
from difflib import get_close_matches
from numbers import Integral
from typing import Any, Literal, get_args

Side = Literal["both", "left", "right"]
Group = Literal["prior", "posterior"]
Index = int | Sequence[int] | None

ALL_SITES = "all"
TAIL_EVENTS = {"both": "|X| > t", "right": "X > t", "left": "X < -t"}

_MOST_LISTED = 30


def check_choice(kind: str, value: object, choices: Iterable[str]) -> None:
    """Raise unless `value` is one of `choices`, suggesting the nearest."""
    names = list(choices)
    if isinstance(value, str) and value in names:
        return
    by_lower_case = {name.lower(): name for name in names}
    nearest = get_close_matches(str(value).lower(), by_lower_case, n=1)
    hint = f" Did you mean {by_lower_case[nearest[0]]!r}?" if nearest else ""
    listed = ", ".join(names[:_MOST_LISTED]) + (", ..." if len(names) > _MOST_LISTED else "")
    raise ValueError(f"Unknown {kind} {value!r}.{hint} Choose from: {listed}.")


def check_side(side: object) -> None:
    check_choice("side", side, get_args(Side))


def check_group(group: object) -> None:
    check_choice("group", group, get_args(Group))


def site_names(sites: str | Iterable[str] | None) -> list[str] | None:
    """One name or several as a list; None, which means the default ones, stays None."""
    if sites is None:
        return None
    names = [sites] if isinstance(sites, str) else list(dict.fromkeys(sites))
    if not names:
        raise ValueError("sites is empty. Name at least one site, or pass None for the default.")
    return names


def means_all(names: Sequence[str] | None, known: Container[str]) -> bool:
    """A site that really has this name takes precedence."""
    return ALL_SITES in (names or ()) and ALL_SITES not in known


def whole_number(name: str, value: Any, *, least: int = 1) -> int:
    """`value` as an int. A whole float passes, because people write `draws=1e6`."""
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if isinstance(value, bool) or not whole or value < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, got {value!r}.")
    return int(value)


def kernel_shape(sizes: Any, name: str = "kernel_size") -> tuple[int, ...]:
    if not isinstance(sizes, Sequence) or len(sizes) not in (1, 2):
        raise ValueError(f"{name} must list one or two sizes, such as (3, 3); got {sizes!r}.")
    return tuple(whole_number(f"Each {name}", size) for size in sizes)


def element_of(site: str, shape: Sequence[int], index: Index) -> tuple[int, ...]:
    """The position that `index` names in a site.

    Sites differ in rank, so a short index is padded with zeros and a long one is cut.
    """
    given: list[Any] = [] if index is None else [*index] if isinstance(index, Iterable) else [index]
    position = (given + [0] * len(shape))[: len(shape)]
    pairs = list(zip(position, shape, strict=True))
    if not all(isinstance(i, Integral) and -size <= int(i) < size for i, size in pairs):
        raise ValueError(
            f"Site {site!r} has shape {tuple(shape)}, so it has no element {tuple(position)}. "
            "Give an index of whole numbers from 0, or choose sites that have this element."
        )
    return tuple(int(i) % size for i, size in pairs)
