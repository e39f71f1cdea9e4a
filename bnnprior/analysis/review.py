"""What only a fit beside its prior shows: movement, mixing, conflict, and how well it predicts."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pandas as pd

from bnnprior.analysis.advice.calibration import on_calibration
from bnnprior.analysis.advice.fit import (
    are_stuck,
    have_mixed,
    mixing_table,
    on_chains,
    on_conflict,
    on_divergences,
    on_untouched,
)
from bnnprior.analysis.advice.problems import Problem
from bnnprior.analysis.analysis import Analysis
from bnnprior.analysis.learned import betas_in, learned_tails
from bnnprior.analysis.results import FitSurvey, Pointwise, PosteriorReport
from bnnprior.analysis.survey.forecasts import Forecast, forecasts_of
from bnnprior.analysis.survey.held_out import HeldOut, Observed, held_out, is_same_call
from bnnprior.analysis.survey.movement import Run, away_from, movement
from bnnprior.analysis.survey.stream import Stream
from bnnprior.analysis.survey.subject import Subject
from bnnprior.analysis.survey.survey import ENOUGH_TO_JUDGE, Survey, Surveyor
from bnnprior.draws.fit_groups import Allowance, thinned_likelihood
from bnnprior.draws.posterior.reading import StoredSource
from bnnprior.findings import Finding, first_line
from bnnprior.graph.handlers import WholePlates
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.keys import seed_words
from bnnprior.graph.nodes import ancestors, sources_behind
from bnnprior.graph.scans import without_steps
from bnnprior.graph.trace import trace_model

_MOST_ROWS, _MOST_OF_PRIOR = 256, 1000
_FEW_SEEN = 0.05  # a real table repeats some of its rows


def review(after: Analysis) -> PosteriorReport:
    sampler, fit = after.sampler, after.source.training.fit
    count = after.tails.units.sizes["draw"]
    basis = (
        f"{sampler.chains} × {count:,} draws" if sampler.stored else f"{count:,} draws of the guide"
    )
    divergences = math.nan if sampler.diverging is None else int(sampler.diverging.sum())
    report = PosteriorReport(
        f"Posterior: {basis}", after.tails.results, divergences, not sampler.stored
    )
    report = replace(report, latent_values=after.prior.subject.graph.latent_values)
    if fit is None:
        return replace(report, fit=_Reviewer(after, report).over_all_inputs())
    # A subsampled plate scales its terms too, but only to stand for all rows.
    if (whole := after.source.as_fitted(fit)).is_subsampled:
        whole = trace_model(fit.under(WholePlates))
    powers = whole.scales.values()
    report = replace(report, is_tempered=any(p is not None and np.any(p != 1) for p in powers))
    report = replace(report, fit=_Reviewer(after, report).over_all_inputs())
    if report.is_tempered:
        return report
    return replace(report, pointwise=_pointwise(after, fit, Observed.of(whole)))


def mixing_in(surveyor: Surveyor) -> tuple[pd.DataFrame, pd.DataFrame]:
    """How stored chains mixed, as a report would find it: at all sites, and at the outputs."""
    subject, draws = surveyor.subject, surveyor.draws
    assert subject.stored is not None
    run = Run.of(subject, subject.prior.hidden, _some_rows(surveyor), draws, draws, surveyor.seed)
    mixing = mixing_table(run, subject.stored.chains)
    return mixing, _of_outputs(mixing, subject)


def _of_outputs(mixing: pd.DataFrame, subject: Subject) -> pd.DataFrame:
    """The rows of the likelihood and of the last sites that it reads; all, if there are none."""
    prior = subject.prior
    read = {*ancestors(prior.graph.read_by_its_density)}
    names = [n for n, at in prior.units.items() if n not in prior.hidden and at.node in read]
    outputs = mixing[mixing.index.isin([*names, *map(without_steps, prior.graph.observed)])]
    return mixing if outputs.empty else outputs


def _some_rows(surveyor: Surveyor) -> np.ndarray:
    rows = np.random.default_rng(seed_words(surveyor.seed)).permutation(surveyor.stream.rows)
    return np.sort(rows[:_MOST_ROWS])


def _pointwise(after: Analysis, fit: ModelCall, observed: Observed) -> Pointwise | Finding | None:
    """Where the container has no room for the log likelihood, fewer draws stand for it."""
    if not isinstance(after.source, StoredSource):
        return None
    if "log_likelihood" in after.tails.groups:
        return Pointwise(after.tails.groups["log_likelihood"], observed, is_thinned=False)
    allowance, request = Allowance(work=fit.budget.fit_group), after.request
    groups = thinned_likelihood(
        fit, after.source, allowance, seed=request.seed, progress=request.progress
    )
    if groups:
        return Pointwise(groups["log_likelihood"], observed, is_thinned=True)
    if allowance.notes:
        return Finding("score.no_room", cause=allowance.notes[0].figures["cause"])
    return Finding("score.no_likelihood")


class _Reviewer:
    """What cannot be computed is left out with a note, since the tails need none of it."""

    def __init__(self, after: Analysis, report: PosteriorReport) -> None:
        self.is_guide, self.is_tempered = report.is_guide, report.is_tempered
        self.after, self.seed, self.notes = after, after.request.seed, list[Finding]()
        self.training = after.source.training

    def over_all_inputs(self) -> FitSurvey:
        after, before, fit = self.after, self.after.prior, self.training.fit
        with self._noting("fit.no_tables"):
            surveyor = after.surveyor
        if self.notes:
            return FitSurvey(notes=(*self.notes,))
        survey, unseen, inputs = self._survey(), None, "training" if fit else "given"
        if fit and not is_same_call(fit, before.subject.call):
            with self._noting("fit.no_held_out"):
                unseen = held_out(after.subject, fit, survey.draws, self.seed)
            inputs = "given"
            with self._noting("fit.no_training_inputs"):
                sites = [site.name for site in before.subject.sites]
                request = replace(
                    after.request,
                    sites=sites,
                    index=None,
                    with_new_inputs=False,
                    with_evidence=False,
                )
                surveyor, inputs = Analysis(fit, request, after.source).surveyor, "training"
        subject, rows = surveyor.subject, _some_rows(surveyor)
        runs = self._runs(subject, rows, surveyor)
        near = movement(*runs)
        if subject is after.subject:  # as in the tables of layers, which rest on more values
            near = near.assign(scale=survey.layers.scale, prior_scale=before.survey.layers.scale)
        tables = {inputs: near}
        with self._noting("fit.nothing_away"):
            far = _away(subject.prior, kept=rows[0]).under(after.source)
            tables["away"] = movement(*self._runs(far, rows[1:], surveyor))
        mixing, problems = self._judge(subject, *runs, near["moved"])
        outputs = _of_outputs(mixing, subject)
        forecasts, learned = dict[str, Forecast](), pd.DataFrame()
        with self._noting("fit.no_forecasts"):
            forecasts = self._forecasts(surveyor, unseen)
        is_in_doubt = self.training.other_model or self.training.doubt or runs[1].is_a_point
        # A network that its prior holds back misses the data, and no other noise would mend that.
        is_held_back = any(each.figure.code == "fit.held_back" for each in problems)
        judged = {name: at for name, at in forecasts.items() if at.classes or not is_held_back}
        if not (is_in_doubt or are_stuck(outputs)):
            problems += self._on_calibration(subject, judged)
        with self._noting("fit.no_learned"):
            learned = learned_tails(subject, self.seed, are_stuck(outputs))
        return FitSurvey(
            survey,
            pd.concat(tables, names=["inputs"]),
            len(rows),
            mixing,
            problems,
            (*self.notes,),
            unseen,
            self.training.other_model,
            forecasts,
            learned,
            outputs.empty or have_mixed(outputs),
        )

    def _forecasts(self, of_training: Surveyor, unseen: HeldOut | None) -> dict[str, Forecast]:
        if self.training.is_held_out or (unseen and unseen.seen_share < _FEW_SEEN):
            return forecasts_of(self.after.surveyor, "held out")
        is_plain = self.training.fit and not (self.is_tempered or self.training.other_model)
        return forecasts_of(of_training, "loo" if is_plain else "training")

    def _on_calibration(
        self, subject: Subject, forecasts: Mapping[str, Forecast]
    ) -> Iterator[Problem]:
        outcomes = {each.name: each for each in subject.outcomes + self.after.subject.outcomes}
        for name, forecast in forecasts.items():
            if problem := on_calibration(outcomes[name], forecast, self.is_guide):
                yield problem
            elif forecast.basis == "training":
                self.notes.append(Finding("fit.flattered", name))

    def _survey(self) -> Survey:
        after, survey = self.after, self.after.survey
        if left_out := [n for n in after.prior.subject.columns if n not in after.subject.columns]:
            self.notes.append(Finding("fit.sites_left_out", sites=left_out))
        with self._noting("fit.no_functions"):
            survey = replace(survey, line=after.line if after.prior.line else None)
        return survey

    def _runs(self, subject: Subject, rows: np.ndarray, surveyor: Surveyor) -> tuple[Run, Run]:
        """Before the data and after. A short chain does not cut the prior's draws short."""
        prior, draws = subject.prior, surveyor.draws
        more = max(draws, min(int(surveyor.budget.survey / surveyor.work), _MOST_OF_PRIOR))
        return (
            Run.of(prior, prior.hidden, rows, more, draws, self.seed),
            Run.of(subject, prior.hidden, rows, draws, draws, self.seed),
        )

    def _judge(
        self, subject: Subject, before: Run, after: Run, moved: pd.Series
    ) -> tuple[pd.DataFrame, list[Problem]]:
        mixing, problems = pd.DataFrame(columns=["rhat", "ess"], dtype=float), list[Problem]()
        stored, other_model = subject.stored, self.training.other_model
        if stored is None and after.is_a_point:
            self.notes.append(Finding("fit.a_point"))
            return mixing, problems
        # Thinned to few draws, chains that mixed well would look as if they had not.
        if stored and after.draws < min(stored.draws, ENOUGH_TO_JUDGE):
            self.notes.append(Finding("fit.chains_not_judged"))
        elif stored:
            mixing = mixing_table(after, stored.chains)
            problems += on_chains(mixing, after.draws)
        if not (problems or other_model):  # a chain that has not left its start looks untouched too
            layers = [name for name in moved.index if subject.prior.units[name].layer]
            problems += on_untouched(moved[layers], subject.prior.hidden)
        if (diverging := self.after.sampler.diverging) is not None:
            problems += on_divergences(diverging, str(moved.index[-1]))
        if other_model:
            self.notes.append(Finding("fit.prior_not_judged", cause=other_model))
        elif before.draws < ENOUGH_TO_JUDGE:
            self.notes.append(Finding("fit.few_of_the_prior"))
        else:
            of_beta = sources_behind(betas_in(subject.prior).values())
            problems += (each for each in on_conflict(before, after) if each.site not in of_beta)
        return mixing, problems

    @contextmanager
    def _noting(self, code: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # the user's model may refuse any inputs but its own
            self.notes.append(Finding(code, cause=first_line(error)))


def _away(prior: Subject, kept: int) -> Subject:
    """The model at inputs far from the data. One is kept, to show whether the others affect it."""
    x = prior.call.input
    far = away_from(x) if x is not None and x.shape[:1] == (prior.rows,) else None
    if x is None or far is None:
        raise ValueError("that needs two or more different inputs of floats")
    far[kept] = x[kept]
    moved = Subject(prior.call.with_input(far), prior.source, [site.name for site in prior.sites])
    pairs = zip(_one_draw(prior, kept), _one_draw(moved, kept), strict=True)
    if not all(np.allclose(near, away, equal_nan=True) for near, away in pairs):
        raise ValueError("the model mixes its rows, so at other inputs it is another function")
    return moved


def _one_draw(subject: Subject, row: int) -> list[np.ndarray]:
    stream = Stream(subject, [each.node for each in subject.units.values()], np.array([row]))
    return [*next(stream.run(1, seed=0))[1].values()]
