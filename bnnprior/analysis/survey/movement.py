"""How far the data moved each layer: at the training inputs, and away from them."""

import warnings
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bnnprior.analysis.survey.stream import Stream
from bnnprior.analysis.survey.subject import Subject
from bnnprior.analysis.survey.tallies import LayerTally
from bnnprior.draws.densities import log_likelihoods
from bnnprior.graph.keys import seed_words
from bnnprior.graph.nodes import Node

COLUMNS = "scale prior_scale sd prior_sd kurtosis prior_kurtosis moved".split()
FARTHER = 2  # than the farthest input, from the inputs' mean
_PICKED, _FOLLOWED_ROWS = 256, 8


def away_from(x: np.ndarray) -> np.ndarray | None:
    """Each input, moved along the line from their mean through it, to `FARTHER` times the greatest
    distance of any. Distances count each column in its standard deviations."""
    if x.dtype.kind != "f" or not np.ptp(x, axis=0).any():
        return None
    offsets = (x - x.mean(0)).reshape(len(x), -1)
    varies = np.ptp(offsets, axis=0) > 0
    distances = np.linalg.norm(offsets[:, varies] / offsets[:, varies].std(0), axis=1)
    # An input at the mean has no direction, and borrows that of the farthest.
    rows = np.where(distances > 1e-9 * distances.max(), np.arange(len(x)), distances.argmax())
    stretched = offsets[rows] * (FARTHER * distances.max() / distances[rows, None])
    return x.mean(0) + stretched.reshape(x.shape)


class RunningMoments:
    """Across draws, of each unit at each input; or if `pooled`, of all units at each input."""

    def __init__(self, pooled: bool) -> None:
        self._axes, self._count = (0, 2) if pooled else (0,), 0
        self._sums: Any = 0

    def add(self, values: np.ndarray) -> None:
        """`(draw, row, unit)` values."""
        if not len(values):
            return
        if not self._count:  # a narrow posterior far from 0 would lose its digits in the powers
            self._origin = np.median(values, self._axes, keepdims=True)
        offsets = values - self._origin
        squares = offsets * offsets
        powers = offsets, squares, squares * offsets, squares * squares
        self._sums = self._sums + np.array([power.sum(self._axes).ravel() for power in powers])
        self._count += values.size // self._origin.size

    @property
    def mean(self) -> np.ndarray:
        return self._origin.ravel() + self._sums[0] / self._count

    @property
    def sd(self) -> np.ndarray:
        first, second = self._sums[:2] / self._count
        return np.sqrt(np.maximum(second - first**2, 0))

    @property
    def kurtosis(self) -> np.ndarray:
        first, second, third, fourth = self._sums / self._count
        central = fourth - 4 * first * third + 6 * first**2 * second - 3 * first**4
        return np.where(self.sd > 1e-9 * np.abs(self.mean), central / self.sd**4, np.nan)


class Profile(NamedTuple):
    """One site under one law.

    Attributes:
        kurtosis: From as many draws under both laws, since it grows with their number.
        sizes: Each draw's root mean square, which no swap of units changes.
        followed: For a site that is not hidden, a few of its values, as `(draw, value)`.
    """

    scale: float
    mean: np.ndarray
    sd: np.ndarray
    kurtosis: np.ndarray
    sizes: np.ndarray
    followed: np.ndarray


