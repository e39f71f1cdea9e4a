"""Elementwise operations between different arrays."""

import operator
from dataclasses import replace

from bnnprior.graph.flatten import expression
from bnnprior.graph.nodes import Node
from bnnprior.theory import algebra
from bnnprior.theory.arrays import ArrayLaw, Fresh, Joint, Reader
from bnnprior.theory.elements import combine
from bnnprior.theory.law import Law

_ORDERS = [(0, 1), (1, 0)]


def add(node: Node, read: Reader) -> ArrayLaw:
    laws = [read(operand) for operand in node.inputs]
    if node.op == "sub":
        laws[1] = _negated(laws[1])
    for one, other in _ORDERS:
        if not laws[other].live:
            return laws[one]
    independent = read.independent(*node.inputs)
    own = [
        fresh if fresh and fresh.sources.independent_of(read.sources(other)) else None
        for fresh, other in zip([law.fresh for law in laws], node.inputs[::-1], strict=True)
    ]

    def added(*kinds: Law) -> Law:
        first, second = (
            algebra.Term(kind, fresh is not None, fresh is not None and fresh.unbounded)
            for kind, fresh in zip(kinds, own, strict=True)
        )
        return algebra.add(first, second, independent)

    def joint(one: int, other: int) -> Joint:
        lead, axes = laws[one], laws[one].joint.axes
        spread = lead.spread_over(axes) if independent and not lead.has_zeros else None
        if spread == 0 and laws[other].spread_over(axes) is None:
            spread = None  # a shift can push a bounded array to one side
        free = lead.fills_space and not lead.has_zeros and (independent or own[one] is not None)
        return Joint(axes, free=free, spread=spread)

    elements = combine(added, *(law.elements for law in laws))
    return _assembled(node, read, ArrayLaw(elements), [joint(*order) for order in _ORDERS])


def multiply(node: Node, read: Reader) -> ArrayLaw:
    laws, independent = [read(operand) for operand in node.inputs], read.independent(*node.inputs)

    def joint(one: int, other: int) -> Joint:
        lead, factors, axes = laws[one], laws[other].live, laws[one].joint.axes
        if not (independent and factors and all(factor.reached for factor in factors)):
            return Joint()
        spread = lead.spread_over(axes)
        if spread is not None:
            spread += min(factor.at_least for factor in factors)
        return Joint(axes, free=lead.fills_space and node.inputs[other].size == 1, spread=spread)

    elements = combine(
        lambda x, y: algebra.multiply(x, y, independent), *(law.elements for law in laws)
    )
    return _assembled(node, read, ArrayLaw(elements), [joint(*order) for order in _ORDERS])


def _assembled(node: Node, read: Reader, result: ArrayLaw, joints: list[Joint]) -> ArrayLaw:
    """Add the better of the two operands' joint facts, and what independent operands keep."""

    def worth(joint: Joint) -> tuple[float, ...]:
        return joint.free or joint.spread is not None, len(joint.axes), joint.spread or 0

    joint, fresh = max(joints, key=worth), None
    for one, other in _ORDERS if read.independent(*node.inputs) else []:
        lead, second = read(node.inputs[one]), read(node.inputs[other])
        mine, theirs = lead.joint, second.joint
        if not node.inputs[other].is_random:
            theirs = mine
        if node.inputs[one].is_random and mine.axes == theirs.axes:
            both = mine.independent and theirs.independent
            free = joints[one].free or (mine.free and theirs.free)
            joint = max(
                replace(joints[one], axes=mine.axes, independent=both, free=free), joint, key=worth
            )
        if lead.fresh:
            sources = lead.fresh.sources | read.sources(node.inputs[other])
            fresh = Fresh(sources, lead.fresh.unbounded)
    return replace(result, joint=joint, fresh=fresh)


def negate(node: Node, read: Reader) -> ArrayLaw:
    return _negated(read(node.inputs[0]))


def _negated(law: ArrayLaw) -> ArrayLaw:
    return replace(law, elements=law.elements.map(operator.attrgetter("mirrored")))


def divide(node: Node, read: Reader) -> ArrayLaw:
    read(node.inputs[1])  # if it is unknown, so is its reciprocal
    return read(expression(lambda x, y: x * (1 / y), *node.inputs))


def extreme(node: Node, read: Reader) -> ArrayLaw:
    pick = algebra.largest if node.op == "max" else algebra.smallest
    parts = [read(operand).elements for operand in node.inputs]
    return ArrayLaw(combine(lambda *kinds: pick(kinds), *parts))
