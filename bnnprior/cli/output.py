"""What a command prints and writes, and its exit status."""

import json
import math
import os
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TextIO

import jax
import pandas as pd
import typer
from tqdm import tqdm

from bnnprior.analysis.advice.problems import Advice
from bnnprior.cli.brief import in_brief, opening
from bnnprior.cli.status import BAD_INPUT, DISAGREES
from bnnprior.inference_data import first_draws, get_group
from bnnprior.workflow.comparison import Comparison
from bnnprior.workflow.report import Report, left_over, prepare

_BYTES_OF_A_GROUP = 8e6


@dataclass(frozen=True)
class Destination:
    """The folder of `--out`, and the command's own inputs."""

    path: Path
    inputs: tuple[Path, ...]
    with_draws: bool
    all_draws: bool

    @classmethod
    def of(
        cls,
        out: Path | None,
        inputs: Iterable[Path | None],
        names: Callable[[], list[str]],
        all_draws: bool = True,
        is_fit: bool = False,
    ) -> "Destination | None":
        """Raises now, before any work, what saving files of those names would raise after it."""
        if out is None:
            return None
        given = tuple(filter(None, inputs))
        new_folders = [folder for folder in (out, *out.parents) if not os.path.lexists(folder)]
        prepare(out, names(), given, is_fit)
        for folder in new_folders:  # so that a refusal leaves nothing behind
            with suppress(OSError):
                folder.rmdir()
        return cls(out, given, "draws.nc" in names(), all_draws)

    def save(self, result: Report | Comparison) -> None:
        message = f"\nSaved the results in {self.path}. Start with "
        if isinstance(result, Comparison):
            replace(result, sources=self.inputs).save(self.path)
            return typer.echo(f"{message}comparison.html.", err=True)
        saved = replace(result, sources=self.inputs)
        has_draws = "draws.nc" in (names := result.file_names(self.with_draws))
        if has_draws and not self.all_draws:
            saved = replace(saved, idata=first_draws(result.idata, _BYTES_OF_A_GROUP))
        saved.save(self.path, draws=self.with_draws)
        message += "report.html."
        if has_draws:
            message += f" {_on_draws(self.path / 'draws.nc', saved, result)}"
        if older := left_over(self.path, names):
            message += f" These were there before, and are no part of them: {', '.join(older)}."
        return typer.echo(message, err=True)


def _on_draws(path: Path, saved: Report, whole: Report) -> str:
    size = tqdm.format_sizeof(path.stat().st_size, "B")
    kept, drawn = (get_group(each.idata, "prior").sizes["draw"] for each in (saved, whole))
    if whole.is_fit:
        return f"draws.nc holds the fit, in {size}."
    if kept == drawn:
        return f"draws.nc takes {size}; --no-draws leaves it out."
    return f"draws.nc has the first {kept:,} draws, in {size}; with --draws it has them all."


@contextmanager
def refusing_bad_input() -> Iterator[None]:
    """Bad input ends in a message on stderr."""
    try:
        yield
    except BrokenPipeError:
        raise
    except (ValueError, TypeError, OSError, MemoryError) as error:
        message = str(error)
        if isinstance(error, OSError) and error.filename:
            message = f"{error.filename}: {error.strerror}."
        typer.echo(f"Error: {message}", err=True)
        raise typer.Exit(BAD_INPUT) from error


@dataclass(frozen=True)
class Delivery:
    """Calling it prints and saves a result, less any advice that `early` has printed."""

    whole: Callable[[Report | Comparison], None]
    early: Callable[[Report], None] | None

    def __call__(self, result: Report | Comparison) -> None:
        self.whole(result)


