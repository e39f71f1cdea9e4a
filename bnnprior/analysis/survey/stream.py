"""Whole arrays of a graph at a random sample of its rows, a chunk of draws at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from bnnprior.analysis.survey.subject import Subject
from bnnprior.draws.sampler import Sampler
from bnnprior.graph.axes import row_axis
from bnnprior.graph.nodes import Node
from bnnprior.graph.rewrites import at_rows
from bnnprior.graph.rewrites.cut import Rows, whole
from bnnprior.graph.rewrites.knobs import Settings, Shapes, argument, with_knobs
from bnnprior.graph.rewrites.loops import rolled


class Stream(Sampler):
    """A sampler that runs some rows of a subject, a chunk of draws at a time.

    Args:
        rows: The numbers of the rows to run, in rising order.
        knobs: Those that each run may set without compiling anew, each with its shape.

    Attributes:
        axes: For each node, that of its rows, if it has one.
    """

    def __init__(
        self, subject: Subject, nodes: Iterable[Node], rows: np.ndarray, knobs: Shapes | None = None
    ) -> None:
        self.rows, self._names = rows, {n: str(i) for i, n in enumerate(dict.fromkeys(nodes))}
        self.axes = {node: _axis(node, subject.rows) for node in self._names}
        graph = rolled(subject.graph.only({name: node for node, name in self._names.items()}))
        if len(rows) < subject.rows:
            windows = {
                name: tuple(
                    range(len(rows)) if a == self.axes[node] else stretch
                    for a, stretch in enumerate(whole(node))
                )
                for node, name in self._names.items()
            }
            graph = at_rows(
                graph, windows, Rows(rows, subject.rows), shrink=subject.source.is_drawn
            )
        self._knobs = {knob: argument(shape) for knob, shape in (knobs or {}).items()}
        names = [*self._names.values()]
        # The subject has left out all that is improper; an outcome takes the key for its noise.
        graph = replace(with_knobs(graph, self._knobs), improper_inside=[])
        super().__init__(subject.call, graph, names, subject.source)
        self._windows = {name: whole(node) for name, node in self.outputs.items()}
        self.price = self.cost(self._windows)

    def run(
        self, draws: int, seed: Any, settings: Settings | None = None, most: int = 32
    ) -> Iterator[tuple[slice, dict[Node, np.ndarray]]]:
        """Which draws each chunk holds, at most `most` of them, and their values."""
        self.given = {
            node: np.full(node.shape, (settings or {}).get(knob, knob.at_rest), float)
            for knob, node in self._knobs.items()
        }
        size = min(self.chunk_size(self._windows), most)
        for start, chunk in self.chunks(self._windows, draws, seed, size):
            yield slice(start, start + len(chunk[0])), dict(zip(self._names, chunk, strict=True))

    def by_row(self, node: Node, values: np.ndarray) -> np.ndarray:
        """As `(draw, row, unit)`."""
        axis = self.axes[node]
        values = values[:, None] if axis is None else np.moveaxis(values, axis + 1, 1)
        return values.reshape(*values.shape[:2], -1)


def _axis(node: Node, rows: int) -> int | None:
    if node.op in ("outcome", "log_density") and node.shape[:1] == (rows,) and rows > 1:
        return 0
    return row_axis(node, rows)