@dataclass(frozen=True, eq=False)
class Run:
    """A subject at some rows: its sites, and the draws of its scalar latent sites.

    Attributes:
        predictions: For stored draws, a few of each outcome's means and log likelihoods, as
            `(draw, figure)`. They show what is added after the last layer, and any noise.
    """

    profiles: dict[str, Profile]
    scalars: dict[str, np.ndarray]
    draws: int
    predictions: dict[str, np.ndarray]

    @property
    def is_a_point(self) -> bool:
        return all(np.allclose(p.sizes, p.sizes[0], 1e-9, 0) for p in self.profiles.values())

    @classmethod
    def of(
        cls,
        subject: Subject,
        hidden: set[str],
        rows: np.ndarray,
        draws: int,
        matched: int,
        seed: Any,
    ) -> "Run":
        """Hidden units are pooled: their law is the same, but a chain need not swap them."""
        nodes = {name: each.node for name, each in subject.units.items()}
        measured = [node for each in subject.units.values() for node in each.measured]
        predicted = _predictions(subject) if subject.stored else {}
        followed = {node: list[np.ndarray]() for each in predicted.values() for node in each}
        wanted = [*nodes.values(), *measured, *subject.scalars.values(), *followed]
        stream = Stream(subject, wanted, rows)
        tallies = {
            name: _Tally(subject, name, name in hidden, stream, draws, matched, seed)
            for name in nodes
        }
        scalars = {name: np.empty(draws) for name in subject.scalars}
        with np.errstate(all="ignore"):  # heavy priors overflow, and then give no number
            for at, chunk in stream.run(draws, seed):
                for tally in tallies.values():
                    tally.add(at, chunk)
                for name, node in subject.scalars.items():
                    scalars[name][at] = chunk[node].ravel()
                for node, parts in followed.items():
                    parts.append(_some_of(stream.by_row(node, chunk[node])))
            profiles = {name: tally.profile() for name, tally in tallies.items()}
        predictions = {
            name: np.hstack([np.concatenate(followed[node]) for node in each])
            for name, each in predicted.items()
        }
        return cls(profiles, scalars, draws, predictions)


def _predictions(subject: Subject) -> dict[str, list[Node]]:
    terms, found = log_likelihoods(subject.graph), {}
    means = {each.name: each.expected for each in subject.outcomes}
    for name in {**means, **terms}:
        nodes = filter(None, [means.get(name), terms.get(name)])
        found[name] = [node for node in nodes if subject.source.gives(node)]
    return {name: nodes for name, nodes in found.items() if nodes}


def _some_of(values: np.ndarray) -> np.ndarray:
    """A few of each draw's values, spread over the rows and the units."""
    flat = values.reshape(len(values), -1)
    return flat[:, np.unique(np.linspace(0, flat.shape[1] - 1, _FOLLOWED_ROWS).astype(int))]


class _Tally:
    def __init__(
        self,
        subject: Subject,
        name: str,
        pooled: bool,
        stream: Stream,
        draws: int,
        matched: int,
        seed: Any,
    ) -> None:
        units = subject.units[name]
        self.node, self.stream, self.pooled, self.matched = units.node, stream, pooled, matched
        bare = replace(units, activations=(), merge=None)  # these are not streamed
        self.layer = LayerTally(bare, stream, draws, _PICKED, seed_words(seed))
        self.all = RunningMoments(pooled)
        self.first = RunningMoments(pooled) if matched < draws else self.all
        self.sizes: list[np.ndarray] = []
        self.followed: list[np.ndarray] = []

    def add(self, at: slice, chunk: dict[Any, np.ndarray]) -> None:
        self.layer.add(at, chunk)
        values = self.stream.by_row(self.node, chunk[self.node]).astype(float)
        self.all.add(values)
        if self.first is not self.all:
            self.first.add(values[: max(self.matched - at.start, 0)])
        flat = values.reshape(len(values), -1)
        self.sizes.append(np.sqrt(np.mean(flat * flat, axis=1)))
        self.followed.append(flat[:, :0] if self.pooled else _some_of(flat))

    def profile(self) -> Profile:
        moments = self.all.mean, self.all.sd, self.first.kurtosis
        series = map(np.concatenate, (self.sizes, self.followed))
        return Profile(self.layer.value("scale"), *moments, *series)


def movement(before: Run, after: Run) -> pd.DataFrame:
    """A row for each site. All but the scale are medians over the inputs."""
    rows = {name: _row(before.profiles[name], own) for name, own in after.profiles.items()}
    return pd.DataFrame(rows.values(), pd.Index(list(rows), name="site"), COLUMNS, dtype=float)


def _row(prior: Profile, own: Profile) -> list[float]:
    with np.errstate(all="ignore"):
        # The Wasserstein distance of two Gaussians with these moments, in the prior's sd.
        moved = np.hypot(own.mean - prior.mean, own.sd - prior.sd) / prior.sd
    moved[~(prior.sd > 1e-9 * np.abs(prior.mean))] = np.nan
    by_input = own.sd, prior.sd, own.kurtosis, prior.kurtosis, moved
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # all may be NaN
        return [own.scale, prior.scale, *(float(np.nanmedian(each)) for each in by_input)]
