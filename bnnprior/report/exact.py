"""What closed forms say of a report's sites, where the network has them."""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bnnprior.arguments import Side
from bnnprior.curve import TailCurve
from bnnprior.graph.inputs import ModelCall
from bnnprior.theory.exact.laws import ExactLaw, exact_law
from bnnprior.theory.exact.moments import unit_moments
from bnnprior.theory.exact.scope import OutOfScope

_DRAWN_TO, _DEEPEST = 1000.0, 1e8  # in −log P
_STRIDE = 0.15  # in log(−log P)


@dataclass(frozen=True)
class SidedLaw:
    """A symmetric exact law, seen from the report's side."""

    law: ExactLaw
    side: Side

    @property
    def _tails(self) -> int:
        return 2 if self.side == "both" else 1

    def logsf(self, t: float) -> float:
        return self.law.logsf(t) + math.log(self._tails)

    def isf(self, p: float) -> float:
        return self.law.isf(p / self._tails)

    def slope(self, t: float) -> float:
        """Of log(−log P) against log t."""
        return t * math.exp(self.law.logpdf(t) - self.law.logsf(t)) / -self.logsf(t)

    def curve(self, beta: float) -> TailCurve:
        """From the bulk to 1e-300, and on until the slope is close to β."""
        points: list[tuple[float, float]] = []
        t, slope = self.isf(0.45 * (1 - self.law.atom)), math.inf
        while 0 < t < 1e300:
            depth = -self.logsf(t)
            points.append((math.log(t), depth))
            slope = self.slope(t)
            if depth > _DEEPEST or (depth > _DRAWN_TO and abs(slope / beta - 1) < 0.06):
                break
            t *= math.exp(_STRIDE / max(slope, beta))
        return TailCurve("exact", *np.reshape(points, (-1, 2)).T)


def exact_laws(call: ModelCall, sites: Iterable[str], side: Side) -> dict[str, SidedLaw]:
    model: Any = call.model
    laws = {}
    for site in sites:
        with suppress(OutOfScope):
            laws[site] = SidedLaw(exact_law(model, call.input, site), side)
    return laws


def exact_moments(call: ModelCall) -> pd.DataFrame:
    """A row for each site that has them."""
    model: Any = call.model
    with suppress(OutOfScope):
        return unit_moments(model, call.input)
    return pd.DataFrame()
