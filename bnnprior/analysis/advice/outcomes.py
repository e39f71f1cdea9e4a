"""Predictions that are out of the ordinary, or unlike the data."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import special

from bnnprior.analysis.advice.layers import ENOUGH_ROWS, FAR
from bnnprior.analysis.advice.problems import Finding
from bnnprior.analysis.survey.statistics import SHARE
from bnnprior.analysis.survey.subject import Subject
from bnnprior.analysis.survey.survey import Prediction, Survey
from bnnprior.analysis.survey.tallies import spread
from bnnprior.graph.outcomes import Outcome

# docs/advice.md gives the reason for each.
_WIDE, _NARROW, _COVERED, _WIDE_RANGE = 3.0, 0.5, 2 / 3, 10.0
_CERTAIN, _UNIFORM = 0.75, 1.05
_RARE, _OTHER_ODDS = 0.005, 1.0
RAW = 3.0


def fault_in(subject: Subject, outcome: Outcome) -> str:
    return "" if outcome.has_gaps and subject.call.has_masks else outcome.fault


def on_outcomes(subject: Subject, survey: Survey) -> Iterator[Finding]:
    for outcome in subject.outcomes:
        name, prediction = outcome.name, survey.predictions[outcome.name]
        if fault := fault_in(subject, outcome):
            rest = "The figures use the others." if outcome.has_gaps else "The figures ignore it."
            yield Finding("bad_data", name, f"{fault} {rest}", is_of_scale=False)
        if outcome.classes:
            yield from _on_classes(subject, survey, outcome)
        elif subject.rows >= ENOUGH_ROWS and (unlike := _on_columns(name, prediction)):
            yield unlike
        else:
            yield from _beside_data(outcome, survey.predictive.loc[name], prediction)
            yield from _on_wild_values(outcome, survey.predictive.loc[name], prediction)


def _on_classes(subject: Subject, survey: Survey, outcome: Outcome) -> Iterator[Finding]:
    name, classes = outcome.name, outcome.classes
    confidence = survey.predictive.loc[name, "confidence"]
    figure = (
        f"Before any data, the likeliest class of {name} gets a probability of "
        f"{confidence:.3f} on average, where {classes} equal classes have {1 / classes:.3g}"
    )
    if (output := next(reversed(subject.outputs_of(outcome)), None)) in survey.layers.index:
        figure += f"; {output} has scale {survey.layers.loc[output, 'scale']:.3g}"
    if not confidence <= 1 - (1 - _CERTAIN) * (1 - survey.predictions[name].favoured_share):
        yield Finding("overconfident", name, f"{figure}. Each draw is sure of an arbitrary answer.")
    elif confidence < _UNIFORM / classes:
        meaning = "The prior all but rules out telling the classes apart."
        yield Finding("too_narrow", name, f"{figure}. {meaning}")


def _on_wild_values(outcome: Outcome, row: pd.Series, prediction: Prediction) -> Iterator[Finding]:
    name, values = outcome.name, prediction.values
    with np.errstate(invalid="ignore"):
        far = np.mean(np.abs(values - row["median"]) > FAR * spread(values) / 1.349)
    if outcome.is_real and far > 1e-3 and spread(values):
        yield Finding(
            "heavy",
            name,
            f"{far:.2%} of the prior's values of {name} lie over {FAR:g} typical deviations from "
            "its median, so a few draws predict wild values.",
            "If you do not mean that, lighten the prior of the noise or the last weights, and set "
            "both side by side with bp.compare.",
            is_of_scale=False,
        )


def _on_columns(name: str, prediction: Prediction) -> Finding | None:
    """Where no one width suits all outputs, a figure that pools them would mislead."""
    ratios = prediction.column_ratios
    known = ratios[np.isfinite(ratios)]
    if not known.size or known.max() <= _WIDE / _NARROW * known.min():
        return None
    wide, narrow = known.max(), known.min()
    first, second = (np.flatnonzero(ratios == each)[0] for each in (wide, narrow))
    return Finding(
        "too_wide" if wide / _WIDE * narrow > _NARROW else "too_narrow",
        name,
        f"The prior's predictions of {name} spread {wide:.3g} times as wide as the data in column "
        f"{first}, but {narrow:.3g} times in column {second}.",
        f"No one width suits both: standardise each column of {name}.",
        is_of_scale=False,
    )


def _beside_data(outcome: Outcome, row: pd.Series, prediction: Prediction) -> Iterator[Finding]:
    name, ratio, data, values = (
        outcome.name,
        row["spread_ratio"],
        prediction.data,
        prediction.values,
    )
    if not len(data):
        return
    low, lower, upper, high = np.quantile(data, [0.025, 0.25, 0.75, 0.975])
    ranges = (
        f"95% of the prior's values lie from {row['low']:.3g} to {row['high']:.3g}, and of the "
        f"data from {low:.3g} to {high:.3g}."
    )
    reach = (row["high"] - row["low"]) / (high - low or np.ptp(data) or np.nan)  # as of rare counts
    is_apart = max(np.mean(values < lower), np.mean(values > upper)) > 0.75
    by_hand = None
    if outcome.is_real and not 1 / RAW < np.sqrt(np.mean(data**2)) < RAW:
        by_hand = (
            f"{name} is not standardised: it has mean {data.mean():.3g} and sd {data.std():.3g}. "
            "Standardise it."
        )
    if ratio > _WIDE:
        figure = f"The prior's predictions of {name} spread {ratio:.3g} times as wide as the data."
        meaning = "Most of the prior lies on functions that the data rule out."
        is_noise = outcome.is_real and row["noise_ratio"] > _WIDE
        if is_noise:
            meaning = f"The noise alone is {row['noise_ratio']:.3g} times as wide as the data."
        is_fixed = is_noise and not outcome.has_learned_noise
        if is_fixed:
            by_hand = f"No prior can change that: narrow it, or give it a prior. {by_hand or ''}"
        by_hand = by_hand and by_hand.strip()
        yield Finding("too_wide", name, f"{figure} {ranges} {meaning}", by_hand, not is_fixed)
    elif reach > _WIDE_RANGE:
        figure = f"The prior's predictions of {name} range {reach:.3g} times as far as the data."
        yield Finding("too_wide", name, f"{figure} {ranges}", by_hand)
    # The spread of a count or a positive value rises with its level, so that comes first.
    elif ratio < _NARROW and reach < 1 and (outcome.is_real or not is_apart):
        figure = f"The prior's predictions of {name} have only {ratio:.2g} of the data's spread."
        meaning = "A fit would be held back from the data."
        yield Finding("too_narrow", name, f"{figure} {ranges} {meaning}", by_hand)
    elif row["coverage"] < _COVERED or is_apart:
        figure = (
            f"The prior's predictions of {name} have the median {row['median']:.3g}, and the data "
            f"{np.median(data):.3g}."
        )
        yield Finding("off_centre", name, f"{figure} {ranges}", by_hand)


def conflicts(survey: Survey) -> Iterator[Finding]:
    """Statistics of the data that hardly any simulated data set comes near: one for each site."""
    for name in survey.statistics.index.unique("site"):
        rows = survey.statistics.loc[name]
        rare = rows[np.minimum(rows["below"], 1 - rows["below"]) < _RARE]
        for label in sorted(rare.index, key=lambda label: label not in ("mean", "sd")):
            if code := _code_of(label, rows):
                row = rows.loc[label]
                value = "value " if label in ("smallest", "largest") else ""
                yield Finding(
                    code,
                    name,
                    f"The {label} {value}in {name} is {row['data']:.3g}, where 95% of the data "
                    f"sets that the prior simulates have from {row['low']:.3g} to "
                    f"{row['high']:.3g}. The prior all but rules out data like yours.",
                )
                break


def _code_of(label: str, rows: pd.DataFrame) -> str | None:
    """None where the difference is beyond chance but small."""
    data, usual = rows.loc[label, ["data", "median"]]
    if label.startswith(SHARE):
        if np.ptp(special.logit(np.clip([data, usual], 0.01, 0.99))) < _OTHER_ODDS:
            return None
        if "mean" not in rows.index:
            return "off_centre"
        return "too_wide" if usual > data else "too_narrow"  # counts of the right mean
    deviation, centre = rows.loc["sd", ["data", "median"]].max(), rows.loc["mean"]
    if label == "mean":
        return "off_centre" if abs(data - usual) > deviation else None
    if label != "sd":
        data, usual = abs(data - centre["data"]), abs(usual - centre["median"])
    if not usual < _WIDE * data:
        return "too_wide"
    # One far value in the data is a matter for the likelihood, not for the scales.
    return "too_narrow" if label == "sd" and usual < _NARROW * data else None
