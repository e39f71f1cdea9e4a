"""How many draws `check` takes and which values it keeps, so that it needs no tuning."""

import math
from dataclasses import dataclass

from bnnprior.arguments import Index, element_of
from bnnprior.graph.inputs import ModelCall
from bnnprior.report.rows import Batch, largest_batch, single_input
from bnnprior.sampling.sampler import Sampler, Window

_DRAW_COUNTS = [lead * 10**power for power in (3, 4, 5) for lead in (1, 2, 5)] + [10**6]
_WORK_BUDGET = 2e9  # normal draws: about half a minute on two cores
_VALUE_BUDGET = 2**25  # 270 MB
_MOST_UNITS = 8


@dataclass(frozen=True)
class Plan:
    sampler: Sampler
    draws: int
    windows: dict[str, Window]
    element: Index  # the described one, in the sampler's sites
    index: Index  # the same, within the windows
    notes: tuple[str, ...]


def make_plan(call: ModelCall, sites: list[str] | None, draws: int | None, index: Index) -> Plan:
    batch = largest_batch(call, sites, index)
    sampler, wanted = Sampler(batch.call, sites), draws or _DRAW_COUNTS[-1]
    _elements(sampler, batch)  # refuses an index that is out of range
    is_heavy = not _fits(sampler, wanted) or wanted * sampler.cost.work > _WORK_BUDGET
    if is_heavy and not batch.note and (alone := single_input(call, sites, index)):
        batch, sampler = alone, Sampler(alone.call, sites)
    elements, notes = _elements(sampler, batch), [batch.note] * bool(batch.note)
    if batch.note or any(math.prod(site.node.shape[:-1]) > 1 for site in sampler.sites):
        notes.append(
            f"{'Of what was run, the' if batch.note else 'The'} table describes element "
            f"{max(elements.values(), key=len)} of each site, cut to its number of axes. For a "
            "batch the first is the input; the index chooses another."
        )
    if draws is None:
        most = min(_WORK_BUDGET / sampler.cost.work, _VALUE_BUDGET / len(sampler.sites))
        affordable = [count for count in _DRAW_COUNTS if count <= most]
        draws = max(affordable, default=_DRAW_COUNTS[0])
        if draws < _DRAW_COUNTS[-1]:
            notes.append(
                f"A draw of this model is slow, so {draws:,} were taken. More draws narrow the "
                "intervals."
            )
    if _fits(sampler, draws):
        return Plan(sampler, draws, sampler.windows(), batch.index, batch.index, tuple(notes))
    units = min(max(_VALUE_BUDGET // (draws * len(sampler.sites)), 1), _MOST_UNITS)
    windows = {
        site.name: _window(elements[site.name], site.node.shape, units) for site in sampler.sites
    }
    if windows != sampler.windows():
        notes.append(f"To save memory, at most {units} units of each site were kept.")
        last = max(window[-1].stop for window in windows.values() if window)
        sampler = Sampler(batch.call, sites, units=last)
    return Plan(sampler, draws, windows, batch.index, None, tuple(notes))


def _elements(sampler: Sampler, batch: Batch) -> dict[str, tuple[int, ...]]:
    return {
        site.name: element_of(site.name, site.node.shape, batch.index) for site in sampler.sites
    }


def _fits(sampler: Sampler, draws: int) -> bool:
    return draws * sum(site.node.size for site in sampler.sites) <= _VALUE_BUDGET


def _window(element: tuple[int, ...], shape: tuple[int, ...], units: int) -> Window:
    """The element, and its next neighbours along the last axis."""
    if not shape:
        return ()
    *row, unit = element
    return (*(range(i, i + 1) for i in row), range(unit, min(unit + units, shape[-1])))
