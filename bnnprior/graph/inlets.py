"""What becomes of a layer's units before an activation: scalings, sums and splits into gates."""

from collections.abc import Container, Iterator, Mapping
from typing import NamedTuple

from bnnprior.graph.axes import row_axis
from bnnprior.graph.nodes import Node, reached

_SUMS, _PARTS = ("add", "sub"), ("slice", "split", "unstack")
Consumers = Mapping[Node, list[Node]]


class Inlet(NamedTuple):
    """The array that a function receives, and one layer's `share` of it.

    The two differ where other branches were added on the way. `is_scaled` tells whether the share
    was multiplied by anything.
    """

    received: Node
    share: Node
    is_scaled: bool


def inlets_of(units: Node, consumers: Consumers, rows: int) -> Iterator[Inlet]:
    """There is one inlet for the whole array, or one for each part that it is split into."""
    yield from _onwards(Inlet(units, units, False), units, consumers, rows)


def _onwards(at: Inlet, start: Node, consumers: Consumers, rows: int) -> Iterator[Inlet]:
    node, readers = at.received, consumers[at.received]
    is_split = bool(readers) and all(after.op in _PARTS for after in readers)
    steps = [_step(at, start, after, rows) for after in readers if is_split or len(readers) == 1]
    if not steps or None in steps:
        yield at
        return
    for step in filter(None, steps):
        moved = step.received.shape != node.shape
        yield from _onwards(step, step.share if moved else start, consumers, rows)


def _step(at: Inlet, start: Node, after: Node, rows: int) -> Inlet | None:
    """The inlet one operation later, or None if that operation is more than a scaling or a sum."""
    node = at.received
    others = [operand for operand in after.inputs if operand is not node]
    share = after
    if at.share is not node:
        share = after.on(at.share if operand is node else operand for operand in after.inputs)
    if after.op in _PARTS:
        return Inlet(after, share, at.is_scaled)
    if after.size != node.size:
        return None
    if after.op == "neg" or after.only_reshapes:
        return Inlet(after, share, at.is_scaled)
    if len(others) != 1:
        return None
    varies = row_axis(others[0], rows) is not None or _is_full(others[0], after)
    if after.op in _SUMS and varies:  # what scaled a branch alone was meant to keep it small
        return Inlet(after, start, False)
    if after.op in _SUMS and others[0].is_random:
        return Inlet(after, share, at.is_scaled)
    if not varies and (after.op == "mul" or (after.op == "div" and after.inputs[0] is node)):
        return Inlet(after, share, True)
    return None


def _is_full(operand: Node, result: Node) -> bool:
    """Whether it is computed from other values, element for element, as at a single input."""
    return operand.size == result.size > 1 and operand.is_random and operand.op != "sample"


def is_bent(node: Node, consumers: Consumers, classes: Container[Node]) -> bool:
    """Whether a nonlinear function reads it, or one of these likelihoods of classes."""
    return any(
        after in classes
        or after.op == "reduce_max"
        or (after.is_elementwise and after.op not in _SUMS)
        for after in consumers[node]
    )


def is_phase(node: Node, consumers: Consumers) -> bool:
    """Whether it goes into a sine, whose frequency its scale then is."""
    return any(after.function and after.function.shape == "wave" for after in consumers[node])


def first_merge(product: Node, consumers: Consumers, rows: int) -> Node | None:
    """The first sum in which what passed through this product meets a branch that did not."""
    later = reached([product], consumers.__getitem__)

    def is_branch(operand: Node, total: Node) -> bool:
        is_whole = operand not in later and operand.size == total.size
        return is_whole and row_axis(operand, rows) is not None

    sums = (node for node in sorted(later, key=lambda node: node.order) if node.op in _SUMS)
    return next((n for n in sums if any(is_branch(each, n) for each in n.inputs)), None)
