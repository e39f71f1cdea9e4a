"""The tail at one element of each site: by theory, by the probe and by draws."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from bnnprior.analysis.after_data import probe_after_data, tails_after_data
from bnnprior.analysis.answers import ClosedForm, about_the_median, before_data
from bnnprior.analysis.background import Background
from bnnprior.analysis.job import Job
from bnnprior.analysis.mixing import Mixing
from bnnprior.analysis.probes import CostlyUnit, Probed, Probes, Started, spread_over
from bnnprior.analysis.results import SiteResult
from bnnprior.draws.fit_groups import Allowance, draw_with_fit
from bnnprior.draws.labelling import Drawn, draw_labelled
from bnnprior.draws.posterior.reading import StoredSource
from bnnprior.estimators.table import estimate_sites, site_values
from bnnprior.findings import Finding
from bnnprior.graph.model import Site, Target
from bnnprior.graph.overlap import graph_may_overlap
from bnnprior.graph.scans import without_steps
from bnnprior.priors.tail import Tail
from bnnprior.tails.claim import Claim
from bnnprior.tails.exact.chain import chains_of

_MOST_GUIDE_DRAWS, _KEPT_GUIDE_DRAWS = 100_000, 4_000
_MOST_HYPERPARAMETERS = 8


class SiteTails(ExitStack):
    """Each part is computed when it is first asked for. Closing it stops any chains that still run.

    Attributes:
        prior: Those of the same call before any fit.
    """

    def __init__(self, job: Job, prior: "SiteTails | None" = None) -> None:
        super().__init__()
        self.job, self.call, self.request, self.source = job, job.call, job.request, job.source
        self.prior: SiteTails = prior or self
        self._options = {"seed": job.request.seed, "progress": job.request.progress}

    @cached_property
    def targets(self) -> dict[str, Target]:
        return self.job.plan.targets(self.job.sampler.graph, self.request.estimator.side)

    @cached_property
    def theory(self) -> dict[str, Tail]:
        """The theory's tails. A ray of the probe may attain a bound, unless chains refute it."""
        if isinstance(self.source, StoredSource):
            before = self._trained_prior
            return tails_after_data(self.source, self.call, before.job.sampler.graph, before.theory)
        by_growth = {
            name: started.by_growth
            if self.probed[name].tail.bears_out(started.by_growth)
            else Claim()
            for name, started in self._started.items()
            if not started.by_growth.says_nothing
        }
        return self.job.plan.tails(self.job.sampler.graph, self.request.estimator.side, by_growth)

    @cached_property
    def probed(self) -> dict[str, Probed]:
        if not isinstance(self.source, StoredSource):
            with self._probes:
                return {name: started.result() for name, started in self._started.items()}
        before, seed, effort = (
            self._trained_prior,
            self.request.seed,
            self.call.budget.probe_effort,
        )
        probed = dict(before.probed)
        for name in self._probed_sites:
            target, of_prior = before.targets[name], probed[name].tail
            probed[name] = Probed(probe_after_data(self.source, target, of_prior, seed, effort))
        return probed

    @cached_property
    def _trained_prior(self) -> "SiteTails":
        """The prior that the fit had, with any parameters that it trained."""
        if not (isinstance(self.source, StoredSource) and self.source.trained.used):
            return self.prior
        job = Job(self.call, self.request, self.source.trained_prior, self.job.prior)
        return self.enter_context(SiteTails(job, self.prior))

    @property
    def _probed_sites(self) -> list[str]:
        names = [*self.job.plan.windows] if self.request.probe else []
        most = self.call.budget.probed_sites
        return spread_over(names, most) if len(names) > most and not self.request.sites else names

    @cached_property
    def _probes(self) -> Probes:
        return self.enter_context(Probes(self.call.budget, self._background, **self._options))

    @cached_property
    def _started(self) -> dict[str, Started]:
        """The probes, whose chains run beside whatever is computed until their result is needed."""
        chosen, units = self._probed_sites, self.job.sampler.graph.units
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
        started = self._started if self.prior is self else {}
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
            self.job.sampler,
            self.job.plan.windows,
            self.allowance,
            draws=min(self.job.plan.draws, _KEPT_GUIDE_DRAWS),
            rows=self.job.plan.row,
            prior_predictive=fit is not self.call,  # or else the survey has it
            **self._options,
        )[0]

    @cached_property
    def _drawn(self) -> Drawn:
        plan, is_prior = self.job.plan, self.prior is self
        variances = {
            name: (costly.variance, self.targets[name].window)
            for name, costly in self._costly.items()
            if costly.variance
        }
        return draw_labelled(
            self.job.sampler,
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
        graph, fitted = self.job.sampler.graph, self.source.graph(fit)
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
        index, estimator = self.job.plan.index, self.request.estimator
        if self.prior is not self:
            return {name: self._beside_the_prior(name) for name in self.job.plan.windows}
        curves = self._probes.curves(self._costly, self._drawn.others)
        results, estimates = {}, estimate_sites(self.units, estimator, index=index)
        tails = self.theory  # last, since it waits for the chains
        for name, estimate in estimates.items():
            values, closed = site_values(self.units, name, index, None), self._closed_forms[name]
            probed = self.probed[name]
            probed = probed._replace(survival=curves.get(name, probed.survival))
            results[name] = before_data(tails[name], probed, closed, values, estimate)
        return results

    def start(self) -> None:
        """Work on the prior's `results` beside the caller, who must then `wait`."""
        _ = self.wait

    @cached_property
    def wait(self) -> Callable[[], Any]:
        # NumPyro's handlers are global, so the model is traced before there is another thread.
        _ = self.targets, self._probes, self._hyperparameters, self.job.new_inputs
        needed = self.job.sampler.graph.only(self.job.sampler.outputs)
        return self._background.start(lambda: self.results, graph_may_overlap(needed))

    @cached_property
    def _background(self) -> Background:
        return self.enter_context(Background())

    def _beside_the_prior(self, name: str) -> SiteResult:
        """A fit's result, and the prior's from as many draws as the fit's are worth."""
        estimator, prior = self.request.estimator, self.prior.results[name]
        after, before = (
            site_values(each.units, name, self.job.plan.index, pool=False)[:, 0]
            for each in (self, self.prior)
        )
        mixing = Mixing(len(after), len(after))
        if self.job.sampler.stored and np.isfinite(after).all():
            mixing = Mixing.of(after.reshape(self.job.sampler.chains, -1))
        matched = before if mixing.refusal else before[: round(mixing.ess)]
        beside = SiteResult(prior.tail, prior.probe, *about_the_median(matched, estimator))
        own = about_the_median(after, estimator, mixing.refusal)
        return SiteResult(
            self.theory[name], self.probed[name].tail, *own, mixing=mixing, before=beside
        )
