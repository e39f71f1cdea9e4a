"""Theory and probe for stored draws. Both read the prior and the likelihood, and not the draws."""

from collections.abc import Mapping
from typing import Any

from bnnprior.draws.posterior.reading import StoredSource
from bnnprior.findings import Finding
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.model import Graph, Target
from bnnprior.priors.tail import Tail
from bnnprior.tails.measurement import CannotProbe, TailProbe
from bnnprior.tails.probe import generator
from bnnprior.tails.probe_after_data import probe_posterior
from bnnprior.tails.theory_after_data import AfterData, unknown_after_data

_NO_DATA = "The probe needs the training data. Pass y too, or fit_args or --fit-data."


def tails_after_data(
    source: StoredSource, call: ModelCall, graph: Graph, tails: Mapping[str, Tail]
) -> dict[str, Tail]:
    """The posterior's tails, from those of the same sites of the call's `graph` under the prior."""
    fit, other_model = source.training.fit, source.training.other_model
    fitted = source.trained_prior.graph(fit) if fit else graph
    likelihood = fitted.observed
    if fit is None:  # the likelihood is then the latent sites that the draws lack
        latent = fitted.latent.items()
        likelihood = likelihood | {n: s.distribution for n, s in latent if n not in source.stored}
    if other_model or not likelihood:
        doubt = other_model or Finding("heavier.no_likelihood")
        return dict.fromkeys(tails, unknown_after_data(doubt))
    after = AfterData(fitted, likelihood)
    after.has_data &= fit is not None
    own = graph if fit is call and after.has_data else None
    return {site.name: after.tail(site, tails[site.name], own) for site in graph.select([*tails])}


def probe_after_data(
    source: StoredSource, target: Target, of_prior: TailProbe, seed: Any, effort: float
) -> TailProbe:
    fit, other_model = source.training.fit, source.training.other_model
    if fit is None:
        return TailProbe.unresolved(_NO_DATA)
    if other_model:
        return TailProbe.unresolved(f"The probe needs the fit's model, but {other_model}.")
    try:
        fitted = source.trained_prior.graph(fit)
        return probe_posterior(target, fitted, generator(seed), effort, lambda: of_prior)
    except CannotProbe as error:
        return TailProbe.unresolved(str(error))
