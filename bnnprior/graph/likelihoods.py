"""When the data cannot make a tail heavier than the prior's.

That is so if the likelihood is bounded. With a learned noise it need not be, but it is still a
density of the data. Averaged over data sets the posterior is the prior, so by Markov's inequality
and Borel and Cantelli's lemma P(unit > t | y) ≤ C(y) t² P(unit > t) for almost every y. The
exceptions that occur in practice, such as tied values, are looked for.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import numpyro.distributions as dist

from bnnprior.findings import Finding
from bnnprior.graph.model import Graph, fixed
from bnnprior.graph.nodes import Node, as_node
from bnnprior.priors.anatomy import class_of, parameters_of, unwrap
from bnnprior.priors.family import Family

IsTame = Callable[[Node], bool]  # whether the reciprocal of this scale has all moments
NOTHING_OBSERVED = (
    "The model observes nothing with these arguments, so it has no posterior. Pass the training "
    "data, y included."
)


def why_heavier(
    graph: Graph, likelihood: Mapping[str, dist.Distribution], is_tame: IsTame
) -> Finding | None:
    """Why the posterior is not proved to be as light as the prior, or None if it is."""
    for name, site in graph.sites.items():
        if site.improper and name not in likelihood:
            return Finding("heavier.unused_prior", name)
    for name in graph.random_scales:
        return Finding("heavier.learned_power", name)
    for name in graph.factors.keys() & graph.sites.keys() - likelihood.keys():
        return Finding("heavier.own_term", name)
    doubts = (_doubt(graph, name, law, is_tame) for name, law in likelihood.items())
    return next(filter(None, doubts), None)


def _doubt(graph: Graph, name: str, outer: dist.Distribution, is_tame: IsTame) -> Finding | None:
    law, moves = unwrap(outer), name in graph.random_values
    if Family.of(law).shifts:
        if not (noise := learned_noise(law)) or (noise == [scale_of(law)] and is_tame(noise[0])):
            return None
        why = Finding("untypical.latent") if moves else _why_untypical(graph, name, law)
        return Finding("heavier.learned_noise", name, data=why) if why else None
    if parts := _parts(law, moves):
        # What is typical of the data is not known for a part, so that has to be bounded.
        without_data = replace(graph, values=graph.random_values)
        doubts = (_doubt(without_data, name, part, is_tame) for part in parts)
        return next(filter(None, doubts), None)
    is_probability = class_of(law) is not None and fixed(law).is_discrete
    if moves:
        return Finding("heavier.latent_value", name)
    if is_probability or not random_nodes(law):
        return None
    return Finding("heavier.unlimited", name, law=type(law).__name__)


def _why_untypical(graph: Graph, name: str, law: Any) -> Finding | None:
    """Why these data may be among the few that the model can fit too well."""
    if name not in graph.values:
        return Finding("untypical.unseen")
    if graph.scales.get(name) is not None:
        return Finding("untypical.tempered")
    y = np.atleast_1d(as_node(graph.values[name]).constant)
    if not np.ptp(y):
        return Finding("untypical.equal")
    if any(unrepeated(node).size > 1 for node in learned_noise(law)) and not y.all():
        return Finding("untypical.zeros")
    ordered = np.sort(y.reshape(len(y), -1), 0)
    return Finding("untypical.ties") if np.any(ordered[1:] == ordered[:-1]) else None


def _parts(law: Any, moves: bool) -> list[dist.Distribution]:
    """Laws such that this one's density is bounded if theirs are."""
    family = class_of(law)
    if family is dist.MixtureSameFamily:
        return [law.component_distribution]
    if family is dist.MixtureGeneral:
        return law.component_distributions
    has_fixed_jacobian = family in (dist.TransformedDistribution, dist.LogNormal) and not moves
    return [law.base_dist] if has_fixed_jacobian and not random_nodes(law.transforms) else []


def random_nodes(value: Any) -> list[Node]:
    return [node for node in parameters_of(value, Node) if node.is_random]


def learned_noise(law: Any) -> list[Node]:
    """The random parameters of a law with a `loc`, other than that."""
    return random_nodes([value for key, value in vars(law).items() if key != "loc"])


def scale_of(law: Any) -> Node | None:
    return as_node(law.scale) if hasattr(law, "scale") else None


def unrepeated(node: Node) -> Node:
    """The first node before it that is no copy or rearrangement of all of another."""
    while node.is_random and (
        node.only_reshapes or (node.op == "slice" and node.size == node.inputs[0].size)
    ):
        node = node.inputs[0]
    return node
