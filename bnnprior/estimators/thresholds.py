"""Each method's estimates over a ladder of thresholds, and the choice of one level."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import t as student_t

from bnnprior.estimators.classical import bias_reduced, girard, least_squares, moments
from bnnprior.estimators.generalized_gamma import GeneralizedGammaFit, fit_generalized_gamma
from bnnprior.estimators.sample import BLOCKS, TailSample, jackknife_error

DEFAULT_METHOD = "generalized_gamma"
_THETA_METHODS: dict[str, Callable[[TailSample, int], np.ndarray]] = {
    "girard": girard,
    "least_squares": least_squares,
    "bias_reduced": bias_reduced,
    "moments": moments,
}
METHODS = (DEFAULT_METHOD, *_THETA_METHODS)
MIN_EXCEEDANCES = 100

_SHARES = np.array([0.75, 0.5, 0.25, 0.1, 0.03, 0.01, 0.003, 0.001])
_T_95 = float(student_t.ppf(0.975, BLOCKS - 1))
# Twice the log likelihood ratio that curvature needs before β is identified at all.
_POWER_LAW_EVIDENCE = 12


@dataclass(frozen=True)
class Rung:
    """The estimate at one threshold."""

    exceedances: int
    effective_exceedances: float
    threshold: float
    beta: float
    low: float
    high: float
    replicates: np.ndarray  # of β, laid out as the jackknife counts
    fit: GeneralizedGammaFit | None

    def differs_from(self, other: "Rung", *, errors: float, share: float) -> bool:
        """Whether the two β are both that many standard errors and that share of β apart."""
        gaps = self.replicates - other.replicates
        return bool(abs(gaps[0]) > max(errors * jackknife_error(gaps), share * abs(self.beta)))


def estimate_at(sample: TailSample, method: str, exceedances: float) -> Rung:
    bins = sample.bins_for(exceedances)
    count = int(sample.ranks[bins - 1])
    effective = count / sample.design_effect(bins)
    fit = None
    with np.errstate(all="ignore"):  # a level that fails is NaN, and is passed over
        if method in _THETA_METHODS:
            thetas = _THETA_METHODS[method](sample, bins)
            betas = 1 / thetas if thetas[0] > 0 else np.full_like(thetas, np.nan)
            low, high = 1 / np.maximum(_interval(thetas), 0)[::-1]
        else:
            fit = fit_generalized_gamma(sample, bins)
            identified = fit.gain_over_power_law * effective > _POWER_LAW_EVIDENCE
            betas = fit.betas if identified else np.full_like(fit.betas, np.nan)
            low, high = _interval(betas)
    threshold = float(np.exp(sample.log_threshold(bins)))
    return Rung(count, effective, threshold, float(betas[0]), float(low), float(high), betas, fit)


def ladder(sample: TailSample, method: str) -> list[Rung]:
    """Estimates from the lowest threshold up."""
    counts = _SHARES * sample.positive
    return [estimate_at(sample, method, count) for count in counts[counts >= MIN_EXCEEDANCES]]


def choose(levels: Sequence[Rung]) -> Rung:
    """The lowest threshold whose estimate the next two do not contradict (Lepski's principle).

    Looking further up would let one noisy level overrule all the precise ones below it.
    """
    usable = [level for level in levels if np.isfinite(level.beta)] or [levels[0]]
    return next(
        level
        for i, level in enumerate(usable)
        if not any(level.differs_from(up, errors=3.5, share=0.03) for up in usable[i + 1 : i + 3])
    )


def _interval(replicates: np.ndarray) -> np.ndarray:
    return replicates[0] + _T_95 * jackknife_error(replicates) * np.array([-1, 1])
