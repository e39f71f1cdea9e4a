"""How far a prior reaches at each end of its support, read from its density alone.

At the cost r² in −log density, a value reaches r^(2θ) at an infinite end, and r^(−2θ) at an end
that is 0. θ is the slope of log|value| against log(−log density), where float64 ends.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions.transforms import AbsTransform

from bnnprior.devices import jit
from bnnprior.precision import float64
from bnnprior.priors.anatomy import class_of, laws_in
from bnnprior.priors.limits import TRANSFORMED, declared_limits, steps_of, support_bounds

_LOGS = 700 / 1.15 ** np.arange(80)[::-1]  # of the magnitudes tried; five steps double it
_STRIDE, _DOUBLING, _TRIED, _FAR = 2, 5, 32, 25
_MOST_LAWS = 50_000  # in one site, each with parameters of its own
RAREST = -30  # a log probability; NumPyro clamps that of an impossible value to −36 or less


@dataclass(frozen=True)
class End:
    """θ lies between `least` and `most`. Both are infinite beyond every Weibull tail."""

    limit: np.ndarray
    least: np.ndarray
    most: np.ndarray

    @property
    def direction(self) -> np.ndarray:
        """Whether the magnitude grows (1) or vanishes (−1) on the way there, or settles (0)."""
        return np.isinf(self.limit) * 1.0 - (self.limit == 0)


@dataclass(frozen=True)
class Ends:
    low: End
    high: End
    is_whole: bool  # its values are whole numbers
    is_dense: bool  # every value between the limits has a density

    @classmethod
    def of(cls, law: dist.Distribution, is_readable: bool = True) -> "Ends":
        """A law that is not readable has parameters that are not known."""
        with float64():
            limits = declared_limits(law.support)
            if any(map(_misstates_its_density, laws_in(law))):
                limits, is_readable = support_bounds(law), False
        is_whole = bool(getattr(law.support, "is_discrete", False))
        if is_readable and not law.event_dim and np.prod(law.batch_shape) <= _MOST_LAWS:
            low, high = (np.broadcast_to(limit, law.batch_shape) for limit in limits)
            try:
                return cls._measured(law, low, high, is_whole)
            except NotImplementedError:
                pass
        low_end, high_end = (End(limit, np.zeros(()), np.array(np.inf)) for limit in limits)
        return cls(low_end, high_end, is_whole, False)

    @classmethod
    def _measured(cls, law: Any, low: np.ndarray, high: np.ndarray, is_whole: bool) -> "Ends":
        logs = _LOGS.reshape(-1, *[1] * low.ndim)
        ladders = [
            np.where(np.isinf(limit), side * np.exp(logs), -side * np.exp(-logs))
            for limit, side in [(low, -1), (high, 1)]
        ]
        tried = between(low, high, is_whole, np.random.default_rng(0), (_TRIED, *low.shape))
        if is_few := is_whole and np.isfinite(high - low).all():
            tried = np.minimum(low + np.arange(_TRIED).reshape(-1, *[1] * low.ndim), high)
        points = np.concatenate([*ladders, tried])
        density = log_density_of(law)(points.round() if is_whole else points)
        down, up, inside = np.split(density, [len(logs), 2 * len(logs)])
        ends = [
            _end(limit, -(heights + np.log(np.abs(ladder))), is_whole)
            for limit, heights, ladder in zip((low, high), (down, up), ladders, strict=True)
        ]
        is_dense = (inside > RAREST) & (high - low < _TRIED) if is_few else np.isfinite(inside)
        return cls(ends[0], ends[1], is_whole, bool(is_dense.all()))


ends_of_standard = lru_cache(maxsize=32)(Ends.of)


def _misstates_its_density(law: Any) -> bool:
    """NumPyro folds only the innermost law, and takes every transform to be one to one."""
    if not isinstance(law, TRANSFORMED):
        return False
    steps = steps_of(law)
    if isinstance(law, dist.FoldedDistribution):
        return len(steps) > 1
    (low, high), (least, most) = support_bounds(law), declared_limits(law.support)
    is_outside = class_of(law) in TRANSFORMED and (np.any(low < least) or np.any(high > most))
    return bool(is_outside) or any(isinstance(step, AbsTransform) for step in steps)


def log_density_of(law: dist.Distribution) -> Callable[[np.ndarray], np.ndarray]:
    """The law's log density, compiled once. It is −∞ outside the support."""

    @partial(jit, optimised=False)
    def within(values: jax.Array) -> jax.Array:
        return jnp.where(law.support(values), law.log_prob(values), -jnp.inf)

    def log_density(values: np.ndarray) -> np.ndarray:
        with float64():
            is_whole = getattr(law.support, "is_discrete", False) and np.isfinite(values).all()
            is_small = is_whole and np.abs(values).max() < 2**53
            return np.asarray(within(values.astype(int) if is_small else values))

    return log_density


def between(
    low: np.ndarray, high: np.ndarray, is_whole: bool, rng: np.random.Generator, shape: Any
) -> np.ndarray:
    """Values of moderate size within the limits, with no ties among those that are real."""
    if np.isinf(low).all() and np.isinf(high).all() and not is_whole:
        return rng.standard_normal(shape)
    start = np.where(np.isinf(low), np.where(np.isinf(high), -3, high - 3), low)
    stop = np.where(np.isinf(high), start + 3, high) + is_whole
    values = start + (stop - start) * rng.random(shape)
    return np.floor(values) if is_whole else values


def _end(limit: np.ndarray, cost: np.ndarray, is_whole: bool) -> End:
    """One end of a prior, read from the −log density of log|value| on the ladder."""
    # A far leap is the overflow of one component's density, which leaves a lighter one in sight.
    rises = np.diff(np.log(cost), axis=0, prepend=np.nan)
    is_far = (_LOGS > _FAR).reshape(-1, *[1] * (cost.ndim - 1))
    has_leapt = np.logical_or.accumulate(is_far & (rises > 1 + 3 * np.abs(np.roll(rises, 1, 0))))
    last = len(_LOGS) - 1 - (np.isfinite(cost) & ~has_leapt)[::-1].argmax(0)

    def cost_at(step: np.ndarray) -> np.ndarray:
        return np.take_along_axis(cost, step.clip(0)[None], 0)[0]

    def slope(step: np.ndarray) -> np.ndarray:
        rise = np.log(cost_at(step) / cost_at(step - _STRIDE))
        return rise / (_LOGS[step.clip(0)] - _LOGS[(step - _STRIDE).clip(0)])

    slopes = np.array([slope(last - back) for back in range(_DOUBLING + 1)])
    late, early = slopes[0], slopes[-1]
    # A density that stops while its logarithm still fits float64 has a limit, or has underflowed.
    is_read = (late > 0) & (early > 0) & ((cost_at(last) > 1e100) | (_LOGS[last] > 100))
    is_heavy = is_read & (late < 0.7 * early) & (late * _LOGS[last] < 4)
    # Over all the slopes between, since two of a density that oscillates can agree by chance.
    doubt = 1.5 * np.abs(slopes - late).max(0)
    least = np.where(late > 1.5 * early, 0, 1 / (late + doubt))
    most = 1 / np.where(late > early, late, np.maximum(late - doubt, 0))
    is_read &= np.isfinite(doubt) & (np.isinf(limit) | (not is_whole))
    least = np.where(is_read, np.where(is_heavy, np.inf, least), 0)
    return End(limit, least, np.where(is_read & ~is_heavy, most, np.inf))
