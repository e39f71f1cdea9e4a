"""The tails of a graph's sites under the prior: the rules' bound, and a ray that attains it."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from bnnprior.arguments import Index, Side, element_of
from bnnprior.graph.model import Graph, Site, Target
from bnnprior.precision import float64
from bnnprior.priors.tail import Tail
from bnnprior.tails.claim import Claim
from bnnprior.tails.measurement import CannotProbe
from bnnprior.tails.rays.attaining import SAME_THETA, Attaining, TooLarge
from bnnprior.tails.rules.arrays import ArrayFact
from bnnprior.tails.rules.fact import Unknown
from bnnprior.tails.rules.indices import possible_indices
from bnnprior.tails.rules.interpreter import Interpreter
from bnnprior.tails.rules.steps.table import whole

_TOO_LARGE = "and it is too large to try enough rays"


def tails_in(
    graph: Graph,
    sites: list[Site],
    index: Index,
    side: Side,
    by_growth: Mapping[str, Claim] | None = None,
) -> dict[str, Tail]:
    """Without an index, each tail holds for all elements of its site.

    Args:
        by_growth: What the probe's rays have shown of these elements, which saves a second search.
    """
    read, claims = Interpreter(graph), by_growth or {}
    graph = replace(graph, outputs={})

    def tail(site: Site) -> Tail:
        if not site.node.size:
            return Tail.unknown("the site has no elements")
        element = () if index is None else element_of(site.name, site.node.shape, index)
        proof = _Proof(Target(graph, site, element, side), index is None, read)
        return proof.tail(claims.get(site.name))

    with float64(), np.errstate(all="ignore"):
        return {site.name: tail(site) for site in sites}


class _Proof:
    """The tail of one site, at one element or at all of them."""

    def __init__(self, target: Target, is_of_all: bool, read: Interpreter) -> None:
        self.target, self.is_of_all, self.read = target, is_of_all, read
        self.unit, self.side = target.site.node, target.side

    def tail(self, by_growth: Claim | None) -> Tail:
        try:
            array = self.read.derivation(self.unit)
        except Unknown as unknown:
            return Tail.unknown(str(unknown))
        shape, element = self.unit.shape, self.target.element
        fact = whole(array) if self.is_of_all else array.elements.at(shape, element)
        tail = fact.tail(self.side)
        try:
            if tail.status == "bound" and self._is_attained(array, tail.theta, by_growth):
                tail = fact.tail(self.side, attained=True)
            if tail.status == "exact" and tail.beta == 0:
                tail = replace(tail, tail_index=self._index())
        except TooLarge:
            if tail.status == "bound":
                has_several = self.is_of_all and self.unit.size > 1
                hint = "; an index picks one element" if has_several else ""
                return replace(tail, reason=f"{tail.reason}, {_TOO_LARGE}{hint}")
        except CannotProbe:  # no ray describes the unit, so the rules have the last word
            pass
        return tail

    @cached_property
    def _rays(self) -> Attaining:
        return Attaining(self.target, self.is_of_all)

    def _is_attained(self, array: ArrayFact, theta: float, by_growth: Claim | None) -> bool:
        if by_growth is not None:
            return math.isclose(by_growth.at_least, theta, rel_tol=SAME_THETA)
        wanted = np.ones(self.unit.shape if self.is_of_all else (), bool)
        for kind, mask in array.elements.masks(wanted.ndim).items() if self.is_of_all else ():
            if not math.isclose(kind.on(self.side).at_most, theta):
                return False
            if kind.tail(self.side).status == "exact":
                wanted = wanted & ~mask
        return not wanted.any() or self._rays.reaches(theta, wanted)

    def _index(self) -> float | None:
        """The tail index of the heaviest of the elements."""
        try:
            ways = [*possible_indices(self.unit, self.read)]
        except Unknown:  # a prior behind a comparison, which the rules did not need
            return None
        return next((a for a, degrees in ways if self._rays.needs_one_element_each(degrees)), None)
