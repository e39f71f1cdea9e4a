"""Finding the value at which a wish is met."""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import optimize

TOLERANCE, MET = 0.004, 0.05  # what a search aims for, and what passes for met
_LONGEST_STEP, _FAR_OFF = 8.0, 50.0


class Wish(NamedTuple):
    site: str
    column: str
    value: float

    def __str__(self) -> str:
        return f"{self.column} of {self.site!r}"

    def miss(self, found: float) -> float:
        """How far off that is: a log ratio where there is one, which suits scales."""
        if found > 0 and self.value > 0:
            return min(math.log(found) - math.log(self.value), _FAR_OFF)
        return float(np.clip((found - self.value) / (abs(self.value) or 1), -_FAR_OFF, _FAR_OFF))


class OutOfReach(ValueError):
    @classmethod
    def of(cls, wish: Wish, found: list[float], lever: str) -> "OutOfReach":
        known = [value for value in found if not math.isnan(value)]
        if not known:
            return cls(
                f"The report has no {wish} for this model and data. Wish for another column."
            )
        return cls(
            f"The {wish} cannot be {wish.value:g}: by {lever} it reaches from {min(known):.3g} to "
            f"{max(known):.3g}. Wish for a value in that range in targets, or change the model."
        )


def solve(
    wish: Wish,
    measure: Callable[[float], float],
    start: float,
    ends: tuple[float, float],
    lever: str,
) -> float:
    """Step outwards until the wish lies between two points, and hand those to Brent's method.

    The first step takes the logarithm of the figure to rise one for one, as a scale's does.
    """
    found: list[float] = []

    @cache
    def miss(point: float) -> float:
        found.append(measure(point))
        return 0.0 if abs(off := wish.miss(found[-1])) <= TOLERANCE else off

    if not (first := miss(start)):
        return start
    guess = -float(np.clip(np.nan_to_num(first, nan=_FAR_OFF), -_LONGEST_STEP, _LONGEST_STEP))
    for step in (guess, -math.copysign(1, guess)):
        before = start
        while (point := float(np.clip(before + step, *ends))) != before:
            if miss(point) * miss(before) <= 0:
                return float(optimize.brentq(miss, before, point, xtol=1e-4))
            # Past where the last two points would meet the wish, so as to enclose it.
            gain = 1 - miss(point) / miss(before) if math.isfinite(miss(before)) else 0
            before, step = point, step * (min(1.2 * (1 - gain) / gain, 4) if gain > 0.2 else 4)
            step = math.copysign(min(max(abs(step), 0.01), _LONGEST_STEP), step)
    raise OutOfReach.of(wish, found, lever)
