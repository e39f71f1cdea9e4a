"""Rays through a posterior, on which the likelihood may cost no more than the prior does."""

import itertools
import math
from collections.abc import Iterator

import numpy as np
from scipy.optimize import brentq

from bnnprior.tails.rays.ceiling import Ceiling
from bnnprior.tails.rays.directions import silent_directions
from bnnprior.tails.rays.network import UnitGraph
from bnnprior.tails.rays.ray import LOG_COST, LOG_RADIUS, Place, Ray
from bnnprior.tails.rays.search import Goal, steepest
from bnnprior.tails.rays.shares import fractions_of_growth
from bnnprior.tails.rays.sources import Course, Way

_CONSTANTS = 2e-3 * LOG_RADIUS  # as a logarithm
_ENDS: list[Way] = ["up", "down"]
_MOST_TURNED = 3  # of the last sites
_NEAREST = 1e-4  # share of the radius's logarithm
_HEAVY_SHARE = 0.02  # of it for heavy weights, so that a heavy noise can outrun their product


def slopes(
    network: UnitGraph, prior_theta: float, rng: np.random.Generator, effort: float
) -> Iterator[float]:
    """Lower limits on the posterior's θ, the cheapest first."""
    is_heavy = prior_theta == math.inf
    enough = LOG_COST * (1 if is_heavy else 0.995 * prior_theta)
    goal = Goal.of_height(enough, 0 if is_heavy else LOG_RADIUS)
    ray = steepest(Ceiling(network, LOG_RADIUS), goal, rng, effort / 4)
    if is_heavy:
        ray = ray.scaled(_HEAVY_SHARE)
    own = [name for name in ray.moving if name in network.unit.sources]
    for each in _variants(ray, own, rng, effort):
        if is_heavy and each.cost < _CONSTANTS < each.height < np.inf:
            yield math.inf
        yield _affordable_slope(each, own)


def _variants(ray: Ray, own: list[str], rng: np.random.Generator, effort: float) -> Iterator[Ray]:
    """The prior's steepest ray, with the other sites set to suit the likelihood, and then bent."""
    network = ray.network
    sources = {source.name: source for source in network.sources.values()}
    free = [name for name in sources if name not in network.unit.sources]
    weights = [name for name in free if sources[name].spans_the_line]

    def placed(names: list[str], way: Way) -> dict[str, Place]:
        return {name: Place(Course(way, 0), LOG_RADIUS, LOG_RADIUS) for name in names}

    def with_any_noise(start: Ray) -> Iterator[Ray]:
        """A scale, a precision or its logarithm."""
        yield (start := start.with_places(placed(free, "small")))
        for name, way in itertools.product(free, _ENDS):
            if name not in weights or sources[name].node.size == 1:
                yield start.with_places(placed([name], way))

    yield from with_any_noise(ray)
    # The data may allow one sign only, as of a rate or of a scale's input.
    for name in own[::-1][:_MOST_TURNED]:
        for way in _ENDS:
            turned = {name: ray.places[name]._replace(course=Course(way, 0))}
            yield ray.with_places(turned | placed(free, "small"))
            yield ray.with_places(placed([*own, *free], "small") | turned)
    if not 0 < ray.height < np.inf:
        return
    path = fractions_of_growth(ray).index
    moving = [name for name in path if sources[name].spans_the_line]
    # A site off the heaviest path could still spoil the fit, at a lower power of the radius.
    aside = [name for name in own if name not in path]
    ray = ray.with_places(placed([*aside, *free], "small"))
    # Weights that are the same for every class move all logits alike, which costs nothing.
    for name, axis in itertools.product(moving[::-1][:_MOST_TURNED], (-1, 0)):
        if shape := sources[name].node.shape:
            tied = np.broadcast_to(np.take(rng.standard_normal(shape), [0], axis), shape)
            biases = [other for other in moving if sources[other].node.shape == (shape[axis],)]
            along = {name: ray.places[name]._replace(course=Course("along", 0, tied))}
            yield ray.with_places(placed(biases, "small") | along)
    if (near := ray.scaled(0)).is_lost:
        return
    fixed = {
        node: np.broadcast_to(getattr(near[node], "value", near[node]), node.shape)
        for node, source in network.sources.items()
        if source.name not in moving
    }
    nodes = [sources[name].node for name in moving]
    for directions in silent_directions(network, nodes, fixed, rng, effort):
        courses = {name: Course("along", 0, directions[sources[name].node]) for name in moving}
        places = {name: ray.places[name]._replace(course=courses[name]) for name in moving}
        yield ray.with_places(places)


def _affordable_slope(ray: Ray, own: list[str]) -> float:
    """The ray's slope, with the unit's sites drawn in until the likelihood is affordable."""

    def drawn_in(log_share: float) -> Ray:
        return ray.with_places({name: ray.places[name].scaled(math.exp(log_share)) for name in own})

    def excess(log_share: float) -> float:
        return min(drawn_in(log_share).cost, 1e12) - LOG_COST - _CONSTANTS

    if ray.cost > LOG_COST + _CONSTANTS:
        if excess(math.log(_NEAREST)) > 0:
            return 0.0
        ray = drawn_in(brentq(excess, math.log(_NEAREST), 0, xtol=1e-4) - 2e-4)
    if not (_CONSTANTS < ray.height < np.inf and ray.cost <= LOG_COST + _CONSTANTS):
        return 0.0
    return ray.height / max(LOG_COST, ray.cost)
