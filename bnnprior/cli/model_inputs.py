"""What `check` calls the model with: the inputs, and for a posterior the training data."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from bnnprior.cli.data_files import Selection, column_names, read_inputs
from bnnprior.cli.models import needs_input
from bnnprior.nn.mlp import MLP
from bnnprior.posterior.mismatch import columns_have_moved

_PAPER_FEATURES = 10_000


@dataclass(frozen=True)
class DataOptions:
    data: Path | None
    selection: Selection
    posterior: Path | None = None
    fit_data: Path | None = None
    target: str | None = None

    def __post_init__(self) -> None:
        if self.fit_data is not None and (self.posterior is None or self.target is None):
            raise ValueError("--fit-data needs --posterior, and --target for its columns of y.")
        if self.target is not None and self.fit_data is None:
            raise ValueError("--target names columns of the training data. Add --fit-data.")

    def inputs(
        self, model: Callable[..., Any], keywords: Mapping[str, Any]
    ) -> tuple[list[Any], str]:
        """The model's positional arguments, and a note on them."""
        if path := self.data or self.fit_data:
            x, note = read_inputs(path, self._without_target(path))
            return [x], note
        if self.selection != Selection():
            raise ValueError(
                "--rows, --columns, --header, --separator and --decimal describe a file. "
                "Add --data."
            )
        if not needs_input(model, keywords):
            return [], ""
        if self.posterior is not None:
            raise ValueError("--posterior needs inputs for its units. Add --data or --fit-data.")
        # Drawn once for all, as in the paper: --seed changes the weights, not the input.
        x = np.random.default_rng(0).standard_normal(_PAPER_FEATURES)
        return [x], f"The input is {len(x):,} standard normal values; --data reads your own."

    def fit(
        self, model: Callable[..., Any], keywords: Mapping[str, Any]
    ) -> tuple[dict[str, Any], str]:
        """The keywords of `check` that describe the posterior, and a note on its data."""
        if self.fit_data is None:
            return {"posterior": self.posterior}, ""
        if isinstance(model, MLP) and model.likelihood is None:
            raise ValueError("--fit-data needs the fit's likelihood. Add --likelihood.")
        all_rows = replace(self.selection, rows=None)
        x, note = read_inputs(self.fit_data, replace(all_rows, without=self.target))
        if self.data is not None and not self.data.samefile(self.fit_data):
            trained = column_names(self.fit_data, replace(all_rows, without=self.target))
            _require_same_order(column_names(self.data, self._without_target(self.data)), trained)
            note = note.replace("The input", "The training input", 1)
        else:
            note = ""  # the input's own note describes this file
        y, _ = read_inputs(self.fit_data, replace(all_rows, columns=self.target))
        y = y[..., 0] if y.shape[-1] == 1 else y
        if np.all((y == y.round()) & (np.abs(y) < 2**31)):  # classes must be ints
            y = y.astype(int)
        filled = list(inspect.signature(model).parameters)[:2]
        others = {name: value for name, value in keywords.items() if name not in filled}
        return {"posterior": self.posterior, "fit_args": (x, y), "fit_kwargs": others}, note

    def _without_target(self, path: Path) -> Selection:
        """The selection, less y if the file is the training data or has the same columns."""
        if self.fit_data is None:
            return self.selection
        if not path.samefile(self.fit_data):
            whole = replace(self.selection, columns=None)
            given, trained = (column_names(file, whole) for file in (path, self.fit_data))
            if not given or given != trained:
                return self.selection
        return replace(self.selection, without=self.target)


def _require_same_order(given: list[str], trained: list[str]) -> None:
    if columns_have_moved(given, trained):
        raise ValueError(
            "--data has columns of --fit-data in other places. Give the order of the fit "
            f"with --columns {','.join(trained)}."
        )
