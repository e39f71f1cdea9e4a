"""The limits of a distribution's draws.

NumPyro's `support` need not hold them: a mixture declares its first component's, and a transformed
distribution that of the domain which its last transform was given.
"""

import math
from functools import reduce
from typing import Any

import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import constraints, transforms

from bnnprior.priors.anatomy import built_in_parent, class_of, overridden, unwrap

Limits = tuple[np.ndarray, np.ndarray]

TRANSFORMED = (dist.TransformedDistribution, dist.FoldedDistribution)
_NONE = np.array(-math.inf), np.array(math.inf)
_WITHIN_ONE = tuple(
    type(constraint)
    for constraint in (constraints.corr_cholesky, constraints.corr_matrix, constraints.sphere)
)
_RISING: dict[type, Any] = {
    transforms.ExpTransform: np.exp,
    transforms.IdentityTransform: np.positive,
    transforms.SigmoidTransform: lambda x: np.exp(-np.logaddexp(0, -x)),
    transforms.SoftplusTransform: lambda x: np.logaddexp(0, x),
}
_MOVING = (transforms.PermuteTransform, transforms.ReshapeTransform)


def support_bounds(distribution: dist.Distribution) -> Limits:
    """Limits, possibly infinite and possibly one per element, that no draw passes."""
    law = unwrap(distribution)
    family = class_of(law)
    if family is dist.Delta:
        return _hull([law.v])
    if family is dist.MixtureGeneral:
        return _hull([end for part in law.component_distributions for end in support_bounds(part)])
    if family is dist.MixtureSameFamily:
        return _overall(support_bounds(law.component_distribution))
    if family in TRANSFORMED:
        return reduce(limits_after, steps_of(law), support_bounds(law.base_dist))
    if family is dist.GaussianCopula:
        return support_bounds(law.marginal_dist)
    if family and hasattr(law, "gate"):  # zero-inflated, or with a hurdle
        return _hull([0.0, *support_bounds(law.base_dist)])
    if family and is_censored(law):
        return support_bounds(law.base_dist)
    parent = built_in_parent(law)
    # A subclass must replace both, or one says nothing of the other.
    if family or parent is dist.Distribution or {"sample", "support"} <= overridden(law, parent):
        return declared_limits(law.support)
    return _NONE


def is_censored(law: dist.Distribution) -> bool:
    """Censoring changes the likelihood, not the draws."""
    return built_in_parent(law).__name__.endswith("CensoredDistribution")


def declared_limits(support: Any) -> Limits:
    low, high = ends_of(support)
    return _without_nan(np.asarray(low, float), np.asarray(high, float))


def ends_of(support: Any) -> tuple[Any, Any]:
    """A constraint's limits on each element, as it holds them."""
    while hasattr(support, "base_constraint"):
        support = support.base_constraint
    if isinstance(support, type(constraints.simplex) | type(constraints.boolean)):
        return 0, 1
    if isinstance(support, type(constraints.multinomial(1))):
        return 0, np.reshape(support.upper_bound, (*np.shape(support.upper_bound), 1))
    if isinstance(support, _WITHIN_ONE):
        return -1, 1
    return getattr(support, "lower_bound", -math.inf), getattr(support, "upper_bound", math.inf)


def leaves_its_support(distribution: dist.Distribution) -> bool:
    """Whether its draws can lie outside the support that NUTS and SVI keep to."""
    law = unwrap(distribution)
    if class_of(law) not in (dist.MixtureGeneral, dist.MixtureSameFamily):
        return False
    (low, high), (least, most) = support_bounds(law), declared_limits(law.support)
    return bool(np.min(low) < np.max(least) or np.max(high) > np.min(most))


def steps_of(law: Any) -> list[transforms.Transform]:
    """A transformed distribution's transforms, with compositions written out."""
    pending, steps = list(law.transforms), []
    while pending:
        step = pending.pop(0)
        if class_of(step) is transforms.ComposeTransform:
            pending[:0] = step.parts
        elif class_of(step) is transforms.IndependentTransform:
            pending.insert(0, step.base_transform)
        else:
            steps.append(step)
    return steps


def limits_after(limits: Limits, step: Any) -> Limits:
    (low, high), family = limits, class_of(step)
    with np.errstate(all="ignore"):
        if family in _RISING:
            return _hull([_RISING[family](end) for end in limits])
        if family is transforms.AffineTransform:
            loc, scale = np.asarray(step.loc, float), np.asarray(step.scale, float)
            return _hull([loc + np.where(scale == 0, 0, scale * end) for end in limits])
        if family is transforms.PowerTransform and np.all(low >= 0):
            return _hull([np.abs(end) ** np.asarray(step.exponent, float) for end in limits])
    if family is transforms.AbsTransform:
        return np.maximum(np.maximum(low, -high), 0), np.maximum(high, -low)
    if family in _MOVING:
        return _overall(limits)
    least, most = declared_limits(step.domain)
    inside = np.min(low) >= np.max(least) and np.max(high) <= np.min(most)
    own = built_in_parent(step) is transforms.Transform
    return declared_limits(step.codomain) if inside and (family or own) else _NONE


def _hull(ends: list[Any]) -> Limits:
    arrays = [np.asarray(end, float) for end in ends]
    return _without_nan(reduce(np.minimum, arrays), reduce(np.maximum, arrays))


def _overall(limits: Limits) -> Limits:
    return _hull([np.min(limits[0]), np.max(limits[1])])


def _without_nan(low: np.ndarray, high: np.ndarray) -> Limits:
    """NaN stands for a random parameter."""
    return np.where(np.isnan(low), -np.inf, low), np.where(np.isnan(high), np.inf, high)
