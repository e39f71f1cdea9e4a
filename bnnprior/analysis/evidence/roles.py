"""The part that each latent site plays in the approximation."""

from collections.abc import Collection, Container, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from bnnprior.analysis.evidence.terms import NoEvidence, terms_of
from bnnprior.analysis.survey.subject import Subject
from bnnprior.graph.likelihoods import random_nodes
from bnnprior.graph.model import Graph, Site
from bnnprior.graph.nodes import KEY, Node, ancestors, sources_behind
from bnnprior.graph.predictors import is_intercept, jointly_affine, predictors_of
from bnnprior.graph.rewrites.knobs import can_rescale
from bnnprior.priors.anatomy import class_of, unwrap
from bnnprior.priors.family import Family
from bnnprior.priors.known_tails import tail_of
from bnnprior.priors.limits import support_bounds

_MOST_GLOBAL_VALUES = 32


@dataclass(frozen=True)
class Roles:
    """Any latent site that is not named here is drawn from its prior.

    Attributes:
        terms: By observed site, the arrays that add up to its log likelihood.
        predictors: What they read of the network.
        linear: The sites in which the predictors are affine, and that are integrated exactly.
        intercepts: Those of them that move all rows alike.
        globals: Small sites that all rows share, such as a noise or a learned scale. They are
            integrated by Laplace's method.
        of_likelihood: Those of them that the terms read themselves.
        scaled: The sites whose priors set a scale, and can be stretched.
    """

    terms: dict[str, list[Node]]
    predictors: list[Node]
    linear: list[str]
    intercepts: list[str]
    globals: list[str]
    of_likelihood: list[str]
    scaled: list[str]


def _of_layers(subject: Subject) -> list[str]:
    """The weights, from the last layer to the first, and then the biases."""
    layers = [each.layer for each in subject.units.values() if each.layer]
    biases = [at.bias_site for at in layers if at.bias_site]
    return [at.weight_site for at in reversed(layers)] + biases


def _weights_in(subject: Subject) -> list[str]:
    """All sites that may be weights: the layers' own, and then the others by falling size."""
    largest_first = sorted(subject.graph.latent.values(), key=lambda site: -site.node.size)
    signed = [site.name for site in largest_first if _is_signed(site)]
    return [*dict.fromkeys(_of_layers(subject) + signed)]


def roles_in(subject: Subject, kept: Container[str] = ()) -> Roles:
    graph, rows = subject.graph, subject.rows
    of_layers, weights = _of_layers(subject), _weights_in(subject)
    terms = _likelihood_terms(graph, weights, rows)
    nodes = [node for parts in terms.values() for node in parts]
    for reason in filter(None, map(subject.misdrawn, nodes)):
        raise NoEvidence(str(reason))
    predictors = predictors_of(nodes, weights, rows)
    of_terms = ancestors(nodes, stop=set(predictors))
    for node in of_terms:
        if node.is_random and node.dtype == float and not node.has_gradient:
            raise NoEvidence(f"the likelihood has a {node.op}, whose derivative is not known")
    read = _samples(of_terms)
    used = [site for name, site in graph.latent.items() if name in sources_behind(nodes)]
    parents = _samples(ancestors(node for site in used for node in site.parameters))
    for site in used:
        if site.improper:
            raise NoEvidence(f"the prior of {site.name!r} is improper")

    in_network = _samples(ancestors(predictors))
    free = [name for name in weights if name in in_network - parents - read]
    linear = jointly_affine(
        predictors, [name for name in free if _is_integrable(graph.sites[name])]
    )
    features = {at.fan_in for at in subject.first_layers.values()}
    shared = [
        site.name
        for site in used
        if site.name not in (*linear, *of_layers) and _is_continuous(site)
        if site.node.size == 1 or (site.node.size in features and site.name not in weights)
    ]
    integrated = _globals(graph, used, read, shared, of_layers)
    for site in used:
        if site.name not in integrated and _lacks_variance(site):
            raise NoEvidence(f"the prior of {site.name!r} is a power law without a variance")

    scaled = [
        site.name
        for site in used
        if site.name not in parents and (site.name in read or site.name not in integrated)
        if _is_continuous(site) and can_rescale(site) and not _is_a_share(site)
        if site.name not in kept
    ]
    intercepts = [
        name for name in linear if name in scaled and is_intercept(predictors, name, rows)
    ]
    of_likelihood = [name for name in integrated if name in read]
    return Roles(terms, predictors, linear, intercepts, integrated, of_likelihood, scaled)


def has_data(subject: Subject) -> bool:
    """Whether the model was given a y, at an observed site or in a factor."""
    graph = subject.graph
    laws = (law for name, law in graph.observed.items() if name not in graph.prior_factors)
    is_observed = any(sources_behind(random_nodes(law)) - {KEY} for law in laws)
    return is_observed or len(graph.factors) > len(graph.prior_factors)


