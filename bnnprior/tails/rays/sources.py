"""A random array that a unit is computed from: the values that it can take at a given radius."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import jax
import numpy as np
import numpyro.distributions as dist

from bnnprior.graph.nodes import Node
from bnnprior.precision import float64
from bnnprior.tails.rays.ends import RAREST, End, Ends, between, log_density_of
from bnnprior.tails.rays.ranges import Range
from bnnprior.tails.rays.wide import ZERO, Wide, where

Way = Literal["still", "wide", "mixed", "up", "down", "small", "along", "powers"]
_THETA_OF_HEAVY = 100.0  # on a ray it stands for an end beyond every Weibull tail
_WIDER, _NEXT_TO_LIMIT = 4.0, 1e-7


@dataclass(frozen=True, eq=False)
class Course:
    """What a site does along a ray.

    Its elements stay, or go to one end, or each to either, or to 0, or `along` a direction.
    With `powers`, each is an ordinary value times the power of the radius in its `direction`.
    """

    way: Way
    seed: int
    direction: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class RandomArray:
    name: str
    node: Node
    law: dist.Distribution  # at the values that any random parameters are held at
    ends: Ends  # of that law
    widest: Ends  # over all values of the parameters

    @property
    def is_heavy(self) -> bool:
        return any(np.isinf(end.least).any() for end in (self.ends.low, self.ends.high))

    @property
    def spans_the_line(self) -> bool:
        """Whether both ends have the same θ, so that it can go in any direction, and to 0."""
        low, high = self.ends.low, self.ends.high
        is_open = self.ends.is_dense and np.all(np.isinf(low.limit) & np.isinf(high.limit))
        return bool(is_open and not self.ends.is_whole and np.allclose(low.least, high.least))

    def range_at(self, log_radius: float) -> Range:
        """All values that cost no more than the square of that radius."""

        def furthest(end: End, side: int) -> Wide:
            log = np.where(end.direction, end.direction * 2 * end.most * log_radius, 0)
            moving = Wide((side * end.direction * (log > -np.inf)).astype(np.int8), log)
            return where(end.direction != 0, moving, Wide.of(end.limit))

        return Range(furthest(self.widest.low, -1), furthest(self.widest.high, 1))

    def at(self, course: Course, log_radius: float, heavy_log_radius: float, stream: int) -> Wide:
        """Values near which the prior has about the mass that it has beyond that radius."""
        rng, shape = np.random.default_rng([course.seed, stream]), self.node.shape
        still = Wide.of(self.still(rng))
        if course.way == "still" or not self.ends.is_dense:
            return still
        if course.way == "powers":
            return still * Wide.positive(np.asarray(course.direction) * log_radius)
        if course.way == "wide":
            log_radius = heavy_log_radius = _WIDER
        if course.way == "small":  # within a power of the radius, which costs next to nothing
            return ZERO if self.spans_the_line else still
        jitter = rng.random(shape) if course.direction is None else np.log(abs(course.direction))

        def towards(end: End, side: int) -> Wide:
            heavy = np.isinf(end.least)
            reach = np.where(heavy, _THETA_OF_HEAVY * heavy_log_radius, end.least * log_radius)
            goes = (end.direction != 0) & (reach > 0)
            sign = (side * end.direction * (jitter > -np.inf)).astype(np.int8)
            moving = Wide(sign, end.direction * (2 * reach + jitter))
            if goes.all():
                return moving
            gap = 0 if self.ends.is_whole else _NEXT_TO_LIMIT * (still.value - end.limit)
            settled = where(np.isinf(end.limit), still, Wide.of(end.limit + gap))
            return where(goes, moving, settled)

        if course.way in ("up", "down"):
            return towards(self.ends.high, 1) if course.way == "up" else towards(self.ends.low, -1)
        is_up = rng.random(shape) < 0.5 if course.direction is None else course.direction > 0
        return where(is_up, towards(self.ends.high, 1), towards(self.ends.low, -1))

    def still(self, rng: np.random.Generator) -> Any:
        """Ordinary values that the prior can take. A rare one is as likely as any other."""
        low, high, shape = self.ends.low.limit, self.ends.high.limit, self.node.shape
        if self.ends.is_dense:
            return between(low, high, self.ends.is_whole, rng, shape)
        with float64():
            key = jax.random.key(int(rng.integers(2**31)))
            drawn = self.law.sample(key, shape[: len(shape) - len(self.law.shape())])
        drawn = np.broadcast_to(drawn, shape)
        if self.law.event_dim or not self.ends.is_whole:
            return drawn
        values = between(low, high, True, rng, shape)
        return np.where(self._log_density(values) > RAREST, values, drawn)

    @cached_property
    def _log_density(self) -> Callable[[np.ndarray], np.ndarray]:
        return log_density_of(self.law)
