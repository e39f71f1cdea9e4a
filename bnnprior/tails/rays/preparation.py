"""A graph rewritten so that rays and intervals see as much of it as they can."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import numpyro.distributions as dist

from bnnprior.graph.flatten import expression
from bnnprior.graph.learned_tails import learned_beta
from bnnprior.graph.likelihoods import random_nodes
from bnnprior.graph.model import Graph, Renamed, Window, fixed
from bnnprior.graph.nodes import Node, as_node
from bnnprior.graph.rewrites.cut import cut
from bnnprior.graph.rewrites.loops import unrolled
from bnnprior.graph.rewrites.mixtures import with_components_apart
from bnnprior.graph.rewrites.sites import redrawn, standardised, with_values
from bnnprior.graph.rewrites.solves import inverse_in
from bnnprior.priors.anatomy import class_of, replace_parameters, unwrap
from bnnprior.priors.family import Family, standard_member, with_beta
from bnnprior.tails.rays.logarithms import with_stable_logarithms

_ROUNDING = 1e-8


def prepared(graph: Graph, windows: Mapping[str, Window]) -> Graph:
    graph = with_components_apart(unrolled(graph, thorough=True))
    graph = _with_learned_scales(standardised(graph))
    graph = graph.replaced(lambda node, now: _decided(node, now) or _solved(node, now))
    return with_stable_logarithms(cut(graph, windows))


def _solved(node: Node, now: Renamed) -> Node | None:
    inverse = inverse_in(node) if node.is_random else None
    # The rounding of a worse one would pass for growth where terms cancel.
    if inverse is None or inverse.rounding.max() > _ROUNDING * np.abs(inverse.matrix).max():
        return None
    return inverse.applied(as_node(inverse.matrix), now(node.inputs[-1]))


def _with_learned_scales(graph: Graph) -> Graph:
    """A site with random parameters as a function of them, and of a site with none."""

    def swap(node: Node, now: Renamed) -> Node | None:
        if node.op != "sample":
            return None
        site = graph.sites[node.params["site"]]
        law = replace_parameters(unwrap(site.distribution), Node, now)
        if class_of(law) is dist.Delta:
            return now(node.inputs[0])
        place, parameters = Family.of(law).place, random_nodes(law)
        if not (place and parameters and site.stream is not None and node.dtype == np.float64):
            return None
        placed = partial(with_values, place, law, parameters)
        if beta := learned_beta(law):  # it stays a parameter
            own = node.on(map(now, node.inputs), law=with_beta(law, beta))
            return expression(placed, own, *parameters)
        standard = standard_member(fixed(law))
        return standard and expression(placed, redrawn(site, standard, node.shape), *parameters)

    return graph.replaced(swap)


def _decided(node: Node, now: Renamed) -> Node | None:
    """The one case that a constant chooses everywhere, as in `jnp.var`."""
    if node.op != "select_n" or node.inputs[0].is_random or not node.is_random:
        return None
    choices = np.unique(node.inputs[0].compact)
    case = node.inputs[1 + int(choices[0])] if len(choices) == 1 else None
    return now(case) if case and case.is_random else None
