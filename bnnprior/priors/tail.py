"""The record of a tail."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

import jax
import numpy as np

from bnnprior.arguments import Side, check_choice, check_side

Status = Literal["exact", "bound", "unknown"]


def reciprocal(value: float) -> float:
    """Turn β into θ or back, with 1/0 = ∞."""
    return 1 / value if value else math.inf


@dataclass(frozen=True)
class Tail:
    """How heavy a tail is: P(|X| > t) = exp(−t^β l(t)) with l slowly varying.

    Attributes:
        beta: Small is heavy. `inf` is lighter than every Weibull tail (bounded, say), 0 is
            heavier than every one (a power law, say), and NaN is unknown.
        status: `"exact"`, `"bound"` (no heavier than this) or `"unknown"`.
        reason: Why, in words.
        side: For a prior, which tails are this heavy. A side that its support cuts off needs no
            mention.
        tail_index: For a power law, α in P(|X| > t) ≈ t^−α, so that just the moments below α are
            finite. For an array it is that of the heaviest elements. None if it is not known.
        rests_on_a_ray: The rules give only a bound, and one of the probe's rays attains it. The
            probe is then no independent witness that the tail is this heavy.
    """

    beta: float
    status: Status = "exact"
    reason: str = ""
    side: Side = field(default="both", kw_only=True)
    tail_index: float | None = field(default=None, kw_only=True)
    rests_on_a_ray: bool = field(default=False, kw_only=True, repr=False, compare=False)

    def __post_init__(self) -> None:
        check_choice("status", self.status, get_args(Status))
        check_side(self.side)
        object.__setattr__(self, "beta", float(self.beta))
        if self.beta < 0:
            raise ValueError(f"A tail's beta must be 0 or more, got {self.beta}.")
        if math.isnan(self.beta) != (self.status == "unknown"):
            raise ValueError(
                "A tail's beta is NaN exactly when its status is 'unknown', "
                f"got beta={self.beta} and status={self.status!r}."
            )
        if self.tail_index is not None and not (self.beta == 0 and self.tail_index > 0):
            raise ValueError(
                "A tail_index is above 0, and belongs to a power law, whose beta is 0; "
                f"got tail_index={self.tail_index} and beta={self.beta}."
            )

    @property
    def theta(self) -> float:
        """1/β, which adds up over layers."""
        return reciprocal(self.beta)

    @classmethod
    def unknown(cls, reason: str) -> "Tail":
        return cls(math.nan, "unknown", reason)


def tail_from_parameter(beta: Any, reason: str) -> Tail:
    if np.isnan(np.asarray(beta)).any():  # as a latent parameter is, in a graph's fixed laws
        return Tail.unknown(f"{reason}, with a β that is not known")
    # Through its shortest decimal, a float32 0.8 stays 0.8.
    lowest, highest = (float(str(limit(np.asarray(beta)))) for limit in (np.min, np.max))
    if lowest == highest:
        return Tail(lowest, reason=reason)
    return Tail(lowest, "bound", f"{reason}, with β from {lowest:g} to {highest:g}")


def one_number(parameter: Any) -> float | None:
    """The value that all its elements have, if that is known and above 0."""
    if isinstance(parameter, jax.core.Tracer) or np.asarray(parameter).dtype == object:
        return None
    values = np.unique(parameter)
    return float(str(values[0])) if len(values) == 1 and 0 < values[0] < math.inf else None


def power_law(index: Any) -> Tail:
    return Tail(0, reason="power-law tail", tail_index=one_number(index))


def weibull_betas(tails: Mapping[str, Tail | float]) -> dict[str, float]:
    """Each site's β, which must be that of a Weibull tail."""
    if not isinstance(tails, Mapping):
        raise TypeError(f"Give a dict from each site to its β or Tail, got {type(tails).__name__}.")
    betas = {site: float(t.beta if isinstance(t, Tail) else t) for site, t in tails.items()}
    for site, beta in betas.items():
        if not 0 < beta < math.inf:
            raise ValueError(
                f"Site {site!r} needs a finite β above 0, and has {beta}. Leave it out, or give it "
                "a number."
            )
    return betas
