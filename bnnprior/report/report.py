"""The result of `check`."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from bnnprior.curve import TailCurve
from bnnprior.estimators.estimate import TailEstimate
from bnnprior.estimators.table import tabulate
from bnnprior.files import StrPath, write_files
from bnnprior.inference_data import as_netcdf
from bnnprior.priors.tail import Tail
from bnnprior.probe.result import TailProbe
from bnnprior.report import layout, posterior_text, text
from bnnprior.report.comparison import PosteriorReport
from bnnprior.report.findings import Findings
from bnnprior.report.folder import file_names, prepare
from bnnprior.report.page import page

if TYPE_CHECKING:
    from matplotlib.figure import Figure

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
    findings: dict[str, Findings] = field(default_factory=dict)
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
        if self.tails:
            tails = [self.tails[site] for site in table.index]
            table.insert(0, "theory", [tail.beta for tail in tails])
            table.insert(1, "status", [tail.status for tail in tails])
            found = pd.DataFrame([self.findings[site].row() for site in table.index], table.index)
            table = pd.concat([table.drop(columns="warnings"), found, table["warnings"]], axis=1)
            table["theory_reason"] = [tail.reason for tail in tails]
        return table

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
            sections.append(posterior_text.section(self.posterior, self.table))
        return sections


def _encoded(content: str) -> bytes:
    return content.encode("utf-8", errors="backslashreplace")


def _as_csv(table: pd.DataFrame) -> bytes:
    return _encoded(table.reset_index().map(_as_spreadsheet_text).to_csv(index=False))


def _as_spreadsheet_text(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell
