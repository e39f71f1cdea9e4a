"""From a command's options to its report."""

import itertools
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from bnnprior import array_files
from bnnprior.cli.brief import as_command, as_commands
from bnnprior.cli.lists import split, whole_numbers
from bnnprior.cli.model_inputs import Data, DataOptions
from bnnprior.cli.models import explaining, load_model, loading_code, model_keywords
from bnnprior.cli.networks import NetworkOptions
from bnnprior.cli.tables.files import SUFFIXES, file_type
from bnnprior.cli.tables.numeric import read_draws
from bnnprior.cli.tables.selection import Selection
from bnnprior.estimators.estimate import Estimator, by_draw_and_unit
from bnnprior.estimators.table import estimate_sites
from bnnprior.inference_data import get_group, group_names, load_draws
from bnnprior.workflow import checking
from bnnprior.workflow.comparison import Comparison
from bnnprior.workflow.report import Report
from bnnprior.workflow.tuning import tune as tuning
from bnnprior.workflow.tuning.tuned import Tuned
from bnnprior.workflow.weights import estimate_weights


@dataclass(frozen=True)
class Candidate:
    """A model as the options declare it, with its arguments and the code that makes it."""

    model: Callable[..., Any]
    data: Data
    keywords: dict[str, Any]
    code: str

    @classmethod
    def of(
        cls, file: str | None, assignments: list[str], network: NetworkOptions, files: DataOptions
    ) -> "Candidate":
        if file is not None and network != NetworkOptions():
            raise ValueError(
                "--model cannot go with --widths, --prior, --activation, --bias, --scaling, "
                "--post, --likelihood or --noise. Declare the network in one place."
            )
        if assignments and file is None:
            raise ValueError("--arg gives an argument to a model of your own. Add --model.")
        keywords = model_keywords(assignments)
        if file is not None:
            model, code = load_model(file), loading_code(file, keywords)
            read = files.training_file(model)
        else:
            if files.fit_data and not network.likelihood:
                raise ValueError("--fit-data needs the fit's likelihood. Add --likelihood.")
            read = files.training_file(None, partial(network.suiting, fit=files.fit))
            if read and read.training.target:
                network = network.suiting(read.training.target, files.fit)
            model, code = network.build(), network.code
        return cls(model, files.for_model(model, keywords, read), keywords, code)

    def check(self, **options: Any) -> Report:
        with explaining(self.data.notes):
            report = checking.check(self.model, *self.data.args, **self._options, **options)
        notes, advice = (*self.data.notes, *report.notes), as_commands(report.advice)
        return replace(report, notes=notes, on_data=self.data.notes, advice=advice)

    def tune(self, **options: Any) -> Tuned:
        with explaining(self.data.notes):
            tuned = tuning.tune(self.model, *self.data.args, **self._options, **options)
        notes = tuple(map(as_command, tuned.notes))
        return replace(tuned, advice=as_commands(tuned.advice), notes=notes)

    @property
    def _options(self) -> dict[str, Any]:
        return {"model_kwargs": self.keywords, "progress": sys.stderr.isatty()}


def check(
    candidate: Candidate, files: DataOptions, sites: str | None, index: str | None, **options: Any
) -> Report:
    options |= {"sites": split(sites), "index": whole_numbers("--index", index)}
    return candidate.check(posterior=files.posterior, **candidate.data.of_fit, **options)


def compare(
    model_files: list[str],
    assignments: list[str],
    network: NetworkOptions,
    repeated: dict[str, list[str] | None],
    files: DataOptions,
    with_tuned: bool,
    **options: Any,
) -> Comparison:
    """Each file's model, or the network under each combination of the `repeated` options."""
    varied = {name: values for name, values in repeated.items() if values}
    candidates = {}
    for file, *values in itertools.product([*model_files] or [""], *varied.values()):
        chosen: dict[str, Any] = dict(zip(varied, values, strict=True))
        differing = [str(value) for name, value in chosen.items() if len(varied[name]) > 1]
        name = file or " ".join(differing) or "as given"
        candidates[name] = Candidate.of(
            file or None, assignments, replace(network, **chosen), files
        )
    if len(candidates) < 2 and not with_tuned:
        raise ValueError(
            "compare needs two different candidates. Repeat --model, --widths, --prior, --bias, "
            "--scaling or --activation, or add --tuned."
        )
    reports = {}
    for name, candidate in candidates.items():
        reports[name] = candidate.check(**options)
        if with_tuned:
            model = candidate.tune(seed=options["seed"], budget=options["budget"]).model
            tuned = replace(candidate, model=model)
            reports[f"{name}, tuned" if len(candidates) > 1 else "tuned"] = tuned.check(**options)
    return Comparison(reports)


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
            "--rows, --columns, --drop, --sheet, --header, --separator and --decimal are for "
            f"tables, not {path}."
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
        table, note = read_draws(path, selection)
        notes = (f"Read {path.name}. {note}",)
        estimates = {name: estimator(by_draw_and_unit(column)) for name, column in table.items()}
    draws = next(iter(estimates.values())).draws
    return Report(
        title=f"{title}: {draws:,} draws", idata=None, tails={}, estimates=estimates, notes=notes
    )
