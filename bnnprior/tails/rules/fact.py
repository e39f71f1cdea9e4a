"""`Fact`: what is proved about the law of one element of an array."""

import math
from dataclasses import dataclass, replace

from bnnprior.arguments import Side
from bnnprior.findings import Finding
from bnnprior.priors.tail import Tail, reciprocal

IDENTICALLY_ZERO = Tail(math.inf, reason="identically 0")
_ATTAINED = "which a ray through the latent values attains"
_LONGEST_QUOTE = 160


class Unknown(Exception):
    """No rule covers this value; the message names the operation."""


@dataclass(frozen=True)
class Derivation:
    """How a value's θ follows from those of earlier ones. A constant has none."""

    text: str
    is_a_name: bool = False

    @classmethod
    def of_name(cls, name: str, theta: float, is_exact: bool) -> "Derivation":
        return cls(f"{name} (θ {'=' if is_exact else '≤'} {theta:.4g})", is_a_name=True)


@dataclass(frozen=True)
class Half:
    """The right half of X's law, or, as its left half, the right half of −X's."""

    limit: float  # X never exceeds it
    at_most: float = 0.0  # θ lies between these two, and is exact when they meet
    at_least: float = 0.0
    reached: bool = False  # P(X > 0) > 0


@dataclass(frozen=True)
class Fact:
    left: Half
    right: Half
    derivation: Derivation | None = None
    doubt: Finding | None = None  # why θ may only be a bound
    fills_line: bool = False  # every interval has positive probability
    nears_zero: bool = False  # X > 0, and 1/X is heavier than every Weibull tail

    @classmethod
    def between(cls, low: float, high: float, *, surely: bool = False) -> "Fact":
        """Within these limits; if `surely`, that is all that counts as reaching a side."""
        return cls(Half(-low, reached=surely and high < 0), Half(high, reached=surely and low > 0))

    @property
    def at_most(self) -> float:
        return max(self.left.at_most, self.right.at_most)

    @property
    def at_least(self) -> float:
        return max(self.left.at_least, self.right.at_least)

    @property
    def is_zero(self) -> bool:
        return self.left.limit == self.right.limit == 0

    @property
    def reached(self) -> bool:
        return self.left.reached or self.right.reached

    @property
    def is_exact(self) -> bool:
        return math.isclose(self.at_least, self.at_most)

    @property
    def mirrored(self) -> "Fact":
        return replace(self, left=self.right, right=self.left, nears_zero=False)

    def named(self, name: str) -> "Fact":
        """The same fact, with its derivation replaced by a name."""
        return replace(self, derivation=Derivation.of_name(name, self.at_most, self.is_exact))

    @property
    def reason(self) -> str:
        return self.derivation.text if self.derivation else "a constant"

    @property
    def quoted(self) -> str:
        """The derivation, fit to be part of a longer one."""
        if len(self.reason) > _LONGEST_QUOTE:
            return self.named("an inner value").reason
        return self.reason if self.derivation and self.derivation.is_a_name else f"[{self.reason}]"

    def on(self, side: Side) -> "Fact | Half":
        return self if side == "both" else self.left if side == "left" else self.right

    def tail(self, side: Side, *, attained: bool = False) -> Tail:
        """It is `attained` if a ray has shown that the upper bound is."""
        if self.is_zero:
            return IDENTICALLY_ZERO
        part, reason = self.on(side), self.reason
        theta = part.at_most
        if theta < self.at_most:
            reason = f"the lighter side of {self.quoted}"
        if math.isclose(part.at_least, theta):
            return Tail(reciprocal(theta), reason=f"{reason} gives θ = {theta:.4g}")
        if attained:
            reason = f"{reason} gives θ = {theta:.4g}, {_ATTAINED}"
            return Tail(reciprocal(theta), reason=reason, rests_on_a_ray=True)
        doubt = self.doubt if self.doubt and not self.is_exact else Finding("bound.one_side")
        return Tail(reciprocal(theta), "bound", f"{reason} gives θ ≤ {theta:.4g}, as {doubt}")


ZERO = Fact.between(0, 0)
