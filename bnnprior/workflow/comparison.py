"""`compare`: several priors, or their fits, side by side."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from bnnprior.analysis.survey.forecasts import Forecast
from bnnprior.budget import Budget
from bnnprior.files import StrPath, write_files
from bnnprior.findings import Finding, first_line
from bnnprior.graph.inputs import ModelCall
from bnnprior.render import comparison_text, layout, survey_text
from bnnprior.render.layout import Section, number, printable
from bnnprior.workflow.checking import check
from bnnprior.workflow.choice import Decision, choice_among
from bnnprior.workflow.fitting.running import FitOptions
from bnnprior.workflow.fitting.validation import as_compared, validated
from bnnprior.workflow.report import Report, as_csv, encoded, prepare
from bnnprior.workflow.scores import Scorecard, scores
from bnnprior.workflow.tuning.tuned import Tuned

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FILES = [f"comparison.{suffix}" for suffix in ("html", "csv", "png", "pdf")]
_OF_TAILS = {"theory": ("β", number), "kurtosis": ("kurtosis", number)}
_ONLY_OF_FITS = ("inference", "chains", "warmup", "target_accept_prob")
_PRIOR_DRAWS_BESIDE_FITS = 10_000
_OF_EACH_FIT = 0.25  # of the budget for taking chains further


def compare(
    candidates: Mapping[Any, Callable[..., Any] | Tuned | Report],
    *args: Any,
    fit: bool = False,
    splits: Any = None,
    groups: Any = None,
    standardize: bool = False,
    **options: Any,
) -> "Comparison":
    """Set several models side by side on the same data; with `fit=True`, say which to take.

    Args:
        candidates: By name, NumPyro models, results of `tune`, or the Reports that `check` or `fit`
            gave. Reports with a posterior are also scored on how well they predict. The parts of
            a name that is a tuple are joined by commas.
        *args: For each model, as in `check`.
        fit: Fit each candidate on the same parts of the rows, and score it on the rest. A model
            from `tune` or `adaptive` is made again on each training part. One that fails is
            reported, and the others go on.
        splits: A number of folds, stratified for classes; `"in order"` for a time series; pairs of
            rows `(train, held_out)`; or a scikit-learn splitter. By default there are four folds,
            of which a large table needs only some.
        groups: A label for each row. The rows of one group are held out together.
        standardize: Standardise x, and a y of real numbers, by each training part.
        **options: Any keywords of `check`, such as `draws`, `seed` and `probe`. With `fit=True`,
            `draws`, `chains`, `warmup`, `target_accept_prob` and `inference` are those of `fit`.
    """
    named = _named(candidates)
    if not fit:
        if splits is not None or groups is not None or standardize:
            raise ValueError("splits, groups and standardize are for fits. Add fit=True.")
        return Comparison(
            {
                name: each if isinstance(each, Report) else check(each, *args, **options)
                for name, each in named.items()
            }
        )
    for name in (name for name, each in named.items() if isinstance(each, Report)):
        raise TypeError(f"fit=True needs models to fit, and {name!r} is a Report. Pass its model.")
    kwargs = options.pop("model_kwargs", None)
    calls = {name: partial(ModelCall.of, each, args, kwargs) for name, each in named.items()}
    return of_fits(calls, splits, groups, standardize, **options)


def of_fits(
    calls: Mapping[Any, Callable[[], ModelCall]],
    splits: Any,
    groups: Any,
    standardize: bool,
    **options: Any,
) -> "Comparison":
    """`compare` with `fit=True`, for candidates that each bring their own arguments."""
    of_fit: dict[str, Any] = {name: options.pop(name) for name in _ONLY_OF_FITS if name in options}
    inspect.signature(check).bind(None, **options)  # a misspelt keyword must not wait for the fits
    of_fit |= {name: options[name] for name in ("draws", "seed", "progress") if name in options}
    budget = replace(Budget.of(options.get("budget", 1)), for_chains=_OF_EACH_FIT)
    within = {name: lambda call=call: call().within(budget) for name, call in calls.items()}
    cards, reports = validated(within, FitOptions(**of_fit), splits, groups, standardize), {}
    options = {"probe": False} | options | {"draws": _PRIOR_DRAWS_BESIDE_FITS}
    for name in (name for name, card in cards.items() if not card.failure):
        try:
            call = as_compared(calls[name](), standardize)
            reports[name] = check(call.model, *call.args, model_kwargs=call.kwargs, **options)
        except (ValueError, MemoryError) as error:  # its score stands without the prior's tables
            cards[name].doubts.append(Finding("score.no_prior", cause=first_line(error)))
    return Comparison(reports, "bnnprior.compare(candidates, x, ..., fit=True)", cards=cards)


def _named(candidates: Any) -> dict[Any, Any]:
    if not isinstance(candidates, Mapping) or not candidates:
        raise TypeError(
            'candidates must be a dict of models or Reports, such as {"mine": model, "tuned": '
            f"tuned}}; got {candidates!r:.80}."
        )
    given = [each.model if isinstance(each, Tuned) else each for each in candidates.values()]
    for name, each in zip(candidates, given, strict=True):
        if not (each.survey if isinstance(each, Report) else callable(each)):
            raise TypeError(
                f"The candidate {name!r} must be a NumPyro model, a Tuned or a Report from check, "
                f"got {type(each).__name__}."
            )
    # pandas would take the parts of a tuple for levels of its index.
    names = [", ".join(map(str, n)) if isinstance(n, tuple) else n for n in candidates]
    if len({*map(str, names)}) < len(names):
        raise ValueError(f"The candidates' names must differ when written out, got {names}.")
    return dict(zip(names, given, strict=True))


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The result of `compare`. The plot functions take its `reports`.

    Attributes:
        reports: Each candidate's Report, by name. With `fit=True` they are of the priors.
        cards: With `fit=True`, what the fits on the training parts showed.
    """

    reports: dict[str, Report]
    recipe: str = "bnnprior.compare(candidates, x, ...)"
    sources: tuple[Path, ...] = ()
    cards: dict[str, Scorecard] = field(default_factory=dict)

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row per candidate and site, with the columns of all three tables and the advice."""
        if not self.reports:
            return pd.DataFrame(index=pd.MultiIndex.from_tuples([], names=["name", "site"]))
        return pd.concat({n: _all_columns(r) for n, r in self.reports.items()}, names=["name"])

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A row per fitted candidate: its mean log density, left one out and on held-out data."""
        return scores(self._cards)

    @property
    def best(self) -> list[str]:
        """The candidates that no other clearly beats, the one to take first.

        Without scores for all of them, none is beaten.
        """
        return self.choice.best

    @property
    def decision(self) -> str | None:
        """Which to take, in a sentence; None unless several candidates were fitted."""
        return printable(str(said)) if (said := self.choice.sentence) else None

    @property
    def forecasts(self) -> dict[str, dict[str, Forecast]]:
        """By fitted candidate and observed site, each row's prediction beside its data."""
        return {name: card.forecasts for name, card in self._cards.items() if card.forecasts}

    @cached_property
    def _cards(self) -> dict[str, Scorecard]:
        fitted = ((name, report.posterior) for name, report in self.reports.items())
        return self.cards or {name: Scorecard.of(after) for name, after in fitted if after}

    @cached_property
    def choice(self) -> Decision:
        is_whole = self._cards.keys() >= self.reports.keys()
        return choice_among(self._cards) if is_whole else Decision([*self.reports])

    def plot(self) -> "Figure":
        """The candidates on shared axes: any scores, and then predictions, functions and layers."""
        import matplotlib.pyplot as plt

        from bnnprior.render.plots.overview import draw_comparison

        return draw_comparison(self, plt.figure())

    def save(self, folder: StrPath) -> None:
        """Write `comparison.html`, the tables as CSV, and the figure as PNG and PDF."""
        from matplotlib.figure import Figure

        from bnnprior.render.plots.overview import draw_comparison, files_of

        names = [*FILES, "scores.csv"] if len(self.scores) else FILES
        folder, (advice, *numbers) = prepare(folder, names, self.sources), self._of_priors()
        files = files_of(draw_comparison(self, Figure()), "comparison")
        numbers += [
            survey_text.priors_section(report.survey)._replace(title=f"{name}: {report.title}")
            for name, report in self.reports.items()
            if report.survey
        ]
        opening, figures = [*self._of_fits()[::-1], advice], {"comparison": files["comparison.png"]}
        files["comparison.html"] = encoded(layout.page(opening, {}, numbers, figures, self.recipe))
        files["comparison.csv"] = as_csv(self.table)
        files["scores.csv"] = as_csv(self.scores)
        write_files({folder / name: files[name] for name in names})

    def __repr__(self) -> str:
        return "\n\n".join(map(layout.as_text, self.sections()))

    def _repr_html_(self) -> str:
        return "".join(map(layout.as_html, self.sections()))

    @property
    def on_data(self) -> list[str]:
        notes = dict.fromkeys(note for report in self.reports.values() for note in report.on_data)
        return [*map(printable, notes)]

    def sections(self) -> list[Section]:
        return [*self._of_priors(), *self._of_fits()]

    def _of_fits(self) -> list[Section]:
        if not len(self.scores):
            return []
        advice = [(n, each.advice) for n, card in self._cards.items() for each in card.problems]
        decision = [Section(self.decision, [], {})] if self.decision else []
        return [comparison_text.scores_section(self.scores, advice), *decision]

    def _of_priors(self) -> list[Section]:
        if not self.reports:
            return [Section("No prior could be checked", [], {})]
        surveys = {
            printable(str(n)): (r.survey, r.advice) for n, r in self.reports.items() if r.survey
        }
        advice = {f"Advice on {n}": survey_text.advice_lines(*each) for n, each in surveys.items()}
        is_layer = self.table["scale"].notna()
        tables = survey_text.predictive_blocks(self.table[~is_layer])
        tables.append(
            survey_text.cells(self.table[is_layer], {**survey_text.OF_LAYERS, **_OF_TAILS})
        )
        paragraphs = {
            "How to read it": [
                *survey_text.key_to(tables),
                "β and kurtosis describe the tail of one element; a Gaussian has 2 and 3.",
            ],
            "Notes": [printable(f"{name}: {_notes_on(r)}") for name, r in self.reports.items()],
        }
        title = f"{len(surveys)} priors side by side"
        of_priors = "The priors, over all units" if len(self.scores) else "Over all units"
        return [
            Section(title, [], advice | {"Data": self.on_data}),
            Section(of_priors, tables, paragraphs),
        ]


def _notes_on(report: Report) -> str:
    basis = (
        [f"{report.survey.basis}.", *map(str, report.survey.on_evidence)] if report.survey else []
    )
    return " ".join([*basis, *report.cautions])


def _all_columns(report: Report) -> pd.DataFrame:
    table = report.layers.join(report.table)
    if len(outcomes := report.predictive.drop(table.index, errors="ignore")):
        table = pd.DataFrame.from_dict(table.to_dict("index") | outcomes.to_dict("index"), "index")
        table = table.loc[[*report.layers.index, *outcomes.index]]
    table = table.reindex(columns=[*dict.fromkeys([*report.layers, *report.predictive, *table])])
    codes = [" ".join(a.code for a in report.advice if a.site == site) for site in table.index]
    return table.assign(advice=codes).rename_axis("site")
