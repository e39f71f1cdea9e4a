"""An inner product over the norms of its two vectors, which is at most 1 (Cauchy and Schwarz)."""

import math

import numpy as np

from bnnprior.graph.axes import roles_in
from bnnprior.graph.nodes import Node
from bnnprior.tails.rules.arrays import ArrayFact, Reader, Rule
from bnnprior.tails.rules.fact import Fact
from bnnprior.tails.rules.steps.views import Power, Sum, View, as_power, hashes, square_root

_NESTING = 2


def or_else(otherwise: Rule) -> Rule:
    """The rule for a product or quotient that may be a cosine."""

    def rule(node: Node, read: Reader) -> ArrayFact:
        factors = sorted(_factors(View(node), 1, _NESTING), key=lambda factor: factor.power)
        if [factor.power for factor in factors] == [-0.5, -0.5, 1]:
            *squares, product = (factor.base for factor in factors)
            if all(map(_is_sum_of_squares, squares)) and (vectors := _vectors(product)):
                norms = [_vectors(square)[0] for square in squares]
                if any(all(map(np.array_equal, vectors, pair)) for pair in (norms, norms[::-1])):
                    limit = math.prod(factor.coefficient for factor in factors)
                    return ArrayFact.all(Fact.between(-limit, limit).named("a cosine"))
        return otherwise(node, read)

    return rule


def _factors(view: View, power: float, nesting: int) -> list[Power]:
    found = base, power, coefficient = as_power(view, power)
    if not nesting or base.op not in ("mul", "div"):
        return [Power(*found)]
    first, *rest = _factors(base.operand(0), power, nesting - 1)
    rest += _factors(base.operand(1), -power if base.op == "div" else power, nesting - 1)
    return [first._replace(coefficient=coefficient * first.coefficient), *rest]


def _is_sum_of_squares(view: View) -> bool:
    if view.op == "dot_general":
        first, second = view.node.inputs
        roles = roles_in(view.node)
        return first is second and roles[0] == roles[1] and not roles[0].own
    return view.op == "reduce_sum" and square_root(Sum(view).term) is not None


def _vectors(view: View) -> list[np.ndarray]:
    """For each element of an inner product, a hash of each of the two vectors."""
    node = view.node
    if node.op == "reduce_sum":
        total = Sum(view)
        if root := square_root(total.term):
            return [total.signature(root)] * 2
        if total.term.op == "mul":
            return [total.signature(total.term.operand(place)) for place in (0, 1)]
    if node.op != "dot_general":
        return []
    found, start = [], len(roles_in(node)[0].batch)
    for operand, roles in zip(node.inputs, roles_in(node), strict=True):
        table = hashes(View(operand)).reshape(operand.shape)
        table = table.transpose(*roles.batch, *roles.own, *roles.summed)
        table = table.sum(tuple(range(-len(roles.summed), 0)))
        axes = [*range(len(roles.batch)), *range(start, start := start + len(roles.own))]
        table = np.expand_dims(table, [a for a in range(len(node.shape)) if a not in axes])
        found.append(np.broadcast_to(table, node.shape).ravel()[view.index])
    return found
