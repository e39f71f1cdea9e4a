import numpy as np
from matplotlib.axes import Axes
from scipy.special import ndtr

from bnnprior.arguments import TAIL_EVENTS
from bnnprior.plots.series import GREY, Result, add_legend, axes_for, series_of, start_at_zero


def plot_survival(result: Result, *, ax: Axes | None = None) -> Axes:
    """The chance that each site exceeds t of its standard deviations, beside a Gaussian's."""
    sites = [site for site in series_of(result) if len(site.estimate.survival)]
    ax = axes_for(ax)
    lines = []
    for site in sites:
        curve = site.estimate.survival
        t = curve["value"] / site.estimate.std
        lines += ax.plot(t, curve["probability"], color=site.colour, label=site.label)
    side = sites[0].estimate.side if sites else "both"
    z = np.linspace(0, 7, 141)
    gaussian = ax.plot(z, ndtr(-z) * (1 + (side == "both")), ":", color=GREY, label="Gaussian")
    rarest = min((site.estimate.survival["probability"].min() for site in sites), default=1e-6)
    ax.set(yscale="log", ylim=(rarest, 1))
    start_at_zero(ax, "x")
    ax.set(xlabel="$t$, in standard deviations", ylabel=f"$P({TAIL_EVENTS[side]})$")
    add_legend(ax, lines, gaussian, loc="upper right")
    return ax
