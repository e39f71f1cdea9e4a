import numpy as np
from matplotlib.axes import Axes

from bnnprior.plots.series import Result, axes_for, label_sites, series_of, start_at_zero

_STEEPEST_SHOWN = 10


def plot_depth(result: Result, *, ax: Axes | None = None) -> Axes:
    """β site by site: the theory, the probe, the fit with its error, and the visible slope."""
    sites = series_of(result)
    ax = axes_for(ax)
    depth = np.arange(1, len(sites) + 1)
    theory = np.array([site.tail.beta for site in sites])
    status = np.array([site.tail.status for site in sites])
    for kind, marker, label in [("exact", "s-", "theory"), ("bound", "^", "theory, at least")]:
        known = np.where((status == kind) & np.isfinite(theory), theory, np.nan)
        if np.isfinite(known).any():
            ax.plot(depth, known, marker, color="black", markersize=5, linewidth=1, label=label)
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

    label_sites(ax, sites)
    ax.margins(y=0.12)
    start_at_zero(ax, "y")
    ax.legend(frameon=False, fontsize="small")
    return ax
