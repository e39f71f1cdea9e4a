"""A report's tables and paragraphs, laid out for a terminal, a notebook or a page."""

import base64
import textwrap
from collections.abc import Mapping, Sequence
from html import escape
from importlib.metadata import version
from typing import NamedTuple

import numpy as np
import pandas as pd

from bnnprior.curve import power_of_ten

_WIDTH = 88
NO_APPROVAL = (
    "A verdict says whether the probe bears out the theory, not whether the prior is good."
)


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


def blocks(table: pd.DataFrame, layers: pd.DataFrame | None = None) -> list[pd.DataFrame]:
    """The table of β, and for a model those of practical answers and of any power laws."""
    names = table.index.map(printable)
    betas = pd.DataFrame({"site": names}, index=table.index)
    if "theory" in table:
        betas["theory"], betas["status"] = table["theory"].map(number), table["status"]
        betas["probe"], betas["verdict"] = table["probe"].map(number), table["verdict"]
    betas["visible"] = [">100" if slope > 100 else number(slope) for slope in table["visible"]]
    betas["Gaussian's"] = table["visible_gaussian"].map(number)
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
    tables, power_laws = [betas, pd.DataFrame(answers, index=table.index)], powerlike(table)
    if power_laws.any():
        sizes = pd.DataFrame(layers).reindex(table.index, columns=["scale", "one_in_a_thousand"])
        powers = {
            "power law": names,
            "tail index": table["tail_index"].map(number),
            "probed": table["probe_index"].map(number),
            "visible": table["visible_index"].map(number),
            "scale": sizes["scale"].map(number),
            "1 in 1,000": sizes["one_in_a_thousand"].map(number),
        }
        tables.append(pd.DataFrame(powers, index=table.index)[power_laws])
    return tables


def powerlike(table: pd.DataFrame) -> pd.Series:
    return table["probe"].fillna(table["theory"]) == 0


def as_text(section: Section, width: int = _WIDTH) -> str:
    blocks = [textwrap.fill(section.title, width)] if section.title else []
    for cells in section.tables:
        rows = [list(cells.columns), *cells.to_numpy().tolist()]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        blocks.append("\n".join("   ".join(map(str.ljust, row, widths)).rstrip() for row in rows))
    wrapper = textwrap.TextWrapper(width, "  ", "    ", break_on_hyphens=False)
    for heading, items in section.paragraphs.items():
        if items:
            blocks.append("\n".join([heading, *map(wrapper.fill, items)]))
    return "\n\n".join(blocks)


def _as_list(items: list[str]) -> str:
    """Items that begin with their number go in an ordered list, which shows it itself."""
    numbered = [
        item.removeprefix(f"{i}. ") for i, item in enumerate(items, 1) if item.startswith(f"{i}. ")
    ]
    lists = {"ol": numbered, "ul": items[len(numbered) :]}
    return "".join(
        f"<{tag}>{''.join(f'<li>{escape(item)}</li>' for item in listed)}</{tag}>"
        for tag, listed in lists.items()
        if listed
    )


def as_html(section: Section) -> str:
    parts = [f"<p><b>{escape(section.title)}</b></p>"]
    parts += [cells.to_html(index=False, border=0) for cells in section.tables]
    for heading, items in section.paragraphs.items():
        if items:
            parts.append(f"<p><b>{escape(heading)}</b></p>{_as_list(items)}")
    # These classes keep a notebook's MathJax away from dollar signs in names.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


