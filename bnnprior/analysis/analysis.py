"""A prior over all inputs: its survey, its evidence, and the advice that follows from both."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bnnprior.analysis.advice.judging import Mended, by_convention, by_evidence, clear_mending
from bnnprior.analysis.advice.problems import Advice
from bnnprior.analysis.blanks import reasons_in
from bnnprior.analysis.evidence.result import Evidence
from bnnprior.analysis.survey.length_scale import LengthScale
from bnnprior.analysis.survey.new_inputs import NewInputs
from bnnprior.analysis.survey.subject import Subject
from bnnprior.analysis.survey.survey import Survey, Surveyor, Tally
from bnnprior.graph.rewrites.knobs import Settings

_DRAWS_OF_MENDED = 500


class Examination:
    """One compiled program serves the prior as it was written, and as `tune` would leave it."""

    def __init__(
        self,
        subject: Subject,
        evidence: Evidence | None,
        new: NewInputs | None,
        draws: int | None,
        seed: Any,
        progress: bool = False,
    ) -> None:
        self.subject, self.evidence, self._seed, self._progress = subject, evidence, seed, progress
        mending = evidence.mending if evidence else None
        knobs = {knob: np.shape(to) for knob, to in mending.settings.items()} if mending else {}
        self.surveyor = Surveyor(subject, seed, draws, knobs)
        lengths = {o.name: LengthScale.of(new, subject, o.name, knobs) for o in subject.outcomes}
        self._lengths = {name: each for name, each in lengths.items() if each}

    @cached_property
    def tallies(self) -> dict[str, Tally]:
        return self.surveyor.tallies(progress=self._progress)

    @cached_property
    def survey(self) -> Survey:
        return self.survey_of(self.tallies, {}, self.evidence.by_site if self.evidence else {})

    def survey_of(
        self, tallies: dict[str, Tally], settings: Settings, evidence: dict[str, float]
    ) -> Survey:
        survey = self.surveyor.survey(tallies, settings)
        lengths = {name: each.measure(self._seed, settings) for name, each in self._lengths.items()}
        # A likelihood that cannot be simulated, such as a factor, has a row for its evidence.
        sites = pd.Index([*dict.fromkeys([*survey.predictive.index, *evidence])], name="site")
        predictive = survey.predictive.reindex(sites).assign(
            length_scale=np.array([lengths.get(site, math.nan) for site in sites]),
            evidence=np.array([evidence.get(site, math.nan) for site in sites]),
        )
        survey = replace(survey, predictive=predictive)
        if self.evidence is None:
            return survey
        return replace(survey, evidence_rows=self.evidence.rows, no_evidence=self.evidence.why_not)

    def advice(self, is_tuned: bool = False) -> list[Advice]:
        unknown = reasons_in(self.subject)
        found = self._advice(is_tuned)
        return [each for each in found if each.site not in unknown or each.code == "bad_data"]

    def _advice(self, is_tuned: bool) -> list[Advice]:
        if self.evidence is None:
            return by_convention(self.subject, self.survey, is_tuned)
        mended = None
        if mending := clear_mending(self.evidence):
            draws = min(self.surveyor.draws, _DRAWS_OF_MENDED)
            tallies = self.surveyor.tallies(draws, mending.settings)
            mended = Mended(mending, self.survey_of(tallies, mending.settings, mending.by_site))
        return by_evidence(self.subject, self.survey, self.evidence, mended)
