"""Sequential Monte Carlo: particles cross fine tempering levels, upwards and downwards."""

from dataclasses import dataclass

import numpy as np

from bnnprior.tails.chains.ladder import CHAINS, NoStart, Tick
from bnnprior.tails.chains.moves import Chains
from bnnprior.tails.chains.unit import Points, Unit


@dataclass(frozen=True)
class Levels:
    """Independent runs over the same powers, of which the first is 0.

    Attributes:
        heights: For each power, an array `(run, sample)`. At power 0 they are prior draws, with
            −∞ where the unit is 0 or on the other side.
    """

    k: np.ndarray
    heights: list[np.ndarray]

    def log_survival(self, marks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """log P(height > mark), and its standard error by leaving out each run in turn."""
        runs = np.arange(len(self.heights[0]))
        without = np.array([self._estimate(marks, runs != run) for run in runs])
        with np.errstate(invalid="ignore"):
            error = np.sqrt(len(runs) - 1) * np.std(without, axis=0)
        return self._estimate(marks, runs >= 0), error

    def _estimate(self, marks: np.ndarray, runs: np.ndarray) -> np.ndarray:
        samples = [heights[runs].ravel() for heights in self.heights]
        # The geometric bridge between neighbours gives log E|g|^k ...
        ratios = [
            _log_mean_exp(gap / 2 * lower) - _log_mean_exp(-gap / 2 * upper)
            for gap, lower, upper in zip(np.diff(self.k), samples, samples[1:], strict=False)
        ]
        log_moments = np.cumsum([0, *ratios])
        # ... and then all levels together are one importance sample from their mixture.
        heights = np.sort(np.concatenate(samples))
        heights = heights[np.isfinite(heights)]
        offsets = np.log([len(sample) for sample in samples]) - log_moments
        nodes = heights[np.linspace(0, len(heights) - 1, 4000).astype(int)]
        nodes = np.union1d(nodes, np.linspace(nodes[0], nodes[-1], 4000))
        log_mixture = np.interp(
            heights, nodes, _log_sum_exp(np.outer(self.k, nodes) + offsets[:, None])
        )
        beyond = np.append(np.logaddexp.accumulate(-log_mixture[::-1])[::-1], -np.inf)
        return np.minimum(beyond[np.searchsorted(heights, marks, side="right")], 0)


def _log_sum_exp(values: np.ndarray) -> np.ndarray:
    """Over the first axis. SciPy's takes several times as long."""
    top = np.nan_to_num(values.max(0), neginf=0)
    with np.errstate(divide="ignore"):
        return top + np.log(np.exp(values - top).sum(0))


def _log_mean_exp(values: np.ndarray) -> float:
    return float(_log_sum_exp(values) - np.log(len(values)))


RUNS = CHAINS
_POPULATION_WORK, _MOST_PER_RUN = 4e4, 64
_SWEEPS = 3
_PRIOR_BATCHES, _FEWEST_LIVE, _MOST_BATCHES = 32, 8, 2000
_MOST_LEVELS, _NARROWEST = 600, 1e-9


class Population:
    """`RUNS` groups of particles that never mix, so that their scatter is an honest error."""

    def __init__(self, unit: Unit, rng: np.random.Generator, effort: float, tick: Tick) -> None:
        self.unit, self.rng, self.tick = unit, rng, tick
        affordable = np.clip(_POPULATION_WORK / (RUNS * unit.work), 1, _MOST_PER_RUN)
        self.per_run = round(affordable * np.sqrt(effort))
        self.sweeps = round(_SWEEPS * effort * affordable / self.per_run)

    def ascend(self, depth: float) -> Levels:
        """Climb from the prior until the particles lie well beyond probability exp(−depth)."""
        drawn, start = self._prior_draws()
        chains = Chains(self.unit, start, self.rng, exact=True)
        ks, heights, log_moment = [0.0], [drawn], np.log(np.isfinite(drawn).mean())
        while len(ks) < _MOST_LEVELS and not chains.near_overflow(1.2):
            k, live = ks[-1], heights[-1][np.isfinite(heights[-1])]
            spread = np.sqrt(live.var() if k == 0 else heights[-1].var(axis=1).mean())
            reached = k * live.mean() - log_moment
            if k and (reached > depth + 4 * np.sqrt(depth) + 4 or live.std() < _NARROWEST):
                break
            # Neighbours overlap if the mean height moves by about its own spread.
            spread = np.sqrt(spread * live.std())
            gap = min(1 / max(spread, _NARROWEST), max(k / 2, 0.5))
            ks.append(k + gap)
            heights.append(self._move(chains, k, ks[-1]))
            log_moment += gap * (live.mean() + heights[-1].mean()) / 2
        return Levels(np.array(ks), heights)

    def descend(self, ks: np.ndarray, seeds: Points, seeded_at: float) -> Levels:
        """Descend these levels from the top, each run starting from one chain of the ladder."""
        start = self.unit.at(np.repeat(seeds.z, self.per_run, axis=0))
        chains = Chains(self.unit, start, self.rng, exact=True)
        chains.follow(seeded_at, ks[-1])
        for _ in range(4 * self.sweeps):
            chains.sweep(ks[-1])
        downwards = ks[:0:-1]
        heights = [
            self._move(chains, old_k, k)
            for old_k, k in zip([ks[-1], *downwards], downwards, strict=False)
        ]
        return Levels(ks, [self._prior_draws()[0], *heights[::-1]])

    def _move(self, chains: Chains, old_k: float, k: float) -> np.ndarray:
        """Resample within each run for the new power, then sweep. Returns the heights seen."""
        log_weights = (k - old_k) * chains.points.height.reshape(RUNS, -1)
        totals = np.cumsum(np.exp(log_weights - log_weights.max(1, keepdims=True)), axis=1)
        marks = (self.rng.random((RUNS, 1)) + np.arange(self.per_run)) / self.per_run
        chosen = np.sum(marks[:, :, None] * totals[:, -1:, None] > totals[:, None], axis=2)
        chains.points = chains.points.take(
            (chosen + self.per_run * np.arange(RUNS)[:, None]).ravel()
        )
        seen = []
        for _ in range(self.sweeps):
            chains.sweep(k)
            seen.append(chains.points.height.reshape(RUNS, -1).copy())
        self.tick()
        return np.concatenate(seen[len(seen) // 3 :], axis=1)

    def _prior_draws(self) -> tuple[np.ndarray, Points]:
        """Heights `(run, sample)`, and enough live points to start every particle."""
        count = RUNS * self.per_run
        heights, live, found = [], [], 0
        for batch in range(1, _MOST_BATCHES + 1):
            points = self.unit.at(self.unit.draw(self.rng, count))
            if np.isnan(points.height).any():
                raise NoStart(NoStart.OVERFLOW)
            heights.append(points.height.reshape(RUNS, -1))
            if found < count:
                live.append(points.take(np.isfinite(points.height)))
            found += np.isfinite(points.height).sum()
            if batch >= _PRIOR_BATCHES and found >= _FEWEST_LIVE * count:
                break
        if found < _FEWEST_LIVE * RUNS:
            raise NoStart(
                f"Only {found} of {batch * count:,} prior draws put the unit beyond 0, too few to "
                "tell how likely that is. Try effort=100."
            )
        start = Points.joined(live)
        rows = np.arange(count) * min(len(start.z), count) // count
        return np.concatenate(heights, axis=1), start.take(rows)
