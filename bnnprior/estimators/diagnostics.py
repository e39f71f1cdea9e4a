"""Reasons to distrust an estimate, in words."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from bnnprior.estimators.sample import TailSample, decades, local_slopes
from bnnprior.estimators.thresholds import MIN_EXCEEDANCES, Rung, choose

_LARGEST_BETA = 100
_LOG_NORMAL_EVIDENCE = 6.6  # the 1% point of χ²₁, for a one-sided error of 0.5%
_SLOPE_FACTOR = 2  # the noisiest local slope is good to 13%, so this is five standard errors
# The last values may come in one cluster and so give no slope. But if a fit expects e values
# beyond a point, r are found there with probability at most e / r, however they depend.
_LAST_RANKS, _FEWEST_EXPECTED = np.array([1, 10]), np.array([1e-5, 0.1])


def not_weibull(levels: Sequence[Rung]) -> str | None:
    """Why no β describes this tail, from the generalized gamma ladder; None if one may."""
    chosen = choose(levels)
    if not chosen.beta > 0 and levels[0].effective_exceedances < 10 * MIN_EXCEEDANCES:
        return "These draws cannot tell a Weibull tail from a power law. Draw more."
    if not chosen.beta > 0:
        return (
            "The tail does not look Weibull: it is as heavy as a log-normal or a power law "
            "(Student-t, say), which have no β above 0. A mixture of scales can look the same."
        )
    runs_away = any(
        10 < lower.beta < higher.beta and lower.differs_from(higher, errors=4, share=0.5)
        for lower, higher in combinations(levels, 2)
    )
    if chosen.beta > _LARGEST_BETA or runs_away or (chosen.fit and chosen.fit.ends_abruptly):
        return "The tail does not look Weibull: it ends as if the values were bounded."
    return None


def contradiction(sample: TailSample, fitted: Rung, levels: Sequence[Rung]) -> str | None:
    """Why the local slopes rule out this generalized gamma fit; None if they do not."""
    if _misses_slopes(sample, fitted) or _leaps_from_slopes(sample, fitted, levels):
        return (
            "The tail does not look Weibull: its local slopes contradict the fit, as when there "
            "are outliers or several scales. Only the visible slope describes it."
        )
    return None


def shape_doubts(levels: Sequence[Rung]) -> list[str]:
    """Doubts about the Weibull shape, from the generalized gamma ladder."""
    chosen = choose(levels)
    doubts = []
    if _may_be_log_normal(chosen):
        doubts.append(
            "The tail may not be Weibull: these draws cannot tell it from a log-normal or a "
            "power law. Draw more."
        )
    if drifted := _drifted(levels):
        trend = "heavier" if drifted[0].beta < levels[0].beta else "lighter"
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


def _misses_slopes(sample: TailSample, fitted: Rung) -> bool:
    """Whether the fitted law has other slopes than the very values that it was fitted to."""
    if fitted.fit is None:
        return False
    ranks = decades(sample)
    ranks = ranks[ranks <= fitted.exceedances]
    expected = np.diff(fitted.fit.log_quantiles(ranks / fitted.exceedances))
    ratios = np.diff(sample.log_quantiles(ranks)) / expected
    reach = fitted.fit.log_quantiles(_FEWEST_EXPECTED / fitted.exceedances)
    return bool(
        np.any((ratios > _SLOPE_FACTOR) | (ratios < 1 / _SLOPE_FACTOR))
        or np.any(sample.log_quantiles(_LAST_RANKS) > reach)
    )


def _leaps_from_slopes(sample: TailSample, fitted: Rung, levels: Sequence[Rung]) -> bool:
    """Whether β lies far from every local slope, with nothing to vouch for the leap.

    A family that holds at every threshold does: a gamma law of shape 100 has slopes above 4.
    """
    ranks = decades(sample)
    slopes = local_slopes(sample, ranks)[ranks[1:] < fitted.exceedances]
    if not slopes.size or (np.isfinite(levels[0].beta) and not _drifted(levels)):
        return False
    # Deep units are nearly log-normal, and their slopes do fall a long way.
    too_low = fitted.beta < slopes.min() / _SLOPE_FACTOR and _may_be_log_normal(fitted)
    return bool(too_low or fitted.beta > _SLOPE_FACTOR * slopes.max())


def _may_be_log_normal(level: Rung) -> bool:
    gain = level.fit.gain_over_log_normal if level.fit else np.inf
    return gain * level.effective_exceedances < _LOG_NORMAL_EVIDENCE


def _drifted(levels: Sequence[Rung]) -> list[Rung]:
    """The levels whose β is not the lowest one's."""
    chosen = choose(levels)
    return [
        level
        for level in levels
        if levels[0].differs_from(level, errors=3.5 if level is chosen else 4.5, share=0.1)
    ]
