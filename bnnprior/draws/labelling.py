"""A sampler's draws as a container's groups, with their provenance."""

from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from bnnprior.devices import usable_devices
from bnnprior.draws.densities import as_series
from bnnprior.draws.sampler import Sampler
from bnnprior.graph.keys import seed_entropy
from bnnprior.graph.model import Site, Window
from bnnprior.graph.nodes import Node
from bnnprior.graph.outcomes import Outcome
from bnnprior.graph.rewrites.cut import whole
from bnnprior.inference_data import labelled, provenance, storable_name, with_provenance

_SHORTCUTS = ("gaussian", "lookup", "mixture", "sum", "unkept")
_REWRITES = ["fast_generator", *(f"{kind}_shortcut" for kind in _SHORTCUTS)]


class Drawn(NamedTuple):
    """A container's groups, and how many values are not finite in each site that has any."""

    groups: dict[str, xr.Dataset]
    overflowed: dict[str, int]
    others: dict[str, np.ndarray]


def draw_labelled(
    sampler: Sampler,
    windows: Mapping[str, Window],
    *,
    draws: int,
    seed: Any,
    rows: slice | None = None,
    outcomes: Sequence[Outcome] = (),
    beside: Sequence[Site] = (),
    others: Mapping[str, tuple[Node, Window]] | None = None,
    **options: Any,
) -> Drawn:
    """The sampler's units in these windows, with all that is drawn jointly with them.

    Args:
        rows: Those of the input that are kept with the draws, by default all.
        beside: Latent sites to draw jointly with the units, and to add to their group.
        others: Parts of more arrays, which go in no group.
    """
    _variable_names(windows)  # a clash is refused before any work
    draws = sampler.draws or draws
    simulated = {f"{each.name} simulated": each for each in outcomes}
    sampler.outputs |= {key: each.drawn_beside(sampler.sites) for key, each in simulated.items()}
    latent = {f"{site.name} as drawn": site for site in beside}  # it may be cut among the units
    sampler.outputs |= {key: site.node for key, site in latent.items()}
    windows = {**windows, **{key: whole(sampler.outputs[key]) for key in [*simulated, *latent]}}
    keys = {name: f"other than {name}" for name in others or {}}
    for name, (node, window) in (others or {}).items():
        sampler.outputs[keys[name]], windows[keys[name]] = node, window
    values = sampler.draw(windows, draws=draws, seed=seed, **options)
    unlabelled = {name: values.pop(key) for name, key in keys.items()}
    predicted = predictive_groups((each, values.pop(key), None) for key, each in simulated.items())
    added = {site.name: values.pop(key)[None] for key, site in latent.items()}
    groups, overflowed = _unit_groups(sampler, windows, values, seed, rows)
    if added:
        series = as_series(added, lambda steps: np.stack(steps, 2))
        groups[sampler.source.group] = with_latent(groups[sampler.source.group], series)
    return Drawn(groups | predicted, overflowed, unlabelled)


def with_latent(units: xr.Dataset, latent: Mapping[str, np.ndarray]) -> xr.Dataset:
    """A site that was asked for among the units stays as it was asked for."""
    record, sites = provenance(units), {storable_name(name): name for name in latent}
    added = {variable: site for variable, site in sites.items() if variable not in units}
    record["latent"] = [*sites]
    record["variables"] |= {name: {"site": site, "added": True} for name, site in added.items()}
    arrays = labelled({variable: latent[site] for variable, site in added.items()})
    return with_provenance(units.assign(arrays), record)


def _unit_groups(
    sampler: Sampler,
    windows: Mapping[str, Window],
    values: Mapping[str, np.ndarray],
    seed: Any,
    rows: slice | None,
) -> tuple[dict[str, xr.Dataset], dict[str, int]]:
    """The units' groups, from the sites' `values`. `windows` has all that was drawn with them."""
    variables = _variable_names({name: windows[name] for name in values})
    draws = len(next(iter(values.values())))
    overflowed = {
        name: int(array.size - np.isfinite(array).sum()) for name, array in values.items()
    }
    lead = sampler.chains, draws // sampler.chains
    coords = {"chain": np.arange(lead[0]), "draw": np.arange(lead[1])}
    dataset = xr.Dataset(coords=coords)
    for name, variable in variables.items():
        axes = {f"{variable}_dim_{i}": np.array(kept) for i, kept in enumerate(windows[name])}
        by_chain = values[name].reshape(*lead, *values[name].shape[1:])
        dataset[variable] = xr.Variable(("chain", "draw", *axes), by_chain)
        dataset = dataset.assign_coords(axes)
    shapes = {site.name: site.node.shape for site in sampler.sites}
    record = {
        "model": sampler.source.name_of(sampler.call),
        "draws": draws,
        "seed": seed_entropy(seed),
        **{name: sampler.rewritten(windows).rewrites.get(name, []) for name in _REWRITES},
        "devices": [device.device_kind for device in usable_devices()],
        "versions": {name: version(name) for name in ("bnnprior", "numpyro", "jax")},
        "variables": {
            variable: {
                "site": name,
                "shape": shapes[name],
                "exchangeable": name in sampler.exchangeable,
                "not_finite": overflowed[name],
            }
            for name, variable in variables.items()
        },
    }
    groups: dict[str, xr.Dataset] = {sampler.source.group: with_provenance(dataset, record)}
    if sampler.diverging is not None:
        groups["sample_stats"] = xr.Dataset({"diverging": ([*coords], sampler.diverging)}, coords)
    if (x := sampler.call.input) is not None:
        x = x if rows is None else x[rows]
        groups["constant_data"] = xr.Dataset({"x": ([f"x_dim_{i}" for i in range(x.ndim)], x)})
    return groups, {name: count for name, count in overflowed.items() if count}


def predictive_groups(
    simulated: Iterable[tuple[Outcome, np.ndarray, tuple[int, np.ndarray] | None]],
) -> dict[str, xr.Dataset]:
    """The outcomes' groups. Each comes with its draws, and any axis and numbers of its rows."""
    groups: dict[str, dict[str, xr.DataArray]] = {"prior_predictive": {}, "observed_data": {}}
    for outcome, values, rows in simulated:
        axes, data = [*map(np.arange, values.shape[1:])], outcome.data
        if rows is not None:
            axes[rows[0]], data = rows[1], None if data is None else data.take(rows[1], rows[0])
        coords = {f"{outcome.name}_dim_{i}": kept for i, kept in enumerate(axes)}
        values = outcome.as_stored(values)[None]
        lead = {"chain": np.arange(1), "draw": np.arange(values.shape[1])}
        groups["prior_predictive"][outcome.name] = xr.DataArray(
            values, lead | coords, [*lead, *coords]
        )
        if data is not None:
            data = outcome.as_stored(data)
            groups["observed_data"][outcome.name] = xr.DataArray(data, coords, [*coords])
    return {name: with_provenance(xr.Dataset(each), {}) for name, each in groups.items() if each}


def _variable_names(windows: Mapping[str, Window]) -> dict[str, str]:
    """Sites' names as netCDF and DataTree allow them: with "." for "/"."""
    variables = {name: storable_name(name) for name in windows}
    taken = {"chain", "draw"}
    taken.update(
        f"{variables[name]}_dim_{i}" for name in windows for i in range(len(windows[name]))
    )
    for name, variable in variables.items():
        if variable in taken:
            raise ValueError(
                f"Site {name!r} cannot be stored as {variable!r}, which names a dimension or "
                "another site. Rename it."
            )
        taken.add(variable)
    return variables
