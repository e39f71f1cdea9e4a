"""The numbers that a modeller acts on, each from the best source that can give it, or NaN."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import stats

from bnnprior.analysis.mixing import VISIBLE_PROBABILITY
from bnnprior.analysis.probes import Probed
from bnnprior.analysis.results import Answers, SiteResult
from bnnprior.arguments import Side
from bnnprior.curve import DEVIATIONS, RARE
from bnnprior.estimators.estimate import MIN_DRAWS, Estimator, TailEstimate
from bnnprior.findings import Finding
from bnnprior.graph.model import Target
from bnnprior.graph.rewrites.sites import NORMAL
from bnnprior.graph.variances import fixed_variance
from bnnprior.priors.tail import Tail
from bnnprior.tails.chains.survival import SurvivalProbe
from bnnprior.tails.exact.chain import Chain, ChainLayer, Draw, OutOfScope
from bnnprior.tails.exact.laws import ExactLaw, law_of
from bnnprior.tails.exact.moments import moments_of
from bnnprior.tails.measurement import TailProbe

_ENOUGH = 100  # exceedances, for the draws to give a probability or a quantile
_HANDOVER = 1000  # the moments take this many largest values from the probe's curve instead
_FEW, _SHARE_OF_FEW = 10, 0.1  # a moment is not known if so few values make so much of it
_LARGEST_MOMENT_ERROR = 0.5
_UNSEEN = 1.5  # a moment this much larger by the curve rests on values that the draws missed
_FEWEST_BEYOND, _SLACK = 30, 0.2  # draws, and in log P
OUTWARD = {"both": np.abs, "right": np.positive, "left": np.negative}


class ClosedForm(NamedTuple):
    """A unit's exact law, and its exact variance and kurtosis, where it has them."""

    law: ExactLaw | None = None
    moments: tuple[float, float] | None = None

    @classmethod
    def of(cls, chain: Chain | OutOfScope) -> "ClosedForm":
        law = moments = None
        if isinstance(chain, Chain):
            with suppress(OutOfScope):
                law = law_of(chain)
            with suppress(OutOfScope):
                moments = moments_of(chain)
        return cls(law, moments)

    @classmethod
    def if_gaussian(cls, target: Target) -> "ClosedForm | None":
        """Any first layer is one, if its weights and its bias are."""
        size = fixed_variance(target)
        if not (size and np.finfo(float).tiny < size < math.inf):
            return None
        return cls.of(Chain(np.sqrt([size]), (ChainLayer(1, (1, 1), Draw(NORMAL)),)))


def before_data(
    tail: Tail, probed: Probed, closed: ClosedForm, values: np.ndarray, estimate: TailEstimate
) -> SiteResult:
    """All that is said of a site under the prior, from its `(draw, unit)` values too."""
    (probe, survival, onset), side = probed, estimate.side
    if closed.law is not None:
        exact, answers = closed.law.tail_curve(tail.beta, side), exact_answers(closed.law, side)
        return SiteResult(tail, probe, estimate, answers, exact, exact.log10_onset(tail.beta))
    if survival and is_contradicted(survival, OUTWARD[side](values[:, 0])):
        survival, onset = None, math.nan
    beta = probe.beta if probe.resolved else tail.beta
    answers = measured_answers(values, side, probe, survival, closed.moments, not beta > 0)
    answers = answers._replace(tail_index=tail.tail_index or math.nan)
    return SiteResult(
        tail, probe, estimate, answers, survival.tail_curve() if survival else None, onset
    )


def exact_answers(law: ExactLaw, side: Side) -> Answers:
    tails = 2 if side == "both" else 1
    far, rare = law.sf(DEVIATIONS * law.std()), law.isf(RARE / tails)
    return Answers(law.kurtosis(), tails * far, rare, law.atom)


def is_contradicted(survival: SurvivalProbe, outward: np.ndarray) -> bool:
    """Whether these independent draws contradict the survival curve."""
    if len(outward) <= _FEWEST_BEYOND:
        return False
    counts = np.geomspace(_FEWEST_BEYOND, max(len(outward) / 10, _FEWEST_BEYOND), 5).astype(int)
    levels = np.sort(outward)[-counts - 1]
    beyond = np.maximum(np.sum(outward[:, None] > levels, axis=0), 1)
    gaps = np.abs(survival.logsf(levels) - np.log(beyond / len(outward)))
    allowed = _SLACK + 5 * np.hypot(survival.se(levels), beyond**-0.5)
    return bool(np.any((gaps > allowed) & (2 * beyond > counts)))


