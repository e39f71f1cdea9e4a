"""All the plots together: in one figure, or as files."""

from pathlib import Path

from matplotlib.figure import Figure

from bnnprior.files import replacing
from bnnprior.plots.densities import plot_densities
from bnnprior.plots.depth import plot_depth
from bnnprior.plots.series import FIGURE_SIZE, Result
from bnnprior.plots.slopes import plot_slopes
from bnnprior.plots.survival import plot_survival
from bnnprior.plots.threshold import plot_threshold
from bnnprior.plots.weibull import plot_weibull

_PLOTS = {
    "slopes": plot_slopes,
    "weibull": plot_weibull,
    "depth": plot_depth,
    "densities": plot_densities,
    "survival": plot_survival,
    "threshold": plot_threshold,
}


def plot_overview(result: Result) -> Figure:
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(3, 2, figsize=(13, 12), layout="constrained")
    for plot, ax in zip(_PLOTS.values(), axes.flat, strict=True):
        plot(result, ax=ax)
    return figure


def save_figures(result: Result, folder: Path) -> None:
    for name, plot in _PLOTS.items():
        figure = Figure(figsize=FIGURE_SIZE, layout="constrained")
        plot(result, ax=figure.add_subplot())
        for suffix in ("png", "pdf"):
            with replacing(folder / f"{name}.{suffix}") as scratch:
                figure.savefig(scratch, dpi=200)
