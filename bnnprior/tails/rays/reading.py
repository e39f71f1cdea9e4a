"""β from a ray, which shows what a unit does reach, and a ceiling, which it cannot pass."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from bnnprior.graph.model import Target
from bnnprior.tails.claim import Claim
from bnnprior.tails.measurement import TailProbe
from bnnprior.tails.rays.ceiling import Ceiling
from bnnprior.tails.rays.network import UnitGraph
from bnnprior.tails.rays.ray import LOG_COST, LOG_RADIUS, Ray
from bnnprior.tails.rays.search import EXPLOSION, POWER_OF_A_HEAVY_WEIGHT, Goal, steepest
from bnnprior.tails.rays.shares import fractions_of_growth

_LARGEST_GAP, _FLAT = 0.01, 1e-4  # as a share of θ, and in θ
_CONSTANTS = 0.004  # what a factor that float64 holds can take from a ceiling, in θ
_PATH = [1e100, 1e300]


@dataclass(frozen=True)
class GrowthReading:
    """A result, and the ray that it was read from."""

    probe: TailProbe
    ray: Ray | None = field(default=None, repr=False)

    @property
    def is_in_doubt(self) -> bool:
        return not self.probe.resolved and self.probe.limits.at_most > 0

    @property
    def work_of_shares(self) -> float:
        """The most elements that finding the shares would compute."""
        return 0 if self.ray is None else self.ray.network.size * len(self.ray.moving)

    def finished(self, with_shares: bool = True) -> "GrowthReading":
        """The reading with the path and the shares, and without the ray's memory."""
        if self.ray is None:
            return self
        probe, theta = self.probe, self.probe.theta
        with np.errstate(all="ignore"):
            if theta < math.inf:
                heights = [self.ray.scaled(math.log(k) / LOG_COST).height for k in _PATH]
                path = pd.DataFrame(heights, pd.Index(_PATH, name="k")).rename_axis(columns="chain")
                probe = replace(probe, k_range=(_PATH[-1], math.inf), path=path)
            if with_shares:
                probe = replace(probe, shares=theta * fractions_of_growth(self.ray))
        return GrowthReading(probe)


def measure_growth(target: Target, rng: np.random.Generator, effort: float = 1) -> GrowthReading:
    with np.errstate(all="ignore"):
        network = UnitGraph(target, rng)
        if objection := network.objection:
            return _unresolved(objection)
        plain = Ceiling(network, LOG_RADIUS)
        if (growth := _read(plain, rng, effort)).is_in_doubt:
            finer = Ceiling(network, LOG_RADIUS, in_pieces=True)
            if finer.height < plain.height - _FLAT * LOG_COST:
                return _read(finer, rng, effort)
        return growth


def _read(ceiling: Ceiling, rng: np.random.Generator, effort: float) -> GrowthReading:
    if ceiling.height == np.inf:
        return _without_ceiling(ceiling, rng, effort)
    return _flat(ceiling) or _under(ceiling, rng, effort)


def _flat(ceiling: Ceiling) -> GrowthReading | None:
    if (height := ceiling.height) == -np.inf:
        side = ceiling.network.side
        where = "always 0" if side == "both" else f"never {side} of 0"
        return _unresolved(f"The unit is {where}, so it has no tail there.", Claim(0, 0))
    if height > _LARGEST_GAP * LOG_COST:
        return None
    rise = height - Ceiling(ceiling.network, LOG_RADIUS / 2, ceiling.in_pieces).height
    if rise > _FLAT * LOG_RADIUS:
        return None
    if rise > 1e-6:
        return _resolved(math.inf, "The unit grows no faster than a logarithm of the weights.")
    return _resolved(math.inf, "The unit is bounded, whatever the weights.")


def _under(ceiling: Ceiling, rng: np.random.Generator, effort: float) -> GrowthReading:
    most = ceiling.height / LOG_COST
    ray = steepest(ceiling, Goal.of_height((1 - _LARGEST_GAP / 2) * ceiling.height), rng, effort)
    theta = ray.slopes.item()
    gap = max(abs(theta - most), abs(theta - ray.height / LOG_COST))
    if gap < _LARGEST_GAP * theta:
        reason = "Along one ray the unit grows as fast as its ceiling over all weights."
        return _resolved(1 / theta, reason, gap / theta**2, ray)
    least = theta if _FLAT < theta < most else 0
    return _unresolved(
        f"No ray reaches the unit's ceiling, so β is at least {1 / most:.3g}"
        + (f" and at most {1 / least:.3g}" if least else "")
        + ". A heavier branch may lie behind a narrow gate, or may cancel.",
        Claim(least, most + _CONSTANTS),
    )


def _without_ceiling(ceiling: Ceiling, rng: np.random.Generator, effort: float) -> GrowthReading:
    """A ray alone can still show that no Weibull tail holds the unit."""

    def meeting(goal: Goal) -> Ray | None:
        ray = steepest(ceiling, goal, rng, effort / 4)
        return ray if goal.is_met(ray).any() else None

    if ceiling.network.has_heavy_source and (ray := meeting(POWER_OF_A_HEAVY_WEIGHT)):
        reason = "The unit grows as a power of a weight that no Weibull tail holds."
        return _resolved(0.0, reason, ray=ray)
    if meeting(EXPLOSION):
        reason = "The unit outgrows every power of the prior's energy, so no Weibull tail holds it."
        return _resolved(0.0, reason)
    return _unresolved(
        "The unit has no known ceiling: a divisor or a logarithm may reach 0, or an operation or a "
        "prior has no known limits. Add a small constant to any divisor, or probe an earlier site."
    )


def _resolved(beta: float, reason: str, se: float = 0.0, ray: Ray | None = None) -> GrowthReading:
    probe = TailProbe(beta=beta, se=se, resolved=True, reason=reason, method="growth")
    return GrowthReading(probe, ray)


def _unresolved(reason: str, limits: Claim | None = None) -> GrowthReading:
    return GrowthReading(TailProbe.unresolved(reason, method="growth", limits=limits or Claim()))
