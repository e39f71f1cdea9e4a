"""How far each fit falls short of the best one."""

from typing import Any

from matplotlib.axes import Axes

from bnnprior.render.plots.series import GREY, as_label, axes_for, unordered_colours


def plot_scores(comparison: Any, *, ax: Axes | None = None) -> Axes:
    ax, table = axes_for(ax), comparison.scores
    kind = "held_out" if table["held_out"].notna().any() else "loo"
    table = table[table[kind].notna()]
    column = f"{kind}_gap" if table[f"{kind}_gap"].notna().any() else kind
    colours = unordered_colours(len(table))
    for place, ((_, row), colour) in enumerate(zip(table.iterrows(), colours, strict=False)):
        ax.errorbar(row[column], place, xerr=2 * row[f"{column}_se"], fmt="o", color=colour)
    if column != kind:
        ax.axvline(0, color=GREY, linestyle=":", linewidth=1)
    ax.locator_params("x", nbins=5)
    ax.set_yticks(range(len(table)), [*map(as_label, table.index)])
    ax.set_ylim(len(table) - 0.5, -0.5)
    less = ", less the best" if column != kind else ""
    ax.set_xlabel(f"{kind.replace('_', '-')} log density{less}, ± two errors")
    return ax
