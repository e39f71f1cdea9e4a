import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm

from bnnprior.arguments import check_choice
from bnnprior.curve import power_of_ten
from bnnprior.render.plots.series import axes_for

# By column: the title, how far a value is from a Gaussian's, and its text.
_QUANTITIES = {
    "kurtosis": ("kurtosis (a Gaussian has 3)", lambda v: v, lambda v: f"{float(f'{v:.3g}'):g}"),
    "visible": ("visible slope at P = 0.001", lambda v: 1 / v, lambda v: f"{v:.2f}"),
    "log10_onset": ("probability at which β shows", lambda v: -1 / v, power_of_ten),
}


def plot_width_map(
    result: pd.DataFrame, *, quantity: str = "kurtosis", ax: Axes | None = None
) -> Axes:
    """One column of a `width_map`, over width and depth. The heavy tail matters more where darker.

    Args:
        quantity: `"kurtosis"`, `"visible"` or `"log10_onset"`.
    """
    check_choice("quantity", quantity, _QUANTITIES)
    if not (isinstance(result, pd.DataFrame) and result.index.names == ["width", "depth"]):
        raise TypeError(f"This plot needs the table from width_map, got {type(result).__name__}.")
    title, heaviness, text = _QUANTITIES[quantity]
    grid, ax = result[quantity].unstack("width"), axes_for(ax)
    values = grid.to_numpy()
    shade = np.ma.filled(LogNorm()(heaviness(values).ravel()), np.nan).reshape(values.shape)
    ax.imshow(shade, "Blues", vmin=0, vmax=1, aspect="auto", origin="lower")
    for (row, column), value in np.ndenumerate(values):
        colour = "white" if shade[row, column] > 0.6 else "black"
        label = text(value) if np.isfinite(value) else "-"
        ax.text(column, row, label, color=colour, ha="center", va="center", fontsize="small")
    ax.set_xticks(range(grid.shape[1]), grid.columns)
    ax.set_yticks(range(len(grid)), grid.index)
    ax.set(xlabel="width", ylabel="layer", title=title)
    return ax
