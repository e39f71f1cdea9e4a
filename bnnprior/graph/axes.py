"""The axes along which an operation treats each position alone, and all of them alike."""

import math
from typing import NamedTuple

import numpy as np

from bnnprior.graph.nodes import Node, reached


class DotAxes(NamedTuple):
    """The axes of one operand of a `dot_general`. The result has batch, left's own, right's own."""

    batch: tuple[int, ...]
    own: tuple[int, ...]
    summed: tuple[int, ...]


def roles_in(product: Node) -> list[DotAxes]:
    return [
        DotAxes((*batch,), (*(a for a in range(rank) if a not in (*summed, *batch)),), (*summed,))
        for rank, summed, batch in zip(
            (len(operand.shape) for operand in product.inputs),
            *product.params["dimension_numbers"],
            strict=True,
        )
    ]


def terms_in(product: Node) -> int:
    """How many terms each element of a matrix product or a convolution adds up."""
    if product.op == "dot_general":
        summed = roles_in(product)[1].summed
    else:
        summed = product.params["dimension_numbers"][1][1:]
    return math.prod(product.inputs[1].shape[axis] for axis in summed)


def origins(node: Node) -> dict[int, list[int | None]]:
    """For each such output axis, the axis of each input that it comes from, if any."""
    if not node.inputs:
        return {}
    shape, rank, along = node.inputs[0].shape, len(node.shape), node.operation.along
    if node.is_elementwise:
        return {axis: [axis] * len(node.inputs) for axis in range(rank)}
    if node.op == "outcome":
        return {0: [*node.params["by_row"]]} if 0 in node.params["by_row"] else {}
    if node.op == "dot_general":
        left, right = roles_in(node)
        pairs = [
            *zip(left.batch, right.batch, strict=True),
            *((axis, None) for axis in left.own),
            *((None, axis) for axis in right.own),
        ]
        return dict(enumerate(map(list, pairs)))
    if node.op == "conv_general_dilated":
        if node.params["feature_group_count"] * node.params["batch_group_count"] > 1:
            return {}
        image, kernel, output = node.params["dimension_numbers"]
        return {output[0]: [image[0], None], output[1]: [None, kernel[0]]}
    if along == "window_dimensions":
        windows = enumerate(
            zip(node.params["window_dimensions"], node.params["padding"], strict=True)
        )
        return {
            a: [a]
            for a, (size, pads) in windows
            if size == 1 and not any(pads) and shape[a] == node.shape[a]
        }
    if along == "axes":
        kept = [a for a in range(len(shape)) if a not in node.params["axes"]]
        return {axis: [origin] for axis, origin in enumerate(kept)}
    if node.op == "broadcast_in_dim":
        sources = {to: a for a, to in enumerate(node.params["broadcast_dimensions"])}
        return {axis: [sources.get(axis)] for axis in range(rank)}
    if node.op == "transpose":
        return {axis: [origin] for axis, origin in enumerate(node.params["permutation"])}
    if node.op == "squeeze":
        kept = [a for a in range(len(shape)) if a not in node.params["dimensions"]]
        return {axis: [origin] for axis, origin in enumerate(kept)}
    if along:
        worked = np.atleast_1d(node.params[along])
        return {axis: [axis] * len(node.inputs) for axis in range(rank) if axis not in worked}
    if node.op == "stack":
        kept = [a for a in range(rank) if a != node.params["axis"]]
        return {axis: [origin] * len(node.inputs) for origin, axis in enumerate(kept)}
    if node.op == "unstack":
        return {axis: [axis + (axis >= node.params["axis"])] for axis in range(rank)}
    if node.op == "pad":
        return {
            a: [a, None] for a, pads in enumerate(node.params["padding_config"]) if not any(pads)
        }
    if node.op == "slice":
        return {axis: [axis] for axis in range(rank) if shape[axis] == node.shape[axis]}
    if node.op == "gather":
        return _of_gather(node)
    keeps_last = rank > 0 and shape[-1:] == node.shape[-1:]
    if keeps_last and node.op == "reshape" and not node.params.get("dimensions"):
        return {rank - 1: [len(shape) - 1]}
    return {}


def _of_gather(node: Node) -> dict[int, list[int | None]]:
    numbers, (table, _) = node.params["dimension_numbers"], node.inputs
    dropped = (*numbers.collapsed_slice_dims, *numbers.operand_batching_dims)
    sliced = [a for a in range(len(table.shape)) if a not in dropped]
    paired = dict(
        zip(numbers.start_indices_batching_dims, numbers.operand_batching_dims, strict=True)
    )
    looked_up = [a for a in range(len(node.shape)) if a not in numbers.offset_dims]
    whole: dict[int, list[int | None]] = {
        axis: [origin, None]
        for axis, origin in zip(numbers.offset_dims, sliced, strict=True)
        if node.shape[axis] == table.shape[origin] and origin not in numbers.start_index_map
    }
    return whole | {axis: [paired.get(origin), origin] for origin, axis in enumerate(looked_up)}


def row_axis(node: Node, rows: int) -> int | None:
    """The first axis of that length which is no axis of a weight."""
    long = (axis for axis, size in enumerate(node.shape) if size == rows > 1)
    return next((axis for axis in long if not is_of_a_weight(node, axis)), None)


def is_of_a_weight(node: Node, axis: int) -> bool:
    """Whether it leads back to latent sites alone, and to no data."""

    def is_long(node: Node, axis: int) -> bool:
        return bool(node.shape) and node.shape[axis] > 1

    def earlier(step: tuple[Node, int]) -> list[tuple[Node, int]]:
        node, axis = step
        sources = origins(node).get(axis, []) if node.is_random and is_long(*step) else []
        return [(n, a) for n, a in zip(node.inputs, sources, strict=False) if a is not None]

    steps = [step for step in reached([(node, axis)], earlier) if is_long(*step)]
    meets_data = any(not n.is_random and n.compact.shape[a] > 1 for n, a in steps)
    return not meets_data and any(n.op == "sample" for n, _ in steps)
