"""The law of Σ xᵢwᵢ for fixed x and i.i.d. symmetric w, from its characteristic function.

That function is Π φ(xᵢt). It is inverted once, and the sum is then drawn from a single normal.
"""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import scipy  # it loads `interpolate`, which is slow, at its first use
from scipy import special

from bnnprior.priors.anatomy import half_overridden
from bnnprior.priors.limits import support_bounds

TOLERANCE = 1e-11  # in probability
_NEGLIGIBLE = 1e-15
_LAST_Z, _PIECES = 7.0, 2048
_MOST_NODES, _MOST_FACTORS = 2048, 5e7
_CLOSEST, _FARTHEST = 1e-13, 1e5  # a weight's distance from its mean, in standard deviations

Function = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class WeightedSum:
    """The sum at the same quantile as a standard normal z, as a cubic on each piece of |z|."""

    mean: float
    coefficients: np.ndarray  # (4, piece), highest power first

    @classmethod
    def of(cls, prior: dist.Distribution, x: np.ndarray) -> "WeightedSum | None":
        """The sum's float64 table, for a fixed scalar prior; None unless `TOLERANCE` is met."""
        if half_overridden(prior):
            return None
        try:
            mean, sd = float(prior.mean), float(prior.variance) ** 0.5
        except NotImplementedError:
            return None
        norm = np.linalg.norm(x)
        if not (0 < sd * norm < np.inf and np.isfinite(mean)):
            return None
        log_prob = jax.jit(prior.log_prob)

        def density(distance: np.ndarray) -> np.ndarray:  # NaN unless it is the same on both sides
            left, right = np.exp(log_prob(mean + sd * np.stack([-distance, distance])))
            return np.where(np.isclose(left, right, rtol=1e-9, atol=0), 2 * sd * right, np.nan)

        largest = min((float(support_bounds(prior)[1]) - mean) / sd, _FARTHEST)
        # Twice, on different grids: the second judges the table that is made from the first.
        first, second = (_survival(density, largest, x / norm, fine) for fine in (1, 1.5))
        if first is None or second is None or (spline := _quantiles(*first)) is None:
            return None
        z = (np.arange(2 * _PIECES) + 0.5) * _LAST_Z / (2 * _PIECES)
        if not np.abs(second[0](spline(z)) - 2 * special.ndtr(-z)).max() < TOLERANCE:
            return None
        return cls(mean * float(x.sum()), sd * norm * spline.c)

    def __call__(self, z: jax.Array) -> jax.Array:
        step = _LAST_Z / _PIECES
        piece = jnp.minimum(jnp.abs(z) / step, _PIECES - 1).astype(jnp.int32)
        a, b, c, d = (
            jnp.asarray(row).at[piece].get(mode="promise_in_bounds") for row in self.coefficients
        )
        offset = jnp.abs(z) - piece * step
        within = jnp.minimum(offset, step)  # past the table it goes on as a straight line
        return self.mean + jnp.sign(z) * ((a * within + b) * within**2 + c * offset + d)


def _survival(
    density: Function, largest: float, x: np.ndarray, fineness: float
) -> tuple[Function, float] | None:
    """P(|sum| > s) by Gil-Pelaez's formula, and how far it holds. x has norm 1."""
    distance, mass = _quadrature(density, largest, round(400 * fineness))
    if not abs(mass @ distance**2 - 1) < 1e-12:
        return None
    x, repeats = np.unique(np.abs(x[x != 0]), return_counts=True)
    beyond = np.cumsum(mass[::-1])[::-1]
    # The sum is large because many terms are, or because one is.
    reach = fineness * (9 + x[-1] * distance[beyond > _NEGLIGIBLE / 10][-1])
    step = np.pi / reach
    nodes = fineness * _last_frequency(distance, mass, x, repeats) / step
    if nodes > fineness**2 * min(_MOST_NODES, _MOST_FACTORS / len(x)):
        return None
    t = step * (np.arange(nodes) + 0.5)
    loss = _loss(distance, mass, x[-1] * t[-1], round(300 * fineness))
    weights = 2 / np.pi * step / t * [_product(loss(x * each), repeats) for each in t]
    return lambda s: 1 - np.sin(np.outer(s, t)) @ weights, reach


def _last_frequency(
    distance: np.ndarray, mass: np.ndarray, x: np.ndarray, repeats: np.ndarray
) -> float:
    """Beyond it the product stays negligible. That of weights near ±1 would die and come back."""
    u = np.geomspace(1e-3, 100, 600)
    size = np.abs(np.cos(np.outer(u, distance), dtype=np.float32) @ mass + 1 - mass.sum())
    log_bound = np.log(np.maximum.accumulate(size[::-1])[::-1].clip(1e-6))
    for t in np.geomspace(6, 1000, 50):
        if repeats @ np.interp(x * t, u, log_bound, left=0) < np.log(10 * _NEGLIGIBLE):
            return t
    return np.inf


def _quadrature(density: Function, largest: float, panels: int) -> tuple[np.ndarray, np.ndarray]:
    """Gauss–Legendre points for |w|, and their masses. Most panels lie where the sines turn."""
    edges = np.r_[np.geomspace(_CLOSEST, 0.5, 40)[:-1], np.geomspace(0.5, largest, panels)]
    points, weights = special.roots_legendre(12)
    half = np.diff(edges)[:, None] / 2
    distance = (edges[:-1, None] + half * (1 + points)).ravel()
    mass = (half * weights).ravel() * density(distance)
    kept = ~(mass * distance**2 < 1e-24)
    return distance[kept], mass[kept]


def _loss(distance: np.ndarray, mass: np.ndarray, largest: float, knots: int) -> Function:
    """u ↦ 1 − φ(u), which keeps its precision near 0 where φ does not."""
    scale = 1 / distance[-1]
    at = np.linspace(0, np.arcsinh(largest / scale), knots)
    u = scale * np.sinh(at)
    ratio = np.sinc(np.outer(u, distance) / (2 * np.pi)) ** 2 @ (mass * distance**2) / 2
    spline = scipy.interpolate.PPoly.from_spline(
        scipy.interpolate.make_interp_spline(at, ratio, k=7)
    )
    return lambda u: u**2 * spline(np.arcsinh(u / scale))


def _product(loss: np.ndarray, repeats: np.ndarray) -> float:
    negative = loss > 1
    with np.errstate(divide="ignore"):
        size = np.exp(repeats @ np.log1p(-np.where(negative, 2 - loss, loss).clip(max=1)))
    return -size if repeats[negative].sum() % 2 else size


def _quantiles(survival: Function, reach: float) -> "scipy.interpolate.CubicSpline | None":
    s = np.sinh(np.linspace(0, np.arcsinh(reach), 4000))
    probability = survival(s)
    end = np.argmax(probability < TOLERANCE / 10)
    z = -special.ndtri(probability[:end] / 2)
    if end < 100 or not np.all(np.diff(z) > 0):
        return None
    knots = np.linspace(0, _LAST_Z, _PIECES + 1)
    return scipy.interpolate.CubicSpline(knots, scipy.interpolate.CubicSpline(z, s[:end])(knots))
