"""Elementwise operations between different arrays, and choices among them."""

import math
import operator
from contextlib import suppress
from dataclasses import replace

from bnnprior.findings import Finding
from bnnprior.graph.flatten import expression
from bnnprior.graph.nodes import Node
from bnnprior.tails.rules import algebra
from bnnprior.tails.rules.arrays import ArrayFact, Fresh, Joint, Reader, combine
from bnnprior.tails.rules.fact import ZERO, Fact, Half, Unknown

_ORDERS = [(0, 1), (1, 0)]


def add(node: Node, read: Reader) -> ArrayFact:
    facts = [read(operand) for operand in node.inputs]
    if node.op == "sub":
        facts[1] = _negated(facts[1])
    for one, other in _ORDERS:
        if not facts[other].live:
            return facts[one]
    independent = read.independent(*node.inputs)
    own = [
        fresh if fresh and fresh.sources.independent_of(read.sources(other)) else None
        for fresh, other in zip([fact.fresh for fact in facts], node.inputs[::-1], strict=True)
    ]

    def added(*kinds: Fact) -> Fact:
        first, second = (
            algebra.Summand(kind, fresh is not None, fresh is not None and fresh.unbounded)
            for kind, fresh in zip(kinds, own, strict=True)
        )
        return algebra.add(first, second, independent)

    def joint(one: int, other: int) -> Joint:
        lead, axes = facts[one], facts[one].joint.axes
        spread = lead.spread_over(axes) if independent and not lead.has_zeros else None
        if spread == 0 and facts[other].spread_over(axes) is None:
            spread = None  # a shift can push a bounded array to one side
        free = lead.fills_space and not lead.has_zeros and (independent or own[one] is not None)
        return Joint(axes, free=free, spread=spread)

    elements = combine(added, *(fact.elements for fact in facts))
    return _assembled(node, read, ArrayFact(elements), [joint(*order) for order in _ORDERS])


def multiply(node: Node, read: Reader) -> ArrayFact:
    facts, independent = [read(operand) for operand in node.inputs], read.independent(*node.inputs)

    def joint(one: int, other: int) -> Joint:
        lead, factors, axes = facts[one], facts[other].live, facts[one].joint.axes
        is_steady = node.inputs[other].size == 1 and all(map(algebra.is_steady, factors))
        if not ((independent or is_steady) and factors and all(each.reached for each in factors)):
            return Joint()
        spread = lead.spread_over(axes)
        if spread is not None:
            spread += min(factor.at_least for factor in factors)
        free = independent and lead.fills_space and node.inputs[other].size == 1
        return Joint(axes, free=free, spread=spread)

    elements = combine(
        lambda x, y: algebra.multiply(x, y, independent), *(fact.elements for fact in facts)
    )
    return _assembled(node, read, ArrayFact(elements), [joint(*order) for order in _ORDERS])


def _assembled(node: Node, read: Reader, result: ArrayFact, joints: list[Joint]) -> ArrayFact:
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


def negate(node: Node, read: Reader) -> ArrayFact:
    return _negated(read(node.inputs[0]))


def _negated(fact: ArrayFact) -> ArrayFact:
    return replace(fact, elements=fact.elements.map(operator.attrgetter("mirrored")))


def divide(node: Node, read: Reader) -> ArrayFact:
    read(node.inputs[1])  # if it is unknown, so is its reciprocal
    return read(expression(lambda x, y: x * (1 / y), *node.inputs))


def extreme(node: Node, read: Reader) -> ArrayFact:
    pick = algebra.largest if node.op == "max" else algebra.smallest
    parts = [read(operand).elements for operand in node.inputs]
    return ArrayFact(combine(lambda *kinds: pick(kinds), *parts))


def select(node: Node, read: Reader) -> ArrayFact:
    which, *cases = node.inputs
    numbers = read(which).elements.kinds
    low, high = min(-x.left.limit for x in numbers), max(x.right.limit for x in numbers)
    if len(only := [case for i, case in enumerate(cases) if low <= i <= high]) == 1:
        return read(only[0])  # a guard against NaN, say, whose other case has no tail
    if len(cases) == 2 and not read(cases[0]).live:  # dropout
        return read(expression(operator.mul, which, cases[1]))
    blindly = all(read.independent(which, case) for case in cases)

    def chosen(number: Fact, *options: Fact) -> Fact:
        possible = [
            x for i, x in enumerate(options) if -number.left.limit <= i <= number.right.limit
        ]
        doubt = Finding("bound.condition")
        return algebra.any_of(possible or options, doubt, blindly=blindly or len(possible) == 1)

    return ArrayFact(combine(chosen, *(read(operand).elements for operand in node.inputs)))


def comparison(node: Node, read: Reader) -> ArrayFact:
    return ArrayFact.all(Fact.between(0, 1).named("a comparison"))


def logical(node: Node, read: Reader) -> ArrayFact:
    if node.dtype != bool:
        for operand in node.inputs:
            read(operand)  # the bits are usually a key's, which is the better reason
        raise Unknown(f"no rule for '{node.op}' of the bits of whole numbers")
    with suppress(Unknown):
        if not any(read(operand).live for operand in node.inputs) and node.inputs[0].size:
            return ArrayFact.all(ZERO)
    return comparison(node, read)


def is_finite(node: Node, read: Reader) -> ArrayFact:
    """In exact arithmetic, every value that the rules cover is finite."""
    with suppress(Unknown):
        halves = [half for x in read(node.inputs[0]).live for half in (x.left, x.right)]
        if all(half.at_most or math.isfinite(half.limit) for half in halves):  # else it may be ∞
            return ArrayFact.all(Fact.between(1, 1, surely=True))
    return comparison(node, read)


def position(node: Node, read: Reader) -> ArrayFact:
    return ArrayFact.all(Fact.between(0, node.inputs[0].size).named("a position"))


def reordered(node: Node, read: Reader) -> ArrayFact:
    """One output of `sort` or `top_k`."""
    if node.op == "top_k" and node.output:
        return position(node, read)
    kinds = read(node.inputs[node.output]).elements.kinds
    doubt = Finding("bound.reordering", op=node.op)
    return ArrayFact.all(algebra.any_of(kinds, doubt, blindly=False))


def bernoulli(node: Node, read: Reader) -> ArrayFact:
    """`jax.random.bernoulli(key, p)`."""

    def mask(p: Fact) -> Fact:
        right = Half(float(p.right.limit > 0), reached=p.right.reached)
        return replace(Fact.between(0, 1), right=right).named("a mask")

    return ArrayFact(read(node.inputs[1]).elements.map(mask))
