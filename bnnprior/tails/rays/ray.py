"""A ray: each site on its course, and the unit's value far out along it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from bnnprior.graph.masks import UNDERFLOW
from bnnprior.graph.nodes import Node, walk
from bnnprior.tails.rays.network import COST, UnitGraph
from bnnprior.tails.rays.point import Lost, at_point, is_real
from bnnprior.tails.rays.rounding import Rounding
from bnnprior.tails.rays.sources import Course
from bnnprior.tails.rays.wide import LOST, Wide, where

LOG_RADIUS = 1e5
LOG_COST = 2 * LOG_RADIUS  # −log density at that radius is its square
_WORK_OF_A_CALL = 2_000  # in elements
_LOG_OF_LARGEST_INTEGER = 20
_BELOW_ALL_SCORES = -Wide.positive(np.float64(1e10))


class Place(NamedTuple):
    """Where a site is. Ends beyond every Weibull tail have a radius of their own."""

    course: Course
    log_radius: float = 0
    heavy_log_radius: float = 0

    def scaled(self, share: float) -> "Place":
        if self.course.way in ("still", "wide", "small"):
            return self
        return Place(self.course, share * self.log_radius, share * self.heavy_log_radius)


class Ray(dict[Node, Any]):
    """Every node's value with the sites at these places, reusing those of an earlier ray."""

    def __init__(
        self, network: UnitGraph, places: Mapping[str, Place], earlier: "Ray | None" = None
    ) -> None:
        self.network, self.places, self.work, self.is_lost = network, places, 0, False
        moved = {name for name in places if earlier is None or earlier.places[name] != places[name]}
        self.rounding = Rounding(network)
        if earlier is not None:
            self.update({node: x for node, x in earlier.items() if moved.isdisjoint(node.sources)})
            self.rounding.take_over(earlier.rounding, self)
        try:
            for number, (node, source) in enumerate(network.sources.items()):
                if node not in self:
                    held = network.held.get(node)
                    value = source.at(*places[source.name], number) if held is None else held
                    self[node] = self._typed(node, value)
            walk(network.graph.outputs.values(), self._visit, self, network.operands)
        except Lost:
            self.is_lost = True

    def _visit(self, node: Node, operands: list[Any]) -> Any:
        if not operands:
            return self._typed(node, self._fixed(node))
        value = self._typed(node, at_point(node, operands))
        if self.rounding.decides(node, operands, value):
            raise Lost
        return value

    def _fixed(self, node: Node) -> Any:
        value = self.network.fixed_value(node)
        if node not in self.network.masks:
            return value
        # A mask such as −1e9 is meant to hold, so a ray that outgrew it would prove nothing.
        return where(value <= UNDERFLOW, _BELOW_ALL_SCORES, Wide.of(value))

    def _typed(self, node: Node, value: Any) -> Any:
        """The value as a `Wide` if it is real, and as an ordinary array if not."""
        if is_real(node) and not isinstance(value, Wide):
            value = Wide.of(value)
        elif not is_real(node) and isinstance(value, Wide):
            if np.max(value.log) > _LOG_OF_LARGEST_INTEGER:
                raise Lost
            value = value.value.round().astype(node.dtype)
        self.work += node.size + _WORK_OF_A_CALL
        return value

    @property
    def heights(self) -> np.ndarray:
        """The logarithm of each element on the unit's side; −∞ where it is not there, or lost."""
        if self.is_lost:
            return np.array(-np.inf)
        unit = self[self.network.unit]
        unit = unit if isinstance(unit, Wide) else Wide.of(unit)
        outward = {"left": -unit, "right": unit, "both": abs(unit)}[self.network.side]
        return np.fmax(outward.upward, -np.inf)

    @property
    def height(self) -> float:
        return float(np.max(self.heights))

    @property
    def slopes(self) -> np.ndarray:
        """The θ of each element along this ray: its growth against that of the squared radius."""
        return (self.heights - self.scaled(0.5).heights) / LOG_RADIUS

    @property
    def cost(self) -> float:
        """The logarithm of −log likelihood, if that is above 1; ∞ if it is lost."""
        cost = self[self.network.graph.outputs[COST]] if not self.is_lost else LOST
        return float(np.fmin(np.maximum(np.max(cost.upward), 0), np.inf))

    @property
    def moving(self) -> list[str]:
        return [name for name, place in self.places.items() if place != place.scaled(2)]

    def with_places(self, places: Mapping[str, Place]) -> "Ray":
        return Ray(self.network, {**self.places, **places}, self)

    def scaled(self, share: float) -> "Ray":
        """The ray at that share of each radius's logarithm."""
        return self.with_places({name: at.scaled(share) for name, at in self.places.items()})
