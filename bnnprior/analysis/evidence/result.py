"""The evidence for a prior as it was written, and for the best one that `tune` can make of it."""

import math
from collections.abc import Callable, Container
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bnnprior.analysis.evidence.causes import Cause, cause_of
from bnnprior.analysis.evidence.coordinates import PER_INPUT
from bnnprior.analysis.evidence.roles import has_data
from bnnprior.analysis.evidence.search import NATS_FOR_A_CHANGE, Peak, Search
from bnnprior.analysis.evidence.surface import Surface
from bnnprior.analysis.evidence.terms import NoEvidence
from bnnprior.analysis.survey.subject import Subject
from bnnprior.analysis.threads import one_blas_thread
from bnnprior.findings import first_line
from bnnprior.graph.rewrites.knobs import FACTOR, SHIFT, Knob, Shapes
from bnnprior.precision import float64

_ERRORS = 2


@dataclass(frozen=True)
class Mending:
    """A change of the priors that raises the evidence by more than its error.

    Attributes:
        gain: The rise per row; `gain_se` is its error from the draws of the hidden weights.
        by_site: The evidence per row afterwards.
        knobs: All that it might have set, so that one program serves the model at any scales.
    """

    settings: dict[Knob, Any]
    gain: float
    gain_se: float
    by_site: dict[str, float]
    cause: Cause
    knobs: Shapes


@dataclass(frozen=True)
class Evidence:
    """A prior's evidence, and any rescaling that raises it.

    Attributes:
        by_site: The log marginal likelihood of each observed site's data, per row.
        rows: How many it rests on.
        lacks_a_bias: The level of the data is off, and no intercept can move to it.
        why_not: Where there is none, the reason.
    """

    by_site: dict[str, float] = field(default_factory=dict)
    rows: int = 0
    mending: Mending | None = None
    lacks_a_bias: bool = False
    why_not: str | None = None


def evidence_of(
    subject: Subject,
    seed: Any,
    per_input: bool = False,
    tick: Callable[[], Any] = lambda: None,
    kept: Container[str] = (),
) -> Evidence | None:
    """None if the model was given no data. The priors of the sites that are `kept` stay."""
    if not has_data(subject):
        return None
    if any(subject.fault_in(each) and not each.has_gaps for each in subject.outcomes):
        return Evidence(why_not="the data are faulty")
    try:
        with float64(), one_blas_thread(), np.errstate(all="ignore"):
            return _found(Search(Surface(subject, seed, per_input, kept), tick))
    except NoEvidence as error:
        return Evidence(why_not=str(error))
    except Exception as error:  # a user's density need have no second derivative
        cause = first_line(error) or type(error).__name__
        return Evidence(why_not=f"it could not be computed for this model: {cause}")


def _found(search: Search) -> Evidence:
    surface, rows = search.surface, search.surface.kind.rows
    written = search.settled(surface.rest)
    if not math.isfinite(before := search.log_evidence(written)):
        raise NoEvidence("the prior's predictions overflow")
    lacks_a_bias = search.is_off_level and not surface.roles.intercepts
    as_written = Evidence(_by_site(search, written, before), rows, lacks_a_bias=lacks_a_bias)
    point = _rounded(search, search.highest(written).point)
    knobs = _changed(search, point)
    if not knobs:
        return as_written
    best = search.settled(point)
    after = search.log_evidence(best)
    everything = np.ones(len(point), bool)
    by_draw = surface.height(point, everything).by_draw
    by_draw = by_draw - surface.height(written.point, everything).by_draw
    error = math.sqrt(len(by_draw)) * float(by_draw.std())
    if not after - before > NATS_FOR_A_CHANGE * len(knobs) + _ERRORS * error:
        return as_written
    coordinates = surface.coordinates
    settings = {
        knob: coordinates.setting(point, knob) for knob in coordinates.of_kind(FACTOR, SHIFT)
    }
    mending = Mending(
        {knob: settings[knob] for knob in knobs},
        (after - before) / rows,
        error / rows,
        _by_site(search, best, after),
        cause_of(search, written, best),
        {knob: np.shape(value) for knob, value in settings.items()},
    )
    return replace(as_written, mending=mending)


def _changed(search: Search, point: np.ndarray) -> list[Knob]:
    coordinates = search.coordinates
    moved = (
        k for k in coordinates.of_kind(FACTOR, PER_INPUT, SHIFT) if coordinates.part(point, k).any()
    )
    return [*dict.fromkeys(knob if knob.kind == SHIFT else Knob(knob.site) for knob in moved)]


def _rounded(search: Search, point: np.ndarray) -> np.ndarray:
    """Shifts to a hundredth of the data's scatter, so that they can be written down."""
    shifts = search.coordinates.mask(search.coordinates.of_kind(SHIFT))
    grain = 10 ** np.floor(np.log10(search.units) - 2)
    return np.where(shifts, np.round(point / grain) * grain, point)


def _by_site(search: Search, peak: Peak, whole: float) -> dict[str, float]:
    surface = search.surface
    if len(sites := list(surface.roles.terms)) == 1:
        return {sites[0]: whole / surface.kind.rows}
    found = {}
    for name in sites:
        alone = surface.likelihood.of_site(name)
        if rows := surface.rows_with_data(alone):
            found[name] = search.log_evidence(search.settled(peak.point, alone), alone) / rows
    return found
