"""A mixture as a choice among draws from all its components."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from bnnprior.graph.flatten import expression, expressions, sample_node
from bnnprior.graph.keys import site_key
from bnnprior.graph.likelihoods import random_nodes
from bnnprior.graph.model import Graph, Site
from bnnprior.graph.nodes import Node, key_node, opaque
from bnnprior.graph.rewrites.sites import with_values
from bnnprior.priors.anatomy import class_of, unwrap

MIXTURES = (dist.MixtureGeneral, dist.MixtureSameFamily)
_STREAMS_APART = 2**24  # beyond those of the sites and the outcomes


def as_a_choice(site: Site, prior: Any, value_of: Callable[[Site], Node]) -> Node:
    """The site's value, from those of its parts: the components and the choice."""
    shape, rank = site.node.shape, len(site.node.shape) - prior.event_dim

    def part(number: int, name: str, law: Any, shape: tuple[int, ...], dtype: Any) -> Node:
        stream = (site.stream or 0) + number * _STREAMS_APART
        own = _site(f"{name} of {site.name}", law, shape, dtype, stream)
        if not _has_learned_components(prior):  # a ray moves the mixture as a whole
            own.node.params = {**own.node.params, "moved_as": site.name}
        return value_of(own)

    if class_of(prior) is dist.MixtureGeneral:
        laws = enumerate(prior.component_distributions, start=1)
        parts = [part(i + 1, f"component {i}", law, shape, site.node.dtype) for i, law in laws]
    else:
        stacked = (*shape[:rank], prior.mixture_size, *shape[rank:])
        whole = part(2, "a component", prior.component_distribution, stacked, site.node.dtype)
        parts = expressions(lambda x: jnp.unstack(x, axis=rank), whole)

    def chosen(which: Any, *cases: Any) -> Any:
        which = jnp.broadcast_to(which[(..., *[None] * prior.event_dim)], shape)
        return jax.lax.select_n(which, *(case.astype(site.node.dtype) for case in cases))

    which = part(1, "the choice", prior.mixing_distribution, shape[:rank], np.dtype(np.int32))
    return expression(chosen, which, *parts)


def with_components_apart(graph: Graph) -> Graph:
    """Each mixture whose components have random parameters, as sites that have none hidden."""
    for site in graph.latent.values():
        if _has_learned_components(unwrap(site.distribution)):
            graph = _apart(graph, graph.sites[site.name])
    return graph


def _has_learned_components(prior: Any) -> bool:
    if class_of(prior) is dist.MixtureGeneral:
        return bool(random_nodes(prior.component_distributions))
    return class_of(prior) in MIXTURES and bool(random_nodes(prior.component_distribution))


def _apart(graph: Graph, mixture: Site) -> Graph:
    sites = dict(graph.sites)

    def entered(part: Site) -> Node:
        sites[part.name] = part
        return part.node

    value = as_a_choice(mixture, unwrap(mixture.distribution), entered)
    return replace(graph, sites=sites).replaced(lambda n, _: value if n is mixture.node else None)


def _site(name: str, law: Any, shape: tuple[int, ...], dtype: Any, stream: int) -> Site:
    def draw(law: Any, words: jax.Array) -> jax.Array:
        batch = shape[: len(shape) - law.event_dim]
        return law.expand(batch).sample(site_key(words, stream)).astype(dtype)

    parameters = random_nodes(law)
    drawing = partial(with_values, draw, law, parameters)
    drawn = opaque("draw", drawing, shape, key_node(), *parameters, work=float(np.prod(shape)))
    drawn.dtype = dtype
    return Site(name, sample_node(name, drawn), law, stream=stream)
