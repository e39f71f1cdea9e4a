"""`Analysis`: a model's call with a source of latent values, and all that follows from the two."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bnnprior.analysis.advice.judging import Mended, by_convention, by_evidence, clear_mending
from bnnprior.analysis.advice.layers import on_layers
from bnnprior.analysis.advice.problems import Problem
from bnnprior.analysis.after_data import probe_after_data, tails_after_data
from bnnprior.analysis.answers import ClosedForm, about_the_median, before_data
from bnnprior.analysis.background import Background
from bnnprior.analysis.blanks import reasons_in
from bnnprior.analysis.evidence.result import Evidence, Mending, evidence_of
from bnnprior.analysis.mixing import Mixing
from bnnprior.analysis.plan import Batch, Plan, largest_batch, make_plan, subject_of
from bnnprior.analysis.probes import CostlyUnit, Probed, Probes, Started, spread_over
from bnnprior.analysis.results import SiteResult
from bnnprior.analysis.survey.length_scale import LengthScale
from bnnprior.analysis.survey.line import Line, draw_line
from bnnprior.analysis.survey.new_inputs import NewInputs
from bnnprior.analysis.survey.subject import Subject
from bnnprior.analysis.survey.survey import Survey, Surveyor, Tally
from bnnprior.arguments import Index
from bnnprior.draws.fit_groups import Allowance, draw_with_fit
from bnnprior.draws.labelling import Drawn, draw_labelled
from bnnprior.draws.posterior.reading import StoredSource
from bnnprior.draws.sampler import Sampler
from bnnprior.draws.source import Source
from bnnprior.estimators.estimate import Estimator
from bnnprior.estimators.table import estimate_sites, site_values
from bnnprior.findings import Finding
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.model import Site, Target
from bnnprior.graph.overlap import graph_may_overlap
from bnnprior.graph.rewrites.knobs import Settings, Shapes
from bnnprior.graph.scans import without_steps
from bnnprior.priors.tail import Tail
from bnnprior.tails.claim import Claim
from bnnprior.tails.exact.chain import chains_of

_MOST_GUIDE_DRAWS, _KEPT_GUIDE_DRAWS, _DRAWS_OF_MENDED = 100_000, 4_000, 500
_MOST_HYPERPARAMETERS = 8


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


class Analysis(ExitStack):
    """Each part is computed when it is first asked for. Closing it stops any chains that still run.

    Attributes:
        prior: The analysis of the same call before any fit. Its plan serves every source.
    """

    def __init__(
        self,
        call: ModelCall,
        request: Request,
        source: Source | None = None,
        prior: "Analysis | None" = None,
    ) -> None:
        super().__init__()
        self.call, self.request, self.source = call, request, source or Source()
        if prior is None and self.source.prior is not self.source:
            prior = self.enter_context(Analysis(call, request, self.source.prior))
        self.prior: Analysis = prior or self
        self._options = {"seed": request.seed, "progress": request.progress}

    def asked(self, **changes: Any) -> "Analysis":
        """The same prior's subject under another request."""
        other = Analysis(self.call, replace(self.request, **changes), self.source)
        other.subject = self.subject
        return other

    # What is run.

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

    # The tails, at one element of each site.

    @cached_property
    def targets(self) -> dict[str, Target]:
        return self.plan.targets(self.sampler.graph, self.request.estimator.side)

    @cached_property
    def tails(self) -> dict[str, Tail]:
        """The theory's tails. A ray of the probe may attain a bound, unless chains refute it."""
        if isinstance(self.source, StoredSource):
            before = self._trained_prior
            return tails_after_data(self.source, self.call, before.sampler.graph, before.tails)
        by_growth = {
            name: started.by_growth
            if self.probed[name].tail.bears_out(started.by_growth)
            else Claim()
            for name, started in self.started.items()
            if not started.by_growth.says_nothing
        }
        return self.plan.tails(self.sampler.graph, self.request.estimator.side, by_growth)

    @cached_property
    def probed(self) -> dict[str, Probed]:
        if not isinstance(self.source, StoredSource):
            with self._probes:
                return {name: started.result() for name, started in self.started.items()}
        before, seed, effort = self._trained_prior, self.request.seed, self.call.budget.probe_effort
        probed = dict(before.probed)
        for name in self._probed_sites:
            target, of_prior = before.targets[name], probed[name].tail
            probed[name] = Probed(probe_after_data(self.source, target, of_prior, seed, effort))
        return probed

    @cached_property
    def _trained_prior(self) -> "Analysis":
        """The prior that the fit had, with any parameters that it trained."""
        if not (isinstance(self.source, StoredSource) and self.source.trained.used):
            return self.prior
        source = self.source.trained_prior
        return self.enter_context(Analysis(self.call, self.request, source, self.prior))

    @property
    def _probed_sites(self) -> list[str]:
        names = [*self.plan.windows] if self.request.probe else []
        most = self.call.budget.probed_sites
        return spread_over(names, most) if len(names) > most and not self.request.sites else names

    @cached_property
    def _probes(self) -> Probes:
        return self.enter_context(Probes(self.call.budget, self._background, **self._options))

    @cached_property
    def started(self) -> dict[str, Started]:
        """The probes, whose chains run beside whatever is computed until their result is needed."""
        chosen, units = self._probed_sites, self.sampler.graph.units
        why_not = (
            Finding("probe.too_many", count=len(chosen)) if chosen else Finding("probe.not_run")
        )
        started = dict.fromkeys(self.targets, Started.without_a_probe(str(why_not)))
        for name in chosen:
            with_curve = self.prior is self and self._closed_forms[name].law is None
            is_last = bool(units) and name == units[-1].name
            started[name] = self._probes.start(self.targets[name], with_curve, is_last)
        return started

    @property
    def _costly(self) -> dict[str, CostlyUnit]:
        started = self.started if self.prior is self else {}
        return {name: each.costly for name, each in started.items() if each.costly}

    @cached_property
    def _closed_forms(self) -> dict[str, ClosedForm]:
        chains = chains_of([*self.targets.values()])
        forms = {name: ClosedForm.of(chain) for name, chain in chains.items()}
        return {
            name: form if form.law else ClosedForm.if_gaussian(self.targets[name]) or form
            for name, form in forms.items()
        }

    @cached_property
    def allowance(self) -> Allowance:
        """The room for the groups of a fit, with a note on each that found none."""
        return Allowance(work=self.call.budget.fit_group)

    @cached_property
    def groups(self) -> dict[str, xr.Dataset]:
        """The draws as ArviZ's groups. With its training data, a fit has all of them."""
        fit = self.source.training.fit
        if self.prior is self or fit is None:
            return self._drawn.groups
        return draw_with_fit(
            self.sampler,
            self.plan.windows,
            self.allowance,
            draws=min(self.plan.draws, _KEPT_GUIDE_DRAWS),
            rows=self.plan.row,
            prior_predictive=fit is not self.call,  # or else the survey has it
            **self._options,
        )[0]

    @cached_property
    def _drawn(self) -> Drawn:
        plan, is_prior = self.plan, self.prior is self
        variances = {
            name: (costly.variance, self.targets[name].window)
            for name, costly in self._costly.items()
            if costly.variance
        }
        return draw_labelled(
            self.sampler,
            plan.windows,
            draws=plan.draws if is_prior else min(plan.draws, _MOST_GUIDE_DRAWS),
            rows=plan.row,
            beside=self._hyperparameters if is_prior else [],
            others=variances,
            tick=self._background.tick,
            **self._options,
        )

    @cached_property
    def _hyperparameters(self) -> list[Site]:
        """A fit's single values, such as its noise: the prior has too many draws to keep more."""
        if (fit := self.source.training.fit) is None:
            return []
        graph, fitted = self.sampler.graph, self.source.graph(fit)
        return [
            site
            for name, site in graph.latent.items()
            if name in fitted.latent and name == without_steps(name)
            if not site.node.shape and not graph.improper_behind(site.node)
        ][:_MOST_HYPERPARAMETERS]

    @property
    def units(self) -> xr.Dataset:
        """The draws that describe the tails. The container keeps fewer of a guide's."""
        return (self._drawn.groups if self.source.is_drawn else self.groups)[self.source.group]

    @cached_property
    def results(self) -> dict[str, SiteResult]:
        """Theory, probe and draws for each site."""
        index, estimator = self.plan.index, self.request.estimator
        if self.prior is not self:
            return {name: self._beside_the_prior(name) for name in self.plan.windows}
        curves = self._probes.curves(self._costly, self._drawn.others)
        results, estimates = {}, estimate_sites(self.units, estimator, index=index)
        tails = self.tails  # last, since it waits for the chains
        for name, estimate in estimates.items():
            values, closed = site_values(self.units, name, index, None), self._closed_forms[name]
            probed = self.probed[name]
            probed = probed._replace(survival=curves.get(name, probed.survival))
            results[name] = before_data(tails[name], probed, closed, values, estimate)
        return results

    def start_tails(self) -> None:
        """Work on the prior's `results` beside the caller, who must then `wait_for_tails`."""
        _ = self.wait_for_tails

    @cached_property
    def wait_for_tails(self) -> Callable[[], Any]:
        # NumPyro's handlers are global, so the model is traced before there is another thread.
        _ = self.targets, self._probes, self._hyperparameters, self.new_inputs
        needed = self.sampler.graph.only(self.sampler.outputs)
        return self._background.start(lambda: self.results, graph_may_overlap(needed))

    @cached_property
    def _background(self) -> Background:
        return self.enter_context(Background())

    def _beside_the_prior(self, name: str) -> SiteResult:
        """A fit's result, and the prior's from as many draws as the fit's are worth."""
        estimator, prior = self.request.estimator, self.prior.results[name]
        after, before = (
            site_values(each.units, name, self.plan.index, pool=False)[:, 0]
            for each in (self, self.prior)
        )
        mixing = Mixing(len(after), len(after))
        if self.sampler.stored and np.isfinite(after).all():
            mixing = Mixing.of(after.reshape(self.sampler.chains, -1))
        matched = before if mixing.refusal else before[: round(mixing.ess)]
        beside = SiteResult(prior.tail, prior.probe, *about_the_median(matched, estimator))
        own = about_the_median(after, estimator, mixing.refusal)
        return SiteResult(
            self.tails[name], self.probed[name].tail, *own, mixing=mixing, before=beside
        )

    # The tables over all inputs.

    @cached_property
    def evidence(self) -> Evidence | None:
        """None without y, and for a fit."""
        request = self.request
        if self.prior is not self or not request.with_evidence:
            return None
        return evidence_of(
            self.subject, request.seed, request.per_input, request.tick, request.kept
        )

    @cached_property
    def _knobs(self) -> Shapes:
        """One compiled program serves the prior as it was written, and as `tune` would leave it."""
        mending = self.evidence.mending if self.evidence else None
        return mending.knobs if mending else {}

    @cached_property
    def surveyor(self) -> Surveyor:
        most = self.request.draws
        if self.prior is not self:
            most = self.prior.surveyor.draws if self.source.is_drawn else None
        return Surveyor(self.subject, self.request.seed, most, self._knobs)

    @cached_property
    def tallies(self) -> dict[str, Tally]:
        return self.surveyor.tallies(progress=self.request.progress)

    @cached_property
    def survey(self) -> Survey:
        return self._survey_of(self.tallies, {}, self.evidence.by_site if self.evidence else {})

    @cached_property
    def line(self) -> Line | None:
        new = self.new_inputs
        return draw_line(new, self.subject, self.request.seed) if new else None

    def mended(self, mending: Mending) -> tuple[dict[str, Tally], Survey]:
        """The tallies and the survey of the prior that `tune` would return."""
        tallies = self.surveyor.tallies(settings=mending.settings)
        return tallies, self._survey_of(tallies, mending.settings, mending.by_site)

    def _for_advice(self, mending: Mending) -> Mended:
        """As much of that survey as the advice reads."""
        settings, draws = mending.settings, min(self.surveyor.draws, _DRAWS_OF_MENDED)
        has_dead = any(each.code == "dead" for each in on_layers(self.subject, self.survey))
        survey = self.surveyor.survey(self.surveyor.tallies(draws, settings), settings, has_dead)
        return Mended(mending, survey, partial(self._length_scale, settings))

    def problems(self, is_tuned: bool = False) -> list[Problem]:
        """What is wrong with a prior: by the evidence if there is y, or else by convention."""
        subject, survey, evidence = self.subject, self.survey, self.evidence
        if evidence is None:
            found = by_convention(subject, survey, is_tuned)
        elif mending := clear_mending(evidence):
            found = by_evidence(subject, survey, evidence, self._for_advice(mending))
        else:
            found = by_evidence(subject, survey, evidence, None)
        unknown = reasons_in(subject)
        return [each for each in found if each.site not in unknown or each.code == "bad_data"]

    @cached_property
    def _lengths(self) -> dict[str, LengthScale]:
        found = {
            each.name: LengthScale.of(self.new_inputs, self.subject, each.name, self._knobs)
            for each in self.subject.outcomes
        }
        return {name: length for name, length in found.items() if length}

    def _length_scale(self, settings: Settings, site: str) -> float:
        length = self._lengths.get(site)
        return length.measure(self.request.seed, settings) if length else math.nan

    def _survey_of(
        self, tallies: dict[str, Tally], settings: Settings, evidence: dict[str, float]
    ) -> Survey:
        survey, x = self.surveyor.survey(tallies, settings), self.call.input
        if x is not None and getattr(self.subject.call.input, "shape", ()) != x.shape:
            survey = replace(survey, total_rows=len(x))
        if self.prior is not self:
            return survey
        # A likelihood that cannot be simulated, such as a factor, has a row for its evidence.
        sites = pd.Index([*dict.fromkeys([*survey.predictive.index, *evidence])], name="site")
        predictive = survey.predictive.reindex(sites).assign(
            length_scale=np.array([self._length_scale(settings, site) for site in sites]),
            evidence=np.array([evidence.get(site, math.nan) for site in sites]),
        )
        known = self.evidence or Evidence()
        return replace(
            survey, predictive=predictive, evidence_rows=known.rows, no_evidence=known.why_not
        )
