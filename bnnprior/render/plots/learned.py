"""Each layer's β before and after the data."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bnnprior.analysis.learned import BY_A_GUIDE, NOT_INFORMED, NOT_MIXED
from bnnprior.render.plots.series import (
    GREY,
    POSTERIOR,
    PRIOR,
    as_label,
    axes_for,
    key_entry,
    label_ticks,
)

_REMARKS = {
    NOT_INFORMED: "the data say\nnext to nothing",
    NOT_MIXED: "the chains\ndid not mix",
    BY_A_GUIDE: "a guide\ncannot tell",
}
_MOST_REMARKS = 6


def plot_learned(result: Any, *, ax: Axes | None = None) -> Axes:
    """Each latent β with its central 90%, before and after the data, and the units' that follows.

    Args:
        result: The Report of a fit in which β is learned, as in a model from `adaptive`.
    """
    table = getattr(result, "learned", None)
    if table is None or table.empty:
        raise ValueError("This plot needs the Report of a fit that learns β, as adaptive's do.")
    ax, depth = axes_for(ax), np.arange(1, len(table) + 1)
    has_moved = ~table["verdict"].isin([*_REMARKS])
    for prefix, colour, shift in [("prior_", PRIOR, -0.07), ("", POSTERIOR, 0.07)]:
        ax.vlines(depth + shift, table[f"{prefix}low"], table[f"{prefix}high"], colour, linewidth=2)
        ax.plot(depth + shift, table[f"{prefix}median"], "o", color=colour, ms=5)
        ax.plot(depth + shift, table[f"{prefix}units_beta"], "s:", color=colour, mfc="none", ms=9)
    top = np.nanmax(table[["prior_high", "high"]].to_numpy())
    for at, verdict in zip(depth[~has_moved], table["verdict"][~has_moved], strict=True):
        if len(table) <= _MOST_REMARKS:
            ax.text(at, 1.02 * top, _REMARKS[verdict], ha="center", fontsize="x-small", color=GREY)
    ax.set_ylim(0, 1.15 * top)
    label_ticks(ax, [*map(as_label, table.index)])
    ax.set_ylabel("tail parameter β (lower is heavier)")
    key = [
        key_entry("before the data", "-", color=PRIOR, lw=4),
        key_entry("after", "-", color=POSTERIOR, lw=4),
        key_entry("weights: median, 90%", "-", marker="o"),
        key_entry("units, by the theory", ":", marker="s", mfc="none", ms=9),
    ]
    place: dict[str, Any] = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "ncols": 2}
    ax.legend(handles=key, frameon=False, fontsize="small", **place)
    return ax
