"""β from a ray, which shows what a unit does reach, and a ceiling, which it cannot pass."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from bnnprior.graph.model import Target
from bnnprior.probe.growth.ceiling import Ceiling
from bnnprior.probe.growth.network import UnitGraph
from bnnprior.probe.growth.ray import Ray
from bnnprior.probe.growth.search import LOG_RADIUS, steepest
from bnnprior.probe.growth.shares import fractions_of_growth
from bnnprior.probe.tail import TailProbe

_LOG_K = 2 * LOG_RADIUS  # k is the squared radius
_LARGEST_GAP, _FLAT = 0.01, 1e-4  # as a share of θ, and in θ
_PATH = [1e100, 1e300]


@dataclass(frozen=True)
class GrowthReading:
    """A result, and if it is unresolved the limits that θ is known to lie within."""

    probe: TailProbe
    least: float = 0
    most: float = math.inf
    ray: Ray | None = field(default=None, repr=False)

    @property
    def is_in_doubt(self) -> bool:
        return not self.probe.resolved and self.most > 0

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
                heights = [self.ray.scaled(math.log(k) / _LOG_K).height for k in _PATH]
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
            if finer.height < plain.height - _FLAT * _LOG_K:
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
        return _unresolved(f"The unit is {where}, so it has no tail there.", 0, 0)
    if height > _LARGEST_GAP * _LOG_K:
        return None
    rise = height - Ceiling(ceiling.network, LOG_RADIUS / 2, ceiling.in_pieces).height
    if rise > _FLAT * LOG_RADIUS:
        return None
    if rise > 1e-6:
        return _resolved(math.inf, "The unit grows no faster than a logarithm of the weights.")
    return _resolved(math.inf, "The unit is bounded, whatever the weights.")


def _under(ceiling: Ceiling, rng: np.random.Generator, effort: float) -> GrowthReading:
    most = ceiling.height / _LOG_K
    is_near = (1 - _LARGEST_GAP / 2) * ceiling.height
    ray = steepest(ceiling, lambda ray: ray.height > is_near, LOG_RADIUS, rng, effort)
    theta = _slope(ray)
    gap = max(abs(theta - most), abs(theta - ray.height / _LOG_K))
    if gap < _LARGEST_GAP * theta:
        reason = "Along one ray the unit grows as fast as its ceiling over all weights."
        return _resolved(1 / theta, reason, gap / theta**2, ray)
    least = theta if _FLAT < theta < most else 0
    return _unresolved(
        f"No ray reaches the unit's ceiling, so β is at least {1 / most:.3g}"
        + (f" and at most {1 / least:.3g}" if least else "")
        + ". A heavier branch may lie behind a narrow gate, or may cancel.",
        least,
        most,
    )


def _without_ceiling(ceiling: Ceiling, rng: np.random.Generator, effort: float) -> GrowthReading:
    """A ray alone can still show that no Weibull tail holds the unit."""

    def grows(ray: Ray) -> bool:
        return ray.height > _LOG_K and _LARGEST_GAP < _slope(ray) < np.inf

    def explodes(ray: Ray) -> bool:
        return ray.height == np.inf

    has_heavy = any(source.is_heavy for source in ceiling.network.sources.values())
    if has_heavy and grows(ray := steepest(ceiling, grows, 0, rng, effort / 4)):
        reason = "The unit grows as a power of a weight that no Weibull tail holds."
        return _resolved(0.0, reason, ray=ray)
    if explodes(steepest(ceiling, explodes, LOG_RADIUS, rng, effort / 4)):
        reason = "The unit outgrows every power of the prior's energy, so no Weibull tail holds it."
        return _resolved(0.0, reason)
    return _unresolved(
        "The unit has no known ceiling: a divisor or a logarithm may reach 0, or an operation or a "
        "prior has no known limits. Add a small constant to any divisor, or probe an earlier site."
    )


def _resolved(beta: float, reason: str, se: float = 0.0, ray: Ray | None = None) -> GrowthReading:
    probe = TailProbe(beta=beta, se=se, resolved=True, reason=reason, method="growth")
    return GrowthReading(probe, ray=ray)


def _unresolved(reason: str, least: float = 0, most: float = math.inf) -> GrowthReading:
    return GrowthReading(TailProbe.unresolved(reason, method="growth"), least, most)


def _slope(ray: Ray) -> float:
    return (ray.height - ray.scaled(0.5).height) / (_LOG_K / 2)
