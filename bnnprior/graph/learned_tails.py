"""Priors whose tail parameter β is itself latent."""

from typing import Any

import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import transforms

from bnnprior.graph.model import Graph, Site
from bnnprior.graph.nodes import KEY, Node, evaluate, latent_behind
from bnnprior.precision import float64
from bnnprior.priors.anatomy import class_of, unwrap
from bnnprior.priors.family import Family
from bnnprior.priors.limits import steps_of, support_bounds

_NEXT_TO_AN_END, _FAR = 1e-12, 30.0
_WITH_GAPS = (
    None,
    dist.Delta,
    dist.FoldedDistribution,
    dist.MixtureGeneral,
    dist.MixtureSameFamily,
)
_KEEP_ENDS = (transforms.AffineTransform, transforms.ExpTransform, transforms.SigmoidTransform)


def learned_beta(prior: Any) -> Node | None:
    """The prior's β, if that is one of its parameters and is random."""
    law = unwrap(prior)
    name = Family.of(law).beta
    beta = getattr(law, name) if name else None
    return beta if isinstance(beta, Node) and beta.is_random else None


def where_heaviest(graph: Graph, beta: Node) -> tuple[float, dict[Node, np.ndarray]] | None:
    """A low β that every element reaches, and the latent values that give it.

    Each site is tried at the ends and the middle of its support, and has mass near all three.
    None if that is not known of one.
    """
    sites = [graph.sites[name] for name in latent_behind([beta])]
    if KEY in beta.sources or not all(map(_fills_its_support, sites)):
        return None

    def at(values: dict[Node, np.ndarray]) -> float:
        with float64():
            largest = float(np.max(evaluate([beta], given=values)[0]))
        return largest if largest > 0 else np.inf  # no valid prior, so no evidence

    points = {site.node: _points_of(site) for site in sites}
    best = {node: middle for node, (middle, *_) in points.items()}
    for node, tried in points.items():
        best = min((best | {node: point} for point in tried), key=at)
    return at(best), best


def _fills_its_support(site: Site) -> bool:
    if site.has_random_parameters or site.improper:
        return False
    law = unwrap(site.fixed_distribution())
    while class_of(law) is dist.TransformedDistribution:
        if any(class_of(step) not in _KEEP_ENDS for step in steps_of(law)):
            return False
        law = unwrap(law.base_dist)
    return not (class_of(law) in _WITH_GAPS or law.is_discrete or law.event_dim)


def _points_of(site: Site) -> list[np.ndarray]:
    low, high = support_bounds(site.fixed_distribution())
    start = np.where(np.isinf(low), np.minimum(high, 0) - _FAR, low)
    stop = np.where(np.isinf(high), np.maximum(low, 0) + _FAR, high)
    shares = (0.5 + _NEXT_TO_AN_END, _NEXT_TO_AN_END, 1 - _NEXT_TO_AN_END)
    return [np.broadcast_to(start + share * (stop - start), site.node.shape) for share in shares]
