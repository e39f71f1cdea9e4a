"""A unit's posterior draws beside as many effective draws of its prior."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from bnnprior.curve import TailCurve
from bnnprior.estimators.estimate import MIN_DRAWS, Estimator, TailEstimate
from bnnprior.priors.tail import Tail
from bnnprior.probe.result import TailProbe
from bnnprior.report.mixing import Mixing
from bnnprior.report.verdict import judge

VISIBLE_PROBABILITY = 0.01  # a thousand effective draws reach no further


@dataclass(frozen=True)
class Summary:
    """Of one unit's draws, measured from their median."""

    estimate: TailEstimate
    median: float
    sd: float
    kurtosis: float = math.nan

    @classmethod
    def of(cls, values: np.ndarray, estimator: Estimator, refusal: str = "") -> "Summary":
        finite = np.isfinite(values).all()
        median = float(np.median(values))
        estimator = replace(
            estimator, centre=median if finite else 0.0, visible_probability=VISIBLE_PROBABILITY
        )
        scale = np.abs(values).max() or 1  # powers of heavy-tailed values overflow
        sd = float(scale * np.std(values / scale)) if finite else math.nan
        if refusal or len(values) < MIN_DRAWS:
            warnings = (refusal,) if refusal else ()
            refused = TailEstimate(
                draws=len(values),
                centre=float(estimator.centre),
                warnings=warnings,
                side=estimator.side,
                visible_probability=VISIBLE_PROBABILITY,
            )
            return cls(refused, median, sd)
        varies = sd > 1e-9 * scale
        kurtosis = stats.kurtosis(values / scale, fisher=False) if varies else math.nan
        return cls(estimator(values[:, None]), median, sd, float(kurtosis))

    def row(self, prefix: str = "") -> dict[str, float]:
        low, high = self.estimate.interval
        row = {"median": self.median, "sd": self.sd, "kurtosis": self.kurtosis}
        row |= {"visible": self.estimate.visible_beta, "fitted": self.estimate.beta}
        row |= {"fitted_low": low, "fitted_high": high}
        return {prefix + column: value for column, value in row.items()}


@dataclass(frozen=True)
class Comparison:
    tail: Tail
    probe: TailProbe
    mixing: Mixing
    posterior: Summary
    prior: Summary

    def row(self, divergences: float) -> dict[str, Any]:
        verdict, why = judge(self.tail, self.probe)
        return {
            "theory": self.tail.beta,
            "status": self.tail.status,
            "probe": self.probe.beta,
            "probe_se": self.probe.se,
            "verdict": verdict,
            **self.posterior.row(),
            **self.prior.row("prior_"),
            "rhat": self.mixing.rhat,
            "ess": self.mixing.ess,
            "effective_exceedances": self.mixing.effective_exceedances,
            "draws_needed": self.mixing.draws_needed,
            "divergences": divergences,
            "verdict_reason": why,
            "warnings": " ".join(self.posterior.estimate.warnings),
            "theory_reason": self.tail.reason,
        }


@dataclass(frozen=True)
class PosteriorReport:
    """The posterior's half of a report. The plot functions take it as they take a `Report`.

    Attributes:
        divergences: NaN where the draws came without the sampler's record.
    """

    title: str
    sites: dict[str, Comparison]
    divergences: float
    is_guide: bool
    curves: dict[str, TailCurve] = field(default_factory=dict)

    @property
    def tails(self) -> dict[str, Tail]:
        return {site: each.tail for site, each in self.sites.items()}

    @property
    def probes(self) -> dict[str, TailProbe]:
        return {site: each.probe for site, each in self.sites.items()}

    @property
    def estimates(self) -> dict[str, TailEstimate]:
        return {site: each.posterior.estimate for site, each in self.sites.items()}

    @property
    def prior_estimates(self) -> dict[str, TailEstimate]:
        """From as many draws as the posterior's are worth."""
        return {site: each.prior.estimate for site, each in self.sites.items()}

    @property
    def table(self) -> pd.DataFrame:
        rows = [each.row(self.divergences) for each in self.sites.values()]
        return pd.DataFrame(rows, pd.Index(list(self.sites), name="site"))
