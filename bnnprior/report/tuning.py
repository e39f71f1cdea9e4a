"""`tune`: from wishes on the report's figures back to a prior."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
from tqdm.auto import tqdm

from bnnprior.arguments import whole_number
from bnnprior.fitting.rescaling import rescaled
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.keys import seed_words
from bnnprior.predictive.advice import Advice, advice_on, after_tuning, fault_in
from bnnprior.predictive.factors import FactorSearch, unit_scales, wish_on
from bnnprior.predictive.levers import Levers
from bnnprior.predictive.search import MET, OutOfReach, Wish
from bnnprior.predictive.tallies import OutcomeTally
from bnnprior.report import layout
from bnnprior.report.keywords import Keywords, Ranges, WithKeywords
from bnnprior.report.layout import Section, number, printable
from bnnprior.report.surveying import described
from bnnprior.report.trials import PARTS, Targets, Trial, wishes_in


@dataclass(frozen=True, eq=False, repr=False)
class Tuned:
    """The result of `tune`. Print it for the table and the code.

    Attributes:
        model: A NumPyro model with the same signature and sites.
        values: The factor of each rescaled site, or with `over` the value of each keyword.
        table: A row per site and column: `wanted`, `before` and `after`, which is from fresh
            draws and has the sampling error `after_se`.
        code: Python that makes `model` from the original.
        advice: What `check` still has to say of it.
    """

    model: Callable[..., Any]
    values: dict[str, float]
    table: pd.DataFrame
    code: str
    advice: list[Advice]
    notes: tuple[str, ...] = ()

    def section(self) -> Section:
        cells = self.table.map(number).rename(columns={"after_se": "its error"}).reset_index()
        advice = [f"[{each.code}] {each.message}" for each in self.advice]
        paragraphs = {"Advice that remains": advice or ["None."], "Notes": list(self.notes)}
        paragraphs = {heading: [*map(printable, lines)] for heading, lines in paragraphs.items()}
        return Section(
            "The tuned prior, measured on fresh draws", [cells.map(printable)], paragraphs
        )

    def __repr__(self) -> str:
        return f"{layout.as_text(self.section())}\n\n{self.code}"


def tune(
    model: Callable[..., Any],
    *args: Any,
    targets: Targets | None = None,
    over: Ranges | None = None,
    draws: int | None = None,
    seed: Any = 0,
    progress: bool = True,
    model_kwargs: Mapping[str, Any] | None = None,
) -> Tuned:
    """Rescale each layer's prior, so that hidden units have scale 1 and the output suits the data.

    No prior changes its family. A wish out of reach raises a ValueError with the range in reach.

    Args:
        model: Any NumPyro model; `*args` and `model_kwargs` go to it. Pass y as for a fit.
        targets: By site, wishes on columns of the report, such as `{"y": {"confidence": 0.3}}`.
            Each replaces the default of the last layer before its site. None in place of a
            site's wishes leaves that layer as it is.
        over: Ranges for keyword arguments of the model, such as `{"shape": (0.3, 4)}`. These are
            tuned instead, and `targets` are then the only wishes.
        draws: At most this many for each trial.
        seed: An int or a JAX key.
        progress: Show a progress bar on stderr.
    """
    draws = None if draws is None else whole_number("draws", draws, least=2 * PARTS)
    call = ModelCall.of(model, args, model_kwargs)
    with tqdm(desc="tuning", unit="trial", leave=False, delay=0.5, disable=not progress) as bar:
        tuner = _Tuner(call, draws, seed, bar.update)
        return tuner.by_factors(targets or {}) if over is None else tuner.by_keywords(targets, over)


@dataclass(frozen=True)
class _Tuner:
    call: ModelCall
    draws: int | None
    seed: Any
    tick: Callable[[], Any]

    def _trial(self, model: Callable[..., Any], seed: Any = None) -> Trial:
        self.tick()
        trial = Trial(
            replace(self.call, model=model), self.draws, self.seed if seed is None else seed
        )
        for outcome in trial.subject.outcomes:
            if fault := fault_in(trial.subject, outcome):
                raise ValueError(fault)
        return trial

    def by_factors(self, targets: Targets) -> Tuned:
        model, first = self.call.model, self._trial(self.call.model)
        subject, asked = first.subject, wishes_in(targets, first.subject)

        def of_tails(wish: Wish, factors: dict[str, float]) -> float:
            return self._trial(rescaled(model, factors)).value(wish)

        levers = Levers(subject, self.seed, self.draws, of_tails, self.tick)
        first.surveyor = levers.surveyor  # one compiled program serves both
        defaults, led = unit_scales(subject), dict[str, Wish]()
        for site in targets:
            defaults.pop(levers.layer_for(site), None)
        for wish in asked:
            led.setdefault(levers.layer_for(wish.site), wish)
        if not defaults | led:
            raise ValueError(
                "This model has no layer whose prior can be rescaled from outside. Give it a "
                "keyword for its scales, and tune that with over."
            )
        search = FactorSearch(levers, defaults, led)
        values = search.run()
        for wish in asked:
            leader = led[layer := levers.layer_for(wish.site)]
            if wish is not leader and not abs(wish.miss(found := levers.measure(wish))) < MET:
                raise OutOfReach(
                    f"The {wish} and the {leader} both follow from the prior of {layer!r}: at "
                    f"{leader.column} {leader.value:g}, {wish.column} can only be {found:.3g}, not "
                    f"{wish.value:g}. Keep one of the two wishes."
                )
        left = [name for name in subject.layers if name not in levers.weights]
        notes = [f"These layers cannot be rescaled from outside: {', '.join(left)}."] * bool(left)
        notes += search.notes
        ordered = [search.wishes[name] for name in subject.layers if name in search.wishes]
        after = self._fresh(rescaled(model, values))
        laws = {site: described(after.subject.graph.sites[site].distribution) for site in values}
        lines = [f"    {site!r}: {values[site]:g},  # {printable(laws[site])}" for site in values]
        code = "\n".join(["tuned = bp.rescaled(model, {", *lines, "})"])
        return _result(first, after, [*dict.fromkeys([*ordered, *asked])], values, code, notes)

    def by_keywords(self, targets: Targets | None, over: Ranges) -> Tuned:
        model, keywords = self.call.model, Keywords(self.call, over)
        middle = WithKeywords(model, keywords.values([0.5] * len(over)))
        first = self._trial(model if keywords.have_defaults else middle)
        asked = wishes_in(targets or {}, first.subject)
        if not (wishes := asked or _default_wishes(first)):
            raise ValueError("This model has no layer, so there is no default wish. Pass targets.")

        def measure(values: dict[str, float]) -> list[float]:
            return [*map(self._trial(WithKeywords(model, values)).value, wishes)]

        found = keywords.meeting(wishes, measure, must=bool(asked))
        values = {name: float(f"{value:.4g}") for name, value in found.items()}
        listed = ", ".join(f"{name}={value!r}" for name, value in values.items())
        code = f"import functools\n\ntuned = functools.partial(model, {listed})"
        notes = ["The default wishes were met as nearly as these keywords allow."] * (not asked)
        notes += ["Before means the middle of each range."] * (not keywords.have_defaults)
        return _result(first, self._fresh(WithKeywords(model, values)), wishes, values, code, notes)

    def _fresh(self, model: Callable[..., Any]) -> Trial:
        return self._trial(model, int(seed_words(self.seed)[0]))


def _result(
    before: Trial,
    after: Trial,
    wishes: Sequence[Wish],
    values: dict[str, float],
    code: str,
    notes: list[str],
) -> Tuned:
    survey = after.surveyor.survey(after.tallies)

    def final(wish: Wish) -> float:  # the survey takes more rows for this one
        return survey.layers.loc[wish.site, "dead"] if wish.column == "dead" else after.value(wish)

    table = pd.DataFrame(
        [(wish.value, before.value(wish), final(wish), after.error(wish)) for wish in wishes],
        pd.MultiIndex.from_frame(pd.DataFrame(wishes, columns=Wish._fields)[["site", "column"]]),
        ["wanted", "before", "after", "after_se"],
    )
    advice = [*map(after_tuning, advice_on(after.subject, survey))]
    return Tuned(after.call.model, values, table, code, advice, (f"{survey.basis}.", *notes))


def _default_wishes(trial: Trial) -> list[Wish]:
    wishes = unit_scales(trial.subject)
    for name, tally in trial.tallies.items():
        if isinstance(tally, OutcomeTally) and (wish := wish_on(tally)):
            for output in trial.subject.outputs_of(tally.outcome):
                wishes.pop(output, None)
            wishes[name] = wish
    return [*wishes.values()]
