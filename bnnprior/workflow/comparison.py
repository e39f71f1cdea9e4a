"""`compare`: several priors, or their fits, side by side."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from bnnprior.files import StrPath, write_files
from bnnprior.render import layout, survey_text
from bnnprior.render.layout import Section, number, printable
from bnnprior.workflow.checking import check
from bnnprior.workflow.report import Report, as_csv, encoded, prepare
from bnnprior.workflow.scores import scores

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FILES = [f"comparison.{suffix}" for suffix in ("html", "csv", "png", "pdf")]
_OF_TAILS = {"theory": ("β", number), "kurtosis": ("kurtosis", number)}
_OF_SCORES = {
    "loo": "loo",
    "loo_gap": "loo gap",
    "held_out": "held out",
    "held_out_gap": "held-out gap",
}


def compare(
    candidates: Mapping[Any, Callable[..., Any] | Report], *args: Any, **options: Any
) -> "Comparison":
    """Check several models on the same data, and set the results side by side.

    Args:
        candidates: By name, NumPyro models or the Reports that `check` gave for them. Reports
            with a posterior are also scored on how well they predict. The parts of a name that is
            a tuple are joined by commas.
        *args: For each model, as in `check`.
        **options: Any keywords of `check`, such as `draws`, `seed` and `probe`.
    """
    if not isinstance(candidates, Mapping) or not candidates:
        raise TypeError(
            'candidates must be a dict of models or Reports, such as {"mine": model, "tuned": '
            f"tuned.model}}; got {candidates!r:.80}."
        )
    for name, each in candidates.items():
        if not (each.survey if isinstance(each, Report) else callable(each)):
            raise TypeError(
                f"The candidate {name!r} must be a NumPyro model or a Report from check, got "
                f"{type(each).__name__}. Of a Tuned, pass its model."
            )
    # pandas would take the parts of a tuple for levels of its index.
    names = [", ".join(map(str, n)) if isinstance(n, tuple) else n for n in candidates]
    if len({*map(str, names)}) < len(names):
        raise ValueError(f"The candidates' names must differ when written out, got {names}.")
    return Comparison(
        {
            name: each if isinstance(each, Report) else check(each, *args, **options)
            for name, each in zip(names, candidates.values(), strict=True)
        }
    )


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The result of `compare`. The plot functions take its `reports`.

    Attributes:
        reports: Each candidate's Report, by name.
    """

    reports: dict[str, Report]
    recipe: str = "bnnprior.compare(candidates, x, ...)"
    sources: tuple[Path, ...] = ()

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row per candidate and site, with the columns of all three tables and the advice."""
        return pd.concat({n: _all_columns(r) for n, r in self.reports.items()}, names=["name"])

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A row per fitted candidate: its mean log density, left one out and on held-out data."""
        return scores(self.reports)

    def plot(self) -> "Figure":
        """The predictions, the functions and the layers of all candidates, on shared axes."""
        import matplotlib.pyplot as plt

        from bnnprior.render.plots.overview import draw_comparison

        return draw_comparison(self.reports, plt.figure())

    def save(self, folder: StrPath) -> None:
        """Write `comparison.html`, the table as CSV, and the figure as PNG and PDF."""
        from matplotlib.figure import Figure

        from bnnprior.render.plots.overview import draw_comparison, files_of

        names = [*FILES, "scores.csv"] if len(self.scores) else FILES
        folder, (*opening, numbers) = prepare(folder, names, self.sources), self.sections()
        files = files_of(draw_comparison(self.reports, Figure()), "comparison")
        priors = [
            survey_text.priors_section(report.survey)._replace(title=f"{name}: {report.title}")
            for name, report in self.reports.items()
            if report.survey
        ]
        figures = {"comparison": files["comparison.png"]}
        files["comparison.html"] = encoded(
            layout.page(opening, {}, [numbers, *priors], figures, self.recipe)
        )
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
        fits = [_scores_section(self.scores)] if len(self.scores) else []
        of_priors = "The priors, over all units" if fits else "Over all units"
        return [
            Section(title, [], advice | {"Data": self.on_data}),
            *fits,
            Section(of_priors, tables, paragraphs),
        ]


def _notes_on(report: Report) -> str:
    basis = (
        [f"{report.survey.basis}.", *map(str, report.survey.on_evidence)] if report.survey else []
    )
    return " ".join([*basis, *report.cautions])


def _scores_section(table: pd.DataFrame) -> Section:
    def with_error(column: str) -> list[str]:
        pairs = zip(table[column], table[f"{column}_se"], strict=True)
        return [f"{v:.3f} ± {se:.3f}" if se > 0 else number(v) for v, se in pairs]

    cells = survey_text.cells(table, {}).assign(
        **{heading: with_error(column) for column, heading in _OF_SCORES.items()}
    )
    cells.insert(3, "largest k", table["pareto_k"].map("{:.2f}".format).replace("nan", "-"))
    cells = cells.loc[:, (cells != "-").any() | (cells.columns == "name")]
    key = [
        "The mean log density of an observation, with its standard error; higher is better. loo "
        "leaves each training observation out in turn, by Pareto-smoothed importance sampling.",
        "gap: to the best fit, paired by observation. One within two of its errors may be chance.",
    ]
    doubts = [f"{printable(str(name))}: {text}" for name, text in table["warnings"].items() if text]
    title = "How well the fits predict"
    if cells.shape[1] == 1:  # no fit has a score
        return Section(title, [], {"Warnings": doubts})
    return Section(title, [cells], {"How to read it": key, "Warnings": doubts})


def _all_columns(report: Report) -> pd.DataFrame:
    table = report.layers.join(report.table)
    if len(outcomes := report.predictive.drop(table.index, errors="ignore")):
        table = pd.DataFrame.from_dict(table.to_dict("index") | outcomes.to_dict("index"), "index")
        table = table.loc[[*report.layers.index, *outcomes.index]]
    table = table.reindex(columns=[*dict.fromkeys([*report.layers, *report.predictive, *table])])
    codes = [" ".join(a.code for a in report.advice if a.site == site) for site in table.index]
    return table.assign(advice=codes).rename_axis("site")
