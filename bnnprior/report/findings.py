"""What `check` knows of a site beyond the theory and the fit."""

import math
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from bnnprior.arguments import Side
from bnnprior.curve import TailCurve
from bnnprior.priors.tail import Tail
from bnnprior.probe.result import TailProbe
from bnnprior.probe.survey import Survey
from bnnprior.report.answers import OUTWARD, Answers, exact_answers, measured_answers
from bnnprior.report.exact import SidedLaw
from bnnprior.report.verdict import Verdict, judge


@dataclass(frozen=True)
class Findings:
    probe: TailProbe
    verdict: Verdict
    verdict_reason: str
    curve: TailCurve | None
    log10_onset: float
    answers: Answers

    @classmethod
    def of(
        cls,
        tail: Tail,
        survey: Survey,
        values: np.ndarray,
        side: Side,
        law: SidedLaw | None,
        moments: pd.Series | None,
    ) -> "Findings":
        judged = survey.tail, *judge(tail, survey.tail)
        if law is not None:
            curve = law.curve(tail.beta)
            return cls(*judged, curve, curve.log10_onset(tail.beta), exact_answers(law))
        survey = survey.vetted(OUTWARD[side](values[:, 0]))
        beta = survey.tail.beta if survey.tail.resolved else tail.beta
        answers = measured_answers(values, side, survey, moments, beta == 0 or math.isnan(beta))
        return cls(*judged, survey.curve, survey.log10_onset, answers)

    def row(self) -> dict[str, Any]:
        return {
            "probe": self.probe.beta,
            "probe_se": self.probe.se,
            "log10_onset": self.log10_onset,
            "verdict": self.verdict,
            **asdict(self.answers),
            "verdict_reason": self.verdict_reason,
        }
