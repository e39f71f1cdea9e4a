"""Finding, behind a matrix product, an i.i.d. weight that has no other use."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from bnnprior.graph.axes import roles_in
from bnnprior.graph.flatten import expression
from bnnprior.graph.model import Graph, Renamed, Site
from bnnprior.graph.nodes import Node, as_node

Groups = Sequence[Sequence[int]]


@dataclass(frozen=True)
class StandardProduct:
    """A product as `inputs @ (z * weight_scale) * unit_scale + mean`, for the site's values z.

    Attributes:
        inputs: `(batch, rows, fan_in)`, with any scale of each input taken in.
        weight_scale: `(batch, fan_in, width)`, if the scale is no product of those two kinds.
        assembled: From `inputs @ (z * weight_scale)` to the node that stands for the product.
    """

    site: Site
    law: dist.Distribution
    inputs: Node
    weight_scale: Node | None
    width: int
    assembled: Callable[[Node], Node]


def uses_in(graph: Graph) -> Counter[Node]:
    parameters = (node for site in graph.sites.values() for node in site.parameters)
    operands = (operand for node in graph.nodes for operand in node.inputs)
    return Counter([*graph.outputs.values(), *parameters, *operands])


def with_layers_replaced(
    graph: Graph,
    suits: Callable[[dist.Distribution], bool],
    units: Callable[[StandardProduct], Node | None],
    record: str,
) -> Graph:
    """`units` gives `(batch, rows, width)` values for a layer whose law `suits`, or None."""
    uses = uses_in(graph)

    def paths_from(node: Node) -> list[list[Node]]:
        """The paths from a site to this node on which each step alone reads the one before."""
        found, pending = [], [[node]]
        while pending:
            first, *_ = path = pending.pop()
            if uses[first] > 1:
                continue
            if first.op != "sample":
                pending += ([operand, *path] for operand in _linear_in(first))
            elif (law := graph.sites[first.params["site"]].scalar_law) and suits(law):
                found.append(path)
        return found

    def swap(node: Node, now: Renamed) -> Node | None:
        if node.op != "dot_general" or not jnp.issubdtype(node.dtype, jnp.floating):
            return None
        paths = [path for operand in node.inputs[::-1] for path in paths_from(operand)]
        if not paths or not node.size:
            return None
        path = max(paths, key=lambda path: path[0].size)
        layer = _layer(graph.sites[path[0].params["site"]], path, node, now)
        return (values := units(layer)) and layer.assembled(values)

    return graph.replaced(swap, record)


def _linear_in(node: Node) -> list[Node]:
    """The operands whose every element the node only moves, scales or shifts."""
    if not jnp.issubdtype(node.dtype, jnp.floating):
        return []
    if node.op in ("add", "sub", "mul", "neg") or node.only_reshapes:
        return [operand for operand in node.inputs if operand.size == node.size]
    return [node.inputs[0]] if node.op == "div" and node.inputs[0].size == node.size else []


def _layer(site: Site, path: list[Node], product: Node, now: Renamed) -> StandardProduct:
    weight, side = path[-1], product.inputs.index(path[-1])
    of_weight, of_inputs = roles_in(product)[:: 1 - 2 * side]
    inputs = _grouped(now(h := product.inputs[1 - side]), h.shape, of_inputs, spread=True)
    groups, weight_scale = (of_weight.batch, of_weight.summed, of_weight.own), None
    unit_scales = []
    for factor in _factors(path, now):
        scale = _grouped(factor, weight.shape, groups)
        if scale.shape[1] == 1:
            unit_scales.append(scale)
        elif scale.shape[2] == 1:
            inputs = folded(lambda h, s: h * s.swapaxes(1, 2), inputs, scale)
        else:
            weight_scale = (
                folded(lambda a, b: a * b, weight_scale, scale) if weight_scale else scale
            )

    def assembled(units: Node) -> Node:
        def finish(values: Any, *scales: Any) -> Any:
            values = math.prod(scales, start=values)
            values = values if side else values.swapaxes(1, 2)
            return values.reshape(product.shape).astype(product.dtype)

        result = expression(finish, units, *unit_scales)
        if not any(step.op in ("add", "sub") for step in path):
            return result
        at_zero = expression(lambda: jnp.zeros(path[0].shape, path[0].dtype))
        for before, step in zip(path, [*path[1:], product], strict=True):
            at_zero = step.on(at_zero if each is before else now(each) for each in step.inputs)
        return expression(jnp.add, result, at_zero)

    width = math.prod(weight.shape[axis] for axis in of_weight.own)
    return StandardProduct(site, site.scalar_law, inputs, weight_scale, width, assembled)


def _factors(path: list[Node], now: Renamed) -> list[Node]:
    """What the site's values are multiplied by, each with length 1 along the axes it ignores."""
    factors: list[Node] = []
    for before, step in pairwise(path):
        others = [now(operand) for operand in step.inputs if operand is not before]
        if step.operation.reshapes:
            factors = [_moved(factor, step) for factor in factors]
        elif step.op == "mul":
            factors += _parts(*others)
        elif step.op == "div":
            factors += (folded(lambda divisor: 1 / divisor, part) for part in _parts(*others))
        elif step.op == "neg" or (step.op == "sub" and step.inputs[1] is before):
            factors.append(as_node(-1.0))
    return factors


