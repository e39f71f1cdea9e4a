"""The priors that can be rescaled from outside a model, and its figures at trial factors."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from bnnprior.graph.layers import FoundLayer
from bnnprior.graph.outcomes import Outcome
from bnnprior.graph.scans import without_steps
from bnnprior.predictive.search import Wish
from bnnprior.predictive.subject import Subject
from bnnprior.predictive.survey import WORK_BUDGET, Surveyor
from bnnprior.priors.anatomy import unwrap
from bnnprior.priors.scaling import times

_FEWEST_DRAWS, _RUNS_PER_LAYER, _HUGE = 32, 6, 1e4
Factors = Mapping[str, float]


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


class Levers:
    """The model is compiled once, with the factors as arguments.

    Args:
        of_tails: Measures, at given factors, a wish that is no column of the survey.

    Attributes:
        weights: By layer, its weight's site; `biases` has those that can be rescaled.
        factors: Those found so far. A measurement applies its `changes` on top of them.
        few: The number of draws for a first search.
    """

    def __init__(
        self,
        subject: Subject,
        seed: Any,
        draws: int | None,
        of_tails: Callable[[Wish, dict[str, float]], float],
        tick: Callable[[], Any],
    ) -> None:
        self.subject, self._of_tails, self._tick = subject, of_tails, tick
        layers = adjustable(subject)
        self.weights = {name: layer.weight_site for name, layer in layers.items()}
        self.biases = {
            name: bias
            for name, layer in layers.items()
            if (bias := layer.bias_site) not in (None, *self.weights.values())
            if bias and _can_rescale(subject, bias)
        }
        scaled = dict.fromkeys([*self.weights.values(), *self.biases.values()])
        self.surveyor = Surveyor(subject, seed, draws, scaled)
        affordable = WORK_BUDGET / self.surveyor.work / _RUNS_PER_LAYER / max(len(layers), 1)
        self.few = int(min(max(affordable, _FEWEST_DRAWS), self.surveyor.draws))
        self.factors: dict[str, float] = {}
        self.heads = {outcome.name: self._heads(outcome) for outcome in subject.outcomes}

    def measure(
        self, wish: Wish, draws: int | None = None, changes: Factors | None = None
    ) -> float:
        if wish.column not in self.subject.columns[wish.site]:
            return self._of_tails(wish, self.factors | dict(changes or {}))
        return self.tally(wish.site, draws, changes).value(wish.column)

    def tally(self, site: str, draws: int | None, changes: Factors | None = None) -> Any:
        return self.tallies([site], draws, changes)[site]

    def tallies(
        self, sites: list[str], draws: int | None, changes: Factors | None = None
    ) -> dict[str, Any]:
        self._tick()
        factors = self.factors | dict(changes or {})
        return self.surveyor.tallies(draws, factors, sites) if sites else {}

    def scale_of_weights(self, layer: str) -> float:
        """With its prior as it was written, and without its bias."""
        changes = {self.weights[layer]: 1.0} | self.without_bias(layer)
        return self.measure(Wish(layer, "scale", 1.0), self.few, changes)

    def without_bias(self, layer: str) -> dict[str, float]:
        return {self.biases[layer]: 0.0} if layer in self.biases else {}

    def has_shifted_bias(self, layer: str) -> bool:
        if layer not in self.biases:
            return False
        prior = unwrap(self.subject.graph.sites[self.biases[layer]].fixed_distribution())
        with suppress(NotImplementedError, TypeError):
            return bool(np.any(prior.loc if hasattr(prior, "loc") else prior.mean))
        return False

    def layer_for(self, site: str) -> str:
        """The one whose prior sets this site."""
        if site in self.heads:
            layer = next(reversed(self.heads[site]), None)
        else:
            layer = self.subject.layer_before([self.subject.units[site].node])
        if layer is None or layer not in self.weights:
            raise ValueError(
                f"No layer right before {site!r} has a prior that can be rescaled from outside. "
                "Give the model a keyword for it, and tune that with over."
            )
        return layer

    def _heads(self, outcome: Outcome) -> list[str]:
        """The last layers that set its mean, and not only its noise, a gate or a mixture."""
        heads = [name for name in self.subject.outputs_of(outcome) if name in self.weights]
        if len(heads) < 2 or outcome.classes or outcome.expected is None:
            return heads
        silent = {self.weights[name]: 0.0 for name in heads}

        def reach(changes: dict[str, float]) -> float:
            sizes = np.abs(self.tally(outcome.name, _FEWEST_DRAWS, silent | changes).expected)
            return float(np.quantile(np.nan_to_num(sizes), 0.9, method="lower"))

        def drives(name: str) -> bool:
            scale = self.scale_of_weights(name)
            return 0 < scale < math.inf and reach({self.weights[name]: _HUGE / scale}) > least

        least = math.sqrt(_HUGE) * reach({})
        return [*filter(drives, heads)] or heads[-1:]
