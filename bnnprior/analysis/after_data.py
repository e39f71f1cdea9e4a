"""The posterior's part of `check`."""

import math
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr
from scipy import stats

from bnnprior.analysis.mixing import VISIBLE_PROBABILITY, Mixing
from bnnprior.analysis.plan import Plan
from bnnprior.analysis.probes import Probes
from bnnprior.analysis.results import Answers, Pointwise, PosteriorReport, SiteResult
from bnnprior.analysis.survey.fitted import Fitted, of_guide, of_stored
from bnnprior.analysis.survey.held_out import Observed
from bnnprior.analysis.survey.subject import Subject
from bnnprior.draws.container import draw_with_fit
from bnnprior.draws.fit_groups import Allowance, thinned_likelihood
from bnnprior.draws.labelling import draw_labelled
from bnnprior.draws.posterior.energy import other_density
from bnnprior.draws.posterior.guides import is_guide
from bnnprior.draws.posterior.mismatch import extra_sites
from bnnprior.draws.posterior.reading import Reading, require_stored_units
from bnnprior.draws.posterior.stored import StoredDraws
from bnnprior.draws.posterior.trained import require_trained
from bnnprior.draws.posterior.training import Training
from bnnprior.draws.source import GuideSampler, PosteriorSampler, StoredSampler
from bnnprior.estimators.estimate import MIN_DRAWS, Estimator, TailEstimate
from bnnprior.estimators.table import site_values
from bnnprior.graph.cautions import warn
from bnnprior.graph.handlers import WholePlates
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.model import Graph, Site, Target
from bnnprior.graph.scans import without_steps
from bnnprior.graph.trace import trace_model
from bnnprior.priors.tail import Tail
from bnnprior.tails.measurement import CannotProbe, TailProbe
from bnnprior.tails.probe import generator
from bnnprior.tails.probe_after_data import probe_posterior
from bnnprior.tails.theory_after_data import AfterData, unknown_after_data

_MOST_GUIDE_DRAWS, _KEPT_GUIDE_DRAWS = 100_000, 4_000
_MOST_HYPERPARAMETERS = 8
_NO_DATA = "The probe needs the training data. Pass y too, or fit_args or --fit-data."
_NO_LIKELIHOOD = "the model shows no likelihood here, so pass fit_args or --likelihood"
_HELD_OUT = "These observations are not those of the fit. Pass the training data as fit_args."
_RETRAINED = (
    "The posterior is read with its trained parameters, the prior with their initial values."
)


