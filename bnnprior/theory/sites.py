"""The tails of a graph's sites under the prior."""

from dataclasses import replace

import numpy as np

from bnnprior.arguments import Index, Side, element_of
from bnnprior.graph.model import Graph, Site, Target
from bnnprior.graph.nodes import Node
from bnnprior.graph.rewrites.cut import cut
from bnnprior.precision import float64
from bnnprior.priors.tail import Tail
from bnnprior.theory.fact import Unknown
from bnnprior.theory.indices import index_of
from bnnprior.theory.interpreter import Interpreter
from bnnprior.theory.rules.table import whole
from bnnprior.theory.witness.paths import Paths
from bnnprior.theory.witness.search import is_attained

_TOO_LARGE = "and it is too large to try enough paths"


def tails_in(graph: Graph, sites: list[Site], index: Index, side: Side) -> dict[str, Tail]:
    read = Interpreter(graph)

    def tail(site: Site) -> Tail:
        name, unit = site.name, site.node
        element = None if index is None else element_of(name, unit.shape, index)
        try:
            found, is_too_large = _tail_of(unit, element, side, read)
        except Unknown as unknown:
            return Tail.unknown(str(unknown))
        if is_too_large and element and unit.size > 1:  # one element needs one row of a batch
            target = Target(graph, site, element, side)
            part = cut(target.alone, {name: target.window}, shrink=False)
            alone = tails_in(part, [Site(name, part.outputs[name])], None, side)[name]
            found = alone if alone.status == "exact" else found
        if is_too_large and found.status == "bound":
            hint = "; an index picks one element" if element is None and unit.size > 1 else ""
            return replace(found, reason=f"{found.reason}, {_TOO_LARGE}{hint}")
        return found

    with float64(), np.errstate(all="ignore"):
        return {site.name: tail(site) for site in sites}


def _tail_of(
    unit: Node, element: tuple[int, ...] | None, side: Side, read: Interpreter
) -> tuple[Tail, bool]:
    """The rules bound θ from above. Where they cannot show that it is attained, a path may.

    Returns:
        The tail, and whether more work on paths might have said more.
    """
    array = read.derivation(unit)
    fact = whole(array) if element is None else array.elements.at(unit.shape, element)
    tail = fact.tail(side)
    if tail.status == "exact" and tail.beta > 0:
        return tail, False
    try:
        paths = Paths(unit, read)
    except Unknown:  # a prior behind a comparison, which the rules did not need
        return tail, False
    if not paths.left:
        return tail, True
    asked = np.full(unit.shape, element is None)
    asked[element or ()] = True
    if tail.status == "bound" and is_attained(paths, array, fact.on(side).at_most, side, asked):
        tail = fact.tail(side, attained=True)
    if tail.status == "exact" and tail.beta == 0:
        tail = replace(tail, tail_index=index_of(paths, side, asked))
    is_open = tail.status == "bound" or (tail.beta == 0 and tail.tail_index is None)
    return tail, is_open and not paths.left
