"""Input columns that were not standardised, as a finding or as the cause of one."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnnprior.analysis.advice.layers import ENOUGH_ROWS
from bnnprior.analysis.advice.outcomes import RAW
from bnnprior.analysis.advice.problems import Finding, listed, rank_of
from bnnprior.analysis.survey.subject import Subject
from bnnprior.analysis.survey.survey import MOST_ROWS, Survey
from bnnprior.graph.nodes import Node

_OFFSET, _DOMINANT = 0.8, 30.0  # docs/advice.md gives the reasons
_STANDARDISE = "Standardise the columns first, by (x - x.mean(0)) / x.std(0) or --standardize."


def with_raw_inputs(subject: Subject, survey: Survey, found: list[Finding]) -> list[Finding]:
    """The findings in their order. The first that unscaled columns explain says so."""
    found = sorted(found, key=lambda finding: rank_of(finding.code))
    name, layer = next(iter(subject.layers.items()), ("", None))
    if layer is None or name not in survey.layers.index or subject.rows < ENOUGH_ROWS:
        return found
    if layer.is_embedding:
        return found
    if (columns := Columns.of(layer.inputs, subject.rows, subject.call.columns)) is None:
        return found
    causes = _causes(columns, name, survey.layers.loc[name, "scale"])
    for i, finding in enumerate(found):
        if cause := causes.get(finding.code):
            raw = f"The raw, unscaled inputs are a cause: {cause}. {_STANDARDISE}"
            by_hand = " ".join(filter(None, [finding.by_hand, raw]))
            return [*found[:i], finding._replace(by_hand=by_hand), *found[i + 1 :]]
    typical = np.median(columns.sd[columns.sd > 0]) if columns.sd.any() else np.inf
    if (dominant := columns.sd > _DOMINANT * typical).any():
        figure = (
            f"The inputs are unscaled: beside {columns.named(dominant)}, {name} hardly sees the "
            f"others, whose median sd is {typical:.3g}."
        )
        return [*found, Finding("unscaled", name, figure, _STANDARDISE, is_of_scale=False)]
    return found


class Columns(NamedTuple):
    """The input where the first layer gets it, since the model may scale it itself."""

    mean: np.ndarray
    sd: np.ndarray
    names: list[str]  # none for an image, whose values count as one column

    @classmethod
    def of(cls, inputs: Node, rows: int, names: Sequence[str]) -> "Columns | None":
        if inputs.is_random or rows not in inputs.shape:
            return None
        x = np.moveaxis(inputs.constant, inputs.shape.index(rows), 0)[:: -(-rows // MOST_ROWS)]
        if x.ndim != 2:
            return cls(np.array([x.mean(dtype=float)]), np.array([x.std(dtype=float)]), [])
        labels = [*map(repr, names if len(names) == x.shape[1] else range(x.shape[1]))]
        # An indicator steps by 1 however rare it is, and so counts as standardised.
        is_indicator = np.isin(x, (0, 1)).all(0)
        mean = np.where(is_indicator, 0, x.mean(0, dtype=float))
        return cls(mean, np.where(is_indicator, 1, x.std(0, dtype=float)), labels)

    @property
    def size(self) -> np.ndarray:
        return np.hypot(self.mean, self.sd)

    def named(self, suspect: np.ndarray) -> str:
        worst = [i for i in np.argsort(-self.size, kind="stable") if suspect[i]]
        figures = {i: f"(mean {self.mean[i]:.3g}, sd {self.sd[i]:.3g})" for i in worst}
        if not self.names:
            return f"their values {figures[0]}"
        columns = [f"{self.names[i]} {text}" for i, text in figures.items()]
        return f"{'columns' if len(worst) > 1 else 'column'} {listed(columns)}"


def _causes(columns: Columns, layer: str, scale: float) -> dict[str, str]:
    """What is wrong with the inputs, by the code of each finding that it can explain."""
    causes, size = dict[str, str](), columns.size
    overall = np.sqrt(np.mean(size**2))
    if overall > RAW and scale > RAW:
        text = f"{layer} is {overall:.3g} times as wide as on standardised ones"
        wide = ["too_wide", "overconfident", "too_rough", "saturated", "exploding"]
        causes |= dict.fromkeys(wide, f"{text}, through {columns.named(size > RAW)}")
    if 0 < overall < 1 / RAW and scale < 1 / RAW:
        text = f"{layer} is {1 / overall:.3g} times as narrow as on standardised ones"
        text += f", through {columns.named(size > 0)}"
        causes |= dict.fromkeys(["too_narrow", "too_smooth", "vanishing"], text)
    if np.sum(columns.mean**2) > _OFFSET * np.sum(size**2):
        text = "they lie far from 0, and so look alike, through "
        text += columns.named(np.abs(columns.mean) > columns.sd)
        causes |= dict.fromkeys(["dead", "collapsed"], text)
    return causes
