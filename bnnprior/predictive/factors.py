"""A factor for each layer's prior, found layer by layer from one set of random numbers."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from bnnprior.graph.layers import FoundLayer
from bnnprior.graph.scans import without_steps
from bnnprior.predictive.search import Wish, solve
from bnnprior.predictive.subject import Subject
from bnnprior.predictive.survey import WORK_BUDGET, Surveyor, Tally
from bnnprior.priors.anatomy import unwrap
from bnnprior.priors.scaling import times

_ROOM = math.sqrt(0.5)  # of a scale: more than half of the variance is too much for bias or noise
_BIAS_TO_WEIGHTS = 1 / 3  # a tenth of the variance
_WIDEST, _FEWEST_DRAWS, _RUNS_PER_LAYER = 40.0, 32, 6


def adjustable(subject: Subject) -> dict[str, FoundLayer]:
    """The layers whose weight's prior a handler around the model can rescale."""
    return {n: at for n, at in subject.layers.items() if _can_rescale(subject, at.weight_site)}


def _can_rescale(subject: Subject, name: str) -> bool:
    site = subject.graph.sites[name]
    if without_steps(name) != name or site.stream is None:  # no handler reaches into a scan
        return False
    with suppress(ValueError):
        return bool(times(site.fixed_distribution(), 1.0))
    return False


def default_wishes(subject: Subject, before: Mapping[str, Tally]) -> dict[str, Wish]:
    """By layer: scale 1, but for an output of numbers the spread of its data."""
    layers = adjustable(subject)
    last_use = {layer.weight_site: name for name, layer in layers.items()}
    wishes = {name: Wish(name, "scale", 1.0) for name in layers if name in last_use.values()}
    for outcome in reversed(subject.outcomes):
        tally, output = before[outcome.name], subject.output_of(outcome)
        if outcome.classes or output not in wishes or math.isnan(tally.value("spread_ratio")):
            continue
        wishes[output] = Wish(outcome.name, "spread_ratio", 1.0)
        if outcome.expected and not outcome.is_real:  # a count's quartiles move in jumps
            wishes[output] = Wish(outcome.name, "signal_ratio", 1.0)
        elif tally.value("noise_ratio") > _ROOM:
            wishes[output] = Wish(outcome.name, "signal_ratio", round(_ROOM, 1))
    return wishes


class FactorSearch:
    """The model is compiled once, with the factors as arguments.

    Args:
        of_tails: Measures, at given factors, a wish that is no column of the survey.
    """

    def __init__(
        self,
        subject: Subject,
        seed: Any,
        draws: int | None,
        of_tails: Callable[[Wish, dict[str, float]], float],
        tick: Callable[[], Any],
    ) -> None:
        self.subject, self.layers = subject, adjustable(subject)
        self._of_tails, self._tick = of_tails, tick
        weights = [layer.weight_site for layer in self.layers.values()]
        self._biases = {
            name: bias
            for name, layer in self.layers.items()
            if (bias := layer.bias_site) and bias not in weights and _can_rescale(subject, bias)
        }
        scaled = dict.fromkeys([*weights, *self._biases.values()])
        self.surveyor = Surveyor(subject, seed, draws, scaled)
        affordable = WORK_BUDGET / self.surveyor.work / _RUNS_PER_LAYER / max(len(weights), 1)
        self._few = int(min(max(affordable, _FEWEST_DRAWS), self.surveyor.draws))
        self._factors: dict[str, float] = {}
        self._ratios: dict[str, float] = {}  # of a narrowed bias's factor to its weight's

    def run(self, wishes: Mapping[str, Wish]) -> dict[str, float]:
        """On a few draws, and again with a correction for how those differ from all."""
        hidden = [name for name in self.layers if name in wishes]
        order = sorted(hidden, key=lambda name: wishes[name].site not in self.subject.units)
        for name in order:
            self._meet(name, wishes[name])
        uses = [layer.weight_site for layer in self.subject.graph.layers.values()]
        # A weight that is used twice also moves the layers before its last use.
        for _ in range(1 if len({*uses}) == len(uses) else 3):
            scales = [wishes[name].site for name in order if wishes[name].column == "scale"]
            few, full = (self._tallies(n, {}, scales) for n in (self._few, self.surveyor.draws))
            for name in order:
                site, column, value = wish = wishes[name]
                if column != "scale":
                    self._solve(name, wish, self.surveyor.draws)
                else:
                    correction = few[site].value(column) / full[site].value(column)
                    self._solve(name, Wish(site, column, value * correction), self._few)
        return {
            site: float(f"{self._factors[site]:.3g}")
            for site in self.subject.graph.sites
            if self._factors.get(site, 1) != 1
        }

    def measure(
        self, wish: Wish, draws: int | None = None, changes: Mapping[str, float] | None = None
    ) -> float:
        if wish.column not in self.subject.columns[wish.site]:
            return self._of_tails(wish, self._factors | dict(changes or {}))
        return self._tallies(draws, changes or {}, [wish.site])[wish.site].value(wish.column)

    def _tallies(
        self, draws: int | None, changes: Mapping[str, float], sites: list[str]
    ) -> dict[str, Tally]:
        self._tick()
        return self.surveyor.tallies(draws, {**self._factors, **changes}, sites) if sites else {}

    def _meet(self, name: str, wish: Wish) -> None:
        """A bias is narrowed only if it would otherwise outweigh the weights."""
        weight, bias = self.layers[name].weight_site, self._biases.get(name)
        # An output's bias may be centred on the data.
        if bias and (wish.site in self.subject.units or not self._is_shifted(bias)):
            scale = Wish(name, "scale", 1.0)
            of_bias = self.measure(scale, self._few, {weight: 0.0})
            if wish[:2] != scale[:2] or of_bias > _ROOM * wish.value:
                of_weights = self.measure(scale, self._few, {weight: 1.0, bias: 0.0})
                if 0 < of_weights < math.inf and of_bias:
                    self._ratios[name] = _BIAS_TO_WEIGHTS * of_weights / of_bias
                    self._factors[weight] = 1 / of_weights
                    self._solve(name, wish, self._few)
                    if of_bias > _ROOM * self._factors[weight] * of_weights:
                        return
                    del self._ratios[name], self._factors[bias]
        self._solve(name, wish, self._few)

    def _is_shifted(self, site: str) -> bool:
        prior = unwrap(self.subject.graph.sites[site].fixed_distribution())
        return bool(np.any(vars(prior).get("loc", 0)))

    def _solve(self, name: str, wish: Wish, draws: int) -> None:
        weight = self.layers[name].weight_site

        def changes(log_factor: float) -> dict[str, float]:
            factors = {weight: math.exp(log_factor)}
            if name in self._ratios:
                factors[self._biases[name]] = min(self._ratios[name] * factors[weight], 1.0)
            return factors

        def measure(log_factor: float) -> float:
            return self.measure(wish, draws, changes(log_factor))

        start, ends = math.log(self._factors.get(weight, 1.0)), (-_WIDEST, _WIDEST)
        point = solve(wish, measure, start, ends, f"rescaling the prior of {weight!r}")
        self._factors |= changes(point)
