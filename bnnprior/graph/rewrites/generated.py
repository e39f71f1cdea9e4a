"""The usual priors drawn by `priors/generator.py`, all sites of one standard law in one loop.

A loop for each site would be half of all that the compiler has to do.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np

from bnnprior.graph.equations import names_within
from bnnprior.graph.keys import is_threefry, site_words
from bnnprior.graph.model import Graph, Renamed, Site
from bnnprior.graph.nodes import Node, key_node, opaque
from bnnprior.graph.rewrites.sites import with_values
from bnnprior.priors.anatomy import parameters_of, replace_parameters, unwrap
from bnnprior.priors.family import Family
from bnnprior.priors.generator import Blocks, bits

_WORK_OF_GENERATOR = 0.2  # for each value, in JAX's normal draws
_BLOCK_LENGTHS, _MOST_PADDING = (64, 32, 16, 8, 4), 1.1
_MOST_POOLED = 2**16  # values in a site; the time to copy more is that of compiling its own loop


def with_fast_generator(graph: Graph) -> Graph:
    sites = {site.node: site for site in graph.latent.values() if _is_generated(site)}
    kinds = defaultdict[Hashable, list[Site]](list)
    for site in sites.values():
        kinds[_standard_law(site)].append(site)
    pooled = {
        name: place
        for kind, group in kinds.items()
        if kind and len(group) > 1
        for name, place in _pool(group).items()
    }

    of_bits = _replaceable_bits(graph)

    def swap(node: Node, now: Renamed) -> Node | None:
        if (site := sites.get(node)) is None:
            return _fast_bits(node, now) if node in of_bits else None
        prior = replace_parameters(unwrap(site.distribution), Node, now)
        random = [each for each in parameters_of(prior, Node) if each.is_random]
        source, start = pooled.get(site.name, (key_node(), None))
        value = partial(_alone, site) if start is None else partial(_from_pool, site, start)
        draw, work = partial(with_values, value, prior, random), _WORK_OF_GENERATOR * node.size
        return node.on([opaque("draw", draw, node.shape, source, *random, work=work)], fast=True)

    return graph.replaced(swap, "fast_generator")


def _replaceable_bits(graph: Graph) -> set[Node]:
    """Those of other priors and of dropout. One key must give one value, so it is all or none."""
    found = {node for node in graph.nodes if node.op == "random_bits" and node.is_random}
    is_nested = any("random_bits" in names_within(node.params) for node in graph.nodes)
    return found if all(map(_is_one_stream, found)) and not is_nested else set()


def _is_one_stream(node: Node) -> bool:
    key = node.inputs[0]
    return not key.shape and is_threefry(key.dtype) and node.params.get("num_streams", 1) == 1


def _fast_bits(node: Node, now: Renamed) -> Node:
    (key,) = node.inputs
    spare = np.uint64(64 - node.params["bit_width"])
    fast = opaque(
        "draw",
        lambda key: (bits(key, node.shape) >> spare).astype(node.dtype),
        node.shape,
        now(key),
        work=node.size * node.operation.work,
    )
    return replace(fast, dtype=node.dtype)


def _is_generated(site: Site) -> bool:
    is_plain = site.node.op == "sample" and site.stream is not None and site.node.dtype == float
    return is_plain and bool(Family.of(unwrap(site.distribution)).draw)


def _standard_law(site: Site) -> Any:
    """What draws its standard values, with its shapes; None if it is to be drawn alone."""
    prior = unwrap(site.fixed_distribution())
    family = Family.of(prior)
    shapes = [np.asarray(getattr(prior, name)) for name in family.shapes]
    if site.node.size > _MOST_POOLED or any(each.ndim or np.isnan(each) for each in shapes):
        return None
    return family.draw, *(each.item() for each in shapes)


def _pool(sites: Sequence[Site]) -> dict[str, tuple[Node, int]]:
    """The node that holds the standard values of them all, and where each site's begin."""
    sizes = np.array([site.node.size for site in sites])
    fitting = (
        n for n in _BLOCK_LENGTHS if np.sum(-sizes % n + sizes) <= _MOST_PADDING * sizes.sum()
    )
    length = next(fitting, _BLOCK_LENGTHS[-1])
    counts = -(-sizes // length)
    streams = np.repeat([site.stream for site in sites], counts)
    firsts = np.concatenate([length * np.arange(count, dtype=np.uint64) for count in counts])
    generate, *shapes = _standard_law(sites[0])

    def draw(words: jax.Array) -> jax.Array:
        blocks = Blocks(site_words(words, streams), firsts)
        return jax.lax.optimization_barrier(
            generate(blocks, (len(firsts), length), *shapes)
        ).ravel()

    pool = opaque("draw", draw, (len(firsts) * length,), key_node(), work=0)
    starts = length * (np.cumsum(counts) - counts)
    return {site.name: (pool, int(start)) for site, start in zip(sites, starts, strict=True)}


def _from_pool(site: Site, start: int, prior: Any, pool: jax.Array) -> jax.Array:
    family: Any = Family.of(prior)
    return family.place(prior, pool[start : start + site.node.size].reshape(site.node.shape))


def _alone(site: Site, prior: Any, words: jax.Array) -> jax.Array:
    family: Any = Family.of(prior)
    shapes = [getattr(prior, name) for name in family.shapes]
    # Flat and behind a barrier, or XLA would loop over a short last axis, and draw each value anew
    # for everything that reads it.
    shape = site.node.shape if any(map(np.ndim, shapes)) else (site.node.size,)
    standard = jax.lax.optimization_barrier(family.draw(site.key(words), shape, *shapes))
    return family.place(prior, standard.reshape(site.node.shape))
