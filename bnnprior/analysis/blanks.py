"""A report without the figures that draws of the prior cannot give.

Draws follow no factor of the prior, and a faulty sampler does not follow its own density. What they
say then is of another model than the one that is fitted.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from bnnprior.analysis.results import Answers, PosteriorReport, SiteResult
from bnnprior.analysis.survey.subject import Subject
from bnnprior.analysis.survey.survey import Survey
from bnnprior.estimators.estimate import TailEstimate
from bnnprior.findings import Finding
from bnnprior.inference_data import storable_name
from bnnprior.priors.tail import Tail
from bnnprior.tails.measurement import TailProbe


def reasons_in(subject: Subject) -> dict[str, Finding]:
    """For each site that is affected, why it has no figure."""
    nodes = {name: site.node for name, site in subject.graph.sites.items()}
    nodes |= {name: units.node for name, units in subject.units.items()}
    nodes |= {outcome.name: outcome.drawn for outcome in subject.outcomes}
    reasons = {name: subject.misdrawn(node) for name, node in nodes.items()}
    return {name: reason for name, reason in reasons.items() if reason}


def blank_result(result: SiteResult, reason: Finding) -> SiteResult:
    estimate = TailEstimate(side=result.estimate.side, method=result.estimate.method)
    probe = TailProbe.unresolved(str(Finding("no_figure", cause=reason)))
    return SiteResult(Tail.unknown(str(reason)), probe, estimate, Answers())


def blank_survey(survey: Survey, sites: Collection[str]) -> Survey:
    if not sites:
        return survey
    return replace(
        survey,
        layers=_blank(survey.layers, sites, survey.layers.columns),
        predictive=_blank(survey.predictive, sites, survey.predictive.columns),
        statistics=survey.statistics[~survey.statistics.index.isin(sites, level="site")],
        predictions={n: each for n, each in survey.predictions.items() if n not in sites},
    )


def blank_posterior(report: PosteriorReport, reasons: Mapping[str, Finding]) -> PosteriorReport:
    """The report with its own figures, but without those that set it beside the prior."""
    if not reasons:
        return report
    sites = {
        name: replace(each, before=blank_result(each, reasons[name])) if name in reasons else each
        for name, each in report.sites.items()
    }
    of_prior = [c for c in report.fit.movement if c.startswith("prior_") or c == "moved"]
    problems = [
        each
        for each in report.fit.problems
        if each.site not in reasons or each.code not in ("conflict", "untouched")
    ]
    movement = _blank(report.fit.movement, reasons, of_prior)
    return replace(
        report, sites=sites, fit=replace(report.fit, movement=movement, problems=problems)
    )


def blank_groups(groups: Mapping[str, xr.Dataset], sites: Collection[str]) -> dict[str, xr.Dataset]:
    names, kept = [*sites, *map(storable_name, sites)], dict(groups)
    for group in kept.keys() & {"prior", "prior_predictive"} if sites else ():
        kept[group] = kept[group].drop_vars(names, errors="ignore")
    return {name: each for name, each in kept.items() if each.data_vars}


def _blank(table: pd.DataFrame, sites: Collection[str], columns: Collection[str]) -> pd.DataFrame:
    if table.empty:
        return table
    table = table.copy()
    table.loc[table.index.get_level_values("site").isin(list(sites)), list(columns)] = np.nan
    return table
