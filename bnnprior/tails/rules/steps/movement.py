"""Operations that move elements without changing them: reshaping, indexing, joining."""

import math
from dataclasses import replace

import numpy as np
from jax.lax import GatherScatterMode

from bnnprior.findings import Finding
from bnnprior.graph.nodes import Node
from bnnprior.tails.rules import algebra
from bnnprior.tails.rules.arrays import ArrayFact, Elements, Joint, Reader, long_axes
from bnnprior.tails.rules.fact import Unknown


def move(node: Node, read: Reader) -> ArrayFact:
    facts = {place: read(node.inputs[place]) for place in node.data_places}
    kinds = list(dict.fromkeys(kind for fact in facts.values() for kind in fact.elements.kinds))
    if random := [position for position in node.controls if position.is_random]:
        blindly = all(read.independent(i, node.inputs[place]) for i in random for place in facts)
        doubt = Finding("bound.random_position", op=node.op)
        return ArrayFact.all(algebra.any_of(kinds, doubt, blindly=blindly))
    if node.op == "gather" and _is_filled(node):
        raise Unknown("'gather' reads outside its operand")
    elements = Elements.all(kinds[0])
    if len(kinds) > 1:
        operands = [
            _numbered(operand, facts[place], kinds) if place in facts else operand.constant
            for place, operand in enumerate(node.inputs)
        ]
        numbers = np.asarray(node.apply(operands))
        elements = Elements.coded(numbers.astype(int), kinds.__getitem__)
    if len(facts) > 1 or node.op in ("concatenate", "stack"):
        return ArrayFact(elements)
    return ArrayFact(elements, _moved(node, facts[0].joint), facts[0].fresh)


def _is_filled(gather: Node) -> bool:
    operand, starts = gather.inputs
    axes = list(gather.params["dimension_numbers"].start_index_map)
    last = np.subtract(operand.shape, gather.params["slice_sizes"])[axes]
    outside = np.any((starts.compact < 0) | (starts.compact > last))
    return gather.params["mode"] == GatherScatterMode.FILL_OR_DROP and bool(outside)


def _numbered(operand: Node, fact: ArrayFact, kinds: list) -> np.ndarray:
    numbers = np.array([kinds.index(kind) for kind in fact.elements.kinds], np.float32)
    return np.broadcast_to(numbers[fact.elements.labels], operand.shape)


def _moved(node: Node, joint: Joint) -> Joint:
    """Joint facts hold for any selection of elements in which none is repeated."""
    shape = node.inputs[0].shape
    if node.op == "reshape" and not node.params["dimensions"]:
        axes = _reshaped(shape, node.shape, joint.axes)
    else:
        axes = {to for axis, to in _destinations(node).items() if axis in joint.axes}
    return replace(joint, axes=long_axes(node.shape, axes))


def _destinations(node: Node) -> dict[int, int]:
    params, axes = node.params, range(len(node.inputs[0].shape))
    if node.op == "broadcast_in_dim":
        return dict(enumerate(params["broadcast_dimensions"]))
    if node.op == "transpose":
        return {axis: to for to, axis in enumerate(params["permutation"])}
    if node.op in ("squeeze", "unstack"):
        dropped = params["dimensions"] if node.op == "squeeze" else [params["axis"]]
        return {axis: to for to, axis in enumerate(a for a in axes if a not in dropped)}
    if node.op == "gather":
        numbers = params["dimension_numbers"]
        dropped = (*numbers.collapsed_slice_dims, *numbers.operand_batching_dims)
        return dict(zip((a for a in axes if a not in dropped), numbers.offset_dims, strict=True))
    if node.op == "tile":
        return {axis: axis for axis in axes if params["reps"][axis] == 1}
    return {} if node.op == "reshape" else {axis: axis for axis in axes}


def _reshaped(old: tuple[int, ...], new: tuple[int, ...], joint: frozenset[int]) -> set[int]:
    """The new axes along which none of the old axes outside `joint` changes."""

    def strides(shape: tuple[int, ...], axis: int) -> tuple[int, int]:
        return math.prod(shape[axis + 1 :]), math.prod(shape[axis:])

    others = [strides(old, axis) for axis in long_axes(old) - joint]
    spans = {axis: strides(new, axis) for axis in range(len(new))}
    return {
        axis
        for axis, (step, span) in spans.items()
        if all(step % its_span == 0 or its_step % span == 0 for its_step, its_span in others)
    }
