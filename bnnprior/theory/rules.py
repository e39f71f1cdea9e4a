"""The tail algebra for operations that are not functions of a single array."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bnnprior.graph.nodes import Node
from bnnprior.theory.law import Half, Law, Unknown

Rule = Callable[..., Law]  # (node, *the laws of its inputs)


def _product(node: Node, first: Law, second: Law) -> Law:
    """θ adds. It is exact when one factor is a two-sided weight, independent of the other.

    The largest term then has the sum of the θ (Theorem 2.2 of the paper), and the other terms
    share its sign with a probability that stays above 0 (Lemma 3.1).
    """
    if first.limit == 0 or second.limit == 0:
        return Law(Half(0), Half(0), "identically 0")
    contracted = node.params["dimension_numbers"][0]
    terms = math.prod(node.inputs[0].shape[axis] for axis in contracted[0])
    half = Half(terms * first.limit * second.limit, first.at_most + second.at_most)
    laws = (first, second)
    factors = [law for law, operand in zip(laws, node.inputs, strict=True) if operand.is_random]
    reason = " × ".join(law.reason for law in factors)
    if node.inputs[0].sources & node.inputs[1].sources:
        return Law(half, half, reason, "both factors depend on one site")
    inherited = [law.doubt for law in laws if not law.is_exact]
    doubt = "the weights are not independent with two equal tails"
    for weight, other in [(1, 0), (0, 1)]:
        left, right = laws[weight].left, laws[weight].right
        if not (laws[weight].independent and left.reached and right.reached):
            continue
        if not _can_be_non_zero(node.inputs[other], laws[other], contracted[other]):
            doubt = "a layer's input may be all zeros"
            continue
        at_least = laws[other].at_least + min(left.at_least, right.at_least)
        half = replace(half, at_least=at_least, reached=True)
        return Law(half, half, reason, (*inherited, doubt)[0], fills_line=laws[weight].fills_line)
    return Law(half, half, reason, (*inherited, doubt)[0])


def _can_be_non_zero(node: Node, law: Law, contracted: tuple[int, ...]) -> bool:
    if node.is_random:
        return law.left.reached or law.right.reached
    return bool(np.any(node.constant != 0, axis=tuple(contracted)).all())


def _sum(node: Node, first: Law, second: Law) -> Law:
    """The heavier term wins, unless the terms depend on each other and may cancel."""
    independent = not node.inputs[0].sources & node.inputs[1].sources

    def right_half(x: Law, y: Law) -> Half:
        at_least, reached = 0.0, False
        for one, other in [(x, y), (y, x)]:
            if independent or one.right.at_least > other.left.at_most:
                at_least = max(at_least, one.right.at_least)
            helps = other.left.limit <= 0 or (independent and other.right.reached)
            reached |= one.right.reached and helps
        at_most = max(x.right.at_most, y.right.at_most)
        return Half(x.right.limit + y.right.limit, at_most, at_least, reached or at_least > 0)

    heavier = max(first, second, key=lambda law: (law.at_most, law.at_least))
    same_shapes = all(operand.shape == node.shape for operand in node.inputs)
    return Law(
        right_half(first.mirrored, second.mirrored),
        right_half(first, second),
        heavier.reason,
        heavier.doubt if independent else "the terms of a sum may cancel",
        fills_line=independent and (first.fills_line or second.fills_line),
        independent=independent and same_shapes and first.independent and second.independent,
    )


def _difference(node: Node, first: Law, second: Law) -> Law:
    return _sum(node, first, second.mirrored)


def _rearranged(node: Node, law: Law, *_: Law) -> Law:
    if any(position.is_random for position in node.inputs[1:]):
        raise Unknown(f"no rule for '{node.op}' at a random position")
    return replace(law, independent=law.independent and node.size <= node.inputs[0].size)


RULES: dict[str, Rule] = {
    "dot_general": _product,
    "add": _sum,
    "sub": _difference,
}
RULES |= dict.fromkeys(
    ["broadcast_in_dim", "dynamic_slice", "reshape", "rev", "slice", "squeeze", "transpose"],
    _rearranged,
)
