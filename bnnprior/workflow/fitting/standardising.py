"""Standardising x and y by the training rows, and giving the results in y's own units."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bnnprior.analysis.survey.forecasts import Forecast
from bnnprior.analysis.survey.held_out import HeldOut
from bnnprior.analysis.survey.subject import Subject
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.model import Graph
from bnnprior.graph.trace import trace_model

Moments = tuple[np.ndarray, np.ndarray]


class Standardiser(NamedTuple):
    """The means and standard deviations of x, and of a y of real numbers.

    Attributes:
        place: The position or the keyword of the argument that is y.
    """

    x: Moments | None = None
    y: Moments | None = None
    place: int | str = 1

    @classmethod
    def of(cls, train: Subject) -> "Standardiser":
        call = train.call
        if call.input is None:
            raise ValueError("standardize needs an array as the model's first argument")
        of_x = cls(_moments(call.input))
        if not all(
            map(np.array_equal, _indices(train.graph), _indices(trace_model(of_x.applied(call))))
        ):
            raise ValueError("Its input holds indices, which standardize would change")
        if not any(outcome.is_real for outcome in train.outcomes):
            return of_x
        data: Any = train.outcomes[0].data
        place = next((at for at, value in _arguments(call).items() if _holds(value, data)), None)
        if place is None or len(train.outcomes) > 1:
            raise ValueError("standardize needs one observed site, whose data are an argument")
        return cls(of_x.x, _moments(data.reshape(np.shape(_arguments(call)[place]))), place)

    def applied(self, call: ModelCall) -> ModelCall:
        if self.x:
            call = call.with_input((call.input - self.x[0]) / self.x[1])
        if not self.y:
            return call
        given = _arguments(call)
        given[self.place] = (np.asarray(given[self.place]) - self.y[0]) / self.y[1]
        args = tuple(given[at] for at in range(len(call.args)))
        return replace(call, args=args, kwargs={name: given[name] for name in call.kwargs})

    def undone(
        self, score: HeldOut, forecasts: dict[str, Forecast], given: ModelCall, unseen: Subject
    ) -> tuple[HeldOut, dict[str, Forecast]]:
        """`unseen` is at the rows of `given`, standardised."""
        if not self.y:
            return score, forecasts
        (centre, scale), y = self.y, np.asarray(_arguments(given)[self.place], float)
        data: Any = unseen.outcomes[0].data
        stretch = np.sum(np.log(scale) * ~np.isnan(data.reshape(y.shape)))
        score = score._replace(
            densities=score.densities - stretch / len(score.densities),
            observed=score.observed._replace(data=y.ravel()),
        )
        return score, {name: each.unstandardised(centre, scale) for name, each in forecasts.items()}


def _arguments(call: ModelCall) -> dict[int | str, Any]:
    return dict([*enumerate(call.args), *call.kwargs.items()])


def _holds(value: Any, data: np.ndarray) -> bool:
    """`data` has NaN where a mask hides it."""
    array, known = np.asarray(value if hasattr(value, "shape") else ()), ~np.isnan(data.ravel())
    return array.size == data.size and np.array_equal(array.ravel()[known], data.ravel()[known])


def _indices(graph: Graph) -> list[np.ndarray]:
    """The fixed positions at which latent values are looked up."""
    look_ups = (node for node in graph.nodes if node.op == "gather" and node.is_random)
    return [node.inputs[1].compact for node in look_ups if not node.inputs[1].is_random]


def _moments(values: np.ndarray) -> Moments:
    """By column of a table, and over all values of anything else, such as images."""
    axis = 0 if values.ndim == 2 else None
    sd = np.nanstd(values, axis)
    return np.nanmean(values, axis), np.where(sd > 0, sd, 1)
