"""How well fits predict: leave-one-out and held-out log densities, side by side."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from bnnprior.inference_data import get_group, group_names, psis_loo
from bnnprior.report.report import Report

_FEWEST_DRAWS = 100  # fewer leave too few weights in the tail to fit Pareto k
_HOLD_OUT = "To score it on other rows, check it on those, with the training data as fit_args."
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
    data: np.ndarray


def scores(reports: Mapping[str, Report]) -> pd.DataFrame:
    """A row for each report with a posterior."""
    fitted = {name: report for name, report in reports.items() if report.posterior}
    table = pd.DataFrame(index=pd.Index(list(fitted), name="name"), columns=COLUMNS, dtype=float)
    found: dict[str, dict[str, Score]] = {"loo": {}, "held_out": {}}
    doubts: dict[str, list[str]] = {}
    for name, report in fitted.items():
        assert report.posterior is not None
        fit = report.posterior.fit
        if fit.doubt:
            doubts[name] = [f"No score, since {fit.doubt}."]
            continue
        score, pareto, doubts[name] = _loo(report)
        if score is not None:
            found["loo"][name], table.loc[name, ["pareto_k", "high_k"]] = score, pareto
        if fit.held_out is not None:
            doubts[name] = [doubt.replace(f" {_HOLD_OUT}", "") for doubt in doubts[name]]
            found["held_out"][name] = Score(fit.held_out.densities, fit.held_out.data)
            doubts[name] += filter(None, [fit.held_out.doubt])
        if any(advice.code == "not_mixed" for advice in fit.advice):
            doubts[name].append("Its chains did not mix, so its scores may be wrong.")
    for kind, of_kind in found.items():
        best = max(of_kind.values(), key=lambda score: score.densities.mean(), default=None)
        is_same = best is not None and all(_has_same_data(each, best) for each in of_kind.values())
        for name, score in of_kind.items():
            table.loc[name, [kind, f"{kind}_se"]] = _mean_and_error(score.densities)
            if best is not None and is_same:
                gaps = score.densities - best.densities
                table.loc[name, [f"{kind}_gap", f"{kind}_gap_se"]] = _mean_and_error(gaps)
            else:
                doubts[name].append(f"The fits' data differ, so their {kind} cannot be compared.")
    return table.assign(warnings=[" ".join(doubts[name]) for name in fitted])


def _loo(report: Report) -> tuple[Score | None, tuple[float, float], list[str]]:
    """With the largest Pareto k and the number of those that are too high."""
    assert report.posterior is not None
    unknown = math.nan, math.nan
    if report.posterior.is_guide or report.posterior.is_tempered:
        law = "a guide" if report.posterior.is_guide else "tempered"
        why = f"No loo: it needs draws of the plain posterior, and this one is {law}. {_HOLD_OUT}"
        return None, unknown, [why]
    if not {"log_likelihood", "observed_data"} <= set(group_names(report.idata)):
        why = "No loo: the report has no log likelihood. It needs the training data; see its notes."
        return None, unknown, [why]
    terms, data = (get_group(report.idata, name) for name in ("log_likelihood", "observed_data"))
    sites = sorted(map(str, set(terms) & set(data)))  # a factor is no observation
    arrays = [terms[site].to_numpy() for site in sites]
    values = np.concatenate([each.reshape(*each.shape[:2], -1) for each in arrays], -1)
    values = values[..., values.any((0, 1))]  # nor is what a mask hides
    varies = np.isfinite(values).all() and np.ptp(values, axis=(0, 1)).any()
    if values[..., :1].size < _FEWEST_DRAWS or not varies:
        why = f"No loo: it needs {_FEWEST_DRAWS} draws whose likelihoods are finite and vary."
        return None, unknown, [why]
    densities, pareto_k, limit = psis_loo(values)
    high, doubts = int(np.sum(~(pareto_k <= limit))), []
    if high:
        doubts.append(
            f"{high:,} of {len(pareto_k):,} observations have a Pareto k above {limit:.2f}, so its "
            f"loo is unreliable. {_HOLD_OUT}"
        )
    observed = np.concatenate([data[site].to_numpy().ravel() for site in sites]).astype(float)
    return Score(densities, observed), (float(pareto_k.max()), high), doubts


def _has_same_data(first: Score, second: Score) -> bool:
    return (
        first.densities.shape == second.densities.shape
        and first.data.shape == second.data.shape
        and np.allclose(first.data, second.data, rtol=1e-6, atol=0, equal_nan=True)
    )


def _mean_and_error(values: np.ndarray) -> tuple[float, float]:
    if len(values) < 2 or not np.isfinite(values).all():
        return float(values.mean()), math.nan
    return float(values.mean()), float(values.std(ddof=1) / math.sqrt(len(values)))
