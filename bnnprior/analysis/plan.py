"""Which rows `check` runs, how often, and what it keeps, so that it needs no tuning."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from bnnprior.analysis.survey.new_inputs import POINTS, NewInputs
from bnnprior.analysis.survey.subject import Subject
from bnnprior.arguments import Index, Side, element_of
from bnnprior.draws.sampler import Sampler
from bnnprior.draws.source import Source
from bnnprior.findings import Finding
from bnnprior.graph.cost import require_feasible
from bnnprior.graph.handlers import WholePlates
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.keys import seed_words
from bnnprior.graph.model import Graph, Target, Window
from bnnprior.graph.nodes import ancestors
from bnnprior.graph.rewrites.cut import cut
from bnnprior.graph.unfit_arguments import require_finite_features
from bnnprior.priors.tail import Tail
from bnnprior.tails.claim import Claim
from bnnprior.tails.theory import tails_in

_DRAW_COUNTS = (
    [200, 500] + [lead * 10**power for power in (3, 4, 5) for lead in (1, 2, 5)] + [10**6]
)
_USEFUL_DRAWS, _LEEWAY = 1000, 2  # for that many, the budget may be passed by this factor
_SHARE_AIMED_AT = 0.1  # of the budget for a draw that mixes rows, once it gets fewer
_VALUE_BUDGET = 2**25  # 270 MB
_MOST_UNITS, _FEWEST_MIXED = 8, 16
_MOST_READ = 2**20  # values in an array of the batch; past it the theory reads one row
_MANY_ROWS, _FEWER_ROWS = 2000, [4, 16, 64, 256]  # more may be too many even to trace


@dataclass(frozen=True)
class Batch:
    """A traced call, and the described element in its sites."""

    sampler: Sampler
    index: Index
    note: Finding | None = None  # that it holds only some of the rows

    @classmethod
    def of(
        cls,
        call: ModelCall,
        prior: Source,
        sites: list[str] | None,
        index: Index,
        note: Finding | None = None,
    ) -> "Batch":
        graph = prior.graph(call)
        sites = sites or [site.name for site in graph.in_brief(graph.select(None))]
        return cls(Sampler(call, graph, sites, prior), index, note)

    @property
    def rows(self) -> int:
        """A model that holds its own input has them on the axis that its sites begin with."""
        x = self.sampler.call.input
        if x is None:
            return next((s.node.shape[0] for s in self.sampler.sites if s.node.shape[1:]), 1) or 1
        return 1 if x.ndim < 2 else len(x)

    @property
    def elements(self) -> dict[str, tuple[int, ...]]:
        return {s.name: element_of(s.name, s.node.shape, self.index) for s in self.sampler.sites}

    @property
    def has_rows(self) -> bool:
        sites = self.sampler.sites
        by_row = (s.node.shape[:1] == (self.rows,) and s.distribution is None for s in sites)
        return self.rows > 1 and all(by_row)

    @property
    def one_row(self) -> dict[str, Window]:
        windows, rows = self.sampler.windows(), self.elements
        if not self.has_rows:
            return windows
        return {n: (range(rows[n][0], rows[n][0] + 1), *axes[1:]) for n, axes in windows.items()}

    @property
    def mixing(self) -> int:
        """The power of the number of rows that one row's work grows with."""
        nodes = self.sampler.rewritten(self.one_row).nodes
        return max(sum(n % self.rows == 0 for n in node.shape) * node.is_random for node in nodes)

    def work(self, rows: int) -> float:
        return self.sampler.cost(self.one_row).work * (rows / self.rows) ** self.mixing


