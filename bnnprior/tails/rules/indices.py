"""The index α of a power law, P(|unit| > t) ≈ t^−α.

If a value has the index a, it lies near t^x with probability about t^−ax, and a value with all its
moments can be taken as fixed (Breiman's lemma). So α is the least total of a·x with which the unit
reaches t. Bounds on the unit's degree in each draw give a least possible total, and a ray in
which one element of each draw grows shows that it is enough. Otherwise no index is given.
"""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import reduce
from typing import NamedTuple

import numpy as np
import numpyro.distributions as dist
from scipy.optimize import linprog

from bnnprior.graph.nodes import Node
from bnnprior.priors.anatomy import class_of
from bnnprior.priors.known_tails import index_at_zero, tail_of
from bnnprior.tails.rules import monomials
from bnnprior.tails.rules.fact import Unknown
from bnnprior.tails.rules.interpreter import Interpreter
from bnnprior.tails.rules.steps.normalisation import regrouped
from bnnprior.tails.rules.steps.priors import has_plain_density

_MOST_KEPT = 64


class PowerLawSource(NamedTuple):
    """A draw (direction 1) or its reciprocal (−1), whose power law has the index `alpha`."""

    draw: Node
    direction: int
    alpha: float


# A size is below Π (1 + largest element)^degree, times light factors.
Degrees = dict[PowerLawSource, float]
Bounds = list[Degrees]  # all of which hold; none if nothing is known
_LIGHT: Bounds = [{}]


def possible_indices(unit: Node, read: Interpreter) -> Iterator[tuple[float, dict[str, float]]]:
    """The least possible index, with each of some ways to attain it: a degree for each site."""
    known = _DegreeBounds(read)
    for node in read.steps(unit):  # in order, so that a deep network does not recurse
        known(node)
    for alpha, exponents in _cheapest(known(unit)):
        degrees = {_site_on_a_ray(end.draw): end.direction * x for end, x in exponents.items()}
        if len(degrees) == len(exponents) and all(has_plain_density(e.draw) for e in exponents):
            yield float(f"{alpha:.10g}"), degrees


def _site_on_a_ray(draw: Node) -> str:
    return draw.params["prior"].node.params.get("moved_as", draw.params["site"])


def _cheapest(bounds: Bounds) -> Iterator[tuple[float, dict[PowerLawSource, float]]]:
    """The least total, with each of some ways to reach t at that price."""
    if not bounds or not all(bounds):
        return
    ends = [*{end: None for degrees in bounds for end in degrees}]
    table = np.array([[degrees.get(end, 0) for end in ends] for degrees in bounds])
    best = linprog([end.alpha for end in ends], -table, -np.ones(len(bounds)))
    if not best.success:
        return
    alone = zip(ends, table.min(0), strict=True)
    single = [{end: 1 / d} for end, d in alone if math.isclose(end.alpha, best.fun * d)]
    for exponents in single or [{end: x for end, x in zip(ends, best.x, strict=True) if x > 1e-9}]:
        yield best.fun, exponents


class _DegreeBounds:
    def __init__(self, read: Interpreter) -> None:
        self._read = read
        self._known: dict[Node, Bounds] = {}

    def __call__(self, node: Node) -> Bounds:
        if node not in self._known:
            self._known[node] = _LIGHT if self._theta(node) < math.inf else self._of(node)
        return self._known[node]

    def _theta(self, node: Node) -> float:
        with suppress(Unknown):
            return max(kind.at_most for kind in self._read(node).elements.kinds)
        return math.inf if node.is_random else 0

    def _of(self, node: Node) -> Bounds:
        read, op = self._read, node.op
        if same := read.meaning(node) or (node.is_copy and node.inputs[0]):
            return self(same)
        if op == "draw":
            return _of_draw(node, 1)
        if op == "exp":  # of a tail that is lighter than an exponential one, it has all moments
            return _LIGHT if self._theta(node.inputs[0]) < 1 else []
        with suppress(Unknown):
            if op in ("mul", "div") and (normalised := regrouped(node, read)):
                return self(normalised)
        if monomials.is_product_of_powers(node):
            products = (map(self._of_power, powers) for powers in read.sizes(node).above)
            found = [each for factors in products for each in _combined(np.add, factors)]
            return _least(
                found + (_combined(np.add, map(self, node.inputs)) if op == "mul" else [])
            )
        if node.is_product or _is_at_most_linear(node):
            return _combined(np.add if node.is_product else np.maximum, map(self, node.inputs))
        return []

    def _of_power(self, item: tuple[monomials.Factor, float]) -> Bounds:
        (node, _), power = item
        bounds = self(node) if power > 0 else self._of_reciprocal(node)
        return [{end: abs(power) * d for end, d in degrees.items()} for degrees in bounds]

    def _of_reciprocal(self, node: Node) -> Bounds:
        with suppress(Unknown):
            if monomials.distance_from_zero(self._read(node)):
                return _LIGHT
        return _of_draw(node, -1) if node.op == "draw" else []


def _is_at_most_linear(node: Node) -> bool:
    """Whether it is no larger than a multiple of its largest operand, plus a constant."""
    if node.function:
        return node.function.is_at_most_linear
    return node.op != "div" and (node.operation.linear == "together" or bool(node.operation.picks))


def _of_draw(draw: Node, direction: int) -> Bounds:
    prior = draw.params["prior"].fixed_distribution()
    if draw.inputs or prior.event_shape:
        return []
    if class_of(prior) is dist.LogNormal:
        return _LIGHT
    alpha = tail_of(prior).tail_index if direction > 0 else index_at_zero(prior)
    if alpha is None:
        return []
    return _LIGHT if math.isinf(alpha) else [{PowerLawSource(draw, direction, alpha): 1}]


def _combined(join: np.ufunc, operands: Iterable[Bounds]) -> Bounds:
    def pairs(first: Bounds, second: Bounds) -> Bounds:
        return _least(
            {end: float(join(a.get(end, 0), b.get(end, 0))) for end in a | b}
            for a in first
            for b in second
        )

    return reduce(pairs, operands, _LIGHT)


def _least(bounds: Iterable[Degrees]) -> Bounds:
    """The bounds without those that follow from another."""
    kept: Bounds = []
    for degrees in sorted(bounds, key=lambda degrees: sum(degrees.values())):
        if not any(all(d <= degrees.get(end, 0) for end, d in other.items()) for other in kept):
            kept.append(degrees)
    return kept[:_MOST_KEPT]
