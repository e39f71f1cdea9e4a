"""Functions drawn from the prior or the posterior, along a straight line through the inputs."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bnnprior.analysis.survey.new_inputs import POINTS, NewInputs
from bnnprior.analysis.survey.stream import Stream
from bnnprior.analysis.survey.subject import Subject
from bnnprior.graph.axes import row_axis
from bnnprior.graph.nodes import Node
from bnnprior.graph.rewrites.batches import OtherFunction

_FEWEST_POINTS, _FUNCTIONS, _FEWEST_FUNCTIONS = 26, 20, 10


@dataclass(frozen=True, eq=False)
class Line:
    """Functions drawn along a line through the inputs.

    Attributes:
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


def draw_line(new: NewInputs, data: Subject, seed: Any) -> Line | None:
    """The functions along the line: the first outcome's mean, or the last site's first unit."""
    own, x = new.subject.under(data.source), new.call.input
    outcome = next((each for each in own.outcomes if each.expected), None)
    label, node, unit = own.sites[-1].name, own.sites[-1].node, 0
    twin: Node | None = data.graph.select([label])[0].node
    seen = next((each for each in data.outcomes if outcome and each.name == outcome.name), None)
    if outcome and outcome.expected:
        node, name, unit = outcome.expected, outcome.name, int(outcome.classes == 2)
        twin = seen.expected if seen else None
        label = f"P({name} = {unit})" if outcome.classes else f"{name}, without its noise"
    elif not own.is_proper(node):
        return None
    if x is None or own.rows != len(x) or row_axis(node, len(x)) is None:
        return None
    try:
        own, node = new.as_at_the_data(own, node, data, twin or node)
    except OtherFunction:
        return None
    stream = _thinned(own, Stream(own, [node], np.arange(POINTS)), node)
    count = int(np.clip(own.call.budget.line / stream.price.work, _FEWEST_FUNCTIONS, _FUNCTIONS))
    chunks = stream.run(count, seed, most=count)
    values = np.concatenate([stream.by_row(node, chunk[node])[..., unit] for _, chunk in chunks])
    line = Line(label, new.positions[stream.rows], values, new.inputs, None, x[0].size == 1)
    if seen is None or seen.data is None or seen.classes or seen.data.shape[:1] != (data.rows,):
        return line
    return replace(line, data=seen.data.reshape(data.rows, -1)[new.rows, 0])


def _thinned(subject: Subject, stream: Stream, node: Node) -> Stream:
    """The stream at fewer points, if all would take long and fewer are cheaper."""
    affordable = POINTS * subject.call.budget.line / _FUNCTIONS / stream.price.work
    points = max(int(affordable), _FEWEST_POINTS)
    if points >= POINTS:
        return stream
    fewer = Stream(subject, [node], np.linspace(0, POINTS - 1, points).round().astype(int))
    return fewer if 2 * fewer.price.work < stream.price.work else stream
