import numpy as np
from matplotlib.axes import Axes

from bnnprior.plots.series import GREY, Result, add_legend, axes_for, series_of, start_at_zero


def plot_densities(result: Result, *, ax: Axes | None = None) -> Axes:
    """Each site's density in units of its standard deviation, beside a Gaussian.

    Exact zeros, which dead ReLUs produce, are an atom and are not drawn.
    """
    sites = [site for site in series_of(result) if len(site.estimate.density)]
    ax = axes_for(ax)
    lines = []
    for site in sites:
        curve = site.estimate.density
        lines += ax.plot(curve["value"], curve["density"], color=site.colour, label=site.label)
    z = np.linspace(-4, 4, 201)
    gaussian = ax.plot(z, np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi), ":", c=GREY, label="Gaussian")
    ax.set(xlabel="unit / standard deviation", ylabel="density", xlim=(-4, 4))
    start_at_zero(ax, "y")
    add_legend(ax, lines, gaussian, loc="upper right")
    return ax
