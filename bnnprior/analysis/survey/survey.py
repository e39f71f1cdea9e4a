"""The prior over all units and all inputs: how much to run, and the tables that result."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bnnprior.analysis.survey.line import Line
from bnnprior.analysis.survey.observation import Observation
from bnnprior.analysis.survey.outcome_tally import OutcomeTally
from bnnprior.analysis.survey.statistics import statistics_of
from bnnprior.analysis.survey.stream import Stream
from bnnprior.analysis.survey.subject import CLASS_COLUMNS, LAYER_COLUMNS, NUMBER_COLUMNS, Subject
from bnnprior.analysis.survey.tallies import LayerTally, flat_and_dead
from bnnprior.draws.labelling import predictive_groups
from bnnprior.draws.sampler import draw_bar
from bnnprior.findings import Finding
from bnnprior.graph.keys import seed_words
from bnnprior.graph.nodes import Node
from bnnprior.graph.rewrites.knobs import Settings, Shapes

_FEWEST_ROWS, MOST_ROWS = 64, 2000
_FEWEST_DRAWS, _ENOUGH_DRAWS, _MOST_DRAWS, _DRAWS_FOR_DEAD = 100, 500, 4000, 16
# Where even those would pass the budget there are few rows, since draws differ more than rows do.
# Then there are fewer draws, and at last fewer rows still.
_FEW_ROWS, _SCANT_DRAWS, _SCANT_ROWS = 16, 32, 4
_SIMULATED, _PICKED, _PICKED_IN_ALL = 2**21, 2**18, 2**22  # values kept
ENOUGH_TO_JUDGE = 400  # draws, to judge thinned chains by, or to find the prior's central 99%
_WORK_OF_TALLY, _MOST_SCRATCH = 0.1, 4e8

PARTS, _ERRORS, _SIGNED = 8, 6, ("low", "median", "high", "correlation")

Tally = LayerTally | OutcomeTally


@dataclass(frozen=True, eq=False)
class Prediction:
    """What the figures and the advice need of one outcome.

    Attributes:
        values: `(draw, value)`: simulated numbers, or the largest class probabilities.
        data: The known values, if any were passed.
        favoured_share: The share of a class that the prior and the data both favour.
        column_ratios: `spread_ratio` for each of several outputs.
    """

    values: np.ndarray
    data: np.ndarray
    classes: int
    is_discrete: bool
    favoured_share: float
    column_ratios: np.ndarray


@dataclass(frozen=True, eq=False)
class Survey:
    """The tables over all units and inputs, and what they rest on.

    Attributes:
        statistics: Those of whole simulated data sets, beside the data's.
        context: By layer, its `merged_size` and `reach`, which only the advice reads.
        rows: How many inputs were run, of `total_rows`; for `dead` it was `rows_for_dead`.
        evidence_rows: How many the evidence rests on; `no_evidence` says why y has none.
        priors: Each latent site's shape and prior, in words.
    """

    layers: pd.DataFrame
    predictive: pd.DataFrame
    statistics: pd.DataFrame
    context: pd.DataFrame
    predictions: dict[str, Prediction]
    draws: int
    rows: int
    rows_for_dead: int
    total_rows: int
    evidence_rows: int = 0
    no_evidence: str | None = None
    line: Line | None = None
    priors: pd.DataFrame = field(default_factory=pd.DataFrame)

    @property
    def basis(self) -> str:
        inputs = f"all {self.rows:,} inputs" if self.rows > 1 else "one input"
        if self.rows < self.total_rows:
            inputs = f"a random subsample of {self.rows:,} of the {self.total_rows:,} inputs"
        more = f" (dead: {self.rows_for_dead:,})" if self.rows_for_dead > self.rows else ""
        return f"{self.draws:,} draws at {inputs}{more}"

    @property
    def on_evidence(self) -> list[Finding]:
        """A note on what the evidence rests on, or on why there is none."""
        if self.no_evidence:
            return [Finding("evidence.none", cause=self.no_evidence)]
        if self.evidence_rows == self.total_rows:
            return [Finding("evidence.all_rows", rows=self.evidence_rows)]
        note = Finding("evidence.some_rows", rows=self.evidence_rows, total=self.total_rows)
        return [note] if self.evidence_rows else []


class Surveyor:
    """Chooses the rows and the number of draws from the graph's cost, and runs them."""

    def __init__(
        self,
        subject: Subject,
        seed: Any,
        most_draws: int | None = None,
        knobs: Shapes | None = None,
    ) -> None:
        self.subject, self.seed, self._knobs = subject, seed, knobs
        self.budget = subject.call.budget
        self._order = np.random.default_rng(seed_words(seed)).permutation(subject.rows)
        nodes = [node for units in subject.units.values() for node in units.nodes]
        nodes += [n for each in subject.outcomes for n in (each.drawn, each.expected) if n]
        self.stream = self._largest(nodes, self.budget.survey / _ENOUGH_DRAWS, _FEWEST_ROWS)
        self.is_scant = _FEWEST_DRAWS * self._work(self.stream) > self.budget.survey_at_most
        if self.is_scant:
            most, at_most = len(self.stream.rows), self.budget.survey_at_most
            self.stream = self._largest(nodes, at_most / _ENOUGH_DRAWS, _FEW_ROWS, most)
            if _SCANT_DRAWS * self._work(self.stream) > at_most:
                self.stream = self._largest(nodes, at_most / _SCANT_DRAWS, _SCANT_ROWS, _FEW_ROWS)
        self.work = self._work(self.stream)
        enough = _ENOUGH_DRAWS if self.is_scant else _FEWEST_DRAWS
        fewest = np.clip(self.budget.survey_at_most / self.work, _SCANT_DRAWS, enough)
        affordable = np.clip(self.budget.survey / self.work, fewest, _MOST_DRAWS)
        draws = int(float(f"{affordable:.2g}"))
        if (
            subject.prior is not subject
            and ENOUGH_TO_JUDGE * self.work <= self.budget.survey_at_most
        ):
            draws = max(draws, ENOUGH_TO_JUDGE)
        self.draws = min(draws, most_draws or _MOST_DRAWS)
        if stored := subject.stored:  # equally many of each chain
            self.draws = stored.chains * min(-(-self.draws // stored.chains), stored.length)

    @property
    def _activated(self) -> list[Node]:
        return [node for units in self.subject.units.values() for node in units.activated]

    def _stream(self, nodes: list[Node], rows: int) -> Stream:
        return Stream(self.subject, nodes, np.sort(self._order[:rows]), self._knobs)

    def _largest(
        self, nodes: list[Node], work: float, fewest: int, most: int = MOST_ROWS
    ) -> Stream:
        """A stream with as many rows as one draw of that work allows."""
        few, most = (min(count, self.subject.rows) for count in (fewest, most))
        stream = self._stream(nodes, most)
        if few == most or max(self._load(stream, work)) <= 1:
            return stream
        small = self._stream(nodes, few)
        loads = zip(self._load(small, work), self._load(stream, work), strict=True)
        rows = min(np.interp(1, load, [few, most]) if load[1] > load[0] else most for load in loads)
        # Rows that cost little beside the weights, or that are all computed anyway, are kept.
        rows = max(rows, few) if self._work(stream) > 2 * self._work(small) else most
        step = 8 if rows >= _FEWEST_ROWS else 1
        return stream if rows == most else self._stream(nodes, int(rows) // step * step)

    def _load(self, stream: Stream, work: float) -> tuple[float, float]:
        return self._work(stream) / work, stream.price.scratch_bytes / _MOST_SCRATCH

    def _work(self, stream: Stream) -> float:
        sizes = {node: site.node.size for node, site in zip(stream.axes, stream.sites, strict=True)}
        stored = sum(sizes.get(each.drawn, 0) for each in self.subject.outcomes)
        work = stream.price.work + _WORK_OF_TALLY * sum(sizes.values())
        return max(work, stored * self.budget.survey / _SIMULATED)

    def tallies(
        self,
        draws: int | None = None,
        settings: Settings | None = None,
        sites: Iterable[str] | None = None,
        progress: bool = False,
    ) -> dict[str, Tally]:
        """Run the survey on the same draws each time, so that two settings differ by no chance."""
        subject, stream, draws = self.subject, self.stream, draws or self.draws
        picked = max(min(_PICKED, _PICKED_IN_ALL // len(subject.units)) // draws, 8)
        tallies: dict[str, Tally] = {
            name: LayerTally(units, stream, draws, picked, seed_words(self.seed))
            for name, units in subject.units.items()
        }
        for outcome in subject.outcomes:
            tallies[outcome.name] = OutcomeTally(Observation(outcome, subject), stream, draws)
        tallies = tallies if sites is None else {name: tallies[name] for name in sites}
        with draw_bar(draws, progress) as bar:
            for at, chunk in stream.run(draws, self.seed, settings):
                for tally in tallies.values():
                    tally.add(at, chunk)
                bar.update(at.stop - at.start)
        return tallies

    def survey(
        self,
        tallies: Mapping[str, Tally],
        settings: Settings | None = None,
        with_more_rows: bool = True,
    ) -> Survey:
        """`settings` are those that the tallies were made with. More rows make `dead` surer."""
        layers = {n: each for n, each in tallies.items() if isinstance(each, LayerTally)}
        outcomes = {n: each for n, each in tallies.items() if isinstance(each, OutcomeTally)}
        table, rows = self._table(layers, LAYER_COLUMNS), len(self.stream.rows)
        rows_for_dead = rows
        can_add_rows = rows < min(self.subject.rows, MOST_ROWS) and not self.is_scant
        if with_more_rows and can_add_rows and table["dead"].max() > 0:
            rows_for_dead = self._with_more_rows(table, settings)
        context = [(each.merged_size, each.reach) for each in layers.values()]
        return Survey(
            table,
            self._table(outcomes, [*dict.fromkeys([*NUMBER_COLUMNS, *CLASS_COLUMNS])]),
            statistics_of(outcomes),
            pd.DataFrame(context, table.index, ["merged_size", "reach"], dtype=float),
            {name: _prediction(tally) for name, tally in outcomes.items()},
            next(iter(tallies.values())).draws,
            rows,
            rows_for_dead,
            self.subject.rows,
        )

    def _with_more_rows(self, table: pd.DataFrame, settings: Settings | None) -> int:
        """A unit that is dead on some rows may wake on others, so `dead` trades draws for rows."""
        rows = len(self.stream.rows)
        stream = self._largest(self._activated, 2 * self.budget.survey / _DRAWS_FOR_DEAD, rows)
        if len(stream.rows) <= rows:
            return rows
        draws = int(
            np.clip(self.budget.survey / 2 / self._work(stream), _DRAWS_FOR_DEAD, self.draws)
        )
        activated = {name: each for name, each in self.subject.units.items() if each.activations}
        dead = dict.fromkeys(activated, 0.0)
        for _, chunk in stream.run(draws, self.seed, settings):
            for name, units in activated.items():
                dead[name] += flat_and_dead(units, stream, chunk)[1].sum() / draws
        table["dead"] = pd.Series(dead)
        return len(stream.rows)

    def groups(self, tallies: Mapping[str, Tally]) -> dict[str, xr.Dataset]:
        def rows(node: Node) -> tuple[int, np.ndarray] | None:
            axis = self.stream.axes[node]
            return None if axis is None else (axis, self.stream.rows)

        simulated = (each for each in tallies.values() if isinstance(each, OutcomeTally))
        return predictive_groups((t.outcome, t.drawn, rows(t.outcome.drawn)) for t in simulated)

    def _table(self, tallies: Mapping[str, Tally], columns: list[str]) -> pd.DataFrame:
        rows = [{c: each.value(c) for c in self.subject.columns[n]} for n, each in tallies.items()]
        return pd.DataFrame(rows, pd.Index(list(tallies), name="site"), columns, dtype=float)


def sampling_error(tally: Tally, column: str) -> float:
    """A figure's standard error, from its scatter over parts of the draws."""
    with np.errstate(invalid="ignore"):
        values = [tally.value(column, slice(i, None, PARTS)) for i in range(PARTS)]
        return float(np.std(values, ddof=1) / np.sqrt(PARTS))


def beyond_noise(tally: Tally, column: str) -> float:
    """A figure, or 0 if it may have either sign: a wide prior would meet any wish by chance."""
    value = tally.value(column)
    is_noise = column in _SIGNED and abs(value) < _ERRORS * sampling_error(tally, column)
    return 0.0 if is_noise else value


def _prediction(tally: OutcomeTally) -> Prediction:
    values = (tally.expected if tally.classes else tally.observed).reshape(tally.draws, -1)
    favoured = tally.favoured_share if tally.classes else np.nan
    return Prediction(
        values, tally.data, tally.classes, tally.outcome.is_discrete, favoured, tally.column_ratios
    )
