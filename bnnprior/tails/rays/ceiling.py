"""The ceiling: all values that a unit can take while no weight is beyond a radius."""

from collections import ChainMap, deque
from collections.abc import Mapping
from functools import reduce
from itertools import pairwise

import numpy as np

from bnnprior.graph.nodes import Node, walk
from bnnprior.tails.rays.network import UnitGraph
from bnnprior.tails.rays.ranges import Range, any_of, chosen, over_ranges
from bnnprior.tails.rays.ratios import divides, ratio_bound
from bnnprior.tails.rays.wide import INFINITY, ZERO, Wide

_MOST_REDONE = 30  # operations, with more known of an operand
_FAR = Wide.positive(np.float64(25))  # beyond it an exponential outweighs any power of the radius
_PIECES = [Range(*ends) for ends in pairwise([-INFINITY, -_FAR, ZERO, _FAR, INFINITY])]


class Ceiling(dict[Node, Range]):
    """Every node's range.

    Args:
        in_pieces: Take more time over operands that are functions of one array, as in x σ(x).

    Attributes:
        unnormalised: For each product that holds a bounded ratio, its other factors.
    """

    def __init__(self, network: UnitGraph, log_radius: float, in_pieces: bool = False) -> None:
        self.in_pieces, self._undefined = in_pieces, set[Node]()
        self.network, self.unnormalised = network, dict[Node, list[Node]]()
        self.update({node: each.range_at(log_radius) for node, each in network.sources.items()})
        walk(network.steps, self._visit, self, network.operands)

    @property
    def height(self) -> float:
        """The logarithm of the most that the unit reaches on its side; −∞ if it is never there."""
        reached = self[self.network.unit]
        sides = {"left": [-reached.low], "right": [reached.high]}
        ends = sides.get(self.network.side, [-reached.low, reached.high])
        return max(float(np.max(end.upward)) for end in ends)

    def _visit(self, node: Node, operands: list[Range]) -> Range:
        if not operands:
            return any_of(node) if node.is_random else Range.between(node.compact, node.compact)
        found = self._of(node, operands)
        if not self._undefined.isdisjoint(node.inputs) or self._may_be_nan(node):
            self._undefined.add(node)
        return found

    def __missing__(self, node: Node) -> Range:
        self[node] = self._visit(node, [])
        return self[node]

    def _may_be_nan(self, node: Node) -> bool:
        if node.function and node.function.is_partial:
            x, (low, high) = self[node.inputs[0]], node.function.domain
            return bool(np.any(x.low.value < low) or np.any(x.high.value > high))
        if node.op == "pow":
            return bool(np.any(self[node.inputs[0]].low.value < 0))
        if node.op == "div":
            return bool(np.any(abs(self[node.inputs[1]]).low.sign == 0))
        has_infinity = any(
            not x.is_random and np.max(self[x].reach, initial=0) == np.inf for x in node.inputs
        )
        return node.op == "erf_inv" or (has_infinity and node.op not in ("max", "min"))

    def _of(self, node: Node, operands: list[Range]) -> Range:
        if node.op == "ne" and len({*node.inputs} - self._undefined) == len({*node.inputs}) == 1:
            return Range(ZERO, ZERO)  # isnan
        if node.op == "select_n" and (sides := _sides_of(node.inputs[0], self)):
            cases = map(self._given, node.inputs[1:], sides)
            return chosen(self[node.inputs[0]], [*cases])
        found = over_ranges(node, operands)
        is_ratio = node.op in ("mul", "div") and divides(node)
        if is_ratio and (known := ratio_bound(node, self.__getitem__)):
            limits, self.unnormalised[node] = known
            return found & limits
        if self.in_pieces and (shared := self._shared_by_operands(node)):
            pieces = (self._given(node, {shared: self[shared] & piece}, found) for piece in _PIECES)
            return reduce(Range.__or__, pieces)
        return found

    def _given(self, node: Node, known: Mapping[Node, Range], found: Range | None = None) -> Range:
        """The node's range at the elements where an earlier node lies in a smaller one."""
        ranges = ChainMap(dict(known), {node: found} if found else {}, self)
        for step in sorted(self._just_behind(node), key=lambda step: step.order):
            if step not in known and any(operand in ranges.maps[0] for operand in step.inputs):
                ranges[step] = over_ranges(step, [ranges[x] for x in step.inputs]) & ranges[step]
        return ranges[node]

    def _just_behind(self, node: Node) -> set[Node]:
        """It and the nearest steps that lead to it, as far as they go element by element."""
        steps, pending = set[Node](), deque([node])
        while pending and len(steps) < _MOST_REDONE:
            step = pending.popleft()
            is_step = step.is_random and step not in self.network.sources and step not in steps
            is_step &= step in self or step is node
            if is_step and step.is_elementwise and step.shape == node.shape:
                steps.add(step)
                pending += step.inputs
        return steps

    def _shared_by_operands(self, node: Node) -> Node | None:
        if not node.is_elementwise or len(node.inputs) != 2:
            return None
        left, right = (
            {x, *(operand for step in self._just_behind(x) for operand in step.inputs)}
            for x in node.inputs
        )
        shared = (x for x in left & right if x.is_random and x.shape == node.shape)
        return max(shared, key=lambda x: x.order, default=None)


def _sides_of(flag: Node, ranges: Ceiling) -> list[dict[Node, Range]] | None:
    """What a comparison with a constant says of the other operand, if false and if true."""
    if flag.op not in ("gt", "ge", "lt", "le") or all(x.is_random for x in flag.inputs):
        return None
    x, limit = flag.inputs if flag.inputs[0].is_random else flag.inputs[::-1]
    halves = [Range(-INFINITY, ranges[limit].high), Range(ranges[limit].low, INFINITY)]
    is_above = (flag.op in ("gt", "ge")) == (x is flag.inputs[0])
    sides = [{x: ranges[x] & half} for half in halves]
    if x.op == "abs":
        sides[0][x.inputs[0]] = ranges[x.inputs[0]] & Range(-sides[0][x].high, sides[0][x].high)
    return sides if is_above else sides[::-1]
