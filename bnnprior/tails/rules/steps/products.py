"""Matrix products, einsums and convolutions: sums of products of two arrays."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bnnprior.findings import Finding
from bnnprior.graph.axes import roles_in, terms_in
from bnnprior.graph.nodes import Node
from bnnprior.tails.rules import algebra
from bnnprior.tails.rules.arrays import ArrayFact, Fresh, Joint, Reader, fold, long_axes
from bnnprior.tails.rules.fact import Fact

_LARGEST_FACTOR = 1024  # of a constant whose rank is worth computing


@dataclass(frozen=True)
class _Contraction:
    """Attributes have an entry for each of the two operands.

    Attributes:
        summed: The axes along which one output element meets the operand.
        kept: Where each axis goes that only this operand has.
        meets: From a mask on each operand, the outputs in which masked elements are multiplied.
    """

    summed: Sequence[Sequence[int]]
    kept: Sequence[dict[int, int]]
    meets: Callable[[np.ndarray, np.ndarray], np.ndarray]


def dot(node: Node, read: Reader) -> ArrayFact:
    roles, rank, kept, letters = roles_in(node), len(node.shape), [], []
    position, summed = len(roles[0].batch), [each.summed for each in roles]
    for each in roles:
        kept.append({axis: position + i for i, axis in enumerate(each.own)})
        position += len(each.own)
        names = kept[-1] | {axis: i for i, axis in enumerate(each.batch)}
        names |= {axis: rank + i for i, axis in enumerate(each.summed)}
        letters.append([names[axis] for axis in sorted(names)])

    def meets(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.einsum(first, letters[0], second, letters[1], [*range(rank)])

    return _contract(node, read, _Contraction(summed, kept, meets))


def convolution(node: Node, read: Reader) -> ArrayFact:
    params, (image, kernel) = node.params, node.inputs
    image_axes, kernel_axes, output_axes = params["dimension_numbers"]
    grouped = params["feature_group_count"] * params["batch_group_count"] > 1

    def meets(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        shapes = [*image.shape], [*kernel.shape]
        if not grouped:  # channels and inputs that are all alike need only one of them
            channels = max(first.shape[image_axes[1]], second.shape[kernel_axes[1]])
            shapes[0][image_axes[1]] = shapes[1][kernel_axes[1]] = channels
            shapes[0][image_axes[0]] = first.shape[image_axes[0]]
            shapes[1][kernel_axes[0]] = second.shape[kernel_axes[0]]
        masks = map(np.broadcast_to, (first, second), shapes)
        return np.asarray(node.apply([mask.astype(image.dtype) for mask in masks])) > 0.5

    kept = [{}, {} if grouped else {kernel_axes[0]: output_axes[1]}]
    return _contract(node, read, _Contraction([image_axes[1:], kernel_axes[1:]], kept, meets))


def _contract(node: Node, read: Reader, how: _Contraction) -> ArrayFact:
    """θ adds. It is exact if one operand works as weights, and is independent of the other."""
    facts, independent = [read(operand) for operand in node.inputs], read.independent(*node.inputs)
    spreads = {
        side: spread
        for side, operand in enumerate(node.inputs)
        if independent and operand.is_random
        if (spread := facts[side].spread_over(long_axes(operand.shape, how.summed[side])))
        is not None
    }
    count = terms_in(node)
    terms_independent = any(
        facts[side].joint.independent
        and long_axes(operand.shape, how.summed[side]) <= facts[side].joint.axes
        and not node.inputs[1 - side].is_random
        for side, operand in enumerate(node.inputs)
    )

    def total(pairs: Sequence[tuple[Fact, Fact]]) -> Fact:
        terms = [algebra.multiply(*pair, independent) for pair in pairs]
        fact = algebra.total(terms, count, terms_independent)
        for side, spread in spreads.items():
            proved = [pair for pair in pairs if pair[1 - side].reached]
            if proved:
                theta = spread + max(pair[1 - side].at_least for pair in proved)
                fact = _two_sided(fact, theta, spread > 0 and proved[0][side].fills_line)
        if independent:
            is_live = any(pair[1 - side].reached for side in spreads for pair in pairs)
            doubt = _LIGHTER if is_live else _MAY_BE_ZERO if spreads else _NO_WEIGHTS
            fact = replace(fact, doubt=algebra.doubt_of([x for pair in pairs for x in pair], doubt))
        return fact

    first, second = (
        fact.elements.masks(len(operand.shape)).items()
        for fact, operand in zip(facts, node.inputs, strict=True)
    )
    present = {
        (x, y): how.meets(here, there)
        for x, here in first
        for y, there in second
        if not (x.is_zero or y.is_zero)
    }
    result = ArrayFact(fold(total, present))
    if not spreads or not all(kind.left.reached and kind.right.reached for kind in result.live):
        return result
    # Of two that would do, the weights are the one with fewer sources.
    side = min(sorted(spreads, reverse=True), key=lambda side: len(node.inputs[side].sources))
    fresh = Fresh(read.sources(node.inputs[side]), unbounded=spreads[side] > 0)
    return replace(result, joint=_joint(node, how, facts, side, spreads[side]), fresh=fresh)


_NO_WEIGHTS, _MAY_BE_ZERO = Finding("bound.no_weights"), Finding("bound.zero_input")
_LIGHTER = Finding("bound.lighter_direction")


def _two_sided(fact: Fact, theta: float, fills_line: bool) -> Fact:
    left, right = (
        replace(half, at_least=max(half.at_least, theta), reached=True)
        for half in (fact.left, fact.right)
    )
    return replace(fact, left=left, right=right, fills_line=fact.fills_line or fills_line)


def _joint(
    node: Node, how: _Contraction, facts: list[ArrayFact], side: int, spread: float
) -> Joint:
    """A layer's units inherit from their weights; a full-rank constant adds its own axes."""
    weights, inputs, factor = facts[side], facts[1 - side], node.inputs[1 - side]
    if not all(kind.reached for kind in inputs.live):
        return Joint()
    axes = {to for axis, to in how.kept[side].items() if axis in weights.joint.axes}
    if axes and not long_axes(node.inputs[side].shape, how.summed[side]):
        along_units = weights.spread_over(weights.joint.axes)  # `spread` was of single elements
        if along_units is None:
            return Joint()
        spread = along_units
    unpadded = node.op == "dot_general"  # at a border, a convolution uses only part of its filter
    if (
        unpadded
        and not weights.has_zeros
        and _has_full_rank(factor, [*how.kept[1 - side]], how.summed[1 - side])
    ):
        axes.update(how.kept[1 - side].values())
    return Joint(
        long_axes(node.shape, axes),
        free=weights.fills_space and not weights.has_zeros,
        spread=spread + min((kind.at_least for kind in inputs.live), default=0),
    )


def _has_full_rank(factor: Node, rows: Sequence[int], columns: Sequence[int]) -> bool:
    height, width = (math.prod(factor.shape[axis] for axis in axes) for axes in (rows, columns))
    if factor.is_random or height * width != factor.size:
        return False
    if not 1 < height <= width <= _LARGEST_FACTOR:
        return False
    matrix = np.moveaxis(factor.constant, rows, range(len(rows))).reshape(height, width)
    return np.linalg.matrix_rank(matrix.astype(float)) == height
