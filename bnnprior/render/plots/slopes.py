"""The Weibull plot, and its slope: along the tail, and as fitted above each threshold."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter, NullLocator

from bnnprior.arguments import TAIL_EVENTS
from bnnprior.estimators.estimate import TailEstimate
from bnnprior.render.plots.series import (
    CURVE_STYLES,
    DOTS,
    GREY,
    Result,
    Series,
    add_legend,
    axes_for,
    key_entry,
    series_of,
    source_key,
)

_LARGEST_SHOWN, _LARGEST_FITTED = 0.2, 0.01
_LEGEND_TOP = 1.3
_DECADES = [1, 2, 3, 4, 6, 9, 12]
_EXACT_STYLE: dict[str, Any] = {"linewidth": 5, "alpha": 0.22, "zorder": 1}


def plot_weibull(result: Result, *, ax: Axes | None = None) -> Axes:
    """log(−log P) against log t for each site: Figure 1 of Vladimirova, Arbel and Girard.

    The slope tends to β. Each dashed line has the theory's slope, and the height that best fits
    the draws beyond probability 0.01. If all sites are symmetric the right tail is shown, as in
    the paper. A site's exact law, if any, lies under the draws and goes on beyond them.
    """
    sites = [site for site in series_of(result) if len(site.estimate.survival)]
    ax = axes_for(ax)
    halved = all(site.estimate.side == "both" and site.estimate.symmetric for site in sites)
    lines, exact = [], False
    for site in sites:
        curve = site.estimate.survival
        probability = curve["probability"].to_numpy() / (2 if halved else 1)
        shown = probability <= _LARGEST_SHOWN
        x, y = np.log(curve["value"].to_numpy()[shown]), np.log(-np.log(probability[shown]))
        relation = "≥" if site.tail.status == "bound" else "="
        theory = "" if np.isnan(site.tail.beta) else f",  β {relation} {site.tail.beta:.3g}"
        lines += ax.plot(x, y, color=site.colour, label=site.label + theory.replace("inf", "∞"))
        # The ten largest values are too noisy to place a line.
        fitted = (probability[shown] <= _LARGEST_FITTED) & (np.arange(len(x)) >= 10)
        if site.has_theory_slope and fitted.any():
            height = np.mean(y[fitted] - site.tail.beta * x[fitted])
            ends = np.array([max(x.min(), (y.min() - height) / site.tail.beta), x.max()])
            ax.plot(ends, height + site.tail.beta * ends, "--", color=site.colour, linewidth=1)
    for site in sites:
        if site.curve is not None and site.curve.source == "exact":
            exact, depth = True, site.curve.depth + np.log(2) * halved
            y = np.linspace(*np.log(-np.log([_LARGEST_SHOWN, 10.0 ** -_DECADES[-1]])))
            x = np.interp(y, np.log(depth), site.curve.log_value, left=np.nan)
            ax.plot(x, y, color=site.colour, **_EXACT_STYLE)
    side = "right" if halved else sites[0].estimate.side
    ax.set(xlabel=r"$\log t$", ylabel=rf"$\log(-\log P({TAIL_EVENTS[side]}))$")
    if sites:
        _add_probability_axis(ax)
    key = [Line2D([], [], color=GREY, linestyle="--", linewidth=1, label="slope β from theory")]
    key *= any(site.has_theory_slope for site in sites)
    key += [Line2D([], [], color=GREY, label="exact law", **_EXACT_STYLE)] * exact
    _clear_lower_right(ax, lines)
    add_legend(ax, lines, key, loc="lower right")
    return ax


def _clear_lower_right(ax: Axes, lines: list[Line2D]) -> None:
    """Widen the axes until the curves' feet leave room for the legend."""
    points = np.concatenate([np.empty((0, 2)), *(line.get_xydata() for line in lines)])
    feet = points[points[:, 1] < _LEGEND_TOP, 0]
    if len(feet):
        ax.update_datalim([(feet.max() + 0.55 * np.ptp(feet), _LEGEND_TOP)])
        ax.autoscale_view()


def _add_probability_axis(ax: Axes) -> None:
    right = ax.secondary_yaxis("right")
    right.set_ticks(np.log(np.log(10) * np.array(_DECADES)), [f"$10^{{-{n}}}$" for n in _DECADES])
    right.set_ylabel("probability")


_TICKS = [1, 3, 10, 30, 100, 300]  # in −log₁₀ P
_PROBE_AT, _RIGHT_EDGE = 750, 1050
_FEWEST_EXCEEDANCES, _STEEPEST_SHOWN = 100, 8


