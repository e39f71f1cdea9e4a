from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bnnprior.arguments import check_choice
from bnnprior.render.plots.series import GREY, add_legend, as_label, axes_for, colours, label_ticks

# By column: the axis label, and the value for independent units at a probability.
_QUANTITIES = {
    "tail_dependence": ("P(one unit is extreme | another is)", lambda p: p),
    "joint_exceedance": ("P(two units are both extreme)", lambda p: p**2),
    "square_ratio": (r"$E[g_1^2 g_2^2] \,/\, (E[g_1^2]\, E[g_2^2])$", lambda p: 1),
    "correlation": ("correlation of two units", lambda p: 0),
}


def plot_dependence(
    result: pd.DataFrame | Mapping[str, pd.DataFrame],
    *,
    quantity: str = "tail_dependence",
    ax: Axes | None = None,
) -> Axes:
    """One column of `unit_dependence` with its interval, site by site.

    Args:
        result: One table, or a dict of them by label, such as one for each width.
        quantity: `"tail_dependence"`, `"joint_exceedance"`, `"square_ratio"` or `"correlation"`.
    """
    check_choice("quantity", quantity, _QUANTITIES)
    tables = result if isinstance(result, Mapping) else {"draws": result}
    if not tables or not all(quantity in getattr(t, "columns", ()) for t in tables.values()):
        raise TypeError("This plot needs the table from unit_dependence, or a dict of them.")
    label, independent = _QUANTITIES[quantity]
    joined, ax, lines = pd.concat(tables.values()), axes_for(ax), []
    sites = joined.index.unique()
    for (name, table), colour in zip(tables.items(), colours(len(tables)), strict=False):
        at = sites.get_indexer(table.index) + 1
        lines += ax.plot(at, table[quantity], "o-", color=colour, ms=4, label=as_label(name))
        ax.vlines(at, table[f"{quantity}_low"], table[f"{quantity}_high"], color=colour)
    levels = np.unique([independent(p) for p in joined["probability"]])
    key = [ax.axhline(level, color=GREY, linestyle=":", label="independent") for level in levels]
    label_ticks(ax, [*map(as_label, sites)])
    ax.set_ylabel(label)
    add_legend(ax, lines, key[:1], loc="upper left")
    return ax
