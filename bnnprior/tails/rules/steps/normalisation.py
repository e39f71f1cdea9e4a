"""Softmax, and layer, group and RMS normalisation: a value over a norm that it is part of.

These are bounded, which the rules for their single steps cannot see. Libraries spell them in many
ways, so they are recognised by what they compute and not by name.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from typing import NamedTuple

import numpy as np

from bnnprior.findings import Finding
from bnnprior.graph.flatten import expression
from bnnprior.graph.masks import UNDERFLOW, Masked, unmasked
from bnnprior.graph.nodes import Node
from bnnprior.tails.rules import algebra
from bnnprior.tails.rules.arrays import ArrayFact, Elements, Reader, Rule, derived, long_axes
from bnnprior.tails.rules.fact import ZERO, Fact, Half, Unknown
from bnnprior.tails.rules.steps.views import Sum, View, as_power, exponent_in, hashed, square_root


def softmax_shares(
    numerator: View, total: Sum, value: Node, limit: float, read: Reader
) -> ArrayFact | None:
    """The fact for exp x / Σ exp x, if that is what this is."""
    if numerator.op != "exp":
        return None
    without_mask = Masked(numerator.node, np.zeros(()))
    scores, offset, _ = unmasked(value.inputs[0]) if value.op == "exp" else without_mask
    term = total.term
    if _skips_only_masked(term.node, value, offset > -np.inf):
        term = term.operand(2)
    if not total.includes(term, numerator):
        return None
    finite = False
    with suppress(Unknown):
        finite = bool(read(scores))
    # A mask such as −1e9 leaves a share that is 0 in every draw, though not in theory.
    live, faint = (
        Fact(Half(0), Half(limit, reached=r)).named("a softmax") for r in (finite, False)
    )
    kinds = (offset > -np.inf).astype(int) + (offset > UNDERFLOW)
    return ArrayFact(Elements.coded(np.asarray(kinds), (ZERO, faint, live).__getitem__))


def _skips_only_masked(term: Node, value: Node, kept: np.ndarray) -> bool:
    """Whether it is the term of a `sum(value, where=...)` that leaves out nothing but zeros."""
    if term.op != "select_n" or term.inputs[2:] != (value,):
        return False
    which, filler, _ = term.inputs
    if which.is_random or filler.is_random:
        return False
    return not filler.compact.any() and bool(np.all(which.compact | ~kept))


def log_softmax(node: Node, read: Reader) -> ArrayFact:
    """The result is at most 0, and no further below than the scores are apart, plus a constant."""
    if len(node.inputs) > 1:
        raise Unknown("no rule for 'log_softmax' with a mask")
    doubt = Finding("bound.differences")
    scores = algebra.any_of(read(node.inputs[0]).elements.kinds, doubt, blindly=False)
    reach = scores.left.limit + scores.right.limit + math.log(node.size)
    return ArrayFact.all(
        Fact(Half(reach, scores.at_most), Half(0), scores.derivation, scores.doubt)
    )


_NESTING = 2  # how far a learned scale may lie between the value and its norm


class _Factor(NamedTuple):
    node: Node
    power: int


def or_else(otherwise: Rule) -> Rule:
    """The rule for a product or quotient that may be a normalisation."""

    def rule(node: Node, read: Reader) -> ArrayFact:
        same = regrouped(node, read)
        return read(same) if same else otherwise(node, read)

    return rule


def regrouped(node: Node, read: Reader) -> Node | None:
    """A product or quotient as a normalised value times the rest, if it is one."""
    first, second = _Factor(node.inputs[0], 1), _Factor(node.inputs[1], exponent_in(node))
    for (a, beside_a), (b, beside_b) in product(_splits(first), _splits(second)):
        for value, norm in [(a, b), (b, a)]:
            if value.power == 1 and (core := _normalised(value.node, norm, read)):
                return _times(core, [*beside_a, *beside_b])
    return None


def _splits(factor: _Factor, nesting: int = _NESTING) -> Iterator[tuple[_Factor, list[_Factor]]]:
    """The ways to write a factor as one random part times the rest."""
    node, power = factor
    if node.is_random:
        yield factor, []
    if nesting and node.is_random and node.op in ("mul", "div"):
        parts = _Factor(node.inputs[0], power), _Factor(node.inputs[1], power * exponent_in(node))
        for one, other in (parts, parts[::-1]):
            yield from ((part, [*rest, other]) for part, rest in _splits(one, nesting - 1))


def _times(core: Node, factors: list[_Factor]) -> Node:
    for node, power in factors:
        core = expression((lambda x, y: x * y) if power == 1 else (lambda x, y: x / y), core, node)
    return core


def _normalised(value: Node, norm: _Factor, read: Reader) -> Node | None:
    """A node for value × norm, if that is bounded."""
    shape = np.broadcast_shapes(value.shape, norm.node.shape)
    pair = View(derived("mul", shape, [value, norm.node]))
    numerator, (base, power, limit) = pair.operand(0), as_power(pair.operand(1), norm.power)
    if power == -1 and base.op == "reduce_sum":
        fact = _share(numerator, Sum(base), value, limit, read)
    elif power == -0.5 and (largest := _largest_ratio(numerator, base)):
        fact = _standardised(numerator, value, limit * largest, read)
    else:
        return None
    return derived("given", shape, [value, norm.node], fact=fact) if fact else None


def _as_mean(view: View) -> Sum | None:
    base, power, coefficient = as_power(view, 1)
    if base.op != "reduce_sum" or power != 1:
        return None
    total = Sum(base)
    return total if math.isclose(coefficient * total.count, 1, rel_tol=1e-6) else None


def _as_deviation(view: View) -> tuple[View, Sum] | None:
    """x and its mean, if this is their difference."""
    if view.op == "sub" and (mean := _as_mean(view.operand(1))):
        x = view.operand(0)
        return (x, mean) if mean.includes(mean.term, x) else None
    return None


def _largest_ratio(numerator: View, squares: View) -> float | None:
    """A limit to |numerator| / √squares, for a sum of squares or a variance that covers it."""
    if squares.op == "reduce_sum":
        total = Sum(squares)
        if (inner := square_root(total.term)) is None:
            return None
        if total.includes(inner, numerator):
            return 1.0
        if (inside := _as_deviation(inner)) and (outside := _as_deviation(numerator)):
            (x, its_mean), mean = inside, outside[1]
            centred = np.all(its_mean.signature(its_mean.term) == hashed(x)[:, None])
            return (
                1.0 if centred and np.all(mean.signature(mean.term) == total.signature(x)) else None
            )
    elif squares.op == "sub" and (root := square_root(squares.operand(1))):
        second, first, outside = (
            _as_mean(squares.operand(0)),
            _as_mean(root),
            _as_deviation(numerator),
        )
        if second and first and outside and (squared := square_root(second.term)):
            means = [mean.signature(mean.term) for mean in (first, outside[1])]
            if all(np.all(signature == second.signature(squared)) for signature in means):
                return math.sqrt(second.count)
    return None


def _share(
    numerator: View, total: Sum, value: Node, limit: float, read: Reader
) -> ArrayFact | None:
    """t / Σ t for t that is never negative, or x / Σ |x|."""
    term = total.term
    if softmax := softmax_shares(numerator, total, value, limit, read):
        return softmax
    if term.op == "abs" and total.includes(term.operand(0), numerator):
        return _same_signs(value, limit, read)
    if total.includes(term, numerator) and all(x.left.limit <= 0 for x in read(term.node).live):
        return _same_signs(value, limit, read)
    return None


def _standardised(numerator: View, value: Node, limit: float, read: Reader) -> ArrayFact:
    deviation = _as_deviation(numerator)
    with suppress(Unknown):
        varies = deviation is not None and _varies(deviation[1], read)
        return _same_signs(value, limit, read, two_sided=varies)
    return ArrayFact.all(Fact.between(-limit, limit).named("a normalised value"))


def _same_signs(value: Node, limit: float, read: Reader, two_sided: bool = False) -> ArrayFact:
    def bounded(fact: Fact) -> Fact:
        left, right = (
            Half(limit if half.limit > 0 else 0, reached=half.reached or two_sided)
            for half in (fact.left, fact.right)
        )
        return fact if fact.is_zero else Fact(left, right).named("a normalised value")

    return ArrayFact(read(value).elements.map(bounded))


def _varies(mean: Sum, read: Reader) -> bool:
    """Whether each element can lie on either side of its group's mean."""
    fact, shape = read(mean.operand), mean.operand.shape
    axes, masks = long_axes(shape, mean.axes), fact.elements.masks(len(shape)).values()
    if not axes or (fact.has_zeros and any(mask.shape[a] > 1 for mask in masks for a in axes)):
        return False
    # Any one can pass the others if all take both signs, or if all are unbounded on one side.
    sides = [[x.left for x in fact.live], [x.right for x in fact.live]]
    can_pass = all(half.reached for half in sides[0] + sides[1]) or any(
        all(half.at_least > 0 for half in side) for side in sides
    )
    free = fact.joint.free and axes <= fact.joint.axes and can_pass
    return free or fact.spread_over(axes) is not None