@contextmanager
def reporting(
    arguments: list[str] | None,
    out: Destination | None,
    *,
    as_json: bool,
    explain: bool,
    distributed: bool = False,
    all_tables: bool = False,
) -> Iterator[Delivery]:
    """`arguments` are the command's."""
    stdout, printed = sys.stdout, ""

    def print_advice(report: Report) -> None:
        nonlocal printed
        with suppress(BrokenPipeError):  # it is raised again once the files are safe
            stdout.write(text := f"{opening(report, explain)}\n")
            stdout.flush()
            printed = text

    def deliver(report: Report | Comparison) -> None:
        if arguments:
            report = replace(report, recipe=shlex.join(["bnnprior", *arguments]))
        if not distributed or jax.process_index() == 0:
            write(report)
        verdicts = (table.get("verdict", []) for table in _tables(report).values())
        if any("disagrees" in list(each) for each in verdicts) or _is_no_answer(report):
            raise typer.Exit(DISAGREES)

    def write(report: Report | Comparison) -> None:
        try:
            worded = repr if explain else in_brief
            text = _as_json(report, all_tables) if as_json else worded(report)
            print(f"{text}\n".removeprefix(printed), end="", file=stdout, flush=True)
        except BrokenPipeError:
            if not printed:  # or else its reader has had all that it wanted
                raise
        finally:  # a closed pipe, as after `| head`, must not lose the files
            if out is not None:
                out.save(report)

    # A model's own prints must not spoil the JSON.
    with refusing_bad_input(), redirect_stdout(sys.stderr):
        if distributed:
            _join_the_job()
            stdout = _private_stdout()
        yield Delivery(deliver, None if as_json or distributed else print_advice)


def _is_no_answer(result: Report | Comparison) -> bool:
    if isinstance(result, Comparison):
        return result.choice.is_withheld
    return result.is_fit and not (result.posterior and result.posterior.fit.predictions_mixed)


def _join_the_job() -> None:
    try:
        jax.distributed.initialize()
    except ValueError as error:
        raise ValueError(
            f"--distributed found no cluster job ({error}). Start it with srun or mpirun, or call "
            "jax.distributed.initialize with an address in a script of your own."
        ) from error


def _private_stdout() -> TextIO:
    """The collectives' C++ code writes to descriptor 1, so that now leads to stderr."""
    stream = os.fdopen(os.dup(1), "w", errors="backslashreplace")
    os.dup2(2, 1)
    return stream


def _as_json(result: Report | Comparison, all_tables: bool) -> str:
    """Programs count on the keys that come without `--target`, so the rows take in the rest."""
    tables = _tables(result)
    if isinstance(result, Comparison):
        reports = result.reports
        notes = dict.fromkeys(note for report in reports.values() for note in report.notes)
        content = {"sites": strict_rows(result.table, notes)}
        content["advice"] = [
            {"name": n, **strict_advice(a)} for n, r in reports.items() for a in r.advice
        ]
        if result.cards:
            is_best = result.scores.index.isin(result.best)
            scores = result.scores.assign(best=is_best)
            content["scores"] = strict_rows(scores, filter(None, [result.decision]))
        return json.dumps(content, allow_nan=False, indent=2)
    if result.survey is not None:
        sites = tables["sites"].join(result.layers)
        messages = [" ".join(a.message for a in result.advice if a.site == s) for s in sites.index]
        tables["sites"] = sites.assign(advice=messages)
    content = {key: strict_rows(table, result.notes) for key, table in tables.items()}
    if all_tables and result.survey is not None:
        more = {"layers": result.layers, "predictive": result.predictive}
        if result.is_fit:
            more |= {"posterior_predictive": result.posterior_predictive, "learned": result.learned}
        content |= {key: strict_rows(table, [result.survey.basis]) for key, table in more.items()}
        content["advice"] = [*map(strict_advice, result.advice)]
    return json.dumps(content, allow_nan=False, indent=2)


def strict_rows(table: pd.DataFrame, notes: Iterable[str]) -> list[dict[str, Any]]:
    # The notes go in the rows, because programs take every value at the top level for a table.
    rows = table.assign(notes=" ".join(notes)).reset_index().to_dict("records")
    return [{column: _strict(value) for column, value in row.items()} for row in rows]


def strict_advice(advice: Advice) -> dict[str, Any]:
    return {field: _strict(value) for field, value in advice._asdict().items()}


def _tables(report: Report | Comparison) -> dict[str, pd.DataFrame]:
    if isinstance(report, Comparison):
        return {"sites": report.table}
    tables = {"sites": report.table, "posterior_sites": report.posterior_table}
    return {key: table for key, table in tables.items() if table is not None}


def _strict(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value
