"""Tail probabilities far beyond any sample."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd

from bnnprior.curve import TailCurve
from bnnprior.tails.chains.ladder import HIDDEN_BY_GATE, Ascent, NoStart, Tick, climb, descend
from bnnprior.tails.chains.smc import Levels, Population
from bnnprior.tails.chains.unit import Unit

_COLUMNS = ["value", "log_probability", "se"]
_POINTS_PER_LEVEL = 5
# The curve ends where its error in log P passes this much plus this share of −log P.
_ERROR_ALLOWED, _SHARE_ALLOWED = 1.0, 0.02
_ONSETS_AGREE = 2  # within this factor in log P
_SHALLOWEST_ANCHOR = 10.0
_VALUES_FOR_ATOMS = 10**6
_ATOMS = (
    "A prior takes one value with a probability above 0, as a spike does, and the probe's "
    "probabilities need a density. Use plain draws, or give the spike a small width."
)


@dataclass(frozen=True, eq=False, kw_only=True)
class SurvivalProbe:
    """The chance that a unit passes t, on the side probed. Methods take scalars or arrays.

    They return NaN for a negative t, and wherever the curve does not reach.

    Attributes:
        resolved: Whether the curve reaches the probability asked for.
        reason: How far it reaches, and if that is short, why.
        curve: The points behind the methods: `value`, `log_probability` and its error `se`.
    """

    resolved: bool
    reason: str
    curve: pd.DataFrame
    source: ClassVar[Literal["probe", "mixture"]] = "probe"

    def logsf(self, t: Any) -> Any:
        """log P(unit > t); log P(|unit| > t) for side both, and log P(unit < −t) for left."""
        depth = np.maximum(-self.curve["log_probability"].to_numpy(), 1e-300)
        return -np.exp(self._at(t, np.log(depth)))

    def sf(self, t: Any) -> Any:
        return np.exp(self.logsf(t))

    def se(self, t: Any) -> Any:
        """The error of `logsf`: the scatter of independent runs, and the bias that may remain."""
        return self._at(t, self.curve["se"].to_numpy())

    def isf(self, p: Any) -> Any:
        """The t at which `sf` is p."""
        p = np.asarray(p, float)
        if np.any((p < 0) | (p > 1)):
            raise ValueError(f"A probability must lie between 0 and 1, got {p}.")
        depth = np.maximum(-self.curve["log_probability"].to_numpy(), 1e-300)
        with np.errstate(divide="ignore"):
            wanted = np.log(-np.log(p))
        return np.exp(_between(wanted, np.log(depth), np.log(self.curve["value"].to_numpy())))

    @property
    def depth(self) -> float:
        """−log of the least probability that it reaches."""
        return -self.curve["log_probability"].to_numpy().min(initial=0)

    def tail_curve(self) -> TailCurve | None:
        """The curve's points, as the plots take them."""
        value, log_probability, _ = self.curve.to_numpy().T
        return TailCurve(self.source, np.log(value), -log_probability) if len(value) else None

    def _at(self, t: Any, column: np.ndarray) -> Any:
        values = self.curve["value"].to_numpy()
        t = np.asarray(t, float)
        # Next to nothing lies between 0 and the first point.
        t = np.where(t < 0, np.nan, np.maximum(t, values[0] if len(values) else 1))
        return _between(np.log(t), np.log(values), column)

    def __repr__(self) -> str:
        return f"SurvivalProbe(resolved={self.resolved}, reason={self.reason!r})"


def _between(x: np.ndarray, known_x: np.ndarray, known_y: np.ndarray) -> Any:
    if not len(known_x):
        return np.full(np.shape(x), np.nan)[()]
    return np.interp(x, known_x, known_y, left=np.nan, right=np.nan)


def survival_below(
    ascent: Ascent, down_to: float, effort: float, tick: Tick
) -> tuple[SurvivalProbe, np.ndarray]:
    """The curve, and the ascent's heights as its chains find them on their way back down."""
    unit, rng = ascent.chains.unit, ascent.chains.rng
    if ascent.hidden_by_gate:
        return without_curve(HIDDEN_BY_GATE), ascent.heights
    if _has_atoms(unit, rng):
        return without_curve(_ATOMS), ascent.heights
    try:
        if ascent.without_moments:
            unit = Unit(unit.placement, unit.side, _typical_height(unit, rng))
            ascent = climb(unit, rng, 1, tick)
        if ascent.without_moments or not len(ascent.k):
            return without_curve("The unit overflows too soon. Use plain draws."), ascent.heights
        population = Population(unit, rng, effort, tick)
        up = population.ascend(-math.log(down_to))
        lowest = ascent.k[ascent.k <= max(up.k[-1], 1)][-1]
        seeds, returned = descend(ascent, lowest, tick)
        down = population.descend(up.k, seeds, lowest)
    except NoStart as error:
        return without_curve(str(error)), ascent.heights
    return _reconciled(up, down, unit.knee, down_to), returned


