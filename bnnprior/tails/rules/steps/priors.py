"""What is known of latent sites."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions.transforms import AffineTransform, LowerCholeskyAffine

from bnnprior.findings import Finding
from bnnprior.graph.flatten import expression
from bnnprior.graph.learned_tails import learned_beta, where_heaviest
from bnnprior.graph.model import Site
from bnnprior.graph.nodes import Node, as_node
from bnnprior.graph.rewrites.mixtures import MIXTURES, as_a_choice
from bnnprior.priors.anatomy import class_of, parameters_of, unwrap, with_parameters
from bnnprior.priors.family import FAMILIES, Family
from bnnprior.priors.known_tails import tail_of
from bnnprior.priors.limits import TRANSFORMED, is_censored, support_bounds
from bnnprior.priors.tail import Tail
from bnnprior.tails.rules.arrays import ArrayFact, Elements, Joint, Reader, derived, long_axes
from bnnprior.tails.rules.fact import Fact, Half, Unknown

_SAME_BETA = 1e-9
# Their values need not come near their limits.
_SPARSE = (*TRANSFORMED, dist.LKJCholesky, dist.LKJ, dist.GaussianCopula)
# The parameter whose power is the scale, and that power.
_SCALED = {
    dist.Exponential: ("rate", -1),
    dist.Gamma: ("rate", -1),
    dist.InverseGamma: ("rate", 1),
    dist.Weibull: ("scale", 1),
}


def expansion(site: Site) -> Node:
    """A site as loc + scale × draw where it is one, so that random parameters need no rule."""
    return _expanded(site, unwrap(site.distribution))


def _expanded(site: Site, prior: Any) -> Node:
    family, known = class_of(prior), Family.of(prior)
    is_learned = any(map(_is_random, parameters_of(prior, Node)))
    if family is dist.Delta:
        return expression(lambda v: jnp.broadcast_to(v, site.node.shape), as_node(prior.v))
    if family is dist.TransformedDistribution:
        if {*map(class_of, prior.transforms)} <= {AffineTransform, LowerCholeskyAffine}:
            return reduce(_transformed, prior.transforms, _expanded(site, unwrap(prior.base_dist)))
    elif known.is_location_scale:
        draw = _draw(site, with_parameters(prior, loc=0.0, scale=1.0))
        return _located(draw, prior.loc, prior.scale, prior.event_dim)
    elif family in (dist.HalfNormal, dist.HalfCauchy):
        return _located(_draw(site, family(1.0)), 0.0, prior.scale)
    elif family is dist.MultivariateNormal and _is_random(prior.scale_tril):
        draw = _draw(site, dist.Normal())
        mixed = expression(_mixed, prior.scale_tril, draw)
        return _located(mixed, prior.loc, 1.0)
    elif family is dist.LogNormal and _is_random(prior.scale):
        return expression(jnp.exp, _located(_draw(site, dist.Normal()), prior.loc, prior.scale))
    elif family is dist.LogNormal and is_learned:
        standard = with_parameters(prior, loc=0.0)
        standard.base_dist = with_parameters(unwrap(prior.base_dist), loc=0.0)
        return _located(_draw(site, standard), 0.0, expression(jnp.exp, prior.loc))
    elif family is dist.Uniform and is_learned:
        width = expression(jnp.subtract, as_node(prior.high), as_node(prior.low))
        return _located(_draw(site, dist.Uniform()), prior.low, width)
    elif family in _SCALED and _is_random(scale := getattr(prior, _SCALED[family][0])):
        name, power = _SCALED[family]
        standard = with_parameters(prior, **{name: 1.0})
        if family is dist.InverseGamma:  # it keeps its rate in the gamma that it inverts, too
            standard.base_dist = with_parameters(prior.base_dist, rate=1.0)
        factor = scale if power == 1 else expression(jnp.reciprocal, scale)
        return _located(_draw(site, standard), 0.0, factor)
    elif family in MIXTURES and is_learned:
        return as_a_choice(site, prior, expansion)
    elif known.shifts and _is_random(prior.loc):
        return _located(_draw(site, with_parameters(prior, loc=0.0)), prior.loc, 1.0)
    return _draw(site, prior)


def _transformed(node: Node, step: Any) -> Node:
    if class_of(step) is AffineTransform:
        return _located(node, step.loc, step.scale)
    mixed = expression(_mixed, as_node(step.scale_tril), node)
    return _located(mixed, step.loc, 1.0)


def _mixed(root: Any, z: Any) -> Any:
    return z @ root.T if root.ndim == 2 else (root @ z[..., None])[..., 0]


def _is_random(parameter: Any) -> bool:
    return isinstance(parameter, Node) and parameter.is_random


def _located(draw: Node, loc: Any, scale: Any, event_dim: int = 0) -> Node:
    event = (..., *[None] * event_dim)
    return expression(lambda z, a, b: a[event] + b[event] * z, draw, as_node(loc), as_node(scale))


def _draw(site: Site, prior: dist.Distribution) -> Node:
    shape, random = site.node.shape, [*filter(_is_random, parameters_of(prior, Node))]
    label = f"{site.name} given its parameters" if site.has_random_parameters else site.name
    params = {"site": site.name, "independent_rows": len(shape) > prior.event_dim}
    node = derived("draw", shape, random, prior=Site(label, site.node, prior), **params)
    if not jnp.issubdtype(site.node.dtype, jnp.floating):
        node.dtype = site.node.dtype
    return node


def draw(node: Node, read: Reader) -> ArrayFact:
    site, name = node.params["prior"], node.params["site"]
    prior = site.fixed_distribution()
    low, high = support_bounds(prior)
    if beta := learned_beta(site.distribution):
        tail = _with_learned_beta(beta, read)
    elif node.inputs and not Family.of(prior).keeps_tail:
        if not (np.isfinite(low).all() and np.isfinite(high).all()):
            family = type(prior).__name__
            raise Unknown(f"no rule for '{family}' with these random parameters, at {name}")
        fact = Fact.between(np.min(low), np.max(high)).named(name)
        right = replace(fact.right, reached=_is_positive_at_times(site.distribution, read))
        return ArrayFact.all(replace(fact, right=right))
    else:
        tail = checked(tail_of(prior), "tail_of", name)
    fact = _of_prior(prior, tail, low, high, name).named(site.name)
    axes, independent = long_axes(node.shape), not prior.event_shape and not node.inputs
    if independent:
        return ArrayFact(Elements.all(fact), Joint(axes, independent=True, free=True))
    if fact.fills_line and (not prior.event_shape or _is_elliptical(prior)):
        return ArrayFact(Elements.all(fact), Joint(axes, free=True, spread=fact.at_least))
    batch = long_axes(node.shape, range(len(node.shape) - prior.event_dim))
    return ArrayFact(Elements.all(fact), Joint(batch, independent=True, free=True))


def _with_learned_beta(beta: Node, read: Reader) -> Tail:
    """The heaviest member sets the tail, however little mass lies near it."""
    least = max(min(-kind.left.limit for kind in read(beta).elements.kinds), 0.0)
    reached, _ = where_heaviest(read.graph, beta) or (math.inf, None)
    if reached < least + _SAME_BETA:
        return Tail(least, reason="the least value of a latent β")
    return Tail(least, "bound", "its latent β may never come near its lower limit")


def _is_positive_at_times(prior: Any, read: Reader) -> bool:
    """Whether a bounded prior with random parameters is positive with some probability."""
    with suppress(Unknown):
        if class_of(prior) is dist.BernoulliProbs:
            return all(chance.right.reached for chance in read(prior.probs).elements.kinds)
    return class_of(prior) in (dist.Beta, dist.Dirichlet)


def has_plain_density(draw: Node) -> bool:
    """Whether it has one on all of the line, or of the positive half, and as regular as a formula.

    Then the chance of lying near a far point is, in its logarithm, that of lying beyond it.
    """
    return _plain_limit(draw.params["prior"].fixed_distribution()) is not None


def _plain_limit(prior: Any) -> float | None:
    """The lower end of such a density."""
    prior = unwrap(prior)
    family, (low, high) = class_of(prior), support_bounds(prior)
    if family is dist.MixtureGeneral:
        limits = {*map(_plain_limit, prior.component_distributions)}
        return limits.pop() if len(limits) == 1 else None
    if family is dist.MixtureSameFamily:
        return _plain_limit(prior.component_distribution)
    if family in (dist.FoldedDistribution, dist.LeftTruncatedDistribution):
        plain = _plain_limit(prior.base_dist) is not None
    else:
        plain = family in FAMILIES and (not prior.event_shape or _is_elliptical(prior))
    ends = [end for end in (0.0, -math.inf) if np.all(low == end)]
    return ends[0] if plain and ends and np.isinf(high).all() else None


def checked(tail: Any, registry: str, name: str) -> Tail:
    if not isinstance(tail, Tail):
        raise TypeError(f"A function registered with {registry} must return a Tail, got {tail!r}.")
    if tail.status == "unknown":
        raise Unknown(f"{name}: {tail.reason}")
    return tail


def of_tail(tail: Tail, side: str) -> Half:
    """One unbounded side."""
    proved = tail.status == "exact" and tail.side in ("both", side)
    at_least = tail.theta if proved else 0.0
    return Half(math.inf, tail.theta, at_least, reached=at_least > 0)


def _of_prior(prior: Any, tail: Tail, low: Any, high: Any, name: str) -> Fact:
    family, known = class_of(prior), Family.of(prior)
    # The others need not take every value on the line.
    whole = family and not vars(prior).keys() & {"_mixing_distribution", "base_dist"}
    fills = bool(whole or known.elliptical) and not prior.is_discrete
    fills &= tail.beta > 0 or known.is_location_scale or known.elliptical

    def half(side: str, ends: np.ndarray) -> Half:
        if np.isinf(ends).all():
            return of_tail(tail, side)
        if np.isinf(ends).any():
            return Half(math.inf, tail.theta)
        return Half(float(np.max(ends)), reached=_reaches(prior, 1 if side == "right" else -1))

    left, right = half("left", -np.asarray(low)), half("right", np.asarray(high))
    return Fact(
        left,
        right,
        doubt=Finding("bound.prior", name, reason=tail.reason) if tail.status == "bound" else None,
        fills_line=fills and min(left.at_least, right.at_least) > 0,
        nears_zero=known.nears_zero and not np.any(low),
    )


def _reaches(prior: Any, sign: int) -> bool:
    """Whether every element has that sign with a probability above 0."""
    prior, (low, high) = unwrap(prior), (sign * end for end in support_bounds(prior)[::sign])
    family = class_of(prior)
    if np.all(low > 0) or not np.all(high > 0):
        return bool(np.all(low > 0))
    if family is dist.MixtureGeneral:
        shares = np.moveaxis(np.asarray(prior.mixing_distribution.probs), -1, 0)
        parts = zip(shares, prior.component_distributions, strict=True)
        return any(np.all(share > 0) and _reaches(part, sign) for share, part in parts)
    if family in (dist.BernoulliProbs, dist.BernoulliLogits):
        return bool(np.all(np.asarray(prior.probs) > 0))
    if family is dist.MixtureSameFamily:
        return _reaches(prior.component_distribution, sign)
    is_sparse = family in _SPARSE or hasattr(prior, "gate") or is_censored(prior)
    return family is not None and not prior.is_discrete and not is_sparse


def _is_elliptical(prior: Any) -> bool:
    names: Sequence[str] = ["scale_tril", "scale_tril_row", "scale_tril_column"]
    factors = [vars(prior)[name] for name in names if name in vars(prior)]
    regular = all(np.all(np.diagonal(factor, axis1=-2, axis2=-1) > 0) for factor in factors)
    return Family.of(prior).elliptical and regular
