"""What is wrong with a prior or a fit, and the order in which that is told."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from bnnprior.findings import Finding

_ORDER = (
    "bad_data not_mixed diverged miscalibrated conflict too_wide overconfident too_narrow "
    "off_centre too_smooth too_rough saturated exploding vanishing dead collapsed heavy unscaled "
    "untouched".split()
)


class Advice(NamedTuple):
    """One finding. `code` names its kind, and `site` is where it shows most.

    Attributes:
        gain: The rise in evidence per row that `tune` gives, if that mends it; otherwise NaN.
    """

    code: str
    site: str
    message: str
    gain: float = math.nan


class Problem(NamedTuple):
    """A piece of advice before it is worded.

    Attributes:
        remedies: What to do about it, in order.
        is_of_scale: Rescaling the priors might mend it.
    """

    code: str
    figure: Finding
    remedies: tuple[Finding, ...] = ()
    is_of_scale: bool = True
    gain: float = math.nan

    @property
    def site(self) -> str:
        return self.figure.site

    @property
    def kind(self) -> tuple[str, str]:
        return self.code, self.site

    @property
    def advice(self) -> Advice:
        message = " ".join(map(str, [self.figure, *self.remedies]))
        return Advice(self.code, self.site, message, self.gain)

    def with_tuning(self, clause: Finding, gain: float = math.nan) -> "Problem":
        """The problem with what `tune` does about it, as its last remedy."""
        last = Finding("tuning.for_the_rest" if self.remedies else "tuning.alone", clause=clause)
        return self._replace(remedies=(*self.remedies, last), gain=gain)


def in_order(problems: Iterable[Problem]) -> list[Problem]:
    return sorted(problems, key=lambda problem: _ORDER.index(problem.code))
