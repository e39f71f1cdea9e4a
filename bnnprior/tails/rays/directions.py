"""A direction of the weights in which a unit grows and the fit's errors stay exactly 0."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from bnnprior.graph.nodes import Node, evaluate
from bnnprior.precision import float64
from bnnprior.tails.rays.network import ERRORS, UnitGraph

_FAR = 1e4  # a weight at which a smooth ReLU is the ReLU
_MOST_WORK, _STARTS, _STEPS = 4e9, 8, 60  # the first in multiplications, over all steps
_SOLVED, _ZERO = 1e-11, 1e-9  # an error over the unit, and a weight on its way to 0


def silent_directions(
    network: UnitGraph,
    moving: list[Node],
    fixed: dict[Node, Any],
    rng: np.random.Generator,
    effort: float,
) -> Iterator[dict[Node, np.ndarray]]:
    """For the `moving` sources, by Levenberg and Marquardt's method from random starts.

    They are guesses until a ray along them bears them out.
    """
    errors = network.graph.outputs[ERRORS]
    with float64():
        flat, unravel = ravel_pytree([np.zeros(node.shape) for node in moving])
    work = _STEPS * flat.size * errors.size * min(flat.size, errors.size)
    starts = round(effort * min(_STARTS, _MOST_WORK / work)) if work else 0

    def outputs(weights: jax.Array) -> tuple[jax.Array, jax.Array]:
        given = fixed | dict(zip(moving, unravel(_FAR * weights), strict=True))
        values = jnp.concatenate([x.ravel() for x in evaluate([errors, network.unit], given=given)])
        return values, values

    differentiate = jax.jacrev if errors.size < flat.size else jax.jacfwd
    compiled = jax.jit(differentiate(outputs, has_aux=True))

    def linearised(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        with float64():
            jacobian, values = compiled(weights)
        return np.asarray(jacobian), np.asarray(values)

    for _ in range(starts):
        if (
            weights := _solved(linearised, rng.standard_normal(flat.size), network.side)
        ) is not None:
            with float64():
                parts = [*map(np.asarray, unravel(jnp.where(abs(weights) < _ZERO, 0, weights)))]
            yield dict(zip(moving, parts, strict=True))


def _solved(
    linearised: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]],
    weights: np.ndarray,
    side: str,
) -> np.ndarray | None:
    jacobian, values = linearised(weights)
    size = np.sqrt(np.mean(values**2))
    if not (np.isfinite(jacobian).all() and 0 < size < np.inf):
        return None
    wanted = np.zeros_like(values)
    wanted[-1] = size * {"left": -1, "right": 1}.get(side, np.sign(values[-1]) or 1)
    damping = 1e-2
    for _ in range(_STEPS):
        if np.abs(values[:-1]).max() < _SOLVED * abs(values[-1]) and abs(values[-1]) > size / 2:
            return weights
        left, singular, right = np.linalg.svd(jacobian, full_matrices=False)
        gains = singular / (singular**2 + damping * singular[0] ** 2 + 1e-300)
        tried = weights + (gains * ((wanted - values) @ left)) @ right
        new_jacobian, new = linearised(tried)
        if (
            np.linalg.norm(new - wanted) < np.linalg.norm(values - wanted)
            and np.isfinite(new_jacobian).all()
        ):
            weights, jacobian, values, damping = tried, new_jacobian, new, damping / 8
        elif (damping := damping * 4) > 10:
            break
    return None
