"""Elementwise functions φ of one random array. If φ grows like |u|^b, it multiplies θ by b.

No activation is known by name. A chain of primitives is evaluated over the operand's whole range,
out to 10^120, and b is read from the far end.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from bnnprior.graph.nodes import Node
from bnnprior.theory import intervals
from bnnprior.theory.intervals import Interval
from bnnprior.theory.law import Half, Law, Unknown

_OUTWARD = np.concatenate([np.logspace(-12, 3, 301), np.logspace(3.25, 120, 468)])
_GRID = np.concatenate([-_OUTWARD[::-1], [0], _OUTWARD])
_FAR_POINTS = 7
_CONTINUOUS = {"add", "sub", "mul", "div", "neg"}
_BRANCHING = {"select_n", "max", "min", "clamp"}


@dataclass(frozen=True)
class Chain:
    """φ(root), enclosed at each point of a grid and then on each cell between two points."""

    root: Node
    root_law: Law
    values: Interval
    ops: frozenset[str] = frozenset()

    @classmethod
    def start(cls, root: Node, law: Law) -> "Chain":
        points = _points(law)
        low, high = np.append(points, points[:-1]), np.append(points, points[1:])
        return cls(root, law, Interval(low, high))

    def then(self, node: Node, operands: Sequence["Chain | Interval"]) -> "Chain":
        values = [part.values if isinstance(part, Chain) else part for part in operands]
        ops = {node.op}.union(*(part.ops for part in operands if isinstance(part, Chain)))
        result = intervals.evaluate(node.op, node.params, *values)
        return Chain(self.root, self.root_law, result, frozenset(ops))

    def law(self, shape: tuple[int, ...]) -> Law:
        root = self.root_law
        if not self.ops:
            return root
        low, high, fault = (np.broadcast_to(part, 2 * len(_GRID) - 1) for part in self.values)
        if faults := sorted(set(fault.tolist()) - {""}):
            raise Unknown(f"'{faults[0]}' may meet a pole or leave its domain")
        left, right = self._half(-high, -low), self._half(low, high)
        at_most = max(left.at_most, right.at_most)
        reason = root.reason
        if not math.isclose(at_most, root.at_most):
            power = f"power {at_most / root.at_most:.4g}" if at_most else "bounded function"
            reason = f"a {power} of {_shortened(reason)}"
        onto = self.ops <= _CONTINUOUS and min(left.at_least, right.at_least) > 0
        return Law(
            left,
            right,
            reason,
            doubt=root.doubt
            if not root.is_exact
            else "an elementwise function may cut off the heavy side or be 0",
            fills_line=root.fills_line and onto,
            independent=root.independent and shape == self.root.shape,
        )

    def _half(self, low: np.ndarray, high: np.ndarray) -> Half:
        """The right half of the law of a φ that lies between `low` and `high`."""
        root, count = self.root_law, len(_GRID)
        limit = float(np.max(np.where(np.isnan(high), np.inf, high)))
        positive = low[:count] > 0
        reached = all(positive) or (root.fills_line and any(positive[1:] & positive[:-1]))
        at_most = at_least = 0.0
        for half, outward in [
            (root.left, slice(count // 2 - 1, None, -1)),
            (root.right, slice(count // 2 + 1, count)),
        ]:
            reached |= half.reached and all(positive[outward])
            if math.isfinite(half.limit):
                continue
            far = self._far_end(low[outward], high[outward])
            most = _growth(_OUTWARD[far], high[outward][far])
            if most is None:
                raise Unknown(f"{self._named} shows no growth like a power")
            least = _growth(_OUTWARD[far], low[outward][far])
            # A function that only tends to 0 from below must not be said to avoid it.
            limit = math.inf if most else 0.0 if -1e-9 < limit < 0 else limit
            at_most = max(at_most, most * half.at_most if most else 0)
            at_least = max(at_least, least * half.at_least if least else 0)
            reached |= half.at_least > 0 and all(positive[outward][far])
        return Half(limit, at_most, at_least, reached)

    def _far_end(self, low: np.ndarray, high: np.ndarray) -> slice:
        """The last points before φ overflows, as log(1 + e^u) does at u = 710."""
        overflowed = np.flatnonzero(~(np.isfinite(low) & np.isfinite(high)))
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
    return points


def _growth(u: np.ndarray, values: np.ndarray) -> float | None:
    """b if `values` grow like u^b, 0 if they do not grow, else None."""
    if np.all(np.diff(np.maximum(values, 0)) <= 1e-12 * np.abs(values[1:])):
        return 0.0
    # Differences remove a constant term, which still shows where φ overflows early: log cosh u.
    for at, heights in [(u, values), (u[1:], np.diff(values))]:
        if np.all(heights > 0):
            slopes = np.diff(np.log(heights)) / np.diff(np.log(at))
            if np.ptp(slopes) < 1e-8 and slopes.mean() > 1e-6:
                fraction = float(Fraction(slopes.mean()).limit_denominator(1000))
                return fraction if abs(fraction - slopes.mean()) < 1e-8 else float(slopes.mean())
    return None


def _shortened(reason: str) -> str:
    return f"[{reason}]" if len(reason) < 200 else "the layer before"
