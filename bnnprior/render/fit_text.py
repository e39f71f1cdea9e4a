"""What the data did to the predictions and the layers, in words."""

from collections.abc import Callable

import pandas as pd

from bnnprior.analysis.results import FitSurvey
from bnnprior.analysis.survey.movement import FARTHER
from bnnprior.analysis.survey.survey import Survey
from bnnprior.render import survey_text
from bnnprior.render.layout import Section, number, printable
from bnnprior.render.survey_text import OF_CLASSES, OF_LAYERS, OF_NUMBERS, Formats

_OF_MOVEMENT: Formats = {name: (name, number) for name in ("scale", "sd", "kurtosis")}
_OF_MIXING: Formats = {
    "rhat": ("R-hat", lambda rhat: "-" if pd.isna(rhat) else f"{rhat:.2f}"),
    "ess": ("effective draws", lambda ess: "-" if pd.isna(ess) else f"{ess:,.0f}"),
}
_KEY = [
    "Each cell is prior → posterior. A dash means that it does not apply, as flat does not to a "
    "site with no activation, nor kurtosis to one that does not vary.",
    "sd and kurtosis: across draws at one input, and then the median over the inputs; a hidden "
    "layer's units are pooled. A Gaussian's kurtosis is 3. Both rest on equally many draws, "
    "and with a few hundred of those, a change of some tenths can be chance.",
    "moved: the change in a unit's mean and sd, in the prior's sd. It is near 0 if the data left "
    "the unit alone, and about 1 or more if they fixed its value.",
]
_AWAY = (
    f"away: each input, moved outwards from the inputs' mean to {FARTHER} times the distance of "
    "the farthest."
)
_MIXING = (
    "R-hat and effective draws: the worst, among figures that no swap of hidden units changes."
)


def section(fit: FitSurvey, before: Survey, is_guide: bool) -> Section:
    notes = [*map(printable, fit.notes)]
    if fit.survey is None:
        return Section("What the data did", [], {"Notes": notes})
    predictive = fit.predictive_beside(before)
    is_number = predictive["median"].notna()
    parts = [
        (predictive[is_number], OF_NUMBERS),
        (predictive[~is_number], OF_CLASSES),
        (fit.layers_beside(before), OF_LAYERS),
    ]
    tables = [_arrows(rows, formats) for rows, formats in parts if len(rows)]
    moved = fit.movement["moved"].map(lambda value: "-" if pd.isna(value) else f"{value:.2f}")
    tables.append(_arrows(fit.movement, _OF_MOVEMENT).assign(moved=moved))
    key = [*_KEY]
    if "away" in fit.movement.index:
        key.append(_AWAY)
    if fit.mixing.notna().any(axis=None):
        tables.append(survey_text.cells(fit.mixing, _OF_MIXING))
        key.append(_MIXING)
    if fit.rows < fit.survey.rows:
        notes.append(f"sd, kurtosis and moved rest on {fit.rows:,} of the inputs.")
    if unseen := fit.held_out:
        notes.append(
            f"The {len(unseen.densities):,} held-out observations have a mean log density of "
            f"{number(unseen.densities.mean())}. {unseen.doubt}".strip()
        )
    if is_guide:
        notes.append("The posterior is a guide's, whose family limits its sd and kurtosis.")
    title = f"What the data did: {fit.survey.basis}"
    return Section(title, tables, {"How to read it": key, "Notes": notes})


def _arrows(table: pd.DataFrame, formats: Formats) -> pd.DataFrame:
    """As text, without the columns that say nothing."""

    def both(column: str, show: Callable[[float], str]) -> list[str]:
        pairs = zip(table[f"prior_{column}"].map(show), table[column].map(show), strict=True)
        return ["-" if old == new == "-" else f"{old} → {new}" for old, new in pairs]

    known = (c for c in formats if c in table and table[[c, f"prior_{c}"]].notna().any(axis=None))
    labels = survey_text.cells(table, {})
    return labels.assign(**{formats[c][0]: both(c, formats[c][1]) for c in known})
