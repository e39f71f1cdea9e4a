"""Tuning to the highest evidence."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from bnnprior.analysis.advice.judging import by_evidence
from bnnprior.analysis.analysis import Analysis
from bnnprior.analysis.blanks import blank_survey, reasons_in
from bnnprior.analysis.evidence.result import Evidence
from bnnprior.analysis.survey.subject import Subject
from bnnprior.analysis.survey.survey import Survey, Tally, sampling_error
from bnnprior.graph.trace import trace_model
from bnnprior.workflow.tuning.tuned import Rescaling, Tuned, table_of

_DRAWS = 500
_SHOWN = ["evidence", "spread_ratio", "confidence", "base_rate", "length_scale"]
_HAS_SEEN_Y = (
    "The tuned prior has seen y. Judge its fit on rows that tune did not get: loo on these rows "
    "would flatter it."
)
_WITHIN_ERROR = "No change of scale raises the evidence by more than its error."
_WAY_OUT = "bp.tune(model, x, y, targets={}) gives each layer scale 1, by convention."


def to_the_evidence(first: Analysis, per_input: bool, tick: Callable[[], Any]) -> Tuned:
    draws = first.request.draws or _DRAWS
    analysis = first.asked(
        draws=draws, with_new_inputs=True, with_evidence=True, per_input=per_input, tick=tick
    )
    subject, call, evidence = analysis.subject, analysis.call, analysis.evidence or Evidence()
    before = after = blank_survey(analysis.survey, reasons_in(subject))
    tallies, mending = analysis.tallies, evidence.mending
    if mending:
        tallies, after = analysis.mended(mending)
    problems = by_evidence(subject, after, evidence, None) if mending else analysis.problems()
    rescaling = Rescaling.of(mending.settings if mending else {}, subject.graph)
    model = rescaling.applied(call.model)
    rows = dict(_rows(subject, before, after, tallies, mending.gain_se if mending else math.nan))
    verdict = _HAS_SEEN_Y if mending else _WAY_OUT if evidence.why_not else _WITHIN_ERROR
    notes = [*map(str, after.on_evidence), verdict, f"{after.basis}."]
    graph = trace_model(replace(subject.call, model=rescaling.applied(subject.call.model)))
    return Tuned(
        model,
        rescaling.factors,
        table_of(rows),
        rescaling.code(graph),
        [problem.advice for problem in problems],
        tuple(notes),
        rescaling.shifts,
        mending.gain if mending else 0.0,
        has_seen_y=True,
    )


def _rows(
    subject: Subject, before: Survey, after: Survey, tallies: dict[str, Tally], gain_se: float
) -> Iterator[tuple[tuple[str, str], tuple[float, ...]]]:
    """Each layer's scale, and the main figures of each outcome."""
    for name in subject.layers:
        old, new = (each.layers.loc[name, "scale"] for each in (before, after))
        if not math.isnan(new):
            yield (name, "scale"), (math.nan, old, new, sampling_error(tallies[name], "scale"))
    for name in before.predictive.index:
        for column in _SHOWN:
            old, new = (each.predictive.loc[name, column] for each in (before, after))
            error = gain_se if column == "evidence" else math.nan
            if column in subject.columns.get(name, ()):
                error = sampling_error(tallies[name], column)
            if not math.isnan(new):
                yield (name, column), (math.nan, old, new, error)
