"""The search for a ray that meets the ceiling: change one site's course, and keep what helps."""

from collections.abc import Callable

import numpy as np

from bnnprior.graph.nodes import Node
from bnnprior.probe.growth.ceiling import Ceiling
from bnnprior.probe.growth.ray import Place, Ray
from bnnprior.probe.growth.sources import Course, Way
from bnnprior.probe.growth.wide import Wide

LOG_RADIUS = 1e5
_GROWING = 2e-3 * LOG_RADIUS  # a logarithm beyond this is no constant's
_MOST_WORK, _FEWEST_TRIES, _TRIES_PER_SITE = 2e8, 6, 40
_WAYS: list[Way] = ["mixed", "mixed", "mixed", "up", "up", "down", "down", "still", "wide"]


def steepest(
    ceiling: Ceiling,
    is_enough: Callable[[Ray], bool],
    log_radius: float,
    rng: np.random.Generator,
    effort: float,
) -> Ray:
    """The highest ray found. Ends beyond every Weibull tail always go the whole radius."""
    network = ceiling.network
    names = list(dict.fromkeys(source.name for source in network.sources.values()))
    tops = _tops_that_matter(ceiling)
    moving = {source.name for node, source in network.sources.items() if node in tops}
    # A mask or a bounded weight on the way does best at the end that keeps the way open.
    near = {x for node in tops for x in node.inputs if x in network.sources}
    moving |= {network.sources[node].name for node in near}

    def place(way: Way) -> Place:
        return Place(Course(way, int(rng.integers(2**31))), log_radius, LOG_RADIUS)

    still = {name: place("still") for name in names}
    best = Ray(network, still | {name: place("mixed") for name in names if name in moving})
    score, work = _score(best, tops), 0
    for tries in range(round(effort * _TRIES_PER_SITE * (len(names) + 1))):
        if is_enough(best) or (work > effort * _MOST_WORK and tries >= effort * _FEWEST_TRIES):
            break
        if tries < 2 or tries % 25 == 0:
            way: Way = "mixed" if tries % 2 else "up"
            changes = {name: place(way) for name in names if name in moving}
        else:
            changes = {name: place(rng.choice(_WAYS)) for name in _suspects(best, tops, names, rng)}
        ray = best.with_places(changes)
        work += ray.work
        if (new := _score(ray, tops)) >= score:
            best, score = ray, new
    return best


def _tops_that_matter(ceiling: Ceiling) -> dict[Node, float]:
    """The ceilings of the nodes whose growth can reach the unit: none behind a bounded one."""
    network, tops = ceiling.network, {}
    wanted = {network.unit}
    for node in [*network.steps[::-1], *network.sources]:
        if node in wanted and (top := float(np.max(ceiling[node].reach))) > _GROWING:
            tops[node] = top
            wanted.update(ceiling.unnormalised.get(node, node.inputs))
    return dict(sorted(tops.items(), key=lambda item: item[0].order))


def _top(ray: Ray, node: Node) -> float:
    value = ray.get(node)
    return max(np.fmax.reduce(value.log, None, initial=0), 0) if isinstance(value, Wide) else 0


def _score(ray: Ray, tops: dict[Node, float]) -> tuple[float, float]:
    """The unit's growth, and then that of the nodes on the way; constants count for nothing."""
    on_the_way = sum(np.round(min(_top(ray, node), 1e12) / _GROWING) for node in tops)
    return np.round(ray.height / _GROWING), on_the_way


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
