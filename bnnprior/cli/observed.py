"""The y of `--target`, in the form that a model observes."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bnnprior.cli.tables.learning import moments
from bnnprior.cli.tables.summary import listed
from bnnprior.cli.tables.targets import TargetColumns
from bnnprior.encoding.columns import WordColumn
from bnnprior.encoding.encoding import Encoding
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.outcomes import Outcome, outcomes_of
from bnnprior.graph.trace import trace_model


class Observer:
    """A model at its inputs, which can say what it observes there."""

    def __init__(self, model: Callable[..., Any], x: Any, keywords: Mapping[str, Any]) -> None:
        try:
            inspect.signature(model).bind_partial(x, None, **keywords)
        except TypeError as error:
            raise ValueError(
                f"--target passes y as the model's second argument, but {error}. Write the model "
                "as model(x, y=None), and leave y out of --arg."
            ) from error
        self.model, self.x, self.keywords = model, x, keywords

    def with_target(
        self, encoding: Encoding, target: TargetColumns, raw: pd.DataFrame, standardize: bool
    ) -> Encoding:
        """The encoding, with y as the model's classes or numbers and in the model's shape."""
        columns = [each.column for each in target.columns]
        y_shape = (-1,) if len(columns) == 1 else (-1, len(columns))
        encoding = replace(encoding, target=columns, y_shape=y_shape, y_centre=0, y_scale=1)
        y = encoding.y(raw)
        outcome = None
        with suppress(Exception):  # a model need not run without y
            outcome = self._outcome()
        outcome = outcome or self._outcome(y)
        if outcome.drawn.size == y.size:
            encoding = replace(encoding, y_shape=_for_any_rows(outcome.drawn.shape, len(raw)))
        if target.words or (outcome.classes and len(columns) == 1):
            classes = target.classes(outcome.classes)
            _require_room(classes, outcome)
            return replace(encoding, target=[WordColumn(target.name, classes)])
        if not (standardize and outcome.is_real):
            return encoding
        centres, scales = zip(*map(moments, y.reshape(len(raw), -1).T), strict=True)
        if len(columns) == 1:
            return replace(encoding, y_centre=centres[0], y_scale=scales[0])
        return replace(encoding, y_centre=list(centres), y_scale=list(scales))

    def described(self, y: np.ndarray, encoding: Encoding) -> str:
        """A note on how y was read. Raises if the model cannot observe it."""
        if (outcome := self._outcome(y)).fault:
            raise ValueError(outcome.fault)
        column = encoding.target[0]
        if isinstance(column, WordColumn):
            return f"The classes of y, from 0, are {listed(column.levels)}."
        if np.any(encoding.y_centre) or np.any(np.not_equal(encoding.y_scale, 1)):
            return "y is read as a number, and was standardised."
        if outcome.is_discrete and not outcome.classes:
            return "y is read as counts."
        return "y is read as classes." if outcome.classes else "y is read as a number."

    def _outcome(self, *y: np.ndarray) -> Outcome:
        call = ModelCall.of(self.model, [self.x, *y], self.keywords)
        if not (outcomes := outcomes_of(trace_model(call))[0]):
            raise ValueError(
                "--target needs a model that observes y, and this one has no such site. Add "
                'numpyro.sample("y", ..., obs=y) to it.'
            )
        return outcomes[0]


def _for_any_rows(shape: tuple[int, ...], rows: int) -> tuple[int, ...]:
    if rows not in shape:
        return shape
    axis = shape.index(rows)
    return (*shape[:axis], -1, *shape[axis + 1 :])


def _require_room(classes: tuple[str, ...], outcome: Outcome) -> None:
    if outcome.classes < len(classes):
        has = f"has {outcome.classes}" if outcome.classes else "predicts numbers"
        raise ValueError(
            f"The target has {len(classes):,} classes ({listed(classes)}), but the model {has}. "
            "Give it an output for each class, or choose another --target."
        )
