"""The posterior's tables and the words under them."""

import math

import pandas as pd

from bnnprior.report import text
from bnnprior.report.comparison import VISIBLE_PROBABILITY, PosteriorReport
from bnnprior.report.layout import Section, interval, number, printable


def section(posterior: PosteriorReport, prior: pd.DataFrame) -> Section:
    table = posterior.table
    names = table.index.map(printable)
    betas = {
        "site": names,
        "prior's theory": prior["theory"].map(number),
        "theory": table["theory"].map(number),
        "status": table["status"],
        "probe": table["probe"].map(number),
        "verdict": table["verdict"],
    }
    mixing = {
        "site": names,
        "R-hat": ["-" if math.isnan(rhat) else f"{rhat:.2f}" for rhat in table["rhat"]],
        "effective draws": table["ess"].map("{:,.0f}".format),
        "effective exceedances": table["effective_exceedances"].map("{:,.0f}".format),
        "divergences": [
            "-" if math.isnan(count) else f"{count:,}" for count in table["divergences"]
        ],
    }
    pairs = [
        {
            "site": "" if group == "posterior" else printable(site),
            "draws of": group,
            **{
                c: number(row[prefix + c])
                for c in ("median", "sd", "kurtosis", "visible", "fitted")
            },
            "95% range": interval(row[prefix + "fitted_low"], row[prefix + "fitted_high"]),
        }
        for site, row in table.iterrows()
        for group, prefix in [("prior", "prior_"), ("posterior", "")]
    ]
    paragraphs = {
        "Verdicts": text.verdicts(table),
        "How to read it": _key(posterior.is_guide),
        "Warnings": _divergences(posterior.divergences) + text.warnings(table, posterior.estimates),
    }
    tables = [
        pd.DataFrame(betas, table.index),
        pd.DataFrame(pairs),
        pd.DataFrame(mixing, table.index),
    ]
    return Section(posterior.title, tables, paragraphs)


def _key(is_guide: bool) -> list[str]:
    return [
        "theory and probe describe the guide. Its family sets its tail, whatever the prior and the "
        "true posterior have."
        if is_guide
        else "theory: a bounded likelihood cannot make a tail heavier, so the prior's β is a "
        "bound. probe: the posterior's own β, from its density and not from the draws.",
        "Each pair of rows is one unit at one input, measured from its median. The prior gets as "
        "many draws as the posterior's are worth, so both reach equally far. visible is the slope "
        f"at probability {VISIBLE_PROBABILITY:g}.",
    ]


def _divergences(count: float) -> list[str]:
    warning = (
        f"{count:,} transitions diverged, so the draws may miss part of the tail. Raise "
        "target_accept_prob, and use GaussianReparam on any heavy prior."
    )
    return [warning] if count > 0 else []
