"""A model's log likelihood, as arrays of terms that add up to it."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from bnnprior.graph.flatten import expression
from bnnprior.graph.law_nodes import of_law
from bnnprior.graph.model import Graph, fixed
from bnnprior.graph.nodes import Node, as_node
from bnnprior.graph.scans import without_steps
from bnnprior.priors.anatomy import masked_like, masks_of, unwrap


class NoEvidence(Exception):
    """The approximation does not apply. The message completes "There is no evidence, since"."""


def terms_of(graph: Graph) -> dict[str, list[Node]]:
    """By observed site or factor, those terms that depend on a latent site."""
    terms = defaultdict[str, list[Node]](list)
    for name, outer in graph.observed.items():
        law, weights = unwrap(outer), _weights(graph, name)
        if isinstance(law, dist.Unit):
            factor = as_node(law.log_factor)
            parts = [_weighted(part, weights) for part in _summands(factor, weights.size == 1)]
        else:
            parts = [_log_densities(name, law, as_node(graph.values[name]), weights)]
        terms[without_steps(name)] += [part for part in parts if part.is_random and part.size]
    return {name: parts for name, parts in terms.items() if parts}


def _weights(graph: Graph, name: str) -> np.ndarray:
    """The power that each density is raised to, which is 0 under a mask."""
    outer, scale = graph.observed[name], graph.scales.get(name)
    parts = [*map(as_node, [1.0 if scale is None else scale, *masks_of(outer)])]
    if any(part.is_random for part in parts):
        raise NoEvidence(f"the mask or the power of {name!r} is random")
    law = fixed(outer)
    with jax.enable_x64(True):
        masks = masks_of(masked_like(unwrap(law), law))
    within_events = (1,) * (law.event_dim - unwrap(law).event_dim)
    weights = parts[0].constant.reshape(parts[0].shape + within_events).astype(float)
    for mask in masks:
        weights = weights * np.asarray(mask)
    return weights


def _summands(total: Node, may_split: bool) -> Iterator[Node]:
    """A factor that its author has summed over the rows is taken apart again."""
    if may_split and total.op == "reduce_sum":
        yield from _summands(total.inputs[0], may_split)
    elif may_split and total.op == "add" and not total.shape:
        for operand in total.inputs:
            yield from _summands(operand, may_split)
    elif may_split and total.op == "neg":
        for part in _summands(total.inputs[0], may_split):
            yield expression(jnp.negative, part)
    else:
        yield total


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
