"""From findings to advice. Where there is y, a scale is a fault only if the data mind it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bnnprior.analysis.advice.inputs import with_raw_inputs
from bnnprior.analysis.advice.layers import on_layers
from bnnprior.analysis.advice.outcomes import conflicts, on_outcomes
from bnnprior.analysis.advice.problems import Advice, Finding, listed
from bnnprior.analysis.evidence.result import Evidence, Mending
from bnnprior.analysis.survey.subject import Subject
from bnnprior.analysis.survey.survey import Survey
from bnnprior.graph.rewrites.knobs import FACTOR, SHIFT, by_site

# docs/advice.md gives the reasons.
_CLEAR_NATS = 5.0
_UNPROMPTED_GAIN = 0.1  # per row, for advice where no figure is out of the ordinary
_CONVENTION = (
    "this goes by a convention, and some data do well with such a prior: pass y to find out. "
    "bp.tune(model, x) gives each layer scale 1."
)
_REMAINS = "it remains after tuning, so change the priors behind it yourself, as with bp.rescaled."
_UNPROVED = (
    "bp.tune(model, x, y, targets={}) gives each layer scale 1. There is no evidence to tune by, "
    "so see on held-out rows whether that predicts better."
)
_GAINS = (
    "bp.tune(model, x, y) rescales the priors to mend it, which raises the evidence by {gain:.3g} "
    "a row."
)
_FIXED_NOISE = "A fixed noise that is too small looks the same, so first give the noise a prior."
_CENTRE = "Give the output a bias whose prior is centred on the data."


class Mended(NamedTuple):
    """The survey of the prior that `tune` would return."""

    mending: Mending
    survey: Survey


def clear_mending(evidence: Evidence | None) -> Mending | None:
    """The one that `tune` would make, if it gains enough to be advised."""
    if evidence is None or evidence.mending is None:
        return None
    is_clear = evidence.mending.gain * evidence.rows >= _CLEAR_NATS
    return evidence.mending if is_clear else None


def by_convention(subject: Subject, survey: Survey, is_tuned: bool = False) -> list[Advice]:
    """The advice on a prior without y."""
    clause = _REMAINS if is_tuned else _CONVENTION
    return [
        each.advice(clause if each.by_hand else clause[0].upper() + clause[1:])
        if each.is_of_scale
        else each.advice()
        for each in with_raw_inputs(subject, survey, _findings(subject, survey))
    ]


def by_evidence(
    subject: Subject, survey: Survey, evidence: Evidence, mended: Mended | None
) -> list[Advice]:
    """The advice on a prior with y."""
    found, ruled_out = _findings(subject, survey), {each.kind for each in conflicts(survey)}
    if evidence.lacks_a_bias:
        ruled_out |= {("off_centre", site) for site in evidence.by_site}
    gaining = [*_mended(subject, survey, found, mended)] if mended else []
    kinds = {each.kind for each in gaining}
    standing = [
        each
        for each in found
        if each.kind not in kinds
        if not each.is_of_scale
        or (each.kind in ruled_out and (evidence.why_not or each.code == "off_centre"))
    ]
    moves_a_bias = mended is not None and bool(by_site(mended.mending.settings, SHIFT))
    advice = []
    for each in with_raw_inputs(subject, survey, gaining + standing):
        is_level = each.code == "off_centre" and each.site in survey.predictions
        if is_level and not moves_a_bias:
            each = each._replace(by_hand=" ".join(filter(None, [_CENTRE, each.by_hand])))
        if mended and each.kind in kinds:
            gain = mended.mending.gain
            advice.append(each.advice(_GAINS.format(gain=gain), gain))
        else:
            advice.append(each.advice(_UNPROVED if each.is_of_scale and not is_level else None))
    return advice


def _findings(subject: Subject, survey: Survey) -> list[Finding]:
    found = [*on_layers(subject, survey), *on_outcomes(subject, survey)]
    judged = {each.kind for each in found}
    judged_whole = _beyond_tuning(found)
    return found + [
        each
        for each in conflicts(survey)
        if each.kind not in judged and each.site not in judged_whole
    ]


def _beyond_tuning(found: list[Finding]) -> set[str]:
    """The outcomes with a fault that must be mended first, such as a fixed noise."""
    faults = ("bad_data", "too_wide", "too_narrow")
    return {each.site for each in found if each.code in faults and not each.is_of_scale}


def _mended(
    subject: Subject, survey: Survey, found: list[Finding], mended: Mended
) -> Iterator[Finding]:
    """The findings that the best prior is free of, and its main change if none of them names it."""
    remaining = _findings(subject, mended.survey)
    gone = [
        each
        for each in found
        if each.is_of_scale
        if not any(
            each.code == other.code and _is_alike(each, other, survey) for other in remaining
        )
    ]
    yield from gone
    main = _main_change(survey, mended)
    if main.code == "too_narrow" and not by_site(mended.mending.settings, SHIFT):
        # Without a bias to move, weights are widened only to reach the level.
        main = next((each for each in found if each.kind == ("off_centre", main.site)), main)
    if main.site in _beyond_tuning(found):
        return
    outcome = next((each for each in subject.outcomes if each.name == main.site), None)
    has_fixed_noise = outcome and outcome.is_real and not outcome.has_learned_noise
    if has_fixed_noise and main.code in ("too_narrow", "too_smooth"):
        main = main._replace(by_hand=_FIXED_NOISE)
    said = {"too_wide" if each.code == "overconfident" else each.code for each in gone}
    is_prompted = gone or any(each.code == main.code for each in found)
    if main.code not in said and (is_prompted or mended.mending.gain >= _UNPROMPTED_GAIN):
        yield main


def _is_alike(first: Finding, second: Finding, survey: Survey) -> bool:
    """A finding on layers stands for all of them."""
    return first.site == second.site or first.site in survey.layers.index


def _main_change(survey: Survey, mended: Mended) -> Finding:
    settings, (kind, ratio, own_priors) = mended.mending.settings, mended.mending.cause
    site = next(iter(mended.mending.by_site))
    favour = f"The data of {site} favour"
    if kind == "level":
        moves = [f"{name} moved by {_span(by)}" for name, by in by_site(settings, SHIFT).items()]
        return Finding("off_centre", site, f"{favour} another level, with {listed(moves)}.")
    if kind == "noise":
        name, by = next(each for each in by_site(settings, FACTOR).items() if each[0] in own_priors)
        return Finding("off_centre", name, f"{favour} a prior for {name} stretched by {by:.3g}.")
    if kind == "size":
        code = "too_narrow" if ratio > 1 else "too_wide"
        figure = f"{favour} {ratio:.3g} times the spread that the prior gives the network's output."
        return Finding(code, site, figure)
    code, how = ("too_smooth", "faster") if ratio > 1 else ("too_rough", "more slowly")
    figure = f"{favour} functions that change {how} from one input to the next."
    old, new = (each.predictive.loc[site, "length_scale"] for each in (survey, mended.survey))
    if np.isfinite([old, new]).all() and (old > new) == (ratio > 1):
        figure += f" Their length scale is {new:.3g} standard deviations, the prior's {old:.3g}."
    return Finding(code, site, figure)


def _span(values: np.ndarray) -> str:
    low, high = np.min(values), np.max(values)
    return f"{low:.3g}" if low == high else f"{low:.3g} to {high:.3g}"
