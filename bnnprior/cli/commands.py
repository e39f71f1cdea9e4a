"""From a command's options to its report."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bnnprior.arguments import check_choice
from bnnprior.cli.data_files import SUFFIXES, Selection, read_array, read_inputs, read_table
from bnnprior.cli.lists import split, whole_numbers
from bnnprior.cli.model_files import load_model, model_keywords, needs_input
from bnnprior.cli.networks import NetworkOptions
from bnnprior.estimators.estimate import Estimator, by_draw_and_unit
from bnnprior.estimators.table import estimate_sites
from bnnprior.inference_data import get_group, group_names, load_draws
from bnnprior.report import checking
from bnnprior.report.report import Report

_PAPER_FEATURES = 10_000


def check(
    model_file: str | None,
    assignments: list[str],
    network: NetworkOptions,
    data: Path | None,
    selection: Selection,
    sites: str | None,
    index: str | None,
    **options: Any,
) -> Report:
    if model_file is not None and network != NetworkOptions():
        raise ValueError(
            "--model cannot go with --widths, --prior, --activation, --bias, --scaling or --post. "
            "Declare the network in one place."
        )
    if assignments and model_file is None:
        raise ValueError("--arg gives an argument to a model of your own. Add --model.")
    keywords = model_keywords(assignments)
    model = network.build() if model_file is None else load_model(model_file)
    if data is not None:
        x, note = read_inputs(data, selection)
        args = [x]
    elif selection != Selection():
        raise ValueError("--rows, --columns, --header and --decimal describe a file. Add --data.")
    elif not needs_input(model, keywords):
        args, note = [], ""
    else:
        # Drawn once for all, as in the paper: --seed changes the weights, not the input.
        args = [np.random.default_rng(0).standard_normal(_PAPER_FEATURES)]
        note = f"The input is {_PAPER_FEATURES:,} standard normal values; --data reads your own."
    options |= {"sites": split(sites), "index": whole_numbers("--index", index)}
    report = checking.check(model, *args, model_kwargs=keywords, **options)
    return replace(report, notes=tuple(filter(None, [note, *report.notes])))


def estimate(
    path: Path,
    selection: Selection,
    group: str | None,
    sites: str | None,
    index: str | None,
    **options: Any,
) -> Report:
    estimator, suffix, title = Estimator(**options), path.suffix.lower(), str(path)
    check_choice("file type", suffix, [".nc", *SUFFIXES])
    if suffix in (".nc", ".npy") and selection != Selection():
        raise ValueError(
            f"--rows, --columns, --header and --decimal are for text files, not {path}."
        )
    if suffix != ".nc" and (group, sites, index) != (None, None, None):
        raise ValueError(f"--group, --sites and --index are for .nc files, not {path}.")
    notes: tuple[str, ...] = ()
    if suffix == ".nc":
        idata = load_draws(path)
        group = group or ("prior" if "prior" in group_names(idata) else "posterior")
        element, title = whole_numbers("--index", index), f"{path}, group {group}"
        estimates = estimate_sites(get_group(idata, group), estimator, split(sites), element)
    elif suffix == ".npy":
        estimates = {"draws": estimator(by_draw_and_unit(read_array(path)))}
    else:
        table, note = read_table(path, selection)
        notes = (f"Read {path.name}. {note}",)
        estimates = {name: estimator(by_draw_and_unit(column)) for name, column in table.items()}
    draws = next(iter(estimates.values())).draws
    return Report(
        title=f"{title}: {draws:,} draws", idata=None, tails={}, estimates=estimates, notes=notes
    )
