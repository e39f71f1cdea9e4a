"""What the data do to a unit's tail.

The prior's β is a bound unless `why_heavier` objects. It is kept exactly if the weights can make
the unit large at little cost in the likelihood: either the cost is small wherever the prior goes,
or a later layer can shrink and hide the unit from the data.
"""

import math
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import jax.numpy as jnp
import numpyro.distributions as dist

from bnnprior.arguments import Side
from bnnprior.findings import Finding
from bnnprior.graph.flatten import expression
from bnnprior.graph.likelihoods import (
    learned_noise,
    random_nodes,
    unrepeated,
    why_heavier,
)
from bnnprior.graph.model import Graph, Site
from bnnprior.graph.nodes import KEY, Node, as_node, sources_behind
from bnnprior.priors.anatomy import class_of, is_masked, unwrap
from bnnprior.priors.gamma_power import GammaPower
from bnnprior.priors.sinh_arcsinh import SinhArcsinh
from bnnprior.priors.tail import Tail
from bnnprior.tails.theory import tails_in

# The θ of the noise, for each law that adds it to a `loc`.
_NOISES = {dist.Normal: 0.5, dist.Laplace: 1.0, dist.Logistic: 1.0}
_NOISES |= dict.fromkeys([dist.StudentT, dist.Cauchy], math.inf)
_OF_LOGITS = (
    dist.BernoulliLogits,
    dist.BinomialLogits,
    dist.CategoricalLogits,
    dist.MultinomialLogits,
    dist.NegativeBinomialLogits,
)
_OF_RATES = (dist.Poisson, dist.GammaPoisson, dist.NegativeBinomial2)
_DENSE_AT_ZERO = (dist.Normal, dist.Laplace, dist.Logistic, dist.StudentT, dist.Cauchy, SinhArcsinh)


