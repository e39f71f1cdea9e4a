"""The variance of a unit that is a Gaussian of mean 0, given all but its own layer's weights."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from bnnprior.graph.flatten import expression
from bnnprior.graph.model import Graph, Target
from bnnprior.graph.nodes import Node, as_node, sources_behind
from bnnprior.graph.rewrites.cut import cut
from bnnprior.priors.anatomy import class_of, unwrap

_MOST_STEPS = 40  # from a unit back to its weights


def conditional_variance(graph: Graph, unit: Node) -> Node | None:
    """It has the unit's shape. None unless the unit is linear in centred Gaussians, and no more."""
    return _variance(graph, unit, frozenset(), False, _MOST_STEPS)


def fixed_variance(target: Target) -> float | None:
    """The target's variance, if nothing random sets it, so that the unit is a Gaussian."""
    variance = conditional_variance(target.graph, target.site.node)
    if variance is None or variance.is_random:
        return None
    part = cut(target.alone, {target.site.name: target.window})  # a constant is computed whole
    variance = conditional_variance(part, part.outputs[target.site.name])
    return float(variance.constant.item()) if variance else None


def _variance(
    graph: Graph, node: Node, held: frozenset[str], is_summed: bool, steps: int
) -> Node | None:
    """Each step is done again, on variances and with its factors squared.

    Args:
        held: The sites that something else on the way reads too, which are thus given.
        is_summed: Its elements will be added up, so no two of them may share a Gaussian.
    """
    if node.dtype != float or not steps:
        return None
    if not node.is_random:
        return None if node.compact.any() else node
    if node.sources <= held or node.loop:
        return None
    if node.op == "sample":
        return None if node.params["site"] in held else _of_site(graph, node)

    def of(place: int, is_summed: bool = is_summed) -> Node | None:
        others = sources_behind(each for i, each in enumerate(node.inputs) if i != place)
        return _variance(graph, node.inputs[place], held | others, is_summed, steps - 1)

    if node.op == "neg" or node.is_copy:
        return of(0)
    if node.operation.reshapes or node.op == "slice" or _is_a_lookup(node):
        may_repeat = node.op == "gather" or node.inputs[0].size < node.size
        moved = None if may_repeat and is_summed else of(0)
        return moved and node.on([moved, *node.inputs[1:]])
    if node.op in ("add", "sub"):
        is_apart = all(each.size == node.size or not each.is_random for each in node.inputs)
        first, second = (of(0), of(1)) if is_apart or not is_summed else (None, None)
        return first and second and _spread(jnp.add, node, first, second)
    if node.op in ("mul", "div") or (node.is_product and not is_summed):
        for place in (0,) if node.op == "div" else (1, 0):
            own, other = node.inputs[place], node.inputs[1 - place]
            is_apart = own.is_random and (own.size == node.size or not is_summed)
            if is_apart and (variance := of(place, is_summed or node.is_product)):
                return node.on([variance, expression(_squared, other)][:: 1 - 2 * place])
    return None


def _is_a_lookup(node: Node) -> bool:
    is_filled = np.nan_to_num(node.params.get("fill_value") or 0) != 0
    return node.op == "gather" and not (node.inputs[1].is_random or is_filled)


def _of_site(graph: Graph, node: Node) -> Node | None:
    site = graph.sites[node.params["site"]]
    law = unwrap(site.distribution)
    if site.stream is None or site.improper or class_of(law) is not dist.Normal:
        return None
    loc = as_node(law.loc)
    if loc.is_random or loc.compact.any():
        return None
    return _spread(_squared, node, as_node(law.scale))


def _squared(array: jax.Array) -> jax.Array:
    return jnp.square(array.astype(float))  # whole numbers would wrap around


def _spread(function: Callable[..., Any], like: Node, *operands: Node) -> Node:
    return expression(lambda *arrays: jnp.broadcast_to(function(*arrays), like.shape), *operands)
