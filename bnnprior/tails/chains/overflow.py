"""What an overflow inside the model hides.

`log(1 + exp(u))` is infinite in float64 from u = 710 on, so chains and rays see nothing beyond.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bnnprior.graph.functions import LikeLogarithm, explodes
from bnnprior.graph.nodes import Node
from bnnprior.tails.chains.scouts import Rays
from bnnprior.tails.chains.unit import Points, Unit

_CAP, _HUGE, _FAINT_POWER = 300.0, 1e100, 0.1
_RADII = 10.0 ** np.array([0.5, 1, 1.5, 2, 3, 4, 6, 9, 13, 20, 30, 45, 65, 90])


def may_overflow(steps: Sequence[Node]) -> bool:
    return any(node.is_random and (_is_exponential(node) or _shrinks(node)) for node in steps)


class Capped:
    """The unit, and where that is NaN, as e^u / (1 + e^u) is, the unit with exponentials capped."""

    def __init__(self, unit: Unit) -> None:
        self.unit = unit
        self._run = unit.compiled(self._height_and_loss, unit.size)

    def at(self, z: np.ndarray) -> Points:
        points = self.unit.at(z)
        return points._replace(
            height=np.where(np.isnan(points.height), self._run(z)[0], points.height)
        )

    def is_lost_along(self, rays: Rays) -> bool:
        """Whether the unit depends on the logarithm of a value that float64 cannot hold."""
        for radius in _RADII:
            z = rays.at(radius)
            (capped, at_risk), height = self._run(z), self.unit.at(z).height
            if np.any(at_risk & ~np.isclose(capped, height, rtol=0, atol=1e-9, equal_nan=True)):
                return True
        return False

    def _height_and_loss(self, z: jax.Array) -> tuple[jax.Array, jax.Array]:
        at_risk = [jnp.array(False)]

        def apply(node: Node, operands: Sequence[Any]) -> Any:
            function = node.function
            if node.is_random and function and _is_exponential(node):
                operands = [jnp.clip(operands[0], -_CAP if explodes(function.left) else None, _CAP)]
            elif node.is_random and _shrinks(node):
                x, limits = jnp.asarray(operands[0]), jnp.finfo(node.dtype)
                has_pole = function is not None and 0 in function.poles
                at_risk.append(
                    jnp.any((jnp.abs(x) > min(_HUGE, float(limits.max))) | (has_pole & (x == 0)))
                )
                x = jnp.where(has_pole & (x == 0), limits.tiny, x.clip(limits.min, limits.max))
                operands = [x, *operands[1:]]
            return node.apply(operands)

        values, _ = self.unit.placement.replay(z, apply)
        return self.unit.height(values), jnp.stack(at_risk).any()


def _is_exponential(node: Node) -> bool:
    return node.function is not None and explodes(node.function.right)


def _shrinks(node: Node) -> bool:
    """Whether it makes an ordinary number of one that has overflowed."""
    if node.op == "pow" and not node.inputs[1].is_random:
        return bool(np.abs(node.inputs[1].compact).min() < _FAINT_POWER)
    return node.function is not None and isinstance(node.function.right, LikeLogarithm)
