"""The words under a report's tables."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import pandas as pd

from bnnprior.analysis.results import SiteResult
from bnnprior.arguments import TAIL_EVENTS
from bnnprior.curve import power_of_ten
from bnnprior.estimators.estimate import TailEstimate
from bnnprior.render.layout import NO_APPROVAL, powerlike, printable
from bnnprior.tails.measurement import TailProbe

_CLEAR_GAP, _MOST_NAMED = 1.25, 6
_OF_POWER_LAWS = (
    "A power law falls like t^-α, and has moments only below its tail index α: under 2, no "
    "variance. The probe measures it far out, and the largest draws show the visible one."
)


def paragraphs(
    table: pd.DataFrame,
    estimates: Mapping[str, TailEstimate],
    notes: Sequence[str],
    results: Mapping[str, SiteResult],
) -> dict[str, list[str]]:
    """What goes under the table, by heading."""
    notes = [note for note in notes if not any(note in e.warnings for e in estimates.values())]
    key = _key(next(iter(estimates.values())), "theory" in table)
    if "theory" in table and powerlike(table).any():
        key = [*key, _OF_POWER_LAWS]
    return {
        "Verdicts": verdicts(results),
        "Warnings": warnings(table, estimates),
        "What makes the tail": _makers({site: result.probe for site, result in results.items()}),
        "How to read it": key,
        "Why the draws look lighter than the theory": _lighter(table),
        "Why the draws look heavier than the theory": _heavier(table),
        "Notes": [printable(" ".join(notes))] if notes else [],
    }


def verdicts(results: Mapping[str, SiteResult]) -> list[str]:
    """A line for the sites of each verdict, except for a plain agreement."""
    sites = defaultdict(list)
    for site, result in results.items():
        if result.verdict != "agrees" or result.why.code == "verdict.pinned":
            sites[result.verdict, result.verdict_reason].append(site)
    return [f"{_listed(names)}: {verdict}. {why}" for (verdict, why), names in sites.items()]


def _makers(probes: Mapping[str, TailProbe]) -> list[str]:
    """A sentence on the priors that make the tail of the last site that has shares."""
    for site, probe in reversed([*probes.items()]):
        if probe.shares.empty:
            continue
        largest = probe.shares.round(3).nlargest(_MOST_NAMED)
        others = len(probe.shares) - len(largest)
        rest = f" and {others} more" if others else ""
        if probe.beta == 0:
            return [
                f"{printable(site)}: the priors of {_listed([*largest.index])}{rest} give β = 0."
            ]
        parts = ", ".join(f"{printable(name)} {share:.2g}" for name, share in largest.items())
        return [
            f"{printable(site)}: 1/β is {probe.theta:.3g}, made of {parts}{rest}. Sites on equally "
            "heavy paths, such as a weight and its bias, divide one part: lighten them together."
        ]
    return []


def _key(estimate: TailEstimate, with_theory: bool) -> list[str]:
    theory = [
        "theory: the β that the far tail tends to. 'bound' means no heavier than this; inf is "
        "bounded and 0 a power law or the like.",
        f"probe: β measured far beyond any sample, without the theory. {NO_APPROVAL} The draws "
        "have no vote.",
    ]
    answers = [
        "kurtosis is 3 for a Gaussian, whose chance of going beyond 10 standard deviations is "
        f"{'1.5e-23' if estimate.side == 'both' else '7.6e-24'}. One draw in a million passes the "
        "next column's value. A dash means not known.",
        "onset: the probability beyond which the slope stays within 10% of β.",
    ]
    return [
        f"β describes the tail: P({TAIL_EVENTS[estimate.side]}) falls like exp(-t^β). "
        "A Gaussian has 2, a Laplace law 1; smaller is heavier.",
        *(theory if with_theory else []),
        f"visible: the slope that the draws show at probability {estimate.visible_probability:g}. "
        "It is the tail that you meet in practice, not an estimate of β: compare it with a "
        "Gaussian's, beside it.",
        f"fitted: β extrapolated from the draws ({estimate.method}). Its 95% range covers "
        "sampling error only" + (", so it can miss a true theory." if with_theory else "."),
        *(answers if with_theory else []),
    ]


def _lighter(table: pd.DataFrame) -> list[str]:
    if "theory" not in table:
        return []
    limit = _CLEAR_GAP * table["theory"]
    lighter = (table["fitted_low"] > limit) | (table["visible"] > limit)
    rows = table[lighter & (table["status"] == "exact") & table["fitted"].notna()]
    rows = rows[rows["verdict"] != "disagrees"]
    onsets = rows["log10_onset"].dropna()
    example = (
        f" The slope of {printable(onsets.idxmin())} nears β only beyond probability "
        f"{power_of_ten(onsets.min())}."
        if len(onsets)
        else ""
    )
    return _about(
        rows,
        "this is expected, and no evidence against the theory. A unit adds up many terms, and "
        "such a sum stays close to a Gaussian until a single term takes over. The wider the "
        "network, the further out that happens, often beyond anything that draws reach. Both "
        "numbers are true: the draws give the near tail, the theory its limit." + example,
    )


def _heavier(table: pd.DataFrame) -> list[str]:
    if "theory" not in table:
        return []
    return _about(
        table[_CLEAR_GAP * table["fitted_high"] < table["theory"]].query("verdict != 'disagrees'"),
        "the draws may not yet reach what lightens the tail, such as the range where tanh "
        "saturates. If you registered a prior's tail yourself, check its β too.",
    )


def _about(rows: pd.DataFrame, remark: str) -> list[str]:
    return [f"{_listed(list(rows.index))}: {remark}"] if len(rows) else []


def warnings(table: pd.DataFrame, estimates: Mapping[str, TailEstimate]) -> list[str]:
    sites_by_warning = defaultdict(list)
    for site, row in table.iterrows():
        if row.get("status") == "unknown":
            sites_by_warning[f"The theory is unknown: {row['theory_reason']}."].append(site)
        for warning in estimates[site].warnings if site in estimates else ():
            sites_by_warning[warning].append(site)
    return [f"{_listed(sites)}: {warning}" for warning, sites in sites_by_warning.items()]


def _listed(sites: Sequence[str]) -> str:
    return ", ".join(map(printable, sites))
