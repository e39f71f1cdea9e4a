"""What the plots share: a result as a list of coloured, labelled sites."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol, runtime_checkable

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.lines import Line2D

from bnnprior.analysis.survey.survey import Survey
from bnnprior.curve import TailCurve
from bnnprior.estimators.estimate import TailEstimate
from bnnprior.priors.tail import Tail
from bnnprior.tails.measurement import TailProbe

FIGURE_SIZE = (6.0, 4.2)
GREY = "0.35"
CURVE_STYLES: dict[str, Any] = {"exact": "-", "probe": (0, (5, 1)), "mixture": "-."}
DOTS: dict[str, Any] = {"marker": "o", "linestyle": "", "ms": 4, "mfc": "white", "zorder": 3}
# Okabe and Ito's colours, which stay apart for colour-blind readers.
_COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
PRIOR, POSTERIOR = _COLOURS[:2]
_MOST_LEGEND_SITES, _MOST_LABELS = 10, 16
_MOST_IN_A_KEY, _ROWS_OF_A_KEY = 8, 22
BESIDE: dict[str, Any] = {"loc": "center left", "bbox_to_anchor": (1, 0.5)}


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


Result = HasEstimates | TailEstimate | Mapping[str, TailEstimate | HasEstimates]


@dataclass(frozen=True)
class Series:
    label: str
    colour: Any
    estimate: TailEstimate
    tail: Tail
    probed: float  # β
    curve: TailCurve | None
    group: str = ""  # its report's name, among several

    @property
    def has_theory_slope(self) -> bool:
        return 0 < self.tail.beta < np.inf

    def drawn_curve(self, fewest_exceedances: int) -> TailCurve:
        if self.estimate.centre and self.curve is not None:  # that is measured from 0 instead
            return TailCurve("draws", np.empty(0), np.empty(0))
        curve = self.estimate.survival.sort_values("value")
        curve = curve[curve["probability"] * self.estimate.draws >= fewest_exceedances]
        value, probability = curve.to_numpy().T
        return TailCurve("draws", np.log(value), -np.log(probability))


def series_of(result: Result) -> list[Series]:
    if isinstance(result, Mapping) and any(isinstance(v, HasEstimates) for v in result.values()):
        return _of_several(result)
    estimates: Any = {"draws": result} if isinstance(result, TailEstimate) else result
    tails: Mapping[str, Tail] = {}
    probes: Mapping[str, TailProbe] = {}
    curves: Mapping[str, TailCurve] = {}
    if isinstance(result, HasEstimates):
        estimates, tails = result.estimates, result.tails
        probes, curves = result.probes, result.curves
    if not isinstance(estimates, Mapping) or {*map(type, estimates.values())} != {TailEstimate}:
        raise TypeError(
            "A plot needs a Report from check, a TailEstimate, or a dict of either; "
            f"got {type(result).__name__}."
        )
    return [
        Series(
            as_label(site),
            colour,
            estimate,
            tails.get(site, Tail.unknown("")),
            probes[site].beta if site in probes else np.nan,
            curves.get(site),
        )
        for (site, estimate), colour in zip(
            estimates.items(), colours(len(estimates)), strict=False
        )
    ]


def _of_several(results: Mapping[str, Any]) -> list[Series]:
    """A hue for each result, which darkens with depth."""
    series = []
    for (name, result), hue in zip(results.items(), colours(len(results)), strict=False):
        sites = series_of(result)
        for site, strength in zip(sites, np.linspace(1, 0.35, len(sites))[::-1], strict=True):
            colour = (*(1 - strength * (1 - np.array(to_rgb(hue)))),)
            label = f"{as_label(name)}: {site.label}"
            series.append(replace(site, label=label, colour=colour, group=str(name)))
    return series


def surveys_of(result: Any) -> list[tuple[str, Any, Survey]]:
    """The surveys of a report or a dict of them, with a colour, and a label if there are several.

    A lone report with a posterior gives two, for before the data and after.
    """
    if getattr(after := getattr(result, "posterior", None), "survey", None) and after:
        result = {"prior": result, "guide" if after.is_guide else "posterior": after}
    named = result if isinstance(result, Mapping) else {"": result}
    for each in named.values() or [result]:
        if not getattr(each, "survey", None):
            got = type(each).__name__
            raise TypeError(f"This plot needs a Report from check, or a dict of them; got {got}.")
    surveys = [each.survey for each in named.values()]
    return list(zip(map(as_label, named), unordered_colours(len(named)), surveys, strict=False))


def as_label(name: object) -> str:
    """The name with no control character, and nothing that is read as a formula."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(name)).replace("$", r"\$")


