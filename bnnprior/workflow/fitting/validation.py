"""Scoring candidates on rows that nothing in them has seen."""

import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from tqdm.auto import tqdm

from bnnprior.analysis.advice.calibration import on_calibration
from bnnprior.analysis.advice.fit import on_divergences
from bnnprior.analysis.row_dependence import looks_ahead, sums_over_rows
from bnnprior.analysis.survey.forecasts import Forecast, forecasts_of
from bnnprior.analysis.survey.held_out import HeldOut, Observed, held_out
from bnnprior.analysis.survey.subject import Subject
from bnnprior.analysis.survey.survey import Surveyor
from bnnprior.budget import Budget
from bnnprior.draws.densities import log_likelihoods
from bnnprior.draws.source import Source
from bnnprior.findings import Finding
from bnnprior.fitting.from_data import made_again, models_from_data, steps_from_data
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.nodes import KEY, ancestors, sources_behind
from bnnprior.graph.raw_tables import WithEncoding
from bnnprior.workflow.fitting.running import (
    DRAWS,
    FitOptions,
    require_same_latent,
    run_fit,
    subject_to_fit,
)
from bnnprior.workflow.fitting.splits import Split, Splitting, splitting
from bnnprior.workflow.fitting.standardising import Standardiser
from bnnprior.workflow.scores import Score, Scorecard

_ANY_WORK = Budget(math.inf)  # a score costs far less than the fit that it is of


class _Fold(NamedTuple):
    """One candidate on one split."""

    score: HeldOut
    forecasts: dict[str, Forecast]
    has_mixed: bool
    is_guide: bool
    doubts: list[Finding]


def validated(
    calls: Mapping[Any, Callable[[], ModelCall]],
    options: FitOptions,
    splits: Any,
    groups: Any,
    standardize: bool,
) -> dict[Any, Scorecard]:
    """A scorecard for each candidate. One that fails has its error there, and stops no other."""
    subjects, cards = dict[Hashable, Subject](), dict[Hashable, Scorecard]()
    for name, call in calls.items():
        try:
            subjects[name] = _subject_of(call())
        except Exception as error:  # a user's model may raise anything
            cards[name] = Scorecard.of_failure(error)
    if not subjects:
        causes = "; ".join(f"{name}: {card.failure}" for name, card in cards.items())
        raise ValueError(f"No candidate can be fitted. {causes}.")
    first = next(iter(subjects.values()))
    plan = splitting(splits, groups, first.rows, _labels(first), options.seed)
    total = len(subjects) * len(plan.splits)
    with tqdm(
        desc="comparing", total=total, unit="fit", leave=False, disable=not options.progress
    ) as bar:
        for name, subject in subjects.items():
            try:
                folds = []
                for split in plan.splits:
                    folds.append(_fold(subject, split, first.rows, options, standardize))
                    bar.update()
                cards[name] = _card(subject, folds, plan)
            except Exception as error:
                cards[name] = Scorecard.of_failure(error)
    return {name: cards[name] for name in calls}


def as_compared(call: ModelCall, standardize: bool) -> ModelCall:
    """The candidate on all rows, as it would be fitted once it is chosen."""
    if not standardize:
        return call
    call = Standardiser.of(Subject(call, Source())).applied(call)
    return replace(call, model=made_again(call.model, call.args, call.kwargs))


def _subject_of(call: ModelCall) -> Subject:
    with models_from_data() as met:
        subject = subject_to_fit(call)
    if {*met} - {*steps_from_data(call.model)}:
        raise ValueError(
            "It wraps a model that was tuned or adapted on y, which cannot then be made again "
            "without the held-out rows; wrap the original, and tune or adapt that"
        )
    return subject


def _labels(subject: Subject) -> np.ndarray | None:
    for outcome in subject.outcomes:
        if outcome.classes and outcome.data is not None and len(outcome.data) == subject.rows:
            by_row = np.nan_to_num(outcome.data.reshape(subject.rows, -1), nan=-1)
            return np.unique(by_row, axis=0, return_inverse=True)[1].ravel()
    return None


