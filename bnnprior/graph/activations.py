"""The activation that follows a site, read off the graph, and where it is flat."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from heapq import heappop, heappush
from typing import Any

import jax
import numpy as np
from scipy.special import ndtr

from bnnprior.graph.inlets import Consumers
from bnnprior.graph.nodes import (
    Node,
    random_operands,
    reached,
    walk,
)
from bnnprior.precision import float64

FLAT = 0.01  # of the steepest slope
_GRID = np.sinh(np.linspace(-10, 10, 20_001)) / 100  # 0, and out to 110 in steps of 0.1%
_NEAR, _STEEPEST, _MOST_STRETCHES = 30, 1e3, 4


@dataclass(frozen=True)
class Activation:
    """It acts on `argument`, and is flat on these closed stretches."""

    argument: Node
    stretches: tuple[tuple[float, float], ...]

    def is_flat(self, values: np.ndarray) -> np.ndarray:
        flat = np.zeros(values.shape, bool)
        for low, high in self.stretches:
            if low == -np.inf or high == np.inf:
                flat |= values <= high if low == -np.inf else values >= low
            else:
                flat |= (values >= low) & (values <= high)
        return flat

    @property
    def saturates(self) -> bool:
        """Whether it is flat at both ends, as tanh is."""
        return bool(self.is_flat(np.array([-np.inf, np.inf])).all())

    @property
    def flat_at_scale_one(self) -> float:
        return float(sum(ndtr(high) - ndtr(low) for low, high in self.stretches))


def activation_after(site: Node, consumers: Consumers, kept: Collection[Node]) -> Activation | None:
    """The first one, also beyond a normalisation, a pooling or a skip. `kept` are read outside."""
    pending, seen = [(site.order, site)], {site}
    while pending:
        _, node = heappop(pending)
        for end in _functions_of(node, consumers, kept):
            if (stretches := _flat_stretches(_slopes(node, end))) is not None:
                return Activation(node, stretches)
        for after in consumers[node]:
            is_linear = after.is_elementwise and after.operation.linear is not None
            moves = (is_linear or after.only_reshapes) and after.size == node.size
            pools = after.operation.along == "window_dimensions"
            if (moves or pools) and after not in seen:
                seen.add(after)
                heappush(pending, (after.order, after))
    return None


def is_normalised(site: Node, consumers: Consumers) -> bool:
    """Whether it is divided by a root of its own mean square on the way to the next layer."""
    later = reached([site], lambda node: (n for n in consumers[node] if not n.is_product))
    return any(node.power in (-0.5, 0.5) and node.size < site.size for node in later)


def _functions_of(root: Node, consumers: Consumers, kept: Collection[Node]) -> Iterator[Node]:
    """The values in use that are one scalar function of each element of the root."""
    chain = [root]
    for node in chain:
        for after in consumers[node]:
            known = (n in chain or (not n.is_random and _is_uniform(n)) for n in after.inputs)
            if after.is_elementwise and after not in chain and all(known):
                chain.append(after)
    for node in sorted(chain[1:], key=lambda node: node.order):
        leaves = node in kept or any(after not in chain for after in consumers[node])
        if leaves and node.shape == root.shape and np.issubdtype(node.dtype, np.floating):
            yield node


def _is_uniform(constant: Node) -> bool:
    return bool(constant.size) and bool(np.all(constant.compact == constant.compact.flat[0]))


def _slopes(root: Node, end: Node) -> np.ndarray:
    """The slopes on the grid, by differences: the graph has lost any custom derivative."""

    def on_grid(node: Node, operands: list[Any]) -> Any:
        if node.is_random:
            return node.apply(operands)
        return np.full(_GRID.shape, node.compact.flat[0], node.dtype)

    with float64(), jax.ensure_compile_time_eval():
        values = walk([end], on_grid, {root: _GRID.astype(root.dtype)}, random_operands)
    with np.errstate(all="ignore"):
        return np.diff(np.asarray(values[end], float)) / np.diff(_GRID)


def _flat_stretches(slopes: np.ndarray) -> tuple[tuple[float, float], ...] | None:
    """None for a function that is linear, has no steepest slope, or is flat again and again."""
    if np.allclose(slopes, slopes[0], rtol=1e-4, atol=0):
        return None
    steepness = np.abs(slopes)
    steepest = steepness.max()
    if not steepest < min(_STEEPEST, 1.1 * steepness[np.abs(_GRID[1:]) < _NEAR].max()):
        return None
    flat = steepness < FLAT * steepest * (1 - 1e-6)  # a leaky ReLU's slope is exactly at the limit
    edges = np.flatnonzero(np.diff(flat, prepend=False, append=False))
    ends = np.concatenate([[-np.inf], _GRID[1:-1], [np.inf]])[edges].reshape(-1, 2)
    return (*map(tuple, ends.tolist()),) if len(ends) <= _MOST_STRETCHES else None
