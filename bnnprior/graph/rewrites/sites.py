"""Latent sites drawn in another way."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions.transforms import AffineTransform

from bnnprior.graph.flatten import expression
from bnnprior.graph.model import Graph, Renamed, Site, fixed
from bnnprior.graph.nodes import Node, as_node, key_node, opaque
from bnnprior.priors.anatomy import class_of, parameters_of, replace_parameters, unwrap
from bnnprior.priors.family import Family, standard_member

NORMAL = dist.Normal(validate_args=False)


def redrawn(site: Site, law: dist.Distribution, shape: tuple[int, ...]) -> Node:
    """The site as that many independent values of a scalar law, from its own key."""
    dtype = site.node.dtype

    def draw(words: jax.Array) -> jax.Array:
        return jnp.asarray(law.sample(site.key(words), shape), dtype)

    drawn = opaque("draw", draw, shape, key_node(), work=math.prod(shape))
    return site.node.on([drawn], shape, law=law.expand(shape))


def standardised(graph: Graph) -> Graph:
    """Each prior as arithmetic on i.i.d. values, so that `Normal(0, s)` reads as `s * z` does."""

    def swap(node: Node, now: Renamed) -> Node | None:
        site = graph.sites[node.params["site"]] if node.op == "sample" else None
        if site is None or site.stream is None or site.improper or node.dtype != np.float64:
            return None
        return _as_arithmetic(site, replace_parameters(unwrap(site.distribution), Node, now))

    return graph.replaced(swap)


def _as_arithmetic(site: Site, prior: Any) -> Node | None:
    family, shape = Family.of(prior), site.node.shape
    if class_of(prior) is dist.TransformedDistribution:
        if {*map(class_of, prior.transforms)} != {AffineTransform}:
            return None
        base = unwrap(prior.base_dist)
        value = _as_arithmetic(site, base)
        if value is None and (law := Site("", site.node, base, stream=0).scalar_law):
            value = redrawn(site, law, shape)
        for step in prior.transforms:
            value = value and _placed(value, step.loc, step.scale)
        return value
    if family.is_location_scale and not prior.event_dim:
        standard = standard_member(fixed(prior))
        return standard and _placed(redrawn(site, standard, shape), prior.loc, prior.scale)
    if family.from_normals:
        parameters = [each for each in parameters_of(prior, Node) if each.is_random]
        from_normals = partial(with_values, family.from_normals, prior, parameters)
        return expression(from_normals, redrawn(site, NORMAL, shape), *parameters)
    return None


def _placed(standard: Node, loc: Any, scale: Any) -> Node:
    """A scale of 1 is kept, so that one compiled program serves every scale."""
    value, loc = expression(jnp.multiply, standard, as_node(scale)), as_node(loc)
    return expression(jnp.add, value, loc) if loc.is_random or loc.compact.any() else value


def with_values(
    function: Callable[[Any, jax.Array], jax.Array],
    prior: Any,
    parameters: list[Node],
    argument: jax.Array,
    *values: jax.Array,
) -> jax.Array:
    known = dict(zip(parameters, values, strict=True))
    live = replace_parameters(prior, Node, lambda n: known[n] if n.is_random else n.compact)
    return function(live, argument)
