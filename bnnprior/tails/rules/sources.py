"""What a value's randomness comes from, row by row, so that stacked weights count as fresh."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bnnprior.graph.nodes import KEY, Node


class Stretch(NamedTuple):
    """A stretch of a site's first axis, independent of the rest of the site."""

    site: str
    start: int = 0
    stop: float = math.inf


@dataclass(frozen=True)
class Sources:
    """Of the `aligned` stretches, the value's row i depends on row i alone."""

    whole: frozenset[Stretch] = frozenset()
    aligned: frozenset[Stretch] = frozenset()

    def __bool__(self) -> bool:
        return bool(self.whole or self.aligned)

    def __or__(self, other: "Sources") -> "Sources":
        return Sources(self.whole | other.whole, self.aligned | other.aligned)

    @property
    def mixed(self) -> "Sources":
        return Sources(self.whole | self.aligned) if self.aligned else self

    def independent_of(self, other: "Sources") -> bool:
        mine, theirs = self.mixed.whole, other.mixed.whole
        return mine.isdisjoint(theirs) and not any(
            a.site == b.site and a.start < b.stop and b.start < a.stop for a in mine for b in theirs
        )


def sources_of(node: Node, operands: Sequence[Sources]) -> Sources:
    if node.op == "key":
        return Sources(frozenset([Stretch(KEY)]))
    if (kept := _kept_rows(node)) is not None:
        rows = (
            Stretch(site, at + kept.start, at + kept.stop) for site, at, _ in operands[0].aligned
        )
        cut = Sources(operands[0].whole, frozenset(rows))
        return cut.mixed if node.op == "unstack" else cut
    result = Sources()
    for operand, sources in zip(node.inputs, operands, strict=True):
        result |= sources if _keeps_rows(node, operand) else sources.mixed
    if node.op == "draw":
        site = node.params["site"]
        if node.params["independent_rows"]:
            return result.mixed | Sources(aligned=frozenset([Stretch(site, 0, node.shape[0])]))
        return result.mixed | Sources(frozenset([Stretch(site)]))
    return result


def of_mask(key: Node) -> Sources:
    """Masks from different keys are independent of each other."""
    return Sources(frozenset([Stretch(KEY, key.order, key.order + 1)]))


def _kept_rows(node: Node) -> range | None:
    """The rows of its first operand that a node keeps, if it takes a fixed stretch of them."""
    params = node.params
    if node.op == "slice" and node.shape and (params["strides"] or [1])[0] == 1:
        return range(params["start_indices"][0], params["limit_indices"][0])
    if node.op == "dynamic_slice" and node.shape and not any(i.is_random for i in node.inputs[1:]):
        start = int(np.clip(node.inputs[1].constant, 0, node.inputs[0].shape[0] - node.shape[0]))
        return range(start, start + node.shape[0])
    if node.op == "split" and params["axis"] == 0:
        start = int(sum(params["sizes"][: node.output]))
        return range(start, start + node.shape[0])
    if node.op == "unstack" and params["axis"] == 0:
        return range(node.output, node.output + 1)
    return None


def _keeps_rows(node: Node, operand: Node) -> bool:
    if node.shape[:1] != operand.shape[:1]:
        return False
    if node.op == "broadcast_in_dim":
        return node.params["broadcast_dimensions"][:1] == (0,)
    if node.op == "transpose":
        return node.params["permutation"][0] == 0
    return node.is_elementwise or (node.op == "reshape" and not node.params["dimensions"])
