"""A fit's predictions against the data: their values, and how sure they were."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy import stats

from bnnprior.analysis.survey.forecasts import Forecast
from bnnprior.arguments import check_choice
from bnnprior.render.plots.series import (
    GREY,
    POSTERIOR,
    add_key,
    as_label,
    axes_for,
    unordered_colours,
)

_LEVELS = np.linspace(0.02, 0.98, 49)
_HINT: dict[str, Any] = {"fontsize": "x-small", "color": GREY}
_MOST_INTERVALS, _ROWS_IN_A_BIN, _MOST_BINS = 300, 25, 8


def plot_calibration(result: Any, *, site: str | None = None, ax: Axes | None = None) -> Axes:
    """Whether a fit is as sure as it should be. A calibrated one stays near the dotted line.

    For numbers it shows the share of the data below their own predicted quantiles (the PIT), less
    the share that there should be. For classes it shows how often the likeliest one is right.

    Args:
        result: A Report with a posterior, or a Comparison of fits.
        site: The observed site, by default the first.
    """
    ax, (site, named) = axes_for(ax), _forecasts(result, site)
    first = next(iter(named.values()))
    colours = unordered_colours(len(named)) if len(named) > 1 else [POSTERIOR]
    draw = _reliability if first.classes else _pit
    key = [
        draw(ax, each, color=colour, label=as_label(name))
        for (name, each), colour in zip(named.items(), colours, strict=False)
    ]
    if first.classes:
        ax.axline((1, 1), slope=1, color=GREY, linestyle=":", linewidth=1)
        ax.set(
            xlabel="probability of the likeliest class",
            ylabel="share that is right, with 95% range",
        )
    else:
        reach = stats.kstwo.isf(0.05, first.rows)
        key.append(ax.axhspan(-reach, reach, color="0.9", label="95% of calibrated fits", zorder=0))
        ax.axhline(0, color=GREY, linestyle=":", linewidth=1)
        limit = 1.5 * max(np.abs(ax.get_ylim()))
        ax.set(xlim=(0, 1), ylim=(-limit, limit), xlabel="level of the predicted quantile")
        ax.set_ylabel("share of the data below it, less the level")
        for x, y, text in [
            (0.02, 0.02, "down, then up: too wide"),
            (0.98, 0.02, "up, then down: too narrow"),
        ]:
            ax.text(x, y, text, ha="left" if x < 0.5 else "right", transform=ax.transAxes, **_HINT)
    ax.set_title(_title(site, first), fontsize="medium")
    add_key(ax, key, loc="upper left", framealpha=0.85)
    return ax


def plot_predicted(result: Any, *, site: str | None = None, ax: Axes | None = None) -> Axes:
    """Each row's predicted mean and 90% interval against its data; for classes, a table of counts.

    Args:
        result: A Report with a posterior.
        site: The observed site, by default the first.
    """
    ax, (site, named) = axes_for(ax), _forecasts(result, site)
    forecast = next(iter(named.values()))
    known = forecast.is_known
    data, predicted = forecast.data[known], forecast.predicted[known]
    if forecast.classes:
        edges = np.arange(forecast.classes + 1) - 0.5
        *_, image = ax.hist2d(data, predicted, [edges, edges], cmap="Oranges", cmin=1, vmin=0)
        ax.figure.colorbar(image, ax=ax, label="rows")
        ax.locator_params(integer=True)
    else:
        some = np.unique(np.linspace(0, len(data) - 1, _MOST_INTERVALS).astype(int))
        ends = forecast.low[known][some], forecast.high[known][some]
        bars = ax.vlines(data[some], *ends, POSTERIOR, alpha=0.2, lw=1, label="90% interval")
        (dots,) = ax.plot(data, predicted, "o", color=POSTERIOR, ms=2.5, label="predicted mean")
        ax.axline((data[0], data[0]), slope=1, color=GREY, linestyle=":", linewidth=1)
        add_key(ax, [dots, bars], loc="upper left", framealpha=0.85)
    ax.set(xlabel="observed", ylabel="likeliest class" if forecast.classes else "predicted")
    ax.set_title(_title(site, forecast), fontsize="medium")
    return ax


def _forecasts(result: Any, site: str | None) -> tuple[str, dict[str, Forecast]]:
    """The site, and its forecast by the name of each fit."""
    fits: Mapping[str, Mapping[str, Forecast]] = getattr(result, "forecasts", {})
    if after := getattr(result, "posterior", None):
        fits = {"guide" if after.is_guide else "posterior": after.fit.forecasts}
    sites = [*dict.fromkeys(name for each in fits.values() for name in each)]
    if not sites:
        raise ValueError(
            "This plot needs a fit that was set against data: a Report from fit, or from check "
            "with a posterior and y."
        )
    check_choice("site", site := site or sites[0], sites)
    found = {name: each[site] for name, each in fits.items() if site in each}
    classes = next(iter(found.values())).classes
    return site, {name: each for name, each in found.items() if bool(each.classes) == bool(classes)}


def _title(site: str, forecast: Forecast) -> str:
    return as_label(f"{site}, on {forecast.on_rows}")


def _pit(ax: Axes, forecast: Forecast, **style: Any) -> Any:
    gaps = [forecast.share_below(level) - level for level in _LEVELS]
    return ax.plot([0, *_LEVELS, 1], [0, *gaps, 0], **style)[0]


def _reliability(ax: Axes, forecast: Forecast, **style: Any) -> Any:
    known = forecast.is_known
    claimed, is_right = forecast.confidence[known], (forecast.predicted == forecast.data)[known]
    bins = np.array_split(
        np.argsort(claimed), np.clip(len(claimed) // _ROWS_IN_A_BIN, 1, _MOST_BINS)
    )
    tests = [stats.binomtest(int(is_right[rows].sum()), len(rows)) for rows in bins]
    x, y = [claimed[rows].mean() for rows in bins], [test.statistic for test in tests]
    ends = np.transpose([test.proportion_ci(method="wilson") for test in tests])
    ax.vlines(x, ends[0], ends[1], style["color"], alpha=0.4)
    return ax.plot(x, y, "o-", ms=4, **style)[0]
