"""A ray: each site on its course, and the unit's value far out along it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from bnnprior.graph.likelihoods import unrepeated
from bnnprior.graph.nodes import Node
from bnnprior.probe.growth.network import COST, UnitGraph
from bnnprior.probe.growth.point import Lost, at_point, is_real
from bnnprior.probe.growth.sources import Course
from bnnprior.probe.growth.wide import HUGE, LOST, Wide

_WORK_OF_A_CALL = 2_000  # in elements
_LOG_OF_LARGEST_INTEGER = 20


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
        if earlier is not None:
            self.update({node: x for node, x in earlier.items() if moved.isdisjoint(node.sources)})
        try:
            for number, (node, source) in enumerate(network.sources.items()):
                if node not in self:
                    held = network.held.get(node)
                    self._set(
                        node, source.at(*places[source.name], number) if held is None else held
                    )
            for node in network.steps:
                if node not in self:
                    self._set(node, at_point(node, [self[operand] for operand in node.inputs]))
        except Lost:
            self.is_lost = True

    def __missing__(self, node: Node) -> Any:
        self._set(node, self.network.fixed_value(node))
        return self[node]

    def _hides_a_remainder(self, node: Node, value: Wide) -> bool:
        """Huge terms that cancel may leave a smaller one. 0 stands for it where that is safe."""
        if (
            node.op not in ("add", "sub")
            or not node.is_random
            or node not in self.network.sensitive
        ):
            return False
        is_zero = value.sign == 0
        cancels = is_zero.any() and np.any(is_zero & (self[node.inputs[0]].log > HUGE))
        return bool(cancels) and not any(map(_is_a_maximum, node.inputs))

    def _set(self, node: Node, value: Any) -> None:
        if is_real(node) and not isinstance(value, Wide):
            value = Wide.of(value)
        elif not is_real(node) and isinstance(value, Wide):
            if np.max(value.log) > _LOG_OF_LARGEST_INTEGER:
                raise Lost
            value = value.value.round().astype(node.dtype)
        elif is_real(node) and self._hides_a_remainder(node, value):
            raise Lost
        self[node] = value
        self.work += node.size + _WORK_OF_A_CALL

    @property
    def height(self) -> float:
        """The logarithm of the unit on its side; −∞ if it is not there, or lost."""
        if self.is_lost:
            return -np.inf
        unit = self[self.network.unit]
        unit = unit if isinstance(unit, Wide) else Wide.of(unit)
        outward = {"left": -unit, "right": unit, "both": abs(unit)}[self.network.side]
        return float(np.fmax(np.max(outward.upward), -np.inf))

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


def _is_a_maximum(node: Node) -> bool:
    """Then it is one of the terms itself, as in a softmax."""
    node = unrepeated(node)
    return node.op in ("max", "reduce_max") or (
        node.op == "select_n" and any(map(_is_a_maximum, node.inputs))
    )
