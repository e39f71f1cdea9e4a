"""A graph rewritten so that rays and intervals see as much of it as they can."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import numpyro.distributions as dist

from bnnprior.graph.flatten import expression
from bnnprior.graph.likelihoods import random_nodes
from bnnprior.graph.model import Graph, Renamed, Window, fixed
from bnnprior.graph.nodes import Node
from bnnprior.graph.rewrites.cut import cut
from bnnprior.graph.rewrites.loops import unrolled
from bnnprior.graph.rewrites.sites import redrawn, standardised, with_values
from bnnprior.priors.anatomy import class_of, replace_parameters, unwrap
from bnnprior.priors.family import Family, standard_member
from bnnprior.probe.growth.logarithms import with_stable_logarithms


def prepared(graph: Graph, windows: Mapping[str, Window]) -> Graph:
    graph = _with_learned_scales(standardised(unrolled(graph, thorough=True)))
    return with_stable_logarithms(cut(graph.replaced(_decided), windows))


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
        standard = standard_member(fixed(law))
        placed = partial(with_values, place, law, parameters)
        return standard and expression(placed, redrawn(site, standard, node.shape), *parameters)

    return graph.replaced(swap)


def _decided(node: Node, now: Renamed) -> Node | None:
    """The one case that a constant chooses everywhere, as in `jnp.var`."""
    if node.op != "select_n" or node.inputs[0].is_random or not node.is_random:
        return None
    choices = np.unique(node.inputs[0].compact)
    case = node.inputs[1 + int(choices[0])] if len(choices) == 1 else None
    return now(case) if case and case.is_random else None
