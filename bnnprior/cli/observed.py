"""The y of `--target`: what kind it is, and the form in which a model takes it."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.outcomes import Outcome, outcomes_of
from bnnprior.graph.trace import trace_model

_MOST_CLASSES, _MOST_NAMED = 20, 12


def standardised(values: Any, axis: int | None = 0) -> Any:
    """A constant column becomes 0."""
    array = np.asarray(values, float)
    varies = np.ptp(array, axis) > 0
    return (values - array.mean(axis)) * varies / np.where(varies, array.std(axis), 1)


class Observed(NamedTuple):
    y: np.ndarray
    names: list[str]  # of its classes, if they were words

    def looks_like_classes(self, outputs: Any) -> bool:
        """Words; whole numbers for a network of several outputs; or else all of 0, 1, ..., k."""
        if self.y.ndim > 1 or self.y.dtype.kind != "i":
            return False
        values = np.unique(self.y)
        most = 2 if outputs == 1 else _MOST_CLASSES
        is_range = 1 < len(values) <= most and np.array_equal(values, range(len(values)))
        return bool(self.names) or (outputs or 1) > 1 or is_range

    def outputs(self, are_classes: bool) -> int:
        if not are_classes:
            return self.y[0].size
        return count if (count := int(min(self.y.max(), len(self.y))) + 1) > 2 else 1

    def for_model(
        self, model: Callable[..., Any], x: Any, keywords: Mapping[str, Any], standardize: bool
    ) -> tuple[np.ndarray, str]:
        """In the shape of the model's own outcome, and a note on it."""
        try:
            inspect.signature(model).bind_partial(x, self.y, **keywords)
        except TypeError as error:
            raise ValueError(
                f"--target passes y as the model's second argument, but {error}. Write the model "
                "as model(x, y=None), and leave y out of --arg."
            ) from error
        y, own = self.y, _first_outcome(model, [x], keywords)
        if own is not None and own.drawn.size == y.size:
            y = y.reshape(own.drawn.shape)
        outcome = _first_outcome(model, [x, y], keywords, must_run=own is None or not self.names)
        if (outcome := outcome or own) is None:
            raise ValueError(
                "--target needs a model that observes y, and this one has no such site. Add "
                'numpyro.sample("y", ..., obs=y) to it.'
            )
        if self.names:
            return y, self._on_classes(outcome)
        if standardize and outcome.is_real:
            return standardised(y), "y was standardised too."
        if outcome.fault:
            raise ValueError(outcome.fault)
        kind = f"one of {outcome.classes} classes" if outcome.classes else "a number"
        return y, f"y is read as {kind}."

    def _on_classes(self, outcome: Outcome) -> str:
        listed = ", ".join(self.names[:_MOST_NAMED]) + ", ..." * (len(self.names) > _MOST_NAMED)
        if outcome.classes < len(self.names):
            has = f"has {outcome.classes}" if outcome.classes else "predicts numbers"
            raise ValueError(
                f"The target has {len(self.names):,} classes ({listed}), but the model {has}. Give "
                "it an output for each class, or choose another --target."
            )
        return f"The classes of y, from 0, are {listed}."


def _first_outcome(
    model: Callable[..., Any], args: list[Any], keywords: Mapping[str, Any], must_run: bool = False
) -> Outcome | None:
    with suppress(*() if must_run else [Exception]):  # a model need not run without y
        return next(iter(outcomes_of(trace_model(ModelCall.of(model, args, keywords)))[0]), None)
    return None
