"""`predict_tails`."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from bnnprior.arguments import Group, Index, Side, check_group, check_side, element_of, site_names
from bnnprior.graph.cautions import about, cautions_of, warn
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.likelihoods import NOTHING_OBSERVED
from bnnprior.graph.model import Graph, Site, Target
from bnnprior.graph.nodes import Node
from bnnprior.graph.rewrites.cut import cut
from bnnprior.graph.trace import trace_model
from bnnprior.priors.tail import Tail
from bnnprior.theory.fact import Unknown
from bnnprior.theory.indices import index_of
from bnnprior.theory.interpreter import Interpreter
from bnnprior.theory.posterior import AfterData
from bnnprior.theory.rules.table import whole
from bnnprior.theory.witness.paths import Paths
from bnnprior.theory.witness.search import is_attained

_TOO_LARGE = "and it is too large to try enough paths"


def predict_tails(
    model: Callable[..., Any],
    *args: Any,
    sites: str | Iterable[str] | None = None,
    index: Index = None,
    side: Side = "both",
    group: Group = "prior",
    model_kwargs: Mapping[str, Any] | None = None,
) -> dict[str, Tail]:
    """The tail that theory gives each unit site, in model order. Nothing is estimated.

    Args:
        model: Any NumPyro model; `*args` and `model_kwargs` go to it.
        sites: Only these sites, latent ones included.
        index: One element of each site. Without it the `Tail` holds for all of them, so that with
            a zero row in a batch it is a bound.
        side: `"both"` (magnitudes), `"left"` or `"right"`.
        group: `"posterior"` gives the tails after the data in the model's arguments.
    """
    check_side(side)
    check_group(group)
    graph = trace_model(ModelCall.of(model, args, model_kwargs))
    chosen = graph.select(site_names(sites))
    if group == "prior":
        graph.require_proper(chosen)
        warn(about(chosen, cautions_of(graph)))
        return tails_in(graph, chosen, index, side)
    if not graph.observed:
        raise ValueError(NOTHING_OBSERVED)
    after, tails = AfterData(graph, graph.observed, tails_in), tails_in(graph, chosen, index, side)
    return {site.name: after.tail(site, tails[site.name], graph) for site in chosen}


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
            hint = "; an index picks one element" * (element is None and unit.size > 1)
            return replace(found, reason=f"{found.reason}, {_TOO_LARGE}{hint}")
        return found

    with jax.enable_x64(True), np.errstate(all="ignore"):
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
