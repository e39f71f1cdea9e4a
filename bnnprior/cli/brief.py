"""A report in about thirty lines, for a terminal: what is wrong, and then the main tables."""

import re
from collections.abc import Mapping, Sequence

import pandas as pd

from bnnprior.analysis.advice.problems import Advice, Problem
from bnnprior.findings import Finding
from bnnprior.render import fit_text, layout, survey_text, tails_text
from bnnprior.render.layout import Section, printable
from bnnprior.workflow.comparison import Comparison
from bnnprior.workflow.report import Report

_WIDTH = 100
_OF_BETA = (
    "theory and probe give the far tail's β: 2 for a Gaussian, and smaller is heavier. Draws show "
    "only the near tail, and have no vote."
)
_MORE = "--explain defines each column, and prints the rest."


def in_brief(result: Report | Comparison) -> str:
    sections = _of_comparison(result) if isinstance(result, Comparison) else _of_report(result)
    return "\n\n".join(layout.as_text(section, _WIDTH) for section in sections)


def opening(report: Report, explain: bool) -> str:
    """The title and the advice, with which the whole report's text begins."""
    if explain:
        return layout.as_text(_with_advice(report, as_commands(report.advice)))
    return layout.as_text(_with_advice(report, _each_remedy_once(report.problems)), _WIDTH)


def _with_advice(report: Report, advice: list[Advice]) -> Section:
    lines = survey_text.advice_lines(report.survey, advice) if report.survey else []
    return Section(report.title, [], {"Advice": lines})


def _of_report(report: Report) -> list[Section]:
    if (survey := report.survey) is None:
        return _without_a_model(*report.sections())
    betas, *others = layout.blocks(report.table, report.layers)
    warnings = [*map(printable, report.cautions), *tails_text.verdicts(report.results)]
    layers = survey_text.cells(report.layers, survey_text.OF_LAYERS)
    if survey.total_rows > 1:  # the decision rests on the layers, and the fit to the draws can wait
        of_sites = [_side_by_side(layers, betas)]
        warnings += tails_text.warnings(report.table, {})
    else:
        of_sites = [layers, betas]
        warnings += tails_text.warnings(report.table, report.estimates)
    tables = [*_predictions(report.predictive), *of_sites, *others[1:]]  # the last for power laws
    numbers = [Section(f"The prior, from {survey.basis}", tables, {})]
    if after := report.posterior:
        did = fit_text.section(after.fit, survey, after.is_guide)
        tails = fit_text.tails_section(after, report.table)
        warnings += [*did.paragraphs["Notes"], *tails.paragraphs["Warnings"]]
        warnings += [f"After the data, {line}" for line in tails.paragraphs["Verdicts"]]
        if shown := [table for table in did.tables if "moved" not in table]:
            numbers = [Section(f"{did.title}, as prior → posterior", shown, {})]
        numbers[:0] = [each._replace(paragraphs={}) for each in fit_text.judged(after.fit)]
        numbers.append(Section("The tails after the data", tails.tables[:1], {}))
    paragraphs = {
        "Advice": survey_text.advice_lines(survey, _each_remedy_once(report.problems)),
        "Warnings": warnings,
        "Data": [printable(note) for note in report.on_data],
    }
    closing = Section(f"{_OF_BETA} {_MORE}", [], {})
    return [Section(report.title, [], paragraphs), *numbers, closing]


def _without_a_model(whole: Section) -> list[Section]:
    notes = {heading: whole.paragraphs.get(heading, []) for heading in ("Warnings", "Notes")}
    closing = Section(_MORE, [], {})
    return [Section(whole.title, [], notes), Section("", whole.tables, {}), closing]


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


def _each_remedy_once(problems: Sequence[Problem]) -> list[Advice]:
    """Several problems often have one remedy."""
    seen, shorter = set[Finding](), []
    for problem in problems:
        new = tuple(remedy for remedy in problem.remedies if remedy not in seen)
        shorter.append(problem._replace(remedies=new).advice)
        seen.update(new)
    return as_commands(shorter)


def _of_comparison(comparison: Comparison) -> list[Section]:
    (first, *numbers), reports = comparison.sections(), comparison.reports
    paragraphs: Mapping[str, list[str]] = {
        **{
            f"Advice on {printable(str(name))}": survey_text.advice_lines(
                report.survey, _each_remedy_once(report.problems)
            )
            for name, report in reports.items()
            if report.survey
        },
        "Warnings": [printable(f"{n}: {each}") for n, r in reports.items() for each in r.cautions],
        "Data": comparison.on_data,
    }
    tables = [
        each._replace(
            paragraphs={
                n: [*map(as_command, each.paragraphs.get(n, []))] for n in ("Advice", "Warnings")
            }
        )
        for each in numbers
    ]
    tables.insert(len(tables) - bool(comparison.decision), Section(_MORE, [], {}))
    return [first._replace(paragraphs=paragraphs), *tables]


def as_commands(advice: list[Advice]) -> list[Advice]:
    return [each._replace(message=as_command(each.message)) for each in advice]


def as_command(text: str) -> str:
    """The text with the commands in place of the calls that it names."""
    text = text.replace("bp.tune(model, x, y, targets={})", "'bnnprior tune --scale-one'")
    return re.sub(r"\bbp\.(tune|compare|fit)\b(\(model, x(, y)?\))?", r"'bnnprior \1'", text)
