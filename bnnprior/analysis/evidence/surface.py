"""The log evidence of some rows, as a function of the priors' scales and the global sites."""

from collections.abc import Container, Mapping
from typing import Any, NamedTuple

import numpy as np

from bnnprior.analysis.evidence.coordinates import PER_INPUT, VALUE, KnobSpace
from bnnprior.analysis.evidence.gaussians import ByColumn, JointGaussian, Prior
from bnnprior.analysis.evidence.integrals import Centre, Integral, by_bound, by_laplace
from bnnprior.analysis.evidence.level import kind_of, level_of
from bnnprior.analysis.evidence.likelihood import Likelihood
from bnnprior.analysis.evidence.network import Network
from bnnprior.analysis.evidence.process import Moments, Process
from bnnprior.analysis.evidence.roles import Roles, roles_in
from bnnprior.analysis.evidence.sizes import affordable, most_rows
from bnnprior.analysis.evidence.terms import NoEvidence
from bnnprior.analysis.survey.subject import Subject
from bnnprior.draws.sampler import Sampler
from bnnprior.graph.axes import origins
from bnnprior.graph.axes import roles_in as axes_in
from bnnprior.graph.keys import seed_words
from bnnprior.graph.layers import FoundLayer
from bnnprior.graph.model import Graph
from bnnprior.graph.rewrites.cut import Rows
from bnnprior.graph.rewrites.knobs import FACTOR, SHIFT, Knob

_DRAWS_FOR_GLOBALS, _DRAWS_FOR_TAIL = 101, 32


class Height(NamedTuple):
    """The evidence at one point of the search.

    Attributes:
        value: The log evidence given the global sites, and their log prior.
        by_draw: Each draw's part in the value, to first order.
    """

    value: float
    gradient: np.ndarray
    by_draw: np.ndarray


