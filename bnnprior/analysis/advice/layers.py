"""Hidden layers whose figures are out of the ordinary. An output is judged by what it predicts."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bnnprior.analysis.advice.problems import Finding, listed
from bnnprior.analysis.survey.subject import Subject, Units
from bnnprior.analysis.survey.survey import Survey

# docs/advice.md gives the reason for each.
USUAL_SCALES = _SMALL, _LARGE = 0.1, 10.0
ENOUGH_ROWS, FAR = 20, 30.0
_MORE_FLAT, _DEAD, _ALIKE = 0.2, 0.4, 0.95
_LARGEST_OF_SMALL = 0.4  # of a thousand Gaussian values at the smallest usual scale


def on_layers(subject: Subject, survey: Survey) -> Iterator[Finding]:
    """At most one finding of each kind, at the layer that shows it most."""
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
    yield from _worst(
        "saturated",
        table["flat"][table["flat"] > usual],
        "{value:.0%} of the values of {site} lie where its activation is flat{others}. Those "
        "units pass on only a sign, and give a fit almost no gradient.",
    )
    yield from _worst(
        "exploding",
        free["scale"][(free["scale"] > _LARGE) & np.array(has_size, bool)],
        "The units of {site} have scale {value:.3g}{others}, where activations and the usual "
        "priors are made for about 1.",
    )
    yield from _worst(
        "vanishing",
        free["scale"][(free["scale"] < _SMALL) & (free["one_in_a_thousand"] < 1) & ~is_bypassed],
        "The units of {site} have scale {value:.3g}{others}, where activations and the usual "
        "priors are made for about 1. Little of the input gets through.",
        pick=min,
    )
    yield from _worst(
        "dead",
        table["dead"][table["dead"] > _DEAD] if survey.rows >= ENOUGH_ROWS else {},
        "{value:.0%} of the units of {site} are flat at every input{others}, so they tell no two "
        "inputs apart and get no gradient.",
        'Centre the inputs and the biases. With "leaky_relu" no unit dies.',
    )
    yield from _worst(
        "collapsed",
        table["correlation"][table["correlation"] > _ALIKE],
        "In {site}, a unit's values at two inputs have correlation {value:.3f}{others}, so each "
        "draw treats all inputs nearly alike.",
        "Centre the inputs, or use fewer layers or skips.",
    )
    overall = table["one_in_a_thousand"] / table["scale"].where(table["scale"] > 0)
    heavy = _worst(
        "heavy",
        overall[(overall > FAR) & ~(table["reach"] < FAR / 2)],
        "One value in a thousand of {site} passes {value:.3g} times its scale{others}; for a "
        "Gaussian it is 3.3. A few draws then dwarf the rest.",
        "If you do not mean that, take lighter weights or wider layers, and set both side by side "
        "with bp.compare.",
    )
    yield from (each._replace(is_of_scale=False) for each in heavy)


def _usually_flat(units: Units) -> float:
    """The largest flat share that is no finding. Only gates that level off at both ends count."""
    if not any(each.saturates for each in units.activations):
        return np.inf
    limits = [each.flat_at_scale_one + _MORE_FLAT * each.saturates for each in units.activations]
    return float(np.average(limits, weights=[node.size for node in units.activated]))


def _worst(
    code: str, values: Mapping[str, float], text: str, by_hand: str | None = None, pick: Any = max
) -> Iterator[Finding]:
    if found := dict(values):
        site = pick(found, key=found.get)
        rest = [name for name in found if name != site]
        others = f" (also {listed(rest)})" if rest else ""
        yield Finding(code, site, text.format(site=site, value=found[site], others=others), by_hand)
