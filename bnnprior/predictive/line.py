"""Functions drawn from the prior or the posterior, along a straight line through the inputs."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bnnprior.graph.handlers import WholePlates
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.model import Graph
from bnnprior.graph.nodes import Node
from bnnprior.graph.trace import trace_model
from bnnprior.predictive.stream import Stream
from bnnprior.predictive.subject import Subject

POINTS = 251  # a prime, so that its axis can be told from a layer's
_FEWEST_ROWS, _MOST_ROWS, _FUNCTIONS, _BEYOND = 10, 500, 20, 0.25
_MOST_WORK, _FEWEST_POINTS, _FEWEST_FUNCTIONS = 3e8, 26, 10


@dataclass(frozen=True, eq=False)
class Line:
    """Attributes:
    label: What `values`, of shape `(function, position)`, are of.
    inputs: Where some of the inputs lie along the line; `data` has their observed values.
    """

    label: str
    positions: np.ndarray
    values: np.ndarray
    inputs: np.ndarray
    data: np.ndarray | None
    is_the_input: bool  # with one feature, a position is that feature's value

    @property
    def is_thinned(self) -> bool:
        return self.values.size < _FUNCTIONS * POINTS


@dataclass(frozen=True, eq=False)
class TracedLine:
    """The model at inputs along the direction in which the data varies most."""

    call: ModelCall
    graph: Graph
    positions: np.ndarray
    rows: np.ndarray
    inputs: np.ndarray

    @classmethod
    def of(cls, call: ModelCall, total: int) -> "TracedLine | None":
        """None for a few rows, and for whole numbers, which may be labels."""
        x = call.input
        if x is None or x.dtype.kind != "f" or x.shape[:1] != (total,) or total < _FEWEST_ROWS:
            return None
        rows = np.unique(np.linspace(0, len(x) - 1, _MOST_ROWS).astype(int))
        with suppress(Exception):  # the model may work on its own batch only
            table = x[rows].reshape(len(rows), -1)
            centre, direction = np.zeros(1), np.ones(1)
            if table.shape[1] > 1:
                centre = table.mean(0)
                direction = np.linalg.svd(table - centre, full_matrices=False)[2][0]
                direction *= np.sign(direction[np.abs(direction).argmax()])
            inputs = (table - centre) @ direction
            margin = _BEYOND * np.ptp(inputs)
            positions = np.linspace(inputs.min() - margin, inputs.max() + margin, POINTS)
            points = (centre + positions[:, None] * direction).reshape(POINTS, *x.shape[1:])
            along = call.at_rows(np.arange(POINTS) % total, total).with_input(points)
            along = along.under(WholePlates)
            return cls(along, trace_model(along), positions, rows, inputs)
        return None

    def draw(
        self, data: Subject, seed: Any, fit: Callable[[Subject], Subject] | None = None
    ) -> Line | None:
        """Of the first outcome without its noise, or else of the last site's first unit."""
        subject, x = Subject(self.call, self.graph), self.call.input
        subject = fit(subject) if fit else subject
        outcome = next((each for each in subject.outcomes if each.expected), None)
        label, node, unit = subject.sites[-1].name, subject.sites[-1].node, 0
        if outcome and outcome.expected:
            node, unit = outcome.expected, int(outcome.classes == 2)
            label = (
                f"P({outcome.name} = {unit})"
                if outcome.classes
                else f"{outcome.name}, without its noise"
            )
        elif not subject.is_proper(node):
            return None
        stream = Stream(subject, [node], np.arange(subject.rows))
        if subject.rows != POINTS or stream.axes[node] is None or x is None:
            return None
        stream = _thinned(subject, stream, node)
        count = int(np.clip(_MOST_WORK / stream.price.work, _FEWEST_FUNCTIONS, _FUNCTIONS))
        chunks = stream.run(count, seed, most=count)
        values = np.concatenate(
            [stream.by_row(node, chunk[node])[..., unit] for _, chunk in chunks]
        )
        line = Line(label, self.positions[stream.rows], values, self.inputs, None, x[0].size == 1)
        own = next((each for each in data.outcomes if outcome and each.name == outcome.name), None)
        if own is None or own.data is None or own.classes or own.data.shape[:1] != (data.rows,):
            return line
        return replace(line, data=own.data.reshape(data.rows, -1)[self.rows, 0])


def _thinned(subject: Subject, stream: Stream, node: Node) -> Stream:
    """At fewer points, if all would take long and fewer are cheaper."""
    points = max(int(POINTS * _MOST_WORK / _FUNCTIONS / stream.price.work), _FEWEST_POINTS)
    if points >= POINTS:
        return stream
    fewer = Stream(subject, [node], np.linspace(0, POINTS - 1, points).round().astype(int))
    return fewer if 2 * fewer.price.work < stream.price.work else stream
