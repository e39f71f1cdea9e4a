"""A report as one HTML file that needs nothing else."""

import base64
from collections.abc import Mapping, Sequence
from html import escape
from importlib.metadata import version

import pandas as pd

from bnnprior.report import layout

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
figure { margin: 0 } img { width: 100% } figcaption { font-size: .9rem; color: #555 }
pre { background: #f4f4f4; padding: .8rem; white-space: pre-wrap }
</style>"""
_CAPTIONS = {
    "slopes": "The tail's slope, from the draws out to its limit β. Lower is heavier.",
    "weibull": "The Weibull plot. A tail with parameter β tends to a line of slope β.",
    "depth": "β site by site, by each method.",
    "densities": "The densities, beside a Gaussian's.",
    "survival": "The chance of a value beyond t standard deviations.",
    "moments": "The moments grow like k to the power θ = 1/β.",
    "threshold": "The fit against its threshold. A level stretch is one to trust.",
    "posterior": "β before and after the data.",
}


def page(
    findings: Mapping[str, pd.DataFrame | None],
    sections: Sequence[layout.Section],
    figures: Mapping[str, bytes],
    recipe: str,
) -> str:
    """`findings` has each group's table, and `figures` each plot as a PNG image."""
    parts = [_HEAD, f"<title>{escape(sections[0].title)}</title></head><body>"]
    parts.append("<h1>The tails of a network</h1>")
    for group, table in findings.items():
        if table is not None and "verdict" in table:
            items = (f"<li>{_in_words(str(site), row)}</li>" for site, row in table.iterrows())
            parts.append(f"<h2>{group}</h2><ul>{''.join(items)}</ul>")
    parts += ["<h2>The numbers</h2>", *map(layout.as_html, sections)]
    parts.append('<h2>Figures</h2><div class="figures">')
    for name, image in figures.items():
        source, caption = base64.b64encode(image).decode(), escape(_CAPTIONS[name])
        parts.append(
            f'<figure><img src="data:image/png;base64,{source}" alt="{caption}">'
            f"<figcaption>{caption}</figcaption></figure>"
        )
    versions = ", ".join(f"{name} {version(name)}" for name in ("bnnprior", "numpyro", "jax"))
    parts.append(f"</div><h2>To reproduce it</h2><p>With {escape(versions)}:</p>")
    return "\n".join([*parts, f"<pre>{escape(recipe)}</pre></body></html>"])


def _in_words(site: str, row: pd.Series) -> str:
    beta = row["probe"]
    measured = "" if pd.isna(beta) else f"Its tail is {_heaviness(beta)} (β = {beta:.3g}). "
    text = escape(measured + row["verdict_reason"])
    return f"<code>{escape(layout.printable(site))}</code>: <b>{row['verdict']}</b>. {text}"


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
