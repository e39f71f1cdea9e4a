"""One element of a site, compiled as a function of the coordinates."""

from collections.abc import Callable
from functools import cache, cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bnnprior.arguments import Side
from bnnprior.devices import jit, usable_devices
from bnnprior.graph.cost import Cost
from bnnprior.graph.model import Target
from bnnprior.graph.programs import Program
from bnnprior.precision import float64
from bnnprior.tails.chains.placement import Placement

LEAPFROG_STEPS = 5
_EVALUATIONS, _TRAJECTORIES, _WORK_OF_TRAJECTORY = 1000, 200, 6  # for each row, in a usual probe
_SHARED_FROM = 1e4  # less work is done sooner than the devices can exchange it


class Points(NamedTuple):
    """Rows of coordinates with the unit's `height`, log|g|, and the prior's −log density."""

    z: np.ndarray
    height: np.ndarray  # −∞ where the unit is 0 or on the other side; NaN where it overflows
    energy: np.ndarray

    def log_density(self, k: float) -> np.ndarray:
        """The log density of the prior tilted by |g|^k; −∞ wherever that is not a number."""
        with np.errstate(invalid="ignore", over="ignore"):
            value = k * self.height - self.energy
        return np.where(np.isfinite(value), value, -np.inf)

    @classmethod
    def joined(cls, parts: list["Points"]) -> "Points":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, rows: Any) -> "Points":
        return Points(*(column[rows] for column in self))


class Unit:
    """The unit g, or with a `knee` log(1 + |g| / e^knee), which has moments where g has none.

    Attributes:
        work: The rough cost of one evaluation, in normal draws.
    """

    def __init__(self, placement: Placement, side: Side, knee: float | None = None) -> None:
        self.placement, self.side, self.knee = placement, side, knee
        self.size, self.blocks = placement.size, placement.blocks
        self.work = max(Cost.of(placement.nodes).work, self.size)
        self._devices = usable_devices()[: None if self.work >= _SHARED_FROM else 1]
        self._redraw = jit(jax.vmap(placement.with_drawn_values))

    @classmethod
    def of(cls, target: Target) -> "Unit":
        return cls(Placement(target), target.side)

    @cached_property
    def _program(self) -> tuple[Program, list[Any]]:
        return self.program(self._height_and_energy, self.size)

    @cached_property
    def _evaluate(self) -> "_Compiled":
        return _Compiled(*self._program, _EVALUATIONS)

    @cached_property
    def _hmc(self) -> "_Compiled":
        return _Compiled(*self._program, _TRAJECTORIES * _WORK_OF_TRAJECTORY, _trajectory)

    def at(self, z: np.ndarray) -> Points:
        return Points(z, *self._evaluate(z))

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Coordinates from the prior."""
        z = rng.standard_normal((count, self.size))
        if self.placement.gaussian:
            return z
        with float64():
            return np.array(self._redraw(z, rng.integers(2**32, size=(count, 2), dtype=np.uint32)))

    def hmc(
        self, k: float, z: np.ndarray, momentum: np.ndarray, step: np.ndarray
    ) -> tuple[Points, np.ndarray]:
        """Hamiltonian trajectories under the tilt: their ends, and the kinetic energy gained."""
        *end, gained = self._hmc(np.full(len(z), k, float), z, momentum, step)
        return Points(*end), gained

    def height(self, value: jax.Array) -> jax.Array:
        g = jnp.asarray(value, float).reshape(())
        beyond = {"both": jnp.abs(g), "right": g, "left": -g}[self.side]
        height = jnp.log(jnp.maximum(beyond, 0))
        if self.knee is not None:
            height = jnp.log(jax.nn.softplus(height - self.knee))
        return jnp.where(height == jnp.inf, jnp.nan, height)

    def program(self, function: Callable[..., Any], size: int) -> tuple[Program, list[Any]]:
        """A function of that many coordinates, and its constants."""
        with float64():
            return Program.of(jax.make_jaxpr(function)(np.zeros(size)), self._devices)

    def compiled(self, function: Callable[..., Any], size: int) -> Callable[..., list[np.ndarray]]:
        """Another function of that many coordinates, for rows of them."""
        return _Compiled(*self.program(function, size), _EVALUATIONS)

    def _height_and_energy(self, z: jax.Array) -> tuple[jax.Array, jax.Array]:
        value, energy = self.placement.run(z)
        return self.height(value), energy


class _Compiled:
    """A program for rows of coordinates, compiled for each number of them to suit `calls` calls."""

    def __init__(
        self,
        program: Program,
        constants: list[Any],
        calls: int,
        around: Callable[..., Any] | None = None,
    ) -> None:
        self._for_rows = cache(lambda rows: program.on_rows(rows * calls, around))
        self._constants = self._for_rows(1).share(constants)

    def __call__(self, *rows: np.ndarray) -> list[np.ndarray]:
        return [*map(np.array, self._for_rows(len(rows[0]))(self._constants, *rows))]


def _trajectory(
    program: Program,
    constants: list[Any],
    k: jax.Array,
    z: jax.Array,
    momentum: jax.Array,
    step: jax.Array,
) -> tuple[jax.Array, ...]:
    def log_density(z: jax.Array) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
        height, energy = program(constants, z)
        return k * height - energy, (height, energy)

    # With these in place of step and step/2, leapfrog is exact for the Gaussian part.
    drift, kick = jnp.sin(step), jnp.tan(step / 2)

    def leap(i: jax.Array, state: tuple[Any, ...]) -> tuple[Any, ...]:
        z = state[0] + jnp.where(i == 0, 0, drift) * state[1]
        force, values = jax.grad(log_density, has_aux=True)(z)
        force = jnp.where(jnp.isfinite(force), force, -z)  # any force is valid where g = 0
        return z, state[1] + jnp.where(i % LEAPFROG_STEPS == 0, 1, 2) * kick * force, *values

    z, last, *values = jax.lax.fori_loop(0, LEAPFROG_STEPS + 1, leap, (z, momentum, k, k))
    return z, *values, jnp.sum(last**2 - momentum**2) / 2
