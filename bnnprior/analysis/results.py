"""`SiteResult`: all that a report says of one site, before the data or after."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bnnprior.analysis.advice.problems import Problem
from bnnprior.analysis.mixing import Mixing
from bnnprior.analysis.survey import forecasts
from bnnprior.analysis.survey.forecasts import Forecast
from bnnprior.analysis.survey.held_out import HeldOut, Observed
from bnnprior.analysis.survey.survey import Survey
from bnnprior.curve import TailCurve
from bnnprior.estimators.estimate import TailEstimate
from bnnprior.findings import Finding
from bnnprior.priors.tail import Tail
from bnnprior.tails.claim import Claim
from bnnprior.tails.measurement import TailProbe

Verdict = Literal["agrees", "disagrees", "unresolved"]

_SHARE, _ERRORS = 0.05, 4  # a difference counts only beyond both


class Answers(NamedTuple):
    """The numbers that a modeller acts on; NaN where nothing gives one."""

    kurtosis: float = math.nan
    p_beyond_10_sd: float = math.nan
    one_in_a_million: float = math.nan
    p_zero: float = math.nan
    median: float = math.nan
    sd: float = math.nan
    tail_index: float = math.nan  # of a power law
    visible_index: float = math.nan


@dataclass(frozen=True)
class SiteResult:
    """Theory, probe and draws for one target.

    Attributes:
        curve: Its survival curve, exact or probed.
        mixing: What a posterior's draws are worth.
        before: Beside a posterior, the result from as many draws of the prior.
    """

    tail: Tail
    probe: TailProbe
    estimate: TailEstimate
    answers: Answers
    curve: TailCurve | None = None
    log10_onset: float = math.nan
    mixing: Mixing | None = None
    before: "SiteResult | None" = None

    @property
    def verdict(self) -> Verdict:
        return judge(self.tail, self.probe)[0]

    @property
    def verdict_reason(self) -> str:
        return str(self.why)

    @property
    def why(self) -> Finding:
        return judge(self.tail, self.probe)[1]

    @property
    def is_powerlike(self) -> bool:
        return (self.probe.beta if self.probe.resolved else self.tail.beta) == 0

    @property
    def probe_index(self) -> float:
        return self.curve.power_index if self.curve and self.is_powerlike else math.nan

    def row(self, columns: str, prefix: str = "") -> dict[str, Any]:
        """A table's row with these columns, which are given with spaces between them."""
        low, high = self.estimate.interval
        known = self.answers._asdict() | {
            "theory": self.tail.beta,
            "status": self.tail.status,
            "theory_reason": self.tail.reason,
            "probe": self.probe.beta,
            "probe_se": self.probe.se,
            "visible": self.estimate.visible_beta,
            "fitted": self.estimate.beta,
            "fitted_low": low,
            "fitted_high": high,
            "warnings": " ".join(self.estimate.warnings),
        }
        return {
            prefix + c: known[c]
            if c in known
            else getattr(self if hasattr(self, c) else self.mixing, c)
            for c in columns.split()
        }


@dataclass(frozen=True, eq=False)
class FitSurvey:
    """The posterior over all units and inputs.

    Attributes:
        survey: None if it could not be made, for the reason in `notes`.
        movement: A row for each kind of inputs and each site; it rests on `rows` inputs.
        mixing: R-hat and effective draws, of each site and each scalar latent site.
        other_model: Why the model may not be the one that was fitted.
        forecasts: By outcome, each row's prediction beside its data.
        learned: A row for each site whose prior has a latent β.
        predictions_mixed: The chains agree on the outputs, whatever they do on the rest.
    """

    survey: Survey | None = None
    movement: pd.DataFrame = field(default_factory=pd.DataFrame)
    rows: int = 0
    mixing: pd.DataFrame = field(default_factory=pd.DataFrame)
    problems: list[Problem] = field(default_factory=list)
    notes: tuple[Finding, ...] = ()
    held_out: HeldOut | None = None
    other_model: Finding | None = None
    forecasts: dict[str, Forecast] = field(default_factory=dict)
    learned: pd.DataFrame = field(default_factory=pd.DataFrame)
    predictions_mixed: bool = True

    def layers_beside(self, prior: Survey | None) -> pd.DataFrame:
        if self.survey is None or prior is None:
            return pd.DataFrame()
        return _beside(self.survey.layers, prior.layers).join(self.mixing)

    def predictive_beside(self, prior: Survey | None) -> pd.DataFrame:
        if self.survey is None or prior is None:
            return pd.DataFrame()
        return _beside(self.survey.predictive, prior.predictive).join(self.calibration)

    @property
    def calibration(self) -> pd.DataFrame:
        rows = [each.figures | {"judged_on": each.basis} for each in self.forecasts.values()]
        table = pd.DataFrame(rows, pd.Index(list(self.forecasts), name="site"))
        return table.reindex(columns=[*forecasts.COLUMNS, "judged_on"])