class AfterData:
    """From a unit's tail under the prior to that under the posterior.

    Args:
        fitted: The graph with the training data. Without them its likelihood is latent, and only a
            bound can be proved.
    """

    def __init__(self, fitted: Graph, likelihood: Mapping[str, dist.Distribution]) -> None:
        self.fitted, self.laws = fitted, [*map(unwrap, likelihood.values())]
        self._tail = cache(self._tail_of)
        self.doubt = why_heavier(fitted, likelihood, self._is_tame)
        self.has_data = likelihood.keys() <= fitted.values.keys() and not fitted.random_values
        self.is_for_any_data = not why_heavier(
            Graph(fitted.sites, fitted.nodes), likelihood, self._is_tame
        )

    def tail(self, site: Site, prior: Tail, own: Graph | None = None) -> Tail:
        """`own` is the site's graph, if its observations are the training data."""
        if self.doubt:
            return unknown_after_data(self.doubt)
        if prior.status == "unknown":
            return prior
        mostly = "" if self.is_for_any_data else "for almost every data set, "
        sources = site.node.sources
        if self.has_data and prior.status == "exact" and KEY not in sources:
            if all(self._costs_little(law, sources, prior) for law in self.laws):
                reason = "the likelihood falls too slowly to change the prior's β"
                return Tail(prior.beta, "exact", f"{mostly}{reason}, where {prior.reason}")
            if all(self._can_hide(law, sources) for law in self.laws):
                reason = "a later layer can shrink as the unit grows, which keeps the prior's β"
                return Tail(prior.beta, "exact", f"{mostly}{reason}, where {prior.reason}")
        if own and KEY not in sources and (theta := self._of_residual(site, own)) < prior.theta:
            reason = "the unit is an observed value less its noise, and no heavier than that"
            return Tail(1 / theta, "bound", mostly + reason)
        reason = "the data cannot make a tail heavier than the prior's"
        return Tail(prior.beta, "bound", f"{mostly}{reason}, where {prior.reason}")

    def _tail_of(self, node: Node, side: Side = "both", graph: Graph | None = None) -> Tail:
        if not node.is_random:
            return Tail(math.inf)
        return tails_in(graph or self.fitted, [Site("", node)], None, side)[""]

    def _is_tame(self, scale: Node) -> bool:
        scale = unrepeated(scale)
        is_fixed_pow = scale.op == "pow" and not scale.inputs[1].is_random
        is_power = is_fixed_pow or scale.power is not None
        base = unrepeated(scale.inputs[0]) if is_power else scale
        site = self.fitted.sites[base.params["site"]] if base.op == "sample" else None
        if site and class_of(unwrap(site.distribution)) is dist.LogNormal:
            return not site.has_random_parameters
        inverse = expression(jnp.reciprocal, scale)
        return self._tail(inverse).beta > 0 or self._tail(_log(scale), "left").beta > 1

    def _has_a_moment(self, node: Node) -> bool:
        tail = self._tail(node)
        return tail.beta > 0 or tail.tail_index is not None

    def _costs_little(self, law: Any, sources: frozenset[str], unit: Tail) -> bool:
        """Whether −log likelihood is no heavier than exponential, as the prior's own cost is.

        Sites that the unit does not depend on may take the values that suit it.
        """
        family = class_of(law)
        if not any(node.sources & sources for node in random_nodes(law)):
            return family is not None and family is not dist.Unit
        if family in _NOISES:
            return self._fits_noise(law, sources, unit)
        if family in _OF_LOGITS:
            others = [node for node in random_nodes(law) if node is not law.logits]
            is_fixed = not any(node.sources & sources for node in others)
            return is_fixed and self._tail(as_node(law.logits)).beta >= 1
        if family is dist.Poisson:
            return min(self._tail(node).beta for node in (law.rate, _log(law.rate))) >= 1
        if family in _OF_RATES and not as_node(law.concentration).sources & sources:
            return self._tail(_log(law.rate)).beta >= 1
        return False

    def _fits_noise(self, law: Any, sources: frozenset[str], unit: Tail) -> bool:
        mean, scale, allowed = as_node(law.loc), as_node(law.scale), _NOISES[type(law)]
        if any(node.sources & sources for node in learned_noise(law) if node is not scale):
            return False
        theta = self._tail(mean).theta
        if scale.sources & sources:
            if not self._tail(_log(scale)).beta >= 1:
                return False
            inverse = self._tail(expression(jnp.reciprocal, scale)).theta
            theta += inverse if allowed < math.inf else 0
        elif unrepeated(scale).size == 1 and self._is_free(scale):
            wide = self._tail(unrepeated(scale))
            allowed += wide.theta if wide.status == "exact" else 0
        if theta < math.inf:
            return theta <= allowed + 1e-9
        return allowed == math.inf and unit.beta == 0 and self._has_a_moment(mean)

    def _is_free(self, noise: Node) -> bool:
        """Whether a large value of it costs only its prior, and a power in the likelihoods.

        That is so if nothing reads its sites except as this same scale of additive noise.
        """
        for law in self.laws:
            own = as_node(law.scale) if class_of(law) in _NOISES else None
            readers = [node for node in random_nodes(law) if node.sources & noise.sources]
            if any(node is not own or unrepeated(own) is not unrepeated(noise) for node in readers):
                return False
        return True

    def _can_hide(self, law: Any, sources: frozenset[str]) -> bool:
        """Whether the likelihood forgets these sites as the weights of later layers go to 0."""
        if class_of(law) not in (*_NOISES, *_OF_LOGITS, *_OF_RATES):
            return False

        @cache
        def is_hidden(node: Node) -> bool:
            if not node.sources & sources:
                return True
            if node.operation.linear == "each":
                for weight, other in (node.inputs, node.inputs[::-1]):
                    if self._can_shrink(weight, sources) and self._has_a_moment(other):
                        return True
            if "softplus" in node.calls:
                return all(map(is_hidden, node.calls["softplus"]))
            if node.op == "div":
                return _is_positive(node.inputs[1], sources) and all(map(is_hidden, node.inputs))
            return _is_continuous(node) and all(map(is_hidden, node.inputs))

        return _holds_for(law, is_hidden, sources)

    def _can_shrink(self, weight: Node, sources: frozenset[str]) -> bool:
        """Whether it is a multiple of a site that the unit ignores, and that can be near 0."""
        weight = unrepeated(weight)
        if weight.op in ("mul", "div"):
            pairs = (weight.inputs, weight.inputs[::-1])[: 1 + (weight.op == "mul")]
            return any(
                self._can_shrink(part, sources)
                and ((self._has_a_moment(by) and weight.op == "mul") or not by.is_random)
                for part, by in pairs
            )
        if weight.op != "sample" or weight.params["site"] in sources:
            return False
        if not self._is_regular_at_zero(weight):
            return False
        law = unwrap(self.fitted.sites[weight.params["site"]].distribution)
        is_dense = class_of(law) in _DENSE_AT_ZERO or isinstance(law, GammaPower)
        return (
            is_dense
            and (not (loc := as_node(law.loc)).is_random and not loc.compact.any())
            and all(map(self._has_a_moment, random_nodes(law)))
        )

    def _is_regular_at_zero(self, weight: Node) -> bool:
        """Whether every likelihood stays continuous and valid as this site goes to 0.

        A division by its norm would undo the shrinking, and a noise made from it would vanish.
        """
        own = frozenset([weight.params["site"]])

        @cache
        def is_regular(node: Node) -> bool:
            if node.op == "sample" or not node.sources & own:
                return True
            if "softplus" in node.calls:
                return all(map(is_regular, node.calls["softplus"]))
            is_safe = node.op == "div" and _is_positive(node.inputs[1], own)
            return (is_safe or _is_continuous(node)) and all(map(is_regular, node.inputs))

        return all(_holds_for(law, is_regular, own) for law in self.laws)

    def _of_residual(self, site: Site, graph: Graph) -> float:
        """The θ of the noise around the site, if it is the mean of an observation."""
        thetas = [math.inf]
        for name, outer in graph.observed.items():
            law = unwrap(outer)
            is_plain = class_of(law) in _NOISES and not is_masked(outer)
            if is_plain and unrepeated(as_node(law.loc)) is unrepeated(site.node):
                scale = self._tail_of(as_node(law.scale), graph=graph)
                if scale.status != "unknown" and name not in graph.random_values:
                    thetas.append(_NOISES[type(law)] + scale.theta)
        return min(thetas)