# No script can run and nothing can be fetched, whatever a name holds.
_HEAD = """<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
body { font: 16px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 62rem;
  margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.6rem } h2 { font-size: 1.25rem; margin-top: 2rem }
table { display: block; overflow-x: auto; border-collapse: collapse; margin: 1rem 0;
  font-variant-numeric: tabular-nums }
th, td { text-align: left; white-space: pre; padding: .2rem 1.2rem .2rem 0;
  border-bottom: 1px solid #ddd }
.figures { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(26rem, 100%), 1fr));
  gap: 1.5rem }
figure { margin: 0 } figure:only-child { grid-column: 1 / -1 }
img { width: 100% } figcaption { font-size: .9rem; color: #555 }
pre { background: #f4f4f4; padding: .8rem; white-space: pre-wrap }
</style>"""
_CAPTIONS = {
    "predictive": "What the prior predicts, beside any data. A sane prior is somewhat wider.",
    "classes": "How sure each draw of the prior is of its likeliest class.",
    "functions": "Functions drawn from the prior, along a line through the inputs.",
    "scales": "The size of the units by depth. Within the band they neither explode nor vanish.",
    "shares": "How much of each layer is flat or dead, and how alike two inputs look to it.",
    "tail_shares": "The weights that make the tail. The longest bar is the prior to lighten first.",
    "comparison": "The priors side by side, on the same unstandardised axes.",
    "slopes": "The tail's slope, from the draws out to its limit β. Lower is heavier.",
    "weibull": "The Weibull plot. A tail with parameter β tends to a line of slope β.",
    "depth": "β site by site, by each method.",
    "densities": "The densities, beside a Gaussian's.",
    "survival": "The chance of a value beyond t standard deviations.",
    "moments": "The moments grow like k to the power θ = 1/β.",
    "threshold": "The fit against its threshold. A level stretch is one to trust.",
    "posterior": "β before and after the data.",
    "predicted": "What the fit predicts for each row, against what was observed.",
    "calibration": "Whether the fit is as sure as it should be.",
    "learned": "The β of each layer's weights, before the data and after.",
    "movement": "How much a unit varies from draw to draw, before the data and after.",
    "kurtosis": "How heavy a unit's near tail is, before the data and after.",
}
_WITH_A_FIT = {
    "predictive": "What the prior and the posterior predict, beside any data.",
    "classes": "How sure each draw is of its likeliest class, before the data and after.",
    "functions": "Functions from the prior and the posterior, along a line through the inputs.",
}
_OF_PRIOR = "tail_shares slopes weibull depth densities survival moments threshold".split()


def page(
    opening: Sequence[Section],
    findings: Mapping[str, pd.DataFrame | None],
    sections: Sequence[Section],
    figures: Mapping[str, bytes],
    recipe: str,
) -> str:
    """`findings` has each group's table of tails, and `figures` each plot as a PNG image."""
    parts = [_HEAD, f"<title>{escape([*opening, *sections][0].title)}</title></head><body>"]
    heading, captions = "What this prior does" if opening else "The tails of a network", _CAPTIONS
    if "posterior" in figures:
        heading += ", and what the data did"
        captions = captions | _WITH_A_FIT | {n: f"The prior. {captions[n]}" for n in _OF_PRIOR}
    parts.append(f"<h1>{heading}</h1>")
    parts += [*map(as_html, opening), '<h2>Figures</h2><div class="figures">']
    for name, image in figures.items():
        source, caption = base64.b64encode(image).decode(), escape(captions[name])
        parts.append(
            f'<figure><img src="data:image/png;base64,{source}" alt="{caption}">'
            f"<figcaption>{caption}</figcaption></figure>"
        )
    parts += ["</div><h2>The numbers</h2>", *map(as_html, sections)]
    for group, table in findings.items():
        if table is not None and "verdict" in table:
            items = (f"<li>{_in_words(str(site), row)}</li>" for site, row in table.iterrows())
            parts.append(
                f"<h2>{group}: its tails</h2><p>{NO_APPROVAL}</p><ul>{''.join(items)}</ul>"
            )
    versions = ", ".join(f"{name} {version(name)}" for name in ("bnnprior", "numpyro", "jax"))
    parts.append(f"<h2>To reproduce it</h2><p>With {escape(versions)}:</p>")
    return "\n".join([*parts, f"<pre>{escape(recipe)}</pre></body></html>"])


def _in_words(site: str, row: pd.Series) -> str:
    beta = row["probe"]
    measured = "" if pd.isna(beta) else f"Its tail is {_heaviness(beta)} (β = {beta:.3g}). "
    text = escape(measured + row["verdict_reason"])
    return f"<code>{escape(printable(site))}</code>: <b>{row['verdict']}</b>. {text}"


def _heaviness(beta: float) -> str:
    upper_limits = {
        0: "heavier than every Weibull tail, as a power law is",
        0.97: "heavier than a Laplace law's",
        1.03: "as heavy as a Laplace law's",
        1.94: "between a Laplace law's and a Gaussian's",
        2.06: "as light as a Gaussian's",
    }
    return next(
        (w for most, w in upper_limits.items() if beta <= most), "lighter than a Gaussian's"
    )
