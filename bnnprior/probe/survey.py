"""Everything that the probe can say of one unit, from one climb of the ladder."""

import math
from dataclasses import dataclass

import numpy as np

from bnnprior.curve import TailCurve
from bnnprior.probe.ladder import NoStart, Tick, climb
from bnnprior.probe.result import TailProbe
from bnnprior.probe.survival import SurvivalProbe, survival_below
from bnnprior.probe.tail import read_tail
from bnnprior.probe.unit import Unit

_ONSETS_AGREE = 2  # within this factor in log P
_SHALLOWEST_ANCHOR = 10.0
_FEWEST_BEYOND, _SLACK = 30, 0.2  # draws, and in log P


@dataclass(frozen=True)
class Survey:
    tail: TailProbe
    survival: SurvivalProbe | None = None
    log10_onset: float = math.nan

    @property
    def curve(self) -> TailCurve | None:
        if self.survival is None or self.survival.curve.empty:
            return None
        value, log_probability, _ = self.survival.curve.to_numpy().T
        return TailCurve("probe", np.log(value), -log_probability)

    @property
    def bound(self) -> float:
        """The unit's largest value, if it is bounded and all chains found the same; else NaN."""
        if self.tail.beta != math.inf or np.ptp(self.tail.path.iloc[-1]) > 1e-4:
            return math.nan
        return math.exp(self.tail.path.iloc[-1].max())

    def vetted(self, outward: np.ndarray) -> "Survey":
        """Without its survival curve, if these independent draws contradict it."""
        counts = np.geomspace(_FEWEST_BEYOND, max(len(outward) / 10, _FEWEST_BEYOND), 5).astype(int)
        if self.survival is None or len(outward) <= _FEWEST_BEYOND:
            return self
        levels = np.sort(outward)[-counts - 1]
        beyond = np.maximum(np.sum(outward[:, None] > levels, axis=0), 1)
        gaps = np.abs(self.survival.logsf(levels) - np.log(beyond / len(outward)))
        allowed = _SLACK + 5 * np.hypot(self.survival.se(levels), beyond**-0.5)
        return Survey(self.tail) if np.any((gaps > allowed) & (2 * beyond > counts)) else self


def survey(unit: Unit, rng: np.random.Generator, down_to: float | None, tick: Tick) -> Survey:
    """β, and unless `down_to` is None the survival curve and the onset of the asymptote."""
    try:
        ascent = climb(unit, rng, 1, tick)
    except NoStart as error:
        return Survey(TailProbe.unresolved(str(error)))
    tail = read_tail(ascent)
    if down_to is None:
        return Survey(tail)
    survival, returned = survival_below(ascent, down_to, 1, tick)
    near = Survey(tail, survival).curve
    if near is None or not 0 < tail.beta < math.inf:
        return Survey(tail, survival)
    up, down = (
        _extended(near, ascent.k, heights).log10_onset(tail.beta)
        for heights in (ascent.heights, returned)
    )
    agree = 1 / _ONSETS_AGREE < up / down < _ONSETS_AGREE
    return Survey(tail, survival, -math.sqrt(up * down) if agree else math.nan)


def _extended(near: TailCurve, k: np.ndarray, heights: np.ndarray) -> TailCurve:
    """The curve continued along the tail's ladder, on which −log P rises by k for each log t."""
    height = np.median(heights, axis=1)
    log_k = np.log(k)[np.isfinite(height)]
    height = np.maximum.accumulate(height[np.isfinite(height)])
    # It must start where the chains were seen, and deep enough for the saddle point to hold.
    if not height[0] <= near.log_value[-1] or near.depth[-1] < _SHALLOWEST_ANCHOR:
        return TailCurve("probe", np.empty(0), np.empty(0))
    fine = np.linspace(np.interp(near.log_value[-1], height, log_k), log_k[-1], 1000)
    log_value = np.interp(fine, log_k, height)
    rises = np.exp((fine[1:] + fine[:-1]) / 2) * np.diff(log_value) + np.diff(fine) / 2
    return TailCurve(
        "probe",
        np.append(near.log_value, log_value[1:]),
        np.append(near.depth, near.depth[-1] + np.cumsum(rises)),
    )
