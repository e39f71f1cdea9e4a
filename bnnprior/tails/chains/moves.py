"""Markov chains on the tilted prior p(z) |g(z)|^k."""

import numpy as np

from bnnprior.tails.chains.unit import Points, Unit

_LONGEST_STEP = 0.5
_TARGET_ACCEPTANCE = 0.7
_ORDINARY = 4.0  # the prior's own coordinates rarely pass this


class Chains:
    """A set of chains that move in step.

    Args:
        exact: Keep every move reversible and the step size common, as probabilities need.
            Otherwise each chain has its own, and takes any move that is a clear ascent.
    """

    def __init__(self, unit: Unit, points: Points, rng: np.random.Generator, exact: bool) -> None:
        self.unit, self.points, self.rng, self.exact = unit, points, rng, exact
        self.count = len(points.z)
        self.step = np.full(self.count, _LONGEST_STEP / 2)
        # No fluctuation at equilibrium raises the log density by this much.
        self.clear_ascent = 30 + 8 * np.sqrt(unit.size)

    def sweep(self, k: float) -> None:
        self._hmc(k)
        for move in (self._stretch_site, self._stretch_large, self._stretch_one, self._swap):
            z = self.points.z.copy()
            block = self.unit.blocks[self.rng.integers(len(self.unit.blocks))]
            log_jacobian = move(z[:, block], self._factors(k))
            proposal = self.unit.at(z)
            self._metropolis(proposal, self._gain(proposal, k) + log_jacobian)

    def follow(self, old_k: float, k: float) -> None:
        """Carry the large coordinates to a new k, where they belong at √k, if that clearly helps.

        This needs no gradient, so the chains keep up even where their steps have collapsed.
        """
        start, factor = self.points.z, np.sqrt(k / old_k)
        sizes, best = np.abs(start), np.zeros(self.count)
        current = self.points.log_density(k)
        for least in (_ORDINARY, max(k**0.25, 2 * _ORDINARY), 0):
            large = sizes > least
            proposal = self.unit.at(np.where(large, factor * start, start))
            gain = proposal.log_density(k) - current + large.sum(1) * np.log(factor)
            self._accept(proposal, gain > np.maximum(best, 30))
            best = np.maximum(best, gain)

    def offer(self, z: np.ndarray, k: float) -> None:
        """Jump to these coordinates where they are clearly better."""
        proposal = self.unit.at(z)
        self._accept(proposal, self._gain(proposal, k) > self.clear_ascent)

    def near_overflow(self, factor: float) -> bool:
        """Whether some chain would overflow, were it that much further out."""
        z = self.points.z
        large = np.abs(z) > _ORDINARY
        further = self.unit.at(np.where(large | ~large.any(1, keepdims=True), factor * z, z))
        return bool(np.isnan(further.height).any() or not np.isfinite(further.energy).all())

    def _hmc(self, k: float) -> None:
        momentum = self.rng.standard_normal(self.points.z.shape)
        step = self.step * self.rng.uniform(0.4, 1, self.count)
        # A step that has collapsed at a kink recovers only if a long one is tried now and then.
        bold = self.rng.random(self.count) < (0 if self.exact else 0.4)
        step = np.where(bold, _LONGEST_STEP * np.exp(-self.rng.uniform(0, 3, self.count)), step)
        proposal, kinetic = self.unit.hmc(k, self.points.z, momentum, step)
        gain = self._gain(proposal, k)
        with np.errstate(invalid="ignore"):
            log_ratio = np.nan_to_num(gain - kinetic, nan=-np.inf)
        if not self.exact:
            log_ratio[gain > self.clear_ascent] = 0
        self._metropolis(proposal, log_ratio)
        acceptance = np.exp(np.minimum(log_ratio, 0))
        excess = (acceptance.mean() if self.exact else acceptance) - _TARGET_ACCEPTANCE
        self.step = np.minimum(self.step * np.exp(excess * ~bold), _LONGEST_STEP)

    def _factors(self, k: float) -> np.ndarray:
        """Signed factors, each as likely as its inverse, from fine tuning to leaps of √k."""
        reach = np.log1p(k) / 2 + 1
        leaps = self.rng.random(self.count) < 0.5
        scale = np.where(leaps, reach, np.exp(self.rng.uniform(-reach, 0, self.count)))
        signs = self.rng.choice([1, -1], self.count, p=[0.7, 0.3])
        return (signs * np.exp(scale * self.rng.uniform(-1, 1, self.count)))[:, None]

    # Each of these moves changes a site's coordinates in place and returns the log Jacobian.

    def _stretch_site(self, z: np.ndarray, factors: np.ndarray) -> np.ndarray:
        z *= factors
        return z.shape[1] * np.log(np.abs(factors[:, 0]))

    def _stretch_large(self, z: np.ndarray, factors: np.ndarray) -> np.ndarray:
        excess = z - np.clip(z, -_ORDINARY, _ORDINARY)
        z += (np.abs(factors) - 1) * excess
        return np.count_nonzero(excess, axis=1) * np.log(np.abs(factors[:, 0]))

    def _stretch_one(self, z: np.ndarray, factors: np.ndarray) -> np.ndarray:
        z[np.arange(self.count), self.rng.integers(z.shape[1], size=self.count)] *= factors[:, 0]
        return np.log(np.abs(factors[:, 0]))

    def _swap(self, z: np.ndarray, factors: np.ndarray) -> np.ndarray:
        """Hand the largest coordinate to another: under a heavy prior one weight does the work."""
        rows, signs = np.arange(self.count), np.sign(factors[:, 0])
        largest, other = np.abs(z).argmax(1), self.rng.integers(z.shape[1], size=self.count)
        z[rows, largest], z[rows, other] = signs * z[rows, other], signs * z[rows, largest]
        return np.zeros(self.count)

    def _gain(self, proposal: Points, k: float) -> np.ndarray:
        return proposal.log_density(k) - self.points.log_density(k)

    def _metropolis(self, proposal: Points, log_ratio: np.ndarray) -> None:
        self._accept(proposal, log_ratio > -self.rng.exponential(size=self.count))

    def _accept(self, proposal: Points, accepted: np.ndarray) -> None:
        for current, proposed in zip(self.points, proposal, strict=True):
            current[accepted] = proposed[accepted]
