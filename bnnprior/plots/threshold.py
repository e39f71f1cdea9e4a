import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter

from bnnprior.estimators.estimate import TailEstimate
from bnnprior.plots.series import GREY, Result, add_legend, axes_for, series_of

_STEEPEST_SHOWN = 10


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
    return lowest < (_STEEPEST_SHOWN if np.isnan(estimate.beta) else np.inf)
