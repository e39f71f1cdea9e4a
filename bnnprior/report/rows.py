"""Which rows of a large batch `check` runs."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bnnprior.arguments import Index, element_of
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.nodes import sources_behind
from bnnprior.graph.rows import row_recipe
from bnnprior.sampling.sampler import Sampler

_FIRST_TRIED, _GROWTH = 4, 4
# The work of one draw, in normal draws: for the few that compare rows, and for a whole report.
_WORK_TO_COMPARE, _BYTES_TO_COMPARE = 3e8, 5e8
_MOST_WORK, _WORK_AIMED_AT = 2e6, 2e5


@dataclass(frozen=True)
class Batch:
    """The call to run, and the described element in its sites."""

    call: ModelCall
    index: Index
    note: str = ""


def largest_batch(call: ModelCall, sites: list[str] | None, index: Index) -> Batch:
    """All rows if they can be run; else the described one, with its neighbours if they matter."""
    x, whole = call.input, Batch(call, index)
    if x is None or x.ndim < 2 or len(x) <= _FIRST_TRIED or call.at_input(index) is not call:
        return whole
    tried = _growing_batches(call, sites, index)
    if not tried or (len(x) in tried and tried[len(x)].cost.work <= _MOST_WORK):
        return whole
    if alone := _alone(call, sites, index, max(tried)):
        return alone
    smallest = tried[_FIRST_TRIED]
    aim = max(_WORK_AIMED_AT, 2 * smallest.cost.work)
    count = max(count for count, sampler in tried.items() if sampler.cost.work <= aim)
    if len({tuple(_latent_shapes(sampler)) for sampler in tried.values()}) > 1:
        return whole  # fewer rows would make it another network
    return _around(call, index, count)


def single_input(call: ModelCall, sites: list[str] | None, index: Index) -> Batch | None:
    """The described input alone, if the others make no difference to its units."""
    x, alone = call.input, call.at_input(index)
    if x is None or x.ndim < 2 or len(x) == 1:
        return None
    if alone is call:
        return _alone(call, sites, index, len(x))
    if any(name.endswith(("_weight", "_bias")) for name in sites or []):
        return None
    row, unit = element_of("x", x.shape[:-1], index), [*_listed(index), *[0] * x.ndim][x.ndim - 1]
    return Batch(alone, (*[0] * len(row), unit), _only(row[0], len(x)))


def _growing_batches(call: ModelCall, sites: list[str] | None, index: Index) -> dict[int, Sampler]:
    """By their number of rows, until one is costly. The whole may be too large even to trace."""
    tried: dict[int, Sampler] = {}
    count, total = _FIRST_TRIED, len(np.asarray(call.input))
    while total not in tried:
        sampler = _sampler(_around(call, index, count).call, sites)
        if sampler is None:
            return {}
        cost = sampler.cost
        if tried and (cost.work > _WORK_TO_COMPARE or cost.scratch_bytes > _BYTES_TO_COMPARE):
            break
        tried[count], count = sampler, min(count * _GROWTH, total)
    return tried


def _alone(call: ModelCall, sites: list[str] | None, index: Index, among: int) -> Batch | None:
    """Proved on the graph, `among` others and then among all, and confirmed by a few draws."""
    alone, values, recipes = _around(call, index, 1), [], []
    for batch, count in [(alone, 1), (_around(call, index, among), among)]:
        sampler, row = _sampler(batch.call, sites), _listed(batch.index)[0]
        if sampler is None or any(site.node.shape[:1] != (count,) for site in sampler.sites):
            return None
        if any(site.distribution is not None for site in sampler.sites):
            return None
        recipes.append(_recipes(sampler, row, count))
        if recipes[-1] != recipes[0]:
            return None
        windows = {
            name: (range(row, row + 1), *axes[1:]) for name, axes in sampler.windows().items()
        }
        drawn = sampler.draw(windows, draws=3, seed=0, progress=False)
        values.append(np.concatenate([array.ravel() for array in drawn.values()]))
    same = len(values[0]) == len(values[1]) and np.allclose(values[0], values[1], rtol=1e-7, atol=0)
    total = len(np.asarray(call.input))
    if same and among < total:  # a constant may be computed from rows that were not among them
        whole = _sampler(call, sites)
        row = element_of("x", (total,), index)[0]
        same = whole is not None and _recipes(whole, row, total) == recipes[0]
    return alone if same and values[0].any() else None


def _recipes(sampler: Sampler, row: int, rows: int) -> list[bytes]:
    return [row_recipe(site.node, row, rows) for site in sampler.sites]


def _around(call: ModelCall, index: Index, count: int) -> Batch:
    """`count` rows with the described one among them, of every argument that has a row for each."""
    total = len(np.asarray(call.input))
    (row,) = element_of("x", (total,), index)
    start = int(np.clip(row - count // 2, 0, total - count))

    def cut(value: Any) -> Any:
        return (
            value[start : start + count] if getattr(value, "shape", ())[:1] == (total,) else value
        )

    args, kwargs = tuple(map(cut, call.args)), {k: cut(v) for k, v in call.kwargs.items()}
    note = (
        f"The model may mix its rows, and all {total:,} would take too long, so it was run on "
        f"rows {start:,} to {start + count - 1:,} alone. Pass the batch that you mean."
    )
    return Batch(
        replace(call, args=args, kwargs=kwargs),
        (row - start, *_listed(index)[1:]),
        note if count > 1 else _only(row, total),
    )


def _sampler(call: ModelCall, sites: list[str] | None) -> Sampler | None:
    try:
        return Sampler(call, sites, shortcut=False)
    except Exception:  # it may work on the whole batch only, and any true fault will recur there
        return None


def _latent_shapes(sampler: Sampler) -> list[tuple[int, ...]]:
    behind = sources_behind(site.node for site in sampler.sites)
    return [site.node.shape for name, site in sampler.graph.sites.items() if name in behind]


def _listed(index: Index) -> list[int]:
    return np.atleast_1d(0 if index is None else index).tolist()


def _only(row: int, total: int) -> str:
    return f"Only input {row:,} of {total:,} was run, since the others make no difference to it."
