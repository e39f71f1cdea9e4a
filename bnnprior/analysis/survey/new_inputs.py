"""The model traced at inputs of our own: along a line through the data, and in steps from them."""

from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bnnprior.analysis.survey.subject import Subject
from bnnprior.draws.source import Source
from bnnprior.graph.handlers import WholePlates
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.nodes import Node
from bnnprior.graph.rewrites.batches import with_statistics_of

POINTS, ANCHORS = 251, 40  # on the line, and inputs that the steps start from
STEPS = np.geomspace(0.001, 200, 17)  # in the inputs' standard deviations
_SIZES = (971, 977)  # primes that hold them all, so that their axis can be told from a layer's
_FEWEST_ROWS, _MOST_ROWS, _BEYOND = 10, 500, 0.25


@dataclass(frozen=True, eq=False)
class NewInputs:
    """One trace serves both. The line comes first, then the anchors, then each of their steps.

    Attributes:
        positions: Those of the line's points, along the direction in which the data vary most.
        rows: Some rows of the data; `inputs` has their positions along the line.
    """

    call: ModelCall
    prior: Source
    positions: np.ndarray
    rows: np.ndarray
    inputs: np.ndarray

    @classmethod
    def of(cls, call: ModelCall, total: int, prior: Source) -> "NewInputs | None":
        """None for a few rows, and for whole numbers, which may be labels."""
        x = call.input
        if x is None or x.dtype.kind != "f" or x.shape[:1] != (total,) or total < _FEWEST_ROWS:
            return None
        rows = np.unique(np.linspace(0, len(x) - 1, _MOST_ROWS).astype(int))
        with suppress(Exception):  # the model may work on its own batch only
            table = x[rows].reshape(len(rows), -1)
            positions, inputs, line = _line_through(table)
            anchors, steps = _steps_from(table)
            size = next(size for size in _SIZES if size != total)
            points = np.resize(np.concatenate([line, steps]), (size, *x.shape[1:]))
            beside = np.r_[np.arange(POINTS) % total, np.resize(rows[anchors], size - POINTS)]
            moved = call.at_rows(beside, total).with_input(points).under(WholePlates)
            prior.graph(moved)
            return cls(moved, prior, positions, rows, inputs)
        return None

    @cached_property
    def subject(self) -> Subject:
        return Subject(self.call, self.prior)

    def as_at_the_data(
        self, own: Subject, node: Node, data: Subject, twin: Node
    ) -> tuple[Subject, Node]:
        """A node of the model at these inputs, with the batch statistics of its `twin`."""
        anchors: Any = self.call.input
        anchors = anchors[POINTS : POINTS + ANCHORS]
        graph = with_statistics_of(own.graph.only({"": node}), twin, _places_of(anchors, data))
        changed = copy(own)
        changed.graph = graph
        return changed, graph.outputs[""]


def _places_of(anchors: np.ndarray, data: Subject) -> tuple[np.ndarray, np.ndarray]:
    """Where the anchors lie among the new inputs, and in the data."""
    x: Any = data.call.input
    table, wanted = x.reshape(len(x), -1), anchors.reshape(len(anchors), -1)
    direction = np.random.default_rng(0).normal(size=table.shape[1])  # a row's fingerprint
    prints = table @ direction
    nearest = np.array([np.abs(prints - each).argmin() for each in wanted @ direction])
    found = np.flatnonzero((table[nearest] == wanted).all(1))
    return POINTS + found, nearest[found]


def _line_through(table: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The positions of its points and of the rows, and the points."""
    centre, direction = np.zeros(1), np.ones(1)
    if table.shape[1] > 1:
        centre = table.mean(0)
        direction = np.linalg.svd(table - centre, full_matrices=False)[2][0]
        direction *= np.sign(direction[np.abs(direction).argmax()])
    inputs = (table - centre) @ direction
    margin = _BEYOND * np.ptp(inputs)
    positions = np.linspace(inputs.min() - margin, inputs.max() + margin, POINTS)
    return positions, inputs, centre + positions[:, None] * direction


def _steps_from(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Some rows; and those followed by each of their steps, along a random direction for each."""
    rng, deviations = np.random.default_rng(0), table.std(0)
    anchors = np.resize(rng.permutation(len(table)), ANCHORS)
    directions = rng.normal(size=(ANCHORS, len(deviations))) * (deviations > 0)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True).clip(1e-300)
    points = table[anchors] + np.r_[0, STEPS][:, None, None] * directions * deviations
    return anchors, points.reshape(-1, len(deviations))
