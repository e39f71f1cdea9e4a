"""β from a ray, which shows what a unit does reach, and a ceiling, which it cannot pass."""

import math

import numpy as np
import pandas as pd

from bnnprior.graph.model import Target
from bnnprior.graph.nodes import KEY
from bnnprior.probe.growth.ceiling import Ceiling
from bnnprior.probe.growth.network import Network
from bnnprior.probe.growth.ray import Ray
from bnnprior.probe.growth.search import LOG_RADIUS, steepest
from bnnprior.probe.growth.shares import parts_of_height
from bnnprior.probe.tail import TailProbe

_LOG_K = 2 * LOG_RADIUS  # k is the squared radius
_LARGEST_GAP, _FLAT = 0.01, 1e-4  # as a share of θ, and in θ
_PATH = [1e100, 1e300]


def probe_growth(target: Target, rng: np.random.Generator, effort: float = 1) -> TailProbe:
    with np.errstate(all="ignore"):
        network = Network(target, rng)
        if network.reuses_a_key:
            return _unresolved(
                "Two random draws use one key, so they are not independent. Split it."
            )
        ceiling = Ceiling(network, LOG_RADIUS)
        if ceiling.height == np.inf:
            return _without_ceiling(ceiling, rng, effort)
        return _flat(ceiling) or _under(ceiling, rng, effort)


def _flat(ceiling: Ceiling) -> TailProbe | None:
    if (height := ceiling.height) == -np.inf:
        return _unresolved("The unit is never on this side of 0, so it has no tail there.")
    if height > _LARGEST_GAP * _LOG_K:
        return None
    rise = height - Ceiling(ceiling.network, LOG_RADIUS / 2).height
    if rise > _FLAT * LOG_RADIUS:
        return None
    reason = "The unit is bounded, whatever the weights."
    if rise > 1e-6:
        reason = (
            "The unit grows no faster than a logarithm, so it is lighter than any Weibull tail."
        )
    return TailProbe(beta=math.inf, se=0.0, resolved=True, reason=reason, method="growth")


def _under(ceiling: Ceiling, rng: np.random.Generator, effort: float) -> TailProbe:
    most = ceiling.height / _LOG_K
    is_near = (1 - _LARGEST_GAP / 2) * ceiling.height
    ray = steepest(ceiling, lambda ray: ray.height > is_near, LOG_RADIUS, rng, effort)
    theta = _slope(ray)
    gap = max(abs(theta - most), abs(theta - ray.height / _LOG_K))
    if not gap < _LARGEST_GAP * theta:
        return _short(theta, most)
    return TailProbe(
        beta=1 / theta,
        se=gap / theta**2,
        resolved=True,
        reason="Along one ray the unit grows as fast as its ceiling over all weights.",
        method="growth",
        k_range=(_PATH[-1], math.inf),
        path=_path(ray),
        shares=theta * _fractions(ray),
    )


def _without_ceiling(ceiling: Ceiling, rng: np.random.Generator, effort: float) -> TailProbe:
    """A ray alone can still show that no Weibull tail holds the unit."""

    def heavier(reason: str, shares: pd.Series) -> TailProbe:
        return TailProbe(
            beta=0.0, se=0.0, resolved=True, reason=reason, method="growth", shares=shares
        )

    def grows(ray: Ray) -> bool:
        return ray.height > _LOG_K and _LARGEST_GAP < _slope(ray) < np.inf

    has_heavy = any(source.is_heavy for source in ceiling.network.sources.values())
    if has_heavy and grows(ray := steepest(ceiling, grows, 0, rng, effort / 4)):
        reason = "The unit grows as a power of a weight that no Weibull tail holds."
        return heavier(reason, np.inf * _fractions(ray))
    ray = steepest(ceiling, lambda ray: ray.height == np.inf, LOG_RADIUS, rng, effort / 4)
    if ray.height == np.inf:
        reason = "The unit outgrows every power of the prior's energy, so no Weibull tail holds it."
        return heavier(reason, pd.Series(dtype=float))
    return _unresolved(
        "No ceiling was found over the unit: it has a divisor or a logarithm that may reach 0, an "
        "exponential, or an operation or a prior whose limits are not known. Add a small constant "
        "to a divisor, or probe an earlier site."
    )


def _short(theta: float, most: float) -> TailProbe:
    at_most = f" and at most {1 / theta:.3g}" if _FLAT < theta < most else ""
    return _unresolved(
        f"No ray reaches the unit's ceiling, so β is at least {1 / most:.3g}{at_most}. A heavier "
        "branch may lie behind a narrow gate, or may cancel. Try effort=4, or an earlier site."
    )


def _unresolved(reason: str) -> TailProbe:
    return TailProbe.unresolved(reason, method="growth")


def _slope(ray: Ray) -> float:
    return (ray.height - ray.nearer(0.5).height) / (_LOG_K / 2)


def _path(ray: Ray) -> pd.DataFrame:
    heights = [ray.nearer(math.log(k) / _LOG_K).height for k in _PATH]
    return pd.DataFrame(heights, pd.Index(_PATH, name="k")).rename_axis(columns="chain")


def _fractions(ray: Ray) -> pd.Series:
    names = [name for name, place in ray.places.items() if place != place.nearer(0.5)]
    parts = pd.Series(parts_of_height(ray, names), dtype=float, name="share")
    return parts.rename({KEY: "prng_key"}).rename_axis("site")
