"""What a fit's density has beside the priors' draws, and whether that is bounded."""

import warnings
from collections.abc import Iterable, Mapping

from bnnprior.graph.model import Graph, Site
from bnnprior.graph.nodes import sources_behind
from bnnprior.priors.anatomy import half_overridden, unwrap

Cautions = dict[str, frozenset[str]]  # each with the latent sites that it is about


def cautions_of(graph: Graph) -> Cautions:
    cautions = {
        f"The factor {name!r} depends on the weights and is left out: the results describe the "
        "prior without it. That is right for a likelihood. If it is a part of the prior, write it "
        "into the weights' distribution.": sources
        for name, sources in graph.factors.items()
    }
    for name, site in graph.sites.items():
        if replaced := half_overridden(prior := unwrap(site.distribution)):
            cautions[
                f"{type(prior).__name__} replaces its parent's {replaced} alone, so the draws of "
                f"{name!r} need not follow the density that a fit uses. Define both sample and "
                "log_prob."
            ] = frozenset([name])
    return cautions


def about(sites: Iterable[Site], cautions: Mapping[str, frozenset[str]]) -> list[str]:
    behind = sources_behind(site.node for site in sites)
    return [text for text, sources in cautions.items() if sources & behind]


def warn(messages: Iterable[str], stacklevel: int = 2) -> None:
    for message in messages:
        warnings.warn(message, RuntimeWarning, stacklevel=stacklevel + 1)
