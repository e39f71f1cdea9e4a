"""Hidden layers whose figures are out of the ordinary. An output is judged by what it predicts."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from bnnprior.analysis.advice.problems import Problem
from bnnprior.analysis.survey.subject import Subject, Units
from bnnprior.analysis.survey.survey import Survey
from bnnprior.findings import Finding

# docs/advice.md gives the reason for each.
USUAL_SCALES = _SMALL, _LARGE = 0.1, 10.0
ENOUGH_ROWS, FAR = 20, 30.0
_MORE_FLAT, _DEAD, _ALIKE = 0.2, 0.4, 0.95
_LARGEST_OF_SMALL = 0.4  # of a thousand Gaussian values at the smallest usual scale


def on_layers(subject: Subject, survey: Survey) -> Iterator[Problem]:
    """At most one problem of each kind, at the layer that shows it most."""
    units = {
        name: each
        for name, each in subject.units.items()
        if (each.layer or each.activations) and not each.is_output
    }
    table = survey.layers.join(survey.context).loc[list(units)]
    free = table[(table["scale"] > 0) & ~np.array([u.is_normalised for u in units.values()], bool)]
    has_size = [not units[name].is_phase for name in free.index]
    is_bypassed = free["merged_size"] > _LARGEST_OF_SMALL
    usual = pd.Series({name: _usually_flat(each) for name, each in units.items()}, dtype=float)
    scale = free["scale"]
    is_tiny = (scale < _SMALL) & (free["one_in_a_thousand"] < 1) & ~is_bypassed
    overall = table["one_in_a_thousand"] / table["scale"].where(table["scale"] > 0)
    if worst := _worst("layer.saturated", table["flat"][table["flat"] > usual]):
        yield Problem("saturated", worst)
    if worst := _worst("layer.exploding", scale[(scale > _LARGE) & np.array(has_size, bool)]):
        yield Problem("exploding", worst)
    if worst := _worst("layer.vanishing", scale[is_tiny], pick=min):
        yield Problem("vanishing", worst)
    if survey.rows >= ENOUGH_ROWS and (
        worst := _worst("layer.dead", table["dead"][table["dead"] > _DEAD])
    ):
        yield Problem("dead", worst, (Finding("remedy.wake"),))
    if worst := _worst("layer.collapsed", table["correlation"][table["correlation"] > _ALIKE]):
        yield Problem("collapsed", worst, (Finding("remedy.shallower"),))
    if worst := _worst("layer.heavy", overall[(overall > FAR) & ~(table["reach"] < FAR / 2)]):
        yield Problem("heavy", worst, (Finding("remedy.lighter_layers"),), is_of_scale=False)


def _usually_flat(units: Units) -> float:
    """The largest flat share that is no finding. Only gates that level off at both ends count."""
    if not any(each.saturates for each in units.activations):
        return np.inf
    limits = [each.flat_at_scale_one + _MORE_FLAT * each.saturates for each in units.activations]
    return float(np.average(limits, weights=[node.size for node in units.activated]))


def _worst(code: str, values: pd.Series, pick: Any = max) -> Finding | None:
    """The finding at the layer with the most extreme value, which names the others too."""
    if not (found := dict(values)):
        return None
    site = pick(found, key=found.get)
    return Finding(code, site, value=found[site], others=[name for name in found if name != site])