def _likelihood_terms(graph: Graph, weights: Collection[str], rows: int) -> dict[str, list[Node]]:
    """The terms that read the network. One that measures only a noise is no part of its data."""
    for name in graph.prior_factors:
        raise NoEvidence(f"the factor {name!r} is a part of the prior, which its draws lack")
    for name, law in graph.observed.items():
        if rows > 1 and unwrap(law).event_shape[-1:] == (rows,) and not unwrap(law).batch_shape:
            raise NoEvidence(f"the likelihood of {name!r} does not factor over the rows")
    terms = terms_of(graph)
    predictors = {name: predictors_of(parts, weights, rows) for name, parts in terms.items()}
    kept = {name: parts for name, parts in terms.items() if predictors[name]}
    if not kept:
        raise NoEvidence("no likelihood reads values of the network row by row")
    of_network = sources_behind(node for nodes in predictors.values() for node in nodes) - {KEY}
    for name, parts in terms.items():
        if name not in kept and of_network & sources_behind(parts):
            raise NoEvidence(f"{name!r} reads the network at other rows than {min(kept)!r} does")
    return kept


def _globals(
    graph: Graph,
    used: Sequence[Site],
    read: Collection[str],
    shared: Iterable[str],
    of_layers: Collection[str],
) -> list[str]:
    """The sites that the likelihood reads, their parents, and others that can be held fixed."""
    needed = sources_behind(graph.sites[name].node for name in read) - {KEY}
    for name in sorted(needed):
        if name in of_layers or not _is_continuous(graph.sites[name]):
            raise NoEvidence(
                f"the likelihood reads {name!r} other than through a value for each row"
            )
    if _size(graph, needed) > _MOST_GLOBAL_VALUES:
        raise NoEvidence(f"the likelihood has over {_MOST_GLOBAL_VALUES} latent values of its own")
    chosen = set(needed)
    for name in shared:
        if _size(graph, {*chosen, name}) <= _MOST_GLOBAL_VALUES:
            chosen.add(name)
    parents = {site.name: _samples(ancestors(site.parameters)) for site in used}
    rigid = {site.name for site in used if not _follows_its_parameters(site)}
    # A site that is drawn cannot follow a value that is held, unless it is only scaled and moved.
    while lost := {name for name in chosen if parents[name] - chosen} | {
        parent for name in rigid - chosen for parent in parents[name] & chosen
    }:
        chosen -= lost
    if needed - chosen:
        raise NoEvidence(
            f"{min(needed - chosen)!r} shapes both the likelihood and the weights' prior"
        )
    return [site.name for site in used if site.name in chosen]


def _size(graph: Graph, names: Iterable[str]) -> int:
    return sum(graph.sites[name].node.size for name in names)


def _samples(nodes: Iterable[Node]) -> set[str]:
    return {node.params["site"] for node in nodes if node.op == "sample"}


def _is_continuous(site: Site) -> bool:
    return site.node.dtype.kind == "f" and not site.fixed_distribution().is_discrete


def _is_signed(site: Site) -> bool:
    """Whether it may be a weight: a real number of either sign, under no order or other rule."""
    return (
        _is_continuous(site)
        and can_be_negative(site)
        and (not unwrap(site.distribution).event_dim or can_rescale(site))
    )


def can_be_negative(site: Site) -> bool:
    return bool(np.any(support_bounds(site.fixed_distribution())[0] < 0))


def _is_a_share(site: Site) -> bool:
    """Whether it is positive and bounded, as a probability is. Stretching could break its bound."""
    low, high = support_bounds(site.fixed_distribution())
    return bool(np.all(low >= 0) and np.any(high < np.inf))


def _follows_its_parameters(site: Site) -> bool:
    """Whether it is arithmetic on its random parameters and on values of a fixed law."""
    if not site.has_random_parameters:
        return True
    law = unwrap(site.distribution)
    family = Family.of(law)
    shapes = (getattr(law, name) for name in family.shapes)
    has_fixed_shape = not any(isinstance(each, Node) and each.is_random for each in shapes)
    is_placed = (family.is_location_scale and not law.event_dim) or bool(family.from_normals)
    return site.stream is not None and has_fixed_shape and is_placed


def _is_integrable(site: Site) -> bool:
    law = unwrap(site.fixed_distribution())
    if not _follows_its_parameters(site) or class_of(law) is None:
        return False
    with suppress(NotImplementedError):
        return bool(Family.of(law).from_normals) or (not law.event_dim and law.variance is not None)
    return False


def _lacks_variance(site: Site) -> bool:
    law = unwrap(site.fixed_distribution())
    if not _is_continuous(site) or (tail := tail_of(law)).beta != 0:
        return False
    return tail.tail_index <= 2 if tail.tail_index else "power" in tail.reason
