"""How a whole table is encoded."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bnnprior.encoding.cells import Cells, Problems, folded
from bnnprior.encoding.columns import UNKNOWN, Column, WordColumn

IS_ENCODED = "is_encoded"  # in a frame's attrs, so that none is encoded twice
_MOST_NAMED = 12


class Encoded(NamedTuple):
    """A table's inputs, with how many cells of each column were gaps and how many new words."""

    inputs: pd.DataFrame
    gaps: dict[str, int]
    new_words: dict[str, int]


@dataclass(frozen=True)
class Encoding:
    """How a raw table becomes a network's x and y. `bnnprior tune` writes one into its file.

    Attributes:
        inputs: The columns that x is made of. They are found by name, and others are ignored.
        marked: Those that get one more input, after all others: 1 where the cell was a gap.
        target: The columns of y. A `WordColumn` gives classes from 0.
        x_centre: Taken from x, before it is divided by `x_scale`. A number, or one for each input.
        y_centre: The same for y, with `y_scale`.
        y_shape: The shape of y, with -1 for the number of rows.
    """

    inputs: Sequence[Column] = ()
    marked: Sequence[str] = ()
    target: Sequence[Column] = ()
    x_centre: Any = 0
    x_scale: Any = 1
    y_centre: Any = 0
    y_scale: Any = 1
    y_shape: tuple[int, ...] = (-1,)

    @property
    def labels(self) -> list[str]:
        """The name of each input."""
        of_columns = [label for column in self.inputs for label in column.labels]
        return [*of_columns, *(f"{name} is a gap" for name in self.marked)]

    @property
    def standardises(self) -> bool:
        return bool(np.any(self.x_centre) or np.any(np.not_equal(self.x_scale, 1)))

    def x(self, table: Any) -> np.ndarray:
        """The inputs for a raw DataFrame, or for an array of the raw columns in their order."""
        if self.inputs:
            return self.encoded(pd.DataFrame(table)).inputs.to_numpy()
        return (np.asarray(table) - self.x_centre) / self.x_scale if self.standardises else table

    def encoded(self, table: pd.DataFrame) -> Encoded:
        problems, labels = Problems(), self.labels
        x, start = np.empty((len(table), len(labels))), 0
        markers = dict(zip(self.marked, x.T[len(labels) - len(self.marked) :], strict=True))
        gaps, new_words = {}, {}
        for column, place in zip(self.inputs, self._places(self.inputs, table), strict=True):
            with problems.collecting():
                values = column.read(Cells(table.iloc[:, place]))
                x[:, start : start + len(column.labels)] = column.features(values)
                is_gap = np.isnan(values)
                if isinstance(column, WordColumn):
                    is_gap = column.gaps(values)
                    new_words[column.name] = int((values == UNKNOWN).sum())
                gaps[column.name] = int(is_gap.sum())
                if column.name in markers:
                    markers[column.name][:] = is_gap
            start += len(column.labels)
        problems.raise_any()
        x -= self.x_centre
        x /= self.x_scale
        inputs = pd.DataFrame(x, columns=labels, copy=False)
        inputs.attrs[IS_ENCODED] = True
        return Encoded(inputs, gaps, new_words)

    def y(self, values: Any) -> np.ndarray:
        """The raw y as the network observes it, with NaN for a gap."""
        table, read = pd.DataFrame(values), []
        if table.shape[1] == len(self.target) == 1:
            table = table.set_axis([self.target[0].name], axis=1)
        for column, place in zip(self.target, self._places(self.target, table), strict=True):
            read.append(column.read(cells := Cells(table.iloc[:, place])))
            if isinstance(column, WordColumn):
                classes = ", ".join(column.levels[:_MOST_NAMED])
                cells.refuse(read[-1] == UNKNOWN, f"one of the classes ({classes})")
        y = (np.column_stack(read) - self.y_centre) / self.y_scale
        is_whole = np.all((y == y.round()) & (np.abs(y) < 2**31))  # classes and counts are ints
        return (y.astype(int) if is_whole else y).reshape(self.y_shape)

    def raw_y(self, y: Any) -> np.ndarray:
        """Values of the network's y, such as its predictions, in the table's units or words."""
        if self.target and isinstance(self.target[0], WordColumn):
            return np.array(self.target[0].levels)[np.asarray(y)]
        return np.asarray(y) * self.y_scale + self.y_centre

    def _places(self, columns: Sequence[Column], table: pd.DataFrame) -> list[int]:
        """The columns' positions: by name, or in order if the table has none of their names."""
        places = {_key(name): i for i, name in enumerate(table.columns)}
        known = {_key(column.name) for column in (*self.inputs, *self.target)}
        missing = [column.name for column in columns if _key(column.name) not in places]
        if not missing:
            return [places[_key(column.name)] for column in columns]
        is_unnamed = [*places] == [*map(str, range(len(places)))] or not known & places.keys()
        if is_unnamed and len(columns) == table.shape[1]:
            return list(range(len(columns)))
        raise ValueError(
            f"The table lacks the training columns {missing[:_MOST_NAMED]}; it has "
            f"{[*table.columns[:_MOST_NAMED]]}. Give it those columns, under the same names."
        )


def _key(name: Any) -> str:
    """pandas keeps the "# " that opens a header, where the command line takes it for a comment."""
    return folded(name).removeprefix("# ")
