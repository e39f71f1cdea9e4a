"""Estimates for every site in a container of draws."""

from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bnnprior.arguments import (
    ALL_SITES,
    Index,
    Side,
    check_choice,
    element_of,
    means_all,
    site_names,
    whole_number,
)
from bnnprior.estimators.estimate import VISIBLE_PROBABILITY, Estimator, TailEstimate
from bnnprior.estimators.thresholds import DEFAULT_METHOD
from bnnprior.inference_data import get_group, provenance

# Units are extreme together, so more of them cost time and add little.
MOST_POOLED_VALUES = 8_000_000


def estimate_tails(
    idata: Any,
    *,
    group: str = "prior",
    sites: str | Iterable[str] | None = None,
    index: Index = None,
    pool: bool | None = None,
    method: str = DEFAULT_METHOD,
    side: Side = "both",
    exceedances: int | None = None,
    visible_probability: float = VISIBLE_PROBABILITY,
) -> pd.DataFrame:
    """`estimate_tail` for each site, as a table. A site with no estimate gets NaN and a reason.

    Args:
        idata: An `InferenceData`, a `DataTree` or the path of a netCDF file, from any program.
        sites: Only these sites. By default, or with `"all"`, all that were drawn.
        index: The element of each site to describe, the first by default.
        pool: Whether to pool that element with the others along the last axis. By default they
            are pooled where `sample_units` proved them exchangeable.
    """
    estimator = Estimator(
        method=method, side=side, exceedances=exceedances, visible_probability=visible_probability
    )
    return tabulate(estimate_sites(get_group(idata, group), estimator, sites, index, pool))


def estimate_sites(
    dataset: xr.Dataset,
    estimator: Estimator,
    sites: str | Iterable[str] | None = None,
    index: Index = None,
    pool: bool | None = None,
) -> dict[str, TailEstimate]:
    names = chosen_sites(dataset, sites)

    def estimate(site: str) -> TailEstimate:
        return estimator(site_values(dataset, site, index, pool))

    with ThreadPoolExecutor(2) as threads:  # the time goes into sorting, which frees the GIL
        return dict(zip(names, threads.map(estimate, names), strict=True))


def chosen_sites(dataset: xr.Dataset, sites: str | Iterable[str] | None) -> list[str]:
    variables = _variables(dataset)
    if not variables:
        raise ValueError("This group has no numeric variable with a 'draw' dimension.")
    records = provenance(dataset).get("variables", {})  # a fit's latent sites are added to units
    units = [site for site, name in variables.items() if "added" not in records.get(name, {})]
    names = site_names(sites) or units or list(variables)
    if means_all(names, variables):
        names = [*dict.fromkeys([*variables, *(name for name in names if name != ALL_SITES)])]
    for site in names:
        check_choice("site", site, variables)
    return names


def _variables(dataset: xr.Dataset) -> dict[str, Any]:
    """The variable that holds each site."""
    records = provenance(dataset).get("variables", {})
    return {
        records.get(name, {}).get("site", str(name)): name
        for name, array in dataset.data_vars.items()
        if "draw" in array.dims and array.dtype.kind in "biuf"
    }


def site_values(
    dataset: xr.Dataset, site: str, index: Index, pool: bool | None, fewest: int = 1
) -> np.ndarray:
    """`(draw, unit)` values: the chosen element first, then those that it is pooled with."""
    variable = _variables(dataset)[site]
    array, record = dataset[variable], provenance(dataset).get("variables", {}).get(variable, {})
    if pool is None:
        # If the user has since dropped or moved an axis, the last one is no longer the units.
        last_axis = f"{variable}_dim_{len(record.get('shape', ())) - 1}"
        pool = record.get("exchangeable", False) and array.dims[-1] == last_axis
    if "chain" not in array.dims:
        array = array.expand_dims("chain")
    values = array.transpose("chain", "draw", ...).to_numpy()
    draws = whole_number(f"The number of draws of {site!r}", values.shape[0] * values.shape[1])
    values = values.reshape(draws, *values.shape[2:] or (1,))
    *row, unit = element_of(site, values.shape[1:], index if array.ndim > 2 else None)
    width = values.shape[-1]
    count = min(width, max(MOST_POOLED_VALUES // draws, fewest)) if pool else 1
    units = np.moveaxis(values, 0, -2)[tuple(row)]
    if (unit, count) != (0, width):  # all of them need no copy
        units = units.take((unit + np.arange(count)) % width, axis=1)
    return np.ascontiguousarray(units, float)


def tabulate(estimates: Mapping[str, TailEstimate]) -> pd.DataFrame:
    rows = [
        {
            "visible": estimate.visible_beta,
            "fitted": estimate.beta,
            "fitted_low": estimate.interval[0],
            "fitted_high": estimate.interval[1],
            "fitted_exceedances": estimate.exceedances,
            "pooled_units": estimate.units,
            "warnings": " ".join(estimate.warnings),
        }
        for estimate in estimates.values()
    ]
    return pd.DataFrame(rows, index=pd.Index(list(estimates), name="site"))
