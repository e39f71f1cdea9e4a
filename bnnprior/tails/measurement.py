"""What the probe returns, by rays or by chains, and what it refuses."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from bnnprior.graph.model import Site
from bnnprior.priors.anatomy import half_overridden, laws_in
from bnnprior.priors.limits import is_censored, leaves_its_support
from bnnprior.tails.claim import Claim

Method = Literal["auto", "growth", "chains"]
_ERRORS, _SLACK = 4, 0.02  # how far chains may lie outside what growth has shown


@dataclass(frozen=True, eq=False, kw_only=True)
class TailProbe:
    """β as measured far beyond any sample.

    Attributes:
        beta: `inf` for a bounded unit, 0 for one heavier than every Weibull tail, and NaN if not
            `resolved`.
        se: Its error: the gap between ray and ceiling, or the chains' scatter and remaining bias.
        reason: What the number rests on, or why there is none and what to try.
        k_range: The powers between which the slope was read; NaN if it was not. Growth reads it
            beyond float64, which shows as `inf`.
        path: E log|unit| under the tilt, with a row for each power k and a column for each chain.
            Growth gives log|unit| on its ray, at the squared radius k.
        method: `"growth"` or `"chains"`, whichever gave the result.
        shares: Each latent site's part of θ = 1/β, for those that have one. They add up to θ, and
            are `inf` for the sites that make a power law. Only growth gives them.
        limits: If it is not resolved, what it has still shown of θ: `at_least` and `at_most`.
    """

    beta: float
    se: float
    resolved: bool
    reason: str
    k_range: tuple[float, float] = (math.nan, math.nan)
    path: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)
    method: str = "chains"
    shares: pd.Series = field(default_factory=lambda: pd.Series(dtype=float), repr=False)
    limits: Claim = field(default_factory=Claim, repr=False)

    @classmethod
    def unresolved(cls, reason: str, **fields: Any) -> "TailProbe":
        return cls(beta=math.nan, se=math.nan, resolved=False, reason=reason, **fields)

    @property
    def theta(self) -> float:
        return 1 / self.beta if self.beta else math.inf

    @property
    def claim(self) -> Claim:
        return Claim(self.theta, self.theta) if self.resolved else self.limits

    def bears_out(self, by_growth: Claim) -> bool:
        """Whether what growth has shown still stands: `combined` drops what chains refute."""
        return self.resolved or self.limits == by_growth

    @property
    def relative_error(self) -> float:
        """`se` as a share of β, or 0 where there is no such share."""
        return self.se * self.theta if self.resolved and self.se else 0.0

    @property
    def bound(self) -> float:
        """The unit's largest value, if it is bounded and all chains found the same; else NaN."""
        if self.beta != math.inf or self.path.empty or np.ptp(self.path.iloc[-1]) > 1e-4:
            return math.nan
        return math.exp(self.path.iloc[-1].max())


def combined(growth: TailProbe, chains: TailProbe) -> TailProbe:
    """The answer of either, unless the other rules it out."""
    if not chains.resolved:
        reason = f"{growth.reason} Chains do not settle it either. {chains.reason}"
        return growth if growth.resolved else replace(chains, reason=reason, limits=growth.limits)
    slack = _SLACK + _ERRORS * (growth.relative_error + chains.relative_error)
    if growth.claim.widened(slack) & chains.claim:
        # Only chains find the bound of a bounded unit.
        return growth if growth.resolved and growth.theta else chains
    found = f"Growth gives β = {growth.beta:.3g}." if growth.resolved else growth.reason
    reason = f"{found} Chains give β = {chains.beta:.3g}, which lies outside that."
    return TailProbe.unresolved(reason, path=chains.path)


class CannotProbe(ValueError):
    """The site is outside the probe's scope."""


def require_own_density(site: Site) -> None:
    for part in laws_in(site.fixed_distribution()):
        if half_overridden(part) == "sample" or is_censored(part) or leaves_its_support(part):
            raise CannotProbe(
                f"The probe reads the density of site {site.name!r}, and that of this "
                f"{type(part).__name__} is not the density of its draws. Give a mixture a support= "
                "that holds all its components, and a subclass its own log_prob."
            )
