"""A scalar law as a function of a standard normal, tabulated from its density alone.

The table is piecewise linear in asinh z and asinh(u / spread), where a Weibull tail is a straight
line. It is built in log space, so it reaches as far as the density can be evaluated.
"""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import optimization_barrier
from scipy import special

from bnnprior.priors import generator

_STEP, _KNOTS = 1 / 128, 30_000  # on each side, in asinh z: out to z = 3e101
_LOG_DISTANCES = 10 * np.sinh(np.linspace(-4.2, 4.95, 40_001))  # 1e-145 to 1e306
_COARSEST_CELL, _MASS_ERROR = 0.05, 1e-3  # in probability
_BULK, _SMOOTHING = 5.0, 32  # in z, and in knots


@dataclass(frozen=True)
class QuantileTable:
    median: float
    spread: float
    values: np.ndarray  # asinh((u − median) / spread) at the knots, infinite where out of reach
    slopes: np.ndarray  # of those on each piece, smoothed in the bulk

    @classmethod
    def of(cls, log_density: Callable[[np.ndarray], np.ndarray]) -> "QuantileTable | None":
        """The table of a law on the real line, or None if its mass cannot be located."""
        centre = 0.0
        for _ in range(4):  # a narrow law far from 0 needs the grid centred on it
            points, peak, log_masses = _cells(log_density, centre)
            total = special.logsumexp(log_masses)
            # Mass is missing where there is an atom, or a spike between the points.
            if abs(total) < _MASS_ERROR and log_masses.max() < np.log(_COARSEST_CELL):
                symmetric = np.allclose(log_masses, log_masses[::-1], rtol=1e-9, atol=1e-9)
                return cls._from_cells(points, log_masses - total, centre if symmetric else None)
            centre = peak
        return None

    @classmethod
    def _from_cells(
        cls, points: np.ndarray, log_masses: np.ndarray, middle: float | None
    ) -> "QuantileTable":
        below = np.logaddexp.accumulate(log_masses)[:-1]
        above = np.logaddexp.accumulate(log_masses[::-1])[-2::-1]
        z = np.where(below < above, 1, -1) * special.ndtri_exp(np.minimum(below, above))
        points, z = points[1:-1][np.isfinite(z)], z[np.isfinite(z)]
        low, median, high = np.interp([-1, 0, 1], z, points)
        median, spread = median if middle is None else middle, (high - low) / 2
        knots = _STEP * np.arange(-_KNOTS, _KNOTS + 1)
        with np.errstate(over="ignore", invalid="ignore"):
            exact = np.arcsinh((points - median) / spread)
            values = np.interp(knots, np.arcsinh(z), exact, left=-np.inf, right=np.inf)
            values[_KNOTS] = 0  # so that a symmetric law gives exactly its middle at z = 0
            slopes = np.diff(values) / _STEP
            # Where the density has a hole, as a double Weibull's does at 0, the slope is infinite
            # and would throw a sampler. Hamiltonian steps stay exact with a smoothed one.
            smooth = np.convolve(
                slopes, np.full(2 * _SMOOTHING + 1, 1 / (2 * _SMOOTHING + 1)), "same"
            )
            slopes = np.where(np.abs(knots[1:]) < np.arcsinh(_BULK), smooth, slopes)
        return cls(median, spread, values, _finite(slopes))

    def __call__(self, z: jax.Array, smoothed: bool = True) -> jax.Array:
        """The value at the same quantile as `z`; ±∞ where the density ran out.

        Under a sharp likelihood only the true gradient, which is not `smoothed`, keeps the energy.
        """
        with np.errstate(invalid="ignore"):
            slopes = self.slopes if smoothed else _finite(np.diff(self.values) / _STEP)
        # A table outlives a change of precision, and JAX remembers how it converted an array.
        rows = (np.asarray(row, jnp.result_type(float)) for row in (self.values, slopes))
        return self.median + self.spread * _look_up(z, *rows)


def _finite(slopes: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(slopes), slopes, 0)


def _cells(
    log_density: Callable[[np.ndarray], np.ndarray], centre: float
) -> tuple[np.ndarray, float, np.ndarray]:
    """Points on both sides of the centre, the densest of them, and the log mass between them."""
    distances = np.exp(_LOG_DISTANCES)
    points = centre + np.concatenate([-distances[::-1], distances])
    log_distances = np.concatenate([_LOG_DISTANCES[::-1], _LOG_DISTANCES])
    heights = np.asarray(log_density(points), float)
    heights = np.where(np.isfinite(heights), heights, -np.inf)
    peak, heights = points[heights.argmax()], heights + log_distances
    # The rule is exact for an exponential, so a cell may span any fall of the density.
    with np.errstate(invalid="ignore", divide="ignore"):
        shape = special.exprel(-np.abs(np.diff(heights)))
        log_masses = np.maximum(heights[1:], heights[:-1]) + np.log(
            shape * np.abs(np.diff(log_distances))
        )
    return points, peak, np.where(np.isnan(log_masses), -np.inf, log_masses)


def _value_and_slope(z: jax.Array, values: jax.Array, slopes: jax.Array) -> tuple[jax.Array, ...]:
    hypotenuse = jnp.sqrt(1 + z * z)
    log = generator.log if hypotenuse.dtype == np.float64 else jnp.log
    # Without barriers XLA computes it all anew for each reader, in loops that are not vectorised.
    position = optimization_barrier(jnp.sign(z) * log(jnp.abs(z) + hypotenuse) / _STEP)
    below = jnp.clip(jnp.floor(position), -_KNOTS, _KNOTS - 1)  # counted from 0, for float32's sake
    piece = below.astype(jnp.int32) + _KNOTS
    start, end, slope = (
        jnp.asarray(row).at[at].get(mode="promise_in_bounds")
        for row, at in [(values, piece), (values, piece + 1), (slopes, piece)]
    )
    reached = jnp.isfinite(end - start) & jnp.isfinite(hypotenuse)
    growth = jnp.exp(start + (position - below) * (end - start))
    return (
        jnp.where(reached, (growth - 1 / growth) / 2, jnp.sign(z) * jnp.inf),
        jnp.where(reached, (growth + 1 / growth) / 2 * slope / hypotenuse, 0),
    )


@jax.custom_jvp
def _look_up(z: jax.Array, values: jax.Array, slopes: jax.Array) -> jax.Array:
    return optimization_barrier(_value_and_slope(z, values, slopes)[0])


@_look_up.defjvp
def _differentiate(
    primals: tuple[jax.Array, ...], tangents: tuple[jax.Array, ...]
) -> tuple[jax.Array, jax.Array]:
    value, slope = optimization_barrier(_value_and_slope(*primals))
    return value, slope * tangents[0]