def _fold(whole: Subject, split: Split, rows: int, options: FitOptions, standardize: bool) -> _Fold:
    train, given = (whole.call.at_rows(part, rows) for part in split)
    scaling = Standardiser.of(Subject(train, Source())) if standardize else Standardiser()
    train, test = scaling.applied(train), scaling.applied(given)
    model = made_again(train.model, train.args, train.kwargs)
    train, test = replace(train, model=model), replace(test, model=model)
    subject, unseen = subject_to_fit(train), Subject(test, Source())
    sizes = _sizes_behind_terms(whole)
    has_fixed_data = any(sizes.get(name) == n for name, n in _sizes_behind_terms(unseen).items())
    if has_fixed_data or (subject.rows, unseen.rows) != tuple(map(len, split)):
        raise ValueError("All its data must be arguments with rows on the first axis, to be split")
    require_same_latent(unseen, subject)
    if looks_ahead(test, unseen.rows):
        raise ValueError(
            "It reads the y of other rows, as by y.mean(), and so would see the held-out ones; "
            "take that out of the model, and pass standardize=True"
        )
    fitted = run_fit(subject, options, of_all_sites=False)
    after, source = unseen.under(fitted.source), fitted.source
    draws = after.stored.draws if after.stored else options.draws or DRAWS
    score = held_out(after, train.within(_ANY_WORK), draws, options.seed)
    assert score is not None
    forecasts = forecasts_of(Surveyor(after, options.seed, draws), "held out")
    doubts = [score.doubt] if score.doubt else []
    if source.diverging is not None:
        doubts += (problem.figure for problem in on_divergences(source.diverging, ""))
    has_mixed = not fitted.mixing_failed
    return _Fold(
        *scaling.undone(score, forecasts, given, unseen), has_mixed, source.is_drawn, doubts
    )


def _sizes_behind_terms(subject: Subject) -> dict[str, int]:
    terms = log_likelihoods(subject.graph).items()
    return {name: sum(node.size for node in ancestors([term])) for name, term in terms}


def _card(subject: Subject, folds: list[_Fold], plan: Splitting) -> Scorecard:
    scores, pairs = [fold.score for fold in folds], zip(folds, plan.splits, strict=True)
    sizes = np.array([len(score.densities) for score in scores])
    split_of = np.repeat(np.arange(len(folds)), sizes)
    # An observation of no single row, such as a joint density, stands for its whole split.
    groups = np.concatenate(
        [plan.groups[at.held_out[fold.score.rows.clip(0)]] for fold, at in pairs]
    )
    score = Score(
        np.concatenate([each.densities for each in scores]),
        Observed(
            np.concatenate([each.observed.data for each in scores]),
            sum(each.observed.discrete for each in scores),
        ),
        groups,
        math.hypot(*(sizes / sizes.sum() * [each.sampling_error for each in scores])),
        split_of if plan.may_drift else None,
    )
    shared = [name for name in folds[0].forecasts if all(name in at.forecasts for at in folds)]
    forecasts = {name: Forecast.joined([fold.forecasts[name] for fold in folds]) for name in shared}
    is_guide, has_mixed = any(f.is_guide for f in folds), all(f.has_mixed for f in folds)
    doubts = [*{doubt.code: doubt for fold in folds for doubt in fold.doubts}.values()]
    doubts += [Finding("score.by_a_guide")] if is_guide else []
    doubts += [Finding("score.tuned_file")] if WithEncoding.within(subject.call.model) else []
    is_random = KEY in sources_behind(subject.graph.read_by_its_density)  # as with dropout
    if not (plan.may_drift or is_random) and sums_over_rows(subject.call, subject.rows) is None:
        doubts.append(Finding("score.mixes_rows"))
    outcomes = [each for each in subject.outcomes if each.name in forecasts]
    problems = (on_calibration(each, forecasts[each.name], is_guide) for each in outcomes)
    return Scorecard(
        held_out=score,
        doubts=doubts,
        has_mixed=has_mixed,
        complexity=(subject.graph.latent_values, len(steps_from_data(subject.call.model))),
        forecasts=forecasts,
        problems=[*filter(None, problems)] if has_mixed else [],
    )
