"""All the plots together: in one figure, or as files."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from bnnprior.files import replacing
from bnnprior.plots.densities import plot_densities
from bnnprior.plots.depth import plot_depth
from bnnprior.plots.moments import plot_moments
from bnnprior.plots.posterior import plot_posterior
from bnnprior.plots.series import FIGURE_SIZE, Result
from bnnprior.plots.slopes import plot_slopes
from bnnprior.plots.survival import plot_survival
from bnnprior.plots.threshold import plot_threshold
from bnnprior.plots.weibull import plot_weibull

_PLOTS: dict[str, Callable[..., Any]] = {
    "slopes": plot_slopes,
    "weibull": plot_weibull,
    "depth": plot_depth,
    "densities": plot_densities,
    "survival": plot_survival,
    "moments": plot_moments,
    "threshold": plot_threshold,
}


def _plots_for(result: Result) -> dict[str, Callable[..., Any]]:
    return _PLOTS | ({"posterior": plot_posterior} if getattr(result, "posterior", None) else {})


def plot_overview(result: Result) -> Figure:
    import matplotlib.pyplot as plt

    plots = _plots_for(result)
    rows = -(-len(plots) // 2)
    figure = plt.figure(figsize=(13, 4 * rows), layout="constrained")
    for position, plot in enumerate(plots.values(), 1):
        plot(result, ax=figure.add_subplot(rows, 2, position))
    return figure


def save_figures(result: Result, folder: Path) -> dict[str, bytes]:
    """Write each as PNG and PDF, and return the PNG images."""
    for name, plot in _plots_for(result).items():
        figure = Figure(figsize=FIGURE_SIZE, layout="constrained")
        plot(result, ax=figure.add_subplot())
        for suffix in ("png", "pdf"):
            with replacing(folder / f"{name}.{suffix}") as scratch:
                figure.savefig(scratch, dpi=200)
    return {name: (folder / f"{name}.png").read_bytes() for name in _plots_for(result)}
