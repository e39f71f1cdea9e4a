"""Branches that no chain or ray has visited.

A gate that is open only in a narrow window, as in `where(abs(a - 3) < 0.1, heavy, light)`, can hide
a heavier branch from both. So rays are also followed with the gates that they leave still forced
to arbitrary positions. A gate that can never open raises a false alarm, which costs only a number.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bnnprior.graph.nodes import Node
from bnnprior.tails.chains.scouts import SCREENED_AT, Rays, Steepness, growth_along
from bnnprior.tails.chains.unit import Points, Unit

_LOOKUPS = {"gather", "dynamic_slice", "select_n"}
_RAYS = 24


def has_windows(steps: Sequence[Node]) -> bool:
    """False for plain layers, each with one threshold, whose two sides any ray may take."""
    gates = [node for node in steps if _is_gate(node)]
    after_gate = set(gates)
    for node in steps:
        if not after_gate.isdisjoint(node.inputs):
            after_gate.add(node)

    def is_plain(node: Node) -> bool:
        random = [operand for operand in node.inputs if operand.is_random]
        if node.is_product and len(random) == 1:  # fixed weights can add thresholds to a window
            return random[0] not in after_gate
        if node.op in ("add", "mul") or node.is_product:
            return len(random) < 2 or random[0].sources.isdisjoint(random[1].sources)
        if node.op == "div":
            return not node.inputs[1].is_random
        function = node.function
        is_sigmoid = function is not None and function.flat_ends == 2 and not function.is_stepped
        passes_on = node.only_reshapes or node.op in ("sample", "slice")
        return passes_on or is_sigmoid or node.op == "max" or not random

    one_each = len({gate.sources for gate in gates}) == len(gates)
    return bool(gates) and not (one_each and all(map(is_plain, steps)))


class Opened:
    """The unit as a function of (z, start, a setting for each gate).

    A gate is forced at the elements whose operands are at z what they are at the start.
    """

    def __init__(self, unit: Unit) -> None:
        self.unit = unit
        self.gates = [node for node in unit.placement.steps if _is_gate(node)]
        self._run = unit.compiled(self._height_and_energy, 2 * unit.size + len(self.gates))

    def at(self, z: np.ndarray) -> Points:
        return Points(z, *self._run(z))

    def joined(self, z: np.ndarray, start: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return np.hstack([z, start, rng.standard_normal((len(z), len(self.gates)))])

    def growth(self, rng: np.random.Generator, rounds: int) -> Steepness:
        """Along the highest of many rays, each of which leaves some gate's weights still."""
        radius, best = np.resize(SCREENED_AT, _RAYS), np.full(_RAYS, -np.inf)
        chosen = self._rays(rng, 0)
        for attempt in range(max(rounds // 3, 2 * len(self.gates))):
            rays = self._rays(rng, attempt)
            height = self.at(rays.at(radius)).height
            # Half of them prefer a ray that overflows.
            height = np.where(np.isnan(height), np.resize([np.inf, -np.inf], _RAYS), height)
            higher = height > best
            best[higher] = height[higher]
            chosen.start[higher], chosen.moving[higher] = rays.start[higher], rays.moving[higher]
        return growth_along(self, chosen)

    def _rays(self, rng: np.random.Generator, attempt: int) -> Rays:
        z = self.unit.draw(rng, _RAYS)
        rays = Rays(start := self.joined(z, z, rng), np.zeros(start.shape, bool))
        for moving in rays.moving[:, : self.unit.size]:
            if attempt % 4 == 3:  # the gate and its branch may share a site
                moving[:] = rng.random(len(moving)) < rng.choice([0.5, 0.8])
            else:
                still = rng.choice(len(self.gates), attempt % 4 + 1)
                behind = [self.unit.placement.coordinates_behind(self.gates[i]) for i in still]
                moving[:] = ~np.any(behind, axis=0)
        return rays

    def _height_and_energy(self, joined: jax.Array) -> tuple[jax.Array, jax.Array]:
        z, start, settings = jnp.split(joined, [self.unit.size, 2 * self.unit.size])
        places = {gate: i for i, gate in enumerate(self.gates)}
        at_start: dict[Node, Sequence[Any]] = {}

        def apply(node: Node, operands: Sequence[Any]) -> Any:
            value = node.apply(operands)
            if node not in places:
                return value
            watched = _watched(node)
            pairs = [(operands[i], at_start.setdefault(node, operands)[i]) for i in watched]
            still = [jnp.isclose(now, before, rtol=1e-12, atol=0) for now, before in pairs]
            if node.op in _LOOKUPS:
                operands = [*operands]
                for i, held in zip(watched, still, strict=True):
                    position = _position(node, i, settings[places[node]])
                    operands[i] = jnp.where(held, position, operands[i]).astype(operands[i].dtype)
                return node.apply(operands)
            # An operand that is exactly 0 comes from a zero input, or from a gate before it.
            live = sum(jnp.asarray(now != 0, int) for now, _ in pairs) > 0
            moved = sum(jnp.asarray(~held, int) for held in still) > 0
            if not node.is_elementwise:
                live, moved = jnp.any(live), jnp.any(moved)
            forced = _forced(node, operands, value, _varied(settings[places[node]], node))
            return jnp.where(live & ~moved, forced.astype(value.dtype), value)

        self.unit.placement.replay(start, apply)
        values, energy = self.unit.placement.replay(z, apply)
        return self.unit.height(values), energy


def _watched(node: Node) -> list[int]:
    """The places of the operands that set a gate."""
    places = [i for i, operand in enumerate(node.inputs) if operand.is_random]
    return [i for i in places if i not in node.data_places] if node.op in _LOOKUPS else places


def _is_gate(node: Node) -> bool:
    if node.op in _LOOKUPS:
        return any(node.inputs[i].dtype != bool for i in _watched(node))
    # A root has a kink where its operand touches 0.
    kinked = node.operation.picks or node.power == 0.5 or _is_flat_in_parts(node)
    is_gate = node.operation.compares or (kinked and jnp.issubdtype(node.dtype, jnp.floating))
    return node.is_random and bool(is_gate)


def _is_flat_in_parts(node: Node) -> bool:
    function = node.function
    return function is not None and (function.is_stepped or function.flat_ends > 0)


def _varied(setting: jax.Array, node: Node) -> jax.Array:
    """Half the settings differ between a gate's elements, whose changes might otherwise cancel."""
    pattern = jnp.cos(40 * setting * jnp.arange(node.size)).reshape(node.shape)
    return setting * jnp.where(jnp.abs(setting) > 0.67, pattern, 1)


def _forced(node: Node, operands: Sequence[Any], value: Any, setting: jax.Array) -> jax.Array:
    if node.operation.compares:
        return setting > 0
    if _is_flat_in_parts(node):
        return node.apply([2 * setting])
    if node.op == "clamp":
        return node.apply([operands[0], value + setting.astype(value.dtype), operands[2]])
    return value + jnp.abs(setting) * (-1 if node.operation.picks == "smaller" else 1)


def _position(node: Node, place: int, setting: jax.Array) -> jax.Array:
    """A uniform choice among all that the operand can pick."""
    shape = np.array(node.inputs[0].shape)
    if node.op == "select_n":
        count = len(node.inputs) - 1
    elif node.op == "gather":
        axes = list(node.params["dimension_numbers"].start_index_map)
        count = (shape - node.params["slice_sizes"] + 1)[axes]
    else:
        count = (shape - node.shape + 1)[place - 1]
    return jnp.floor(count * jax.lax.erfc(setting * 0.5**0.5) / 2)
