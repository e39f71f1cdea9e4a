"""What the prior predicts: values beside the data, class probabilities, and whole functions."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import AsinhLocator, FixedLocator, Formatter

from bnnprior.analysis.survey.survey import Prediction
from bnnprior.arguments import check_choice
from bnnprior.render.plots.series import (
    GREY,
    add_key,
    as_label,
    axes_for,
    key_entry,
    start_at_zero,
    surveys_of,
)

_BINS, _SHOWN = 60, [0.01, 0.99]
_UNLIKE = 20
_LARGEST_DRAWN = 1e100  # nearer the end of the floats, an axis overflows
_OFF_THE_LINE = "The data's inputs lie off this line, so even a good fit can miss the dots."


def plot_predictive(result: Any, *, site: str | None = None, ax: Axes | None = None) -> Axes:
    """The histogram of the values that the prior predicts, over the data's.

    Args:
        result: A Report, or a dict of them.
        site: An observed site, by default the first that holds numbers.
    """
    site, found = _predictions(result, site, classes=False)
    ax, data = axes_for(ax), found[0][2].data
    samples = [each.values[np.isfinite(each.values)] for *_, each in found]
    ranges = np.array([np.quantile(s, _SHOWN) for s in [*samples, data] if len(s)] or [np.zeros(2)])
    linear = _linear_width(widths := np.ptp(ranges, axis=1))
    ends = ranges.min(), max(ranges.max(), ranges.min() + (widths.max() == 0))
    edges = _edges(*ends, linear, found[0][2].is_discrete)
    per = (
        np.diff(edges) if linear else 1
    )  # shares of unequal bins would make one peak look like two
    if len(data):
        shares = np.histogram(data, edges)[0] / len(data) / per
        ax.stairs(shares, edges, fill=True, color=GREY, alpha=0.35, label="data")
    for (label, colour, each), sample in zip(found, samples, strict=True):
        shares = np.histogram(sample, edges)[0] / each.values.size / per
        ax.stairs(shares, edges, color=colour, linewidth=2, label=label or "prior")
    ax.set(xlabel=as_label(site), ylabel="share of the values", xlim=edges[[0, -1]])
    if linear:
        ax.set(xlabel=f"{as_label(site)} (logarithmic away from 0)", ylabel="density", yscale="log")
        ax.set_xscale("asinh", linear_width=linear)
        _tick_decades(ax.xaxis, linear)
    add_key(ax, ax.patches, frameon=False)
    return ax


def _linear_width(widths: np.ndarray) -> float | None:
    """The width of an asinh axis's linear part, if the widest range would hide the narrowest."""
    narrowest = widths[widths > 0].min(initial=np.inf)
    return narrowest / 2 if widths.max() > _UNLIKE * narrowest else None


def _tick_decades(axis: Axis, linear: float) -> None:
    ticks = AsinhLocator(linear, numticks=7, subs=(1,)).tick_values(*axis.get_view_interval())
    axis.set_major_locator(FixedLocator([0, *(tick for tick in ticks if abs(tick) >= linear)]))
    axis.set_major_formatter(lambda tick, _: Formatter.fix_minus(f"{tick:g}"))


def _edges(low: float, high: float, linear: float | None, whole: bool) -> np.ndarray:
    if whole and not linear:
        step = np.ceil((high - low + 1) / _BINS)
        return np.arange(low - 0.5, high + 0.5 + step, step)
    edges = np.linspace(low, high, _BINS + 1)
    if linear:
        start, stop = np.arcsinh(edges[[0, -1]] / linear)
        edges = linear * np.sinh(np.linspace(start, stop, _BINS + 1))
    return np.unique([low - 0.5, *np.floor(edges) + 0.5]) if whole else edges


