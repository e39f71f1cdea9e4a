"""Whether a fit is as sure as it should be, and what to change if it is not."""

import math

import numpy as np
import numpyro.distributions as dist
from scipy import stats

from bnnprior.analysis.advice.problems import Problem
from bnnprior.analysis.survey.forecasts import Forecast
from bnnprior.findings import Finding
from bnnprior.graph.outcomes import Outcome

# A figure must be off by more than chance allows, and by enough to matter.
_CHANCE = 0.001
_OF_SIDE, _OF_HALF, _OF_MOST, _OF_ACCURACY = 0.15, 0.1, 0.05, 0.05

_WIDE, _NARROW = "calibration.wide", "calibration.narrow"
_UNEVEN, _SHIFTED = "calibration.uneven", "calibration.shifted"
_OVERCONFIDENT, _UNDERCONFIDENT = "calibration.overconfident", "calibration.underconfident"
_TOO_SURE, _TOO_UNSURE = (_NARROW, _OVERCONFIDENT), (_WIDE, _UNEVEN, _UNDERCONFIDENT)
_REMEDIES = {
    _WIDE: "recalibrate.wide",
    _NARROW: "recalibrate.narrow",
    _UNEVEN: "recalibrate.uneven",
    _SHIFTED: "recalibrate.shifted",
    _OVERCONFIDENT: "recalibrate.overconfident",
    _UNDERCONFIDENT: "recalibrate.underconfident",
}
_FOR_COUNTS = {_WIDE: "recalibrate.wide_counts", _NARROW: "recalibrate.narrow_counts"}
_WITHOUT_DISPERSION = (dist.Poisson, dist.BinomialLogits, dist.BinomialProbs)


def on_calibration(outcome: Outcome, forecast: Forecast, is_guide: bool) -> Problem | None:
    """A fit flatters the rows that it has seen, so on those too little sureness does not count."""
    way = _way_of_classes(forecast) if forecast.classes else _way_of_numbers(forecast, outcome)
    if way is None:
        return None
    if forecast.basis == "training" and way in _TOO_UNSURE:
        return None
    remedies = [Finding(_remedy(way, outcome))]
    if is_guide and way in _TOO_SURE:
        remedies.append(Finding("recalibrate.guide"))
    if is_guide and way == _UNDERCONFIDENT:
        remedies.insert(0, Finding("recalibrate.underfit"))
    figure = Finding(way, outcome.name, rows=forecast.on_rows, shown=_shown(way, forecast))
    return Problem("miscalibrated", figure, (*remedies,), is_of_scale=False)


def _shown(way: str, forecast: Forecast) -> Finding:
    if way == _SHIFTED:
        return Finding("shown.side", below=forecast.share_below(0.5))
    if not forecast.classes:
        return Finding("shown.coverage", half=forecast.coverage(0.5), most=forecast.coverage(0.9))
    figures = forecast.figures
    return Finding("shown.accuracy", claimed=figures["claimed_accuracy"], right=figures["accuracy"])


def _remedy(way: str, outcome: Outcome) -> str:
    if way in _FOR_COUNTS and isinstance(outcome.law, _WITHOUT_DISPERSION):
        return _FOR_COUNTS[way]
    if way == _UNEVEN and not isinstance(outcome.law, dist.Normal):
        return "recalibrate.by_row"
    is_of_noise = way in _FOR_COUNTS and not outcome.has_learned_noise
    return "recalibrate.learn_the_noise" if is_of_noise else _REMEDIES[way]


def _way_of_numbers(forecast: Forecast, outcome: Outcome) -> str | None:
    half, most = (
        _way_off(forecast.coverage(level), level, forecast.rows, matters)
        for level, matters in [(0.5, _OF_HALF), (0.9, _OF_MOST)]
    )
    if most < 0 and isinstance(outcome.law, _WITHOUT_DISPERSION):  # such counts are skewed too
        return _NARROW
    if half > 0 and forecast.coverage(0.9) < 0.9 + _OF_MOST:
        return _UNEVEN
    if half <= 0 and _way_off(forecast.share_below(0.5), 0.5, forecast.rows, _OF_SIDE):
        return _SHIFTED
    return {1: _WIDE, 0: None, -1: _NARROW}[most or half]


def _way_off(share: float, level: float, rows: int, matters: float) -> int:
    """1 if the share is clearly above the level, −1 if clearly below, and otherwise 0."""
    least, most = stats.binom.interval(1 - _CHANCE, rows, level)
    return int(share > max(most / rows, level + matters)) - int(
        share < min(least / rows, level - matters)
    )


def _way_of_classes(forecast: Forecast) -> str | None:
    figures, confidence = forecast.figures, forecast.confidence[forecast.is_known]
    gap = figures["claimed_accuracy"] - figures["accuracy"]
    # One more row's worth, since a few mistakes are far from Gaussian.
    error = math.sqrt((np.mean(confidence * (1 - confidence)) + 1 / forecast.rows) / forecast.rows)
    if not abs(gap) > max(stats.norm.isf(_CHANCE / 2) * error, _OF_ACCURACY):
        return None
    return _OVERCONFIDENT if gap > 0 else _UNDERCONFIDENT
