"""The probes of several sites side by side, each as deep as it pays."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bnnprior.analysis.background import Background
from bnnprior.budget import Budget
from bnnprior.graph.factorising import may_factorise
from bnnprior.graph.model import Target
from bnnprior.graph.nodes import Node
from bnnprior.graph.variances import conditional_variance
from bnnprior.priors.anatomy import unwrap
from bnnprior.priors.family import Family
from bnnprior.tails.chains.ladder import NoStart, climb
from bnnprior.tails.chains.reading import read_tail
from bnnprior.tails.chains.survival import SurvivalProbe, log10_onset, survival_below
from bnnprior.tails.chains.unit import Unit
from bnnprior.tails.claim import Claim
from bnnprior.tails.measurement import CannotProbe, TailProbe, combined
from bnnprior.tails.probe import generator, progress_bar
from bnnprior.tails.rays.reading import GrowthReading, measure_growth

_SMALL = 2e5  # more work in one evaluation keeps all cores busy by itself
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
    """A probe whose rays are done, and a function that waits for any chains.

    Attributes:
        variance: The unit's, given the layers before it, if its curve is to come from draws of it.
    """

    by_growth: Claim
    result: Callable[[], Probed]
    variance: Node | None = None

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
        is_costly = unit.work > self.budget.quick_chain_step
        if is_costly and with_curve and (variance := _mixed_variance(target, growth.probe)):
            return by_rays._replace(variance=variance)
        return by_rays._replace(result=self._with_chains(unit, growth, with_curve))

    def _with_chains(
        self, unit: Unit, growth: GrowthReading, with_curve: bool
    ) -> Callable[[], Probed]:
        depth = self.budget.survival_depth(unit.work) if with_curve else None
        if growth.is_in_doubt and unit.work > self.budget.chain_step:
            reason = f"{growth.probe.reason} {_CHAINS_TOO_SLOW}"
            return partial(Probed, replace(growth.probe, reason=reason))
        if not (depth or growth.is_in_doubt):
            return partial(Probed, growth.probe)
        may_overlap = unit.work <= _SMALL and not may_factorise(unit.placement.graph)
        return self._background.start(partial(self._run, unit, growth, depth), may_overlap)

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


def _mixed_variance(target: Target, probe: TailProbe) -> Node | None:
    """None where draws could miss a rare part of the prior: a power law, or a component."""
    laws = (unwrap(site.distribution) for site in target.alone.latent.values())
    if probe.resolved and probe.beta > 0 and all(Family.of(law).place for law in laws):
        return conditional_variance(target.graph, target.site.node)
    return None


def _unprobed(reason: str) -> Probed:
    return Probed(TailProbe.unresolved(reason))