def plot_classes(result: Any, *, site: str | None = None, ax: Axes | None = None) -> Axes:
    """The probability of the likeliest class, over all draws and inputs.

    Args:
        result: A Report, or a dict of them.
        site: An observed site, by default the first that holds classes.
    """
    site, found = _predictions(result, site, classes=True)
    ax, edges = axes_for(ax), np.linspace(0, 1 + 1e-9, 41)
    for label, colour, each in found:
        shares = np.histogram(each.values, edges)[0] / each.values.size
        label = f"{label or 'prior'}, mean {each.values.mean():.3g}"
        ax.stairs(shares, edges, color=colour, linewidth=2, label=label)
    classes = found[0][2].classes
    ax.axvline(1 / classes, color=GREY, linestyle=":", label=f"{classes} equal classes")
    ax.set(xlabel=f"probability of the likeliest class of {as_label(site)}", xlim=(0, 1.02))
    ax.set_ylabel("share of the predictions")
    start_at_zero(ax, "y")
    add_key(ax, [*ax.patches, ax.lines[0]])
    return ax


def _predictions(
    result: Any, site: str | None, classes: bool
) -> tuple[str, list[tuple[str, Any, Prediction]]]:
    found: list[tuple[str, Any, Prediction]] = []
    name = ""
    for label, colour, survey in surveys_of(result):
        fitting = {n: p for n, p in survey.predictions.items() if bool(p.classes) == classes}
        if found and not isinstance(result, Mapping) and name not in fitting:
            continue  # the posterior lacks a site that this outcome needs
        if not fitting:
            kind, other = ("classes", "predictive") if classes else ("numbers", "classes")
            raise ValueError(
                f"This plot needs a model with an observed site of {kind}. Give the model a "
                f"likelihood, or try plot_{other}."
            )
        check_choice("observed site", name := site or next(iter(fitting)), fitting)
        found.append((label, colour, fitting[name]))
    return name, found


def plot_functions(result: Any, *, ax: Axes | None = None) -> Axes:
    """Functions drawn from the prior, along the line on which the inputs vary most.

    The dots are the data, at their positions along that line. `result` is a Report or a dict.
    """
    lines = [(label, colour, s.line) for label, colour, s in surveys_of(result) if s.line]
    if not lines:
        raise ValueError(
            "This plot needs a check on 10 or more inputs of floats, without fit_args, by a model "
            "that also runs on other inputs."
        )
    ax, first, key = axes_for(ax), lines[0][2], list[Any]()
    for label, colour, line in lines:
        shown = line.values[:: max(min(len(lines), len(line.values) // 5), 1)]  # from all chains
        shown = np.where(np.abs(shown) < _LARGEST_DRAWN, shown, np.nan)
        ax.plot(line.positions, shown.T, color=colour, linewidth=1, alpha=0.6)
        key.append(key_entry(label or "draws of the prior", "-", color=colour))
    if first.data is not None:
        ax.plot(first.inputs, first.data, ".", color="black", markersize=3, alpha=0.5)
        key.append(key_entry("data", marker=".", color="black"))
        if not first.is_the_input:
            ax.set_title(_OFF_THE_LINE, fontsize="small", color=GREY)
    else:
        ends = first.inputs.min(), first.inputs.max()
        key.append(
            ax.axvspan(*ends, color=GREY, alpha=0.1, linewidth=0, label="range of the inputs")
        )
    place = "input" if first.is_the_input else "position along the inputs' first principal axis"
    ax.set(xlabel=place, ylabel=as_label(first.label))
    ax.margins(x=0)
    drawn = [line.values for *_, line in lines]
    if first.data is not None:
        drawn.append(first.data)
    widths = np.array([np.ptp(np.where(np.abs(each) < _LARGEST_DRAWN, each, 0)) for each in drawn])
    if linear := _linear_width(widths / 4):
        ax.set_yscale("asinh", linear_width=linear)
        ax.set_ylabel(f"{as_label(first.label)}\n(logarithmic away from 0)")
        _tick_decades(ax.yaxis, linear)
    add_key(ax, key, framealpha=0.85, loc="upper left")
    return ax
