"""`Claim`: what one method has shown of a tail."""

import math
from dataclasses import dataclass

from bnnprior.priors.tail import Tail


@dataclass(frozen=True)
class Claim:
    """θ = 1/β lies from `at_least` to `at_most`. By default it says nothing.

    The rules and a ceiling give an upper end, a ray gives a lower end, and chains give both.
    """

    at_least: float = 0.0
    at_most: float = math.inf

    @classmethod
    def of(cls, tail: Tail) -> "Claim":
        if tail.status == "unknown":
            return cls()
        return cls(tail.theta if tail.status == "exact" else 0.0, tail.theta)

    @property
    def says_nothing(self) -> bool:
        return self == Claim()

    def widened(self, share: float) -> "Claim":
        """The claim that allows β to be off by this share, either way."""
        most = self.at_most / (1 - share) if share < 1 else math.inf
        return Claim(self.at_least / (1 + share), most)

    def __and__(self, other: "Claim") -> "Claim | None":
        """What both claims leave possible, or None if they contradict each other."""
        least, most = max(self.at_least, other.at_least), min(self.at_most, other.at_most)
        return Claim(least, most) if least <= most else None
