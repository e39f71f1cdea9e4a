"""Elementwise functions φ of one random array. If φ grows like |u|^b, it multiplies θ by b.

No activation is known by name. A chain of primitives is evaluated over the operand's whole range,
out to 10^120, and b is read from the far end.
"""

import math
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from bnnprior.graph.nodes import Node
from bnnprior.theory import intervals
from bnnprior.theory.algebra import doubt_of
from bnnprior.theory.intervals import Interval
from bnnprior.theory.law import Half, Law, Unknown

_OUTWARD = np.concatenate([np.logspace(-12, 3, 301), np.logspace(3.25, 120, 468)])
_GRID = np.concatenate([-_OUTWARD[::-1], [0], _OUTWARD])
_FAR_POINTS = 7
_RECIPROCAL = Half(math.inf, math.inf, math.inf, reached=True)
_CONTINUOUS = {"add", "sub", "mul", "div", "neg"}
_BRANCHING = {"select_n", "max", "min", "clamp"}


@dataclass(frozen=True, eq=False)
class Chain:
    """φ(root), enclosed at each point of a grid and then on each cell between two points."""

    root: Law
    values: Interval
    ops: frozenset[str] = frozenset()

    @classmethod
    def start(cls, root: Law) -> "Chain":
        points = _points(root)
        low, high = np.append(points, points[:-1]), np.append(points, points[1:])
        return cls(root, Interval(low, high))

    @classmethod
    def after(cls, node: Node, *operands: "Chain | Interval") -> "Chain":
        chains = [part for part in operands if isinstance(part, Chain)]
        values = [part.values if isinstance(part, Chain) else part for part in operands]
        ops = frozenset([node.op]).union(*(chain.ops for chain in chains))
        return cls(chains[0].root, intervals.evaluate(node.op, node.params, *values), ops)

    def law(self) -> Law:
        root = self.root
        if not self.ops:
            return root
        low, high, fault, _ = (np.broadcast_to(part, 2 * len(_GRID) - 1) for part in self.values)
        if (faults := fault[fault != ""]).size:
            raise Unknown(f"'{faults[0]}' may meet a pole or leave its domain")
        left, right = self._half(-high, -low), self._half(low, high)
        law = Law(left, right)
        if law.is_zero or not root.reason:
            return law
        onto = self.ops <= _CONTINUOUS and min(left.at_least, right.at_least) > 0
        return replace(
            law,
            reason=_described(root, law.at_most),
            doubt=doubt_of([root], "an elementwise function may cut off the heavy side"),
            fills_line=root.fills_line and onto and math.isclose(law.at_most, root.at_most),
            nears_zero=root.nears_zero and _vanishes(low, high),
        )

    def _half(self, low: np.ndarray, high: np.ndarray) -> Half:
        """The right half of the law of a φ that lies between `low` and `high`."""
        root, count = self.root, len(_GRID)
        limit = float(np.max(np.where(np.isnan(high), np.inf, high)))
        positive = low[:count] > 0
        reached = all(positive) or (root.fills_line and any(positive[1:] & positive[:-1]))
        at_most = at_least = 0.0
        for half, outward in [
            (_RECIPROCAL if root.nears_zero else root.left, slice(count // 2 - 1, None, -1)),
            (root.right, slice(count // 2 + 1, count)),
        ]:
            reached |= half.reached and all(positive[outward])
            if math.isfinite(half.limit):
                continue
            lost = np.broadcast_to(self.values.overflowed, len(low)) | ~(
                np.isfinite(low) & np.isfinite(high)
            )
            far = self._far_end(lost[outward])
            most = _growth(_OUTWARD[far], high[outward][far])
            if most is None:
                raise Unknown(f"{self._named} shows no growth like a power")
            least = _growth(_OUTWARD[far], low[outward][far])
            # A function that only tends to 0 from below must not be said to avoid it.
            limit = math.inf if most else 0.0 if -1e-9 < limit < 0 else limit
            at_most = max(at_most, most if most in (0, math.inf) else most * half.at_most)
            at_least = max(at_least, least * half.at_least if least and half.at_least else 0)
            reached |= half.at_least > 0 and all(positive[outward][far])
        return Half(limit + 0.0, at_most, at_least, reached)

    def _far_end(self, lost: np.ndarray) -> slice:
        """The last points before any step of φ overflows, as log(1 + e^u) does at u = 710."""
        overflowed = np.flatnonzero(lost)
        end = overflowed[0] if len(overflowed) else len(_OUTWARD)
        # Before a branch, the last finite values say nothing of what follows.
        if end < _FAR_POINTS or (self.ops & _BRANCHING and _OUTWARD[end - 1] < 1e30):
            raise Unknown(f"{self._named} overflows before its growth can be read")
        return slice(end - _FAR_POINTS, end)

    @property
    def _named(self) -> str:
        return "the function made of " + ", ".join(f"'{op}'" for op in sorted(self.ops))


def _points(law: Law) -> np.ndarray:
    """The grid within the law's range. Its ends move out to finite limits that lie beyond it."""
    low, high = -law.left.limit, law.right.limit
    points = np.clip(_GRID, low, high)
    points[0], points[-1] = np.where(np.isfinite([low, high]), [low, high], points[[0, -1]])
    if law.nears_zero:  # the left half of the grid runs out along 1/x
        points[: len(_OUTWARD) + 1] = min(_OUTWARD[0], high) / (1 - _GRID[: len(_OUTWARD) + 1])
    return points


def _vanishes(low: np.ndarray, high: np.ndarray) -> bool:
    """Whether φ is positive, and falls like a power as its root nears 0."""
    nearest = slice(_FAR_POINTS - 1, None, -1)
    return bool(np.all(low > 0) and _power(_OUTWARD[-_FAR_POINTS:], 1 / high[nearest]))


def _growth(u: np.ndarray, values: np.ndarray) -> float | None:
    """b if `values` grow like u^b, ∞ if like exp(u^b), 0 if they do not grow, else None."""
    if np.all(np.diff(np.maximum(values, 0)) <= 1e-12 * np.abs(values[1:])):
        return 0.0
    if power := _power(u, values):
        return power
    return math.inf if values.min() > 0 and _power(u, np.log(values)) else None


def _power(u: np.ndarray, values: np.ndarray) -> float | None:
    # Differences remove a constant term, which still shows where φ overflows early: log cosh u.
    for at, heights in [(u, values), (u[1:], np.diff(values))]:
        if np.all(heights > 0):
            slopes = np.diff(np.log(heights)) / np.diff(np.log(at))
            if np.ptp(slopes) < 1e-8 and slopes.mean() > 1e-6:
                fraction = float(Fraction(slopes.mean()).limit_denominator(1000))
                return fraction if abs(fraction - slopes.mean()) < 1e-8 else float(slopes.mean())
    return None


def _described(root: Law, theta: float) -> str:
    if math.isclose(theta, root.at_most):
        return root.reason
    if theta in (0, math.inf):
        kind = "an exponential or reciprocal" if theta else "a bounded function"
        return f"{kind} (θ = {theta:g}) of {root.quoted}"
    return f"a power {theta / root.at_most:.4g} of {root.quoted}"
