"""A model's log densities, as nodes that a sampler can evaluate at a posterior's draws."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from bnnprior.graph.axes import row_axis
from bnnprior.graph.factors import summands
from bnnprior.graph.flatten import expression
from bnnprior.graph.likelihoods import random_nodes
from bnnprior.graph.model import Graph
from bnnprior.graph.nodes import Node, as_node, opaque
from bnnprior.graph.scans import without_steps
from bnnprior.precision import float64
from bnnprior.priors.anatomy import is_masked, laws_in, parameters_of, replace_parameters, unwrap


def log_likelihoods(graph: Graph) -> dict[str, Node]:
    """Each observation's log likelihood. As in NumPyro's, no scale or tempering counts.

    Unlike there, rows that the model joins into one event or one factor are taken apart.
    """
    sites = [name for name in graph.observed if name not in graph.prior_factors]
    terms = {name: _pointwise(graph.observed[name], graph.values[name]) for name in sites}
    terms = {name: term for name, term in terms.items() if term.is_random}  # not a fixed noise's
    return as_series(terms, lambda parts: expression(lambda *each: jnp.stack(each), *parts))


def _pointwise(outer: Any, value: Any) -> Node:
    whole, law = _log_density(outer, value), unwrap(outer)
    if whole.shape or not whole.is_random:
        return whole
    if isinstance(law, dist.Unit) and not is_masked(outer):
        parts = list(summands(as_node(law.log_factor)))
        return expression(_by_row, *parts) if all(part.shape for part in parts) else whole
    size = outer.event_shape[0] if outer.event_dim > law.event_dim else 1
    if not any(row_axis(node, size) is not None for node in random_nodes(law)):
        return whole
    # Down to the law that `to_event` was called on, with its masks.
    while not outer.batch_shape and outer is not law:
        outer = outer.base_dist
    return expression(_by_row, _log_density(outer, value))


def _by_row(*parts: jax.Array) -> jax.Array:
    return jnp.concatenate([part.reshape(len(part), -1).sum(1) for part in parts])


def log_priors(graph: Graph) -> dict[str, Node]:
    """The log density of each latent site and each of the prior's factors, as one sum."""
    terms = defaultdict(list)
    for name, site in graph.latent.items():
        terms[without_steps(name)].append(_log_density(_unchecked(site.distribution), site.node))
    for name in graph.prior_factors.keys() & graph.observed.keys():
        terms[without_steps(name)].append(_log_density(graph.observed[name], graph.values[name]))
    return {
        name: expression(lambda *each: sum(map(jnp.sum, each)), *parts)
        for name, parts in terms.items()
    }


def _unchecked(prior: Any) -> Any:
    """A copy that takes any value. Draws in float32 meet a constraint only roughly."""
    copy = replace_parameters(prior, Node, lambda node: node)
    for law in laws_in(copy):
        law._validate_args = False
    return copy


def as_series(by_site: Mapping[str, Any], stack: Callable[[list[Any]], Any]) -> dict[str, Any]:
    """The values with a scan's steps `y[0]`, `y[1]`, ... stacked into `y`, as NumPyro has them."""
    plain, series = {}, defaultdict[str, dict[int, dict[str, Any]]](lambda: defaultdict(dict))
    for name, value in by_site.items():
        if step := re.fullmatch(r"(.*)\[(\d+)\]", name):  # the last number is the outermost scan's
            series[without_steps(name)][int(step[2])][step[1]] = value
        else:
            plain[name] = value
    return plain | {
        name: stack([as_series(steps[i], stack)[name] for i in sorted(steps)])
        for name, steps in series.items()
        if name not in plain
    }


def _log_density(law: Any, value: Any) -> Node:
    value = as_node(value)
    nodes = [*dict.fromkeys([value, *parameters_of(law, Node)])]

    def run(*values: jax.Array) -> jax.Array:
        known = dict(zip(nodes, values, strict=True))
        live = replace_parameters(law, Node, known.__getitem__)
        return jnp.asarray(live.log_prob(known[value]), float)

    with float64():
        shape = jax.eval_shape(run, *(jax.ShapeDtypeStruct(n.shape, n.dtype) for n in nodes)).shape
    return opaque("log_density", run, shape, *nodes, work=float(np.prod(value.shape)))
