import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import NullLocator

from bnnprior.plots.series import (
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
    key += [key_entry("theory's β", ":")] * any(site.has_theory_slope for site in sites)
    probed = any(0 < site.probed < np.inf for site in sites)
    return key + [key_entry("probed β", marker="D", markersize=5)] * probed
