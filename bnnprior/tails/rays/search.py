"""The search for a ray that meets the ceiling: change one site's course, and keep what helps."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bnnprior.graph.nodes import Node
from bnnprior.tails.rays.ceiling import Ceiling
from bnnprior.tails.rays.ray import LOG_COST, LOG_RADIUS, Place, Ray
from bnnprior.tails.rays.sources import Course, Way
from bnnprior.tails.rays.wide import Wide

_GROWING = 2e-3 * LOG_RADIUS  # a logarithm beyond this is no constant's
_SLOWEST = 0.01  # of the slopes that count as growth
_MOST_WORK, _FEWEST_TRIES, _TRIES_PER_SITE = 2e8, 6, 40
_WAYS: list[Way] = ["mixed", "mixed", "mixed", "up", "up", "down", "down", "still", "wide"]


class Goal(NamedTuple):
    """What a search looks for.

    Attributes:
        is_met: For each element of the unit, whether a ray shows enough.
        log_radius: How far a Weibull tail is followed. Heavier ends always go the whole radius.
    """

    is_met: Callable[[Ray], np.ndarray]
    log_radius: float = LOG_RADIUS

    @classmethod
    def of_height(cls, height: float, log_radius: float = LOG_RADIUS) -> "Goal":
        return cls(lambda ray: ray.heights > height, log_radius)


def _grows(ray: Ray) -> np.ndarray:
    if not (is_high := ray.heights > LOG_COST).any():
        return is_high
    slopes = ray.slopes
    return is_high & (slopes > _SLOWEST) & (slopes < np.inf)


# Two ways to show that no Weibull tail holds a unit.
POWER_OF_A_HEAVY_WEIGHT = Goal(_grows, log_radius=0)
EXPLOSION = Goal(lambda ray: ray.heights == np.inf)


def steepest(
    ceiling: Ceiling, goal: Goal, rng: np.random.Generator, effort: float, wanted: Any = True
) -> Ray:
    """The first ray that meets the goal at a `wanted` element, or else the highest one found."""
    network = ceiling.network
    names = list(dict.fromkeys(source.name for source in network.sources.values()))
    tops = _tops_that_matter(ceiling)
    moving = {source.name for node, source in network.sources.items() if node in tops}
    # A mask or a bounded weight on the way does best at the end that keeps the way open.
    near = {x for node in tops for x in node.inputs if x in network.sources}
    moving |= {network.sources[node].name for node in near}

    def place(way: Way) -> Place:
        return Place(Course(way, int(rng.integers(2**31))), goal.log_radius, LOG_RADIUS)

    still = {name: place("still") for name in names}
    best = Ray(network, still | {name: place("mixed") for name in names if name in moving})
    score, work = _score(best, tops, wanted), 0
    for tries in range(round(effort * _TRIES_PER_SITE * (len(names) + 1))):
        is_spent = work > effort * _MOST_WORK and tries >= effort * _FEWEST_TRIES
        if is_spent or np.any(goal.is_met(best) & wanted):
            break
        if tries < 2 or tries % 25 == 0:
            way: Way = "mixed" if tries % 2 else "up"
            changes = {name: place(way) for name in names if name in moving}
        else:
            changes = {name: place(rng.choice(_WAYS)) for name in _suspects(best, tops, names, rng)}
        ray = best.with_places(changes)
        work += ray.work
        if (new := _score(ray, tops, wanted)) >= score:
            best, score = ray, new
    return best


def _tops_that_matter(ceiling: Ceiling) -> dict[Node, float]:
    """The ceilings of the nodes whose growth can reach the unit: none behind a bounded one."""
    network, tops = ceiling.network, {}
    wanted = {network.unit}
    for node in [*network.steps[::-1], *network.sources]:
        if node in wanted and (top := float(np.max(ceiling[node].reach))) > _GROWING:
            tops[node] = top
            # Below a finite ceiling, what a ratio divides out does not matter.
            wanted.update(
                ceiling.unnormalised.get(node, node.inputs) if top < np.inf else node.inputs
            )
    return dict(sorted(tops.items(), key=lambda item: item[0].order))


def _top(ray: Ray, node: Node) -> float:
    value = ray.get(node)
    return max(np.fmax.reduce(value.log, None, initial=0), 0) if isinstance(value, Wide) else 0


def _score(ray: Ray, tops: dict[Node, float], wanted: Any) -> tuple[float, float]:
    """The unit's growth, and then that of the nodes on the way; constants count for nothing."""
    on_the_way = sum(np.round(min(_top(ray, node), 1e12) / _GROWING) for node in tops)
    return np.round(np.where(wanted, ray.heights, -np.inf).max() / _GROWING), on_the_way


def _suspects(
    ray: Ray, tops: dict[Node, float], names: list[str], rng: np.random.Generator
) -> list[str]:
    """A site or two behind a node that falls short of its ceiling, the nearest most often."""
    short = [node for node, top in tops.items() if _top(ray, node) < top - _GROWING]
    node = short[0] if short and rng.random() < 0.6 else ray.network.unit
    behind = [name for name in names if name in node.sources][::-1] or names
    nearest = rng.geometric(0.4, rng.integers(1, 3)) - 1
    return [
        behind[i % len(behind)]
        for i in (nearest if rng.random() < 0.7 else rng.integers(10**6, size=1))
    ]
