"""Elementwise functions φ of one random array. If φ grows like |u|^b, it multiplies θ by b.

No activation is known by name. Intervals on a grid give a chain of primitives its range and its
poles, and b is that of its leading term.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bnnprior.findings import Finding
from bnnprior.graph.nodes import Node
from bnnprior.tails.rules import intervals
from bnnprior.tails.rules.algebra import doubt_of
from bnnprior.tails.rules.asymptotes import Asymptote
from bnnprior.tails.rules.fact import Derivation, Fact, Half, Unknown
from bnnprior.tails.rules.intervals import Interval
from bnnprior.tails.rules.leading import U

_OUTWARD = 10 ** np.r_[-40:-12:56j, -11.95:3:300j, 3.25:120:468j]
_GRID = np.concatenate([-_OUTWARD[::-1], [0], _OUTWARD])
_NEAR_ZERO = 1e-12
_RECIPROCAL = Half(math.inf, math.inf, math.inf, reached=True)
_CONTINUOUS = {"add", "sub", "mul", "div", "neg"}


@dataclass(frozen=True, eq=False)
class Composition:
    """φ(root), enclosed on each cell of a grid, and followed beyond its left and right end."""

    root: Fact
    values: Interval
    ends: tuple[Asymptote, ...]
    ops: frozenset[str] = frozenset()

    @classmethod
    def start(cls, root: Fact) -> "Composition":
        points, right = _points(root), Asymptote(Interval(_OUTWARD[-1], math.inf), U)
        left = Asymptote(Interval(0.0, points[0]), U**-1) if root.nears_zero else -right
        return cls(root, Interval(points[:-1], points[1:]), (left, right))

    @classmethod
    def after(cls, node: Node, *operands: "Composition | Interval") -> "Composition":
        chains = [part for part in operands if isinstance(part, Composition)]
        values = [part.values if isinstance(part, Composition) else part for part in operands]
        ends = [
            p.ends if isinstance(p, Composition) else [Asymptote.constant(p)] * 2 for p in operands
        ]
        result = intervals.evaluate(node.op, node.params, *values)
        if node.op in intervals.PARTIAL:
            result = result._replace(
                fault=_with_far_faults(node, chains[0].root, result, values, ends)
            )
        return cls(
            chains[0].root,
            result,
            tuple(Asymptote.after(node.op, node.params, *end) for end in zip(*ends, strict=True)),
            frozenset([node.op]).union(*(chain.ops for chain in chains)),
        )

    def fact(self) -> Fact:
        root = self.root
        if not self.ops:
            return root
        low, high, fault = (np.broadcast_to(part, len(_GRID) - 1) for part in self.values)
        if (faults := fault[fault != ""]).size:
            raise Unknown(f"'{faults[0]}' may meet a pole or leave its domain")
        left = self._half(-high, -low, [-end for end in self.ends])
        right = self._half(low, high, [*self.ends])
        fact = Fact(left, right)
        if fact.is_zero or not root.derivation:
            return fact
        onto = self.ops <= _CONTINUOUS and min(left.at_least, right.at_least) > 0
        return replace(
            fact,
            derivation=_described(root, fact.at_most),
            doubt=doubt_of([root], Finding("bound.function")),
            fills_line=root.fills_line and onto and math.isclose(fact.at_most, root.at_most),
            nears_zero=root.nears_zero and self.ends[0].vanishes and bool(np.all(low > 0)),
        )

    def _half(self, low: np.ndarray, high: np.ndarray, ends: list[Asymptote]) -> Half:
        """The right half of the law of a φ that lies between `low` and `high`."""
        root, limit, positive = self.root, float(high.max()), low > 0
        reached = bool(positive.all() or (root.fills_line and positive.any()))
        at_most = at_least = 0.0
        halves = _RECIPROCAL if root.nears_zero else root.left, root.right
        sides = positive[: len(_OUTWARD) - 1], positive[len(_OUTWARD) + 1 :]
        for half, side, end in zip(halves, sides, ends, strict=True):
            reached |= half.reached and bool(side.all())
            if math.isfinite(half.limit):
                continue
            if (growth := end.growth) is None:
                raise Unknown(f"{self._named} shows no growth like a power")
            least, most = growth
            limit = max(limit, end.limit)
            at_most = max(at_most, most if most in (0, math.inf) else most * half.at_most)
            at_least = max(at_least, least * half.at_least if least and half.at_least else 0)
            reached |= half.at_least > 0 and end.term is not None and end.term.sign > 0
        return Half(limit + 0.0, at_most, at_least, reached)

    @property
    def _named(self) -> str:
        return "the function made of " + ", ".join(f"'{op}'" for op in sorted(self.ops))


def _with_far_faults(
    node: Node,
    root: Fact,
    result: Interval,
    values: list[Interval],
    ends: Sequence[Sequence[Asymptote]],
) -> np.ndarray:
    """The last cells also stand for a pole on the way to infinity, as in 1 / (1000 − log u)."""
    faults = np.full(len(_GRID) - 1, result.fault, "U16")
    for side, half in (0, root.left), (-1, root.right):
        if math.isinf(half.limit) and not faults[side]:
            cells = (Interval(*(np.ravel(end)[side] for end in each[:2])) for each in values)
            ways = (end[side].reached_from(cell) for end, cell in zip(ends, cells, strict=True))
            faults[side] = str(intervals.evaluate(node.op, node.params, *ways).fault)
    return faults


def _points(fact: Fact) -> np.ndarray:
    """The grid within the fact's range. Its ends move out to finite limits that lie beyond it."""
    low, high = -fact.left.limit, fact.right.limit
    points = np.clip(_GRID, low, high)
    points[0], points[-1] = np.where(np.isfinite([low, high]), [low, high], points[[0, -1]])
    if fact.nears_zero:  # the left half of the grid runs out along 1/x
        points = np.maximum(points, min(_NEAR_ZERO, high) / (1 - np.minimum(_GRID, 0)))
    return points


def _described(root: Fact, theta: float) -> Derivation | None:
    if math.isclose(theta, root.at_most):
        return root.derivation
    if theta in (0, math.inf):
        kind = "an exponential or reciprocal" if theta else "a bounded function"
        return Derivation(f"{kind} (θ = {theta:g}) of {root.quoted}")
    return Derivation(f"a power {theta / root.at_most:.4g} of {root.quoted}")
