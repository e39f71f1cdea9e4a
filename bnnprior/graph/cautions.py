"""What a fit's density has beside the priors' draws, and whether that is bounded."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpyro.distributions as dist

from bnnprior.graph.model import Graph, Site, fixed
from bnnprior.graph.nodes import Node, sources_behind
from bnnprior.priors.anatomy import class_of, half_overridden, parameters_of, unwrap
from bnnprior.priors.family import Family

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


NOTHING_OBSERVED = (
    "The model observes nothing with these arguments, so it has no posterior. Pass the training "
    "data, y included."
)


def why_unbounded(graph: Graph, likelihood: Mapping[str, dist.Distribution]) -> str:
    """Why the likelihood is not proved to be bounded in the weights; empty if it is."""
    for name, site in graph.sites.items():
        if site.improper and name not in likelihood:
            return f"the prior of {name!r} is masked or flat, so the fit did not use it"
    for name in graph.random_scales:
        return f"the density of {name!r} is raised to a learned power"
    for name in graph.factors.keys() & graph.sites.keys() - likelihood.keys():
        return f"the site {name!r} adds a term of its own to the density"
    doubts = (_doubt(name, law, name in graph.random_values) for name, law in likelihood.items())
    return next(filter(None, doubts), "")


def _doubt(name: str, outer: dist.Distribution, moves: bool) -> str:
    """`moves` says that the observed value depends on a latent site."""
    law = unwrap(outer)
    family = class_of(law)
    if Family.of(law).shifts:
        noise = [value for key, value in vars(law).items() if key != "loc"]
        return f"the noise of {name!r} is learned, so its density has no upper limit" * _varies(
            noise
        )
    if parts := _parts(law, moves):
        return next(filter(None, (_doubt(name, part, moves) for part in parts)), "")
    is_probability = family is not None and fixed(law).is_discrete
    if moves:
        return f"the value observed at {name!r} is latent, and its density may have no upper limit"
    if is_probability or not _varies(law):
        return ""
    return f"the {type(law).__name__} term {name!r} is not known to have an upper limit"


def _parts(law: Any, moves: bool) -> list[dist.Distribution]:
    """Laws such that this one's density is bounded if theirs are."""
    family = class_of(law)
    if family is dist.MixtureSameFamily:
        return [law.component_distribution]
    if family is dist.MixtureGeneral:
        return law.component_distributions
    has_fixed_jacobian = family in (dist.TransformedDistribution, dist.LogNormal) and not moves
    return [law.base_dist] if has_fixed_jacobian and not _varies(law.transforms) else []


def _varies(value: Any) -> bool:
    return any(node.is_random for node in parameters_of(value, Node))
