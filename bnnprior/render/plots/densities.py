"""The law of each site beside a Gaussian's: density, survival function and moments."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullFormatter, StrMethodFormatter
from scipy.special import ndtr

from bnnprior.arguments import TAIL_EVENTS
from bnnprior.render.plots.series import (
    CURVE_STYLES,
    DOTS,
    GREY,
    Result,
    add_legend,
    axes_for,
    key_entry,
    series_of,
    source_key,
    start_at_zero,
)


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


_OF_DRAWS, _OF_CURVES = np.geomspace(1, 64, 19), np.geomspace(4, 256, 61)
_FEWEST_EXCEEDANCES = 10
_NORMS = {"both": r"\|X\|_k", "right": r"\|X_+\|_k", "left": r"\|X_-\|_k"}


def plot_moments(result: Result, *, ax: Axes | None = None) -> Axes:
    """Each site's norm ‖X‖ₖ = (E|X|^k)^(1/k) against k. Its slope tends to θ = 1/β.

    Dots are the draws, as far as they support the moment. The curve is from the exact law or the
    probe, and the dotted line has the theory's slope.
    """
    sites = [site for site in series_of(result) if len(site.estimate.survival)]
    ax, lines = axes_for(ax), []
    for site in sites:
        k, std = _OF_DRAWS, site.estimate.std
        norms = site.drawn_curve(_FEWEST_EXCEEDANCES).norms(k) / std
        ax.plot(k, norms, color=site.colour, **DOTS)
        if site.curve is not None:
            k, norms = _OF_CURVES, site.curve.norms(_OF_CURVES) / std
            ax.plot(k, norms, color=site.colour, linestyle=CURVE_STYLES[site.curve.source])
        label, known = site.label, np.flatnonzero(np.isfinite(norms))
        if site.has_theory_slope and len(known):
            last, theta, span = known[-1], site.tail.theta, np.array([0.25, 2])
            ax.plot(k[last] * span, norms[last] * span**theta, ":", color=site.colour)
            label += f",  θ {'≤' if site.tail.status == 'bound' else '='} {theta:.3g}"
        lines.append(key_entry(label, "-", color=site.colour, linewidth=4))
    norm = _NORMS[sites[0].estimate.side if sites else "both"]
    ax.set(xlabel="$k$", ylabel=f"${norm}$, in standard deviations")
    if any(np.isfinite(line.get_ydata()).any() for line in ax.lines):
        ax.set_xscale("log", base=2)
        ax.set_yscale("log")
        ax.xaxis.set(major_formatter=StrMethodFormatter("{x:g}"), minor_formatter=NullFormatter())
    key = source_key(sites)
    if any(site.has_theory_slope for site in sites):
        key.append(key_entry("slope θ from theory", ":"))
    add_legend(ax, lines, key, loc="upper left")
    return ax
