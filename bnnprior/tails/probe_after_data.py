"""A posterior's β, caught between two limits.

Chains cannot follow the narrow valleys that data cut into the far tail, and would settle on too
light a path. So no chain is believed here. Each ray through the posterior's density shows how heavy
the tail is at least. It is no heavier than the prior's, nor than the noise where the data pin the
unit down. There is a number only if the two limits meet.
"""

import math
from collections import Counter
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from bnnprior.graph.model import Graph, Target
from bnnprior.graph.nodes import Node, ancestors, evaluate
from bnnprior.precision import float64
from bnnprior.priors.limits import support_bounds
from bnnprior.priors.tail import reciprocal
from bnnprior.tails.claim import Claim
from bnnprior.tails.measurement import TailProbe
from bnnprior.tails.rays.ends import between
from bnnprior.tails.rays.fit import Fit, theta_of
from bnnprior.tails.rays.network import UnitGraph
from bnnprior.tails.rays.posterior import slopes

_AGREEMENT = 0.01  # a share of θ
_MOST_MEANS, _BATCH = 400, 32


def probe_posterior(
    target: Target,
    fitted: Graph,
    rng: np.random.Generator,
    effort: float,
    probe_prior: Callable[[], TailProbe],
) -> TailProbe:
    """`fitted` is the graph of the target's model with the training data."""
    with np.errstate(all="ignore"):
        fit, least = Fit.of(target, fitted), 0.0
        network, prior = UnitGraph(fit.target, rng), probe_prior()
        most, limit = prior.theta if prior.resolved else math.inf, "the prior's own tail"
        if most == 0:
            return _resolved(0, 0, limit)
        for noisy in fit.noisy:
            theta = noisy.theta + theta_of(noisy.scale, fitted)
            if theta < (1 - _AGREEMENT) * most and _is_pinned(fit.target, noisy.mean, rng):
                most, limit = theta, "the noise that ties the unit to the data"
        if most == math.inf and not prior.resolved:
            return TailProbe.unresolved(
                f"It takes the prior's β, which is unresolved. {prior.reason}"
            )
        for theta in slopes(network, prior.theta if prior.resolved else most, rng, effort):
            if _meet(least := max(least, theta), most):
                return _resolved(least, most, limit)
    low, high = sorted(map(reciprocal, [least, most]))
    return TailProbe.unresolved(
        f"β lies between {low:.3g} and {high:.3g}. The heavier value needs weights that make the "
        "unit large and still fit the data, and none were found. probe_tail with "
        "effort=10 looks longer.",
        method="growth",
        limits=Claim(least, most) if least < most else Claim(),
    )


def _meet(least: float, most: float) -> bool:
    return math.isclose(least, most, rel_tol=_AGREEMENT)


def _resolved(least: float, most: float, limit: str) -> TailProbe:
    beta = reciprocal(most)
    return TailProbe(
        beta=beta,
        se=abs(beta - 1 / least) if 0 < most < math.inf else 0.0,
        resolved=True,
        reason=f"The posterior's density shows this β along a line, and {limit} allows no heavier.",
        method="growth",
    )


def _is_pinned(target: Target, means: Node, rng: np.random.Generator) -> bool:
    """Whether the unit is one of these means, or a fixed combination of them."""
    written = target.site.node
    # A branch of its own could set it apart from the means just where no point falls.
    if not means.is_random or _nonlinear([written]) - _nonlinear([means]):
        return False
    sites = [node for node in ancestors([written, means]) if node.op == "sample"]

    def at(*values: jax.Array) -> jax.Array:
        unit, all_means = evaluate([written, means], given=dict(zip(sites, values, strict=True)))
        return jnp.append(unit[target.element], all_means)

    compiled = jax.jit(jax.vmap(at))

    def anywhere(site: Node) -> np.ndarray:
        low, high = support_bounds(target.graph.sites[site.params["site"]].fixed_distribution())
        is_whole = not jnp.issubdtype(site.dtype, jnp.floating)
        return between(low, high, is_whole, rng, (_BATCH, *site.shape)).astype(site.dtype)

    def sample(batches: int, columns: slice) -> np.ndarray:
        with float64():
            parts = [
                np.asarray(compiled(*map(anywhere, sites)))[:, columns] for _ in range(batches)
            ]
        rows = np.concatenate(parts)
        return rows[np.isfinite(rows).all(axis=1)]

    rows = sample(8, slice(None))
    equal = np.isclose(rows[:, 1:], rows[:, :1], rtol=1e-9, atol=0).all(axis=0)
    if equal.any() and np.count_nonzero(rows[:, 0]) >= _BATCH // 4:
        return True
    # Only for polynomials does a relation at random points hold everywhere.
    if _nonlinear([written, means]):
        return False
    rows = sample(2 + 2 * min(rows.shape[1], _MOST_MEANS) // _BATCH, slice(_MOST_MEANS + 1))
    rows = np.c_[rows, np.ones(len(rows))]
    rows /= np.abs(rows).max(axis=1, keepdims=True)
    unit, basis = rows[:, 0], rows[:, 1:]
    residual = unit - basis @ np.linalg.lstsq(basis, unit, rcond=1e-9)[0]
    return len(rows) > 1.5 * basis.shape[1] and np.abs(residual).max() < 1e-11 * np.abs(unit).max()


def _nonlinear(nodes: list[Node]) -> Counter[str]:
    """The steps behind these nodes that are no ratio of polynomials."""
    steps = (n for n in ancestors(nodes) if n.is_random and not n.is_polynomial)
    return Counter(n.op for n in steps if n.op not in ("sample", "div", "integer_pow"))