class Surface:
    """It is made and used in float64, and raises `NoEvidence` where it does not apply.

    Attributes:
        rest: The point of the prior as it was written.
        level: The best fit of a constant.
    """

    def __init__(
        self, subject: Subject, seed: Any, per_input: bool = False, kept: Container[str] = ()
    ) -> None:
        self.subject, self._seed, self.roles = subject, seed, roles_in(subject, kept)
        self.coordinates = KnobSpace(
            subject.graph, _knobs(subject, self.roles, per_input), self.roles.globals
        )
        self._rng = np.random.default_rng(seed_words(seed))
        self._order = self._rng.permutation(subject.rows)
        drawn = self._draw(subject.graph, self.roles.globals, _DRAWS_FOR_GLOBALS)
        self.rest = self.coordinates.at_rest(drawn)
        if not self._prepare(by_column=True):
            self._prepare(by_column=False)
        self._prior: tuple[Moments, Prior] | None = None

    def _prepare(self, by_column: bool) -> bool:
        """False if the columns were to be kept apart, cannot be, and are too many to join."""
        network, draws = affordable(self.subject, self.roles, by_column, self._network)
        factors = self.coordinates.mask(self.coordinates.of_kind(FACTOR))
        generic = self.rest + factors * self._rng.normal(0, 0.1, len(factors))
        drawn = self._draw(network.graph, network.drawn, draws)
        self.process = Process(network, drawn, draws, self._seed, generic)
        rows, columns = self.process.shape
        if by_column and columns > 1 and not self.process.columns_are_alike:
            return False

        moments = self.process.moments(self.rest)
        mean, shares = moments.mean, moments.shares
        if not (np.isfinite(mean).all() and np.isfinite(shares).all()):
            raise NoEvidence("the prior's predictions overflow")
        if draws >= _DRAWS_FOR_TAIL and 2 * shares.max() > shares.sum():
            raise NoEvidence("the prior is so heavy that one draw holds most of its variance")
        self.likelihood = Likelihood(self.subject.graph, self.roles, self.coordinates, network.rows)
        self.likelihood.leave_out_other_rows(mean, self.rest)
        of_likelihood = self.coordinates.mask(Knob(n, VALUE) for n in self.roles.of_likelihood)
        self.level = level_of(self.likelihood, mean, self.rest, of_likelihood)
        self.kind = kind_of(self.likelihood, mean, self.level, self._rng)
        if self.kind.rows < 2:
            raise NoEvidence("the likelihood does not factor over the rows")
        tight = np.broadcast_to(np.diag(4 / self.level.unit**2), (rows, columns, columns))
        self._first = self._centre = Centre(mean + self.level.offset, tight)
        return self._is_by_column or rows <= most_rows(self.subject, self.roles, by_column=False)

    @property
    def _is_by_column(self) -> bool:
        is_simple = self.kind.is_concave and (self.kind.is_diagonal or self.kind.is_softmax)
        return is_simple and self.process.columns_are_alike

    def _network(self, count: int) -> Network:
        rows = Rows(np.sort(self._order[:count]), self.subject.rows)
        return Network(self.subject, self.roles, self.coordinates, rows)

    def _draw(self, graph: Graph, sites: list[str], draws: int) -> Mapping[str, np.ndarray]:
        if not sites:
            return {}
        sampler = Sampler(self.subject.call, graph, sites)
        return sampler.draw(sampler.windows(), draws=draws, seed=self._seed, progress=False)

    def integral(self, point: np.ndarray, likelihood: Likelihood | None = None) -> Integral:
        """Raises FloatingPointError or LinAlgError where the numbers overflow."""
        moments = self.process.moments(point)
        if not (np.isfinite(moments.mean).all() and np.isfinite(moments.covariance).all()):
            raise FloatingPointError
        if self._prior is None or self._prior[0] is not moments:
            prior: Prior = (
                ByColumn(moments.covariance, self.kind.is_softmax)
                if self._is_by_column
                else JointGaussian(moments.covariance, self.likelihood.shape)
            )
            self._prior = moments, prior
        method = by_laplace if self.kind.is_concave else by_bound
        start, self._centre = self._centre, self._first  # a failure must not spoil the next trial
        found = method(likelihood or self.likelihood, point, moments.mean, self._prior[1], start)
        self._centre = found.centre
        return found

    def rows_with_data(self, likelihood: Likelihood) -> int:
        return kind_of(
            likelihood, self._first.predictors - self.level.offset, self.level, self._rng
        ).rows

    def forget(self) -> None:
        """The next point is far from the last, which is then no good start."""
        self._centre = self._first

    def value(self, point: np.ndarray) -> float:
        try:
            with np.errstate(all="ignore"):
                value = self.integral(point).log_value + self.coordinates.log_prior(point)[0]
        except (FloatingPointError, np.linalg.LinAlgError):
            return -np.inf
        return value if np.isfinite(value) else -np.inf

    def height(
        self, point: np.ndarray, free: np.ndarray, likelihood: Likelihood | None = None
    ) -> Height:
        """The gradient is right for the `free` coordinates."""
        failed = Height(-np.inf, np.zeros(len(point)), np.zeros(self.process.draws))
        try:
            with np.errstate(all="ignore"):
                found = self.integral(point, likelihood)
                parts, (of_prior, gradient) = found.gradient(), self.coordinates.log_prior(point)
                gradient, by_draw = gradient + parts.in_point, failed.by_draw
                if (free & self.process.network.reads).any():
                    pull_back = self.process.moments(point).pull_back
                    through, by_draw = pull_back(parts.in_mean, parts.in_covariance)
                    gradient = gradient + through
        except (FloatingPointError, np.linalg.LinAlgError):
            return failed
        value = found.log_value + of_prior
        is_finite = np.isfinite(value) and np.isfinite(gradient[free]).all()
        return Height(value, gradient, by_draw) if is_finite else failed


def _knobs(subject: Subject, roles: Roles, per_input: bool) -> dict[Knob, tuple[int, ...]]:
    sites = subject.graph.sites
    knobs: dict[Knob, tuple[int, ...]] = {Knob(name): () for name in roles.scaled}
    knobs |= {Knob(name, SHIFT): sites[name].node.shape for name in roles.intercepts}
    if not per_input:
        return knobs
    shapes = {at.weight_site: _shape_by_input(at) for at in subject.first_layers.values()}
    found = {Knob(n, PER_INPUT): s for n, s in shapes.items() if s and n in roles.scaled}
    if not found:
        raise NoEvidence("per_input needs a first layer with a row of weights for each column")
    return knobs | found


def _shape_by_input(layer: FoundLayer) -> tuple[int, ...] | None:
    """The shape of an array that has a value for each input, and broadcasts to the weights."""
    if layer.product.op != "dot_general":
        return None
    node = layer.weight
    summed = axes_in(layer.product)[layer.product.inputs.index(node)].summed
    axis = summed[0] if len(summed) == 1 else None
    while axis is not None and node.op != "sample":
        steps = zip(node.inputs, origins(node).get(axis, []), strict=False)
        own = [(n, a) for n, a in steps if layer.weight_site in n.sources]
        node, axis = own[0] if own else (node, None)
    if axis is None:
        return None
    return tuple(size if at == axis else 1 for at, size in enumerate(node.shape))[axis:]
