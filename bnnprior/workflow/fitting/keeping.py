"""A report's container may leave out what is large. That of a fit must hold the fit."""

from typing import Any

import jax
import numpy as np
import xarray as xr

from bnnprior.draws.densities import as_series
from bnnprior.draws.labelling import with_latent
from bnnprior.draws.posterior.guides import GuideSource
from bnnprior.draws.posterior.reading import StoredSource
from bnnprior.draws.sampler import Sampler
from bnnprior.draws.source import Source
from bnnprior.findings import Finding
from bnnprior.inference_data import (
    OF_A_REPORT,
    get_group,
    labelled,
    provenance,
    storable_name,
    with_group,
    with_provenance,
)

_VALUES_OF_A_GUIDE, _FEWEST_DRAWS, _MOST_DRAWS = 2**25, 8, 1000


def with_the_fit(idata: Any, source: Source, seed: Any) -> tuple[Any, list[Finding]]:
    """The container with all latent sites and trained parameters; and notes on what it lacks."""
    group, notes = get_group(idata, "posterior"), list[Finding]()
    if isinstance(source, StoredSource):
        group = with_latent(group, source.stored.arrays)
    elif isinstance(source, GuideSource):
        if "latent" not in provenance(group):
            group = _few_draws(group, source, seed)
            notes.append(Finding("fit.few_kept", draws=group.sizes["draw"]))
        trees = [name for name, value in source.params.items() if not isinstance(value, jax.Array)]
        arrays = {
            storable_name(n): np.asarray(v) for n, v in source.params.items() if n not in trees
        }
        group = group.assign(labelled(arrays, lead=()))
        if trees := [name for name in trees if jax.tree.leaves(source.params[name])]:
            notes.append(Finding("fit.trees_not_kept", sites=trees))
    marked = with_provenance(group, provenance(group) | {"is_fit": OF_A_REPORT})
    return with_group(idata, "posterior", marked), notes


def _few_draws(units: xr.Dataset, source: GuideSource, seed: Any) -> xr.Dataset:
    """As many draws of the latent sites as there is room for, in the place of the units'."""
    call = source.training.fit
    assert call is not None
    prior = source.prior.graph(call)
    draws = int(np.clip(_VALUES_OF_A_GUIDE // prior.latent_values, _FEWEST_DRAWS, _MOST_DRAWS))
    sampler = Sampler(call, source.graph(call), [*prior.latent], source)
    values = sampler.draw(sampler.windows(), draws=draws, seed=seed, progress=False)
    series = as_series({n: each[None] for n, each in values.items()}, lambda s: np.stack(s, 2))
    record = provenance(units) | {"draws": draws, "variables": {}}
    return with_latent(with_provenance(xr.Dataset(), record), series)
