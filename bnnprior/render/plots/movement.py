"""The layers before and after the data, on the training inputs and away from them."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter

from bnnprior.arguments import check_choice
from bnnprior.render.plots.series import (
    GREY,
    POSTERIOR,
    PRIOR,
    as_label,
    axes_for,
    explain,
    key_entry,
    label_ticks,
)

_LABELS = {
    "scale": "scale of the units",
    "sd": "sd of a unit at one input",
    "kurtosis": "kurtosis of a unit at one input",
}
_WIDE_RANGE = 8
_INPUTS = {"training": "training inputs", "given": "given inputs", "away": "away from them"}


def plot_movement(result: Any, *, column: str = "sd", ax: Axes | None = None) -> Axes:
    """The posterior beside the prior by layer, on the training inputs and away from them.

    Args:
        result: A Report with a posterior.
        column: Of its `movement`: `"scale"`, `"sd"` or `"kurtosis"`.
    """
    if getattr(result, "posterior", None) is None:
        raise ValueError("This plot needs a Report from check(..., posterior=).")
    check_choice("column", column, _LABELS)
    ax, table = axes_for(ax), result.movement
    if table.empty:
        explain(ax, " ".join(map(str, result.posterior.fit.notes)))
        return ax
    sites = table.index.unique("site")
    after = "guide" if result.posterior.is_guide else "posterior"
    key = [key_entry(n, "-", color=c, lw=4) for n, c in [("prior", PRIOR), (after, POSTERIOR)]]
    for inputs in table.index.unique("inputs"):
        line, fill = ("--", "white") if inputs == "away" else ("-", None)
        for prefix, colour, shift in [("prior_", PRIOR, -0.02), ("", POSTERIOR, 0.02)]:
            values = table.loc[inputs, prefix + column].reindex(sites)
            values = values.where((values > 0) & (values < 1e300))
            depth = np.arange(1, len(sites) + 1) + shift
            ax.plot(depth, values, line, marker="o", color=colour, mfc=fill)
        key.append(key_entry(_INPUTS[inputs], line, marker="o", mfc=fill))
    if column == "kurtosis":
        key.append(ax.axhline(3, color=GREY, linestyle=":", linewidth=1, label="Gaussian"))
    if not (table[column] > 0).any():
        explain(ax, f"The {after} has no {column} to show: its draws do not vary, or overflow.")
    shown = table[[column, f"prior_{column}"]].where(lambda values: values > 0)
    if shown.max(axis=None) > _WIDE_RANGE * shown.min(axis=None):
        _logarithmic(ax)
    ax.set_ylabel(_LABELS[column])
    label_ticks(ax, [*map(as_label, sites)])
    ax.legend(
        handles=key, frameon=False, fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5)
    )
    return ax


def _logarithmic(ax: Axes) -> None:
    """Make the axis logarithmic, with plain numbers at enough ticks."""
    ax.set_yscale("log")
    low, high = ax.get_ylim()
    steps = (1, 2, 5) if high < 1000 * low else (1,)
    ax.yaxis.set_major_locator(LogLocator(subs=[*steps]))
    ax.yaxis.set_major_formatter("{x:g}")
    ax.yaxis.set_minor_formatter(NullFormatter())
