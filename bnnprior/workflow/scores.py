"""How well fits predict: leave-one-out and held-out log densities, side by side."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bnnprior.analysis.advice.problems import Problem
from bnnprior.analysis.results import PosteriorReport
from bnnprior.analysis.survey import forecasts
from bnnprior.analysis.survey.forecasts import FEWEST_FOR_LOO, Forecast
from bnnprior.analysis.survey.held_out import Observed
from bnnprior.findings import Finding, first_line
from bnnprior.inference_data import psis_loo

_HOLD_OUT = Finding("score.hold_out")
_OF_DENSITY = ("", "_se", "_gap", "_gap_se")
KINDS = ("held_out", "loo")  # the first is the more trusted
COLUMNS = [
    *(f"loo{part}" for part in _OF_DENSITY),
    *["pareto_k", "high_k"],
    *(f"held_out{part}" for part in _OF_DENSITY),
    *forecasts.COLUMNS,
    "warnings",
]


class Mean(NamedTuple):
    """A mean with its standard error, which has so many degrees of freedom."""

    value: float
    error: float
    freedom: float


class Score(NamedTuple):
    """Each observation's log density, and the data that they are of.

    Attributes:
        groups: A number for each. Those that share one count as one in the error.
        sampling_error: That of their mean, from the sampler alone.
        splits: Each one's split, if whole splits may be off together.
    """

    densities: np.ndarray
    observed: Observed
    groups: np.ndarray | None = None
    sampling_error: float = 0.0
    splits: np.ndarray | None = None

    @property
    def mean(self) -> Mean:
        """Its error is the largest that any of its groupings shows."""
        groups = np.arange(len(self.densities)) if self.groups is None else self.groups
        means = [_grouped(self.densities, groups)]
        if self.splits is not None and self.splits.max() > 1:
            means.append(_grouped(self.densities, self.splits))
        widest = max(means, key=lambda mean: mean.error)
        return widest._replace(error=math.hypot(widest.error, self.sampling_error))

    def gap_to(self, other: "Score") -> Mean:
        """Its mean less the other's, paired by observation."""
        error = 0.0 if other is self else math.hypot(self.sampling_error, other.sampling_error)
        with np.errstate(invalid="ignore"):
            return self._replace(
                densities=self.densities - other.densities, sampling_error=error
            ).mean


@dataclass(frozen=True)
class Scorecard:
    """All that is known of how well one candidate predicts.

    Attributes:
        pareto: The largest Pareto k of its `loo`, and how many are too high.
        complexity: Its latent values, and then how often its prior was made from y.
        failure: The error that stopped it.
    """

    loo: Score | None = None
    held_out: Score | None = None
    pareto: tuple[float, float] = (math.nan, math.nan)
    doubts: list[Finding] = field(default_factory=list)
    has_mixed: bool = True
    complexity: tuple[int, int] = (0, 0)
    forecasts: dict[str, Forecast] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    failure: str | None = None

    @classmethod
    def of_failure(cls, error: Exception) -> "Scorecard":
        cause = first_line(error) or type(error).__name__
        return cls(doubts=[Finding("score.failed", cause=cause)], failure=cause)

    @classmethod
    def of(cls, posterior: PosteriorReport) -> "Scorecard":
        fit = posterior.fit
        if fit.other_model:
            return cls(doubts=[Finding("score.none", cause=fit.other_model)])
        (loo, pareto, doubts), unseen = _loo(posterior), None
        if at := fit.held_out:
            groups = np.where(at.rows < 0, -1 - np.arange(len(at.rows)), at.rows)
            unseen = Score(at.densities, at.observed, groups, at.sampling_error)
            doubts = [doubt for doubt in doubts if doubt != _HOLD_OUT]
            doubts += filter(None, [at.doubt])
        doubts += (note for note in fit.notes if note.code == "fit.no_held_out")
        if fit.predictions_mixed and any(each.code == "not_mixed" for each in fit.problems):
            doubts.append(Finding("score.not_mixed"))
        size = posterior.latent_values, 0
        return cls(loo, unseen, pareto, doubts, fit.predictions_mixed, size, fit.forecasts)


def scores(cards: Mapping[Any, Scorecard]) -> pd.DataFrame:
    table = pd.DataFrame(index=pd.Index(list(cards), name="name"), columns=COLUMNS, dtype=float)
    doubts = {name: [*card.doubts] for name, card in cards.items()}
    for name, card in cards.items():
        figures = next((each.figures for each in card.forecasts.values()), {})
        figures |= dict(zip(["pareto_k", "high_k"], card.pareto, strict=True))
        table.loc[name, [*figures]] = [*figures.values()]
        doubts[name] += [] if card.has_mixed else [Finding("score.not_mixed")]
    for kind in KINDS[::-1]:
        if not (found := of_kind(cards, kind)):
            continue
        best = max(found.values(), key=lambda score: np.nan_to_num(score.mean.value, nan=-np.inf))
        unlike = why_unlike([*found.values()], kind)
        for name, score in found.items():
            table.loc[name, [kind, f"{kind}_se"]] = score.mean[:2]
            if unlike:
                doubts[name].append(unlike)
            else:
                table.loc[name, [f"{kind}_gap", f"{kind}_gap_se"]] = score.gap_to(best)[:2]
    return table.assign(warnings=[" ".join(map(str, doubts[name])) for name in cards])


def of_kind(cards: Mapping[Any, Scorecard], kind: str) -> dict[Any, Score]:
    return {name: score for name, card in cards.items() if (score := getattr(card, kind))}


def why_unlike(found: Sequence[Score], kind: str) -> Finding | None:
    return next(filter(None, (_difference(each, found[0], kind) for each in found)), None)


def _loo(posterior: PosteriorReport) -> tuple[Score | None, tuple[float, float], list[Finding]]:
    """The leave-one-out score, the largest Pareto k with the count of high ones, and doubts."""
    unknown = math.nan, math.nan
    if posterior.is_guide or posterior.is_tempered:
        kind = "a guide" if posterior.is_guide else "tempered"
        return None, unknown, [Finding("score.not_plain", kind=kind), _HOLD_OUT]
    pointwise = posterior.pointwise
    if pointwise is None:
        return None, unknown, [Finding("score.no_data")]
    if isinstance(pointwise, Finding):
        return None, unknown, [pointwise, _HOLD_OUT]
    values = pointwise.values()
    if values.shape[-1] == 1 < len(pointwise.observed.data):
        return None, unknown, [Finding("score.not_by_row"), _HOLD_OUT]
    if values[..., :1].size < FEWEST_FOR_LOO or not np.isfinite(values).all():
        return None, unknown, [Finding("score.few_draws", draws=FEWEST_FOR_LOO)]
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


def _grouped(values: np.ndarray, groups: np.ndarray) -> Mean:
    """The mean, with an error that allows any dependence within a group."""
    mean, numbers = float(values.mean()), np.unique(groups, return_inverse=True)[1]
    if not numbers.any() or not np.isfinite(values).all():
        return Mean(mean, math.nan, 0)
    sums = np.bincount(numbers, values - mean)
    return Mean(mean, math.sqrt(len(sums) * sums.var(ddof=1)) / len(values), len(sums) - 1)
