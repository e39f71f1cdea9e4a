"""Poles: points of ordinary probability where the unit is infinite.

A chain that falls into one stops at rounding error and would pass for bounded, and chains miss one
with a small coefficient altogether.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np

from bnnprior.graph.nodes import Node, ancestors, evaluate
from bnnprior.graph.trace import ModelGraph, trace_model
from bnnprior.priors.parameters import parameters_of
from bnnprior.probe.chains import Chains
from bnnprior.probe.unit import Unit, closure_free

_NUDGES = 10.0 ** np.arange(-13, -2, 2)
_NEWTON_STEPS = 90
# The operand that must not be 0, for each operation that has one.
_DIVISORS = {"div": 1, "log": 0, "rsqrt": 0, "pow": 0, "integer_pow": 0}


def pole_order(chains: Chains) -> float:
    """p if somewhere |g| ~ distance^−p; NaN if there is only a spike of another kind; else 0."""
    unit, rng = chains.unit, chains.rng
    places = [chains.points.z, *_zeros_of_divisors(unit, rng, chains.count)]
    orders = [_orders(unit, z, rng) for z in places]
    # Near a regular point the orders grow a hundredfold from one distance to the next.
    first, second = np.concatenate(orders, axis=1)[:2]
    steady = (first > 0.05) & (np.abs(second - first) < 0.05 * first)
    if steady.any():
        return float(first[steady].max())
    singular = (first > 1e-9) & (first / 3 < second) & (second < 3 * first)
    still_falling_in = np.all(orders[0][-2:] > 0.005, axis=0)
    return math.nan if singular.any() or still_falling_in.any() else 0.0


def _orders(unit: Unit, z: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """How fast log|g| falls with the log distance from each point, at several distances."""
    direction = rng.standard_normal(z.shape) * (1 + np.abs(z))
    heights = np.array([unit.at(z + nudge * direction).height for nudge in _NUDGES])
    heights[np.isinf(heights)] = np.nan
    return -np.diff(heights, axis=0) / np.diff(np.log(_NUDGES))[:, None]


def _zeros_of_divisors(unit: Unit, rng: np.random.Generator, count: int) -> list[np.ndarray]:
    """For each divisor, the points that Newton's method reaches from prior draws."""
    placement = unit.placement
    if not _divisors(trace_model(placement.call), placement.site):  # the shortcut's own are safe
        return []
    divisors = _divisors(placement.graph, placement.site)

    def distances(z: jax.Array) -> list[jax.Array]:
        sizes = [jnp.abs(value) for value in evaluate(divisors, placement.run(z)[0])]
        return [jnp.stack([measure(size) for size in sizes]) for measure in (jnp.min, jnp.sum)]

    run, constants = closure_free(distances, unit.size)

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
    compiled, of_all = jax.jit(jax.vmap(search, (None, None, 0, 0))), np.arange(count) % 2 == 0
    with jax.enable_x64(True):
        return [
            np.asarray(compiled(constants, divisor, of_all, unit.draw(rng, count)))
            for divisor in range(len(divisors))
        ]


def _divisors(graph: ModelGraph, site: str) -> list[Node]:
    node = graph.select([site])[0].node
    priors = [graph.sites[name].distribution for name in sorted(node.sources)]
    operands = [
        step.inputs[_DIVISORS[step.op]]
        for step in ancestors([node, *parameters_of(priors, Node)])
        if step.op in _DIVISORS and step.params.get("y", -1) < 0
    ]
    return [operand for operand in dict.fromkeys(operands) if operand.is_random]
