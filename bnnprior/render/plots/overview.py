"""All the plots together: in one figure, or as files."""

import io
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from matplotlib.figure import Figure

from bnnprior.analysis.results import FitSurvey
from bnnprior.render.plots.calibration import plot_calibration, plot_predicted
from bnnprior.render.plots.densities import plot_densities, plot_moments, plot_survival
from bnnprior.render.plots.depth import plot_depth, plot_posterior
from bnnprior.render.plots.layers import plot_scales, plot_shares, plot_sizes
from bnnprior.render.plots.learned import plot_learned
from bnnprior.render.plots.movement import plot_movement
from bnnprior.render.plots.predictive import plot_classes, plot_functions, plot_predictive
from bnnprior.render.plots.scores import plot_scores
from bnnprior.render.plots.series import FIGURE_SIZE, Result, add_key, as_label
from bnnprior.render.plots.slopes import plot_slopes, plot_threshold, plot_weibull
from bnnprior.render.plots.tail_shares import plot_tail_shares

_FORMATS = ("png", "pdf")
_MOST_NAMED_IN_EACH, _LETTERS_ACROSS = 5, 170
_OF_SURVEY: dict[str, Callable[..., Any]] = {
    "predictive": plot_predictive,
    "classes": plot_classes,
    "functions": plot_functions,
    "scales": plot_scales,
    "shares": plot_shares,
}
_OF_FITS: dict[str, Callable[..., Any]] = {
    "predicted": plot_predicted,
    "calibration": plot_calibration,
    "learned": plot_learned,
    "movement": plot_movement,
    "kurtosis": partial(plot_movement, column="kurtosis"),
    "posterior": plot_posterior,
}
_OF_PROBES: dict[str, Callable[..., Any]] = {"tail_shares": plot_tail_shares}
_PLOTS: dict[str, Callable[..., Any]] = {
    "slopes": plot_slopes,
    "weibull": plot_weibull,
    "depth": plot_depth,
    "densities": plot_densities,
    "survival": plot_survival,
    "moments": plot_moments,
    "threshold": plot_threshold,
}


def plots(posterior: bool, survey: bool) -> dict[str, Callable[..., Any]]:
    first = _OF_SURVEY | _OF_PROBES if survey else {}
    if not posterior:
        return first | _PLOTS
    return (_OF_SURVEY if survey else {}) | _OF_FITS | first | _PLOTS


def plots_for(result: Result) -> dict[str, Callable[..., Any]]:
    """The plots that have something to show for this result."""
    survey = getattr(result, "survey", None)
    chosen = plots(getattr(result, "posterior", None) is not None, survey is not None)
    if survey is None:
        return chosen
    fit = getattr(getattr(result, "posterior", None), "fit", FitSurvey())
    classes = [each.classes for each in survey.predictions.values()]
    has = {"predictive": not all(classes), "classes": any(classes), "functions": survey.line}
    has |= dict.fromkeys(["predicted", "calibration"], fit.forecasts)
    has["learned"] = len(fit.learned)
    has["shares"] = survey.layers[["flat", "correlation"]].notna().any(axis=None)
    has["tail_shares"] = any(len(probe.shares) for probe in getattr(result, "probes", {}).values())
    return {name: plot for name, plot in chosen.items() if has.get(name, True)}


def figure_names(names: Iterable[str]) -> list[str]:
    return [f"{name}.{suffix}" for name in names for suffix in _FORMATS]


def plot_overview(result: Result) -> Figure:
    import matplotlib.pyplot as plt

    chosen = plots_for(result)
    rows = -(-len(chosen) // 2)
    figure = plt.figure(figsize=(13, 4 * rows), layout="constrained")
    for position, plot in enumerate(chosen.values(), 1):
        plot(result, ax=figure.add_subplot(rows, 2, position))
    return figure


def figure_files(result: Result) -> dict[str, bytes]:
    """Each plot in each format, by file name."""
    files: dict[str, bytes] = {}
    for name, plot in plots_for(result).items():
        figure = Figure(figsize=FIGURE_SIZE, layout="constrained")
        plot(result, ax=figure.add_subplot())
        files |= files_of(figure, name)
    return files


def files_of(figure: Figure, name: str) -> dict[str, bytes]:
    files = {}
    for suffix in _FORMATS:
        figure.savefig(buffer := io.BytesIO(), format=suffix, dpi=200)
        files[f"{name}.{suffix}"] = buffer.getvalue()
    return files


def draw_comparison(comparison: Any, figure: Figure) -> Figure:
    """Several candidates on shared axes, none of them standardised."""
    reports: Mapping[str, Any] = comparison.reports
    has_scores = comparison.scores[["held_out", "loo"]].notna().any(axis=None)
    of_fits: list[Callable[..., Any]] = [plot_scores] if has_scores else []
    of_fits += [plot_calibration] if comparison.forecasts else []
    chosen = [partial(plot, comparison) for plot in of_fits]
    if reports:
        common = set.intersection(*({*plots_for(report)} for report in reports.values()))
        of_priors = [*(plot for name, plot in _OF_SURVEY.items() if name in common), plot_sizes]
        chosen += [partial(plot, reports) for plot in of_priors]
    rows = max(-(-len(chosen) // 2), 1)
    figure.set(size_inches=(12, 3.8 * rows), layout_engine="constrained")
    for position, plot in enumerate(chosen, 1):
        plot(ax=figure.add_subplot(rows, 2, position))
    if len(reports) > _MOST_NAMED_IN_EACH:
        _share_one_key(figure, [*map(as_label, reports)])
    return figure


def _share_one_key(figure: Figure, names: list[str]) -> None:
    """The candidates are named once, below all the plots. The last has them with their β."""
    named = figure.axes[-1].lines
    for ax in (ax for ax in figure.axes if ax.get_legend()):
        key: Any = ax.get_legend()
        key.remove()
        rest = []
        for entry, text in zip(key.legend_handles, key.get_texts(), strict=True):
            entry.set_label(label := text.get_text())
            if not any(label == name or label.startswith(f"{name}, ") for name in names):
                rest.append(entry)
        if rest:
            add_key(ax, rest, framealpha=0.85)
    columns = max(_LETTERS_ACROSS // (max(len(str(line.get_label())) for line in named) + 8), 1)
    figure.set_figheight(figure.get_figheight() + 0.2 * -(-len(named) // columns))
    options: dict[str, Any] = {"ncols": columns, "frameon": False, "fontsize": "small"}
    figure.legend(handles=named, loc="outside lower center", **options)
