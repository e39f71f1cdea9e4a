"""`unit_dependence`: how the units of one layer are large together."""

from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from bnnprior.arguments import Index
from bnnprior.estimators.estimate import require_draws
from bnnprior.estimators.table import chosen_sites, site_values
from bnnprior.inference_data import get_group

_BLOCKS = 50  # of successive draws, left out in turn, so that MCMC draws get honest errors too
_FEWEST_TOGETHER, _FEW, _SHARE_OF_FEW = 20, 10, 0.1
_MEASURES = ["correlation", "square_ratio", "joint_exceedance", "tail_dependence"]
_COLUMNS = [f"{name}{end}" for name in _MEASURES for end in ("", "_low", "_high")]


def unit_dependence(
    idata: Any,
    *,
    probability: float = 0.05,
    group: str = "prior",
    sites: str | Iterable[str] | None = None,
    index: Index = None,
) -> pd.DataFrame:
    """The dependence between two units of each site, with 95% intervals in `_low` and `_high`.

    The columns, and their values for independent units:

    - `correlation`: 0.
    - `square_ratio`, E[g₁²g₂²] / (E g₁² E g₂²) for centred units: 1.
    - `joint_exceedance`, the chance that both are among their most extreme draws: `probability`².
    - `tail_dependence`, the chance that one is, given that the other is: `probability`.

    Args:
        idata: Draws, as for `estimate_tails`.
        probability: The share of a unit's draws, furthest from its median, that count as extreme.
        index: The first unit of the pair; the second is the next along the last axis. Where the
            units are exchangeable, other pairs are pooled with it.
    """
    if not (isinstance(probability, Real) and 0 < float(probability) <= 0.5):
        raise ValueError(f"probability must lie above 0 and at most at 0.5, got {probability!r}.")
    dataset, rows = get_group(idata, group), {}
    for site in chosen_sites(dataset, sites):
        values = site_values(dataset, site, index, None)
        if values.shape[1] == 1:
            values = site_values(dataset, site, index, True, fewest=2)[:, :2]
        require_draws(len(values))
        rows[site] = {"probability": probability, **_of_units(values, probability)}
    columns = [*_COLUMNS, "probability", "warnings"]
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="site"), columns)


def _of_units(values: np.ndarray, probability: float) -> dict[str, Any]:
    if values.shape[1] < 2:
        return {"warnings": "It has one unit, and so no pair."}
    if not (np.isfinite(values).all() and np.ptp(values, axis=0).all()):
        return {"warnings": "A unit is constant, infinite or NaN."}
    scaled = values / np.abs(values).max(axis=0)  # powers of heavy-tailed values overflow
    standard, distance = stats.zscore(scaled), np.abs(scaled - np.median(scaled, axis=0))
    extreme = distance > np.quantile(distance, 1 - probability, axis=0)
    if abs(extreme.mean() / probability - 1) > 0.1:
        extreme[:] = False  # ties, as of a unit that is mostly 0, leave no such share
    products = _over_pairs(standard**2)
    terms = [
        _over_pairs(standard),
        np.mean(standard**2, 1),
        products,
        _over_pairs(extreme),
        extreme.mean(1),
    ]
    sums = np.array(
        [block.sum(0) for block in np.array_split(np.c_[*terms, np.ones(len(values))], _BLOCKS)]
    )
    totals = np.r_[[sums.sum(0)], sums.sum(0) - sums]
    product, square, both_squares, both, one = (totals[:, :-1] / totals[:, -1:]).T
    measures, warnings = [product / square, both_squares / square**2], []
    if np.sort(products)[-_FEW:].sum() > _SHARE_OF_FEW * products.sum():
        warnings.append("square_ratio rests on a few draws, and may be far too low. Draw more.")
    if np.count_nonzero(terms[3]) >= _FEWEST_TOGETHER and one.all():
        measures += [probability * both / one, both / one]
    else:
        warnings.append(
            f"Fewer than {_FEWEST_TOGETHER} draws have two extreme units, or the units have ties. "
            "Draw more, or change the probability."
        )
    errors = (
        stats.t.isf(0.025, _BLOCKS - 1)
        * np.sqrt(_BLOCKS - 1)
        * np.std(measures, 1, where=np.arange(_BLOCKS + 1) > 0)
    )
    numbers = np.array(measures)[:, :1] + np.outer(errors, [0, -1, 1])
    return dict(zip(_COLUMNS, numbers.ravel(), strict=False)) | {"warnings": " ".join(warnings)}


def _over_pairs(values: np.ndarray) -> np.ndarray:
    """For each draw, the mean product of two different units."""
    units = values.shape[1]
    return np.sum(values[:, 1:] * np.cumsum(values[:, :-1], axis=1), 1) / (units * (units - 1) / 2)
