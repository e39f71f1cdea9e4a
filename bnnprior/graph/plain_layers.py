"""Whether a layer's weights are plain: independent, with one fixed law around a centre."""

import numpy as np
import numpyro.distributions as dist

from bnnprior.findings import Finding
from bnnprior.graph.layers import FoundLayer, consumers_in, is_layer
from bnnprior.graph.model import Graph, Site
from bnnprior.graph.nodes import KEY, Node, ancestors, latent_behind
from bnnprior.graph.rewrites.knobs import can_rescale
from bnnprior.graph.rewrites.mixtures import MIXTURES
from bnnprior.priors.anatomy import class_of, laws_in, unwrap
from bnnprior.priors.limits import support_bounds


def structure_of(graph: Graph, layer: FoundLayer) -> Finding | None:
    """The structure that its author gave the layer's prior, or None if it is plain."""
    site, steps = graph.sites[layer.weight_site], ancestors([layer.weight])
    steps = [node for node in steps if node.is_random and node.op != "sample"]
    has_others = bool(layer.weight.sources - {KEY, site.name})
    if site.has_random_parameters or has_others or _is_scaled_outside(graph, layer):
        return Finding("structure.hierarchical")
    if unwrap(site.distribution).event_dim or any(node.is_product for node in steps):
        return Finding("structure.correlated")
    if not all(_moves_or_stretches(node) for node in steps if site.name in node.sources):
        return Finding("structure.transformed")
    if not can_rescale(site):
        return Finding("structure.out_of_reach")
    law = site.fixed_distribution()
    if law.is_discrete or any(class_of(part) in MIXTURES for part in laws_in(law)):
        return Finding("structure.mixture")
    return None if _is_two_sided(site) else Finding("structure.limited")


def _moves_or_stretches(node: Node) -> bool:
    if node.is_copy or node.operation.kind == "movement" or node.op == "select_n":
        return all(each.sources <= {KEY} for each in node.controls)
    weights = [each for each in node.inputs if each.sources - {KEY}]
    return node.is_elementwise and node.is_polynomial and node.power is None and len(weights) == 1


def _is_two_sided(site: Site) -> bool:
    """A uniform law about 0 is a usual start for weights. Any other limit is there for a reason."""
    law = unwrap(site.fixed_distribution())
    low, high = support_bounds(law)
    if class_of(law) is dist.Uniform:
        return bool(np.allclose(low, -high))
    return bool(np.isinf(low).all() and np.isinf(high).all())


def _is_scaled_outside(graph: Graph, layer: FoundLayer) -> bool:
    """As in `(x * scales) @ w` and `scale * (x @ w)`."""
    beside = [layer.inputs, *consumers_in(graph.nodes)[layer.product]]
    factors = (each for node in beside if node.op in ("mul", "div") for each in node.inputs)
    return any(_is_a_learned_scale(graph, factor) for factor in factors)


def _is_a_learned_scale(graph: Graph, factor: Node) -> bool:
    steps = [node for node in ancestors([factor]) if node.is_random]
    laws = [graph.sites[name].fixed_distribution() for name in latent_behind([factor])]
    if not laws or any(law.is_discrete for law in laws) or any(map(is_layer, steps)):
        return False
    is_made_positive = any(node.op == "exp" or "softplus" in node.calls for node in steps)
    return is_made_positive or all(np.all(support_bounds(law)[0] >= 0) for law in laws)
