"""`sample_units`: draws, labelled and with their provenance, in ArviZ's container."""

import math
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import xarray as xr

from bnnprior.arguments import site_names, whole_number
from bnnprior.draws.fit_groups import Allowance, draw_with_fit
from bnnprior.draws.labelling import draw_labelled
from bnnprior.draws.posterior.mismatch import stored_name
from bnnprior.draws.posterior.training import source_of
from bnnprior.draws.sampler import Sampler
from bnnprior.draws.source import Source
from bnnprior.graph.cautions import require_no_factor, warn, without_draws
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.model import Window
from bnnprior.graph.outcomes import outcomes_of
from bnnprior.inference_data import container, provenance, with_provenance

_DEFAULT_DRAWS = 10_000
_MOST_SIMULATED = 2**27  # values, or 1 GB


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
    Data have no effect on the prior's. A unit whose prior has a `numpyro.factor` in it is refused.

    Args:
        model: Any NumPyro model; `*args` and `model_kwargs` go to it.
        draws: 10,000 by default. Stored posterior draws are all used, or thinned to at most this
            many, keeping one of each chain.
        seed: An int or a JAX key.
        sites: The sites to keep, by default the deterministic ones or else the layers found in
            the graph. `"all"` gives both. Name a weight site to get it.
        posterior: An MCMC object, a dict of draws, a pair `(guide, params)`, an ArviZ container
            or a saved file. The units are computed from its weights, at the arguments given here.
            If those hold the training data, y included, the container also has the prior's
            draws, the latent sites, the densities and the predictions: all that ArviZ asks for.
        units: Keep only this many along each site's last axis.
        shortcut: Take the fast paths, which leave the law as it is.
        chunk_size: Draws computed at once on each device, by default a few MB of them.
        progress: Show a progress bar on stderr.
        predictive: Beside a prior's units, simulate each observed site into `prior_predictive`,
            whether or not its data are passed, and keep those in `observed_data`. By default it
            is done unless that would add over 1 GB, and more than the units take. Beside a
            posterior's, `True` lifts the limit of 0.5 GB on the groups of the fit.
    """
    draws = None if draws is None else whole_number("draws", draws)
    units = None if units is None else whole_number("units", units)
    call, names = ModelCall.of(model, args, model_kwargs), site_names(sites)
    source = source_of(posterior, call)
    sampler, training = (
        Sampler(call, source.graph(call), names, source, shortcut, draws),
        source.training,
    )
    if posterior is None:
        require_no_factor(sampler.graph, sampler.sites)
    doubts = source.examine(call, sampler.sites)
    options: dict[str, Any] = {"seed": seed, "chunk_size": chunk_size, "progress": progress}
    windows, draws = sampler.windows(units), sampler.draws or draws or _DEFAULT_DRAWS
    if training.fit:
        allowance = Allowance(math.inf) if predictive else Allowance()
        options |= {"draws": draws}
        groups, overflowed = draw_with_fit(
            sampler, windows, allowance, predictive=predictive is not False, **options
        )
        groups |= _prior_beside(
            groups["posterior"], source.prior, call, windows, shortcut, allowance, **options
        )
        record = provenance(groups["posterior"]) | {
            "is_fit": True,
            "notes": [*map(str, allowance.notes)],
        }
        groups["posterior"] = with_provenance(groups["posterior"], record)
        warn(allowance.notes)
    else:
        outcomes = outcomes_of(sampler.graph)[0] if posterior is None else []
        outcomes = [each for each in outcomes if not without_draws(sampler.graph, each.drawn)]
        if predictive is None:
            kept = sum(math.prod(map(len, window)) for window in windows.values())
            simulated = sum(each.drawn.size for each in outcomes)
            predictive = simulated <= max(kept, _MOST_SIMULATED / draws)
        groups, overflowed, _ = draw_labelled(
            sampler, windows, draws=draws, outcomes=outcomes if predictive else [], **options
        )
    warn([*doubts, training.doubt])
    x = sampler.call.input
    if (
        x is not None
        and not x.any()
        and not any(site.any() for site in groups[source.group].values())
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


def _prior_beside(
    posterior: xr.Dataset,
    prior: Source,
    call: ModelCall,
    windows: Mapping[str, Window],
    shortcut: bool,
    allowance: Allowance,
    **options: Any,
) -> dict[str, xr.Dataset]:
    """The prior's draws of the same sites."""
    with allowance.optional("the prior"):
        sampler = Sampler(call, graph := prior.graph(call), [*windows], prior, shortcut)
        latent = [s for s in graph.latent.values() if stored_name(s.name) in posterior]
        graph.require_proper(latent)
        require_no_factor(graph, [*sampler.sites, *latent])
        size = sum(math.prod(map(len, window)) for window in windows.values())
        allowance.take(options["draws"] * (size + sum(site.node.size for site in latent)))
        allowance.notes += prior.examine(call, sampler.sites)
        return {"prior": draw_labelled(sampler, windows, beside=latent, **options).groups["prior"]}
    return {}
