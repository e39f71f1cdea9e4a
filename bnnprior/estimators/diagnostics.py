"""Reasons to distrust an estimate, in words."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from bnnprior.estimators.sample import TailSample
from bnnprior.estimators.thresholds import MIN_EXCEEDANCES, Rung, choose

_LARGEST_BETA = 100
_LOG_NORMAL_EVIDENCE = 6.6  # the 1% point of χ²₁, for a one-sided error of 0.5%


def not_weibull(rungs: Sequence[Rung]) -> str | None:
    """Why no β describes this tail, from the generalized gamma ladder; None if one may."""
    chosen = choose(rungs)
    if np.isnan(chosen.beta) and chosen.effective_exceedances < 10 * MIN_EXCEEDANCES:
        return "These draws cannot tell a Weibull tail from a power law. Draw more."
    if not chosen.beta > 0:
        return (
            "The tail does not look Weibull: it is as heavy as a log-normal or a power law "
            "(Student-t, say), which have no β above 0."
        )
    runs_away = any(
        10 < lower.beta < higher.beta and lower.differs_from(higher, errors=4, share=0.5)
        for lower, higher in combinations(rungs, 2)
    )
    if chosen.beta > _LARGEST_BETA or runs_away or (chosen.fit and chosen.fit.ends_abruptly):
        return "The tail does not look Weibull: it ends as if the values were bounded."
    return None


def shape_doubts(rungs: Sequence[Rung]) -> list[str]:
    """Doubts about the Weibull shape, from the generalized gamma ladder."""
    chosen, lowest = choose(rungs), rungs[0]
    doubts = []
    gain = chosen.fit.gain_over_log_normal if chosen.fit else np.inf
    if gain * chosen.effective_exceedances < _LOG_NORMAL_EVIDENCE:
        doubts.append(
            "The tail may not be Weibull: these draws cannot tell it from a log-normal or a "
            "power law. Draw more."
        )
    drifted = [
        rung
        for rung in rungs
        if lowest.differs_from(rung, errors=3.5 if rung is chosen else 4.5, share=0.1)
    ]
    if drifted:
        trend = "heavier" if drifted[0].beta < lowest.beta else "lighter"
        doubts.append(
            f"The tail does not look Weibull yet: it gets {trend} as the threshold rises, so "
            "the limiting β may lie outside the interval."
        )
    return doubts


def sample_doubts(sample: TailSample, chosen: Rung) -> list[str]:
    """Doubts that come from dependent or rounded draws."""
    doubts = []
    if chosen.effective_exceedances < min(MIN_EXCEEDANCES, chosen.exceedances / 3):
        needed = MIN_EXCEEDANCES / chosen.effective_exceedances
        doubts.append(
            f"The draws depend on each other: {chosen.exceedances:,} exceedances count as "
            f"{chosen.effective_exceedances:,.0f}, and a fit needs {MIN_EXCEEDANCES}. "
            f"Draw at least {np.ceil(needed):.0f} times as many, and do not sort them."
        )
    elif sample.design_effect(sample.bins_for(sample.positive / 2)) > sample.size / 500 + 3:
        doubts.append(
            "The draws are so strongly autocorrelated that the interval may be too narrow. "
            "Run longer chains."
        )
    bins = sample.bins_for(chosen.exceedances)
    if sample.counts[: bins + 1].max() > 0.02 * chosen.exceedances + 20:
        doubts.append(
            "Many draws share one value (rounded, discrete or stuck), which biases the fit. "
            "Use draws at full precision."
        )
    return doubts
