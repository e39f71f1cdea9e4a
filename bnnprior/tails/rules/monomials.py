"""Products of powers that bound a value's size, element by element.

A sum of positive terms is at least each of them, so τ²c²λ² / (c² + τ²λ²) is below both c² and
τ²λ². The rules for single steps cannot see that, because the two parts grow together.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from bnnprior.findings import Finding
from bnnprior.graph.nodes import Node
from bnnprior.tails.rules.arrays import ArrayFact, Reader, long_axes
from bnnprior.tails.rules.fact import Derivation, Fact, Half, Unknown
from bnnprior.tails.rules.steps.priors import has_plain_density

_MOST_KEPT, _DEEPEST = 16, 40


class Factor(NamedTuple):
    """The size of an array that is not looked into, whose long axes lie along `axes`."""

    node: Node
    axes: tuple[int, ...]


Powers = frozenset[tuple[Factor, float]]
Monomials = dict[Powers, float]  # with their coefficients
_CONSTANT: Powers = frozenset()


@dataclass(frozen=True)
class Size:
    """|X| is below each of `above`, and above each of `below`."""

    above: Monomials
    below: Monomials
    never_negative: bool
    positive: bool  # with probability 1

    def __mul__(self, other: "Size") -> "Size":
        return Size(
            _times(self.above, other.above),
            _times(self.below, other.below),
            self.never_negative and other.never_negative,
            self.positive and other.positive,
        )

    def __pow__(self, power: float) -> "Size":
        may_be_zero = not (self.positive or _CONSTANT in self.below)
        if (power < 0 and may_be_zero) or (power % 1 and not self.never_negative):
            return _UNBOUNDED  # it may be NaN, whatever cancels
        above, below = (
            {
                frozenset((factor, a * power) for factor, a in powers): float(np.power(c, power))
                for powers, c in side.items()
            }
            for side in ((self.above, self.below) if power > 0 else (self.below, self.above))
        )
        return Size(above, below, self.never_negative or power % 2 == 0, self.positive)

    def moved(self, to: dict[int, int]) -> "Size":
        def move(powers: Powers) -> Powers:
            return frozenset(
                (Factor(f.node, (*map(to.__getitem__, f.axes),)), a) for f, a in powers
            )

        above, below = ({move(p): c for p, c in side.items()} for side in (self.above, self.below))
        return replace(self, above=above, below=below)


_UNBOUNDED = Size({}, {}, False, False)


def _times(first: Monomials, second: Monomials) -> Monomials:
    found = {}
    for (one, a), (other, b) in islice(product(first.items(), second.items()), _MOST_KEPT):
        powers: dict[Factor, float] = defaultdict(float)
        for factor, power in (*one, *other):
            powers[factor] += power
        found[frozenset(item for item in powers.items() if item[1])] = a * b
    return found


class Sizes:
    """Call it with a node for its `Size`."""

    def __init__(self, read: Reader) -> None:
        self._read = read
        self._known: dict[Node, Size] = {}

    def __call__(self, node: Node, depth: int = _DEEPEST) -> Size:
        if node not in self._known:
            if node.is_random and not depth:
                return self._whole(node)
            self._known[node] = self._of(node, depth - 1) if node.is_random else _of_constant(node)
        return self._known[node]

    def _of(self, node: Node, depth: int) -> Size:
        op, inputs = node.op, node.inputs
        if same := self._read.meaning(node) or (node.is_copy and inputs[0]):
            return self(same, depth)
        if op == "mul" and inputs[0] is inputs[1]:
            return self(inputs[0], depth) ** 2
        if op in ("mul", "div"):
            first, second = (self(operand, depth) for operand in inputs)
            return first * (second if op == "mul" else second**-1)
        if power := _power_in(node):
            return self(inputs[0], depth) ** power
        if op == "broadcast_in_dim":
            return self(inputs[0], depth).moved(
                dict(enumerate(node.params["broadcast_dimensions"]))
            )
        if op != "add":
            return self._whole(node)
        for one, other in (inputs, inputs[::-1]):
            if not other.is_random and not other.compact.any():
                return self(one, depth)
        whole, terms = self._whole(node, signed=False), [self(each, depth) for each in inputs]
        if not all(term.never_negative for term in terms):
            return self._whole(node)
        below = dict(islice((terms[0].below | terms[1].below).items(), _MOST_KEPT))
        return Size(whole.above, below, True, any(term.positive for term in terms))

    def _whole(self, node: Node, signed: bool = True) -> Size:
        itself = {frozenset([(Factor(node, (*sorted(long_axes(node.shape)),)), 1.0)]): 1.0}
        with suppress(Unknown):
            if signed:
                kinds = self._read(node).elements.kinds
                never_negative = all(kind.left.limit <= 0 for kind in kinds)
                positive = all(kind.nears_zero or kind.left.limit < 0 for kind in kinds)
                positive |= never_negative and node.op == "draw" and has_plain_density(node)
                return Size(itself, itself, never_negative, positive)
        return Size(itself, itself, False, False)

    def tightened(self, node: Node, rule: Callable[[], ArrayFact]) -> ArrayFact:
        """What the rule gives, unless that is nothing or θ ≤ ∞, and a product does better."""
        try:
            found = rule()
        except Unknown:
            if (bound := self._fact(node)) is None:
                raise
            return ArrayFact.all(bound)
        if all(kind.at_most < math.inf or kind.is_exact for kind in found.live):
            return found
        if (bound := self._fact(node)) is None or math.isinf(bound.at_most):
            return found
        return ArrayFact(found.elements.map(lambda x: x if x.at_most < math.inf else bound))

    def _fact(self, node: Node) -> Fact | None:
        """The fact of the lightest product that is above the node, if any is known to be finite."""
        if not is_product_of_powers(node):
            return None
        size, found = self(node), []
        for powers, coefficient in size.above.items():
            with suppress(Unknown):
                found.append(self._of_monomial(powers, coefficient))
        if not found:
            return None
        half, derivation = min(found, key=lambda each: (each[0].at_most, each[0].limit))
        return Fact(
            Half(0) if size.never_negative else half,
            replace(half, reached=size.positive),
            derivation,
            Finding("bound.quotient"),
        )

    def _of_monomial(self, powers: Powers, limit: float) -> tuple[Half, Derivation]:
        theta, names = 0.0, []
        for (node, _), power in sorted(powers, key=lambda item: item[0].node.order):
            fact = self._read(node)
            if power > 0:
                end = max(half.limit for x in fact.elements.kinds for half in (x.left, x.right))
                theta += power * max(kind.at_most for kind in fact.elements.kinds)
            elif not (end := distance_from_zero(fact)):
                if not self(node).positive:
                    raise Unknown("a divisor may be 0")
                theta = math.inf
            limit *= float(np.power(end, power))
            names.append(f"{fact.elements.kinds[0].quoted}^{power:g}".removesuffix("^1"))
        if math.isnan(limit) or (limit == 0 and theta):
            raise Unknown("a constant is NaN")
        limit = max(limit * (1 + 1e-12), math.ulp(0))  # for its rounding
        if not names:
            return Half(limit, theta), Derivation.of_name("a bounded quotient", 0, is_exact=True)
        return Half(limit, theta), Derivation(f"a quotient below a multiple of {' × '.join(names)}")


def distance_from_zero(fact: ArrayFact) -> float:
    return min(max(0.0, -kind.left.limit, -kind.right.limit) for kind in fact.elements.kinds)


def is_product_of_powers(node: Node) -> bool:
    return node.op in ("mul", "div") or bool(_power_in(node))


def _power_in(node: Node) -> float:
    """0 if it is no fixed power of its first operand."""
    if node.op == "pow" and not node.inputs[1].is_random:
        powers = np.unique(node.inputs[1].compact)
        return float(powers[0]) if len(powers) == 1 else 0
    return node.power or 0


def _of_constant(node: Node) -> Size:
    if np.iscomplexobj(node.compact):
        return _UNBOUNDED
    value = np.asarray(node.compact, float)
    least, most = float(np.abs(value).min()), float(np.abs(value).max())
    return Size(
        {_CONSTANT: most} if most < math.inf else {},
        {_CONSTANT: least} if 0 < least < math.inf else {},
        bool(np.all(value >= 0)),
        bool(np.all(value > 0)),
    )
