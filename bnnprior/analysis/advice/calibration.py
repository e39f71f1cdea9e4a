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
_MATTERS = {"below the median": 0.15, "covers_50": 0.1, "covers_90": 0.05, "accuracy": 0.05}
_WITHOUT_DISPERSION = (dist.Poisson, dist.BinomialLogits, dist.BinomialProbs)


def on_calibration(outcome: Outcome, forecast: Forecast, is_guide: bool) -> Problem | None:
    """A fit flatters the rows that it has seen, so on those only too much sureness counts."""
    found = _of_classes(forecast) if forecast.classes else _of_numbers(outcome, forecast)
    if found is None:
        return None
    way, figures, remedy = found
    is_too_sure = way in ("narrow", "overconfident")
    if forecast.basis == "training" and not (is_too_sure or way == "shifted"):
        return None
    figure = Finding(f"calibration.{way}", outcome.name, rows=forecast.on_rows, **figures)
    remedies = [
        Finding(remedy),
        *([Finding("recalibrate.guide")] if is_guide and is_too_sure else []),
    ]
    return Problem("miscalibrated", figure, (*remedies,), is_of_scale=False)


def _of_numbers(outcome: Outcome, forecast: Forecast) -> tuple[str, dict[str, float], str] | None:
    figures = forecast.figures | {"below": forecast.share_below(0.5)}
    half = _way_off(figures["covers_50"], 0.5, forecast.rows, _MATTERS["covers_50"])
    most = _way_off(figures["covers_90"], 0.9, forecast.rows, _MATTERS["covers_90"])
    is_shifted = _way_off(figures["below"], 0.5, forecast.rows, _MATTERS["below the median"])
    if half > 0 and figures["covers_90"] < 0.9 + _MATTERS["covers_90"]:
        return "uneven", figures, "recalibrate.uneven"
    if is_shifted and half <= 0:
        return "shifted", figures, "recalibrate.shifted"
    if not (way := most or half):
        return None
    name = "wide" if way > 0 else "narrow"
    if isinstance(outcome.law, _WITHOUT_DISPERSION):
        return name, figures, f"recalibrate.{name}_counts"
    if not outcome.has_learned_noise:
        return name, figures, "recalibrate.learn_the_noise"
    return name, figures, f"recalibrate.{name}"


def _way_off(share: float, level: float, rows: int, matters: float) -> int:
    """1 if the share is clearly above the level, −1 if clearly below, and otherwise 0."""
    least, most = stats.binom.interval(1 - _CHANCE, rows, level)
    return int(share > max(most / rows, level + matters)) - int(
        share < min(least / rows, level - matters)
    )


def _of_classes(forecast: Forecast) -> tuple[str, dict[str, float], str] | None:
    figures, confidence = forecast.figures, forecast.confidence[forecast.is_known]
    gap = figures["claimed_accuracy"] - figures["accuracy"]
    # One more row's worth, since a few mistakes are far from Gaussian.
    error = math.sqrt((np.mean(confidence * (1 - confidence)) + 1 / forecast.rows) / forecast.rows)
    if not abs(gap) > max(stats.norm.isf(_CHANCE / 2) * error, _MATTERS["accuracy"]):
        return None
    way = "overconfident" if gap > 0 else "underconfident"
    return way, figures, f"recalibrate.{way}"
