"""Straight lines from the prior's bulk to the edge of float64.

Chains can agree on a lighter path while a heavier one lies hidden. Along a ray every branch of the
model is large at once, so the heaviest shows: log|g| grows like θ times the log of the energy.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from bnnprior.tails.chains.unit import Points, Unit

SCREENED_AT = (30.0, 1e5, 1e20)
_LOG_FARTHEST, _BISECTIONS, _STATIONS = np.log(1e90), 14, 49


class Probeable(Protocol):
    """A unit, or a variant of it."""

    def at(self, z: np.ndarray) -> Points: ...


@dataclass(frozen=True)
class Rays:
    """Ray i multiplies the coordinates `moving[i]` of the point `start[i]`."""

    start: np.ndarray
    moving: np.ndarray

    def at(self, radius: float | np.ndarray) -> np.ndarray:
        return np.where(self.moving, self.start * np.reshape(radius, (-1, 1)), self.start)


@dataclass(frozen=True)
class Steepness:
    theta: float  # the steepest slope at the far end of any ray, or 0
    explodes: bool  # some ray grows faster than any power

    def exceeds(self, other: "Steepness") -> bool:
        return not other.explodes and (self.explodes or self.theta > 1.02 * other.theta + 0.01)


def random_rays(unit: Unit, rng: np.random.Generator, count: int, some_still: bool) -> Rays:
    """A gate, or an overflow, may need some sites to stay small."""
    rays = Rays(unit.draw(rng, count), np.ones((count, unit.size), bool))
    for block in unit.blocks if some_still else []:
        rays.moving[:, block] = rng.random((count, 1)) < 0.5
    return rays


def scout(unit: Unit, rng: np.random.Generator, count: int, rounds: int) -> Rays:
    """For each of `count` chains, the highest of its own `rounds` random rays.

    The chains judge at different radii, and the last two prefer a ray that overflows.
    """
    radius = np.resize(SCREENED_AT, count)
    for_overflow = np.where(np.arange(count) >= count - 2, np.inf, -np.inf)
    best, start = np.full(count, -np.inf), unit.draw(rng, count)
    moving = np.ones(start.shape, bool)
    for attempt in range(rounds):
        rays = random_rays(unit, rng, count, some_still=attempt % 4 == 3)
        height = unit.at(rays.at(radius)).height
        height = np.where(np.isnan(height), for_overflow, height)
        higher = height > best
        best[higher] = height[higher]
        start[higher], moving[higher] = rays.start[higher], rays.moving[higher]
    return Rays(start, moving)


def growth_along(unit: Probeable, rays: Rays) -> Steepness:
    # Where each ray overflows or dies, by bisection in log radius.
    reach, stride = np.zeros(len(rays.start)), _LOG_FARTHEST
    for _ in range(_BISECTIONS):
        stride /= 2
        points = unit.at(rays.at(np.exp(reach + stride)))
        reach += stride * np.isfinite(points.log_density(1))
    stations = [
        unit.at(rays.at(np.exp(share * reach)))[1:] for share in np.linspace(0, 1, _STATIONS)
    ]
    slopes, explodes = [], False
    for height, energy in np.transpose(stations, (2, 1, 0)):
        with np.errstate(invalid="ignore", divide="ignore"):
            log_energy = np.log(energy - energy[0] + np.maximum(energy[0], 1))
            far = slice(_STATIONS // 2, None, _STATIONS // 4)
            # The lesser of two slopes: g is steep for a while after it passes through 0.
            slopes.append(np.min(np.diff(height[far]) / np.diff(log_energy[far])))
        explodes |= _explodes(height, log_energy)
    return Steepness(
        max([0.0, *(float(slope) for slope in slopes if np.isfinite(slope))]), explodes
    )


def _explodes(height: np.ndarray, log_energy: np.ndarray) -> bool:
    """Whether log|g| keeps doubling over equal steps in log energy, as no power does."""
    usable = np.isfinite(height) & np.isfinite(log_energy)
    if usable.sum() < 8 or not usable[-1]:
        return False
    height, log_energy = np.maximum.accumulate(height[usable]), log_energy[usable]
    rise = height - height[0]
    if rise[-1] < 30 or rise[-1] == rise[-2]:
        return False
    steps = np.diff(np.interp(rise[-1] / np.array([8, 4, 2, 1]), rise, log_energy))
    return bool(np.all(steps[1:] < 1.3 * steps[:-1]))
