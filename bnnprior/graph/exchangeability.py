"""Which sites have units that provably share one law, and so may be pooled.

An axis of a value is exchangeable if permuting it is the same as permuting certain axes of i.i.d.
latent sites, its carriers, which leaves the prior unchanged.
"""

from collections.abc import Iterable, Sequence

import jax
import numpy as np

from bnnprior.graph.nodes import ELEMENTWISE, Node, ancestors
from bnnprior.graph.trace import ModelGraph, Site
from bnnprior.priors.parameters import parameters_of
from bnnprior.priors.support import unwrap

Carriers = frozenset[tuple[str, int]]
Axes = dict[int, Carriers]


def exchangeable_sites(graph: ModelGraph, sites: Iterable[Site]) -> set[str]:
    """The names of those sites whose last axis is exchangeable."""
    sites = list(sites)
    known: dict[Node, Axes] = {}
    for node in ancestors(site.node for site in sites):
        if node.op == "sample":
            known[node] = _of_sample(graph.sites[node.params["site"]])
        elif node.is_random:
            known[node] = _of_operation(node, known)
    return {site.name for site in sites if len(site.node.shape) - 1 in known.get(site.node, {})}


def _of_sample(site: Site) -> Axes:
    inner, rank = unwrap(site.distribution), len(site.node.shape)
    sizes = (1,) * (rank - len(inner.shape())) + inner.batch_shape
    if max(sizes, default=1) > 1 and not site.has_random_parameters:
        arrays = parameters_of(site.fixed_distribution(), np.ndarray | jax.Array)
        if arrays and all(np.all(array == array.ravel()[0]) for array in map(np.asarray, arrays)):
            sizes = (1,) * len(sizes)
    return {axis: frozenset([(site.name, axis)]) for axis, size in enumerate(sizes) if size == 1}


def _of_operation(node: Node, known: dict[Node, Axes]) -> Axes:
    axes = {
        axis: _combined(node.inputs, origins, known) for axis, origins in _origins(node).items()
    }
    return {axis: carriers for axis, carriers in axes.items() if carriers is not None}


def _origins(node: Node) -> dict[int, list[int | None]]:
    """For each output axis, the axis of each input that it comes from, if any."""
    if not node.inputs:
        return {}
    shape, rank = node.inputs[0].shape, len(node.shape)
    if node.op in ELEMENTWISE:
        return {axis: [axis] * len(node.inputs) for axis in range(rank)}
    if node.op == "dot_general":
        contracted, batch = node.params["dimension_numbers"]
        left, right = (
            [a for a in range(len(operand.shape)) if a not in (*contracted[i], *batch[i])]
            for i, operand in enumerate(node.inputs)
        )
        pairs = [*zip(*batch, strict=True), *((a, None) for a in left), *((None, a) for a in right)]
        return dict(enumerate(map(list, pairs)))
    if node.op == "conv_general_dilated":
        if node.params["feature_group_count"] * node.params["batch_group_count"] > 1:
            return {}
        _, kernel, output = node.params["dimension_numbers"]
        return {output[1]: [None, kernel[0]]}
    if node.op in ("reduce_window_max", "reduce_window_min", "reduce_window_sum"):
        windows = enumerate(
            zip(node.params["window_dimensions"], node.params["padding"], strict=True)
        )
        return {
            a: [a]
            for a, (size, pads) in windows
            if size == 1 and not any(pads) and shape[a] == node.shape[a]
        }
    if node.op in ("reduce_max", "reduce_min", "reduce_sum"):
        kept = [a for a in range(len(shape)) if a not in node.params["axes"]]
        return {axis: [origin] for axis, origin in enumerate(kept)}
    if node.op == "broadcast_in_dim":
        origins = {to: a for a, to in enumerate(node.params["broadcast_dimensions"])}
        return {axis: [origins.get(axis)] for axis in range(rank)}
    if node.op == "transpose":
        return {axis: [origin] for axis, origin in enumerate(node.params["permutation"])}
    if node.op == "squeeze":
        kept = [a for a in range(len(shape)) if a not in node.params["dimensions"]]
        return {axis: [origin] for axis, origin in enumerate(kept)}
    keeps_last = rank > 0 and shape[-1:] == node.shape[-1:]
    if keeps_last and node.op in ("slice", "reshape") and not node.params.get("dimensions"):
        return {rank - 1: [len(shape) - 1]}
    return {}


def _combined(
    inputs: Sequence[Node], origins: Sequence[int | None], known: dict[Node, Axes]
) -> Carriers | None:
    """The carriers of all inputs, if permuting them together does to each input what it should."""
    own = []
    for operand, axis in zip(inputs, origins, strict=True):
        carriers: Carriers | None = frozenset()
        if axis is not None and operand.shape and operand.shape[axis] > 1:
            if operand.is_random:
                carriers = known[operand].get(axis)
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
