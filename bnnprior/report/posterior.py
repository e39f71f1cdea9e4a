"""The posterior's part of `check`."""

import math
import warnings
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from bnnprior.arguments import Side
from bnnprior.estimators.estimate import Estimator
from bnnprior.estimators.table import site_values
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.likelihood import why_unbounded
from bnnprior.graph.nodes import Node
from bnnprior.graph.trace import ModelGraph, trace_model
from bnnprior.posterior.mismatch import extra_sites
from bnnprior.posterior.replay import require_stored_units
from bnnprior.posterior.trained import note_on_untrained
from bnnprior.priors.anatomy import parameters_of
from bnnprior.priors.tail import Tail
from bnnprior.probe.placement import CannotProbe
from bnnprior.probe.posterior import probe_posterior
from bnnprior.probe.result import TailProbe
from bnnprior.probe.running import generator
from bnnprior.report.comparison import Comparison, PosteriorReport, Summary
from bnnprior.report.mixing import Mixing
from bnnprior.report.plan import Plan
from bnnprior.report.probing import probe_sites
from bnnprior.sampling.posterior import StoredSampler, posterior_sampler
from bnnprior.sampling.units import draw_labelled
from bnnprior.theory.posterior import after_data
from bnnprior.theory.predict import tails_in

_MOST_GUIDE_DRAWS = 100_000
_NO_DATA = "The probe needs the training data. Pass it as fit_args, or with --fit-data."
_RETRAINED = (
    "The posterior is read with its trained parameters, the prior with their initial values."
)


@dataclass(frozen=True)
class Prior:
    """What `check` has found so far. Only the `probed` sites are probed after the data too."""

    draws: xr.Dataset
    tails: Mapping[str, Tail]
    probes: Mapping[str, TailProbe]
    probed: Collection[str]


