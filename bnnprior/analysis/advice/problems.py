"""What is wrong with a prior or a fit: the records, their order, and how a remedy is worded."""

import math
from collections.abc import Iterable
from typing import NamedTuple

_ORDER = (
    "bad_data not_mixed diverged conflict too_wide overconfident too_narrow off_centre too_smooth "
    "too_rough saturated exploding vanishing dead collapsed heavy unscaled untouched".split()
)
_MOST_NAMED = 3


class Advice(NamedTuple):
    """One finding. `code` names its kind, and `site` is where it shows most.

    Attributes:
        gain: The rise in evidence per row that `tune` gives, if that mends it; otherwise NaN.
    """

    code: str
    site: str
    message: str
    gain: float = math.nan


class Finding(NamedTuple):
    """What a figure shows, before it is known whether the data mind.

    Attributes:
        by_hand: A remedy other than `tune`, if there is one.
        is_of_scale: Rescaling the priors might mend it.
    """

    code: str
    site: str
    figure: str
    by_hand: str | None = None
    is_of_scale: bool = True

    @property
    def kind(self) -> tuple[str, str]:
        return self.code, self.site

    def advice(self, by_tuning: str | None = None, gain: float = math.nan) -> Advice:
        """`by_tuning` is a clause on what `tune` does about it."""
        if by_tuning and self.by_hand:
            by_tuning = f"For the rest, {by_tuning}"
        sentences = filter(None, [self.figure, self.by_hand, by_tuning])
        return Advice(self.code, self.site, " ".join(sentences), gain)


def in_order(found: Iterable[Advice]) -> list[Advice]:
    return sorted(found, key=lambda advice: rank_of(advice.code))


def rank_of(code: str) -> int:
    return _ORDER.index(code)


def listed(names: list[str]) -> str:
    shown, rest = ", ".join(names[:_MOST_NAMED]), len(names) - _MOST_NAMED
    return f"{shown} and {rest} more" if rest > 0 else shown