def _parts(factor: Node) -> list[Node]:
    if not factor.is_random:
        value = factor.compact
        for axis in range(value.ndim):
            value = first if np.all(value == (first := value.take([0], axis))) else value
        return [as_node(value)]
    if factor.op == "mul" and min(operand.size for operand in factor.inputs) < factor.size:
        return [part for operand in factor.inputs for part in _parts(operand)]
    if factor.op == "broadcast_in_dim":
        sizes = dict(
            zip(factor.params["broadcast_dimensions"], factor.inputs[0].shape, strict=True)
        )
        shape = [sizes.get(axis, 1) for axis in range(len(factor.shape))]
        return [expression(lambda array: array.reshape(shape), factor.inputs[0])]
    return [factor]


def _moved(factor: Node, step: Node) -> Node:
    if factor.size == 1:
        return folded(lambda array: array.reshape(()), factor)
    before, order = step.inputs[0].shape, step.params.get("permutation")
    if order is not None:
        return folded(lambda array: array.transpose(order), factor)
    only_ones_move = [n for n in before if n > 1] == [n for n in step.shape if n > 1]
    if only_ones_move and not step.params.get("dimensions"):
        sizes = (size for size, n in zip(factor.shape, before, strict=True) if n > 1)
        shape = [next(sizes) if n > 1 else 1 for n in step.shape]
        return folded(lambda array: array.reshape(shape), factor)
    return _parts(step.on([folded(lambda array: _spread(array, before), factor)]))[0]


def _grouped(node: Node, shape: tuple[int, ...], groups: Groups, spread: bool = False) -> Node:
    """The node with an axis for each group, of length 1 where it is constant along the group."""
    own = node.shape if node.size > 1 else (1,) * len(shape)
    varies = [spread or any(own[axis] > 1 for axis in group) for group in groups]
    long = {axis for group, on in zip(groups, varies, strict=True) if on for axis in group}
    full = tuple(size if axis in long else 1 for axis, size in enumerate(shape))
    sizes = [math.prod(full[axis] for axis in group) for group in groups]
    order = [axis for group in groups for axis in group]
    return folded(lambda a: _spread(a.reshape(own), full).transpose(order).reshape(sizes), node)


def _spread(array: Any, shape: tuple[int, ...]) -> Any:
    return (np if isinstance(array, np.ndarray) else jnp).broadcast_to(array, shape)


def folded(function: Callable[..., Any], *operands: Node) -> Node:
    """An expression in float64, which NumPy computes now if its operands are constants."""
    if any(operand.is_random for operand in operands):
        return expression(lambda *arrays: function(*(a.astype(float) for a in arrays)), *operands)
    with np.errstate(all="ignore"):
        return as_node(function(*(np.asarray(each.constant, float) for each in operands)))
