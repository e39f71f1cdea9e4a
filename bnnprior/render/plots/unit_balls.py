from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes

from bnnprior.priors.tail import Tail, weibull_betas
from bnnprior.render.plots.series import add_legend, as_label, axes_for, colours


def plot_unit_balls(result: Mapping[str, Tail | float], *, ax: Axes | None = None) -> Axes:
    """The pairs of units at which `unit_penalty` is 1, for each site's β or `Tail`.

    The more a ball is drawn in towards the axes, the more the penalty favours units of exactly 0.
    """
    betas, ax, lines = weibull_betas(getattr(result, "tails", result)), axes_for(ax), []
    angle = np.linspace(0, 2 * np.pi, 801)
    circle = np.array([np.cos(angle), np.sin(angle)])
    for (site, beta), colour in zip(betas.items(), colours(len(betas)), strict=False):
        ball = np.sign(circle) * np.abs(circle) ** (2 / beta)
        lines += ax.plot(*ball, color=colour, label=f"{as_label(site)},  β = {beta:.3g}")
    ax.set(aspect="equal", xlabel="one unit", ylabel="another unit")
    ax.set(xticks=[-1, 0, 1], yticks=[-1, 0, 1])
    add_legend(ax, lines, [], loc="center left", bbox_to_anchor=(1, 0.5))
    return ax
