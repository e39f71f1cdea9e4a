from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bnnprior.plots.series import Series, axes_for, key_entry, label_sites, series_of, start_at_zero

_PRIOR, _POSTERIOR, _OFFSET = "#0072B2", "#D55E00", 0.17
_STEEPEST_SHOWN = 6


def plot_posterior(result: Any, *, ax: Axes | None = None) -> Axes:
    """β before and after the data, site by site: in the limit, and as the draws show it.

    Both fits rest on the same effective number of draws. `result` is a `Report` with a posterior.
    """
    if getattr(result, "posterior", None) is None:
        raise ValueError("This plot needs a Report from check(..., posterior=).")
    ax = axes_for(ax)
    before, after = series_of(result), series_of(result.posterior)
    matched = series_of(result.posterior.prior_estimates)
    depth = np.arange(1, len(before) + 1)
    _draw(ax, depth - _OFFSET, before, matched, _PRIOR)
    _draw(ax, depth + _OFFSET, after, after, _POSTERIOR)
    label_sites(ax, before)
    ax.margins(y=0.08)
    start_at_zero(ax, "y")
    ax.set_ylim(top=min(ax.get_ylim()[1], max(_STEEPEST_SHOWN, _highest_limit(before + after))))

    statuses = {site.tail.status for site in before + after}
    key = [
        key_entry("prior", "-", color=_PRIOR, lw=4),
        key_entry(
            "guide" if result.posterior.is_guide else "posterior", "-", color=_POSTERIOR, lw=4
        ),
        *[key_entry("theory", marker="s", ms=5)] * ("exact" in statuses),
        *[key_entry("theory, at least", marker="^")] * ("bound" in statuses),
        key_entry("probe", marker="o", ms=11, mfc="none"),
        key_entry("fitted to draws", "-", marker="."),
    ]
    ax.legend(
        handles=key, frameon=False, fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5)
    )
    return ax


def _draw(ax: Axes, x: np.ndarray, limits: list[Series], fits: list[Series], colour: str) -> None:
    for status, marker, size in [("exact", "s", 5), ("bound", "^", 6)]:
        betas = [site.tail.beta if site.tail.status == status else np.nan for site in limits]
        ax.plot(x, betas, marker, color=colour, markersize=size)
    ax.plot(x, [site.probed for site in limits], "o", color=colour, markersize=11, mfc="none")
    fitted = np.array([site.estimate.beta for site in fits])
    errors = np.abs(np.transpose([site.estimate.interval for site in fits]) - fitted)
    errors = np.where(np.isfinite(errors), errors, np.nan)
    ax.errorbar(x + _OFFSET * 0.7, fitted, errors, fmt=".", color=colour, capsize=2, linewidth=1)


def _highest_limit(sites: list[Series]) -> float:
    return 1.1 * max((site.tail.beta for site in sites if site.has_theory_slope), default=0)
