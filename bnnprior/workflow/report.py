"""The result of `check`, and the folder that it is saved in."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from bnnprior.analysis.advice.problems import Advice, Problem
from bnnprior.analysis.results import PosteriorReport, SiteResult
from bnnprior.analysis.survey.survey import Survey
from bnnprior.curve import TailCurve
from bnnprior.estimators.estimate import TailEstimate
from bnnprior.estimators.sample import gaussian_slope
from bnnprior.estimators.table import tabulate
from bnnprior.files import StrPath, require_replaceable, writable_folder, write_files
from bnnprior.inference_data import as_netcdf, holds_a_fit
from bnnprior.priors.tail import Tail
from bnnprior.render import fit_text, layout, survey_text, tails_text
from bnnprior.render.layout import page
from bnnprior.tails.measurement import TailProbe

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LAST_COLUMNS = (
    "probe probe_se log10_onset verdict kurtosis p_beyond_10_sd one_in_a_million p_zero "
    "verdict_reason warnings theory_reason tail_index probe_index visible_index"
)
_TABLES = ["table", "posterior_table", "layers", "predictive", "statistics"]
_OF_FITS = ["posterior_layers", "posterior_predictive", "movement", "learned"]
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Report:
    """What `check` found. Print it for the advice, the tables and how to read them.

    Attributes:
        idata: The draws, in ArviZ's container.
        tails: Each site's tail by theory; empty for draws that came without a model.
        estimates: Each site's fit to the draws.
        notes: What was chosen on the user's behalf.
        cautions: Those of the notes that say how the model was read.
        on_data: Those that say how the command line read a file.
        posterior: The posterior's results, if one was given. The plot functions take it too.
        recipe: The command or call that made it.
        advice: What is wrong with any fit and with the prior, the most important first.
            Each has a `code`, a `site`, a `message` and a `gain`.
        problems: The same, before it is worded.
        draws: How many of the prior's describe the tails.
        survey: What `layers` and `predictive` rest on.
        sources: The files that it was made from, which `save` refuses to overwrite.
        is_fit: `fit` made it, so its draws are the only copy.
        guide: The guide and its parameters, if `fit` used one.
    """

    title: str
    idata: Any
    tails: dict[str, Tail]
    estimates: dict[str, TailEstimate]
    results: dict[str, SiteResult] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    cautions: tuple[str, ...] = ()
    on_data: tuple[str, ...] = ()
    posterior: PosteriorReport | None = None
    recipe: str = ""
    sources: tuple[Path, ...] = ()
    survey: Survey | None = None
    advice: list[Advice] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    draws: int = 0
    is_fit: bool = False
    guide: tuple[Any, dict[str, Any]] | None = None

    @property
    def layers(self) -> pd.DataFrame:
        """A row per site, over all its units and all inputs."""
        return pd.DataFrame() if self.survey is None else self.survey.layers

    @property
    def predictive(self) -> pd.DataFrame:
        """A row per observed site: what the prior predicts, beside the data."""
        return pd.DataFrame() if self.survey is None else self.survey.predictive

    @property
    def statistics(self) -> pd.DataFrame:
        """Statistics of the data, beside their range over whole simulated data sets."""
        return pd.DataFrame() if self.survey is None else self.survey.statistics

    @property
    def posterior_layers(self) -> pd.DataFrame:
        """`layers` after the data, beside the prior's columns; empty without a posterior."""
        return self.posterior.fit.layers_beside(self.survey) if self.posterior else pd.DataFrame()

    @property
    def posterior_predictive(self) -> pd.DataFrame:
        """`predictive` after the data, beside the prior's columns; empty without a posterior.

        It also has `covers_50` and `covers_90`, the shares of the rows within their own central
        intervals, and `rmse` or `accuracy`. `judged_on` says which rows those rest on.
        """
        if self.posterior is None:
            return pd.DataFrame()
        return self.posterior.fit.predictive_beside(self.survey)

    @property
    def movement(self) -> pd.DataFrame:
        """How far the data moved each site, on the training inputs and away from them."""
        return self.posterior.fit.movement if self.posterior else pd.DataFrame()

    @property
    def learned(self) -> pd.DataFrame:
        """Each latent β before and after the data, and the β of the units that follows."""
        return self.posterior.fit.learned if self.posterior else pd.DataFrame()

    @property
    def probes(self) -> dict[str, TailProbe]:
        """Each site's β as the probe measures it."""
        return {site: found.probe for site, found in self.results.items()}

    @property
    def curves(self) -> dict[str, TailCurve]:
        """The exact or probed survival curve of each site that has one."""
        return {site: found.curve for site, found in self.results.items() if found.curve}

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row per site, on the tail of one element."""
        table = tabulate(self.estimates)
        if not self.tails:
            return self._beside_a_gaussian(table)
        first, last = (
            pd.DataFrame([self.results[site].row(columns) for site in table.index], table.index)
            for columns in ("theory status", _LAST_COLUMNS)
        )
        return self._beside_a_gaussian(
            pd.concat([first, table.drop(columns="warnings"), last], axis=1)
        )

    def _beside_a_gaussian(self, table: pd.DataFrame) -> pd.DataFrame:
        slopes = [gaussian_slope(e.visible_probability, e.side) for e in self.estimates.values()]
        return table.assign(visible_gaussian=slopes)

    @cached_property
    def posterior_table(self) -> pd.DataFrame | None:
        """A row per site, with the prior's draws beside the posterior's; None without one."""
        return None if self.posterior is None else self.posterior.table

    def plot(self) -> "Figure":
        """All the plots in one figure."""
        from bnnprior.render.plots.overview import plot_overview  # Matplotlib is slow to import

        return plot_overview(self)

    def save(self, folder: StrPath, *, draws: bool = True) -> None:
        """Write `report.html`, the tables as CSV, each figure as PNG and PDF, and `draws.nc`.

        If that fails or is interrupted, the folder's files stay as they were.

        Args:
            draws: False leaves out `draws.nc`, which takes 8 bytes a value: up to 300 MB.
        """
        names = self.file_names(draws)
        folder, files = prepare(folder, names, self.sources, self.is_fit), self._files()
        if "draws.nc" in names:
            files["draws.nc"] = as_netcdf(self.idata)
        write_files({folder / name: files[name] for name in names})

    def file_names(self, draws: bool = True) -> list[str]:
        """What `save` writes."""
        from bnnprior.render.plots.overview import figure_names, plots_for

        stored = ["draws.nc"] if draws and self.idata is not None else []
        return ["report.html", *self._tables(), *stored, *figure_names(plots_for(self))]

    def _tables(self) -> dict[str, pd.DataFrame]:
        named = ((f"{name}.csv", getattr(self, name)) for name in _TABLES + _OF_FITS)
        return {name: table for name, table in named if table is not None and len(table)}

    def _files(self) -> dict[str, bytes]:
        from bnnprior.render.plots.overview import figure_files

        figures = figure_files(self)
        images = {name[:-4]: image for name, image in figures.items() if name.endswith(".png")}
        findings = {"The prior": self.table, "The posterior": self.posterior_table}
        sections, opening = self.sections(), 0
        if self.survey is not None:
            of_fit = fit_text.sections(self.posterior, self.survey) if self.posterior else []
            opening = 1 + len(of_fit)  # the advice, and what the data did
            sections.insert(opening, survey_text.priors_section(self.survey))
        html = page(sections[:opening], findings, sections[opening:], images, self.recipe)
        tables = {name: as_csv(table) for name, table in self._tables().items()}
        return {"report.html": encoded(html), **figures, **tables}

    def __repr__(self) -> str:
        return "\n\n".join(map(layout.as_text, self.sections()))

    def _repr_html_(self) -> str:
        return "".join(map(layout.as_html, self.sections()))

    def sections(self) -> list[layout.Section]:
        if self.survey is not None and not self.estimates:  # its tails are still to come
            return survey_text.sections(self.title, self.survey, self.advice, self.on_data)
        notes = [note for note in self.notes if note not in self.on_data]
        paragraphs = tails_text.paragraphs(self.table, self.estimates, notes, self.results)
        sections, title = [], self.title
        if self.survey is not None:
            sections = survey_text.sections(self.title, self.survey, self.advice, self.on_data)
            if after := self.posterior:
                sections[1] = sections[1]._replace(title=f"The prior alone: {self.survey.basis}")
                sections[1:1] = fit_text.sections(after, self.survey)
            tails = "The prior's tails" if self.posterior else "The tails"
            title = f"{tails}, at one element of each site: {self.draws:,} prior draws"
        sections.append(layout.Section(title, layout.blocks(self.table, self.layers), paragraphs))
        if self.posterior is not None:
            sections.append(fit_text.tails_section(self.posterior, self.table))
        return sections


def encoded(content: str) -> bytes:
    return content.encode("utf-8", errors="backslashreplace")


def as_csv(table: pd.DataFrame) -> bytes:
    return encoded(table.reset_index().map(_as_spreadsheet_text).to_csv(index=False))


def _as_spreadsheet_text(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell


def possible_files(*, draws: bool, posterior: bool, survey: bool) -> list[str]:
    from bnnprior.render.plots.overview import figure_names, plots  # Matplotlib is slow to import

    wanted = zip(_TABLES, [True, posterior, survey, survey, survey], strict=True)
    names = [name for name, is_possible in wanted if is_possible]
    if posterior:
        names += _OF_FITS
    stored = ["draws.nc"] if draws else []
    tables = [f"{name}.csv" for name in names]
    return ["report.html", *tables, *stored, *figure_names(plots(posterior, survey))]


def prepare(
    path: StrPath, names: list[str], inputs: Iterable[StrPath], is_fit: bool = False
) -> Path:
    """Create the folder, and raise if writing those files would fail or lose the user's own."""
    folder = writable_folder(path)
    require_replaceable([folder / name for name in names], inputs)
    if "draws.nc" in names and holds_a_fit(folder / "draws.nc", is_fit):
        raise ValueError(
            f"{folder / 'draws.nc'} holds a posterior from a fit, and the report's draws "
            "would overwrite it. Choose another output folder, or move that file."
        )
    return folder


def left_over(folder: Path, names: list[str]) -> list[str]:
    """The files that look like part of this report, but were there before."""
    possible = possible_files(draws=True, posterior=True, survey=True)
    return [name for name in possible if name not in names and (folder / name).exists()]
