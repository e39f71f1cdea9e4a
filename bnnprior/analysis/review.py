"""The part of `check` that covers the posterior over all inputs."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from bnnprior.analysis.advice import fit as fit_advice
from bnnprior.analysis.advice.fit import ENOUGH_DRAWS
from bnnprior.analysis.advice.problems import Advice
from bnnprior.analysis.plan import largest_batch
from bnnprior.analysis.results import FitSurvey
from bnnprior.analysis.survey.fitted import Fit, Fitted
from bnnprior.analysis.survey.held_out import held_out, is_same_call
from bnnprior.analysis.survey.line import draw_line
from bnnprior.analysis.survey.movement import Run, away_from, movement
from bnnprior.analysis.survey.new_inputs import NewInputs
from bnnprior.analysis.survey.stream import Stream
from bnnprior.analysis.survey.subject import Subject
from bnnprior.analysis.survey.survey import Survey, Surveyor
from bnnprior.analysis.surveying import subject_of
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.keys import seed_words
from bnnprior.graph.trace import Tracer

_MOST_ROWS, _MOST_OF_PRIOR = 256, 1000


@dataclass
class FitSurveyor:
    """What cannot be computed is left out with a note, since the tails need none of it.

    Attributes:
        before: The survey of the `prior`, at the inputs of the check.
        doubt: Why the model may not be the one that was fitted.
    """

    fit: Fit
    trace: Tracer
    prior: Subject
    before: Survey
    seed: Any
    doubt: str
    notes: list[str] = field(default_factory=list)

    def run(
        self,
        training: ModelCall | None,
        line: NewInputs | None,
        diverging: np.ndarray | None,
        progress: bool,
    ) -> FitSurvey:
        with self._noting("The posterior's tables over all inputs are left out"):
            subject = self.fit(self.prior)
            surveyor = self._surveyor(subject)
        if self.notes:
            return FitSurvey(notes=(*self.notes,))
        survey = self._survey(subject, surveyor, line, progress)
        unseen, why_not, inputs = None, None, "training" if training else "given"
        if training and not is_same_call(training, self.prior.call):
            before = len(self.notes)
            with self._noting("There is no held-out density"):
                unseen = held_out(subject, training, survey.draws, self.seed)
            why_not = next(iter(self.notes[before:]), None)
            inputs = "given"
            with self._noting("The training inputs were not run"):
                names = [site.name for site in self.prior.sites]
                batch = largest_batch(training, self.trace, names)
                trained = self.fit(subject_of(training, batch, names, self.seed))
                subject, surveyor, inputs = trained, self._surveyor(trained), "training"
        rows = surveyor.stream.rows
        rows = np.sort(np.random.default_rng(seed_words(self.seed)).permutation(rows)[:_MOST_ROWS])
        runs = self._runs(subject, rows, surveyor)
        near = movement(*runs)
        if subject.prior is self.prior:  # as in the tables of layers, which rest on more values
            near = near.assign(scale=survey.layers.scale, prior_scale=self.before.layers.scale)
        tables = {inputs: near}
        with self._noting("Nothing was run away from the inputs"):
            far = self.fit(_away(subject.prior, self.trace, kept=rows[0]))
            tables["away"] = movement(*self._runs(far, rows[1:], surveyor))
        mixing, advice = self._judge(subject, *runs, near["moved"], diverging)
        table = pd.concat(tables, names=["inputs"])
        return FitSurvey(
            survey, table, len(rows), mixing, advice, (*self.notes,), unseen, self.doubt, why_not
        )

    def _surveyor(self, subject: Fitted) -> Surveyor:
        """It runs equally many draws of each chain; of a guide, no more than of the prior."""
        surveyor = Surveyor(subject, self.seed)
        if ENOUGH_DRAWS * surveyor.work <= surveyor.budget.survey_at_most:
            surveyor.draws = max(surveyor.draws, ENOUGH_DRAWS)
        each = min(-(-surveyor.draws // subject.chains), subject.length or self.before.draws)
        surveyor.draws = subject.chains * each
        return surveyor

    def _survey(
        self, subject: Fitted, surveyor: Surveyor, line: NewInputs | None, progress: bool
    ) -> Survey:
        if names := ", ".join(subject.left_out):
            self.notes.append(f"Left out, as they need a site that the posterior lacks: {names}.")
        survey = surveyor.survey(surveyor.tallies(progress=progress))
        if line and self.before.line:
            with self._noting("The posterior's functions are left out"):
                survey = replace(survey, line=draw_line(line, self.prior, self.seed, self.fit))
        return replace(survey, total_rows=self.before.total_rows)

    def _runs(self, subject: Fitted, rows: np.ndarray, surveyor: Surveyor) -> tuple[Run, Run]:
        """Before the data and after. A short chain does not cut the prior's draws short."""
        prior, draws = subject.prior, surveyor.draws
        more = max(draws, min(int(surveyor.budget.survey / surveyor.work), _MOST_OF_PRIOR))
        return (
            Run.of(prior, prior.hidden, rows, more, draws, self.seed),
            Run.of(subject, prior.hidden, rows, draws, draws, self.seed),
        )

    def _judge(
        self,
        subject: Fitted,
        before: Run,
        after: Run,
        moved: pd.Series,
        diverging: np.ndarray | None,
    ) -> tuple[pd.DataFrame, list[Advice]]:
        mixing, advice = pd.DataFrame(columns=["rhat", "ess"], dtype=float), list[Advice]()
        if subject.length is None and after.is_a_point:
            self.notes.append(
                "The fit is a single point, which is no typical draw, so it gets no advice. A "
                "hidden layer's sd and kurtosis are across its units."
            )
            return mixing, advice
        # Thinned to few draws, chains that mixed well would look as if they had not.
        if subject.length and after.draws < min(subject.chains * subject.length, ENOUGH_DRAWS):
            self.notes.append("The model is large, so too few draws were run to judge the chains.")
        elif subject.length:
            mixing = fit_advice.mixing_table(after, subject.chains)
            advice += fit_advice.on_chains(mixing, after.draws)
        if not (advice or self.doubt):  # a chain that has not left its start looks untouched too
            layers = [name for name in moved.index if subject.prior.units[name].layer]
            advice += fit_advice.on_untouched(moved[layers], subject.prior.hidden)
        if diverging is not None:
            advice += fit_advice.on_divergences(diverging, str(moved.index[-1]))
        if self.doubt:
            self.notes.append(
                f"These figures may not be the fit's, since {self.doubt}. So the prior was not "
                "judged against it."
            )
        elif before.draws < ENOUGH_DRAWS:
            self.notes.append("Too few draws of the prior were run to look for a conflict.")
        else:
            advice += fit_advice.on_conflict(before, after)
        return mixing, advice

    @contextmanager
    def _noting(self, what: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # the user's model may refuse any inputs but its own
            cause = str(error).partition("\n")[0].rstrip(".")
            self.notes.append(f"{what}: {cause}.")


def _away(prior: Subject, trace: Tracer, kept: int) -> Subject:
    """The model at inputs far from the data. One is kept, to show whether the others affect it."""
    x = prior.call.input
    far = away_from(x) if x is not None and x.shape[:1] == (prior.rows,) else None
    if x is None or far is None:
        raise ValueError("that needs two or more different inputs of floats")
    far[kept] = x[kept]
    call = prior.call.with_input(far)
    moved = Subject(call, trace(call), [site.name for site in prior.sites])
    pairs = zip(_one_draw(prior, kept), _one_draw(moved, kept), strict=True)
    if not all(np.allclose(near, away, equal_nan=True) for near, away in pairs):
        raise ValueError("the model mixes its rows, so at other inputs it is another function")
    return moved


def _one_draw(subject: Subject, row: int) -> list[np.ndarray]:
    stream = Stream(subject, [each.node for each in subject.units.values()], np.array([row]))
    return [*next(stream.run(1, seed=0))[1].values()]