def measured_answers(
    values: np.ndarray,
    side: Side,
    probe: TailProbe,
    survival: SurvivalProbe | None,
    moments: tuple[float, float] | None,
    powerlike: bool,
) -> Answers:
    """A site's answers, from draws `(draw, unit)` where they reach, and from the probe beyond.

    Args:
        moments: The exact variance and kurtosis, if known.
        powerlike: Whether the tail may be a power law, whose moments no sample can vouch for.
    """
    if not np.isfinite(values).all():
        return Answers()
    p_zero = float(np.mean(values == 0))
    if not np.ptp(values):
        return Answers(p_zero=p_zero)
    scale = np.abs(values).max()  # powers of heavy-tailed values overflow
    beyond = OUTWARD[side]
    if moments is not None:
        mean, deviation, kurtosis = 0.0, math.sqrt(moments[0]), moments[1]
    else:
        mean, curve = values.mean(), survival if side == "both" else None
        second, fourth = _central(values / scale, scale, curve, powerlike)
        deviation, kurtosis = scale * math.sqrt(second), fourth / second / second
    outward, far = beyond(values), float(beyond(mean)) + DEVIATIONS * deviation
    return Answers(
        kurtosis=kurtosis,
        p_beyond_10_sd=_chance(outward, far, probe.bound, survival)
        if math.isfinite(far)
        else math.nan,
        one_in_a_million=_rare_value(outward, probe.bound, survival),
        p_zero=p_zero,
        visible_index=_visible_index(outward) if powerlike else math.nan,
    )


def _visible_index(outward: np.ndarray) -> float:
    """Hill's estimate from the largest thousandth, or from enough draws if that is fewer."""
    count = max(outward.size // 1000, _ENOUGH * outward.shape[1])
    top = np.partition(outward, -min(count, outward.size), axis=None)[-count:]
    if outward.size < 10 * count or not 0 < top.min() < top.max():
        return math.nan
    return float(1 / np.mean(np.log(top / top.min())))


def _chance(
    outward: np.ndarray, level: float, bound: float, survival: SurvivalProbe | None
) -> float:
    passed = outward > level
    if passed.any(axis=1).sum() >= _ENOUGH:
        return float(passed.mean())
    if level > 1.001 * bound:
        return 0.0
    return math.nan if survival is None else float(survival.sf(level))


def _rare_value(outward: np.ndarray, bound: float, survival: SurvivalProbe | None) -> float:
    drawn = float(np.quantile(outward, 1 - max(RARE, min(_ENOUGH / len(outward), 1))))
    if len(outward) * RARE >= _ENOUGH:
        return drawn
    if drawn > 0.999 * bound:  # a saturated unit
        return bound
    return math.nan if survival is None else float(survival.isf(RARE))


def _central(
    scaled: np.ndarray, scale: float, curve: SurvivalProbe | None, powerlike: bool
) -> Iterator[float]:
    """The second and fourth central moments. A sample alone would understate them."""
    mean, share = scaled.mean(), min(_HANDOVER / len(scaled), 0.05)
    cut = float(np.quantile(np.abs(scaled), 1 - share, overwrite_input=True)) if curve else math.inf
    powers, in_bulk = scaled - mean, np.clip(scaled, -cut, cut) - mean
    for order in 2, 4:
        terms = np.square(powers, out=powers) @ np.full(powers.shape[1], 1 / powers.shape[1])
        far, trusted = _beyond(cut, mean, scale, order, curve) if curve else (math.nan, False)
        whole = float(np.square(in_bulk, out=in_bulk).mean() + share * far)
        settled = not powerlike and np.sort(terms)[-_FEW:].sum() < _SHARE_OF_FEW * terms.sum()
        if settled and not whole > _UNSEEN * terms.mean():
            yield float(terms.mean())
        else:
            yield whole if trusted else math.nan


def _beyond(
    cut: float, mean: float, scale: float, order: int, curve: SurvivalProbe
) -> tuple[float, bool]:
    """What a value beyond the cut adds to the moment, and whether the curve holds all of that."""
    if cut <= abs(mean) or np.isnan(curve.logsf(cut * scale)):
        return math.nan, False
    # ∫ order · d^order · P(distance > d) d log d beyond the cut, with P matched to the draws there.
    end = curve.curve["value"].iloc[-1]
    distance = np.geomspace(cut - abs(mean), end / scale - abs(mean), 4000)
    t = np.minimum((distance + abs(mean)) * scale, end)
    log_terms = order * np.log(distance) + curve.logsf(t) - curve.logsf(t[0])
    peak = log_terms.argmax()
    if log_terms[peak] > 600:
        return math.inf, False
    far = order * np.trapezoid(np.exp(log_terms), np.log(distance))
    converged = log_terms[-1] < log_terms[peak] - 5
    return float(far), converged and curve.se(t[peak]) <= _LARGEST_MOMENT_ERROR


def about_the_median(
    values: np.ndarray, estimator: Estimator, refusal: Finding | None = None
) -> tuple[TailEstimate, Answers]:
    """The estimate and the answers of one unit's draws, measured from their median."""
    finite, median = np.isfinite(values).all(), float(np.median(values))
    centre = median if finite else 0.0
    scale = np.abs(values).max() or 1  # powers of heavy-tailed values overflow
    sd = float(scale * np.std(values / scale)) if finite else math.nan
    if refusal or len(values) < MIN_DRAWS:
        refused = TailEstimate(
            draws=len(values),
            centre=centre,
            warnings=(str(refusal),) if refusal else (),
            side=estimator.side,
            visible_probability=VISIBLE_PROBABILITY,
        )
        return refused, Answers(median=median, sd=sd)
    kurtosis = stats.kurtosis(values / scale, fisher=False) if sd > 1e-9 * scale else math.nan
    estimator = replace(estimator, centre=centre, visible_probability=VISIBLE_PROBABILITY)
    return estimator(values[:, None]), Answers(float(kurtosis), median=median, sd=sd)
