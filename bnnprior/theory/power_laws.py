"""The index α of a power law, P(|unit| > t) ≈ t^−α.

Such a unit is large when one latent value is: if that has the index a, and the unit grows like its
d-th power, it gives a / d. The smallest of these is the unit's. The same holds for the reciprocal
of a positive value near 0. Each d is read off the graph, by making one value huge.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import numpy as np
import numpyro.distributions as dist

from bnnprior.devices import jit
from bnnprior.graph.model import Graph, Site, Target
from bnnprior.graph.nodes import RESHAPING, Node, ancestors, evaluate
from bnnprior.graph.rewrites import in_law
from bnnprior.priors.anatomy import class_of, unwrap
from bnnprior.priors.family import Family
from bnnprior.priors.known_tails import tail_of
from bnnprior.priors.limits import support_bounds
from bnnprior.theory.fact import Unknown
from bnnprior.theory.interpreter import Interpreter
from bnnprior.theory.rules.table import whole

_HUGE, _TRIES, _MOST_WORK = np.array([1e12, 1e20]), 24, 2e7
_SLOW = 0.1  # a smaller degree is that of a logarithm
_POWERS = {"mul", "div", "sqrt", "rsqrt", "square", "integer_pow", "pow", "slice", *RESHAPING}
_FLAT_AT_ZERO = (dist.HalfNormal, dist.HalfCauchy, dist.Exponential, dist.Uniform)


def tail_index(target: Target) -> float:
    """NaN where something else may set it: an exponential, a pole, a tied or unknown prior."""
    graph = in_law(target.alone, {target.site.name: target.window})
    unit, sites = graph.outputs[target.site.name], [*graph.latent.values()]
    is_plain = not any(s.has_random_parameters or s.improper for s in sites) and all(
        node.op not in ("key", "scan", "while", "tan") for node in ancestors([unit])
    )
    work = len(sites) * sum(site.node.size for site in sites)
    if not is_plain or work > _MOST_WORK or _may_have_a_pole(graph, unit):
        return math.nan
    with jax.enable_x64(True), np.errstate(all="ignore"):
        run = jit(lambda values: evaluate([unit], values)[0].reshape(()))
        rng = np.random.default_rng(0)
        points = [{site.name: _ordinary(site, rng) for site in sites} for _ in range(_TRIES)]
        indices = []
        for site in sites:
            for direction, index in _ends(unwrap(site.fixed_distribution())):
                degree = partial(_degree, run, site=site.name, direction=direction, rng=rng)
                one, every = degree(points, count=1), degree(points, count=None)
                if one < every - _SLOW:  # most values may meet a zero input or a closed gate
                    one = degree(points * 10, count=1)
                if not abs(one - every) < _SLOW:
                    return math.nan
                indices.append(index / one if one > _SLOW else math.inf)
    smallest = float(np.min(indices, initial=math.inf))
    return smallest if smallest < math.inf else math.nan


def _ends(prior: Any) -> Iterator[tuple[int, float]]:
    """The index of the value (1) and of its reciprocal (−1), where it can be large."""
    family, (low, high) = Family.of(prior), support_bounds(prior)
    if np.isinf(low).any() or np.isinf(high).any():
        if family.in_tail:
            yield 1, float(np.min(-family.in_tail(prior) - 1))
        else:
            has_moments = tail_of(prior).beta > 0 or class_of(prior) is dist.LogNormal
            yield 1, math.inf if has_moments else math.nan
    if not np.any(low) and not prior.is_discrete:
        if family.at_centre:
            yield -1, float(np.min(family.at_centre(prior) + 1))
        elif class_of(prior) in (dist.LogNormal, dist.InverseGamma):
            yield -1, math.inf
        else:
            yield -1, 1.0 if class_of(prior) in _FLAT_AT_ZERO else math.nan


def _ordinary(site: Site, rng: np.random.Generator) -> np.ndarray:
    low, high = support_bounds(unwrap(site.fixed_distribution()))
    size = rng.uniform(0.5, 1.5, site.node.shape)
    signed = np.where((low < 0) & (rng.random(site.node.shape) < 0.5), -size, size)
    return np.asarray(np.clip(signed, low, high), site.node.dtype)


def _degree(
    run: Callable[..., Any],
    points: list[dict[str, np.ndarray]],
    site: str,
    direction: int,
    rng: np.random.Generator,
    count: int | None,
) -> float:
    """The largest found, as `count` of the site's values grow, or all. NaN if it overflows."""
    degrees = [0.0]
    for point in points:
        chosen = slice(None) if count is None else rng.integers(point[site].size, size=count)
        sizes = []
        for factor in _HUGE**direction:
            values = point[site].copy()
            values.reshape(-1)[chosen] *= factor
            sizes.append(abs(float(run(point | {site: values}))))
        if not np.isfinite(sizes).all():
            return math.nan
        if min(sizes):
            degrees += [*np.diff(np.log(sizes)) / np.diff(np.log(_HUGE))]
    return round(float(max(degrees)), 3)


def _may_have_a_pole(graph: Graph, unit: Node) -> bool:
    """A divisor must keep away from 0, or be a product of powers of positive sites."""
    read = Interpreter(graph)

    def is_safe(divisor: Node) -> bool:
        steps = [node for node in ancestors([divisor]) if node.is_random]
        if all(node.op in _POWERS or node.op == "sample" or node.is_copy for node in steps):
            laws = (graph.sites[n.params["site"]] for n in steps if n.op == "sample")
            return all(np.all(support_bounds(unwrap(s.fixed_distribution()))[0] >= 0) for s in laws)
        try:
            return whole(read(divisor)).left.limit < 0
        except Unknown:
            return False

    return not all(is_safe(d) for node in ancestors([unit]) if (d := _divisor(node)))


def _divisor(node: Node) -> Node | None:
    if node.op == "integer_pow":
        divides = node.params["y"] < 0
    elif node.op == "pow":
        divides = node.inputs[1].is_random or bool(np.any(node.inputs[1].compact < 0))
    else:
        divides = node.op in ("div", "rsqrt")
    return node.inputs[node.op == "div"] if divides else None
