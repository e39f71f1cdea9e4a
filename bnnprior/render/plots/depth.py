"""β site by site, before the data and after."""

import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bnnprior.render.plots.series import (
    POSTERIOR,
    PRIOR,
    Result,
    Series,
    axes_for,
    explain,
    key_entry,
    label_sites,
    series_of,
    start_at_zero,
)

_STEEPEST_SHOWN = 10


def plot_depth(result: Result, *, ax: Axes | None = None) -> Axes:
    """β site by site: the theory, the probe, the fit with its error, and the visible slope."""
    sites = series_of(result)
    ax = axes_for(ax)
    depth = np.arange(1, len(sites) + 1)
    theory = np.array([site.tail.beta for site in sites])
    status = np.array([site.tail.status for site in sites])
    gaps = [i for i in range(1, len(sites)) if sites[i].group != sites[i - 1].group]
    for kind, marker, label in [("exact", "s-", "theory"), ("bound", "^", "theory, at least")]:
        known = np.where((status == kind) & np.isfinite(theory), theory, np.nan)
        if np.isfinite(known).any():
            points = (np.insert(values.astype(float), gaps, np.nan) for values in (depth, known))
            ax.plot(*points, marker, color="black", markersize=5, linewidth=1, label=label)
    for x in depth[np.isinf(theory)]:
        ax.text(x, 1, "∞", ha="center", va="top", transform=ax.get_xaxis_transform())

    probed = np.array([site.probed for site in sites])
    if np.isfinite(probed).any():
        ax.plot(depth, probed, "o", color="#009E73", markerfacecolor="none", ms=11, label="probe")
    fitted = np.array([site.estimate.beta for site in sites])
    errors = np.abs(np.transpose([site.estimate.interval for site in sites]) - fitted)
    errors = np.where(np.isfinite(errors), errors, np.nan)
    label = "fitted, with sampling error"
    ax.errorbar(depth + 0.07, fitted, errors, fmt="o", color="#0072B2", capsize=3, label=label)
    # A bounded unit's visible slope runs to thousands, and would flatten everything else.
    visible = np.array([site.estimate.visible_beta for site in sites])
    visible[np.isnan(fitted) & (visible > _STEEPEST_SHOWN)] = np.nan
    label = f"visible at P = {sites[0].estimate.visible_probability:g}"
    ax.plot(depth - 0.07, visible, "D", color="#D55E00", markerfacecolor="none", label=label)

    if np.isnan([theory, probed, fitted, visible]).all():
        explain(ax, "No β to show: theory and probe give none, and the draws are unfit for one.")
    label_sites(ax, sites)
    ax.margins(y=0.12)
    start_at_zero(ax, "y")
    ax.legend(frameon=False, fontsize="small")
    return ax


_OFFSET, _LOWEST_TOP = 0.17, 6


def plot_posterior(result: Any, *, ax: Axes | None = None) -> Axes:
    """β before and after the data, site by site: in the limit, and as the draws show it.

    A pair of fits rests on equally many effective draws. `result` is a `Report` with a posterior.
    """
    if getattr(result, "posterior", None) is None:
        raise ValueError("This plot needs a Report from check(..., posterior=).")
    ax = axes_for(ax)
    before, after = series_of(result), series_of(result.posterior)
    matched = series_of(result.posterior.prior_estimates)
    depth = np.arange(1, len(before) + 1)
    _draw(ax, depth - _OFFSET, before, matched, PRIOR)
    _draw(ax, depth + _OFFSET, after, after, POSTERIOR)
    label_sites(ax, before)
    ax.margins(y=0.08)
    start_at_zero(ax, "y")
    ax.set_ylim(top=min(ax.get_ylim()[1], max(_LOWEST_TOP, _highest_limit(before + after))))

    if gaps := _gaps(after):
        ax.set_ylim(top=1.3 * ax.get_ylim()[1])
        explain(ax, gaps, height=0.9)

    statuses = {site.tail.status for site in before + after}
    key = [
        key_entry("prior", "-", color=PRIOR, lw=4),
        key_entry(
            "guide" if result.posterior.is_guide else "posterior", "-", color=POSTERIOR, lw=4
        ),
    ]
    if "exact" in statuses:
        key.append(key_entry("theory", marker="s", ms=5))
    if "bound" in statuses:
        key.append(key_entry("theory, at least", marker="^"))
    key.append(key_entry("probe", marker="o", ms=11, mfc="none"))
    key.append(key_entry("fitted to draws", "-", marker="."))
    ax.legend(
        handles=key, frameon=False, fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5)
    )
    return ax


def _draw(ax: Axes, x: np.ndarray, limits: list[Series], fits: list[Series], colour: str) -> None:
    for status, marker, size in [("exact", "s", 5), ("bound", "^", 6)]:
        betas = [site.tail.beta if site.tail.status == status else np.nan for site in limits]
        ax.plot(x, betas, marker, color=colour, markersize=size)
    for place, site in zip(x, limits, strict=True):
        if site.tail.beta == np.inf:
            style: dict[str, Any] = {"ha": "center", "va": "top", "color": colour}
            ax.text(place, 1, "∞", transform=ax.get_xaxis_transform(), **style)
    ax.plot(x, [site.probed for site in limits], "o", color=colour, markersize=11, mfc="none")
    fitted = np.array([site.estimate.beta for site in fits])
    errors = np.abs(np.transpose([site.estimate.interval for site in fits]) - fitted)
    errors = np.where(np.isfinite(errors), errors, np.nan)
    ax.errorbar(x + _OFFSET * 0.7, fitted, errors, fmt=".", color=colour, capsize=2, linewidth=1)


def _gaps(after: list[Series]) -> str:
    """Why marks of the posterior are missing."""
    unknown = [s.tail.reason for s in after if s.tail.status == "unknown" and np.isnan(s.probed)]
    unfitted = [site.estimate for site in after if np.isnan(site.estimate.beta)]
    gaps = [f"No limit after the data: {textwrap.shorten(why, 110)}." for why in unknown[:1]]
    if unfitted:
        where = "" if len(unfitted) == len(after) else f" at {len(unfitted)} of the sites"
        why = next((w for each in unfitted for w in each.warnings), "They are too few.")
        why = why.removeprefix("No estimate: ").partition(". ")[0].rstrip(".")
        gaps.append(f"No fit to the posterior's draws{where}: {why[:1].lower()}{why[1:]}.")
    return " ".join(gaps)


def _highest_limit(sites: list[Series]) -> float:
    return 1.1 * max((site.tail.beta for site in sites if site.has_theory_slope), default=0)
