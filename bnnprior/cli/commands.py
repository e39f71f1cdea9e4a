"""From a command's options to its report."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from bnnprior import array_files
from bnnprior.cli.data_files import SUFFIXES, Selection, file_type, read_table
from bnnprior.cli.lists import split, whole_numbers
from bnnprior.cli.model_inputs import DataOptions
from bnnprior.cli.models import NetworkOptions, load_model, model_keywords
from bnnprior.estimators.estimate import Estimator, by_draw_and_unit
from bnnprior.estimators.table import estimate_sites
from bnnprior.inference_data import get_group, group_names, load_draws
from bnnprior.report import checking
from bnnprior.report.report import Report
from bnnprior.report.weights import estimate_weights


def check(
    model_file: str | None,
    assignments: list[str],
    network: NetworkOptions,
    files: DataOptions,
    sites: str | None,
    index: str | None,
    **options: Any,
) -> Report:
    if model_file is not None and network != NetworkOptions():
        raise ValueError(
            "--model cannot go with --widths, --prior, --activation, --bias, --scaling, --post, "
            "--likelihood or --noise. Declare the network in one place."
        )
    if assignments and model_file is None:
        raise ValueError("--arg gives an argument to a model of your own. Add --model.")
    keywords = model_keywords(assignments)
    model = network.build() if model_file is None else load_model(model_file)
    args, note = files.inputs(model, keywords)
    fit, note_on_fit = files.fit(model, keywords)
    options |= fit | {"sites": split(sites), "index": whole_numbers("--index", index)}
    report = checking.check(model, *args, model_kwargs=keywords, **options)
    return replace(report, notes=tuple(filter(None, [note, note_on_fit, *report.notes])))


def estimate(
    path: Path,
    selection: Selection,
    group: str | None,
    sites: str | None,
    index: str | None,
    **options: Any,
) -> Report:
    estimator, title = Estimator(**options), str(path)
    suffix = file_type(path, [".nc", *SUFFIXES, *array_files.SUFFIXES])
    if suffix in (".nc", ".npy", *array_files.SUFFIXES) and selection != Selection():
        raise ValueError(
            f"--rows, --columns, --header, --separator and --decimal are for text files, "
            f"not {path}."
        )
    if suffix != ".nc" and (group, index) != (None, None):
        raise ValueError(f"--group and --index are for .nc files, not {path}.")
    if suffix in array_files.SUFFIXES:
        return estimate_weights(path, sites=split(sites), **options)
    if suffix != ".nc" and sites is not None:
        raise ValueError(f"--sites is for .nc, .safetensors and .npz files, not {path}.")
    notes: tuple[str, ...] = ()
    if suffix == ".nc":
        idata = load_draws(path)
        group = group or ("prior" if "prior" in group_names(idata) else "posterior")
        element, title = whole_numbers("--index", index), f"{path}, group {group}"
        estimates = estimate_sites(get_group(idata, group), estimator, split(sites), element)
    elif suffix == ".npy":
        array = array_files.read_array(path)
        is_column = array.size == len(array)  # of draws, not of chains with one draw each
        estimates = {"draws": estimator(by_draw_and_unit(array.ravel() if is_column else array))}
    else:
        table, note = read_table(path, selection)
        notes = (f"Read {path.name}. {note}",)
        estimates = {name: estimator(by_draw_and_unit(column)) for name, column in table.items()}
    draws = next(iter(estimates.values())).draws
    return Report(
        title=f"{title}: {draws:,} draws", idata=None, tails={}, estimates=estimates, notes=notes
    )
