"""The result of `check`, and the folder that it is saved in."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from bnnprior.curve import TailCurve
from bnnprior.estimators.estimate import TailEstimate
from bnnprior.estimators.table import tabulate
from bnnprior.files import StrPath, require_replaceable, writable_folder, write_files
from bnnprior.inference_data import as_netcdf, holds_a_fit
from bnnprior.priors.tail import Tail
from bnnprior.probe.tail import TailProbe
from bnnprior.report import layout, text
from bnnprior.report.layout import page
from bnnprior.report.results import PosteriorReport, SiteResult

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LAST_COLUMNS = (
    "probe probe_se log10_onset verdict kurtosis p_beyond_10_sd one_in_a_million p_zero "
    "verdict_reason warnings theory_reason"
)
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Report:
    """Theory, probe and draws side by side. Print it for the table and how to read it.

    Attributes:
        idata: The draws, in ArviZ's container.
        tails: Each site's tail by theory; empty for draws that came without a model.
        estimates: Each site's fit to the draws.
        notes: What was chosen on the user's behalf.
        posterior: The posterior's results, if one was given. The plot functions take it too.
        recipe: The command or call that made it.
        sources: The files that it was made from, which `save` refuses to overwrite.
    """

    title: str
    idata: Any
    tails: dict[str, Tail]
    estimates: dict[str, TailEstimate]
    findings: dict[str, SiteResult] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    posterior: PosteriorReport | None = None
    recipe: str = ""
    sources: tuple[Path, ...] = ()

    @property
    def probes(self) -> dict[str, TailProbe]:
        """Each site's β as the probe measures it."""
        return {site: found.probe for site, found in self.findings.items()}

    @property
    def curves(self) -> dict[str, TailCurve]:
        """The exact or probed survival curve of each site that has one."""
        return {site: found.curve for site, found in self.findings.items() if found.curve}

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row per site."""
        table = tabulate(self.estimates)
        if not self.tails:
            return table
        first, last = (
            pd.DataFrame([self.findings[site].row(columns) for site in table.index], table.index)
            for columns in ("theory status", _LAST_COLUMNS)
        )
        return pd.concat([first, table.drop(columns="warnings"), last], axis=1)

    @cached_property
    def posterior_table(self) -> pd.DataFrame | None:
        """A row per site, with the prior's draws beside the posterior's; None without one."""
        return None if self.posterior is None else self.posterior.table

    def plot(self) -> "Figure":
        """All the plots in one figure."""
        from bnnprior.plots.overview import plot_overview  # Matplotlib is slow to import

        return plot_overview(self)

    def save(self, folder: StrPath) -> None:
        """Write `report.html`, the tables as CSV, `draws.nc`, and each figure as PNG and PDF.

        If that fails or is interrupted, the folder's files stay as they were.
        """
        names = file_names(draws=self.idata is not None, posterior=self.posterior is not None)
        folder, files = prepare(folder, names, self.sources), self._files()
        write_files({folder / name: files[name] for name in names})

    def _files(self) -> dict[str, bytes]:
        from bnnprior.plots.overview import figure_files

        figures = figure_files(self)
        images = {name[:-4]: image for name, image in figures.items() if name.endswith(".png")}
        findings = {"The prior": self.table, "The posterior": self.posterior_table}
        html = page(findings, self._sections(), images, self.recipe)
        files: dict[str, bytes] = {"report.html": _encoded(html), **figures}
        files["table.csv"] = _as_csv(self.table)
        if self.posterior_table is not None:
            files["posterior_table.csv"] = _as_csv(self.posterior_table)
        if self.idata is not None:
            files["draws.nc"] = as_netcdf(self.idata)
        return files

    def __repr__(self) -> str:
        return "\n\n".join(map(layout.as_text, self._sections()))

    def _repr_html_(self) -> str:
        return "".join(map(layout.as_html, self._sections()))

    def _sections(self) -> list[layout.Section]:
        paragraphs = text.paragraphs(self.table, self.estimates, self.notes)
        sections = [layout.Section(self.title, layout.blocks(self.table), paragraphs)]
        if self.posterior is not None:
            sections.append(text.posterior_section(self.posterior, self.table))
        return sections


def _encoded(content: str) -> bytes:
    return content.encode("utf-8", errors="backslashreplace")


def _as_csv(table: pd.DataFrame) -> bytes:
    return _encoded(table.reset_index().map(_as_spreadsheet_text).to_csv(index=False))


def _as_spreadsheet_text(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell


def file_names(*, draws: bool, posterior: bool) -> list[str]:
    from bnnprior.plots.overview import FORMATS, plots  # Matplotlib is slow to import

    figures = [f"{name}.{suffix}" for name in plots(posterior) for suffix in FORMATS]
    optional = ["draws.nc"] * draws + ["posterior_table.csv"] * posterior
    return ["report.html", "table.csv", *optional, *figures]


def prepare(path: StrPath, names: list[str], inputs: Iterable[StrPath]) -> Path:
    """Create the folder, and raise if writing those files would fail or lose the user's own."""
    folder = writable_folder(path)
    require_replaceable([folder / name for name in names], inputs)
    if "draws.nc" in names and holds_a_fit(folder / "draws.nc"):
        raise ValueError(
            f"{folder / 'draws.nc'} holds a posterior that no report saved, and the report's draws "
            "would overwrite it. Choose another output folder, or move that file."
        )
    return folder


def left_over(folder: Path, names: list[str]) -> list[str]:
    """The files that look like part of this report, but were there before."""
    possible = file_names(draws=True, posterior=True)
    return [name for name in possible if name not in names and (folder / name).exists()]
