"""Poles: points of ordinary probability where the unit is infinite.

A chain that falls into one stops at rounding error and would pass for bounded, and chains miss one
with a small coefficient altogether.
"""

import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bnnprior.devices import jit
from bnnprior.graph.functions import FUNCTIONS
from bnnprior.graph.nodes import Node
from bnnprior.precision import float64
from bnnprior.tails.chains.gates import Opened
from bnnprior.tails.chains.moves import Chains
from bnnprior.tails.chains.scouts import Probeable
from bnnprior.tails.chains.unit import Unit

_NUDGES = 10.0 ** np.arange(-13, -2, 2)
_NEWTON_STEPS, _GATE_SETTINGS = 90, 3
# The operand that must not be 0, for each operation that has one.
_DIVISORS = {name: 0 for name, function in FUNCTIONS.items() if 0 in function.poles}
_DIVISORS |= {"div": 1, "pow": 0, "integer_pow": 0}


def pole_order(chains: Chains, zeros: Mapping[Node, np.ndarray]) -> float:
    """p if somewhere |g| ~ distance^−p; NaN if there is only a spike of another kind; else 0."""
    orders = [_orders(chains.unit, z, chains.rng) for z in [chains.points.z, *zeros.values()]]
    # Near a regular point the orders grow a hundredfold from one distance to the next.
    first, second = np.concatenate(orders, axis=1)[:2]
    if (steady := _is_steady(first, second)).any():
        return float(first[steady].max())
    singular = (first > 1e-9) & (first / 3 < second) & (second < 3 * first)
    still_falling_in = np.all(orders[0][-2:] > 0.005, axis=0)
    return math.nan if singular.any() or still_falling_in.any() else 0.0


def has_gated_pole(
    opened: Opened, zeros: Mapping[Node, np.ndarray], rng: np.random.Generator
) -> bool:
    """Whether there is a pole once the gates that do not guard its divisor are forced."""
    unit = opened.unit
    for divisor, points in zeros.items():
        z, moving = np.tile(points, (_GATE_SETTINGS, 1)), unit.placement.coordinates_behind(divisor)
        joined = opened.joined(z, np.where(moving, unit.draw(rng, len(z)), z), rng)
        nudged = np.pad(moving, (0, joined.shape[1] - unit.size))
        if _is_steady(*_orders(opened, joined, rng, nudged)[:2]).any():
            return True
    return False


def _is_steady(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (first > 0.05) & (np.abs(second - first) < 0.05 * first)


def _orders(
    unit: Probeable, z: np.ndarray, rng: np.random.Generator, nudged: Any = True
) -> np.ndarray:
    """How fast log|g| falls with the log distance from each point, at several distances."""
    direction = rng.standard_normal(z.shape) * (1 + np.abs(z)) * nudged
    heights = np.array([unit.at(z + nudge * direction).height for nudge in _NUDGES])
    heights[np.isinf(heights)] = np.nan
    return -np.diff(heights, axis=0) / np.diff(np.log(_NUDGES))[:, None]


def zeros_of_divisors(unit: Unit, rng: np.random.Generator, count: int) -> dict[Node, np.ndarray]:
    """For each divisor, the points that Newton's method reaches from prior draws."""
    placement = unit.placement
    if not (divisors := _divisors(placement.steps_as_written) and _divisors(placement.steps)):
        return {}

    def distances(z: jax.Array) -> list[jax.Array]:
        sizes = [jnp.abs(value) for value in placement.values(placement.opened, z).filled(divisors)]
        return [jnp.stack([measure(size) for size in sizes]) for measure in (jnp.min, jnp.sum)]

    run, constants = unit.program(distances, unit.size)

    def search(constants: list[jax.Array], divisor: int, of_all: bool, z: jax.Array) -> jax.Array:
        def distance(z: jax.Array) -> jax.Array:
            return jnp.where(of_all, *run(constants, z)[::-1])[divisor]

        def newton(_: int, z: jax.Array) -> jax.Array:
            value, gradient = jax.value_and_grad(distance)(z)
            length = jnp.linalg.norm(gradient)
            step = jnp.minimum(0.7 * value / length, 0.3) * gradient / length
            return z - jnp.where(jnp.isfinite(step), step, 0)

        return jax.lax.fori_loop(0, _NEWTON_STEPS, newton, z)

    # Half the searches zero every element of the divisor, and half only its smallest.
    compiled, of_all = jit(jax.vmap(search, (None, None, 0, 0))), np.arange(count) % 2 == 0
    with float64():
        return {
            divisor: np.asarray(compiled(constants, i, of_all, unit.draw(rng, count)))
            for i, divisor in enumerate(divisors)
        }


def _divisors(steps: list[Node]) -> list[Node]:
    operands = [
        step.inputs[_DIVISORS[step.op]]
        for step in steps
        if step.op in _DIVISORS and step.params.get("y", -1) < 0
    ]
    return [operand for operand in dict.fromkeys(operands) if operand.is_random]
