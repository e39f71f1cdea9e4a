"""What the probe says of β."""

import math
from dataclasses import dataclass, field
from typing import Any

import pandas as pd


@dataclass(frozen=True, eq=False, kw_only=True)
class TailProbe:
    """β as measured far beyond any sample.

    Attributes:
        beta: `inf` for a bounded unit, 0 for one heavier than every Weibull tail, and NaN if not
            `resolved`.
        se: Its error: the scatter of independent chains, and the bias that may remain.
        reason: What the number rests on, or why there is none and what to try.
        k_range: The powers between which the slope was read; NaN if it was not.
        path: E log|unit| under the tilt, with a row for each power k and a column for each chain.
    """

    beta: float
    se: float
    resolved: bool
    reason: str
    k_range: tuple[float, float] = (math.nan, math.nan)
    path: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)

    @classmethod
    def unresolved(cls, reason: str, **fields: Any) -> "TailProbe":
        return cls(beta=math.nan, se=math.nan, resolved=False, reason=reason, **fields)

    @property
    def theta(self) -> float:
        return 1 / self.beta if self.beta else math.inf
