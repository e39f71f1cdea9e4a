"""What is proved about an array's law. Every statement holds for each of its elements."""

import math
from dataclasses import dataclass, replace

import numpy as np
import numpyro.distributions as dist

from bnnprior.arguments import Side
from bnnprior.priors.known_tails import tail_of
from bnnprior.priors.support import support_bounds, unwrap
from bnnprior.priors.tail import Tail, reciprocal

IDENTICALLY_ZERO = Tail(math.inf, reason="identically 0")


class Unknown(Exception):
    """No rule covers this value; the message names the operation."""


@dataclass(frozen=True)
class Half:
    """The right half of X's law, or, as its left half, the right half of −X's."""

    limit: float  # X never exceeds it
    at_most: float = 0.0  # θ lies between these two, and is exact when they meet
    at_least: float = 0.0
    reached: bool = False  # P(X > 0) > 0


@dataclass(frozen=True)
class Law:
    left: Half
    right: Half
    reason: str
    doubt: str = ""  # why θ may only be a bound
    fills_line: bool = False  # every interval has positive probability
    independent: bool = False  # the elements are mutually independent

    @property
    def at_most(self) -> float:
        return max(self.left.at_most, self.right.at_most)

    @property
    def at_least(self) -> float:
        return max(self.left.at_least, self.right.at_least)

    @property
    def limit(self) -> float:
        return max(self.left.limit, self.right.limit)

    @property
    def is_exact(self) -> bool:
        return math.isclose(self.at_least, self.at_most)

    @property
    def mirrored(self) -> "Law":
        return replace(self, left=self.right, right=self.left)

    def tail(self, side: Side) -> Tail:
        part = self if side == "both" else getattr(self, side)
        beta = reciprocal(part.at_most)
        if self.limit == 0:
            return IDENTICALLY_ZERO
        if math.isclose(part.at_least, part.at_most):
            lighter = part.at_most < self.at_most
            return Tail(
                beta, reason=f"the lighter side of {self.reason}" if lighter else self.reason
            )
        return Tail(
            beta,
            "bound",
            f"{self.reason}; a bound, as {_ONE_SIDE if self.is_exact else self.doubt or _ONE_SIDE}",
        )


_ONE_SIDE = "this side may be the lighter one"


def of_constant(value: np.ndarray) -> Law:
    low, high = float(value.min()), float(value.max())
    if not math.isfinite(high - low):
        raise Unknown("a constant is NaN or infinite")
    return Law(Half(-low, reached=high < 0), Half(high, reached=low > 0), "a constant")


def of_prior(name: str, distribution: dist.Distribution) -> Law:
    tail = tail_of(distribution)
    if not isinstance(tail, Tail):
        raise TypeError(f"A function registered with tail_of must return a Tail, got {tail!r}.")
    if tail.status == "unknown":
        raise Unknown(f"{name}: {tail.reason}")
    inner = unwrap(distribution)
    low, high = support_bounds(distribution)
    # These declare a support that their values need not fill.
    spread = not inner.is_discrete and not hasattr(inner, "component_mean") and tail.beta > 0
    spread = spread and not isinstance(inner, dist.Delta)

    def half(side: str, ends: np.ndarray) -> Half:
        limit = float(np.max(ends))
        if math.isfinite(limit):
            return Half(limit, reached=spread and bool(np.min(ends) > 0))
        proved = tail.status == "exact" and tail.side in ("both", side) and np.isinf(ends).all()
        at_least = tail.theta if proved else 0.0
        return Half(limit, tail.theta, at_least, reached=at_least > 0)

    left, right = half("left", -np.asarray(low)), half("right", high)
    return Law(
        left,
        right,
        reason=f"{name} (θ = {tail.theta:.4g})",
        doubt=f"the tail of {name} is one ({tail.reason})" if tail.status == "bound" else "",
        fills_line=spread and min(left.at_least, right.at_least) > 0,
        independent=inner.event_shape == (),
    )