def plot_slopes(result: Result, *, ax: Axes | None = None) -> Axes:
    """Each site's local slope against the probability, from 0.1 to 1e-300.

    Dots are the draws, the curve is the exact law or the probe's, the dotted line is the theory's
    β, and the marker at the right edge is the β that the probe measures.
    """
    sites = [site for site in series_of(result) if len(site.estimate.survival)]
    ax = axes_for(ax)
    decades = np.geomspace(1, _TICKS[-1], 200)
    lines, reach = [], 1.0
    for site in sites:
        dots = decades[::6]
        slopes = _shown(site, site.drawn_curve(_FEWEST_EXCEEDANCES).slope(dots * math.log(10)))
        reach = max(reach, dots[np.isfinite(slopes)].max(initial=1))
        ax.plot(dots, slopes, color=site.colour, **DOTS)
        if site.curve is not None:
            slopes = _shown(site, site.curve.slope(decades * math.log(10)))
            style = CURVE_STYLES[site.curve.source]
            ax.plot(decades, slopes, linestyle=style, color=site.colour, label=site.label)
        if site.has_theory_slope:
            ax.axhline(site.tail.beta, color=site.colour, linestyle=":", linewidth=1.2)
        if 0 < site.probed < np.inf:
            ax.plot(_PROBE_AT, site.probed, "D", color=site.colour, markersize=5, zorder=3)
        lines.append(Line2D([], [], color=site.colour, linewidth=4, label=site.label))
    ax.axvspan(0.9, reach * 1.08, color=GREY, alpha=0.08, linewidth=0)
    ax.set(xscale="log", xlim=(0.9, _RIGHT_EDGE), ylim=(0, None))
    ax.set(xlabel="probability of exceeding", ylabel="local slope of the Weibull plot")
    labels = ["$0.1$", *(f"$10^{{-{n}}}$" for n in _TICKS[1:]), "limit"]
    ax.set_xticks([*_TICKS, _PROBE_AT], labels)
    ax.xaxis.set_minor_locator(NullLocator())
    add_legend(ax, lines, _key(sites), loc="center left", bbox_to_anchor=(1, 0.5))
    return ax


def _shown(site: Series, slopes: np.ndarray) -> np.ndarray:
    """A bounded unit's slope runs to thousands, and would flatten everything else."""
    steepest = max(_STEEPEST_SHOWN, 2 * site.tail.beta if site.has_theory_slope else 0)
    return np.where(slopes < steepest, slopes, np.nan)


def _key(sites: list[Series]) -> list[Line2D]:
    key = source_key(sites)
    if any(site.has_theory_slope for site in sites):
        key.append(key_entry("theory's β", ":"))
    if any(0 < site.probed < np.inf for site in sites):
        key.append(key_entry("probed β", marker="D", markersize=5))
    return key


_STEEPEST_PATH = 10


def plot_threshold(result: Result, *, ax: Axes | None = None) -> Axes:
    """The fitted β and its 95% band as the threshold rises. A level stretch can be trusted."""
    sites = [site for site in series_of(result) if _has_path(site.estimate)]
    ax = axes_for(ax)
    lines, heights = [], [1.0]
    for site in sites:
        estimate, path = site.estimate, site.estimate.path.dropna()
        # Levels whose band is far wider than the estimate would only hide the other sites.
        width = path["high"] - path["low"]
        path = path[width <= max(1.5 * path["beta"].abs().iloc[0], 3 * width.min())]
        values = estimate.draws * estimate.units
        share = path["exceedances"] / values
        lines += ax.plot(share, path["beta"], color=site.colour, label=site.label)
        ax.fill_between(share, path["low"], path["high"], color=site.colour, alpha=0.15, lw=0)
        ax.plot(estimate.exceedances / values, estimate.beta, "o", color=site.colour)
        heights += [estimate.beta, *path["beta"]]
        if site.has_theory_slope:
            ax.axhline(site.tail.beta, linestyle="--", color=site.colour, linewidth=1)
            heights.append(site.tail.beta)
    ax.set(xscale="log", xlabel="share of the values above the threshold", ylabel="fitted β")
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    ax.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    ax.xaxis.set_minor_formatter(NullFormatter())
    ax.xaxis.set_inverted(True)
    ax.set_ylim(min(0, 1.5 * np.nanmin(heights)), 1.4 * np.nanmax(heights))
    key = [Line2D([], [], color=GREY, marker="o", linestyle="", label="chosen")]
    if any(site.has_theory_slope for site in sites):
        key.append(Line2D([], [], color=GREY, linestyle="--", linewidth=1, label="theory"))
    add_legend(ax, lines, key, loc="upper left", ncols=2)
    return ax


def _has_path(estimate: TailEstimate) -> bool:
    """A bounded unit's path runs to thousands, and would flatten everything else."""
    lowest = estimate.path["beta"].min()
    return lowest < (_STEEPEST_PATH if np.isnan(estimate.beta) else np.inf)