def _has_atoms(unit: Unit, rng: np.random.Generator) -> bool:
    """The chains follow a density, so they would leave an atom and never come back."""
    if unit.placement.gaussian:
        return False
    count = int(np.clip(_VALUES_FOR_ATOMS // unit.size, 8, 4096))
    return bool(np.any((ordered := np.sort(unit.draw(rng, count), axis=0))[1:] == ordered[:-1]))


def _typical_height(unit: Unit, rng: np.random.Generator) -> float:
    heights = np.concatenate([unit.at(unit.draw(rng, 8)).height for _ in range(32)])
    live = heights[np.isfinite(heights)]
    return float(np.median(live)) if len(live) else 0.0


def _reconciled(up: Levels, down: Levels, knee: float | None, down_to: float) -> SurvivalProbe:
    """The mean of both directions. Particles lag behind the tilt, so their gap shows the bias."""
    prior = up.heights[0][np.isfinite(up.heights[0])]
    medians = np.maximum.accumulate([np.median(heights) for heights in up.heights[1:]])
    levels = np.arange(len(medians))
    fine = np.interp(np.arange(0, levels[-1], 1 / _POINTS_PER_LEVEL), levels, medians)
    marks = np.union1d([prior.min() - 1, *np.quantile(prior, np.linspace(0.002, 0.98, 50))], fine)
    (rising, rising_se), (falling, falling_se) = up.log_survival(marks), down.log_survival(marks)
    with np.errstate(invalid="ignore"):
        log_probability = (rising + falling) / 2
        se = np.sqrt(rising_se**2 + falling_se**2 + (rising - falling) ** 2) / 2
        trusted = np.logical_and.accumulate(se < _ERROR_ALLOWED - _SHARE_ALLOWED * log_probability)
    if knee is not None:
        marks = knee + np.exp(marks) + np.log(-np.expm1(-np.exp(marks)))
    curve = pd.DataFrame(np.c_[np.exp(marks), log_probability, se][trusted], columns=_COLUMNS)
    # The ladder goes somewhat beyond its target, where the last levels are short of neighbours.
    past = np.flatnonzero(curve["log_probability"] <= math.log(down_to))
    if len(past):
        reason = f"The runs up and down the ladder agree down to probability {down_to:g}."
        return SurvivalProbe(resolved=True, reason=reason, curve=curve.iloc[: past[0] + 3])
    end = f"1e{curve['log_probability'].iloc[-1] / math.log(10):.0f}" if len(curve) else "1"
    reason = (
        f"The curve ends at probability {end}, where the unit meets its bound or overflows."
        if trusted.all()
        else f"The runs up and down the ladder part below probability {end}. Try effort=10; if "
        "that does not help, one branch of the model takes over from another further out, and "
        "plain draws reach further."
    )
    return SurvivalProbe(
        resolved=False,
        reason=reason,
        curve=curve.iloc[: -2 * _POINTS_PER_LEVEL if trusted.all() else None],
    )


def without_curve(reason: str) -> SurvivalProbe:
    empty = pd.DataFrame(np.empty((0, 3)), columns=_COLUMNS)
    return SurvivalProbe(resolved=False, reason=reason, curve=empty)


def log10_onset(
    survival: SurvivalProbe, beta: float, ascent: Ascent, returned: np.ndarray
) -> float:
    """Where the asymptote begins, if the chains' ways up and down agree on that; else NaN."""
    near = survival.tail_curve()
    if near is None or not 0 < beta < math.inf:
        return math.nan
    up, down = (_extended(near, ascent.k, h).log10_onset(beta) for h in (ascent.heights, returned))
    return -math.sqrt(up * down) if 1 / _ONSETS_AGREE < up / down < _ONSETS_AGREE else math.nan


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
