"""How well fits predict: leave-one-out and held-out log densities, side by side."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from bnnprior.analysis.survey.held_out import Observed
from bnnprior.findings import Finding
from bnnprior.inference_data import psis_loo
from bnnprior.workflow.report import Report

_FEWEST_DRAWS = 100  # fewer leave too few weights in the tail to fit Pareto k
_HOLD_OUT = Finding("score.hold_out")
_OF_DENSITY = ("", "_se", "_gap", "_gap_se")
COLUMNS = [
    *(f"loo{part}" for part in _OF_DENSITY),
    *["pareto_k", "high_k"],
    *(f"held_out{part}" for part in _OF_DENSITY),
    "warnings",
]


class Score(NamedTuple):
    """Each observation's log density, and the data that they are of."""

    densities: np.ndarray
    observed: Observed


def scores(reports: Mapping[str, Report]) -> pd.DataFrame:
    """A row for each report with a posterior."""
    fitted = {name: report for name, report in reports.items() if report.posterior}
    table = pd.DataFrame(index=pd.Index(list(fitted), name="name"), columns=COLUMNS, dtype=float)
    found: dict[str, dict[str, Score]] = {"loo": {}, "held_out": {}}
    doubts: dict[str, list[Finding]] = {}
    for name, report in fitted.items():
        assert report.posterior is not None
        fit = report.posterior.fit
        if fit.other_model:
            doubts[name] = [Finding("score.none", cause=fit.other_model)]
            continue
        score, pareto, doubts[name] = _loo(report)
        if score is not None:
            found["loo"][name], table.loc[name, ["pareto_k", "high_k"]] = score, pareto
        if fit.held_out is not None:
            found["held_out"][name] = Score(fit.held_out.densities, fit.held_out.observed)
            doubts[name] = [doubt for doubt in doubts[name] if doubt != _HOLD_OUT]
            doubts[name] += filter(None, [fit.held_out.doubt])
        doubts[name] += (note for note in fit.notes if note.code == "fit.no_held_out")
        if any(problem.code == "not_mixed" for problem in fit.problems):
            doubts[name].append(Finding("score.not_mixed"))
    for kind, of_kind in found.items():
        if not of_kind:
            continue
        best = max(of_kind.values(), key=lambda score: score.densities.mean())
        differences = (_difference(each, best, kind) for each in of_kind.values())
        unlike = next(filter(None, differences), None)
        for name, score in of_kind.items():
            table.loc[name, [kind, f"{kind}_se"]] = _mean_and_error(score.densities)
            if unlike:
                doubts[name].append(unlike)
            else:
                gaps = score.densities - best.densities
                table.loc[name, [f"{kind}_gap", f"{kind}_gap_se"]] = _mean_and_error(gaps)
    return table.assign(warnings=[" ".join(map(str, doubts[name])) for name in fitted])


def _loo(report: Report) -> tuple[Score | None, tuple[float, float], list[Finding]]:
    """The leave-one-out score, the largest Pareto k with the count of high ones, and doubts."""
    assert report.posterior is not None
    unknown = math.nan, math.nan
    if report.posterior.is_guide or report.posterior.is_tempered:
        kind = "a guide" if report.posterior.is_guide else "tempered"
        return None, unknown, [Finding("score.not_plain", kind=kind), _HOLD_OUT]
    pointwise = report.posterior.pointwise
    if pointwise is None:
        return None, unknown, [Finding("score.no_data")]
    if isinstance(pointwise, Finding):
        return None, unknown, [pointwise, _HOLD_OUT]
    values = pointwise.values()
    if values.shape[-1] == 1 < len(pointwise.observed.data):
        return None, unknown, [Finding("score.not_by_row"), _HOLD_OUT]
    if values[..., :1].size < _FEWEST_DRAWS or not np.isfinite(values).all():
        return None, unknown, [Finding("score.few_draws", draws=_FEWEST_DRAWS)]
    if not np.ptp(values, axis=1).any(-1).all():
        return None, unknown, [Finding("score.stuck")]
    densities, pareto_k, limit = psis_loo(values)
    high, doubts = int(np.sum(~(pareto_k <= limit))), []
    if high:
        doubts += [Finding("score.high_k", high=high, total=len(pareto_k), limit=limit), _HOLD_OUT]
    if pointwise.is_thinned:
        doubts.append(Finding("score.thinned", draws=values[..., 0].size))
    return Score(densities, pointwise.observed), (float(pareto_k.max()), high), doubts


def _difference(first: Score, second: Score, kind: str) -> Finding | None:
    """Why two scores cannot be set against each other."""
    ours, theirs = first.observed.data, second.observed.data
    is_same = first.densities.shape == second.densities.shape and ours.shape == theirs.shape
    if not (is_same and np.allclose(ours, theirs, rtol=1e-6, atol=0, equal_nan=True)):
        return Finding("score.other_data", kind=kind)
    if first.observed.discrete != second.observed.discrete:
        return Finding("score.other_measure", kind=kind)
    return None


def _mean_and_error(values: np.ndarray) -> tuple[float, float]:
    if len(values) < 2 or not np.isfinite(values).all():
        return float(values.mean()), math.nan
    return float(values.mean()), float(values.std(ddof=1) / math.sqrt(len(values)))
