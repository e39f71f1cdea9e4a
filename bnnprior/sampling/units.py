"""`sample_units`: draws, labelled and with their provenance, in ArviZ's container."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from importlib.metadata import version
from typing import Any

import numpy as np
import xarray as xr

from bnnprior.arguments import whole_number
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.keys import seed_entropy
from bnnprior.inference_data import container, with_provenance
from bnnprior.sampling.sampler import Sampler, Window


def sample_units(
    model: Callable[..., Any],
    *args: Any,
    draws: int = 10_000,
    seed: Any = 0,
    sites: str | Iterable[str] | None = None,
    units: int | None = None,
    shortcut: bool = True,
    chunk_size: int | None = None,
    progress: bool = True,
    model_kwargs: Mapping[str, Any] | None = None,
) -> Any:
    """Draw a model's units from its prior, in float64, into ArviZ's container.

    They are in the group `prior`, with dims `(chain, draw, {site}_dim_0, ...)`. Observed sites and
    factors have no effect on them.

    Args:
        model: Any NumPyro model; `*args` and `model_kwargs` go to it.
        seed: An int or a JAX key.
        sites: The sites to keep, by default the deterministic ones or else the layers found in
            the graph. Name a weight site to get it.
        units: Keep only this many along each site's last axis.
        shortcut: Draw Gaussian `dense` layers without their weights. The law is the same.
        chunk_size: Draws computed at once, by default a few MB of them.
        progress: Show a progress bar on stderr.
    """
    draws = whole_number("draws", draws)
    units = None if units is None else whole_number("units", units)
    sampler = Sampler(ModelCall.of(model, args, model_kwargs), sites, shortcut)
    windows = sampler.windows(units)
    idata, overflowed = draw_labelled(
        sampler, windows, draws=draws, seed=seed, chunk_size=chunk_size, progress=progress
    )
    x = sampler.call.input
    if x is not None and not x.any() and not any(site.any() for site in idata["prior"].values()):
        warnings.warn("The input is all zeros, and so is every unit.", RuntimeWarning, stacklevel=2)
    if overflowed:
        listed = ", ".join(f"{count:,} in {name!r}" for name, count in overflowed.items())
        warnings.warn(
            f"Some units overflowed to infinity or NaN, and are kept as such: {listed}. "
            "Scale the weights or the input down.",
            RuntimeWarning,
            stacklevel=2,
        )
    return idata


def draw_labelled(
    sampler: Sampler, windows: Mapping[str, Window], *, draws: int, seed: Any, **options: Any
) -> tuple[Any, dict[str, int]]:
    """The container, and how many values are not finite in each site that has any."""
    variables = _variable_names(windows)
    values = sampler.draw(windows, draws=draws, seed=seed, **options)
    overflowed = {
        name: int(array.size - np.isfinite(array).sum()) for name, array in values.items()
    }
    prior = xr.Dataset(coords={"chain": [0], "draw": np.arange(draws)})
    for name, variable in variables.items():
        axes = {f"{variable}_dim_{i}": np.array(kept) for i, kept in enumerate(windows[name])}
        prior[variable] = xr.Variable(("chain", "draw", *axes), values[name][None])
        prior = prior.assign_coords(axes)
    shapes = {site.name: site.node.shape for site in sampler.sites}
    record = {
        "model": sampler.call.name,
        "draws": draws,
        "seed": seed_entropy(seed),
        "gaussian_shortcut": sampler.shrunk_weights,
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
    groups = {"prior": with_provenance(prior, record)}
    if (x := sampler.call.input) is not None:
        groups["constant_data"] = xr.Dataset({"x": ([f"x_dim_{i}" for i in range(x.ndim)], x)})
    return container(groups), {name: count for name, count in overflowed.items() if count}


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
