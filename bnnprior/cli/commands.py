"""From a command's options to its report."""

import itertools
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from bnnprior import array_files
from bnnprior.cli.brief import as_command, as_commands
from bnnprior.cli.lists import split, whole_numbers
from bnnprior.cli.model_inputs import Data, DataOptions
from bnnprior.cli.models import explaining, load_model, loading_code, model_keywords
from bnnprior.cli.networks import NetworkOptions
from bnnprior.cli.tables.files import SUFFIXES, file_type
from bnnprior.cli.tables.learning import picked
from bnnprior.cli.tables.numeric import read_draws
from bnnprior.cli.tables.selection import Selection
from bnnprior.encoding.cells import folded
from bnnprior.estimators.estimate import Estimator, by_draw_and_unit
from bnnprior.estimators.table import estimate_sites
from bnnprior.graph.inputs import ModelCall
from bnnprior.inference_data import get_group, group_names, load_draws
from bnnprior.workflow import checking
from bnnprior.workflow.adaptation import adaptive
from bnnprior.workflow.comparison import Comparison, of_fits
from bnnprior.workflow.fitting import fit as fitting
from bnnprior.workflow.fitting.splits import IN_ORDER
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

    def report(self, function: Callable[..., Report], **options: Any) -> Report:
        """What `check` or `fit` gives, with the notes on the data."""
        with explaining(self.data.notes):
            return self.with_notes(
                function(self.model, *self.data.args, **self._options, **options)
            )

    def with_notes(self, report: Report) -> Report:
        notes, advice = (*self.data.notes, *report.notes), as_commands(report.advice)
        return replace(report, notes=notes, on_data=self.data.notes, advice=advice)

    def changed(self, how: str, **options: Any) -> "Candidate":
        """The candidate, `"tuned"` or `"adaptive"`."""
        if how == "tuned":
            return replace(self, model=self.tune(**options).model)
        with explaining(self.data.notes):
            return replace(
                self, model=adaptive(self.model, *self.data.args, **self._options, **options)
            )

    def call(self) -> ModelCall:
        return ModelCall.of(self.model, self.data.args, self.keywords)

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
    options |= {"posterior": files.posterior, **candidate.data.of_fit}
    return candidate.report(checking.check, **options)


def fit(candidate: Candidate, changes: list[str], **options: Any) -> Report:
    if len(changes) > 1:
        raise ValueError("--adaptive starts from the tuned scales by itself. Leave --tuned out.")
    for how in changes:
        candidate = candidate.changed(how, seed=options["seed"], budget=options["budget"])
    return candidate.report(fitting.fit, **options)


def candidates(
    model_files: list[str],
    assignments: list[str],
    network: NetworkOptions,
    repeated: dict[str, list[str] | None],
    files: DataOptions,
    changes: list[str],
    **options: Any,
) -> dict[str, Callable[[], Candidate]]:
    """Each file's model, or the network under each combination of the `repeated` options.

    Tuning waits until a candidate is asked for, so that its failure is that candidate's alone.
    """
    varied = {name: values for name, values in repeated.items() if values}
    given = {}
    for file, *values in itertools.product([*model_files] or [""], *varied.values()):
        chosen: dict[str, Any] = dict(zip(varied, values, strict=True))
        differing = [str(value) for name, value in chosen.items() if len(varied[name]) > 1]
        name = file or " ".join(differing) or "as given"
        given[name] = Candidate.of(file or None, assignments, replace(network, **chosen), files)
    if len(given) < 2 and not changes:
        raise ValueError(
            "compare needs two different candidates. Repeat --model, --widths, --prior, --bias, "
            "--scaling or --activation, or add --tuned or --adaptive."
        )
    found: dict[str, Callable[[], Candidate]] = {}
    for name, each in given.items():
        found[name] = partial(replace, each)
        for how in changes:
            label = f"{name}, {how}" if len(given) > 1 else how
            found[label] = cache(partial(each.changed, how, **options))
    return found


def compare(candidates: Mapping[str, Callable[[], Candidate]], **options: Any) -> Comparison:
    return Comparison(
        {n: each().report(checking.check, **options) for n, each in candidates.items()}
    )


def compare_fits(
    candidates: Mapping[str, Callable[[], Candidate]],
    files: DataOptions,
    splits: str | None,
    groups: str | None,
    **options: Any,
) -> Comparison:
    data = next(iter(candidates.values()))().data
    labels = None
    if groups is not None and data.cells is not None:
        labels = data.cells.groupby(picked(groups, [*data.cells]), dropna=False).ngroup().to_numpy()
    calls = {name: lambda each=each: each().call() for name, each in candidates.items()}
    options |= {"progress": sys.stderr.isatty()}
    # Standardising again by a training part undoes all that the whole table's moments did.
    comparison = of_fits(calls, _splits(splits), labels, files.standardize, **options)
    reports = {
        name: candidates[name]().with_notes(each) for name, each in comparison.reports.items()
    }
    return replace(comparison, reports=reports)


def _splits(text: str | None) -> int | str | None:
    if text is None or text.isdecimal():
        return text and int(text)
    if folded(text).replace("-", " ") != IN_ORDER:
        raise ValueError(f"--splits takes a number of folds, or in-order; got {text!r}.")
    return IN_ORDER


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
