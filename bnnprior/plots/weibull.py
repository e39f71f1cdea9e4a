from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from bnnprior.arguments import TAIL_EVENTS
from bnnprior.plots.series import GREY, Result, add_legend, axes_for, series_of

_LARGEST_SHOWN, _LARGEST_FITTED = 0.2, 0.01
_LEGEND_TOP = 1.3
_TICKS = [1, 2, 3, 4, 6, 9, 12]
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
            y = np.linspace(*np.log(-np.log([_LARGEST_SHOWN, 10.0 ** -_TICKS[-1]])))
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
    right.set_ticks(np.log(np.log(10) * np.array(_TICKS)), [f"$10^{{-{n}}}$" for n in _TICKS])
    right.set_ylabel("probability")
