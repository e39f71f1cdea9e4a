"""What one draw costs, from the graph alone, so that choices made from it are reproducible."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import psutil

from bnnprior.graph.axes import terms_in
from bnnprior.graph.flatten import Flattened
from bnnprior.graph.nodes import Node, ancestors

BYTES_PER_VALUE = 8
_LIVE_ARRAYS = 4
_WORK_OF_PATCHES = 1.5  # for each value of a convolution
_USABLE_MEMORY = 0.8
_MOST_WORK_OF_A_DRAW = 3e8


@dataclass(frozen=True)
class Cost:
    work: float  # in normal draws
    scratch_bytes: int

    @classmethod
    def of(cls, outputs: Iterable[Node]) -> "Cost":
        nodes = [node for node in ancestors(outputs, through_samples=True) if node.is_random]
        # A scan runs once for all its results.
        operations = {(n.inputs, id(n.params)) if n.op == "scan" else n: n for n in nodes}
        largest, work = max(map(_scratch, nodes), default=1), sum(map(_work, operations.values()))
        return cls(max(work, 1), _LIVE_ARRAYS * BYTES_PER_VALUE * max(largest, 1))


def _scratch(node: Node) -> int:
    if node.op != "conv_general_dilated":
        return node.size
    image, kernel = node.inputs  # the image is copied for each position in a row of the filter
    row = math.prod(kernel.shape[axis] for axis in node.params["dimension_numbers"][1][2:][-1:])
    return max(node.size, image.size * row // _LIVE_ARRAYS)


def _work(node: Node) -> float:
    if node.is_product:
        copying = _WORK_OF_PATCHES if node.op == "conv_general_dilated" else 0
        return node.size * (terms_in(node) * node.operation.work + copying)
    if node.op == "scan":
        body = node.params["jaxpr"]
        arguments = [
            Node("key", each.aval.shape, sources=node.sources, dtype=each.aval.dtype)
            for each in getattr(body, "jaxpr", body).invars
        ]
        step = Flattened(body, arguments, {}).nodes[len(arguments) :]
        return node.params["length"] * sum(map(_work, step))
    if node.primitive is None:
        return node.params.get("work", 0)
    return node.size * node.operation.work


def require_feasible(work: float) -> None:
    """Refuse, before any work, a network whose fewest useful draws would take hours."""
    if work > _MOST_WORK_OF_A_DRAW:
        raise ValueError(
            f"The network is too large: one draw at one input may take as long as drawing "
            f"{_MOST_WORK_OF_A_DRAW:,.0f} Gaussian weights, and this one takes "
            f"{work / _MOST_WORK_OF_A_DRAW:,.1f} times as long. Narrow its layers, or give the "
            "widest a Gaussian prior, whose weights need not be drawn."
        )


def require_memory(draws: int, values_per_draw: int, scratch_bytes: int) -> None:
    """Refuse, before any work, a result that this machine cannot hold."""
    usable = _USABLE_MEMORY * psutil.virtual_memory().available
    if scratch_bytes > usable:
        raise MemoryError(
            f"One chunk of draws needs about {scratch_bytes / 1e9:,.1f} GB, and {usable / 1e9:.1f} "
            "GB of memory is free. Reduce the widths, the input rows, or any chunk_size."
        )
    per_draw = values_per_draw * BYTES_PER_VALUE
    if draws * per_draw + scratch_bytes > usable:
        raise MemoryError(
            f"{draws:,} draws of {values_per_draw:,} values need {draws * per_draw / 1e9:,.1f} GB, "
            f"and {usable / 1e9:.1f} GB of memory is free. Reduce the draws to at most "
            f"{int((usable - scratch_bytes) // per_draw):,}, or keep fewer sites, units or rows."
        )
