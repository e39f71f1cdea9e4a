"""A report in words, for a terminal or a notebook."""

import html
import textwrap
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from bnnprior.arguments import TAIL_EVENTS
from bnnprior.estimators.estimate import TailEstimate

_WIDTH = 88
_CLEAR_GAP = 1.25


def paragraphs(
    table: pd.DataFrame, estimates: Mapping[str, TailEstimate], notes: Sequence[str]
) -> dict[str, list[str]]:
    """What goes under the table, by heading."""
    sections = {
        "How to read it": _key(next(iter(estimates.values())), "theory" in table),
        "Why the draws look lighter than the theory": _lighter(table),
        "Why the draws look heavier than the theory": _heavier(table),
        "Warnings": _warnings(table, estimates),
        "Notes": [" ".join(notes)] if notes else [],
    }
    return {heading: items for heading, items in sections.items() if items}


def _key(estimate: TailEstimate, with_theory: bool) -> list[str]:
    theory = (
        "theory: the β that the far tail tends to. 'bound' means no heavier than this; inf is "
        "bounded and 0 a power law or the like."
    )
    return [
        f"β describes the tail: P({TAIL_EVENTS[estimate.side]}) falls like exp(-t^β). "
        "A Gaussian has 2, a Laplace law 1; smaller is heavier.",
        *([theory] if with_theory else []),
        f"visible: the slope that the draws show at probability {estimate.visible_probability:g}. "
        "It is the tail that you meet in practice, not an estimate of β.",
        f"fitted: β extrapolated from the draws ({estimate.method}). Its 95% range covers "
        "sampling error only" + (", so it can miss a true theory." if with_theory else "."),
    ]


def _lighter(table: pd.DataFrame) -> list[str]:
    if "theory" not in table:
        return []
    limit = _CLEAR_GAP * table["theory"]
    lighter = (table["fitted_low"] > limit) | (table["visible"] > limit)
    return _about(
        table[lighter & (table["status"] == "exact") & table["fitted"].notna()],
        "this is expected, and no evidence against the theory. A unit adds up many terms, and "
        "such a sum stays close to a Gaussian until a single term takes over. The wider the "
        "network, the further out that happens, often beyond anything that draws reach. Both "
        "numbers are true: the draws give the near tail, the theory its limit.",
    )


def _heavier(table: pd.DataFrame) -> list[str]:
    if "theory" not in table:
        return []
    return _about(
        table[_CLEAR_GAP * table["fitted_high"] < table["theory"]],
        "the draws may not yet reach what lightens the tail, such as the range where tanh "
        "saturates. If you registered a prior's tail yourself, check its β too.",
    )


def _about(rows: pd.DataFrame, remark: str) -> list[str]:
    return [f"{_listed(list(rows.index))}: {remark}"] if len(rows) else []


def _warnings(table: pd.DataFrame, estimates: Mapping[str, TailEstimate]) -> list[str]:
    sites_by_warning = defaultdict(list)
    for site, row in table.iterrows():
        if row.get("status") == "unknown":
            sites_by_warning[f"The theory is unknown: {row['theory_reason']}."].append(site)
        for warning in estimates[site].warnings:
            sites_by_warning[warning].append(site)
    return [f"{_listed(sites)}: {warning}" for warning, sites in sites_by_warning.items()]


def _listed(sites: Sequence[str]) -> str:
    return ", ".join(map(_printable, sites))


def _printable(text: str) -> str:
    """Control characters spelt out, so that a name cannot steer the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _number(value: float) -> str:
    return "-" if np.isnan(value) else "0" if value == 0 else f"{value:#.3g}".rstrip(".")


def _cells(table: pd.DataFrame) -> pd.DataFrame:
    cells = pd.DataFrame({"site": table.index.map(_printable)}, index=table.index)
    if "theory" in table:
        cells["theory"], cells["status"] = table["theory"].map(_number), table["status"]
    cells["visible"] = [">100" if slope > 100 else _number(slope) for slope in table["visible"]]
    cells["fitted"] = table["fitted"].map(_number)
    cells["95% range"] = [
        "-" if np.isnan(low) else f"{_number(low)} to {_number(high)}"
        for low, high in zip(table["fitted_low"], table["fitted_high"], strict=True)
    ]
    return cells


def as_text(title: str, table: pd.DataFrame, sections: Mapping[str, list[str]]) -> str:
    cells = _cells(table)
    rows = [list(cells.columns), *cells.to_numpy().tolist()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [textwrap.fill(title, _WIDTH), ""]
    lines += ["   ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    for heading, items in sections.items():
        lines += ["", heading]
        lines += [
            textwrap.fill(i, _WIDTH, initial_indent="  ", subsequent_indent="    ") for i in items
        ]
    return "\n".join(lines)


def as_html(title: str, table: pd.DataFrame, sections: Mapping[str, list[str]]) -> str:
    parts = [f"<p><b>{html.escape(title)}</b></p>", _cells(table).to_html(index=False, border=0)]
    for heading, items in sections.items():
        listed = "".join(f"<li>{html.escape(item)}</li>" for item in items)
        parts.append(f"<p><b>{heading}</b></p><ul>{listed}</ul>")
    # These classes keep a notebook's MathJax away from dollar signs in names.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
