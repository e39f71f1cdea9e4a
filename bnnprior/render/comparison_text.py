"""How well several fits predict, in words."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from bnnprior.analysis.advice.problems import Advice
from bnnprior.render import survey_text
from bnnprior.render.fit_text import OF_CALIBRATION, key_to_calibration
from bnnprior.render.layout import Section, number, printable

_HEADINGS = {
    "loo": "loo",
    "loo_gap": "loo gap",
    "held_out": "held out",
    "held_out_gap": "held-out gap",
}
_KEY = [
    "The mean log density of an observation, with its standard error; higher is better.",
    "gap: to the best fit, paired by observation. Up to 2.3 of its errors may be chance.",
]
_LOO = "loo leaves each training observation out in turn, by Pareto-smoothed importance sampling."


def scores_section(table: pd.DataFrame, advice: Sequence[tuple[Any, Advice]]) -> Section:
    def with_error(column: str) -> list[str]:
        pairs = zip(table[column], table[f"{column}_se"], strict=True)
        return [f"{v:.3f} ± {se:.3f}" if se > 0 else number(v) for v, se in pairs]

    cells = survey_text.cells(table, {}).assign(
        **{heading: with_error(column) for column, heading in _HEADINGS.items()}
    )
    cells.insert(3, "largest k", table["pareto_k"].map("{:.2f}".format).replace("nan", "-"))
    cells = cells.loc[:, (cells != "-").any() | (cells.columns == "name")]
    calibration = survey_text.cells(table, OF_CALIBRATION)
    tables = [each for each in (cells, calibration) if each.shape[1] > 1]
    if "loo" not in cells and len(tables) == 2:
        tables = [cells.join(calibration.drop(columns="name"))]
    key = [*_KEY, *([_LOO] if "loo" in cells else []), *key_to_calibration(calibration)]
    doubts = [f"{name}: {text}" for name, text in table["warnings"].items() if text]
    paragraphs = {
        "How to read it": key if tables else [],
        "Advice": [printable(f"{name}: [{each.code}] {each.message}") for name, each in advice],
        "Warnings": [*map(printable, doubts)],
    }
    return Section("How well the fits predict", tables, paragraphs)