@dataclass(frozen=True)
class Plan:
    batch: Batch
    draws: int
    windows: dict[str, Window]
    index: Index  # the described element, within the windows
    notes: tuple[Finding, ...]
    row: slice | None = None  # the one input that is drawn, if no random value reads another

    def targets(self, graph: Graph, side: Side) -> dict[str, Target]:
        return {name: Target.of(graph, name, self.batch.index, side) for name in self.windows}

    def tails(self, graph: Graph, side: Side, by_growth: Mapping[str, Claim]) -> dict[str, Tail]:
        names, index = list(self.windows), self.batch.index
        whole = graph.only({site.name: site.node for site in graph.select(names)})
        is_large = any(
            n.size > _MOST_READ for n in whole.nodes if n.shape[:1] == (self.batch.rows,)
        )
        if self.batch.has_rows and (is_large or (self.row and self.batch.rows > _MANY_ROWS)):
            graph, index = cut(whole, self.batch.one_row, shrink=False), _in_row(0, index)
        return tails_in(graph, graph.select(names), 0 if index is None else index, side, by_growth)


def make_plan(batch: Batch, sites: list[str] | None, draws: int | None, index: Index) -> Plan:
    budget, wanted = batch.sampler.call.budget, draws or _DRAW_COUNTS[-1]
    sampler, elements = batch.sampler, batch.elements
    notes = [batch.note] if batch.note else []
    windows, within, row = sampler.windows(), batch.index, None
    is_heavy = not _fits(windows, wanted) or wanted * sampler.cost(windows).work > budget.draws
    if is_heavy and batch.has_rows:
        windows, within, first = batch.one_row, _in_row(0, index), max(elements.values())[0]
        if not batch.note and not batch.mixing:
            row = slice(first, first + 1)
            notes.append(Finding("plan.one_row", row=first, rows=batch.rows))
    if any(math.prod(site.node.shape[:-1]) > 1 for site in sampler.sites):
        opening = "Of what was run, the" if batch.note else "The"
        notes.append(
            Finding("plan.element", opening=opening, element=max(elements.values(), key=len))
        )

    def is_slow(count: int) -> bool:
        return count * sampler.cost(windows).work > _LEEWAY * budget.draws

    def kept(count: int) -> dict[str, Window]:
        if _fits(windows, count) and (batch.has_rows or not is_slow(count)):
            return windows
        units = min(max(_VALUE_BUDGET // (count * len(windows)), 1), _MOST_UNITS)
        return {s.name: _window(elements[s.name], s.node.shape, units) for s in sampler.sites}

    notes += _on_padding(sampler, elements)
    if sites is None and len(sampler.sites) < len(sampler.graph.units):
        notes.append(Finding("plan.last_step"))
    if draws is None:
        most = min(budget.draws / sampler.cost(kept(wanted)).work, _VALUE_BUDGET / len(windows))
        most = max(most, min(_LEEWAY * most, _USEFUL_DRAWS))
        draws = max((count for count in _DRAW_COUNTS if count <= most), default=_DRAW_COUNTS[0])
        if draws < wanted:
            notes.append(Finding("plan.fewer_draws", draws=draws))
    if (fewer := kept(draws)) != windows:
        units, within = max(len(window[-1]) for window in fewer.values() if window), None
        saved = "time" if _fits(windows, draws) else "memory"
        notes.append(Finding("plan.fewer_units", saved=saved, units=units))
    return Plan(batch, draws, fewer, within, tuple(notes), row)


def largest_batch(
    call: ModelCall,
    prior: Source,
    sites: list[str] | None = None,
    index: Index = None,
    trial: Callable[[], NewInputs | None] = lambda: None,
) -> Batch:
    """All rows, unless they mix and that takes too long; then the described one's neighbours.

    Args:
        trial: Gives a call on a few rows that is traced anyway, and so saves a trace.
    """

    def tried() -> Batch | None:
        with suppress(Exception):
            few = trial()
            batch = few and Batch.of(few.call, prior, sites, _in_row(0, index))
            return batch if batch and batch.elements else None
        return None

    def whole() -> Batch:
        return Batch.of(call, prior, sites, index)

    def around(count: int) -> Batch | None:
        (row,) = element_of("x", (total,), index)
        start = int(np.clip(row - count // 2, 0, total - count))
        part = call.at_rows(slice(start, start + count), total)
        note = Finding("plan.some_rows", total=total, first=start, last=start + count - 1)
        with suppress(Exception):  # it may work on the whole batch only; a true fault recurs there
            batch = Batch.of(part, prior, sites, _in_row(row - start, index), note)
            return batch if batch.elements else None
        return None

    total = 1 if call.input is None or call.input.ndim < 2 else len(call.input)
    first = (tried() or around(POINTS) if total > _MANY_ROWS else None) or whole()
    require_feasible(first.work(1))
    if total > _FEWER_ROWS[0] and first.work(total) > call.budget.mixed_draw and first.mixing:
        aim = max(_SHARE_AIMED_AT * call.budget.mixed_draw, 2 * first.work(_FEWER_ROWS[0]))
        fewer = around(max(n for n in _FEWER_ROWS if n < total and first.work(n) <= aim))
        helps = fewer and (first.rows < total or 2 * fewer.work(fewer.rows) < first.work(total))
        # With a weight for each row, fewer rows would make it another network.
        if fewer and helps and _weights(fewer) == _weights(first):
            return fewer
    return first if first.rows == total or call.input is None else whole()


def _on_padding(sampler: Sampler, elements: Mapping[str, tuple[int, ...]]) -> list[Finding]:
    """A note if the described element of a convolution sees its padding."""
    products = {layer.product.op for layer in sampler.graph.layers.values()}
    for site in sampler.sites if "conv_general_dilated" in products else []:
        behind, shape, element = ancestors([site.node]), site.node.shape, elements[site.name]
        conv = next((node for node in reversed(behind) if node.is_product), None)
        if conv is None or conv.op == "dot_general" or conv.size != site.node.size:
            continue
        sizes = tuple(conv.shape[axis] for axis in conv.params["dimension_numbers"][2][2:])
        starts = (len(shape) - len(sizes) - 1, len(shape) - len(sizes))  # channels last, or first
        start = next((a for a in starts if a >= 0 and shape[a : a + len(sizes)] == sizes), None)
        if start is None:
            continue
        axes = zip(
            element[start:],
            sizes,
            conv.params["window_strides"],
            conv.params["padding"],
            strict=False,
        )
        padded = [i * step < low or (n - 1 - i) * step < high for i, n, step, (low, high) in axes]
        if any(padded):
            middle = (*element[:start], *(n // 2 for n in sizes), *element[start + len(sizes) :])
            place = "corner" if len(padded) > 1 and all(padded) else "edge"
            return [Finding("plan.padding", site.name, place=place, middle=middle)]
    return []


def _weights(batch: Batch) -> dict[str, tuple[int, ...]]:
    graph = batch.sampler.graph.only({site.name: site.node for site in batch.sampler.sites})
    return {name: site.node.shape for name, site in graph.latent.items()}


def _in_row(row: int, index: Index) -> Index:
    return (row, *np.atleast_1d(0 if index is None else index).tolist()[1:])


def _fits(windows: Mapping[str, Window], draws: int) -> bool:
    return draws * sum(math.prod(map(len, axes)) for axes in windows.values()) <= _VALUE_BUDGET


def _window(element: tuple[int, ...], shape: tuple[int, ...], units: int) -> Window:
    """The element, and its next neighbours along the last axis."""
    if not shape:
        return ()
    *row, unit = element
    return (*(range(i, i + 1) for i in row), range(unit, min(unit + units, shape[-1])))


def subject_of(call: ModelCall, batch: Batch, sites: list[str] | None, seed: Any) -> Subject:
    """What a survey looks at. Where too many rows mix to run them all, a random batch does."""
    prior = batch.sampler.source
    if batch.sampler.graph.is_subsampled:
        with suppress(Exception):  # the model may count on the size of its subsample
            whole = call.under(WholePlates)
            return subject_of(whole, largest_batch(whole, prior, sites), sites, seed)
    require_finite_features(ancestors(site.node for site in batch.sampler.sites))
    sites = [site.name for site in batch.sampler.sites]
    if not batch.note or call.input is None:
        return Subject(call, prior, sites)
    total = len(call.input)
    order = np.random.default_rng(seed_words(seed)).permutation(total)
    return Subject(
        call.at_rows(np.sort(order[: max(batch.rows, _FEWEST_MIXED)]), total), prior, sites
    )
