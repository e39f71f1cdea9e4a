"""Which kind of change a rise in the evidence owes most to."""

import math
from typing import Literal, NamedTuple

import numpy as np

from bnnprior.analysis.evidence.coordinates import VALUE
from bnnprior.analysis.evidence.search import Peak, Search
from bnnprior.graph.rewrites.knobs import FACTOR, SHIFT

_NOTICEABLE = 1e-6


class Cause(NamedTuple):
    """The main way in which the best prior differs from the one that was written.

    Attributes:
        kind: The output's level or size, the functions' shape, or the likelihood's own priors.
        ratio: After over before: of the output's size, or of the number of directions that it has.
        sites: Those of the likelihood's own priors.
    """

    kind: Literal["level", "size", "shape", "noise"]
    ratio: float = math.nan
    sites: tuple[str, ...] = ()


def cause_of(search: Search, written: Peak, best: Peak) -> Cause:
    """The change without which the evidence would be lowest."""
    surface, coordinates = search.surface, search.coordinates
    of_output, of_noise = (
        search.factors_of(s) for s in (surface.roles.linear, surface.roles.of_likelihood)
    )

    def size_and_detail(point: np.ndarray) -> np.ndarray:
        """The latter counts the directions that have a noticeable part of the variance."""
        variances = np.linalg.eigvalsh(surface.process.moments(point).covariance).clip(0)
        detail = np.log1p(variances / variances.sum() / _NOTICEABLE).sum()
        return np.array([np.sqrt(variances.sum()), detail])

    size, detail = size_and_detail(best.point) / size_and_detail(written.point)
    stretch = of_output * (math.log(size) if 0 < size < math.inf else 0)
    of_network = coordinates.mask(coordinates.of_kind(FACTOR)) & ~of_noise
    without = {
        Cause("level"): best.point * ~coordinates.mask(coordinates.of_kind(SHIFT)),
        Cause("size", size): best.point - stretch,
        Cause("shape", detail): best.point * ~of_network + stretch,
        Cause("noise", sites=tuple(surface.roles.of_likelihood)): best.point * ~of_noise,
    }
    globals_ = coordinates.mask(coordinates.of_kind(VALUE))

    def height(point: np.ndarray) -> float:
        if np.array_equal(point, best.point):
            return math.inf
        surface.forget()
        peak = search.climb(point, globals_, trials=3)
        return peak.score + search.penalty(peak.point)[0]

    return min(without, key=lambda cause: height(without[cause]))
