"""One container for a posterior with its training data, on which all of ArviZ runs."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import xarray as xr

from bnnprior.draws.fit_groups import Allowance, FitGroups, latent_draws
from bnnprior.draws.labelling import draw_labelled, with_latent
from bnnprior.draws.posterior.reading import Reading
from bnnprior.draws.posterior.stored import StoredDraws
from bnnprior.draws.source import GuideSampler, PosteriorSampler, StoredSampler
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.model import Site, Window
from bnnprior.inference_data import labelled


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
    draws, beside = sampler.draws or draws, list[Site]()
    if isinstance(sampler, GuideSampler):
        with allowance.optional("the latent sites, and all that is computed from them"):
            beside = _guides_sites(sampler, draws, allowance)
    groups, overflowed = draw_labelled(
        sampler, windows, draws=draws, rows=rows, beside=beside, **options
    )
    if isinstance(sampler, StoredSampler):
        reading = sampler.reading
    elif isinstance(sampler, GuideSampler) and beside:
        drawn = StoredDraws.of(groups["posterior"])
        reading = Reading(replace(drawn, constants=sampler.params), fit)
    else:
        return groups, overflowed
    at_fit = FitGroups(fit, reading, draws, allowance)
    groups |= at_fit.inferred(predictive, **options) | at_fit.observed()
    if isinstance(sampler, StoredSampler):
        groups |= _sample_stats(sampler)
        with allowance.optional("the latent sites"):
            latent = latent_draws(sampler, at_fit.graph)
            allowance.take(sum(array.size for array in latent.values()))
            groups["posterior"] = with_latent(groups["posterior"], latent)
    if predictive and prior_predictive:
        groups |= at_fit.simulated(**options)
    if (x := fit.input) is not None:
        with allowance.optional("fit_x"):
            allowance.take(x.size)
            inputs = labelled({"fit_x": x}, lead=())
            groups["constant_data"] = groups.get("constant_data", xr.Dataset()).assign(inputs)
    return groups, overflowed


def _guides_sites(sampler: GuideSampler, draws: int, allowance: Allowance) -> list[Site]:
    """The sites that the guide draws, other than its own, which start with "_"."""
    sites = [site for name, site in sampler.graph.latent.items() if not name.startswith("_")]
    allowance.take(draws * sum(site.node.size for site in sites))
    return sites


def _sample_stats(sampler: StoredSampler) -> dict[str, xr.Dataset]:
    stats = {
        name: values[:, sampler.kept]
        for name, values in sampler.reading.stored.stats.items()
        if values.shape[:2] == (sampler.chains, sampler.length)
    }
    return {"sample_stats": labelled(stats)} if stats else {}
