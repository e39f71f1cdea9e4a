"""The survival curve of a unit that is a Gaussian whose variance differs from draw to draw.

Each draw gives the exact chance of passing any value. Their mean reaches much further than the
share of the draws that do pass it, and costs nothing beside them.
"""

import math

import numpy as np
import pandas as pd
from scipy import special

from bnnprior.arguments import Side
from bnnprior.curve import DEVIATIONS, RARE
from bnnprior.graph.model import Target
from bnnprior.graph.nodes import Node, ancestors
from bnnprior.graph.variances import conditional_variance
from bnnprior.priors.anatomy import unwrap
from bnnprior.priors.family import Family
from bnnprior.tails.chains.survival import SurvivalProbe

_FEWEST_COUNTING = 20  # draws of equal weight that a probability must be worth
_RANK_RATIO = 1.01
_LEVELS = np.geomspace(0.002, 37, 250)  # in the typical standard deviation; 1e-300 at the end


class _Mixture(SurvivalProbe):
    source = "mixture"


def variance_to_mix(target: Target) -> Node | None:
    """None also where draws could miss something rare: a prior's component, or a gate."""
    graph = target.alone
    laws = (unwrap(site.distribution) for site in graph.latent.values())
    steps = ancestors([target.site.node, *(n for s in graph.latent.values() for n in s.parameters)])
    if not all(Family.of(law).place for law in laws) or any(map(_may_be_rare, steps)):
        return None
    return conditional_variance(target.graph, target.site.node)


def _may_be_rare(node: Node) -> bool:
    """Whether it makes a jump, other than by asking if a layer's units lie above 0."""
    if not node.is_random or not any(each.dtype.kind == "f" for each in node.inputs):
        return False
    if not node.operation.compares:
        return node.dtype.kind in "biu" or bool(node.function and node.function.is_stepped)
    level, units = sorted(node.inputs, key=lambda each: each.is_random)
    if level.is_random:
        return level is not units  # `isnan` compares a value with itself
    return bool(level.compact.any()) or not any(each.is_product for each in ancestors([units]))


def mixture_curve(variances: np.ndarray, side: Side) -> SurvivalProbe | None:
    """It ends where a few draws with the largest variances would decide it."""
    deviations = np.sqrt(np.sort(variances, axis=None)[::-1])
    if not (np.isfinite(deviations).all() and np.median(deviations) > 0):
        return None
    total, values = len(deviations), np.median(deviations) * _LEVELS
    # Neighbours in rank are all but equal, so the middle one stands for them.
    ends = np.unique(np.rint(np.geomspace(1, total, round(math.log(total, _RANK_RATIO)))))
    counts = np.diff(ends, prepend=0)
    with np.errstate(divide="ignore"):
        terms = special.log_ndtr(-values[:, None] / deviations[(ends - counts / 2).astype(int)])
    first, second = (special.logsumexp(power * terms, 1, counts) for power in (1, 2))
    counting = np.exp(2 * first - second)
    curve = pd.DataFrame(
        {
            "value": values,
            "log_probability": first + math.log((2 if side == "both" else 1) / total),
            "se": np.sqrt(np.maximum(1 / counting - 1 / total, 0)),
        }
    )[np.logical_and.accumulate(counting >= _FEWEST_COUNTING)]
    reason = "The mean of each draw's Gaussian tail."
    return _Mixture(resolved=False, reason=reason, curve=curve) if len(curve) > 1 else None


def gives_the_answers(curve: SurvivalProbe, variances: np.ndarray, depth: float) -> bool:
    """Whether a curve down to the probability `depth` could add nothing to a report's table."""
    (near, at_near, _), (end, at_end, _) = curve.curve.to_numpy()[-2:]
    far = DEVIATIONS * math.sqrt(variances.mean())
    # As if the tail went on as an exponential one does, which a Gaussian's never reaches.
    at_far = at_end + (far - end) * (at_end - at_near) / (end - near)
    return bool(at_end < math.log(RARE) and (far <= end or at_far < math.log(depth)))
