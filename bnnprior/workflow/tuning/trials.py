"""A model tried out in `tune`: any column of its report, at the least cost."""

import functools
import math
from collections.abc import Mapping
from contextlib import suppress
from numbers import Real
from typing import Any

from bnnprior.analysis.plan import largest_batch
from bnnprior.analysis.survey.length_scale import LengthScale
from bnnprior.analysis.survey.new_inputs import NewInputs
from bnnprior.analysis.survey.subject import Subject
from bnnprior.analysis.survey.survey import Surveyor, Tally, beyond_noise, sampling_error
from bnnprior.analysis.surveying import outcome_tails, subject_of
from bnnprior.arguments import check_choice
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.model import Target
from bnnprior.graph.trace import trace_model
from bnnprior.tails.exact.chain import Chain, OutOfScope, chains_of
from bnnprior.tails.exact.moments import moments_of
from bnnprior.tails.theory import tails_in
from bnnprior.workflow.checking import check
from bnnprior.workflow.tuning.wishes import Wish

_OF_TAILS = (
    "theory tail_index kurtosis visible fitted p_beyond_10_sd one_in_a_million p_zero".split()
)
_OF_OUTCOMES = ["length_scale", *_OF_TAILS[:2]]
_OF_PROBE = ["probe", "log10_onset"]
_DRAWS_FOR_TAILS = 100_000
Targets = Mapping[str, Mapping[str, float] | None]


class Trial:
    """One model, measured on one set of random numbers."""

    def __init__(self, call: ModelCall, draws: int | None, seed: Any) -> None:
        self.call, self.draws, self.seed = call, draws, seed
        self.subject = subject_of(call, largest_batch(call, trace_model), None, seed)

    @functools.cached_property
    def surveyor(self) -> Surveyor:
        return Surveyor(self.subject, self.seed, self.draws)

    @functools.cached_property
    def tallies(self) -> dict[str, Tally]:
        return self.surveyor.tallies()

    def value(self, wish: Wish) -> float:
        if wish.column in self.subject.columns[wish.site]:
            return beyond_noise(self.tallies[wish.site], wish.column)
        if wish.column == "length_scale":
            new = NewInputs.of(self.subject.call, self.subject.rows)
            found = LengthScale.of(new, self.subject, wish.site)
            return found.measure(self.seed) if found else math.nan
        if wish.site not in self.subject.units:
            return float(outcome_tails(self.subject).loc[wish.site, wish.column])
        graph = self.subject.graph
        target = Target.of(graph, wish.site, None, "both")
        if wish.column == "theory":
            return tails_in(graph, [target.site], 0, "both")[wish.site].beta
        if wish.column == "kurtosis" and isinstance(chain := chains_of([target])[wish.site], Chain):
            with suppress(OutOfScope):
                return moments_of(chain)[1]
        report = check(
            self.call.model,
            *self.call.args,
            model_kwargs=self.call.kwargs,
            sites=wish.site,
            draws=max(self.draws or _DRAWS_FOR_TAILS, 1000),
            budget=self.call.budget.times,
            seed=self.seed,
            probe=wish.column in _OF_PROBE,
            progress=False,
        )
        return float(report.table.loc[wish.site, wish.column])

    def error(self, wish: Wish) -> float:
        if wish.column not in self.subject.columns[wish.site]:
            return math.nan
        return sampling_error(self.tallies[wish.site], wish.column)


def wishes_in(targets: Targets, subject: Subject) -> list[Wish]:
    example = 'such as {"y": {"confidence": 0.3}}'
    if not isinstance(targets, Mapping):
        raise TypeError(f"targets must be a dict from sites to wishes, {example}; got {targets!r}.")
    wishes: list[Wish] = []
    for site, wanted in targets.items():
        check_choice("target site", site, subject.columns)
        if not isinstance(wanted, Mapping | None):
            raise TypeError(f"The wishes on {site!r} must be a dict, {example}; got {wanted!r}.")
        of_tails = [*_OF_TAILS, *_OF_PROBE] if site in subject.units else _OF_OUTCOMES
        for column, value in (wanted or {}).items():
            check_choice(f"column of {site!r},", column, [*subject.columns[site], *of_tails])
            if not (isinstance(value, Real) and math.isfinite(value)):
                raise ValueError(
                    f"The {column} of {site!r} must be a finite number, got {value!r}."
                )
            wishes.append(Wish(site, column, float(value)))
    return wishes
