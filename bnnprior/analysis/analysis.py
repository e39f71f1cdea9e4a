"""`Analysis`: a job's tables over all inputs, the advice that follows from them, and its tails."""

import math
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from bnnprior.analysis.advice.judging import Mended, by_convention, by_evidence, clear_mending
from bnnprior.analysis.advice.layers import on_layers
from bnnprior.analysis.advice.problems import Problem
from bnnprior.analysis.blanks import reasons_in
from bnnprior.analysis.evidence.result import Evidence, Mending, evidence_of
from bnnprior.analysis.job import Job, Request
from bnnprior.analysis.site_tails import SiteTails
from bnnprior.analysis.survey.length_scale import LengthScale
from bnnprior.analysis.survey.line import Line, draw_line
from bnnprior.analysis.survey.survey import Survey, Surveyor, Tally
from bnnprior.draws.source import Source
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.rewrites.knobs import Settings, Shapes

_DRAWS_OF_MENDED = 500


class Analysis(Job, ExitStack):
    """Closing it stops any work on the tails."""

    def __init__(self, call: ModelCall, request: Request, source: Source | None = None) -> None:
        ExitStack.__init__(self)
        source, prior = source or Source(), None
        if source.prior is not source:
            prior = self.enter_context(Analysis(call, request, source.prior))
        Job.__init__(self, call, request, source, prior)
        self.tails: SiteTails = self.enter_context(SiteTails(self, prior.tails if prior else None))

    def asked(self, **changes: Any) -> "Analysis":
        """The same prior's subject under another request."""
        other = Analysis(self.call, replace(self.request, **changes), self.source)
        other.subject = self.subject
        return other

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
