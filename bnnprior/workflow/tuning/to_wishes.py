"""Tuning to wishes on the report's figures, and to scale 1 where nothing is wished."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from bnnprior.analysis.analysis import Analysis
from bnnprior.analysis.evidence.roles import has_data
from bnnprior.analysis.job import Request
from bnnprior.analysis.survey.outcome_tally import OutcomeTally
from bnnprior.analysis.survey.subject import Subject
from bnnprior.graph.cautions import about, require_no_factor
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.keys import seed_words
from bnnprior.graph.rewrites.knobs import Settings
from bnnprior.workflow.tuning.factors import FactorSearch, unit_scales, wish_on
from bnnprior.workflow.tuning.keywords import Keywords, Ranges, WithKeywords
from bnnprior.workflow.tuning.levers import Levers
from bnnprior.workflow.tuning.trials import Targets, error_of, value_of, wishes_in
from bnnprior.workflow.tuning.tuned import Rescaling, Tuned, table_of
from bnnprior.workflow.tuning.wishes import MET, OutOfReach, Wish


@dataclass(frozen=True)
class Tuner:
    call: ModelCall
    draws: int | None
    seed: Any
    tick: Callable[[], Any]

    def trial(self, model: Callable[..., Any], seed: Any = None) -> Analysis:
        """One model, measured on one set of random numbers."""
        self.tick()
        seed = self.seed if seed is None else seed
        request = Request(draws=self.draws, seed=seed, with_new_inputs=False, with_evidence=False)
        trial = Analysis(replace(self.call, model=model), request)
        for fault in filter(None, map(trial.subject.fault_in, trial.subject.outcomes)):
            raise ValueError(str(fault))
        return trial

    def by_factors(self, first: Analysis, targets: Targets) -> Tuned:
        model, subject = self.call.model, first.subject
        asked = wishes_in(targets, subject)
        _require_true_draws(subject)

        def of_tails(wish: Wish, settings: Settings) -> float:
            return value_of(self.trial(Rescaling.of(settings, subject.graph).applied(model)), wish)

        biases = {wish: _output_bias(subject, wish) for wish in asked if wish.column == "base_rate"}
        levers = Levers(subject, self.seed, self.draws, of_tails, self.tick, {*biases.values()})
        first.surveyor = levers.surveyor  # one compiled program serves both
        rates = {
            bias: wish for wish, bias in biases.items() if bias in levers.biases.values() if bias
        }
        of_factors = [wish for wish in asked if wish not in rates.values()]
        defaults, led = unit_scales(subject), dict[str, Wish]()
        for site in (site for site, wanted in targets.items() if not wanted):
            defaults.pop(levers.layer_for(site), None)
        for wish in of_factors:
            led.setdefault(levers.layer_for(wish.site, wish.column), wish)
        if not defaults | led:
            raise ValueError(
                "This model has no layer whose prior can be rescaled from outside. Give it a "
                "keyword for its scales, and tune that with over."
            )
        search = FactorSearch(levers, defaults, led, rates)
        rescaling = Rescaling.of(search.run(), subject.graph)
        for wish in of_factors:
            leader = led[layer := levers.layer_for(wish.site, wish.column)]
            if wish is not leader and not abs(wish.miss(found := levers.measure(wish))) < MET:
                raise OutOfReach(
                    f"The {wish} and the {leader} both follow from the prior of {layer!r}: at "
                    f"{leader.column} {leader.value:g}, {wish.column} can only be {found:.3g}, not "
                    f"{wish.value:g}. Keep one of the two wishes."
                )
        left = [name for name in subject.layers if name not in levers.weights]
        notes = (
            [f"These layers cannot be rescaled from outside: {', '.join(left)}."] if left else []
        )
        ordered = [search.wishes[name] for name in subject.layers if name in search.wishes]
        after = self._fresh(rescaling.applied(model))
        wishes, code = [*dict.fromkeys([*ordered, *asked])], rescaling.code(after.subject.graph)
        tuned = _result(first, after, wishes, rescaling.factors, code, notes + search.notes)
        return replace(tuned, shifts=rescaling.shifts)

    def by_keywords(self, targets: Targets | None, over: Ranges) -> Tuned:
        model, keywords = self.call.model, Keywords(self.call, over)
        middle = WithKeywords(model, keywords.values([0.5] * len(over)))
        first = self.trial(model if keywords.have_defaults else middle)
        asked = wishes_in(targets or {}, first.subject)
        _require_true_draws(first.subject)
        if not (wishes := asked or _default_wishes(first)):
            raise ValueError("This model has no layer, so there is no default wish. Pass targets.")

        def measure(values: dict[str, float]) -> list[float]:
            trial = self.trial(WithKeywords(model, values))
            return [value_of(trial, wish) for wish in wishes]

        found = keywords.meeting(wishes, measure, must=bool(asked))
        values = {name: float(f"{value:.4g}") for name, value in found.items()}
        listed = ", ".join(f"{name}={value!r}" for name, value in values.items())
        code = f"import functools\n\ntuned = functools.partial(model, {listed})"
        notes = []
        if not asked:
            notes.append("The default wishes were met as nearly as these keywords allow.")
        if not keywords.have_defaults:
            notes.append("Before means the middle of each range.")
        return _result(first, self._fresh(WithKeywords(model, values)), wishes, values, code, notes)

    def _fresh(self, model: Callable[..., Any]) -> Analysis:
        return self.trial(model, int(seed_words(self.seed)[0])).asked(with_evidence=True)


def _result(
    before: Analysis,
    after: Analysis,
    wishes: Sequence[Wish],
    values: dict[str, float],
    code: str,
    notes: list[str],
) -> Tuned:
    survey = after.survey

    def final(wish: Wish) -> float:  # the survey takes more rows for this one
        return (
            survey.layers.loc[wish.site, "dead"] if wish.column == "dead" else value_of(after, wish)
        )

    table = table_of(
        {w[:2]: (w.value, value_of(before, w), final(w), error_of(after, w)) for w in wishes}
    )
    advice = [problem.advice for problem in after.problems(is_tuned=True)]
    basis, has_seen_y = f"{survey.basis}.", has_data(after.subject)
    return Tuned(
        after.call.model, values, table, code, advice, (basis, *notes), has_seen_y=has_seen_y
    )


def _output_bias(subject: Subject, wish: Wish) -> str | None:
    (outcome,) = (each for each in subject.outcomes if each.name == wish.site)
    biases = (subject.layers[name].bias_site for name in reversed(subject.outputs_of(outcome)))
    bias = next(filter(None, biases), None)
    # Moving both logits of two classes would change nothing.
    return bias if bias and subject.graph.sites[bias].node.size == 1 else None


def _default_wishes(trial: Analysis) -> list[Wish]:
    wishes = unit_scales(trial.subject)
    for name, tally in trial.tallies.items():
        if isinstance(tally, OutcomeTally) and (wish := wish_on(tally)):
            for output in trial.subject.outputs_of(tally.outcome):
                wishes.pop(output, None)
            wishes[name] = wish
    return [*wishes.values()]


def _require_true_draws(subject: Subject) -> None:
    require_no_factor(subject.graph, subject.sites)
    for caution in about(subject.sites, subject.cautions):
        raise ValueError(str(caution))
