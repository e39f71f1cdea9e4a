"""The probes of several sites side by side, each as deep as it pays."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bnnprior.analysis.background import Background, Result
from bnnprior.analysis.scale_mixture import gives_the_answers, mixture_curve, variance_to_mix
from bnnprior.budget import SHALLOW, Budget
from bnnprior.graph.model import Target
from bnnprior.graph.nodes import Node
from bnnprior.graph.overlap import graph_may_overlap
from bnnprior.tails.chains.ladder import NoStart, climb
from bnnprior.tails.chains.reading import read_tail
from bnnprior.tails.chains.survival import SurvivalProbe, log10_onset, survival_below, without_curve
from bnnprior.tails.chains.unit import Unit
from bnnprior.tails.claim import Claim
from bnnprior.tails.measurement import CannotProbe, TailProbe, combined
from bnnprior.tails.probe import generator, progress_bar
from bnnprior.tails.rays.reading import GrowthReading, measure_growth

_SMALL = 2e5  # more work in one evaluation keeps all cores busy by itself
_TILT_FOR_A_CURVE = 1000  # beyond those that a shallow one needs
_CHAINS_TOO_SLOW = "Chains would take more than a few minutes; probe_tail on this site runs them."


def spread_over(sites: Sequence[str], most: int) -> list[str]:
    """All the sites, or at most so many, from the first to the last."""
    chosen = np.unique(np.linspace(0, len(sites) - 1, most).round().astype(int))
    return [sites[i] for i in chosen]


class Probed(NamedTuple):
    tail: TailProbe
    survival: SurvivalProbe | None = None
    log10_onset: float = math.nan


class CostlyUnit(NamedTuple):
    """A unit whose β the rays have given, and whose chains would take long.

    Attributes:
        variance: Its own, given the layers before it, if draws of that give a survival curve.
    """

    unit: Unit
    theta: float
    variance: Node | None


class Started(NamedTuple):
    """A probe whose rays are done, and a function that waits for any chains."""

    by_growth: Claim
    result: Callable[[], Probed]
    costly: CostlyUnit | None = None

    @classmethod
    def without_a_probe(cls, reason: str) -> "Started":
        return cls(Claim(), partial(_unprobed, reason))


class Probes(ExitStack):
    """Small probes run side by side, and beside the draws. Each has its own random stream."""

    def __init__(self, budget: Budget, background: Background, seed: Any, progress: bool) -> None:
        super().__init__()
        self.budget, self._background = budget, background
        self.seed, self._bar = seed, self.enter_context(progress_bar("probing", None, progress))

    def start(self, target: Target, with_curve: bool, with_shares: bool) -> Started:
        """Shares that cost little come unasked."""
        try:
            growth = measure_growth(target, generator(self.seed), self.budget.probe_effort)
        except CannotProbe as error:
            return Started.without_a_probe(str(error))
        growth = growth.finished(with_shares or growth.work_of_shares < self.budget.shares)
        self._tick()
        try:
            unit = Unit.of(target) if growth.is_in_doubt or with_curve else None
        except CannotProbe:
            unit = None
        by_rays = Started(growth.probe.claim, partial(Probed, growth.probe))
        if unit is None:
            return by_rays
        if unit.work > self.budget.quick_chain_step and 0 < growth.probe.beta < math.inf:
            costly = CostlyUnit(unit, growth.probe.theta, variance_to_mix(target))
            return by_rays._replace(costly=costly)
        return by_rays._replace(result=self._with_chains(unit, growth, with_curve))

    def curves(
        self, units: Mapping[str, CostlyUnit], variances: Mapping[str, np.ndarray]
    ) -> dict[str, SurvivalProbe]:
        """From draws of their variances; where that falls short by chains, the cheapest first."""
        found: dict[str, SurvivalProbe] = {}
        running, left = {}, self.budget.slow_chain_steps
        for name, (unit, theta, _) in sorted(units.items(), key=lambda item: item[1].unit.work):
            if name in variances and (mixed := mixture_curve(variances[name], unit.side)):
                found[name] = mixed
                if gives_the_answers(mixed, variances[name], SHALLOW):
                    continue
            if (left := left - unit.work) >= 0:
                running[name] = self._beside(unit, partial(self._curve, unit, theta))
        for name, wait in running.items():
            curves = filter(None, [found.get(name), wait()])
            found[name] = max(curves, key=lambda each: each.depth)
        return found

    def _curve(self, unit: Unit, theta: float) -> SurvivalProbe:
        try:
            ascent = climb(unit, generator(self.seed), 1, self._tick, theta, _TILT_FOR_A_CURVE)
        except NoStart as error:
            return without_curve(str(error))
        return survival_below(ascent, SHALLOW, 1, self._tick)[0]

    def _beside(self, unit: Unit, task: Callable[[], Result]) -> Callable[[], Result]:
        may_overlap = unit.work <= _SMALL and graph_may_overlap(unit.placement.graph)
        return self._background.start(task, may_overlap)

    def _with_chains(
        self, unit: Unit, growth: GrowthReading, with_curve: bool
    ) -> Callable[[], Probed]:
        depth = self.budget.survival_depth(unit.work) if with_curve else None
        if growth.is_in_doubt and unit.work > self.budget.chain_step:
            reason = f"{growth.probe.reason} {_CHAINS_TOO_SLOW}"
            return partial(Probed, replace(growth.probe, reason=reason))
        if not (depth or growth.is_in_doubt):
            return partial(Probed, growth.probe)
        return self._beside(unit, partial(self._run, unit, growth, depth))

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
        self._background.tick()
        self._bar.update()


def _unprobed(reason: str) -> Probed:
    return Probed(TailProbe.unresolved(reason))
