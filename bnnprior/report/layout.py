"""A report's tables and paragraphs, laid out for a terminal or a notebook."""

import html
import textwrap
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from bnnprior.curve import power_of_ten

_WIDTH = 88


class Section(NamedTuple):
    title: str
    tables: list[pd.DataFrame]  # of text
    paragraphs: Mapping[str, list[str]]  # by heading


def printable(text: str) -> str:
    """Control characters spelt out, so that a name cannot steer the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def number(value: float) -> str:
    return "-" if np.isnan(value) else "0" if value == 0 else f"{value:#.3g}".rstrip(".")


def interval(low: float, high: float) -> str:
    return "-" if np.isnan(low) else f"{number(low)} to {number(high)}"


def _chance(value: float) -> str:
    return "-" if np.isnan(value) else f"{value:.2g}"


def blocks(table: pd.DataFrame) -> list[pd.DataFrame]:
    """The table of β, and for a model the table of practical answers."""
    names = table.index.map(printable)
    betas = pd.DataFrame({"site": names}, index=table.index)
    if "theory" in table:
        betas["theory"], betas["status"] = table["theory"].map(number), table["status"]
        betas["probe"], betas["verdict"] = table["probe"].map(number), table["verdict"]
    betas["visible"] = [">100" if slope > 100 else number(slope) for slope in table["visible"]]
    betas["fitted"] = table["fitted"].map(number)
    betas["95% range"] = [*map(interval, table["fitted_low"], table["fitted_high"])]
    if "theory" not in table:
        return [betas]
    answers = {
        "site": names,
        "kurtosis": table["kurtosis"].map(number),
        "beyond 10 sd": table["p_beyond_10_sd"].map(_chance),
        "1 in a million": table["one_in_a_million"].map(number),
        "exactly 0": table["p_zero"].map(_chance),
        "onset": table["log10_onset"].map(power_of_ten),
    }
    return [betas, pd.DataFrame(answers, index=table.index)]


def as_text(section: Section) -> str:
    lines = [textwrap.fill(section.title, _WIDTH)]
    for cells in section.tables:
        rows = [list(cells.columns), *cells.to_numpy().tolist()]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines += ["", *("   ".join(map(str.ljust, row, widths)).rstrip() for row in rows)]
    for heading, items in section.paragraphs.items():
        lines += ["", heading] * bool(items)
        lines += [
            textwrap.fill(i, _WIDTH, initial_indent="  ", subsequent_indent="    ") for i in items
        ]
    return "\n".join(lines)


def as_html(section: Section) -> str:
    parts = [f"<p><b>{html.escape(section.title)}</b></p>"]
    parts += [cells.to_html(index=False, border=0) for cells in section.tables]
    for heading, items in section.paragraphs.items():
        listed = "".join(f"<li>{html.escape(item)}</li>" for item in items)
        parts += [f"<p><b>{heading}</b></p><ul>{listed}</ul>"] * bool(items)
    # These classes keep a notebook's MathJax away from dollar signs in names.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
