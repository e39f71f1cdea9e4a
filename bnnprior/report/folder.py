"""The folder that a report is saved in: its files' names, and what they must not replace."""

from collections.abc import Iterable
from pathlib import Path

from bnnprior.files import StrPath, require_replaceable, writable_folder
from bnnprior.inference_data import holds_a_fit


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
