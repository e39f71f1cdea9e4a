"""What a command calls the model with: the inputs, any y, and a posterior's training data."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bnnprior.cli.models import explaining, needs_input
from bnnprior.cli.observed import Observer
from bnnprior.cli.tables.files import WORKBOOK_SUFFIXES, blaming
from bnnprior.cli.tables.kinds import WholeNumbers
from bnnprior.cli.tables.learning import LearnedTable, Lesson
from bnnprior.cli.tables.selection import Selection
from bnnprior.cli.tables.sources import ArraySource, InputFile, open_source
from bnnprior.cli.tables.targets import TargetColumns
from bnnprior.draws.posterior.stored import StoredDraws
from bnnprior.encoding.cells import folded
from bnnprior.encoding.columns import NumberColumn
from bnnprior.encoding.encoding import Encoding
from bnnprior.graph.raw_tables import WithEncoding

_PAPER_FEATURES = 10_000


@dataclass(frozen=True)
class Data:
    """A model's positional arguments, and how they were made.

    Attributes:
        of_fit: The keywords of `check` that describe a posterior's training data.
        cells: The table's rows that `args` hold, as they were read.
    """

    args: list[Any]
    notes: tuple[str, ...] = ()
    encoding: Encoding | None = None
    of_fit: dict[str, Any] = field(default_factory=dict)
    cells: pd.DataFrame | None = None


class TrainingFile(NamedTuple):
    source: InputFile
    training: LearnedTable


@dataclass(frozen=True)
class DataOptions:
    data: Path | None
    selection: Selection
    posterior: Path | None = None
    fit_data: Path | None = None
    target: str | None = None
    standardize: bool = False

    def __post_init__(self) -> None:
        files = [path for path in (self.data, self.fit_data) if path]
        if self.fit_data is not None and (self.posterior is None or self.target is None):
            raise ValueError("--fit-data needs --posterior, and --target for its columns of y.")
        if self.target is not None and not files:
            raise ValueError("--target names columns of a file. Add --data, or --fit-data.")
        if self.standardize and not files:
            raise ValueError("--standardize needs --data.")
        if self.selection != Selection() and not files:
            raise ValueError(
                "--rows, --columns, --drop, --type, --sheet, --header, --separator and --decimal "
                "describe a file. Add --data."
            )
        if self.selection.sheet and not any(f.suffix.lower() in WORKBOOK_SUFFIXES for f in files):
            raise ValueError(f"--sheet is for a workbook, and {files[0]} is none. Leave it out.")

    @cached_property
    def fit(self) -> StoredDraws | None:
        return None if self.posterior is None else StoredDraws.of(self.posterior)

    def training_file(
        self, own: Callable[..., Any] | None, vet: Callable[[TargetColumns], Any] = id
    ) -> TrainingFile | None:
        """The training rows, read for a model of the user's own or else for an MLP."""
        if self.fit_data is not None:
            source = open_source(self.fit_data, replace(self.selection, rows=None))
        elif self.data is not None:
            source = open_source(self.data, self.selection)
        else:
            return None
        return TrainingFile(source, self._learn(source, own, vet))

    def _learn(
        self, source: InputFile, own: Callable[..., Any] | None, vet: Callable[[TargetColumns], Any]
    ) -> LearnedTable:
        wrapper = WithEncoding.within(own)
        known = wrapper.encoding if wrapper else None
        if known and self.standardize and not known.standardises:
            raise ValueError(
                "This model was tuned on columns that were not standardised, and carries that "
                "encoding. Leave --standardize out, or tune again with it."
            )
        whole = WholeNumbers.MAY_BE_KEYS if own else WholeNumbers.MAY_BE_KEYS_OR_CODES
        lesson = Lesson(self.target, self.standardize, whole, known, vet)
        if self.fit is None or known:
            return source.learn(lesson)
        # The fit has settled the columns: a key stays, unless the weights show that it had none.
        training = source.learn(replace(lesson, whole=WholeNumbers.STAY))
        fan_in = np.shape(self.fit.arrays.get("layer1_weight", ()))[-2:-1]
        if not own and fan_in and fan_in[0] != len(training.encoding.labels):
            training = source.learn(lesson)
        if self.target is None:
            _require_nothing_learned(training.encoding)
        return training

    def for_model(
        self, model: Callable[..., Any], keywords: Mapping[str, Any], file: TrainingFile | None
    ) -> Data:
        if file is None:
            return self._without_a_file(model, keywords)
        source, training = file
        role = "input" if self.fit_data is None else "training input"
        x, notes = source.inputs(training.encoding, training, role)
        if training.encoding.standardises:
            notes.append("The inputs were standardised.")
        if training.target is None:
            return Data([x], _filled(notes), training.encoding)
        filled = list(inspect.signature(model).parameters)[:2] if self.fit_data else []
        others = {name: value for name, value in keywords.items() if name not in filled}
        with explaining(_filled(notes)):
            y, encoding, on_y = self._observed(
                Observer(model, x, others), training, training.target
            )
        notes[-1] = f"{notes[-1]} {on_y}".strip()
        if self.fit_data is None:
            return Data([x, y], _filled(notes), encoding, cells=training.rows.cells)
        new, on_new = x, list[str]()
        if self.data or self.selection.rows:
            source = open_source(self.data or self.fit_data, self.selection)
            is_same = isinstance(source, ArraySource) and source.path.samefile(self.fit_data)
            new, on_new = source.inputs(encoding, training if is_same else None, "input")
        of_fit = {"fit_args": (x, y), "fit_kwargs": others}
        return Data([new], _filled([*notes, *on_new]), encoding, of_fit)

    def _observed(
        self, observer: Observer, training: LearnedTable, target: TargetColumns
    ) -> tuple[np.ndarray, Encoding, str]:
        encoding, names = training.encoding, [each.column.name for each in target.columns]
        raw = training.rows.cells[names]
        if [*map(folded, names)] != [folded(column.name) for column in encoding.target]:
            standardize = self.standardize or encoding.standardises
            encoding = observer.with_target(encoding, target, raw, standardize)
        path: Any = self.fit_data or self.data
        with blaming(path):
            y = encoding.y(raw)
        return y, encoding, observer.described(y, encoding)

    def _without_a_file(self, model: Callable[..., Any], keywords: Mapping[str, Any]) -> Data:
        if not needs_input(model, keywords):
            return Data([])
        if self.posterior is not None:
            raise ValueError("--posterior needs inputs for its units. Add --data or --fit-data.")
        if (wrapper := WithEncoding.within(model)) and wrapper.encoding.inputs:
            raise ValueError("This model was tuned on a table, and takes its columns. Add --data.")
        # Drawn once for all, as in the paper: --seed changes the weights, not the input.
        x = np.random.default_rng(0).standard_normal(_PAPER_FEATURES)
        note = f"The input is {len(x):,} standard normal values; --data reads your own."
        return Data([x], (note,))


def _filled(notes: list[str]) -> tuple[str, ...]:
    return tuple(filter(None, notes))


def _require_nothing_learned(encoding: Encoding) -> None:
    """Levels, medians and means of other rows would not be those that the fit had."""
    is_plain = all(isinstance(column, NumberColumn) for column in encoding.inputs)
    if encoding.standardises or encoding.marked or not is_plain:
        raise ValueError(
            "With --posterior, words, dates, gaps and --standardize are encoded as in the training "
            "rows. Name those with --fit-data and --target, or with --target if --data holds them."
        )