def unknown_after_data(doubt: Finding) -> Tail:
    return Tail.unknown(f"the prior's tail need not bound the posterior's: {doubt}")


def _is_continuous(node: Node) -> bool:
    if node.function:
        return not (node.function.is_partial or node.function.is_stepped)
    is_real = jnp.issubdtype(node.dtype, jnp.floating)
    picks = node.operation.picks is not None and not sources_behind(node.controls)
    return is_real and (node.is_polynomial or picks)


def _holds_for(law: Any, test: Callable[[Node], bool], sources: frozenset[str]) -> bool:
    """Whether each parameter passes, and a scale or a rate stays positive whatever these sites."""
    free = [getattr(law, "loc", None), vars(law).get("logits")]
    return all(
        test(node) and (node in free or _is_positive(node, sources)) for node in random_nodes(law)
    )


def _log(node: Any) -> Node:
    return expression(jnp.log, unrepeated(as_node(node)))


def _is_positive(node: Node, sources: frozenset[str]) -> bool:
    """As a valid scale or rate is where it is not built from these sites."""
    node = unrepeated(node)
    if not node.is_random:
        return bool((node.compact > 0).all())
    is_positive = "softplus" in node.calls or (node.function and node.function.log_value)
    if is_positive or not node.sources & sources:
        return True
    keeps = node.op in ("add", "mul", "div", "slice", "reduce_sum")
    return keeps and all(_is_positive(operand, sources) for operand in node.inputs)
