"""Rays that show an upper bound to be attained, at one element of a site or at all of them.

A latent value of tail θ lies near t^θ with probability exp(−t^(1 + o(1))). It lies near an ordinary
value, or near a power of t at a heavier end, with a larger one. So if a unit grows like t^D along
such a ray, its θ is at least D, however its parts depend on each other.
"""

import math
from collections.abc import Mapping
from functools import cached_property

import numpy as np

from bnnprior.graph.model import Target
from bnnprior.graph.rewrites.cut import whole
from bnnprior.tails.measurement import CannotProbe
from bnnprior.tails.rays.ceiling import Ceiling
from bnnprior.tails.rays.network import UnitGraph
from bnnprior.tails.rays.ray import LOG_COST, LOG_RADIUS, Place, Ray
from bnnprior.tails.rays.search import EXPLOSION, POWER_OF_A_HEAVY_WEIGHT, Goal, steepest
from bnnprior.tails.rays.sources import Course

SAME_THETA = 1e-5  # as a share; a prior's θ is read from its density to about 1e-7
_CONSTANTS = 1e3  # the logarithm of the most that constant factors take from a ray's height
_MOST_VALUES, _MOST_WORK = 4e7, 3e8  # in a unit's random arrays, and in all its rays
_EFFORT, _PATIENCE, _GUESSES = 0.5, 24, 4


class TooLarge(Exception):
    """The unit has too many values to follow as many rays as it needs."""


class Attaining:
    """The rays of a target's element, or with `every_element` of its whole site.

    They have a fixed seed. It raises `CannotProbe` where no ray describes the unit.
    """

    def __init__(self, target: Target, every_element: bool) -> None:
        if improper := target.graph.improper_behind(target.site.node):
            raise CannotProbe(f"The prior of {improper[0]!r} has no density to follow.")
        self._rng, self._work = np.random.default_rng(0), 0
        window = whole(target.site.node) if every_element else None
        self.network = UnitGraph(target, self._rng, window)
        if self.network.size > _MOST_VALUES:
            raise TooLarge
        if objection := self.network.objection:
            raise CannotProbe(objection)

    def reaches(self, theta: float, wanted: np.ndarray) -> bool:
        """Whether each wanted element has this θ along a ray of its own."""
        for goal in self._goals(theta):
            while wanted.any():
                self._spend()
                met = goal.is_met(steepest(self._ceiling, goal, self._rng, _EFFORT, wanted))
                if not np.any(wanted & met):
                    break
                wanted = wanted & ~met
        return not wanted.any()

    def needs_one_element_each(self, degrees: Mapping[str, float]) -> bool:
        """Whether some element reaches t when one element of each site is t to that degree."""
        sizes = {source.name: node.size for node, source in self.network.sources.items()}
        if not degrees.keys() <= sizes.keys():
            return False
        for seed in range(_PATIENCE):
            parts = {name: self._rng.permutation(sizes[name]) for name in degrees}
            if self._grows(degrees, {name: part[:1] for name, part in parts.items()}, seed):
                return True
            is_worth_halving = seed >= _GUESSES and self._grows(degrees, parts, seed)
            if is_worth_halving and self._narrows(degrees, parts, seed):
                return True
        return False

    @cached_property
    def _ceiling(self) -> Ceiling:
        return Ceiling(self.network, LOG_RADIUS)

    def _goals(self, theta: float) -> list[Goal]:
        if math.isinf(theta):
            heavy = [POWER_OF_A_HEAVY_WEIGHT] if self.network.has_heavy_source else []
            return [*heavy, EXPLOSION]

        def has_that_slope(ray: Ray) -> np.ndarray:
            is_high = ray.heights > theta * LOG_COST - _CONSTANTS
            return (
                is_high & np.isclose(ray.slopes, theta, SAME_THETA, 0) if is_high.any() else is_high
            )

        return [Goal(has_that_slope)]

    def _narrows(
        self, degrees: Mapping[str, float], parts: dict[str, np.ndarray], seed: int
    ) -> bool:
        """Search by halving, since one weight of a wide layer reaches few of its units."""
        for name in parts:
            while len(parts[name]) > 1:
                halves = np.array_split(parts[name], 2)
                kept = (half for half in halves if self._grows(degrees, parts | {name: half}, seed))
                if (half := next(kept, None)) is None:
                    return False
                parts[name] = half
        return True

    def _grows(
        self, degrees: Mapping[str, float], parts: Mapping[str, np.ndarray], seed: int
    ) -> bool:
        """Whether the unit grows like the radius when these parts of the sites are raised."""
        self._spend()
        places = {}
        for node, source in self.network.sources.items():
            powers = np.zeros(node.shape)
            if source.name in parts:
                powers.flat[parts[source.name]] = degrees[source.name]
            course = Course("powers", seed, powers) if powers.any() else Course("still", seed)
            places[source.name] = Place(course, LOG_RADIUS)
        ray = Ray(self.network, places)
        if ray.height < LOG_RADIUS - _CONSTANTS:
            return False
        return bool(np.any(np.isclose(ray.slopes * LOG_COST / LOG_RADIUS, 1, SAME_THETA, 0)))

    def _spend(self) -> None:
        self._work += self.network.size
        if self._work > _MOST_WORK:
            raise TooLarge
