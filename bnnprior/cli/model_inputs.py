"""What a command calls the model with: the inputs, any y, and a posterior's training data."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from bnnprior.cli.data_files import Selection, column_names, read_inputs, read_named, read_target
from bnnprior.cli.models import needs_input
from bnnprior.cli.observed import Observed, standardised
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
    standardize: bool = False

    def __post_init__(self) -> None:
        if self.fit_data is not None and (self.posterior is None or self.target is None):
            raise ValueError("--fit-data needs --posterior, and --target for its columns of y.")
        if self.target is not None and self.fit_data is None and self.data is None:
            raise ValueError("--target names columns of a file. Add --data, or --fit-data.")
        if self.standardize and (self.data is None or self.posterior is not None):
            raise ValueError(
                "--standardize needs --data, and cannot go with --posterior, whose fit has "
                "settled the scaling. Save the columns as the fit had them."
            )

    @cached_property
    def observed(self) -> Observed | None:
        """The y that goes with the inputs. With training data, the target is the fit's alone."""
        if self.target is None or self.data is None or self.fit_data is not None:
            return None
        return Observed(*read_target(self.data, replace(self.selection, columns=self.target)))

    @cached_property
    def _read(self) -> tuple[Any, str]:
        path: Any = self.data or self.fit_data
        x, note = read_named(path, self._without_target(path))
        if not self.standardize:
            return x, note
        if x.ndim < 2 or len(x) < 2:
            raise ValueError(
                f"--standardize needs several rows, but the input has shape {x.shape}."
            )
        if x.ndim > 2:  # an image's pixels keep their proportions
            return standardised(x, None), f"{note} Its values were standardised together."
        return standardised(x), f"{note} Its columns were standardised."

    def inputs(
        self, model: Callable[..., Any], keywords: Mapping[str, Any]
    ) -> tuple[list[Any], str]:
        """The model's positional arguments, and a note on them."""
        if self.data or self.fit_data:
            x, note = self._read
            if self.observed is None:
                return [x], note
            y, about_y = self.observed.for_model(model, x, keywords, self.standardize)
            return [x, y], f"{note} {about_y}"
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
        y, _ = read_target(self.fit_data, replace(all_rows, columns=self.target))
        filled = list(inspect.signature(model).parameters)[:2]
        others = {name: value for name, value in keywords.items() if name not in filled}
        return {"posterior": self.posterior, "fit_args": (x, y), "fit_kwargs": others}, note

    def _without_target(self, path: Path) -> Selection:
        """The selection, less y if the file is the training data or has the same columns."""
        if self.fit_data is None:
            return replace(self.selection, without=self.target)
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
