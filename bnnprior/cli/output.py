"""What a command prints and writes, and its exit status."""

import json
import math
import os
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TextIO

import jax
import pandas as pd
import typer

from bnnprior.cli.status import BAD_INPUT, DISAGREES
from bnnprior.report.report import Report, file_names, left_over, prepare


@dataclass(frozen=True)
class Destination:
    """The folder of `--out`, the files that will go there, and the command's own inputs."""

    path: Path
    names: list[str]
    inputs: tuple[Path, ...]

    @classmethod
    def of(
        cls, out: Path | None, inputs: Iterable[Path | None], *, draws: bool, posterior: bool
    ) -> "Destination | None":
        """Raises now, before any work, what saving would raise after it."""
        if out is None:
            return None
        names = file_names(draws=draws, posterior=posterior)
        given = tuple(filter(None, inputs))
        return cls(prepare(out, names, given), names, given)

    def save(self, report: Report) -> None:
        replace(report, sources=self.inputs).save(self.path)
        message = f"\nSaved the results in {self.path}. Start with report.html."
        if older := left_over(self.path, self.names):
            message += f" These were there before, and are no part of them: {', '.join(older)}."
        typer.echo(message, err=True)


@contextmanager
def refusing_bad_input() -> Iterator[None]:
    """Bad input ends in one line, on stderr."""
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


@contextmanager
def reporting(
    arguments: list[str] | None,
    out: Destination | None,
    *,
    as_json: bool,
    distributed: bool = False,
) -> Iterator[Callable[[Report], None]]:
    """Yield a function that prints and saves a report. `arguments` are the command's."""
    stdout = sys.stdout

    def deliver(report: Report) -> None:
        if arguments:
            report = replace(report, recipe=shlex.join(["bnnprior", *arguments]))
        if not distributed or jax.process_index() == 0:
            write(report)
        if any("disagrees" in list(table.get("verdict", [])) for table in _tables(report).values()):
            raise typer.Exit(DISAGREES)

    def write(report: Report) -> None:
        try:
            print(_as_json(report) if as_json else report, file=stdout, flush=True)
        finally:  # a closed pipe, as after `| head`, must not lose the files
            if out is not None:
                out.save(report)

    # A model's own prints must not spoil the JSON.
    with refusing_bad_input(), redirect_stdout(sys.stderr):
        if distributed:
            _join_the_job()
            stdout = _private_stdout()
        yield deliver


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


def _as_json(report: Report) -> str:
    content = {key: strict_rows(table, report.notes) for key, table in _tables(report).items()}
    return json.dumps(content, allow_nan=False, indent=2)


def strict_rows(table: pd.DataFrame, notes: Iterable[str]) -> list[dict[str, Any]]:
    # The notes go in the rows, because programs take every value at the top level for a table.
    rows = table.assign(notes=" ".join(notes)).reset_index().to_dict("records")
    return [{column: _strict(value) for column, value in row.items()} for row in rows]


def _tables(report: Report) -> dict[str, pd.DataFrame]:
    tables = {"sites": report.table, "posterior_sites": report.posterior_table}
    return {key: table for key, table in tables.items() if table is not None}


def _strict(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value
