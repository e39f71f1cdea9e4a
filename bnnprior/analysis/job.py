"""What an analysis runs: a call, a source of latent values, a request, and the plan for them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

from bnnprior.analysis.plan import Batch, Plan, largest_batch, make_plan, subject_of
from bnnprior.analysis.survey.new_inputs import NewInputs
from bnnprior.analysis.survey.subject import Subject
from bnnprior.arguments import Index
from bnnprior.draws.sampler import Sampler
from bnnprior.draws.source import Source
from bnnprior.estimators.estimate import Estimator
from bnnprior.graph.inputs import ModelCall


@dataclass(frozen=True)
class Request:
    """What is asked of an analysis. The first fields are the keywords of `check`.

    Attributes:
        with_new_inputs: Also run the model off the data, for its functions and its length scale.
        per_input: Let the evidence give each input column a factor.
        kept: Sites whose priors the evidence may not change.
        tick: Called for each trial of the evidence.
    """

    sites: list[str] | None = None
    index: Index = None
    draws: int | None = None
    estimator: Estimator = field(default_factory=Estimator)
    probe: bool = True
    seed: Any = 0
    progress: bool = False
    with_new_inputs: bool = True
    with_evidence: bool = True
    per_input: bool = False
    kept: frozenset[str] = frozenset()
    tick: Callable[[], Any] = lambda: None


class Job:
    """Each part is computed when it is first asked for.

    Attributes:
        prior: The same call before any fit. Its plan serves every source.
    """

    def __init__(
        self, call: ModelCall, request: Request, source: Source, prior: Self | None = None
    ) -> None:
        self.call, self.request, self.source = call, request, source
        self.prior: Self = prior or self

    @cached_property
    def _batch(self) -> Batch:
        sites, index = self.request.sites, self.request.index
        return largest_batch(self.call, self.source, sites, index, lambda: self.new_inputs)

    @cached_property
    def plan(self) -> Plan:
        if self.prior is not self:
            return self.prior.plan
        return make_plan(self._batch, self.request.sites, self.request.draws, self.request.index)

    @cached_property
    def sampler(self) -> Sampler:
        if self.prior is self:
            return self._batch.sampler
        run = self.prior.sampler.call
        return Sampler(run, self.source.graph(run), [*self.plan.windows], self.source)

    @cached_property
    def subject(self) -> Subject:
        if self.prior is not self:
            return self.prior.subject.under(self.source)
        return subject_of(self.call, self._batch, self.request.sites, self.request.seed)

    @cached_property
    def new_inputs(self) -> NewInputs | None:
        if self.prior is not self:
            return self.prior.new_inputs
        if (x := self.call.input) is None or not x.ndim or not self.request.with_new_inputs:
            return None
        return NewInputs.of(self.call, len(x) if x.ndim > 1 else self.subject.rows, self.source)
