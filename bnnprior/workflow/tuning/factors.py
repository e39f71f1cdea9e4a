"""A factor for each layer's prior, found layer by layer from one set of random numbers."""

import math
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from bnnprior.analysis.survey.outcome_tally import OutcomeTally
from bnnprior.analysis.survey.subject import Subject
from bnnprior.analysis.survey.tallies import spread
from bnnprior.graph.outcomes import Outcome
from bnnprior.graph.rewrites.knobs import Knob
from bnnprior.workflow.tuning.levers import Factors, Levers, adjustable
from bnnprior.workflow.tuning.wishes import OutOfReach, Wish, solve

_ROOM = math.sqrt(0.5)  # of a scale: more than half of the variance is too much for bias or noise
_BIAS_TO_WEIGHTS = 1 / 3  # a tenth of the variance
_CROWDED = 0.9  # of a wish, reached with no weights at all
_WIDEST, _FARTHEST = 40.0, 100.0
_UNEVEN = 1.5  # the commonest class's share, over that of equal classes
_ON_CONFIDENCE = (
    "Logits of scale 1 expect doubt between the classes. If your labels are clean, a higher "
    "confidence can predict much better: pass y and no targets, and the evidence chooses it."
)


def unit_scales(subject: Subject) -> dict[str, Wish]:
    """A wish for scale 1 at each layer. A weight that is used twice serves its last use."""
    layers = adjustable(subject)
    last_use = {layer.weight_site: name for name, layer in layers.items()}
    return {name: Wish(name, "scale", 1.0) for name in layers if name in last_use.values()}


def wish_on(tally: OutcomeTally) -> Wish | None:
    """The spread that suits its data, if it has numbers that spread."""
    outcome = tally.outcome
    if outcome.classes or tally.observation.is_censored or math.isnan(tally.value("spread_ratio")):
        return None
    if outcome.expected and not outcome.is_real:  # a count's quartiles move in jumps
        return Wish(outcome.name, "signal_ratio", 1.0)
    if tally.value("noise_ratio") > _ROOM:
        return Wish(outcome.name, "signal_ratio", round(_ROOM, 1))
    return Wish(outcome.name, "spread_ratio", 1.0)


