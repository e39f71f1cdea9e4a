"""Whole arrays of a graph at a random sample of its rows, a chunk of draws at a time."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bnnprior.graph.axes import row_axis
from bnnprior.graph.flatten import expression
from bnnprior.graph.keys import KEY_WORDS
from bnnprior.graph.model import Graph, Renamed
from bnnprior.graph.nodes import KEY, Node, ancestors, evaluate
from bnnprior.graph.rewrites import at_rows
from bnnprior.graph.rewrites.cut import Rows, whole
from bnnprior.graph.rewrites.loops import rolled
from bnnprior.predictive.subject import Subject
from bnnprior.sampling.sampler import Sampler


class Stream(Sampler):
    """Args:
    rows: The numbers of the rows to run, in rising order.
    scaled: Latent sites that each run may multiply by a factor, without compiling anew.

    Attributes:
        axes: For each node, that of its rows, if it has one.
    """

    def __init__(
        self, subject: Subject, nodes: Iterable[Node], rows: np.ndarray, scaled: Iterable[str] = ()
    ) -> None:
        self.rows, self._names = rows, {n: str(i) for i, n in enumerate(dict.fromkeys(nodes))}
        self.axes = {node: _axis(node, subject.rows) for node in self._names}
        self._stored, is_drawn = subject.stored or {}, subject.stored is None
        graph = rolled(subject.graph.only({name: node for node, name in self._names.items()}))
        if len(rows) < subject.rows:
            windows = {
                name: tuple(
                    range(len(rows)) if a == self.axes[node] else stretch
                    for a, stretch in enumerate(whole(node))
                )
                for node, name in self._names.items()
            }
            graph = at_rows(graph, windows, Rows(rows, subject.rows), shrink=is_drawn)
        self._factors = {site: _factor_node() for site in scaled}
        self._values: list[float] = []
        names = [*self._names.values()]
        # The subject has left out all that is improper; an outcome takes the key for its noise.
        graph = replace(_scaled(graph, self._factors), improper_inside=[])
        super().__init__(subject.call, graph, names, shortcut=is_drawn)
        behind = [] if is_drawn else ancestors(self.outputs.values())
        self._read = {node.params["site"]: node for node in behind if node.op == "sample"}
        self._windows = {name: whole(node) for name, node in self.outputs.items()}
        self.price = self.cost(self._windows)

    def run(
        self, draws: int, seed: Any, factors: Mapping[str, float] | None = None, most: int = 32
    ) -> Iterator[tuple[slice, dict[Node, np.ndarray]]]:
        """Which draws each chunk holds, at most `most` of them, and their values."""
        self._values = [(factors or {}).get(site, 1.0) for site in self._factors]
        self._count = draws
        size = min(self.chunk_size(self._windows), most)
        for start, chunk in self.chunks(self._windows, draws, seed, size):
            yield slice(start, start + len(chunk[0])), dict(zip(self._names, chunk, strict=True))

    def by_row(self, node: Node, values: np.ndarray) -> np.ndarray:
        """As `(draw, row, unit)`."""
        axis = self.axes[node]
        values = values[:, None] if axis is None else np.moveaxis(values, axis + 1, 1)
        return values.reshape(*values.shape[:2], -1)

    def _program(self, outputs: list[Node]) -> Any:
        def one_draw(words: jax.Array, factors: jax.Array, *values: jax.Array) -> list[jax.Array]:
            given = dict(zip(self._factors.values(), factors, strict=True))
            samples = dict(zip(self._read, values, strict=True))
            return evaluate(outputs, samples or None, words, given)

        types = [jax.ShapeDtypeStruct(node.shape, node.dtype) for node in self._read.values()]
        return jax.make_jaxpr(one_draw)(KEY_WORDS, np.ones(len(self._factors)), *types)

    def _arguments(self, numbers: np.ndarray) -> list[np.ndarray]:
        arguments = [np.tile(np.array(self._values, float), (len(numbers), 1))]
        for name, node in self._read.items():  # thinned evenly, if fewer are run than are stored
            stored = self._stored[name]
            arguments.append(stored[numbers * len(stored) // self._count].astype(node.dtype))
        return arguments


def _axis(node: Node, rows: int) -> int | None:
    if node.op == "outcome" and node.shape[:1] == (rows,) and rows > 1:
        return 0
    return row_axis(node, rows)


def _factor_node() -> Node:
    return Node("factor", (), sources=frozenset([KEY]), dtype=np.dtype(float))


def _scaled(graph: Graph, factors: Mapping[str, Node]) -> Graph:
    def swap(node: Node, now: Renamed) -> Node | None:
        if node.op != "sample" or node.params["site"] not in factors:
            return None
        return expression(
            jnp.multiply, node.on(map(now, node.inputs)), factors[node.params["site"]]
        )

    return graph.replaced(swap) if factors else graph
