"""Statistics of whole simulated data sets, draw by draw, beside those of the data."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from bnnprior.analysis.survey.outcome_tally import OutcomeTally
from bnnprior.analysis.survey.tallies import quantile

COLUMNS = ["data", "low", "median", "high", "below"]
SHARE = "share of"
_FEWEST_VALUES, _MOST_CLASSES = 10, 20
Statistic = Callable[[np.ndarray], np.ndarray]  # of each row of `(data set, value)`


def statistics_of(tallies: Mapping[str, OutcomeTally]) -> pd.DataFrame:
    """A row for each outcome with data and each statistic. Both sides have the same rows."""
    rows = {}
    for name, tally in tallies.items():
        if (data := tally.data_at_rows) is None:
            continue
        drawn = tally.observed
        if tally.classes and tally.outcome.law.event_dim:  # one-hot
            drawn, data = (
                drawn.argmax(-1),
                np.where(np.isnan(data).any(-1), np.nan, data.argmax(-1)),
            )
        known = ~np.isnan(data)
        if known.sum() < _FEWEST_VALUES:
            continue
        for label, statistic in _chosen(tally, data[known]).items():
            with np.errstate(all="ignore"):
                own, values = statistic(data[known][None])[0], statistic(drawn[:, known])
            own = (
                0.0 if abs(own) < 1e-12 * np.abs(data[known]).max() else own
            )  # as a standardised mean
            below = np.mean(values < own) + np.mean(values == own) / 2
            rows[name, label] = own, *(quantile(values, p) for p in (0.025, 0.5, 0.975)), below
    index = pd.MultiIndex.from_tuples(list(rows), names=["site", "statistic"])
    return pd.DataFrame(list(rows.values()), index, COLUMNS, dtype=float)


def _chosen(tally: OutcomeTally, data: np.ndarray) -> dict[str, Statistic]:
    def share_of(value: int) -> Statistic:
        return lambda values: np.mean(values == value, 1)

    if tally.classes:
        counts = np.bincount(data.astype(int), minlength=tally.classes)
        commonest = np.sort(np.argsort(-counts, kind="stable")[:_MOST_CLASSES])
        classes = [1] if tally.classes == 2 else commonest.tolist()
        return {f"{SHARE} class {each}": share_of(each) for each in classes}
    chosen: dict[str, Statistic] = {
        "mean": lambda values: values.mean(1),
        "sd": lambda values: values.std(1),
        "smallest": lambda values: values.min(1),
        "largest": lambda values: values.max(1),
    }
    return chosen | ({f"{SHARE} zeros": share_of(0)} if tally.outcome.is_discrete else {})
