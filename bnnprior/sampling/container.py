"""One container for a posterior with its training data, on which all of ArviZ runs."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.model import Window
from bnnprior.graph.rewrites.cut import whole
from bnnprior.inference_data import labelled, provenance, with_provenance
from bnnprior.posterior.reading import Reading
from bnnprior.posterior.stored import StoredDraws
from bnnprior.sampling.densities import as_series
from bnnprior.sampling.fit import Allowance, FitGroups, latent_draws
from bnnprior.sampling.labelling import unit_groups
from bnnprior.sampling.posterior import GuideSampler, PosteriorSampler, StoredSampler

_DRAWN = " as drawn"  # a site may be among the units too, and cut there


def draw_with_fit(
    sampler: PosteriorSampler,
    windows: Mapping[str, Window],
    fit: ModelCall,
    allowance: Allowance,
    *,
    draws: int,
    rows: slice | None = None,
    predictive: bool = True,
    prior_predictive: bool = True,
    **options: Any,
) -> tuple[dict[str, xr.Dataset], dict[str, int]]:
    """As `draw_labelled`, with the groups of a fit as far as the `allowance` goes."""
    draws = sampler.draws or draws
    reading = sampler.reading if isinstance(sampler, StoredSampler) else None
    wanted: dict[str, Window] = {}
    if isinstance(sampler, GuideSampler):
        with allowance.optional("the latent sites, and all that is computed from them"):
            wanted = _guides_sites(sampler, draws, allowance)
    values = sampler.draw(windows := {**windows, **wanted}, draws=draws, **options)
    drawn = {key.removesuffix(_DRAWN): values.pop(key)[None] for key in wanted}
    latent = as_series(drawn, lambda steps: np.stack(steps, 2))
    groups, overflowed = unit_groups(sampler, windows, values, options["seed"], rows)
    if isinstance(sampler, GuideSampler) and latent:
        reading = Reading(StoredDraws(latent, True, constants=sampler.params), fit)
    if reading is None:
        return groups, overflowed
    at_fit = FitGroups(fit, reading, draws, allowance)
    groups |= at_fit.inferred(predictive, **options) | at_fit.observed()
    if isinstance(sampler, StoredSampler):
        groups |= _sample_stats(sampler)
        with allowance.optional("the latent sites"):
            found = latent_draws(sampler, at_fit.graph)
            allowance.take(sum(array.size for array in found.values()))
            latent = found
    groups["posterior"] = _with_latent(groups["posterior"], latent)
    if predictive and prior_predictive:
        groups |= at_fit.simulated(**options)
    if (x := fit.input) is not None:
        with allowance.optional("fit_x"):
            allowance.take(x.size)
            inputs = labelled({"fit_x": x}, lead=())
            groups["constant_data"] = groups.get("constant_data", xr.Dataset()).assign(inputs)
    return groups, overflowed


def _guides_sites(sampler: GuideSampler, draws: int, allowance: Allowance) -> dict[str, Window]:
    """Windows on the sites that it draws, other than its own, which start with "_"."""
    sites = {name: site for name, site in sampler.graph.latent.items() if name[0] != "_"}
    allowance.take(draws * sum(site.node.size for site in sites.values()))
    sampler.outputs |= {name + _DRAWN: site.node for name, site in sites.items()}
    return {name + _DRAWN: whole(site.node) for name, site in sites.items()}


def _sample_stats(sampler: StoredSampler) -> dict[str, xr.Dataset]:
    stats = {
        name: values[:, sampler.kept]
        for name, values in sampler.reading.stored.stats.items()
        if values.shape[:2] == (sampler.chains, sampler.length)
    }
    return {"sample_stats": labelled(stats)} if stats else {}


def _with_latent(units: xr.Dataset, latent: Mapping[str, np.ndarray]) -> xr.Dataset:
    """A site that was asked for among the units stays as it was asked for."""
    record, sites = provenance(units), {name.replace("/", "."): name for name in latent}
    added = {variable: site for variable, site in sites.items() if variable not in units}
    record["latent"] = [*sites]
    record["variables"] |= {name: {"site": site, "added": True} for name, site in added.items()}
    arrays = labelled({variable: latent[site] for variable, site in added.items()})
    return with_provenance(units.assign(arrays), record)