class PosteriorCheck:
    """It traces the model for the prior too, where one graph can serve both."""

    sampler: PosteriorSampler

    def __init__(self, call: ModelCall, posterior: Any, fit: ModelCall | None) -> None:
        self.call, self.posterior, self.fit = call, posterior, fit
        self.reading = None if is_guide(posterior) else Reading(StoredDraws.of(posterior), call)
        self.training = Training(fit)
        if fit is None:
            self.training = Training.in_call(call, self._as_fitted(call), self.reading)
            self.fit = self.training.fit

    def trace(self, call: ModelCall) -> Graph:
        """The call's graph under the prior."""
        return self.reading.prior_graph(call) if self.reading else trace_model(call)

    def _as_fitted(self, call: ModelCall) -> Graph:
        return self.reading.graph(call) if self.reading else trace_model(call)

    def prepare(self, plan: Plan) -> None:
        """Before the prior is drawn, so that a posterior that does not fit is refused at once."""
        self.plan, prior, fit, sites = plan, plan.batch.sampler, self.fit, list(plan.windows)
        if self.reading is None:
            has_run = getattr(self.posterior[0], "prototype_trace", True) is not None
            self.sampler = GuideSampler(prior.call, sites, self.posterior, fit, prior.graph)
            fit = None if has_run else fit  # then the data tell it nothing new
        else:
            self.sampler = StoredSampler(
                prior.call, self.reading.graph(prior.call), sites, self.reading
            )
        sampler = self.sampler
        self.fitted = self._as_fitted(fit) if fit else sampler.graph
        if fit and not self.fitted.observed:
            raise ValueError(
                "With these fit_args and fit_kwargs the model observes nothing. Pass all that the "
                "fit got, y included, and check that the model has a likelihood."
            )
        # Why the model's prior, or the rest of its density, may not be the fit's.
        self.other_prior = self.other_model = ""
        self.retrained = False
        if isinstance(sampler, StoredSampler):
            self._compare_with_fit(sampler)
        warn(filter(None, [self.training.doubt]), stacklevel=3)
        notes = [
            self.training.doubt,
            _HELD_OUT if self.training.is_held_out else None,
            *sampler.doubts,
            _RETRAINED if self.retrained else None,
        ]
        sampler.note = " ".join(filter(None, notes))

    def _compare_with_fit(self, sampler: StoredSampler) -> None:
        reading, fitted = sampler.reading, self.fitted
        self.retrained = bool(reading.trained.used)
        for graph in (sampler.graph, fitted):
            require_trained(
                reading.untrained(graph, graph.read_by_its_density, through_samples=True)
            )
        if self.fit:
            require_stored_units(sampler.stored, fitted, self.plan.windows)
        if extra := extra_sites(sampler.stored.arrays, fitted, reading.trained.used):
            self.other_prior = self.other_model = (
                f"the fit has the site {extra[0]!r}, which this model lacks and which may be "
                "a learned noise"
            )
        elif seeded := [name for name in reading.self_seeded if name in sampler.stored]:
            self.other_prior = self.other_model = (
                f"the fit sampled {seeded[0]!r}, which the model fixes with a key of its own"
            )
        elif self.fit and self.fit is not self.call:  # the call's own have been compared
            self.training = Training(self.fit, other_density(self.fit, reading))
        if self.training.doubt:
            self.other_prior = self.other_model = "this model does not give what the fit stored"

    def run(
        self,
        prior: Mapping[str, SiteResult],
        prior_draws: xr.Dataset,
        chosen: Collection[str],
        estimator: Estimator,
        **options: Any,
    ) -> tuple[PosteriorReport, dict[str, xr.Dataset]]:
        """Only the `chosen` sites are probed."""
        plan, sampler, side = self.plan, self.sampler, estimator.side
        draws, graph = sampler.draws or min(plan.draws, _MOST_GUIDE_DRAWS), sampler.graph
        groups, _ = draw_labelled(sampler, plan.windows, draws=draws, rows=plan.row, **options)
        if isinstance(sampler, StoredSampler):
            tails = {site: result.tail for site, result in prior.items()}
            if self.retrained:
                graph = self._with_priors(sampler.call, graph)
                tails = plan.tails(graph, side)
            else:
                graph = plan.batch.sampler.graph
            tails = self._after_data(sampler, graph, tails)
            source = f"{sampler.chains} × {draws // sampler.chains:,} draws"
        else:
            tails, source = plan.tails(graph, side), f"{draws:,} draws of the guide"
        results = {}
        for site, target in plan.targets(graph, side).items():
            probe = prior[site].probe
            if site in chosen:
                probe = self._probe(target, probe, **options)
            after = site_values(groups["posterior"], site, plan.index, pool=False)[:, 0]
            before = site_values(prior_draws, site, plan.index, pool=False)[:, 0]
            mixing = Mixing(draws, draws)
            if sampler.draws is not None and np.isfinite(after).all():
                mixing = Mixing.of(after.reshape(sampler.chains, -1))
            matched = before if mixing.refusal else before[: round(mixing.ess)]
            own, theirs = _summary(after, estimator, mixing.refusal), _summary(matched, estimator)
            beside = SiteResult(prior[site].tail, prior[site].probe, *theirs)
            results[site] = SiteResult(tails[site], probe, *own, mixing=mixing, before=beside)
        divergences = math.nan if sampler.diverging is None else int(sampler.diverging.sum())
        report = PosteriorReport(f"Posterior: {source}", results, divergences, not sampler.draws)
        groups = self._with_fit(groups, **options)
        if self.fit is None:
            return report, groups
        # A subsampled plate scales its terms too, but only to stand for all rows.
        whole = (
            trace_model(self.fit.under(WholePlates)) if self.fitted.is_subsampled else self.fitted
        )
        is_tempered = any(
            power is not None and np.any(power != 1) for power in whole.scales.values()
        )
        report = replace(report, is_tempered=is_tempered)
        if self.reading and not is_tempered:
            report = replace(
                report, pointwise=self._pointwise(groups, whole, self.fit, self.reading, **options)
            )
        return report, groups

    def _pointwise(
        self,
        groups: Mapping[str, xr.Dataset],
        whole: Graph,
        fit: ModelCall,
        reading: Reading,
        **options: Any,
    ) -> Pointwise | str:
        """Where the container has no room for the log likelihood, fewer draws stand for it."""
        if is_thinned := "log_likelihood" not in groups:
            allowance = Allowance(work=self.call.budget.fit_group)
            groups = thinned_likelihood(fit, reading, allowance, **options)
            if not groups:
                return " ".join(allowance.notes).rstrip(".") or "the model has no likelihood"
        return Pointwise(groups["log_likelihood"], Observed.of(whole), is_thinned)

    @property
    def hyperparameters(self) -> list[Site]:
        """A fit's single values, such as its noise: the prior has too many draws to keep more."""
        if self.fit is None:
            return []
        graph = self.plan.batch.sampler.graph
        return [
            site
            for name, site in graph.latent.items()
            if name in self.fitted.latent and name == without_steps(name)
            if not site.node.shape and not graph.improper_behind(site.node)
        ][:_MOST_HYPERPARAMETERS]

    def _with_fit(self, groups: dict[str, xr.Dataset], **options: Any) -> dict[str, xr.Dataset]:
        """The groups with all that ArviZ asks of a fit, if the training data are known."""
        if self.fit is None:
            return groups
        plan, sampler = self.plan, self.sampler
        allowance = Allowance(work=self.call.budget.fit_group)
        options |= {"draws": min(plan.draws, _KEPT_GUIDE_DRAWS), "rows": plan.row}
        options["prior_predictive"] = self.fit is not self.call  # or else the survey has it
        groups, _ = draw_with_fit(sampler, plan.windows, self.fit, allowance, **options)
        sampler.note = " ".join([sampler.note, *allowance.notes]).strip()
        return groups

    def of_subject(self, prior: Subject) -> Fitted:
        """The posterior at the same inputs."""
        if self.reading is None:
            return of_guide(self.posterior, self.fit, prior)
        return of_stored(self.reading, prior)

    def _with_priors(self, call: ModelCall, read: Graph) -> Graph:
        """The call's graph with the trained parameters, and no stand-in for a prior."""
        if self.reading is None or self.reading.keeps_the_prior:
            return read
        return trace_model(call.under(self.reading.trained.handler))

    @cached_property
    def _fitted_with_priors(self) -> Graph | None:
        return self._with_priors(self.fit, self.fitted) if self.fit else None

    def _after_data(
        self, sampler: StoredSampler, graph: Graph, tails: Mapping[str, Tail]
    ) -> dict[str, Tail]:
        """The posterior's tails. Without data, the likelihood is the latent sites that it lacks."""
        fitted = self._fitted_with_priors or graph
        likelihood = fitted.observed
        if self.fit is None:
            latent = fitted.latent.items()
            likelihood = likelihood | {
                name: site.distribution for name, site in latent if name not in sampler.stored
            }
        if self.other_prior or not likelihood:
            return dict.fromkeys(tails, unknown_after_data(self.other_prior or _NO_LIKELIHOOD))
        after = AfterData(fitted, likelihood)
        after.has_data &= self.fit is not None and not self.other_model
        own = graph if self.fit is self.call and after.has_data else None
        return {
            site.name: after.tail(site, tails[site.name], own) for site in graph.select([*tails])
        }

    def _probe(self, target: Target, of_prior: TailProbe, seed: Any, progress: bool) -> TailProbe:
        def anew() -> TailProbe:
            with Probes(self.call.budget, seed, progress) as probes:
                return probes.start(target)().tail

        def with_trained_prior() -> TailProbe:
            return anew() if self.retrained else of_prior

        if self.reading is None:
            return anew()
        if self.other_model and self.fit:
            return TailProbe.unresolved(f"The probe needs the fit's model, but {self.other_model}.")
        if (fitted := self._fitted_with_priors) is None:
            return TailProbe.unresolved(_NO_DATA)
        try:
            effort = self.call.budget.probe_effort
            return probe_posterior(target, fitted, generator(seed), effort, with_trained_prior)
        except CannotProbe as error:
            return TailProbe.unresolved(str(error))


def _summary(
    values: np.ndarray, estimator: Estimator, refusal: str = ""
) -> tuple[TailEstimate, Answers]:
    """The estimate and the answers of one unit's draws, measured from their median."""
    finite, median = np.isfinite(values).all(), float(np.median(values))
    centre = median if finite else 0.0
    scale = np.abs(values).max() or 1  # powers of heavy-tailed values overflow
    sd = float(scale * np.std(values / scale)) if finite else math.nan
    if refusal or len(values) < MIN_DRAWS:
        refused = TailEstimate(
            draws=len(values),
            centre=centre,
            warnings=(refusal,) if refusal else (),
            side=estimator.side,
            visible_probability=VISIBLE_PROBABILITY,
        )
        return refused, Answers(median=median, sd=sd)
    kurtosis = stats.kurtosis(values / scale, fisher=False) if sd > 1e-9 * scale else math.nan
    estimator = replace(estimator, centre=centre, visible_probability=VISIBLE_PROBABILITY)
    return estimator(values[:, None]), Answers(float(kurtosis), median=median, sd=sd)
