"""From a survey's figures to what is wrong with the prior, in order, and how to mend it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bnnprior.graph.nodes import Node
from bnnprior.graph.outcomes import Outcome
from bnnprior.predictive.subject import Subject
from bnnprior.predictive.survey import MOST_ROWS, Prediction, Survey
from bnnprior.predictive.tallies import spread

# docs/advice.md gives the reason for each.
_WIDE, _NARROW, _COVERED, _WIDE_RANGE = 3.0, 0.5, 2 / 3, 10.0
_CERTAIN, _UNIFORM = 0.75, 1.05
USUAL_SCALES = _SMALL, _LARGE = 0.1, 10.0
_MORE_FLAT, _DEAD, _ENOUGH_ROWS = 0.2, 0.4, 20
_ALIKE, _FAR = 0.95, 30.0
_RAW, _OFFSET, _DOMINANT = 3.0, 0.8, 30.0
_ORDER = (
    "bad_data not_mixed diverged conflict too_wide overconfident too_narrow off_centre saturated "
    "exploding vanishing dead collapsed heavy unscaled untouched".split()
)
_TUNE = "bp.tune(model, x, y) rescales the priors to mend it."
_STANDARDISE = "Standardise the columns first, by (x - x.mean(0)) / x.std(0) or --standardize."
_BY_HAND = "it remains after tuning, so change the priors behind it yourself, as with bp.rescaled."
_MOST_NAMED = 3


class Advice(NamedTuple):
    """One finding. `code` names its kind, and `site` is where it shows most."""

    code: str
    site: str
    message: str


def advice_on(subject: Subject, survey: Survey) -> list[Advice]:
    found = [*_on_layers(subject, survey)]
    for outcome in subject.outcomes:
        if fault := fault_in(subject, outcome):
            rest = "The figures use the others." if outcome.has_gaps else "The figures ignore it."
            found.append(Advice("bad_data", outcome.name, f"{fault} {rest}"))
        found += _on_outcome(subject, survey, outcome)
    return _with_raw_inputs(subject, survey, in_order(found))


def in_order(found: list[Advice]) -> list[Advice]:
    return sorted(found, key=lambda advice: _ORDER.index(advice.code))


def after_tuning(advice: Advice) -> Advice:
    """What remains must not send the user round again."""
    message = advice.message.replace(f". {_TUNE}", f". {_BY_HAND.capitalize()}")
    return advice._replace(message=message.replace(_TUNE, _BY_HAND))


def fault_in(subject: Subject, outcome: Outcome) -> str:
    return "" if outcome.has_gaps and subject.call.has_masks else outcome.fault


def _on_outcome(subject: Subject, survey: Survey, outcome: Outcome) -> Iterator[Advice]:
    name, row = outcome.name, survey.predictive.loc[outcome.name]
    prediction = survey.predictions[name]
    if classes := outcome.classes:
        chance, output = 1 / classes, next(reversed(subject.outputs_of(outcome)), None)
        figure = (
            f"Before any data, the likeliest class of {name} gets a probability of "
            f"{row['confidence']:.3f} on average, where {classes} equal classes have {chance:.3g}"
        )
        if output in survey.layers.index:
            figure += f"; {output} has scale {survey.layers.loc[output, 'scale']:.3g}"
        if not row["confidence"] <= 1 - (1 - _CERTAIN) * (1 - prediction.base_rate):
            meaning = "Each draw is sure of an arbitrary answer. That can be a deliberate choice."
            yield Advice("overconfident", name, f"{figure}. {meaning} If not, {_TUNE}")
        elif row["confidence"] < _UNIFORM * chance:
            meaning = "The prior all but rules out telling the classes apart."
            yield Advice("too_narrow", name, f"{figure}. {meaning} {_TUNE}")
        return
    values = prediction.values
    if subject.rows >= _ENOUGH_ROWS and (unlike := _on_columns(name, prediction.column_ratios)):
        yield unlike
        return
    if len(prediction.data):
        yield from _beside_data(outcome, row, prediction)
    with np.errstate(invalid="ignore"):
        far = np.mean(np.abs(values - row["median"]) > _FAR * spread(values) / 1.349)
    if outcome.is_real and far > 1e-3 and spread(values):
        yield Advice(
            "heavy",
            name,
            f"{far:.2%} of the prior's values of {name} lie over {_FAR:g} typical deviations from "
            "its median, so a few draws predict wild values. If you do not mean that, lighten the "
            "prior of the noise or the last weights, and set both side by side with bp.compare.",
        )


def _on_columns(name: str, ratios: np.ndarray) -> Advice | None:
    """Where no one width suits all outputs, a figure that pools them would mislead."""
    known = ratios[np.isfinite(ratios)]
    if not known.size or known.max() <= _WIDE / _NARROW * known.min():
        return None
    wide, narrow = known.max(), known.min()
    first, second = (np.flatnonzero(ratios == each)[0] for each in (wide, narrow))
    return Advice(
        "too_wide" if wide / _WIDE * narrow > _NARROW else "too_narrow",
        name,
        f"The prior's predictions of {name} spread {wide:.3g} times as wide as the data in column "
        f"{first}, but {narrow:.3g} times in column {second}. No one width suits both: standardise "
        f"each column of {name}.",
    )


def _beside_data(outcome: Outcome, row: pd.Series, prediction: Prediction) -> Iterator[Advice]:
    name, ratio, data = outcome.name, row["spread_ratio"], prediction.data
    low, lower, upper, high = np.quantile(data, [0.025, 0.25, 0.75, 0.975])
    ranges = (
        f"95% of the prior's values lie from {row['low']:.3g} to {row['high']:.3g}, and of the "
        f"data from {low:.3g} to {high:.3g}."
    )
    reach = (row["high"] - row["low"]) / (high - low) if high > low else np.nan
    values = prediction.values
    is_apart = max(np.mean(values < lower), np.mean(values > upper)) > 0.75
    is_raw = outcome.is_real and not 1 / _RAW < np.sqrt(np.mean(data**2)) < _RAW
    raw = f"{name} is not standardised: it has mean {data.mean():.3g} and sd {data.std():.3g}."
    mend = f"{raw} Standardise it, or else {_TUNE}" if is_raw else _TUNE
    if ratio > _WIDE:
        if outcome.is_real and row["noise_ratio"] > _WIDE:
            rest = mend if is_raw or row["signal_ratio"] > _WIDE else ""
            mend = (
                f"The noise alone is {row['noise_ratio']:.3g} times as wide as the data, which no "
                f"weight can change: narrow it. {rest}"
            )
        figure = f"The prior's predictions of {name} spread {ratio:.3g} times as wide as the data."
        meaning = "Most of the prior lies on functions that the data rule out."
        yield Advice("too_wide", name, f"{figure} {ranges} {meaning} {mend}".strip())
    elif reach > _WIDE_RANGE:
        figure = f"The prior's predictions of {name} range {reach:.3g} times as far as the data."
        yield Advice("too_wide", name, f"{figure} {ranges} {mend}")
    # The spread of a count or a positive value rises with its level, so that comes first.
    elif ratio < _NARROW and reach < 1 and (outcome.is_real or not is_apart):
        figure = f"The prior's predictions of {name} have only {ratio:.2g} of the data's spread."
        meaning = "A fit would be held back from the data."
        yield Advice("too_narrow", name, f"{figure} {ranges} {meaning} {mend}")
    elif row["coverage"] < _COVERED or is_apart:
        figure = (
            f"The prior's predictions of {name} have the median {row['median']:.3g}, and the data "
            f"{np.median(data):.3g}."
        )
        centre = f"Subtract the mean of {name}, or centre" if outcome.is_real else "Centre"
        mend = f"{centre} the prior of the output's bias on the data: bp.tune does not shift it."
        yield Advice("off_centre", name, f"{figure} {ranges} {mend}")


def _on_layers(subject: Subject, survey: Survey) -> Iterator[Advice]:
    """One finding of each kind. An output is judged by what it predicts."""
    units = {name: each for name, each in subject.units.items() if not each.is_output}
    activations = {name: each.activation for name, each in units.items() if each.activation}
    table = survey.layers.loc[[n for n, each in units.items() if each.layer or each.activation]]
    scale = table["scale"][[not units[name].is_normalised for name in table.index]]
    scale = scale[scale > 0]
    usual = {n: each.flat_at_scale_one for n, each in activations.items() if each.saturates}
    flat = table["flat"].loc[list(usual)]
    dead = table["dead"][table["dead"] > _DEAD] if survey.rows >= _ENOUGH_ROWS else {}
    reach = table["one_in_a_thousand"] / table["scale"].where(table["scale"] > 0)
    yield from _worst(
        "saturated",
        flat[flat > pd.Series(usual, dtype=float) + _MORE_FLAT],
        "{value:.0%} of the values of {site} lie where its activation is flat{others}. Those "
        f"units pass on only a sign, and give a fit almost no gradient. {_TUNE}",
    )
    yield from _worst(
        "exploding",
        scale[scale > _LARGE],
        "The units of {site} have scale {value:.3g}{others}, where activations and the usual "
        f"priors are made for about 1. {_TUNE}",
    )
    yield from _worst(
        "vanishing",
        scale[scale < _SMALL],
        "The units of {site} have scale {value:.3g}{others}, where activations and the usual "
        f"priors are made for about 1. Little of the input gets through. {_TUNE}",
        min,
    )
    yield from _worst(
        "dead",
        dead,
        "{value:.0%} of the units of {site} are flat at every input{others}, so they tell no two "
        "inputs apart and get no gradient. Centre the inputs and the biases, and narrow wide "
        'biases with bp.tune. With "leaky_relu" no unit dies.',
    )
    yield from _worst(
        "collapsed",
        table["correlation"][table["correlation"] > _ALIKE],
        "In {site}, a unit's values at two inputs have correlation {value:.3f}{others}, so each "
        "draw treats all inputs nearly alike. Centre the inputs, narrow wide biases with bp.tune, "
        "or use fewer layers or skips.",
    )
    yield from _worst(
        "heavy",
        reach[reach > _FAR],
        "One value in a thousand of {site} passes {value:.3g} times its scale{others}; for a "
        "Gaussian it is 3.3. A few draws or inputs then dwarf the rest. If you do not mean that, "
        "take lighter weights or wider layers, and set both side by side with bp.compare.",
    )


def _worst(code: str, values: Mapping[str, float], text: str, pick: Any = max) -> Iterator[Advice]:
    if found := dict(values):
        site = pick(found, key=found.get)
        rest = [name for name in found if name != site]
        others = f" (also {listed(rest)})" if rest else ""
        yield Advice(code, site, text.format(site=site, value=found[site], others=others))


def _with_raw_inputs(subject: Subject, survey: Survey, found: list[Advice]) -> list[Advice]:
    """The first finding that unscaled columns explain says so."""
    name, layer = next(iter(subject.layers.items()), ("", None))
    if layer is None or name not in survey.layers.index or subject.rows < _ENOUGH_ROWS:
        return found
    if layer.is_embedding:
        return found
    if (columns := Columns.of(layer.inputs, subject.rows, subject.call.columns)) is None:
        return found
    causes = _causes(columns, name, survey.layers.loc[name, "scale"])
    for i, advice in enumerate(found):
        if cause := causes.get(advice.code):
            head, mend, _ = advice.message.partition(_TUNE)
            head = head.removesuffix("If not, ").replace(", or else ", ".").strip()
            message = f"{head} The raw, unscaled inputs are a cause: {cause}. {_STANDARDISE}"
            message += f" For the rest, {_TUNE}" * bool(mend)
            return [*found[:i], advice._replace(message=message), *found[i + 1 :]]
    typical = np.median(columns.sd[columns.sd > 0]) if columns.sd.any() else np.inf
    if (dominant := columns.sd > _DOMINANT * typical).any():
        message = (
            f"The inputs are unscaled: beside {columns.named(dominant)}, {name} hardly sees the "
            f"others, whose median sd is {typical:.3g}. {_STANDARDISE}"
        )
        return [*found, Advice("unscaled", name, message)]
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
        return cls(x.mean(0, dtype=float), x.std(0, dtype=float), labels)

    @property
    def size(self) -> np.ndarray:
        return np.hypot(self.mean, self.sd)

    def named(self, suspect: np.ndarray) -> str:
        worst = [i for i in np.argsort(-self.size, kind="stable") if suspect[i]]
        figures = {i: f"(mean {self.mean[i]:.3g}, sd {self.sd[i]:.3g})" for i in worst}
        if not self.names:
            return f"their values {figures[0]}"
        columns = [f"{self.names[i]} {text}" for i, text in figures.items()]
        return f"column{'s' * (len(worst) > 1)} {listed(columns)}"


def _causes(columns: Columns, layer: str, scale: float) -> dict[str, str]:
    """By the codes that they can explain."""
    causes, size = dict[str, str](), columns.size
    overall = np.sqrt(np.mean(size**2))
    if overall > _RAW and scale > _RAW:
        text = f"{layer} is {overall:.3g} times as wide as on standardised ones"
        wide = ["too_wide", "overconfident", "saturated", "exploding"]
        causes |= dict.fromkeys(wide, f"{text}, through {columns.named(size > _RAW)}")
    if 0 < overall < 1 / _RAW and scale < 1 / _RAW:
        text = f"{layer} is {1 / overall:.3g} times as narrow as on standardised ones"
        text += f", through {columns.named(size > 0)}"
        causes |= dict.fromkeys(["too_narrow", "vanishing"], text)
    if np.sum(columns.mean**2) > _OFFSET * np.sum(size**2):
        text = "they lie far from 0, and so look alike, through "
        text += columns.named(np.abs(columns.mean) > columns.sd)
        causes |= dict.fromkeys(["dead", "collapsed"], text)
    return causes


def listed(names: list[str]) -> str:
    rest = f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)
    return ", ".join(names[:_MOST_NAMED]) + rest
