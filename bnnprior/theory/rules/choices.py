"""Masks, comparisons, and values picked by a condition."""

import operator
from dataclasses import replace

from bnnprior.graph.flatten import expression
from bnnprior.graph.nodes import Node
from bnnprior.theory import algebra
from bnnprior.theory.arrays import ArrayLaw, Reader
from bnnprior.theory.elements import combine
from bnnprior.theory.law import Half, Law


def select(node: Node, read: Reader) -> ArrayLaw:
    which, *cases = node.inputs
    if len(cases) == 2 and not read(cases[0]).live:  # dropout
        return read(expression(operator.mul, which, cases[1]))
    blindly = all(read.independent(which, case) for case in cases)

    def chosen(number: Law, *options: Law) -> Law:
        possible = [
            x for i, x in enumerate(options) if -number.left.limit <= i <= number.right.limit
        ]
        doubt = "a condition may avoid the heavy case"
        return algebra.any_of(possible or options, doubt, blindly=blindly or len(possible) == 1)

    return ArrayLaw(combine(chosen, *(read(operand).elements for operand in node.inputs)))


def comparison(node: Node, read: Reader) -> ArrayLaw:
    return ArrayLaw.all(Law.between(0, 1).named("a comparison"))


def position(node: Node, read: Reader) -> ArrayLaw:
    return ArrayLaw.all(Law.between(0, node.inputs[0].size).named("a position"))


def reordered(node: Node, read: Reader) -> ArrayLaw:
    """One output of `sort` or `top_k`."""
    if node.op == "top_k" and node.output:
        return position(node, read)
    kinds = read(node.inputs[node.output]).elements.kinds
    doubt = f"'{node.op}' may leave the extremes to other elements"
    return ArrayLaw.all(algebra.any_of(kinds, doubt, blindly=False))


def bernoulli(node: Node, read: Reader) -> ArrayLaw:
    """`jax.random.bernoulli(key, p)`."""

    def mask(p: Law) -> Law:
        right = Half(float(p.right.limit > 0), reached=p.right.reached)
        return replace(Law.between(0, 1), right=right).named("a mask")

    return ArrayLaw(read(node.inputs[1]).elements.map(mask))
