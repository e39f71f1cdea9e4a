"""What a fit predicts for each row, beside what was observed there."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

import numpy as np
from scipy import special

from bnnprior.analysis.survey.observation import Observation
from bnnprior.analysis.survey.stream import Stream
from bnnprior.analysis.survey.survey import Surveyor
from bnnprior.draws.densities import log_likelihoods
from bnnprior.findings import Finding
from bnnprior.graph.nodes import Node
from bnnprior.inference_data import psis_loo

Basis = Literal["held out", "loo", "training"]
COLUMNS = ["covers_50", "covers_90", "rmse", "accuracy", "claimed_accuracy"]
_ROWS = {"held out": "rows.held_out", "loo": "rows.loo", "training": "rows.training"}
FEWEST_FOR_LOO = 100  # fewer draws leave too few weights in the tail to fit Pareto k
_MOST_UNRELIABLE = 0.05  # of the rows; they can move a coverage by no more than their share


@dataclass(frozen=True, eq=False)
class Forecast:
    """One outcome's predictions. Each array is `(row, output)`.

    Attributes:
        basis: The rows were held out of the fit; or each is predicted as if it had been, by
            importance sampling; or the fit has seen them.
        data: NaN where a value is missing.
        predicted: The predictive mean, or the likeliest class.
        low: With `high`, the ends of the central 90% interval.
        below: The predicted chance of a value below the data's; `up_to` counts that value too.
        confidence: For classes, the probability of the likeliest; the four before it are NaN.
    """

    basis: Basis
    classes: int
    data: np.ndarray
    predicted: np.ndarray
    low: np.ndarray
    high: np.ndarray
    below: np.ndarray
    up_to: np.ndarray
    confidence: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence["Forecast"]) -> "Forecast":
        names = [field.name for field in fields(cls)][2:]
        arrays = (np.concatenate([getattr(part, name) for part in parts]) for name in names)
        return cls(parts[0].basis, parts[0].classes, *arrays)

    def unstandardised(self, centre: Any, scale: Any) -> "Forecast":
        names = ("data", "predicted", "low", "high")
        return replace(
            self, **{n: np.ravel(centre) + np.ravel(scale) * vars(self)[n] for n in names}
        )

    @property
    def is_known(self) -> np.ndarray:
        return ~np.isnan(self.data)

    @property
    def rows(self) -> int:
        return int(self.is_known.any(1).sum())

    @property
    def on_rows(self) -> Finding:
        return Finding(_ROWS[self.basis], count=self.rows)

    def share_below(self, level: float) -> float:
        """The share of the data below their own quantile of this level, which it should equal.

        A count that is that quantile lies below it in part (Czado, Gneiting and Held 2009).
        """
        below, up_to = self.below[self.is_known], self.up_to[self.is_known]
        with np.errstate(all="ignore"):
            part = np.where(up_to > below, (level - below) / (up_to - below), below < level)
        return float(part.clip(0, 1).mean())

    def coverage(self, level: float) -> float:
        return self.share_below((1 + level) / 2) - self.share_below((1 - level) / 2)

    @property
    def figures(self) -> dict[str, float]:
        known = self.is_known
        errors = (self.predicted - self.data)[known]
        if self.classes:
            claimed = float(self.confidence[known].mean())
            return {"accuracy": float(np.mean(errors == 0)), "claimed_accuracy": claimed}
        rmse = math.sqrt(np.mean(errors**2))
        return {"covers_50": self.coverage(0.5), "covers_90": self.coverage(0.9), "rmse": rmse}


def forecasts_of(surveyor: Surveyor, basis: Basis) -> dict[str, Forecast]:
    """For each outcome with data by row. Where `"loo"` is unreliable, the basis is `"training"`."""
    subject, found = surveyor.subject, {}
    terms = log_likelihoods(subject.graph) if basis == "loo" else {}
    for outcome in subject.outcomes:
        observation = Observation(outcome, subject)
        is_plain = observation.has_noise and not observation.is_censored
        if is_plain and observation.data is not None and not np.isnan(observation.data).all():
            forecaster = _Forecaster(surveyor, observation, terms.get(outcome.name))
            if forecaster.has_rows:
                found[outcome.name] = forecaster.forecast(basis)
    return {name: each for name, each in found.items() if each.rows}


class _Forecaster:
    def __init__(self, surveyor: Surveyor, observation: Observation, term: Node | None) -> None:
        self.surveyor, self.observation, self.term = surveyor, observation, term
        self.outcome = outcome = observation.outcome
        nodes = filter(None, [outcome.drawn, outcome.expected, term])
        self.stream = Stream(surveyor.subject, nodes, surveyor.stream.rows)
        self.has_rows = self.stream.axes[outcome.drawn] is not None

    def forecast(self, basis: Basis) -> Forecast:
        draws, rows = self.surveyor.draws, len(self.stream.rows)
        weights = self._without_each_row() if basis == "loo" else None
        if weights is None:
            weights = np.full((draws, rows), 1 / draws)
            basis = "training" if basis == "loo" else basis
        data = self._data()
        if self.outcome.classes:
            return self._of_classes(basis, data, weights)
        drawn = self.observation.turned(self._all(self.outcome.drawn))
        expected = self._all(self.outcome.expected) if self.outcome.expected else drawn
        weights = np.broadcast_to(weights[..., None], drawn.shape)
        low, high = np.quantile(drawn, [0.05, 0.95], 0, method="inverted_cdf", weights=weights)
        below, up_to = (np.sum(weights * chosen, 0) for chosen in (drawn < data, drawn <= data))
        predicted = np.sum(weights * self.observation.turned(expected), 0)
        return Forecast(basis, 0, data, predicted, low, high, below, up_to, data * np.nan)

    def _of_classes(self, basis: Basis, data: np.ndarray, weights: np.ndarray) -> Forecast:
        classes, node = self.outcome.classes, self.outcome.expected
        assert node is not None
        shares: Any = 0
        for at, chunk in self.stream.run(self.surveyor.draws, self.surveyor.seed):
            shares += np.einsum("dr,dru->ru", weights[at], self.stream.by_row(node, chunk[node]))
        shares = shares.reshape(len(data), -1, classes)
        if self.outcome.law.event_dim:  # one-hot
            data = data.reshape(shares.shape) @ np.arange(classes)
        none = data * np.nan
        return Forecast(
            basis, classes, data, shares.argmax(-1), none, none, none, none, shares.max(-1)
        )

    def _data(self) -> np.ndarray:
        data: Any = self.observation.data
        chosen = data.take(self.stream.rows, self.stream.axes[self.outcome.drawn])
        return self.stream.by_row(self.outcome.drawn, chosen[None])[0]

    def _all(self, node: Node) -> np.ndarray:
        chunks = self.stream.run(self.surveyor.draws, self.surveyor.seed)
        return np.concatenate([self.stream.by_row(node, chunk[node]) for _, chunk in chunks])

    def _without_each_row(self) -> np.ndarray | None:
        """The draws' weights, as `(draw, row)`; None if they would be unreliable."""
        stored, draws = self.surveyor.subject.stored, self.surveyor.draws
        if not (stored and self.term) or self.stream.axes[self.term] is None:
            return None
        terms = np.nansum(self._all(self.term), -1)
        by_chain = terms.reshape(stored.chains, draws // stored.chains, -1)
        if draws < FEWEST_FOR_LOO or not np.isfinite(terms).all():
            return None
        if not np.ptp(by_chain, axis=1).any(-1).all():  # a chain never moved
            return None
        _, pareto_k, limit = psis_loo(by_chain)
        if np.mean(~(pareto_k <= limit)) > _MOST_UNRELIABLE:
            return None
        weights = np.minimum(special.softmax(-terms, 0), draws**-0.5)  # Ionides (2008)
        return weights / weights.sum(0)
