"""The ceiling: all values that a unit can take while no weight is beyond a radius."""

from collections import ChainMap
from collections.abc import Mapping

import numpy as np

from bnnprior.graph.nodes import ELEMENTWISE, Node
from bnnprior.probe.growth.network import Network
from bnnprior.probe.growth.ranges import Range, any_of, chosen, over_ranges
from bnnprior.probe.growth.ratios import divides, ratio_bound
from bnnprior.probe.growth.wide import INFINITY

_MOST_IN_A_BRANCH = 30  # operations that are redone knowing which branch they are in


class Ceiling(dict[Node, Range]):
    """Every node's range.

    Attributes:
        unnormalised: For each product that holds a bounded ratio, its other factors.
    """

    def __init__(self, network: Network, log_radius: float) -> None:
        self.network, self.unnormalised = network, dict[Node, list[Node]]()
        self.update({node: each.range_at(log_radius) for node, each in network.sources.items()})
        for node in network.steps:
            self[node] = self._of(node)

    def __missing__(self, node: Node) -> Range:
        self[node] = any_of(node) if node.is_random else Range.between(node.compact, node.compact)
        return self[node]

    @property
    def height(self) -> float:
        """The logarithm of the most that the unit reaches on its side; −∞ if it is never there."""
        reached = self[self.network.unit]
        sides = {"left": [-reached.low], "right": [reached.high]}
        ends = sides.get(self.network.side, [-reached.low, reached.high])
        return max(float(np.max(end.upward)) for end in ends)

    def _of(self, node: Node) -> Range:
        if node.op == "select_n" and (sides := _sides_of(node.inputs[0], self)):
            cases = map(self._given, node.inputs[1:], sides)
            return chosen(self[node.inputs[0]], [*cases])
        found = over_ranges(node, [self[operand] for operand in node.inputs])
        is_ratio = node.op in ("mul", "div") and divides(node)
        if is_ratio and (known := ratio_bound(node, self.__getitem__)):
            limits, self.unnormalised[node] = known
            return found & limits
        return found

    def _given(self, branch: Node, known: Mapping[Node, Range]) -> Range:
        """A branch's range at the elements that take it, as of `where(x > 0, x, exp(x) - 1)`."""
        (compared,) = known
        between, pending = set[Node](), [branch]
        while pending and len(between) < _MOST_IN_A_BRANCH:
            node = pending.pop()
            is_open = node.op in ELEMENTWISE and node.shape == branch.shape and node in self
            if is_open and node.order > compared.order and node not in self.network.sources:
                between.add(node)
                pending += node.inputs
        ranges = ChainMap(dict(known), self)
        for node in sorted(between, key=lambda node: node.order):
            if any(operand in ranges.maps[0] for operand in node.inputs):
                ranges[node] = over_ranges(node, [ranges[x] for x in node.inputs]) & self[node]
        return ranges[branch]


def _sides_of(flag: Node, ranges: Ceiling) -> list[dict[Node, Range]] | None:
    """What a comparison with a constant says of the other operand, if false and if true."""
    if flag.op not in ("gt", "ge", "lt", "le") or all(x.is_random for x in flag.inputs):
        return None
    x, limit = flag.inputs if flag.inputs[0].is_random else flag.inputs[::-1]
    halves = [Range(-INFINITY, ranges[limit].high), Range(ranges[limit].low, INFINITY)]
    is_above = (flag.op in ("gt", "ge")) == (x is flag.inputs[0])
    return [{x: ranges[x] & half} for half in halves[:: 1 if is_above else -1]]