def colours(count: int) -> Any:
    many = count > len(_COLOURS)
    return mpl.colormaps["viridis"](np.linspace(0, 0.9, count)) if many else _COLOURS


def unordered_colours(count: int) -> Any:
    """Neighbours on a gradient, which suits layers, could not be told apart as candidates."""
    distinct = mpl.colormaps["tab20"]
    return distinct(range(count)) if len(_COLOURS) < count <= distinct.N else colours(count)


def key_entry(label: str, linestyle: Any = "", **style: Any) -> Line2D:
    return Line2D([], [], label=label, **{"color": GREY, "linestyle": linestyle, **style})


def source_key(sites: list[Series]) -> list[Line2D]:
    sources = {site.curve.source for site in sites if site.curve is not None}
    names = {"exact": "exact law", "probe": "probed curve", "mixture": "mixture of Gaussians"}
    curves = [key_entry(names[s], style) for s, style in CURVE_STYLES.items() if s in sources]
    return [key_entry("draws", **DOTS), *curves]


def axes_for(ax: Axes | None) -> Axes:
    if ax is None:
        import matplotlib.pyplot as plt  # only here, so that a caller with axes needs no backend

        ax = plt.subplots(figsize=FIGURE_SIZE, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def explain(ax: Axes, why: str, height: float = 0.5) -> None:
    """Say on the figure why it lacks something."""
    words = textwrap.fill(as_label(why), 46)
    style: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": "small", "color": GREY}
    ax.text(0.5, height, words, transform=ax.transAxes, **style)


def add_legend(ax: Axes, sites: list[Line2D], others: list[Line2D], **options: Any) -> None:
    """A legend of the sites, thinned evenly if they are many, and then the other lines."""
    if not sites:
        explain(ax, "No site has a tail to show: its draws are too few, constant or not finite.")
        return
    shown = np.unique(np.linspace(0, len(sites) - 1, _MOST_LEGEND_SITES).round().astype(int))
    lines = [sites[i] for i in shown] + others
    labels = [str(line.get_label()) for line in lines]
    ax.legend(lines, labels, framealpha=0.85, edgecolor="none", fontsize="small", **options)


def add_key(ax: Axes, entries: Sequence[Any], **options: Any) -> None:
    """A legend of all the entries. A long one stands beside the axes, where it covers nothing."""
    options |= {"fontsize": "small", "edgecolor": "none"}
    if len(entries) > _MOST_IN_A_KEY:
        options |= BESIDE | {"fontsize": "x-small", "ncols": -(-len(entries) // _ROWS_OF_A_KEY)}
    ax.legend(handles=entries, **options)


def label_sites(ax: Axes, sites: list[Series]) -> None:
    """Axes of β against the sites, which stand at 1, 2, ..."""
    label_ticks(ax, [site.label for site in sites])
    ax.set_ylabel("tail parameter β (lower is heavier)")


def label_ticks(ax: Axes, names: list[str]) -> None:
    depth = np.arange(1, len(names) + 1)
    step = -(-len(names) // _MOST_LABELS)
    labels = names[::step]
    crowded = sum(map(len, labels)) > 40
    ax.set_xticks(depth[::step], labels, rotation=40 * crowded, ha="right" if crowded else "center")
    ax.set_xlim(0.5, len(names) + 0.5)
    ax.grid(axis="y", color=GREY, alpha=0.15)


def start_at_zero(ax: Axes, axis: Literal["x", "y"]) -> None:
    """Unlike a fixed limit, this lets a shared axis still grow to fit a later plot."""
    origin = ax.axvline(0, visible=False) if axis == "x" else ax.axhline(0, visible=False)
    getattr(origin.sticky_edges, axis).append(0)
    ax.autoscale(axis=axis)
