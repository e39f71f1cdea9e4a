"""The priors that can be rescaled from outside a model, and its figures at trial factors."""

import math
from collections.abc import Callable, Container, Mapping
from typing import Any

import numpy as np

from bnnprior.analysis.survey.length_scale import LengthScale
from bnnprior.analysis.survey.new_inputs import NewInputs
from bnnprior.analysis.survey.subject import Subject
from bnnprior.analysis.survey.survey import Surveyor, beyond_noise
from bnnprior.graph.layers import FoundLayer
from bnnprior.graph.outcomes import Outcome
from bnnprior.graph.rewrites.knobs import SHIFT, Knob, Settings, can_rescale, centre_node
from bnnprior.workflow.tuning.wishes import Wish

_FEWEST_DRAWS, _RUNS_PER_LAYER, _HUGE = 32, 6, 1e4
Factors = Mapping[str, float]


def adjustable(subject: Subject) -> dict[str, FoundLayer]:
    """The layers whose weight's prior a handler around the model can rescale."""
    return {
        n: at
        for n, at in subject.layers.items()
        if can_rescale(subject.graph.sites[at.weight_site])
    }


class Levers:
    """The model is compiled once, with the factors as arguments.

    Args:
        shifted: The biases that may be moved.
        of_tails: Measures, at given settings, a wish that is no column of the survey.

    Attributes:
        weights: By layer, its weight's site; `biases` has those that can be rescaled.
        factors: Those found so far. A measurement applies its `changes` on top of them.
        shifts: How far biases have been moved so far.
        few: The number of draws for a first search.
    """

    def __init__(
        self,
        subject: Subject,
        seed: Any,
        draws: int | None,
        of_tails: Callable[[Wish, Settings], float],
        tick: Callable[[], Any],
        shifted: Container[str | None] = (),
    ) -> None:
        self.subject, self._of_tails, self._tick = subject, of_tails, tick
        layers = adjustable(subject)
        self.weights = {name: layer.weight_site for name, layer in layers.items()}
        self.biases = {
            name: bias
            for name, layer in layers.items()
            if (bias := layer.bias_site) not in (None, *self.weights.values())
            if bias and can_rescale(subject.graph.sites[bias])
        }
        scaled = dict.fromkeys([*self.weights.values(), *self.biases.values()])
        self._knobs: dict[Knob, tuple[int, ...]] = {Knob(site): () for site in scaled}
        self._knobs |= {Knob(site, SHIFT): () for site in self.biases.values() if site in shifted}
        self.surveyor = Surveyor(subject, seed, draws, self._knobs)
        self._lengths: dict[str, LengthScale | None] = {}
        runs = _RUNS_PER_LAYER * max(len(layers), 1)
        affordable = subject.call.budget.survey / self.surveyor.work / runs
        self.few = int(min(max(affordable, _FEWEST_DRAWS), self.surveyor.draws))
        self.factors: dict[str, float] = {}
        self.shifts: dict[str, float] = {}
        self.heads = {outcome.name: self._heads(outcome) for outcome in subject.outcomes}

    def settings(self, changes: Factors | None = None) -> dict[Knob, float]:
        factors = {Knob(site): by for site, by in (self.factors | dict(changes or {})).items()}
        return factors | {Knob(site, SHIFT): by for site, by in self.shifts.items()}

    def measure(
        self, wish: Wish, draws: int | None = None, changes: Factors | None = None
    ) -> float:
        if wish.column == "length_scale":
            return self._length_scale(wish.site, self.settings(changes))
        if wish.column not in self.subject.columns[wish.site]:
            return self._of_tails(wish, self.settings(changes))
        return beyond_noise(self.tally(wish.site, draws, changes), wish.column)

    def _length_scale(self, site: str, settings: Settings) -> float:
        self._tick()
        if site not in self._lengths:
            new = NewInputs.of(self.subject.call, self.subject.rows, self.subject.source)
            self._lengths[site] = LengthScale.of(new, self.subject, site, self._knobs)
        found = self._lengths[site]
        return found.measure(self.surveyor.seed, settings) if found else math.nan

    def tally(self, site: str, draws: int | None, changes: Factors | None = None) -> Any:
        return self.tallies([site], draws, changes)[site]

    def tallies(
        self, sites: list[str], draws: int | None, changes: Factors | None = None
    ) -> dict[str, Any]:
        self._tick()
        return self.surveyor.tallies(draws, self.settings(changes), sites) if sites else {}

    def scale_of_weights(self, layer: str) -> float:
        """The layer's scale with its weights' prior as it was written, and without its bias."""
        changes = {self.weights[layer]: 1.0} | self.without_bias(layer)
        return self.measure(Wish(layer, "scale", 1.0), self.few, changes)

    def without_bias(self, layer: str) -> dict[str, float]:
        return {self.biases[layer]: 0.0} if layer in self.biases else {}

    def has_shifted_bias(self, layer: str) -> bool:
        if layer not in self.biases:
            return False
        centre = centre_node(self.subject.graph.sites[self.biases[layer]].distribution)
        return centre.is_random or bool(centre.compact.any())

    def layer_for(self, site: str, column: str | None = None) -> str:
        """The one whose prior sets this figure of the site."""
        if column == "length_scale":
            layer = next(iter(self.subject.first_layers), None)
        elif site in self.heads:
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
