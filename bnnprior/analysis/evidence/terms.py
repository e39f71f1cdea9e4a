"""A model's log likelihood, as arrays of terms that add up to it."""

from collections import defaultdict
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from bnnprior.graph.factors import summands
from bnnprior.graph.flatten import expression
from bnnprior.graph.law_nodes import of_law
from bnnprior.graph.model import Graph
from bnnprior.graph.nodes import Node, as_node
from bnnprior.graph.scans import without_steps
from bnnprior.priors.anatomy import masks_with_events, unwrap


class NoEvidence(Exception):
    """The approximation does not apply. The message completes "There is no evidence, since"."""


def terms_of(graph: Graph) -> dict[str, list[Node]]:
    """The log density's terms that depend on a latent site, by observed site or factor."""
    terms = defaultdict[str, list[Node]](list)
    for name, outer in graph.observed.items():
        law, weights = unwrap(outer), _weights(graph, name)
        if isinstance(law, dist.Unit):
            factor = as_node(law.log_factor)
            parts = [_weighted(part, weights) for part in summands(factor, weights.size == 1)]
        else:
            parts = [_log_densities(name, law, as_node(graph.values[name]), weights)]
        terms[without_steps(name)] += [part for part in parts if part.is_random and part.size]
    return {name: parts for name, parts in terms.items() if parts}


def _weights(graph: Graph, name: str) -> np.ndarray:
    """The power that each density is raised to, which is 0 under a mask.

    A temperature that the priors have too is left out, as it is of all the prior's figures.
    """
    outer, own = graph.observed[name], graph.scales.get(name)
    common = next((graph.scales.get(site) for site in graph.latent), None)
    parts = [(1.0 if own is None else own, outer.event_dim), *masks_with_events(outer)]
    weights = np.ones(()) / (common if isinstance(common, float) else 1)
    for part, events in parts:
        if (part := as_node(part)).is_random:
            raise NoEvidence(f"the mask or the power of {name!r} is random")
        within = (1,) * (events - unwrap(outer).event_dim)
        weights = weights * part.constant.reshape(part.shape + within)
    return weights


def _weighted(term: Node, weights: np.ndarray) -> Node:
    return expression(lambda term: jnp.where(weights > 0, weights * term, 0.0), term)


def _log_densities(name: str, law: Any, data: Node, weights: np.ndarray) -> Node:
    if data.is_random:
        raise NoEvidence(f"the data of {name!r} differ from draw to draw")
    value, events = data.constant, law.event_dim
    batch = np.broadcast_shapes(law.batch_shape, value.shape[: value.ndim - events], weights.shape)
    value = np.broadcast_to(value, batch + value.shape[value.ndim - events :])
    known = (weights > 0) & ~np.isnan(value).any(tuple(range(-events, 0)))
    if not known.any():
        return as_node(0.0)
    # A hidden value may be impossible, and its NaN would pass through the gradient of a choice.
    value = np.where(known.reshape(batch + (1,) * events), value, value[known][0])

    def log_density(law: Any, _: jax.Array, value: jax.Array, weights: jax.Array) -> jax.Array:
        return jnp.where(weights > 0, weights * law.log_prob(value), 0.0)

    return of_law(law, batch, log_density, value, weights * known)
