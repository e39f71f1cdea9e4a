"""Input columns that were not standardised, as a finding or as the cause of one."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnnprior.analysis.advice.layers import ENOUGH_ROWS
from bnnprior.analysis.advice.outcomes import RAW
from bnnprior.analysis.advice.problems import Problem, in_order
from bnnprior.analysis.survey.subject import Subject
from bnnprior.analysis.survey.survey import MOST_ROWS, Survey
from bnnprior.findings import Finding
from bnnprior.graph.nodes import Node

_OFFSET, _DOMINANT = 0.8, 30.0  # docs/advice.md gives the reasons
_STANDARDISE = Finding("remedy.standardise_x")


def with_raw_inputs(subject: Subject, survey: Survey, found: list[Problem]) -> list[Problem]:
    """The problems in their order. The first that unscaled columns explain says so."""
    found = in_order(found)
    name, layer = next(iter(subject.layers.items()), ("", None))
    if layer is None or name not in survey.layers.index or subject.rows < ENOUGH_ROWS:
        return found
    if layer.is_embedding:
        return found
    if (columns := Columns.of(layer.inputs, subject.rows, subject.call.columns)) is None:
        return found
    causes = _causes(columns, name, survey.layers.loc[name, "scale"])
    for i, problem in enumerate(found):
        if cause := causes.get(problem.code):
            remedies = (*problem.remedies, Finding("inputs.are_a_cause", cause=cause), _STANDARDISE)
            return [*found[:i], problem._replace(remedies=remedies), *found[i + 1 :]]
    typical = np.median(columns.sd[columns.sd > 0]) if columns.sd.any() else np.inf
    if (dominant := columns.sd > _DOMINANT * typical).any():
        figure = Finding("inputs.unscaled", name, columns=columns.named(dominant), typical=typical)
        return [*found, Problem("unscaled", figure, (_STANDARDISE,), is_of_scale=False)]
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

    def named(self, suspect: np.ndarray) -> Finding:
        """The suspect columns with their figures, the largest first."""
        if not self.names:
            return Finding("inputs.values", mean=self.mean[0], sd=self.sd[0])
        columns = [
            Finding("inputs.named", name=self.names[i], mean=self.mean[i], sd=self.sd[i])
            for i in np.argsort(-self.size, kind="stable")
            if suspect[i]
        ]
        return Finding("inputs.columns" if len(columns) > 1 else "inputs.column", columns=columns)


def _causes(columns: Columns, layer: str, scale: float) -> dict[str, Finding]:
    """What is wrong with the inputs, by the code of each problem that it can explain."""
    causes, size = dict[str, Finding](), columns.size
    overall = np.sqrt(np.mean(size**2))
    if overall > RAW and scale > RAW:
        cause = Finding("inputs.large", layer, ratio=overall, columns=columns.named(size > RAW))
        wide = ["too_wide", "overconfident", "too_rough", "saturated", "exploding"]
        causes |= dict.fromkeys(wide, cause)
    if 0 < overall < 1 / RAW and scale < 1 / RAW:
        cause = Finding("inputs.small", layer, ratio=1 / overall, columns=columns.named(size > 0))
        causes |= dict.fromkeys(["too_narrow", "too_smooth", "vanishing"], cause)
    if np.sum(columns.mean**2) > _OFFSET * np.sum(size**2):
        cause = Finding("inputs.offset", columns=columns.named(np.abs(columns.mean) > columns.sd))
        causes |= dict.fromkeys(["dead", "collapsed"], cause)
    return causes
