"""Steps at which rounding, and not the model, would decide where a ray goes.

Far out, tanh(g) rounds to 1, exp(−g) to 0 and 1 − g to −g. That changes no growth, until a step
function reads the value or the large terms cancel. A ray on which that happens proves nothing.
"""

from collections.abc import Container, Sequence
from typing import Any

import numpy as np

from bnnprior.graph.functions import decays
from bnnprior.graph.likelihoods import unrepeated
from bnnprior.graph.nodes import Node
from bnnprior.tails.rays.arrays import plainly, spread
from bnnprior.tails.rays.network import UnitGraph
from bnnprior.tails.rays.point import is_a_maximum_with, is_real
from bnnprior.tails.rays.wide import HUGE, Wide


class Rounding:
    """Watches one ray, step by step.

    Attributes:
        underflowed: The nodes whose zeros may be positive numbers that were too small to keep.
        undecided: For each comparison that has met such a tie, the elements where it did.
    """

    def __init__(self, network: UnitGraph) -> None:
        self.network = network
        self.underflowed: set[Node] = set()
        self.undecided: dict[Node, np.ndarray] = {}

    def take_over(self, earlier: "Rounding", kept: Container[Node]) -> None:
        """Adopt what an earlier ray has seen at the nodes whose values are reused."""
        self.underflowed = {node for node in earlier.underflowed if node in kept}
        self.undecided = {node: ties for node, ties in earlier.undecided.items() if node in kept}

    def decides(self, node: Node, operands: Sequence[Any], value: Any) -> bool:
        """Whether the node might have quite another value in exact arithmetic."""
        after_underflow = not self.underflowed.isdisjoint(node.inputs)
        if is_real(node) and (after_underflow or _underflows(node, value)):
            self.underflowed.add(node)
        if flags := [each for each in node.inputs if each in self.undecided]:
            # A continuous function such as ELU has one value there, whichever case is chosen.
            is_choice = node.op == "select_n" and flags == [node.inputs[0]] and is_real(node)
            return not is_choice or not np.all(
                operands[1].ties(operands[2]) | ~self.undecided[flags[0]]
            )
        if node.op in ("add", "sub") and is_real(node):
            return node in self.network.sensitive and _hides_a_remainder(node, operands[0], value)
        x = operands[0]
        if self.network.near_limits.isdisjoint(node.inputs) or not isinstance(x, Wide):
            return False
        may_be_rounded = after_underflow | any(map(_is_shifted, node.inputs)) | (x.sign != 0)
        if not node.operation.compares:
            return _is_at_a_jump(node, operands, may_be_rounded)
        ties = may_be_rounded & x.ties(operands[1])
        if ties.any() and node.inputs[0] is not node.inputs[1]:
            self.undecided[node] = ties
        return False


def _underflows(node: Node, value: Wide) -> bool:
    function = node.function
    falls = function is not None and (decays(function.left) or decays(function.right))
    return falls and bool(np.any(value.sign == 0))


def _hides_a_remainder(node: Node, term: Wide, total: Wide) -> bool:
    """Whether huge terms have cancelled, which may have held smaller ones that do not."""
    is_zero = total.sign == 0
    if not (is_zero.any() and np.any(is_zero & (term.log > HUGE))):
        return False
    first, second = node.inputs
    is_known = (
        first is second or is_a_maximum_with(first, second) or is_a_maximum_with(second, first)
    )
    return not is_known


def _is_shifted(node: Node) -> bool:
    """Whether a constant is added last, which may move a limit to 0."""
    node = unrepeated(node)
    constants = (each for each in node.inputs if not each.is_random)
    return node.op in ("add", "sub") and any(each.compact.any() for each in constants)


def _is_at_a_jump(node: Node, operands: Sequence[Any], counts: np.ndarray) -> bool:
    """Whether it is a step function, and an element that `counts` lies where its value jumps."""
    x = operands[0]
    if node.op in ("argmax", "argmin") or (node.operation.kind == "ordering" and node.output):
        return _order_rests_on_ties(node, operands, counts)
    is_cast = node.op == "convert_element_type" and not node.is_copy
    if not (is_cast or (node.function and node.function.is_stepped)):
        return False
    if node.op == "sign" or node.dtype == bool:
        return bool(np.any(counts & (x.sign == 0)))
    return bool(np.any(counts & (x.log < HUGE) & x.ties(Wide.of((2 * x.value).round() / 2))))


def _order_rests_on_ties(node: Node, operands: Sequence[Any], counts: np.ndarray) -> bool:
    """Whether the positions change when equal keys are put in one order and then in the other."""
    shape = node.inputs[0].shape
    ranks = spread(operands[0], shape).ranks()
    nudges = counts * np.arange(ranks.size).reshape(shape) / (2 * ranks.size)
    rest = [np.arange(each.size).reshape(each.shape) for each in node.inputs[1:]]
    return not np.array_equal(*(plainly(node, [ranks + way * nudges, *rest]) for way in (1, -1)))
