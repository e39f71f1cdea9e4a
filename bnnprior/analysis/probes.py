"""The probes of several sites side by side, each as deep as it pays."""

import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from threading import Event
from typing import Any, NamedTuple

import numpy as np

from bnnprior.budget import Budget
from bnnprior.graph.model import Target
from bnnprior.tails.chains.ladder import NoStart, climb
from bnnprior.tails.chains.reading import read_tail
from bnnprior.tails.chains.survival import SurvivalProbe, log10_onset, survival_below
from bnnprior.tails.chains.unit import Unit
from bnnprior.tails.claim import Claim
from bnnprior.tails.measurement import CannotProbe, TailProbe, combined
from bnnprior.tails.probe import generator, progress_bar
from bnnprior.tails.rays.reading import GrowthReading, measure_growth

_THREADS = 4  # more would wait for the GIL
_CHAINS_TOO_SLOW = "Chains would take more than a few minutes; probe_tail on this site runs them."


def spread_over(sites: Sequence[str], most: int) -> list[str]:
    """All the sites, or at most so many, from the first to the last."""
    chosen = np.unique(np.linspace(0, len(sites) - 1, most).round().astype(int))
    return [sites[i] for i in chosen]


class Probed(NamedTuple):
    tail: TailProbe
    survival: SurvivalProbe | None = None
    log10_onset: float = math.nan


class Started(NamedTuple):
    """A probe whose rays are done, and a function that waits for any chains."""

    by_growth: Claim
    result: Callable[[], Probed]

    @classmethod
    def without_a_probe(cls, reason: str) -> "Started":
        return cls(Claim(), partial(_unprobed, reason))


class Probes(ExitStack):
    """Small probes run side by side, and beside the draws. Each has its own random stream."""

    def __init__(self, budget: Budget, seed: Any, progress: bool) -> None:
        super().__init__()
        self.budget = budget
        self.seed, self._bar = seed, self.enter_context(progress_bar("probing", None, progress))
        self._threads = self.enter_context(ThreadPoolExecutor(min(os.cpu_count() or 1, _THREADS)))
        self._ended = Event()
        self.callback(self._threads.shutdown, wait=False, cancel_futures=True)
        self.callback(self._ended.set)

    def start(self, target: Target, with_curve: bool, with_shares: bool) -> Started:
        """Shares that cost little come unasked."""
        try:
            growth = measure_growth(target, generator(self.seed), self.budget.probe_effort)
        except CannotProbe as error:
            return Started.without_a_probe(str(error))
        growth = growth.finished(with_shares or growth.work_of_shares < self.budget.shares)
        self._bar.update()
        return Started(growth.probe.claim, self._with_chains(target, growth, with_curve))

    def _with_chains(
        self, target: Target, growth: GrowthReading, with_curve: bool
    ) -> Callable[[], Probed]:
        try:
            unit = Unit.of(target) if growth.is_in_doubt or with_curve else None
        except CannotProbe:
            unit = None
        if unit is None:
            return partial(Probed, growth.probe)
        depth = self.budget.survival_depth(unit.work) if with_curve else None
        if growth.is_in_doubt and unit.work > self.budget.chain_step:
            reason = f"{growth.probe.reason} {_CHAINS_TOO_SLOW}"
            return partial(Probed, replace(growth.probe, reason=reason))
        if not (depth or growth.is_in_doubt):
            return partial(Probed, growth.probe)
        run = partial(self._run, unit, growth, depth)
        return self._threads.submit(run).result if unit.can_run_beside_others else run

    def _run(self, unit: Unit, growth: GrowthReading, depth: float | None) -> Probed:
        # A bounded unit's gates are still forced: one may hide a larger bound.
        ceiling = growth.probe.theta if growth.probe.resolved and growth.probe.theta else math.inf
        try:
            effort = self.budget.probe_effort if growth.is_in_doubt else 1
            ascent = climb(unit, generator(self.seed), effort, self._tick, ceiling)
        except NoStart as error:
            return Probed(combined(growth.probe, TailProbe.unresolved(str(error))))
        tail = combined(growth.probe, read_tail(ascent))
        if depth is None:
            return Probed(tail)
        survival, returned = survival_below(ascent, depth, 1, self._tick)
        return Probed(tail, survival, log10_onset(survival, tail.beta, ascent, returned))

    def _tick(self) -> None:
        if self._ended.is_set():
            raise CancelledError
        self._bar.update()


def _unprobed(reason: str) -> Probed:
    return Probed(TailProbe.unresolved(reason))
