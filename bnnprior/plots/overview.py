"""All the plots together: in one figure, or as files."""

import io
from collections.abc import Callable
from typing import Any

from matplotlib.figure import Figure

from bnnprior.plots.densities import plot_densities, plot_moments, plot_survival
from bnnprior.plots.depth import plot_depth, plot_posterior
from bnnprior.plots.series import FIGURE_SIZE, Result
from bnnprior.plots.slopes import plot_slopes, plot_threshold, plot_weibull

FORMATS = ("png", "pdf")
_PLOTS: dict[str, Callable[..., Any]] = {
    "slopes": plot_slopes,
    "weibull": plot_weibull,
    "depth": plot_depth,
    "densities": plot_densities,
    "survival": plot_survival,
    "moments": plot_moments,
    "threshold": plot_threshold,
}


def plots(posterior: bool) -> dict[str, Callable[..., Any]]:
    return _PLOTS | ({"posterior": plot_posterior} if posterior else {})


def _plots_for(result: Result) -> dict[str, Callable[..., Any]]:
    return plots(getattr(result, "posterior", None) is not None)


def plot_overview(result: Result) -> Figure:
    import matplotlib.pyplot as plt

    chosen = _plots_for(result)
    rows = -(-len(chosen) // 2)
    figure = plt.figure(figsize=(13, 4 * rows), layout="constrained")
    for position, plot in enumerate(chosen.values(), 1):
        plot(result, ax=figure.add_subplot(rows, 2, position))
    return figure


def figure_files(result: Result) -> dict[str, bytes]:
    """Each plot in each format, by file name."""
    files = {}
    for name, plot in _plots_for(result).items():
        figure = Figure(figsize=FIGURE_SIZE, layout="constrained")
        plot(result, ax=figure.add_subplot())
        for suffix in FORMATS:
            figure.savefig(buffer := io.BytesIO(), format=suffix, dpi=200)
            files[f"{name}.{suffix}"] = buffer.getvalue()
    return files
