"""A model tried out in `tune`: any column of its report, at the least cost."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from numbers import Real

from bnnprior.analysis.analysis import Analysis
from bnnprior.analysis.outcome_tails import outcome_tails
from bnnprior.analysis.survey.length_scale import LengthScale
from bnnprior.analysis.survey.new_inputs import NewInputs
from bnnprior.analysis.survey.subject import Subject
from bnnprior.analysis.survey.survey import beyond_noise, sampling_error
from bnnprior.arguments import check_choice
from bnnprior.graph.model import Target
from bnnprior.tails.exact.chain import Chain, OutOfScope, chains_of
from bnnprior.tails.exact.moments import moments_of
from bnnprior.tails.theory import tails_in
from bnnprior.workflow.tuning.wishes import Wish

_OF_TAILS = (
    "theory tail_index kurtosis visible fitted p_beyond_10_sd one_in_a_million p_zero".split()
)
_OF_OUTCOMES = ["length_scale", *_OF_TAILS[:2]]
_OF_PROBE = ["probe", "log10_onset"]
_DRAWS_FOR_TAILS = 100_000
Targets = Mapping[str, Mapping[str, float] | None]


def value_of(trial: Analysis, wish: Wish) -> float:
    subject, request = trial.subject, trial.request
    if wish.column in subject.columns[wish.site]:
        return beyond_noise(trial.tallies[wish.site], wish.column)
    if wish.column == "length_scale":
        new = NewInputs.of(subject.call, subject.rows, subject.source)
        found = LengthScale.of(new, subject, wish.site)
        return found.measure(request.seed) if found else math.nan
    if wish.site not in subject.units:
        return float(outcome_tails(subject).loc[wish.site, wish.column])
    target = Target.of(subject.graph, wish.site, None, "both")
    if wish.column == "theory":
        return tails_in(subject.graph, [target.site], 0, "both")[wish.site].beta
    if wish.column == "kurtosis" and isinstance(chain := chains_of([target])[wish.site], Chain):
        with suppress(OutOfScope):
            return moments_of(chain)[1]
    draws, probe = max(request.draws or _DRAWS_FOR_TAILS, 1000), wish.column in _OF_PROBE
    of_tail = replace(request, sites=[wish.site], draws=draws, probe=probe)
    with Analysis(trial.call, of_tail, trial.source) as analysis:
        return float(analysis.tails.results[wish.site].row(wish.column)[wish.column])


def error_of(trial: Analysis, wish: Wish) -> float:
    if wish.column not in trial.subject.columns[wish.site]:
        return math.nan
    return sampling_error(trial.tallies[wish.site], wish.column)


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
