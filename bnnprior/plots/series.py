"""What the plots share: a result as a list of coloured, labelled sites."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol, runtime_checkable

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from bnnprior.curve import TailCurve
from bnnprior.estimators.estimate import TailEstimate
from bnnprior.priors.tail import Tail
from bnnprior.probe.result import TailProbe

FIGURE_SIZE = (6.0, 4.2)
GREY = "0.35"
# Okabe and Ito's colours, which stay apart for colour-blind readers.
_COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
_MOST_LEGEND_SITES, _MOST_LABELS = 10, 16


@runtime_checkable
class HasEstimates(Protocol):
    @property
    def estimates(self) -> Mapping[str, TailEstimate]: ...
    @property
    def tails(self) -> Mapping[str, Tail]: ...
    @property
    def probes(self) -> Mapping[str, TailProbe]: ...
    @property
    def curves(self) -> Mapping[str, TailCurve]: ...


Result = HasEstimates | TailEstimate | Mapping[str, TailEstimate]


@dataclass(frozen=True)
class Series:
    label: str
    colour: Any
    estimate: TailEstimate
    tail: Tail
    probed: float  # β
    curve: TailCurve | None

    @property
    def has_theory_slope(self) -> bool:
        return 0 < self.tail.beta < np.inf


def series_of(result: Result) -> list[Series]:
    estimates: Any = {"draws": result} if isinstance(result, TailEstimate) else result
    tails: Mapping[str, Tail] = {}
    probes: Mapping[str, TailProbe] = {}
    curves: Mapping[str, TailCurve] = {}
    if isinstance(result, HasEstimates):
        estimates, tails = result.estimates, result.tails
        probes, curves = result.probes, result.curves
    if not isinstance(estimates, Mapping) or {*map(type, estimates.values())} != {TailEstimate}:
        raise TypeError(
            "A plot needs a Report from check, a TailEstimate, or a dict of TailEstimates; "
            f"got {type(result).__name__}."
        )
    colours: Any = _COLOURS
    if len(estimates) > len(_COLOURS):
        colours = mpl.colormaps["viridis"](np.linspace(0, 0.9, len(estimates)))
    return [
        Series(
            str(site).replace("$", r"\$"),  # so that a name is not read as a formula
            colour,
            estimate,
            tails.get(site, Tail.unknown("")),
            probes[site].beta if site in probes else np.nan,
            curves.get(site),
        )
        for (site, estimate), colour in zip(estimates.items(), colours, strict=False)
    ]


def axes_for(ax: Axes | None) -> Axes:
    if ax is None:
        import matplotlib.pyplot as plt  # only here, so that a caller with axes needs no backend

        ax = plt.subplots(figsize=FIGURE_SIZE, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def add_legend(ax: Axes, sites: list[Line2D], others: list[Line2D], **options: Any) -> None:
    """A legend of the sites, thinned evenly if they are many, and then the other lines."""
    if not sites:
        ax.text(0.5, 0.5, "no site has a tail to show", ha="center", transform=ax.transAxes)
        return
    shown = np.unique(np.linspace(0, len(sites) - 1, _MOST_LEGEND_SITES).round().astype(int))
    lines = [sites[i] for i in shown] + others
    labels = [str(line.get_label()) for line in lines]
    ax.legend(lines, labels, framealpha=0.85, edgecolor="none", fontsize="small", **options)


def label_sites(ax: Axes, sites: list[Series]) -> None:
    """Axes of β against the sites, which stand at 1, 2, ..."""
    depth = np.arange(1, len(sites) + 1)
    step = -(-len(sites) // _MOST_LABELS)
    labels = [site.label for site in sites[::step]]
    crowded = sum(map(len, labels)) > 40
    ax.set_xticks(depth[::step], labels, rotation=40 * crowded, ha="right" if crowded else "center")
    ax.set(ylabel="tail parameter β (lower is heavier)", xlim=(0.5, len(sites) + 0.5))
    ax.grid(axis="y", color=GREY, alpha=0.15)


def start_at_zero(ax: Axes, axis: Literal["x", "y"]) -> None:
    """Unlike a fixed limit, this lets a shared axis still grow to fit a later plot."""
    origin = ax.axvline(0, visible=False) if axis == "x" else ax.axhline(0, visible=False)
    getattr(origin.sticky_edges, axis).append(0)
    ax.autoscale(axis=axis)
