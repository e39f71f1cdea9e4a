"""A unit and the cost of the likelihood as one graph, on the latent sites of the fit."""

import math
from dataclasses import dataclass, replace
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from bnnprior.graph.flatten import expression
from bnnprior.graph.likelihoods import NOTHING_OBSERVED, random_nodes, why_heavier
from bnnprior.graph.model import Graph, Renamed, Site, Target
from bnnprior.graph.nodes import KEY, Node, as_node
from bnnprior.priors.anatomy import class_of, is_masked, replace_parameters, unwrap
from bnnprior.tails.measurement import CannotProbe
from bnnprior.tails.rays.ceiling import Ceiling
from bnnprior.tails.rays.network import COST, ERRORS, UnitGraph
from bnnprior.tails.rays.ray import LOG_RADIUS

_NOISES = {dist.Normal: 0.5, dist.Laplace: 1.0}  # with their θ


@dataclass(frozen=True)
class Noisy:
    """Observations that are a mean plus noise."""

    mean: Node
    scale: Node
    theta: float  # of the noise over its scale


@dataclass(frozen=True)
class Fit:
    """The target's graph has two more outputs.

    `COST` is −log likelihood. `ERRORS` is a vector that is 0 where large weights cost nothing.
    """

    target: Target
    noisy: list[Noisy]

    @classmethod
    def of(cls, target: Target, fitted: Graph) -> "Fit":
        _require_in_reach(target, fitted)

        def of_fit(node: Node, _: Renamed) -> Node | None:
            return fitted.sites[node.params["site"]].node if node.op == "sample" else None

        name, observed = target.site.name, fitted.observed
        unit = target.alone.replaced(of_fit).outputs[name]
        terms = [[law, fitted.values[n], fitted.scales[n]] for n, law in observed.items()]
        errors = [_error(unwrap(law), fitted.values[n]) for n, law in observed.items()]
        joined = expression(lambda *parts: jnp.concatenate([*map(jnp.ravel, parts)]), *errors)
        graph = fitted.only({name: unit, COST: _cost(terms), ERRORS: joined})
        noisy = [
            Noisy(as_node(law.loc), as_node(law.scale), _NOISES[type(law)])
            for n, outer in observed.items()
            if class_of(law := unwrap(outer)) in _NOISES
            if not is_masked(outer) and n not in fitted.random_values
        ]
        return cls(replace(target, graph=graph, site=Site(name, unit)), noisy)


def theta_of(node: Node, graph: Graph) -> float:
    """The most that the θ of any element can be under the prior."""
    if not node.is_random:
        return 0.0
    largest = Site("", expression(lambda x: jnp.abs(x).max(), node))
    network = UnitGraph(
        Target(replace(graph, outputs={}), largest, (), "both"), np.random.default_rng(0)
    )
    return max(Ceiling(network, LOG_RADIUS).height / (2 * LOG_RADIUS), 0)


def _require_in_reach(target: Target, fitted: Graph) -> None:
    if not fitted.observed:
        raise CannotProbe(NOTHING_OBSERVED)
    if doubt := why_heavier(
        fitted,
        fitted.observed,
        lambda scale: theta_of(expression(jnp.reciprocal, scale), fitted) < math.inf,
    ):
        raise CannotProbe(
            f"The probe needs a bounded likelihood, but {doubt}. Fix the noise, or leave that "
            "term out."
        )
    for name, law in fitted.observed.items():
        if type(unwrap(law)).__name__.endswith("Probs"):
            raise CannotProbe(
                f"The probabilities of {name!r} round to 0 or 1 far out. Give it logits."
            )
    if any(KEY in node.sources for node in [target.site.node, *random_nodes(fitted.observed)]):
        raise CannotProbe(
            "The fit depends on randomness that is no part of its density: a prng_key, a "
            "subsample, or a site sampled inside cond or a long scan. Pass all rows, and switch "
            "that off."
        )
    for name in sorted(target.site.node.sources):
        site = fitted.latent.get(name)
        if site is None or site.node.shape != target.graph.sites[name].node.shape:
            raise CannotProbe(
                f"Site {name!r} is missing from the fit or has another shape there. Check that "
                "both inputs have the same features."
            )


def _cost(terms: list[Any]) -> Node:
    nodes = list(dict.fromkeys(random_nodes(terms)))

    def cost(*values: Any) -> Any:
        known = dict(zip(nodes, values, strict=True))
        live = replace_parameters(terms, Node, lambda n: known[n] if n.is_random else n.constant)
        parts = (law.log_prob(y) * (1 if power is None else power) for law, y, power in live)
        return -sum(map(jnp.sum, parts))

    return expression(cost, *nodes)


def _error(law: Any, observed: Any) -> Node:
    if class_of(law) is dist.BernoulliLogits:
        y = as_node(observed)
        return expression(lambda f, y: jnp.maximum((1 - 2 * y) * f, 0), as_node(law.logits), y)
    if class_of(law) is dist.CategoricalLogits:
        return expression(lambda f: f - f.mean(-1, keepdims=True), as_node(law.logits))
    if hasattr(law, "rate") and as_node(law.rate).op == "exp":
        return law.rate.inputs[0]
    return as_node(getattr(law, "loc", 0.0))
