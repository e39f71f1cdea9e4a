"""The units by depth, over all inputs and in their own units of measure."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bnnprior.analysis.advice.layers import USUAL_SCALES
from bnnprior.render.plots.series import (
    BESIDE,
    GREY,
    add_key,
    as_label,
    axes_for,
    key_entry,
    label_ticks,
    series_of,
    surveys_of,
)

_SHARES = {"flat": "o-", "dead": "x--", "correlation": "s:"}


def plot_scales(result: Any, *, ax: Axes | None = None) -> Axes:
    """Each site's scale, and the size that one value in 1,000 passes. For a Report or a dict."""
    ax, key = axes_for(ax), list[Any]()
    for i, (label, colour, survey) in enumerate(surveys := surveys_of(result)):
        depth = _depths(len(survey.layers), i, len(surveys))
        for column, style, fill in [("scale", "o-", colour), ("one_in_a_thousand", "^:", "none")]:
            values = survey.layers[column].where(lambda v: (v > 0) & (v < 1e300))
            ax.plot(depth, values, style, color=colour, markerfacecolor=fill)
        if label:
            key.append(key_entry(label, "-", color=colour, linewidth=4))
    colour = GREY if key else surveys[0][1]
    key.append(key_entry("scale", "-", marker="o", color=colour))
    key.append(key_entry("1 value in 1,000", ":", marker="^", mfc="none", color=colour))
    key.append(ax.axhspan(*USUAL_SCALES, color=GREY, alpha=0.1, linewidth=0, label="usual scales"))
    ax.set(yscale="log", ylabel="size of the units")
    return _by_depth(ax, surveys, key)


def plot_shares(result: Any, *, ax: Axes | None = None) -> Axes:
    """Each site's flat and dead shares, and its correlation. For a Report or a dict of them."""
    ax, key = axes_for(ax), list[Any]()
    for i, (label, colour, survey) in enumerate(surveys := surveys_of(result)):
        depth = _depths(len(survey.layers), i, len(surveys))
        for column, style in _SHARES.items():
            ax.plot(depth, survey.layers[column], style, color=colour, markersize=5)
        if label:
            key.append(key_entry(label, "-", color=colour, linewidth=4))
    colour = GREY if key else surveys[0][1]
    key += [key_entry(c, style[1:], marker=style[0], color=colour) for c, style in _SHARES.items()]
    ax.set(ylim=(min(ax.get_ylim()[0], -0.04), 1.04), ylabel="share, or correlation")
    return _by_depth(ax, surveys, key)


def _depths(sites: int, report: int, reports: int) -> np.ndarray:
    """Each report a little aside, so that equal values do not hide each other."""
    return np.arange(1, sites + 1) + 0.2 * (report - (reports - 1) / 2) / reports


def _by_depth(ax: Axes, surveys: list[Any], key: list[Any]) -> Axes:
    names = {tuple(survey.layers.index) for *_, survey in surveys}
    longest = max(names, key=len)
    if len(names) > 1:
        longest = tuple(range(1, len(longest) + 1))
        ax.set_xlabel("site, in each model's order")
    label_ticks(ax, [*map(as_label, longest)])
    add_key(ax, key, frameon=False, **BESIDE)
    return ax


def plot_sizes(result: Any, *, ax: Axes | None = None) -> Axes:
    """The chance that the last site passes each size. For a Report or a dict of them."""
    ax, reports = axes_for(ax), result if isinstance(result, Mapping) else {"": result}
    labels = set()
    for (label, colour, _), report in zip(surveys_of(reports), reports.values(), strict=True):
        site = series_of(report)[-1]
        curve, label = site.estimate.survival, label or site.label
        curve = curve[curve["probability"] <= 0.5]
        beta = f", β {'≥' if site.tail.status == 'bound' else '='} {site.tail.beta:.3g}"
        label += beta.replace("inf", "∞") * (site.tail.status != "unknown")
        ax.plot(curve["value"], curve["probability"], color=colour, label=label)
        labels.add(site.label)
    if any(np.size(line.get_xydata()) for line in ax.lines):
        ax.set(xscale="log", yscale="log")
    name = labels.pop() if len(labels) == 1 else "the last site"
    ax.set(xlabel=f"size of one element of {name}", ylabel="chance of passing it")
    add_key(ax, ax.lines)
    return ax
