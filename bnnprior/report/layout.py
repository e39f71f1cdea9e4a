"""A report's tables and paragraphs, laid out for a terminal or a notebook."""

import html
import math
import textwrap
from collections.abc import Mapping

import numpy as np
import pandas as pd

_WIDTH = 88


def printable(text: str) -> str:
    """Control characters spelt out, so that a name cannot steer the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _number(value: float) -> str:
    return "-" if np.isnan(value) else "0" if value == 0 else f"{value:#.3g}".rstrip(".")


def _chance(value: float) -> str:
    return "-" if np.isnan(value) else f"{value:.2g}"


def power_of_ten(exponent: float) -> str:
    """A probability from its log₁₀, which is good to two figures at best."""
    if math.isnan(exponent):
        return "-"
    return "0.1" if exponent > -1.5 else f"1e{round(float(f'{exponent:.2g}'))}"


def _blocks(table: pd.DataFrame) -> list[pd.DataFrame]:
    """The table of β, and for a model the table of practical answers."""
    names = table.index.map(printable)
    betas = pd.DataFrame({"site": names}, index=table.index)
    if "theory" in table:
        betas["theory"], betas["status"] = table["theory"].map(_number), table["status"]
        betas["probe"], betas["verdict"] = table["probe"].map(_number), table["verdict"]
    betas["visible"] = [">100" if slope > 100 else _number(slope) for slope in table["visible"]]
    betas["fitted"] = table["fitted"].map(_number)
    betas["95% range"] = [
        "-" if np.isnan(low) else f"{_number(low)} to {_number(high)}"
        for low, high in zip(table["fitted_low"], table["fitted_high"], strict=True)
    ]
    if "theory" not in table:
        return [betas]
    answers = {
        "site": names,
        "kurtosis": table["kurtosis"].map(_number),
        "beyond 10 sd": table["p_beyond_10_sd"].map(_chance),
        "1 in a million": table["one_in_a_million"].map(_number),
        "exactly 0": table["p_zero"].map(_chance),
        "onset": table["log10_onset"].map(power_of_ten),
    }
    return [betas, pd.DataFrame(answers, index=table.index)]


def as_text(title: str, table: pd.DataFrame, sections: Mapping[str, list[str]]) -> str:
    lines = [textwrap.fill(title, _WIDTH)]
    for cells in _blocks(table):
        rows = [list(cells.columns), *cells.to_numpy().tolist()]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines += ["", *("   ".join(map(str.ljust, row, widths)).rstrip() for row in rows)]
    for heading, items in sections.items():
        lines += ["", heading]
        lines += [
            textwrap.fill(i, _WIDTH, initial_indent="  ", subsequent_indent="    ") for i in items
        ]
    return "\n".join(lines)


def as_html(title: str, table: pd.DataFrame, sections: Mapping[str, list[str]]) -> str:
    parts = [f"<p><b>{html.escape(title)}</b></p>"]
    parts += [cells.to_html(index=False, border=0) for cells in _blocks(table)]
    for heading, items in sections.items():
        listed = "".join(f"<li>{html.escape(item)}</li>" for item in items)
        parts.append(f"<p><b>{heading}</b></p><ul>{listed}</ul>")
    # These classes keep a notebook's MathJax away from dollar signs in names.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
