"""A report in about thirty lines, for a terminal: what is wrong, and then the main tables."""

import re
from collections.abc import Mapping, Sequence

import pandas as pd

from bnnprior.analysis.advice.problems import Advice
from bnnprior.render import fit_text, layout, survey_text
from bnnprior.render import tails_text as text
from bnnprior.render.layout import Section, printable
from bnnprior.workflow.comparison import Comparison
from bnnprior.workflow.report import Report

_WIDTH = 100
_SENTENCE_END = re.compile(r"(?<=\.) (?=[A-Z'])")
_OF_BETA = (
    "theory and probe give the far tail's β: 2 for a Gaussian, and smaller is heavier. Draws show "
    "only the near tail, and have no vote."
)
_MORE = "--explain defines each column, and prints the rest."


def in_brief(result: Report | Comparison) -> str:
    sections = _of_comparison(result) if isinstance(result, Comparison) else _of_report(result)
    return "\n\n".join(layout.as_text(section, _WIDTH) for section in sections)


def _of_report(report: Report) -> list[Section]:
    if (survey := report.survey) is None:
        return _without_a_model(*report.sections())
    betas, *others = layout.blocks(report.table, report.layers)
    warnings = [*map(printable, report.cautions), *text.verdicts(report.table)]
    layers = survey_text.cells(report.layers, survey_text.OF_LAYERS)
    if survey.total_rows > 1:  # the decision rests on the layers, and the fit to the draws can wait
        of_sites = [_side_by_side(layers, betas)]
        warnings += text.warnings(report.table, {})
    else:
        of_sites = [layers, betas]
        warnings += text.warnings(report.table, report.estimates)
    tables = [*_predictions(report.predictive), *of_sites, *others[1:]]  # the last for power laws
    numbers = [Section(f"The prior, from {survey.basis}", tables, {})]
    if after := report.posterior:
        did = fit_text.section(after.fit, survey, after.is_guide)
        tails = text.posterior_section(after, report.table)
        warnings += [*did.paragraphs["Notes"], *tails.paragraphs["Warnings"]]
        warnings += [f"After the data, {line}" for line in tails.paragraphs["Verdicts"]]
        if shown := [table for table in did.tables if "moved" not in table]:
            numbers = [Section(f"{did.title}, as prior → posterior", shown, {})]
        numbers.append(Section("The tails after the data", tails.tables[:1], {}))
    paragraphs = {
        "Advice": survey_text.advice_lines(survey, _each_sentence_once(report.advice)),
        "Warnings": warnings,
        "Data": [printable(note) for note in report.on_data],
    }
    closing = Section(f"{_OF_BETA} {_MORE}", [], {})
    return [Section(report.title, [], paragraphs), *numbers, closing]


def _without_a_model(whole: Section) -> list[Section]:
    opening = {heading: whole.paragraphs.get(heading, []) for heading in ("Warnings", "Notes")}
    closing = Section(_MORE, [], {})
    return [Section(whole.title, [], opening), Section("", whole.tables, {}), closing]


def _predictions(table: pd.DataFrame) -> list[pd.DataFrame]:
    """Each outcome in one row, with its evidence."""
    evidence = {"evidence": survey_text.OF_FUNCTIONS["evidence"]}
    return [
        survey_text.cells(table.loc[block.index], {**formats, **evidence})
        for formats in (survey_text.OF_NUMBERS, survey_text.OF_CLASSES)
        if len(block := table.reindex(columns=list(formats)[:2]).dropna(how="all"))
    ]


def _side_by_side(layers: pd.DataFrame, tails: pd.DataFrame) -> pd.DataFrame:
    sites = [*dict.fromkeys([*layers.index, *tails.index])]
    left = layers.drop(columns="1 in 1,000", errors="ignore")
    right = tails[["theory", "status", "probe", "verdict", "visible"]]
    both = pd.concat([left.reindex(sites), right.reindex(sites)], axis=1).fillna("-")
    return both.assign(site=[*map(printable, sites)])


def _each_sentence_once(advice: Sequence[Advice]) -> list[Advice]:
    """Several findings often have one remedy."""
    seen, shorter = set[str](), []
    for each in advice:
        first, *others = _SENTENCE_END.split(each.message)
        shorter.append(
            each._replace(message=" ".join([first, *(s for s in others if s not in seen)]))
        )
        seen.update(others)
    return shorter


def _of_comparison(comparison: Comparison) -> list[Section]:
    (opening, *numbers), reports = comparison.sections(), comparison.reports
    paragraphs: Mapping[str, list[str]] = {
        **{
            f"Advice on {printable(str(name))}": survey_text.advice_lines(
                report.survey, _each_sentence_once(report.advice)
            )
            for name, report in reports.items()
            if report.survey
        },
        "Warnings": [printable(f"{n}: {each}") for n, r in reports.items() for each in r.cautions],
        "Data": comparison.on_data,
    }
    tables = [section._replace(paragraphs={}) for section in numbers]
    return [opening._replace(paragraphs=paragraphs), *tables, Section(_MORE, [], {})]