def _beside(own: pd.DataFrame, prior: pd.DataFrame) -> pd.DataFrame:
    return own.join(prior[own.columns].add_prefix("prior_"))


class Pointwise(NamedTuple):
    """The log likelihood of each training observation in each draw, by site."""

    group: xr.Dataset
    observed: Observed
    is_thinned: bool

    def values(self) -> np.ndarray:
        """As `(chain, draw, observation)`, without what a mask hides."""
        arrays = [self.group[site].to_numpy() for site in sorted(map(str, self.group))]
        values = np.concatenate([each.reshape(*each.shape[:2], -1) for each in arrays], -1)
        return values[..., values.any((0, 1))]


@dataclass(frozen=True)
class PosteriorReport:
    """The posterior's half of a report. The plot functions take it as they take a `Report`.

    Attributes:
        divergences: NaN where the draws came without the sampler's record.
        pointwise: What `loo` needs, or why the training data give none.
        latent_values: How many numbers were fitted.
    """

    title: str
    sites: dict[str, SiteResult]
    divergences: float
    is_guide: bool
    curves: dict[str, TailCurve] = field(default_factory=dict)
    fit: FitSurvey = field(default_factory=FitSurvey)
    is_tempered: bool = False
    pointwise: Pointwise | Finding | None = None
    latent_values: int = 0

    @property
    def survey(self) -> Survey | None:
        return self.fit.survey

    @property
    def tails(self) -> dict[str, Tail]:
        return {site: each.tail for site, each in self.sites.items()}

    @property
    def probes(self) -> dict[str, TailProbe]:
        return {site: each.probe for site, each in self.sites.items()}

    @property
    def estimates(self) -> dict[str, TailEstimate]:
        return {site: each.estimate for site, each in self.sites.items()}

    @property
    def prior_estimates(self) -> dict[str, TailEstimate]:
        """The prior's estimates from as many draws as the posterior's are worth, or else all."""
        return {site: each.before.estimate for site, each in self.sites.items() if each.before}

    @property
    def table(self) -> pd.DataFrame:
        of_draws = "median sd kurtosis visible fitted fitted_low fitted_high"
        rows = [
            each.row(f"theory status probe probe_se verdict {of_draws}")
            | (each.before.row(of_draws, "prior_") if each.before else {})
            | each.row("rhat ess effective_exceedances draws_needed")
            | {"divergences": self.divergences}
            | each.row("verdict_reason warnings theory_reason")
            for each in self.sites.values()
        ]
        return pd.DataFrame(rows, pd.Index(list(self.sites), name="site"))


def judge(tail: Tail, probe: TailProbe) -> tuple[Verdict, Finding]:
    """The theory's claim against the probe's. Draws have no vote."""
    theory = Claim.of(tail)
    if not _are_compatible(theory, probe):
        compared = "lighter" if probe.claim.at_most < theory.at_least else "heavier"
        if not probe.resolved:
            return "disagrees", Finding("verdict.other_limits", compared=compared, theory=tail.beta)
        return "disagrees", Finding(
            "verdict.other_beta", probe=probe.beta, compared=compared, theory=tail.beta
        )
    if not probe.resolved:
        return "unresolved", Finding("verdict.as_the_probe_says", reason=probe.reason)
    if tail.status == "unknown":
        return "unresolved", Finding("verdict.no_theory")
    if _are_compatible(Claim(tail.theta, tail.theta), probe):
        is_one_sided = tail.status == "bound" or (tail.rests_on_a_ray and probe.method == "growth")
        is_pinned = is_one_sided and tail.beta < math.inf
        return "agrees", Finding("verdict.pinned" if is_pinned else "verdict.measured")
    if theory.says_nothing:
        return "unresolved", Finding("verdict.empty_bound")
    return "agrees", Finding("verdict.lighter_than_the_bound")


def _are_compatible(theory: Claim, probe: TailProbe) -> bool:
    within_errors = probe.claim.widened(_ERRORS * probe.relative_error)
    return bool(theory.widened(_SHARE) & probe.claim or theory & within_errors)
