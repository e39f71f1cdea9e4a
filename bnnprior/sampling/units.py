"""`sample_units`: draws, labelled and with their provenance, in ArviZ's container."""

import math
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib.metadata import version
from typing import Any

import numpy as np
import xarray as xr

from bnnprior.arguments import site_names, whole_number
from bnnprior.devices import usable_devices
from bnnprior.graph.cautions import about, warn
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.keys import seed_entropy
from bnnprior.graph.model import Window
from bnnprior.graph.outcomes import Outcome, outcomes_of
from bnnprior.graph.rewrites.cut import whole
from bnnprior.graph.trace import trace_model
from bnnprior.inference_data import container, with_provenance
from bnnprior.posterior.guides import is_guide
from bnnprior.posterior.reading import Reading
from bnnprior.posterior.stored import StoredDraws
from bnnprior.sampling.posterior import GuideSampler, StoredSampler
from bnnprior.sampling.sampler import Sampler

_DEFAULT_DRAWS = 10_000
_MOST_SIMULATED = 2**27  # values, or 1 GB
_SHORTCUTS = ("gaussian", "lookup", "mixture", "sum", "unkept")
_REWRITES = ["fast_generator", *(f"{kind}_shortcut" for kind in _SHORTCUTS)]


def sample_units(
    model: Callable[..., Any],
    *args: Any,
    draws: int | None = None,
    seed: Any = 0,
    sites: str | Iterable[str] | None = None,
    posterior: Any = None,
    units: int | None = None,
    shortcut: bool = True,
    chunk_size: int | None = None,
    progress: bool = True,
    model_kwargs: Mapping[str, Any] | None = None,
    predictive: bool | None = None,
) -> Any:
    """Draw a model's units from its prior or a posterior, in float64, into ArviZ's container.

    They are in the group `prior` or `posterior`, with dims `(chain, draw, {site}_dim_0, ...)`.
    Observed sites and factors have no effect on them; a warning names each factor on the weights.

    Args:
        model: Any NumPyro model; `*args` and `model_kwargs` go to it.
        draws: 10,000 by default. Stored posterior draws are all used, or thinned to at most this
            many, keeping one of each chain.
        seed: An int or a JAX key.
        sites: The sites to keep, by default the deterministic ones or else the layers found in
            the graph. `"all"` gives both. Name a weight site to get it.
        posterior: An MCMC object, a dict of draws, a pair `(guide, params)`, an ArviZ container
            or a saved file. The units are computed from its weights, at the arguments given here.
        units: Keep only this many along each site's last axis.
        shortcut: Take the fast paths, which leave the law as it is.
        chunk_size: Draws computed at once on each device, by default a few MB of them.
        progress: Show a progress bar on stderr.
        predictive: Beside a prior's units, simulate each observed site into `prior_predictive`,
            whether or not its data are passed, and keep those in `observed_data`. By default it
            is done unless that would add over 1 GB, and more than the units take.
    """
    draws = None if draws is None else whole_number("draws", draws)
    units = None if units is None else whole_number("units", units)
    call, names = ModelCall.of(model, args, model_kwargs), site_names(sites)
    if posterior is None:
        sampler = Sampler(call, trace_model(call), names, shortcut)
    elif is_guide(posterior):
        sampler = GuideSampler(call, names, posterior, shortcut=shortcut)
    else:
        reading = Reading(StoredDraws.of(posterior), call)
        sampler = StoredSampler(call, trace_model(reading.of(call)), names, reading, draws)
    options = {"seed": seed, "chunk_size": chunk_size, "progress": progress}
    windows, draws = sampler.windows(units), draws or _DEFAULT_DRAWS
    outcomes = outcomes_of(sampler.graph)[0] if posterior is None else []
    if predictive is None:
        kept = sum(math.prod(map(len, window)) for window in windows.values())
        predictive = sum(each.drawn.size for each in outcomes) <= max(kept, _MOST_SIMULATED / draws)
    groups, overflowed = draw_labelled(
        sampler, windows, draws=draws, outcomes=outcomes if predictive else [], **options
    )
    warn(filter(None, [sampler.note, *about(sampler.sites, sampler.cautions)]))
    x = sampler.call.input
    if (
        x is not None
        and not x.any()
        and not any(site.any() for site in groups[sampler.group].values())
    ):
        warnings.warn("The input is all zeros, and so is every unit.", RuntimeWarning, stacklevel=2)
    if overflowed:
        listed = ", ".join(f"{count:,} in {name!r}" for name, count in overflowed.items())
        warnings.warn(
            f"Some units overflowed to infinity or NaN, and are kept as such: {listed}. "
            "Scale the weights or the input down.",
            RuntimeWarning,
            stacklevel=2,
        )
    return container(groups)


def draw_labelled(
    sampler: Sampler,
    windows: Mapping[str, Window],
    *,
    draws: int,
    seed: Any,
    rows: slice | None = None,
    outcomes: Sequence[Outcome] = (),
    **options: Any,
) -> tuple[dict[str, xr.Dataset], dict[str, int]]:
    """A container's groups, and how many values are not finite in each site that has any.

    Args:
        rows: Those of the input that are kept with the draws, by default all.
    """
    variables, draws = _variable_names(windows), sampler.draws or draws
    simulated = {f"{each.name} simulated": each for each in outcomes}
    sampler.outputs |= {key: each.drawn_beside(sampler.sites) for key, each in simulated.items()}
    windows = {**windows, **{key: whole(sampler.outputs[key]) for key in simulated}}
    values = sampler.draw(windows, draws=draws, seed=seed, **options)
    predicted = predictive_groups((each, values.pop(key), None) for key, each in simulated.items())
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
        "model": sampler.call.name,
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
    groups = {sampler.group: with_provenance(dataset, record), **predicted}
    if sampler.diverging is not None:
        groups["sample_stats"] = xr.Dataset({"diverging": ([*coords], sampler.diverging)}, coords)
    if (x := sampler.call.input) is not None:
        x = x if rows is None else x[rows]
        groups["constant_data"] = xr.Dataset({"x": ([f"x_dim_{i}" for i in range(x.ndim)], x)})
    return groups, {name: count for name, count in overflowed.items() if count}


def predictive_groups(
    simulated: Iterable[tuple[Outcome, np.ndarray, tuple[int, np.ndarray] | None]],
) -> dict[str, xr.Dataset]:
    """From each outcome, its draws and, if those are of some rows only, their axis and numbers."""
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
    variables = {name: name.replace("/", ".") for name in windows}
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