class PosteriorCheck:
    """Made before the prior is drawn, so that a posterior that does not fit is refused at once."""

    def __init__(self, plan: Plan, posterior: Any, fit: ModelCall | None) -> None:
        self.plan, self.call, self.fit = plan, plan.sampler.call, fit
        self.sampler = sampler = posterior_sampler(
            self.call, list(plan.windows), posterior, fit=fit
        )
        if fit is None:
            self.fitted = sampler.graph
        elif isinstance(sampler, StoredSampler):
            self.fitted = trace_model(sampler.reading.of(fit))
        else:
            self.fitted = trace_model(fit)
        if fit and not self.fitted.observed:
            raise ValueError(
                "With these fit_args and fit_kwargs the model observes nothing. Pass all that the "
                "fit got, y included, and check that the model has a likelihood."
            )
        # Why the model's prior, or the rest of its density, may not be the fit's.
        self.other_prior = self.other_model = ""
        self.retrained = False
        untrained = sampler.untrained
        if isinstance(sampler, StoredSampler):
            untrained = self._compare_with_fit(sampler)
        if untrained:
            warnings.warn(note_on_untrained(untrained), RuntimeWarning, stacklevel=3)
        notes = [*sampler.doubts, note_on_untrained(untrained), _RETRAINED * self.retrained]
        sampler.note = " ".join(filter(None, notes))

    def _compare_with_fit(self, sampler: StoredSampler) -> list[str]:
        """Take the trained parameters, and return those that theory or probe would lack."""
        reading, fitted = sampler.reading, self.fitted
        if reading.trained.used:
            self.retrained, self.call = True, self.call.under(reading.trained.handler)
            self.fit = self.fit and self.fit.under(reading.trained.handler)
        units = [site.node for site in sampler.sites]
        in_prior = reading.untrained(sampler.graph, units, through_samples=True)
        noise = parameters_of(list(fitted.observed.values()), Node) if self.fit else []
        untrained = [*in_prior, *reading.untrained(fitted, noise, through_samples=True)]
        if self.fit and not untrained:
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
        elif untrained:
            self.other_model = f"the trained value of {untrained[0]!r} is not given"
            self.other_prior = self.other_model if in_prior else ""
        return list(dict.fromkeys(untrained))

    def run(
        self, prior: Prior, estimator: Estimator, seed: Any, progress: bool
    ) -> tuple[PosteriorReport, dict[str, xr.Dataset]]:
        plan, sampler, side = self.plan, self.sampler, estimator.side
        draws = sampler.draws or min(plan.draws, _MOST_GUIDE_DRAWS)
        groups, _ = draw_labelled(sampler, plan.windows, draws=draws, seed=seed, progress=progress)
        if isinstance(sampler, StoredSampler):
            doubt = self.other_prior or self._why_no_bound(sampler)
            limits = self._tails(trace_model(self.call), side) if self.retrained else prior.tails
            tails = {site: after_data(tail, doubt) for site, tail in limits.items()}
            probes = {site: self._probe(site, prior, side, seed) for site in prior.probed}
            source = f"{sampler.chains} × {draws // sampler.chains:,} draws"
        else:
            tails = self._tails(sampler.as_written, side)
            probes = self._probes(sampler.call, prior.probed, side, seed, progress)
            source = f"{draws:,} draws of the guide"
        sites = {}
        for site in prior.tails:
            after = site_values(groups["posterior"], site, plan.index, pool=False)[:, 0]
            before = site_values(prior.draws, site, plan.index, pool=False)[:, 0]
            chained = sampler.draws is not None and np.isfinite(after).all()
            mixing = (
                Mixing.of(after.reshape(sampler.chains, -1)) if chained else Mixing(draws, draws)
            )
            matched = before if mixing.refusal else before[: round(mixing.ess)]
            sites[site] = Comparison(
                tails[site],
                probes.get(site, prior.probes[site]),
                mixing,
                Summary.of(after, estimator, mixing.refusal),
                Summary.of(matched, estimator, mixing.refusal),
            )
        divergences = math.nan if sampler.diverging is None else int(sampler.diverging.sum())
        report = PosteriorReport(f"Posterior: {source}", sites, divergences, sampler.draws is None)
        return report, groups

    def _why_no_bound(self, sampler: StoredSampler) -> str:
        """Without the data, the likelihood shows as latent sites that the posterior lacks."""
        likelihood = self.fitted.observed
        if self.fit is None:
            likelihood = likelihood | {
                name: site.distribution
                for name, site in self.fitted.sites.items()
                if site.distribution is not None and name not in sampler.stored
            }
        if not likelihood:
            return "the model shows no likelihood here, so pass fit_args or --likelihood"
        return why_unbounded(self.fitted, likelihood)

    def _probe(self, site: str, prior: Prior, side: Side, seed: Any) -> TailProbe:
        if self.fit is None:
            return TailProbe.unresolved(_NO_DATA)
        if self.other_model:
            return TailProbe.unresolved(f"The probe needs the fit's model, but {self.other_model}.")

        def of_prior() -> TailProbe:
            if self.retrained:
                return self._probes(self.call, [site], side, seed, progress=False)[site]
            return prior.probes[site]

        where = self.call, self.fit, site, self.plan.element, side
        try:
            return probe_posterior(*where, generator(seed), 1, of_prior)
        except CannotProbe as error:
            return TailProbe.unresolved(str(error))

    def _tails(self, graph: ModelGraph, side: Side) -> dict[str, Tail]:
        return tails_in(graph, graph.select(list(self.plan.windows)), self.plan.element or 0, side)

    def _probes(
        self, call: ModelCall, probed: Collection[str], side: Side, seed: Any, progress: bool
    ) -> dict[str, TailProbe]:
        sites, index = list(self.plan.windows), self.plan.element or 0
        surveys = probe_sites(
            call, list(probed), sites, index=index, side=side, seed=seed, progress=progress
        )
        return {site: survey.tail for site, survey in surveys.items()}
