"""The advice, and the tables over all inputs, in words."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd

from bnnprior.analysis.advice.problems import Advice
from bnnprior.analysis.survey.survey import Survey
from bnnprior.render.layout import Section, number, printable

_MOST_PRIORS = 200


def share(value: float) -> str:
    return "-" if math.isnan(value) else "<1%" if 0 < value < 0.005 else f"{value:.0%}"


def _correlation(value: float) -> str:
    return "-" if math.isnan(value) else f"{round(value, 2) + 0:.2f}"


Formats = Mapping[str, tuple[str, Callable[[float], str]]]  # a column's heading and its format
OF_NUMBERS: Formats = {
    "low": ("low", number),
    "median": ("median", number),
    "high": ("high", number),
    "spread_ratio": ("spread ratio", number),
    "coverage": ("coverage", share),
    "theory": ("tail β", number),
    "tail_index": ("tail index", number),
}
OF_CLASSES: Formats = {"confidence": ("confidence", number), "one_class": ("one class", share)}
OF_FUNCTIONS: Formats = {
    "evidence": ("evidence", number),
    "length_scale": ("length scale", number),
    "r2": ("R²", share),
    "base_rate": ("base rate", share),
}
OF_STATISTICS: Formats = {name: (name, number) for name in ("data", "low", "median", "high")}
OF_LAYERS: Formats = {
    "scale": ("scale", number),
    "flat": ("flat", share),
    "dead": ("dead", share),
    "correlation": ("correlation", _correlation),
    "one_in_a_thousand": ("1 in 1,000", number),
}
_KEY = {
    "low": "low to high: the central 95% of the values that the prior predicts.",
    "spread ratio": "spread ratio: their interquartile range over the data's. coverage: the share "
    "of the data from low to high.",
    "tail β": "tail β: 2 for a Gaussian, and smaller is heavier. 0 is a power law or the like, "
    "which has moments only below its tail index.",
    "confidence": "confidence: the mean probability of the likeliest class. one class: the share "
    "of draws that give one class to over 90% of the inputs.",
    "evidence": "evidence: the log of the chance that the prior gives to the data, per row, with a "
    "Gaussian process in the network's place. Higher is better.",
    "length scale": "length scale: the step from an input, in the inputs' standard deviations, at "
    "which the output's correlation falls to 0.6.",
    "R²": "R²: the share of y's variance that the network explains in a typical draw.",
    "base rate": "base rate: the share of ones in a typical draw.",
    "statistic": "statistic: of your data, and from low to high of 95% of the data sets that the "
    "prior simulates.",
    "scale": "scale: a unit's typical size, which for a Gaussian is its standard deviation. One "
    "value in 1,000 passes the last column's; for a Gaussian that is 3.3 scales.",
    "flat": "flat: the share of values where the next activation has under 1% of its steepest "
    "slope; half is normal for a ReLU. dead: the share of units that are flat at every input.",
    "correlation": "correlation: of a unit's values at two inputs. At 1 all inputs look alike.",
}


def cells(table: pd.DataFrame, formats: Formats) -> pd.DataFrame:
    """As text, with the index in front, and without the columns that say nothing."""
    labels = table.index.to_frame().map(lambda name: printable(str(name)))
    known = {c: each for c, each in formats.items() if c in table and table[c].notna().any()}
    return labels.assign(**{head: table[c].map(show) for c, (head, show) in known.items()})


def predictive_blocks(table: pd.DataFrame) -> list[pd.DataFrame]:
    parts = [
        (table[table.reindex(columns=list(formats)).iloc[:, :known].notna().any(axis=1)], formats)
        for formats, known in [(OF_NUMBERS, 2), (OF_CLASSES, 2), (OF_FUNCTIONS, 4)]
    ]
    return [cells(rows, formats) for rows, formats in parts if len(rows)]


def key_to(tables: Sequence[pd.DataFrame]) -> list[str]:
    return [text for heading, text in _KEY.items() if any(heading in each for each in tables)]


def advice_lines(survey: Survey, advice: Sequence[Advice]) -> list[str]:
    lines = [f"{i}. [{each.code}] {printable(each.message)}" for i, each in enumerate(advice, 1)]
    predictions, unseen = survey.predictions.values(), []
    nothing = "None: no figure below is out of the ordinary."
    if len(survey.layers) and survey.layers["scale"].isna().any() and not survey.no_evidence:
        nothing = "None."
        unseen.append("Sites without figures were not judged; the notes say why they have none.")
    elif survey.no_evidence:
        nothing = "None."
        unseen.append(
            f"The scales were not judged, since {printable(survey.no_evidence)}. Without y, check "
            "judges them by convention."
        )
    elif survey.evidence_rows:
        nothing = "None: no change of scale raises the evidence clearly."
    elif not predictions:
        unseen.append("The model has no observed site, so its predictions were not judged.")
    elif any(not each.classes and not np.size(each.data) for each in predictions):
        unseen.append("Pass y to set the predictions beside your data.")
    if survey.total_rows == 1:
        unseen.append("Pass all your inputs to see dead and collapsed layers.")
    return [*(lines or [nothing]), *filter(None, [" ".join(unseen)])]


def sections(
    title: str, survey: Survey, advice: Sequence[Advice], on_data: Sequence[str]
) -> list[Section]:
    tables = predictive_blocks(survey.predictive)
    if len(survey.statistics):
        tables.append(cells(survey.statistics, OF_STATISTICS))
    tables.append(cells(survey.layers, OF_LAYERS))
    return [
        Section(
            title, [], {"Advice": advice_lines(survey, advice), "Data": [*map(printable, on_data)]}
        ),
        Section(f"Over all units: {survey.basis}", tables, {"How to read it": key_to(tables)}),
    ]


def priors_section(survey: Survey) -> Section:
    table = survey.priors.head(_MOST_PRIORS).reset_index().map(lambda cell: printable(str(cell)))
    more = len(survey.priors) - len(table)
    title = f"What was checked, with {more:,} more sites" if more else "What was checked"
    return Section(title, [table], {})