class FactorSearch:
    """The search for a factor on each layer's prior that meets the wishes.

    Args:
        defaults: By layer. An output's gives way to what suits its data.
        asked: The user's wishes, by layer. These are met, or refused.
        rates: Those on a base rate, by the bias that is moved to meet each.

        Attributes:
            wishes: After `run`, those that were met. `notes` tell of the other layers.
    """

    def __init__(
        self,
        levers: Levers,
        defaults: Mapping[str, Wish],
        asked: Mapping[str, Wish],
        rates: Mapping[str, Wish],
    ) -> None:
        self.levers, self.subject, self._asked, self._rates = levers, levers.subject, asked, rates
        self.wishes, self.notes = {**defaults, **asked}, list[str]()
        self._outcomes = {
            heads[-1]: outcome
            for outcome in reversed(self.subject.outcomes)
            if (heads := levers.heads[outcome.name])
        }
        # By layer: the sites that move with its weight, and their factors over the weight's.
        self._followers: dict[str, dict[str, float]] = {name: {} for name in levers.weights}

    def run(self) -> dict[Knob, float]:
        """On a few draws, and again with a correction for how those differ from all."""
        levers = self.levers
        order = [name for name in levers.weights if name in self.wishes]
        order.sort(key=lambda name: name in self._outcomes)
        for name in order:
            try:
                self._meet_output(name) if name in self._outcomes else self._meet(name)
            except OutOfReach:
                if name in self._asked:
                    raise
                self.notes.append(f"No width of its prior suits {name}, so it was left as it is.")
                self.wishes.pop(name, None)
                for site in (levers.weights[name], *levers.without_bias(name)):
                    levers.factors.pop(site, None)
        uses = [layer.weight_site for layer in self.subject.graph.layers.values()]
        # A weight that is used twice also moves the layers before its last use, later layers move
        # the length scale, and a bias moves the output's other figures.
        is_coupled = len({*uses}) < len(uses) or bool(self._rates)
        is_coupled |= any(wish.column == "length_scale" for wish in self._asked.values())
        for _ in range(3 if is_coupled else 1):
            self._refine({name: self.wishes[name] for name in order if name in self.wishes})
            for bias, wish in self._rates.items():
                self._move(bias, wish)
        found, sites = levers.settings(), list(self.subject.graph.sites)
        changed = sorted(
            (k for k in found if found[k] != k.at_rest), key=lambda k: sites.index(k.site)
        )
        return {knob: float(f"{found[knob]:.3g}") for knob in changed}

    def _move(self, bias: str, wish: Wish) -> None:
        levers = self.levers

        def measure(shift: float) -> float:
            levers.shifts[bias] = shift
            return levers.measure(wish)

        start, lever = levers.shifts.get(bias, 0.0), f"moving the prior of {bias!r}"
        levers.shifts[bias] = solve(wish, measure, start, (-_FARTHEST, _FARTHEST), lever)

    def _refine(self, wishes: Mapping[str, Wish]) -> None:
        levers, draws = self.levers, self.levers.surveyor.draws
        scales = [wish.site for wish in wishes.values() if wish.column == "scale"]
        few, full = (levers.tallies(scales, count) for count in (levers.few, draws))
        for name, wish in wishes.items():
            if wish.column != "scale":
                self._solve(name, wish, partial(levers.measure, wish, draws))
            else:
                correction = few[wish.site].value("scale") / full[wish.site].value("scale")
                self._solve(name, wish._replace(value=wish.value * correction))

    def _meet_output(self, name: str) -> None:
        """Tune an output. Its bias may set the level, and other terms may leave it no room."""
        levers, outcome, is_default = self.levers, self._outcomes[name], name not in self._asked
        keeps_bias = levers.has_shifted_bias(name) or levers.biases.get(name) in self._rates
        keeps_bias |= name in levers.biases and _are_uneven(outcome)
        if not is_default:
            if self.wishes[name].site == outcome.name:
                self._lead(name, outcome)
            return self._meet(name, keeps_bias and self.wishes[name].site == outcome.name)
        if outcome.classes:
            self.notes.append(_ON_CONFIDENCE)
        silent = {levers.weights[head]: 0.0 for head in levers.heads[outcome.name]}
        rest = levers.tally(outcome.name, None, silent)
        if not keeps_bias and name in levers.biases:
            bare = levers.tally(outcome.name, None, silent | levers.without_bias(name))
            keeps_bias = wish_on(bare) is not None and not _is_level(bare)
            rest = rest if keeps_bias else bare
        if (wish := wish_on(rest)) is None:
            keeps_bias |= name in levers.biases and not (outcome.is_real or outcome.classes)
            return self._meet_without_bias(name, outcome) if keeps_bias else self._meet(name)
        if not (outcome.is_real or _is_level(rest)):  # only a wild tail would reach the data
            return self._meet_without_bias(name, outcome)
        self._lead(name, outcome)
        if rest.value(wish.column) > _CROWDED * wish.value:
            return self._meet_own_part(name, silent, wish)
        self.wishes[name] = wish
        return self._meet(name, keeps_bias)

    def _lead(self, name: str, outcome: Outcome) -> None:
        """Parallel branches, which have scale 1 by now, go on from there together."""
        levers = self.levers
        for head in levers.heads[outcome.name][:-1]:
            if head in self.wishes and head not in (*self._asked, *self._outcomes):
                del self.wishes[head]
                site = levers.weights[head]
                ratio = levers.factors[site] * levers.scale_of_weights(name)
                self._followers[name][site] = ratio

    def _meet_without_bias(self, name: str, outcome: Outcome) -> None:
        levers, wish = self.levers, self.wishes.pop(name)
        silent = levers.without_bias(name)
        self._solve(name, wish, lambda changes: levers.measure(wish, None, {**changes, **silent}))
        self.notes.append(
            f"The weights of {name} alone were given scale 1. The level of {outcome.name} is a "
            "matter for its bias, which was left as it is."
        )

    def _meet_own_part(self, name: str, silent: Factors, wish: Wish) -> None:
        """What its weights add to the same draws without them."""
        site, rest = wish.site, self.levers.tally(wish.site, None, silent)

        def measure(changes: Factors) -> float:
            with np.errstate(invalid="ignore"):
                added = self.levers.tally(site, None, changes).signal - rest.signal
                return spread(added) / spread(rest.data)

        floor = rest.value(wish.column)
        self._solve(name, self.wishes.pop(name)._replace(value=_ROOM), measure)
        self.notes.append(
            f"Even without the weights of {name}, {site} spreads {floor:.3g} times as wide as the "
            "data, by a bias or another term that was left as it is. The weights were given half "
            "of the data's variance."
        )

    def _meet(self, name: str, keeps_bias: bool = False) -> None:
        """A bias is narrowed only if it would otherwise outweigh the weights."""
        levers, wish = self.levers, self.wishes[name]
        weight, bias = levers.weights[name], levers.biases.get(name)
        if bias and not keeps_bias and wish.column != "length_scale":
            scale = Wish(name, "scale", 1.0)
            of_bias = levers.measure(scale, levers.few, {weight: 0.0})
            if wish[:2] != scale[:2] or of_bias > _ROOM * wish.value:
                of_weights = levers.scale_of_weights(name)
                if 0 < of_weights < math.inf and of_bias:
                    self._followers[name][bias] = _BIAS_TO_WEIGHTS * of_weights / of_bias
                    levers.factors[weight] = 1 / of_weights
                    self._solve(name, wish)
                    if of_bias > _ROOM * levers.factors[weight] * of_weights:
                        return
                    del self._followers[name][bias], levers.factors[bias]
        self._solve(name, wish)

    def _solve(
        self, name: str, wish: Wish, measure: Callable[[Factors], float] | None = None
    ) -> None:
        """Find the layer's factor that meets the wish, by default on a few draws."""
        levers, weight = self.levers, self.levers.weights[name]
        measure = measure or partial(levers.measure, wish, levers.few)

        def changes(log_factor: float) -> dict[str, float]:
            ratios = {weight: 1.0} | self._followers[name]
            factors = {site: ratio * math.exp(log_factor) for site, ratio in ratios.items()}
            if (bias := levers.biases.get(name)) and bias in factors:
                factors[bias] = min(factors[bias], 1.0)
            return factors

        start, ends = math.log(levers.factors.get(weight, 1.0)), (-_WIDEST, _WIDEST)
        lever = f"rescaling the prior of {weight!r}"
        levers.factors |= changes(solve(wish, lambda at: measure(changes(at)), start, ends, lever))


def _are_uneven(outcome: Outcome) -> bool:
    """Whether its labels favour one class, which the bias must be able to do too."""
    if not outcome.classes or outcome.data is None or np.isnan(outcome.data).all():
        return False
    labels = outcome.data.argmax(-1) if outcome.law.event_dim else outcome.data
    counts = np.unique(labels[~np.isnan(labels)], return_counts=True)[1]
    return bool(counts.max() > _UNEVEN * counts.sum() / outcome.classes)


def _is_level(rest: OutcomeTally) -> bool:
    """Whether the prediction without weights lies amid the data."""
    centre = np.median(rest.signal)
    if rest.outcome.is_real:
        return bool(abs(centre - np.median(rest.data)) < spread(rest.data))
    return bool(abs(rest.data.mean()) / 2 < abs(centre) < 2 * abs(rest.data.mean()))
