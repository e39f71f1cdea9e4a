"""From findings to advice. Where there is y, a scale is a fault only if the data mind it."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from bnnprior.analysis.advice.inputs import with_raw_inputs
from bnnprior.analysis.advice.layers import on_layers
from bnnprior.analysis.advice.outcomes import conflicts, on_outcomes
from bnnprior.analysis.advice.problems import Problem
from bnnprior.analysis.evidence.result import Evidence, Mending
from bnnprior.analysis.survey.subject import Subject
from bnnprior.analysis.survey.survey import Survey
from bnnprior.findings import Finding
from bnnprior.graph.rewrites.knobs import FACTOR, SHIFT, by_site

# docs/advice.md gives the reasons.
_CLEAR_NATS = 5.0
_UNPROMPTED_GAIN = 0.1  # per row, for advice where no figure is out of the ordinary


class Mended(NamedTuple):
    """The survey of the prior that `tune` would return, and a function for its length scales."""

    mending: Mending
    survey: Survey
    length_scale: Callable[[str], float]


def clear_mending(evidence: Evidence | None) -> Mending | None:
    """The one that `tune` would make, if it gains enough to be advised."""
    if evidence is None or evidence.mending is None:
        return None
    is_clear = evidence.mending.gain * evidence.rows >= _CLEAR_NATS
    return evidence.mending if is_clear else None


def by_convention(subject: Subject, survey: Survey, is_tuned: bool = False) -> list[Problem]:
    """What is wrong with a prior without y."""
    clause = Finding("tuning.remains" if is_tuned else "tuning.convention")
    return [
        each.with_tuning(clause) if each.is_of_scale else each
        for each in with_raw_inputs(subject, survey, _shown_by(subject, survey))
    ]


def by_evidence(
    subject: Subject, survey: Survey, evidence: Evidence, mended: Mended | None
) -> list[Problem]:
    """What is wrong with a prior, as far as its data mind."""
    found, ruled_out = _shown_by(subject, survey), {each.kind for each in conflicts(survey)}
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
    problems = []
    for each in with_raw_inputs(subject, survey, gaining + standing):
        is_level = each.code == "off_centre" and each.site in survey.predictions
        if is_level and not moves_a_bias:
            each = each._replace(remedies=(Finding("remedy.centre_a_bias"), *each.remedies))
        if mended and each.kind in kinds:
            gain = mended.mending.gain
            each = each.with_tuning(Finding("tuning.gains", gain=gain), gain)
        elif each.is_of_scale and not is_level:
            each = each.with_tuning(Finding("tuning.unproved"))
        problems.append(each)
    return problems


def _shown_by(subject: Subject, survey: Survey) -> list[Problem]:
    found = [*on_layers(subject, survey), *on_outcomes(subject, survey)]
    judged = {each.kind for each in found}
    judged_whole = _beyond_tuning(found)
    return found + [
        each
        for each in conflicts(survey)
        if each.kind not in judged and each.site not in judged_whole
    ]


def _beyond_tuning(found: list[Problem]) -> set[str]:
    """The outcomes with a fault that must be mended first, such as a fixed noise."""
    faults = ("bad_data", "too_wide", "too_narrow")
    return {each.site for each in found if each.code in faults and not each.is_of_scale}


def _mended(
    subject: Subject, survey: Survey, found: list[Problem], mended: Mended
) -> Iterator[Problem]:
    """The problems that the best prior is free of, and its main change if none of them names it."""
    remaining = _shown_by(subject, mended.survey)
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
        main = main._replace(remedies=(Finding("remedy.learn_the_noise"),))
    said = {"too_wide" if each.code == "overconfident" else each.code for each in gone}
    is_prompted = gone or any(each.code == main.code for each in found)
    if main.code not in said and (is_prompted or mended.mending.gain >= _UNPROMPTED_GAIN):
        yield main


def _is_alike(first: Problem, second: Problem, survey: Survey) -> bool:
    """A problem of layers stands for all of them."""
    return first.site == second.site or first.site in survey.layers.index


def _main_change(survey: Survey, mended: Mended) -> Problem:
    settings, (kind, ratio, own_priors) = mended.mending.settings, mended.mending.cause
    site = next(iter(mended.mending.by_site))
    if kind == "level":
        moves = [_move(name, by) for name, by in by_site(settings, SHIFT).items()]
        return Problem("off_centre", Finding("favoured.level", site, moves=moves))
    if kind == "noise":
        name, by = next(each for each in by_site(settings, FACTOR).items() if each[0] in own_priors)
        return Problem("off_centre", Finding("favoured.noise", name, outcome=site, by=by))
    if kind == "size":
        code = "too_narrow" if ratio > 1 else "too_wide"
        return Problem(code, Finding("favoured.size", site, ratio=ratio))
    figure = Finding("favoured.faster" if ratio > 1 else "favoured.slower", site)
    old, new = survey.predictive.loc[site, "length_scale"], mended.length_scale(site)
    if np.isfinite([old, new]).all() and (old > new) == (ratio > 1):
        figure = Finding("favoured.length_scale", site, change=figure, old=old, new=new)
    return Problem("too_smooth" if ratio > 1 else "too_rough", figure)


def _move(site: str, shifts: np.ndarray) -> Finding:
    least, most = np.min(shifts), np.max(shifts)
    if least == most:
        return Finding("favoured.move", site, by=least)
    return Finding("favoured.moves", site, least=least, most=most)
