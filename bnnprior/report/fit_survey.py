"""The part of `check` that covers the posterior over all inputs."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.keys import seed_words
from bnnprior.graph.trace import trace_model
from bnnprior.predictive.advice import Advice
from bnnprior.predictive.fit_advice import (
    FEWEST_OF_PRIOR,
    mixing_table,
    on_chains,
    on_conflict,
    on_untouched,
)
from bnnprior.predictive.fitted import Fit, Fitted
from bnnprior.predictive.held_out import held_out
from bnnprior.predictive.line import TracedLine
from bnnprior.predictive.movement import Run, away_from, movement
from bnnprior.predictive.subject import Subject
from bnnprior.predictive.survey import Survey, Surveyor
from bnnprior.report.plan import largest_batch
from bnnprior.report.results import FitSurvey
from bnnprior.report.surveying import subject_of

_MOST_ROWS = 256
_DRAWS_TO_JUDGE = 400  # thinned to fewer, well-mixed chains would look as if they were not


def survey_fit(
    fit: Fit,
    prior: Subject,
    before: Survey,
    training: ModelCall | None,
    line: TracedLine | None,
    diverging: np.ndarray | None,
    seed: Any,
    progress: bool,
) -> FitSurvey:
    """What cannot be computed is left out with a note, since the tails need none of it."""
    notes: list[str] = []
    with _noting(notes, "The posterior's tables over all inputs are left out"):
        subject = fit(prior)
        surveyor = Surveyor(subject, seed, subject.length and subject.chains * subject.length)
        surveyor.draws = _draws(subject, surveyor, before)
    if notes:
        return FitSurvey(notes=(*notes,))
    if subject.left_out:
        notes.append(
            f"Left out, since they need a site that the posterior lacks: "
            f"{', '.join(subject.left_out)}."
        )
    survey = surveyor.survey(surveyor.tallies(progress=progress))
    survey = replace(survey, total_rows=before.total_rows)
    if line and before.line:
        with _noting(notes, "The posterior's functions are left out"):
            survey = replace(survey, line=line.draw(prior, seed, fit))
    unseen = None
    if training is not None and not _has_same_input(training, prior.call):
        with _noting(notes, "There is no held-out density"):
            unseen = held_out(subject, training, survey.draws, seed)
        with _noting(notes, "The training inputs were not run"):
            names = [site.name for site in prior.sites]
            batch = largest_batch(training, trace_model, names)
            subject = fit(subject_of(training, batch, names, seed))
    elsewhere = subject.prior is not prior
    is_training = training is not None and (elsewhere or _has_same_input(training, prior.call))
    most = _MOST_ROWS if elsewhere and not surveyor.is_scant else min(survey.rows, _MOST_ROWS)
    rows = np.sort(np.random.default_rng(seed_words(seed)).permutation(subject.rows)[:most])

    def runs(of: Fitted) -> tuple[Run, Run]:
        draws, hidden = survey.draws, of.prior.hidden
        return (
            Run.of(of.prior, hidden, rows, max(before.draws, draws), draws, seed),
            Run.of(of, hidden, rows, draws, draws, seed),
        )

    here = runs(subject)
    near = movement(*here)
    if not elsewhere:  # the same figures as in the tables of layers, from more values
        near = near.assign(scale=survey.layers["scale"], prior_scale=before.layers["scale"])
    tables = {"training" if is_training else "given": near}
    with _noting(notes, "Nothing was run away from the inputs"):
        tables["away"] = movement(*runs(fit(_away(subject.prior))))

    mixing, advice = pd.DataFrame(columns=["rhat", "ess"], dtype=float), list[Advice]()
    if subject.length and survey.draws < min(subject.chains * subject.length, _DRAWS_TO_JUDGE):
        notes.append("The model is large, so too few draws were run to judge the chains.")
    elif subject.length:
        mixing = mixing_table(here[1], subject.chains)
        advice += on_chains(mixing, survey.draws, diverging)
    has_mixed = all(each.code != "not_mixed" for each in advice)
    advice += on_conflict(*here)
    if max(before.draws, survey.draws) < FEWEST_OF_PRIOR:
        notes.append("Too few draws of the prior were run to look for a conflict with the data.")
    if has_mixed:  # a chain that has not left its start looks like the prior too
        layers = [name for name in near.index if subject.prior.units[name].layer]
        advice += on_untouched(near["moved"][layers], subject.prior.hidden)
    table = pd.concat(tables, names=["inputs"])
    return FitSurvey(survey, table, len(rows), mixing, advice, (*notes,), unseen)


def _draws(subject: Fitted, surveyor: Surveyor, before: Survey) -> int:
    """Equally many of each chain. Of a guide, as many as of the prior."""
    if subject.length is None:
        return min(surveyor.draws, before.draws)
    wanted = surveyor.draws if surveyor.is_scant else max(surveyor.draws, _DRAWS_TO_JUDGE)
    return subject.chains * min(-(-wanted // subject.chains), subject.length)


def _has_same_input(first: ModelCall, second: ModelCall) -> bool:
    x, other = first.input, second.input
    return x is other if x is None or other is None else np.array_equal(x, other)


def _away(prior: Subject) -> Subject:
    x = prior.call.input
    far = away_from(x) if x is not None and x.shape[:1] == (prior.rows,) else None
    if far is None:
        raise ValueError("that needs two or more different inputs of floats")
    call = prior.call.with_input(far)
    return Subject(call, trace_model(call), [site.name for site in prior.sites])


@contextmanager
def _noting(notes: list[str], what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the user's model may refuse any inputs but its own
        cause = str(error).partition("\n")[0].rstrip(".")
        notes.append(f"{what}: {cause}.")
