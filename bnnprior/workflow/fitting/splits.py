"""Which rows each fit is trained on, and which it is scored on."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bnnprior.arguments import whole_number
from bnnprior.graph.keys import seed_words

IN_ORDER = "in order"
_FOLDS, _ENOUGH_HELD_OUT, _MOST_SPLITS, _FEWEST_ROWS = 4, 500, 100, 8
_ENOUGH_GROUPS = 50


class Split(NamedTuple):
    train: np.ndarray
    held_out: np.ndarray


class Splitting(NamedTuple):
    """The splits, and which rows' errors may go together.

    Attributes:
        groups: A number for each row. Rows that share one count as one observation in an error.
        may_drift: The held-out rows of one split may be alike, as in a time series.
    """

    splits: list[Split]
    groups: np.ndarray
    may_drift: bool


def splitting(
    splits: Any, groups: Any, rows: int, labels: np.ndarray | None, seed: Any
) -> Splitting:
    """From the keywords of `compare`. `labels` are the classes of y, if it has any."""
    if rows < _FEWEST_ROWS:
        raise ValueError(f"Holding rows out needs at least {_FEWEST_ROWS}, and there are {rows}.")
    numbers = np.arange(rows) if groups is None else _numbered(groups, rows)
    if isinstance(splits, str):
        if splits != IN_ORDER:
            raise ValueError(f'The only splits that have a name are "{IN_ORDER}", got {splits!r}.')
        return Splitting(_forwards(rows), numbers, may_drift=True)
    if hasattr(splits, "split"):  # as scikit-learn's splitters have
        splits = splits.split(np.zeros((rows, 1)), labels, groups)
    if isinstance(splits, Iterable):
        return Splitting(_checked(splits, rows), numbers, may_drift=True)
    count = _FOLDS if splits is None else whole_number("splits", splits, least=2)
    if count > min(numbers.max() + 1, _MOST_SPLITS):
        raise ValueError(
            f"There can be at most {_MOST_SPLITS} splits, and no more than the "
            f"{numbers.max() + 1} rows or groups; got {count}. Choose fewer."
        )
    fold = _folds(count, numbers, labels if groups is None else None, seed)
    if splits is None:  # a few folds of a large table tell as much as all of a small one
        shares = _ENOUGH_HELD_OUT / rows, _ENOUGH_GROUPS / (numbers.max() + 1)
        count = min(count, math.ceil(count * max(shares)))
    chosen = [Split(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(count)]
    return Splitting(chosen, numbers, may_drift=False)


def _numbered(groups: Any, rows: int) -> np.ndarray:
    if np.shape(groups) != (rows,):
        raise ValueError(
            f"groups must name a group for each of the {rows:,} rows, but it has the shape "
            f"{np.shape(groups)}."
        )
    return pd.factorize(np.asarray(groups), use_na_sentinel=False)[0]


def _folds(count: int, groups: np.ndarray, labels: np.ndarray | None, seed: Any) -> np.ndarray:
    """Each row's fold. The groups are dealt out in turn, class by class."""
    order = np.random.default_rng(seed_words(seed)).permutation(groups.max() + 1)
    if labels is not None:
        order = order[np.argsort(labels[order], kind="stable")]
    return (np.argsort(order) % count)[groups]


def _forwards(rows: int) -> list[Split]:
    """The later half in parts, each predicted from all that comes before it."""
    parts = np.array_split(np.arange(rows // 2, rows), _FOLDS)
    return [Split(np.arange(part[0]), part) for part in parts]


def _checked(pairs: Iterable[Any], rows: int) -> list[Split]:
    splits: list[Split] = []
    for number, pair in enumerate(pairs, 1):
        if not (isinstance(pair, tuple | list) and len(pair) == 2) or number > _MOST_SPLITS:
            raise ValueError(
                f"splits must be a number, or up to {_MOST_SPLITS} pairs of rows such as "
                f"[(train, held_out)]; its item {number} is {pair!r:.60}."
            )
        splits.append(split := Split(*(_row_numbers(part, rows, number) for part in pair)))
        if len(both := np.intersect1d(*split)):
            raise ValueError(
                f"Split {number} both trains on row {both[0]} and holds it out. Keep them apart."
            )
    if not splits:
        raise ValueError("splits is empty. Give at least one pair (train, held_out).")
    return splits


def _row_numbers(part: Any, rows: int, split: int) -> np.ndarray:
    given = np.arange(rows)[part] if isinstance(part, slice) else np.asarray(part)
    if given.dtype == bool and given.shape == (rows,):
        given = np.flatnonzero(given)
    is_rows = given.ndim == 1 and given.size > 1 and given.dtype.kind in "iu"
    if not (is_rows and given.min() >= 0 and given.max() < rows):
        raise ValueError(
            f"Each part of a split must list two or more rows, from 0 to {rows - 1}, or mark them "
            f"with True; split {split} has {part!r:.60}."
        )
    return given
