"""How the data were recorded, so that simulated values can be recorded in the same way."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import constraints
from scipy import stats

from bnnprior.analysis.survey.subject import Subject
from bnnprior.graph.axes import row_axis
from bnnprior.graph.model import fixed
from bnnprior.graph.nodes import as_node
from bnnprior.graph.outcomes import Outcome
from bnnprior.priors.anatomy import built_in_parent

# By name, since older versions of NumPyro lack these classes.
_CENSORED_SIDES = {"RightCensoredDistribution": 1, "LeftCensoredDistribution": -1}


@dataclass(frozen=True, eq=False)
class Observation:
    outcome: Outcome
    subject: Subject

    @cached_property
    def data(self) -> np.ndarray | None:
        """None also where the values are a selection that simulated ones cannot be set beside."""
        data = self.outcome.data
        return None if data is None or self.is_selected else self.turned(data)

    @cached_property
    def is_selected(self) -> bool:
        """Whether a factor speaks for the rows that it lacks, as when censoring is written so."""
        data, graph = self.outcome.data, self.subject.graph
        if data is None or not (np.isnan(data).any() or self.subject.rows not in data.shape):
            return False
        sources = self.outcome.drawn.sources
        return any(
            sources & graph.factors[name]
            for name in graph.factors.keys() - graph.prior_factors.keys()
        )

    @cached_property
    def has_noise(self) -> bool:
        """Whether it scatters row by row. A Gaussian process's covariance is mostly signal."""
        law = self.outcome.law
        axis = row_axis(self.outcome.drawn, self.subject.rows)
        is_joint = axis is not None and axis >= len(self.outcome.drawn.shape) - law.event_dim
        return not is_joint or isinstance(law, dist.Independent)

    @cached_property
    def _side(self) -> int:
        return _CENSORED_SIDES.get(built_in_parent(self.outcome.law).__name__, 0)

    @property
    def is_censored(self) -> bool:
        return bool(self._side) and self.outcome.data is not None

    @cached_property
    def _direction(self) -> float | None:
        """The data's mean direction, if they are angles."""
        if fixed(self.outcome.law).support is not constraints.circular:
            return None
        data = self.outcome.data
        return (
            0.0 if data is None else float(stats.circmean(data, np.pi, -np.pi, nan_policy="omit"))
        )

    def turned(self, values: np.ndarray, about: float | None = None) -> np.ndarray:
        """Angles within half a turn of the data's direction, and other values as they are."""
        if self._direction is None:
            return values
        start = (self._direction if about is None else about) - np.pi
        return start + (values - start) % (2 * np.pi)

    def recorded(self, drawn: np.ndarray, rows: tuple[int, np.ndarray] | None) -> np.ndarray:
        """Simulated data sets, at these rows along this axis, as they would have been recorded."""
        if not self.is_censored or self.outcome.data is None:
            return self.turned(drawn)
        flags = np.broadcast_to(
            as_node(self.outcome.law.censored).constant, self.outcome.data.shape
        )
        limits = censoring_times(self._side * self.outcome.data, flags.astype(bool))
        limits = limits if rows is None else limits.take(rows[1], rows[0])
        return self._side * np.minimum(self._side * drawn, limits)


def censoring_times(times: np.ndarray, censored: np.ndarray) -> np.ndarray:
    """When each row's observation ended, or would have had its event not come first.

    The latter is drawn from Kaplan and Meier's estimate of those times, beyond the event's.
    """
    known = ~np.isnan(times)
    if not (censored & known).any():
        return np.full(times.shape, np.inf)
    ended = stats.ecdf(
        stats.CensoredData(times[known & censored], right=times[known & ~censored])
    ).sf
    chances = ended.evaluate(np.nan_to_num(times, nan=-np.inf))
    chances = chances * np.random.default_rng(0).random(times.shape)
    later = np.r_[ended.quantiles, np.inf][np.searchsorted(-ended.probabilities, -chances)]
    return np.where(censored & known, times, later)
