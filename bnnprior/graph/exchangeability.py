"""Which sites have units that provably share one law, and so may be pooled.

An axis of a value is exchangeable if permuting it is the same as permuting certain axes of i.i.d.
latent sites, its carriers, which leaves the prior unchanged.
"""

from collections.abc import Iterable, Sequence

import jax
import numpy as np

from bnnprior.graph.axes import origins
from bnnprior.graph.model import Graph, Site
from bnnprior.graph.nodes import Node, random_operands, walk
from bnnprior.priors.anatomy import parameters_of, unwrap

Carriers = frozenset[tuple[str, int]]
Axes = dict[int, Carriers]


def exchangeable_sites(graph: Graph, sites: Iterable[Site]) -> set[str]:
    """The names of those sites whose last axis is exchangeable."""
    sites = list(sites)

    def axes_of(node: Node, operands: list[Axes]) -> Axes:
        if node.op == "sample":
            return _of_sample(graph.sites[node.params["site"]])
        along = origins(node).items() if node.is_random else []
        axes = {axis: _combined(node.inputs, each, operands) for axis, each in along}
        return {axis: carriers for axis, carriers in axes.items() if carriers is not None}

    known = walk((site.node for site in sites), axes_of, operands=random_operands)
    return {site.name for site in sites if len(site.node.shape) - 1 in known[site.node]}


def _of_sample(site: Site) -> Axes:
    inner, rank = unwrap(site.distribution), len(site.node.shape)
    sizes = (1,) * (rank - len(inner.shape())) + inner.batch_shape
    if max(sizes, default=1) > 1 and not site.has_random_parameters:
        arrays = parameters_of(site.fixed_distribution(), np.ndarray | jax.Array)
        if arrays and all(np.all(array == array.ravel()[0]) for array in map(np.asarray, arrays)):
            sizes = (1,) * len(sizes)
    return {axis: frozenset([(site.name, axis)]) for axis, size in enumerate(sizes) if size == 1}


def _combined(
    inputs: Sequence[Node], axes: Sequence[int | None], known: Sequence[Axes]
) -> Carriers | None:
    """The carriers of all inputs, if permuting them together does to each input what it should."""
    own = []
    for operand, axis, its_axes in zip(inputs, axes, known, strict=True):
        carriers: Carriers | None = frozenset()
        if axis is not None and operand.shape and operand.shape[axis] > 1:
            if operand.is_random:
                carriers = its_axes.get(axis)
            elif np.any((value := operand.compact) != value.take([0], axis)):
                carriers = None
        if carriers is None:
            return None
        own.append(carriers)
    union = frozenset[tuple[str, int]]().union(*own)
    disturbed = any(
        site in operand.sources
        for operand, carriers in zip(inputs, own, strict=True)
        for site, _ in union - carriers
    )
    return None if disturbed else union
