"""Predictions that are out of the ordinary, or unlike the data."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import special

from bnnprior.analysis.advice.layers import ENOUGH_ROWS, FAR
from bnnprior.analysis.advice.problems import Problem
from bnnprior.analysis.survey.statistics import SHARE
from bnnprior.analysis.survey.subject import Subject
from bnnprior.analysis.survey.survey import Prediction, Survey
from bnnprior.analysis.survey.tallies import spread
from bnnprior.findings import Finding
from bnnprior.graph.outcomes import Outcome

# docs/advice.md gives the reason for each.
_WIDE, _NARROW, _COVERED, _WIDE_RANGE = 3.0, 0.5, 2 / 3, 10.0
_CERTAIN, _UNIFORM = 0.75, 1.05
_RARE, _OTHER_ODDS = 0.005, 1.0
RAW = 3.0


def on_outcomes(subject: Subject, survey: Survey) -> Iterator[Problem]:
    for outcome in subject.outcomes:
        name, prediction = outcome.name, survey.predictions[outcome.name]
        if fault := subject.fault_in(outcome):
            figure = Finding(
                "outcome.gaps" if outcome.has_gaps else "outcome.faulty", name, fault=fault
            )
            yield Problem("bad_data", figure, is_of_scale=False)
        if outcome.classes:
            yield from _on_classes(subject, survey, outcome)
        elif subject.rows >= ENOUGH_ROWS and (unlike := _on_columns(name, prediction)):
            yield unlike
        else:
            yield from _beside_data(outcome, survey.predictive.loc[name], prediction)
            yield from _on_wild_values(outcome, survey.predictive.loc[name], prediction)


def _on_classes(subject: Subject, survey: Survey, outcome: Outcome) -> Iterator[Problem]:
    name, classes = outcome.name, outcome.classes
    confidence = survey.predictive.loc[name, "confidence"]
    shown = Finding(
        "outcome.confidence", name, confidence=confidence, classes=classes, even=1 / classes
    )
    if (output := next(reversed(subject.outputs_of(outcome)), None)) in survey.layers.index:
        scale = survey.layers.loc[output, "scale"]
        shown = Finding(
            "outcome.confidence_and_scale", name, confidence=shown, output=output, scale=scale
        )
    if not confidence <= 1 - (1 - _CERTAIN) * (1 - survey.predictions[name].favoured_share):
        yield Problem("overconfident", Finding("outcome.overconfident", name, confidence=shown))
    elif confidence < _UNIFORM / classes:
        yield Problem("too_narrow", Finding("outcome.uniform", name, confidence=shown))


def _on_wild_values(outcome: Outcome, row: pd.Series, prediction: Prediction) -> Iterator[Problem]:
    values = prediction.values
    with np.errstate(invalid="ignore"):
        share = np.mean(np.abs(values - row["median"]) > FAR * spread(values) / 1.349)
    if outcome.is_real and share > 1e-3 and spread(values):
        figure = Finding("outcome.wild", outcome.name, share=share, far=FAR)
        yield Problem("heavy", figure, (Finding("remedy.lighter_output"),), is_of_scale=False)


def _on_columns(name: str, prediction: Prediction) -> Problem | None:
    """Where no one width suits all outputs, a figure that pools them would mislead."""
    ratios = prediction.column_ratios
    known = ratios[np.isfinite(ratios)]
    if not known.size or known.max() <= _WIDE / _NARROW * known.min():
        return None
    wide, narrow = known.max(), known.min()
    first, second = (np.flatnonzero(ratios == each)[0] for each in (wide, narrow))
    return Problem(
        "too_wide" if wide / _WIDE * narrow > _NARROW else "too_narrow",
        Finding("outcome.columns", name, wide=wide, widest=first, narrow=narrow, narrowest=second),
        (Finding("remedy.standardise_columns", name),),
        is_of_scale=False,
    )


def _beside_data(outcome: Outcome, row: pd.Series, prediction: Prediction) -> Iterator[Problem]:
    name, ratio = outcome.name, row["spread_ratio"]
    data, values = prediction.data, prediction.values
    if not len(data):
        return
    low, lower, upper, high = np.quantile(data, [0.025, 0.25, 0.75, 0.975])
    ranges = Finding(
        "outcome.ranges", low=row["low"], high=row["high"], data_low=low, data_high=high
    )
    reach = (row["high"] - row["low"]) / (high - low or np.ptp(data) or np.nan)  # as of rare counts
    is_apart = max(np.mean(values < lower), np.mean(values > upper)) > 0.75
    remedies: tuple[Finding, ...] = ()
    if outcome.is_real and not 1 / RAW < np.sqrt(np.mean(data**2)) < RAW:
        remedies = (Finding("remedy.standardise_y", name, mean=data.mean(), sd=data.std()),)
    if ratio > _WIDE and outcome.is_real and (noise := row["noise_ratio"]) > _WIDE:
        if not outcome.has_learned_noise:
            remedies = (Finding("remedy.narrow_the_noise"), *remedies)
        figure = Finding("outcome.wide_noise", name, ratio=ratio, ranges=ranges, noise=noise)
        yield Problem("too_wide", figure, remedies, is_of_scale=outcome.has_learned_noise)
    elif ratio > _WIDE:
        yield Problem(
            "too_wide", Finding("outcome.wide", name, ratio=ratio, ranges=ranges), remedies
        )
    elif reach > _WIDE_RANGE:
        figure = Finding("outcome.far_reach", name, reach=reach, ranges=ranges)
        yield Problem("too_wide", figure, remedies)
    # The spread of a count or a positive value rises with its level, so that comes first.
    elif ratio < _NARROW and reach < 1 and (outcome.is_real or not is_apart):
        figure = Finding("outcome.narrow", name, ratio=ratio, ranges=ranges)
        yield Problem("too_narrow", figure, remedies)
    elif row["coverage"] < _COVERED or is_apart:
        figure = Finding(
            "outcome.off_centre",
            name,
            median=row["median"],
            data_median=np.median(data),
            ranges=ranges,
        )
        yield Problem("off_centre", figure, remedies)


def conflicts(survey: Survey) -> Iterator[Problem]:
    """Statistics of the data that hardly any simulated data set comes near: one for each site."""
    for name in survey.statistics.index.unique("site"):
        rows = survey.statistics.loc[name]
        rare = rows[np.minimum(rows["below"], 1 - rows["below"]) < _RARE]
        for label in sorted(rare.index, key=lambda label: label not in ("mean", "sd")):
            if code := _code_of(label, rows):
                data, low, high = rows.loc[label, ["data", "low", "high"]]
                shown = f"{label} value" if label in ("smallest", "largest") else label
                yield Problem(
                    code,
                    Finding(
                        "outcome.statistic", name, statistic=shown, data=data, low=low, high=high
                    ),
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
