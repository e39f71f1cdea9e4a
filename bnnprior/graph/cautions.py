"""What a fit's density has beside the priors' draws, and whether that is bounded."""

import warnings
from collections.abc import Iterable, Mapping

from bnnprior.graph.model import Graph, Site
from bnnprior.graph.nodes import Node, sources_behind
from bnnprior.graph.scans import without_steps
from bnnprior.priors.anatomy import half_overridden, unwrap

Cautions = dict[str, frozenset[str]]  # each with the latent sites that it is about


def notes_on_factors(graph: Graph) -> list[str]:
    """How each factor was read, and how to overrule that."""
    notes = {}
    for name in graph.factors:
        role, effect, other = "a likelihood", "so the prior's figures leave it out", "prior"
        if name in graph.prior_factors:
            role, other = "a part of the prior", "likelihood"
            effect = "which draws cannot follow, so what depends on it has no figure"
        shown = without_steps(name)
        notes[shown] = f"The factor {shown!r} is read as {role}, {effect}."
        if name not in graph.roles:
            way_out = f'bp.with_factor_roles(model, {{{shown!r}: "{other}"}})'
            notes[shown] += f" If that is wrong, check {way_out}."
    return list(notes.values())


def without_draws(graph: Graph, node: Node) -> str | None:
    """Why the prior's draws say nothing of this node, if a factor of the prior reaches it."""
    name = next((name for name, read in graph.prior_factors.items() if read & node.sources), None)
    return name and f"the factor {name!r} is a part of its prior, and no draw follows that"


def require_no_factor(graph: Graph, sites: Iterable[Site]) -> None:
    for site in sites:
        if reason := without_draws(graph, site.node):
            raise ValueError(
                f"Site {site.name!r} has no draws of its prior: {reason}. Write the factor into "
                "the weights' distribution, or run NUTS without y and pass that as posterior. If "
                "it is a likelihood, say so with bp.with_factor_roles."
            )


def cautions_of(graph: Graph) -> Cautions:
    cautions = {}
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
